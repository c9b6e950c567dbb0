"""Least squares and ridge: minimise sum of weights * (y - X w - b)**2 + alpha |w|**2.

One pass gives the Gram matrix. If that is well conditioned it is factorised; otherwise a second
pass gives a QR factor. Either only proposes corrections: residuals in twice float64's precision
decide, so the answer is the exact one for the data as given, rounded.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.backends.design import Design
from widemargin.native.memory import Array
from widemargin.native.once import cached_property
from widemargin.solvers.certificate import Certificate, Reason
from widemargin.solvers.least_squares.factors import Cholesky, Spectrum, stacked, triangle
from widemargin.solvers.linear.newton import EXACT, LinearSettings, minimise
from widemargin.solvers.linear.problem import LinearProblem, Penalty
from widemargin.solvers.losses.partitioned import loss_of
from widemargin.solvers.losses.tube import Tube

MOST_COLUMNS = 1500  # beyond this, conjugate gradients take the place of a factorisation
_FEW_COLUMNS = 200  # from which X is its own root, if it has far fewer rows
_FUSED_TARGETS = 16  # up to so many share the pass that gives the Gram matrix
_ALWAYS_REFINED = 2e5  # nanoseconds for a product
_NEEDS_NO_REFINING = 1e3  # the condition at which the Gram matrix alone gives 12 digits
_LONGEST_QR = 1e10  # nanoseconds for a Gram matrix of dense blocks

Factor = Cholesky | Spectrum


class NotFiniteError(ValueError):
    """X has an entry that is not finite, or whose square is not."""


class Fit(NamedTuple):
    w: Array  # the coefficients of X as given, and then the intercept
    certificate: Certificate
    rank: int | None = None


class _Moments(NamedTuple):
    """Weighted sums of products about the means, and the means less what was taken off first."""

    xx: Array
    xy: Array
    yy: Array  # of each target with itself
    x_means: Array
    y_means: Array
    uncentred: Array  # each column's sum of squares before its mean was taken off


class Condensed(NamedTuple):
    """A few rows with the sums of products of the centred, weighted X and Y; and their means."""

    X: Array
    Y: Array
    x_means: Array
    y_means: Array
    gram: Array | None  # X'X, if it has all the digits that X has


def by_newton(
    design: Design,
    y: Array,
    offset: float,
    weights: Array,
    penalty: Penalty,
    settings: LinearSettings,
    start: Array | None,
) -> Fit:
    """For what no factorisation can do. `offset` is a typical y, which is taken off first."""
    loss = loss_of(Tube.insensitive, y - offset, weights, 0.0, squared=True)
    problem = LinearProblem(design, loss, penalty)
    if start is not None:
        start = design.from_given(np.append(start[:-1], start[-1] - offset)[:, None])
    found = minimise(problem, settings, start)
    if penalty == Penalty() and found.certificate.converged:
        # Unscaled steps give the least norm, but may never arrive if the columns' units differ.
        limits = replace(settings.limits, max_iter=min(settings.limits.max_iter, 20))
        shortest = minimise(problem, replace(settings, least_norm=True, limits=limits))
        found = shortest if shortest.certificate.converged else found
    w = design.to_given(found.W)[:, 0]
    w[-1] += offset
    return Fit(w, found.certificate)


class LeastSquaresSolver:
    """The factors of one X, shared by all targets and all values of alpha."""

    def __init__(self, design: StoredDesign, Y: Array, weights: Array) -> None:
        self.design, self._Y, self._weights = design, Y, weights
        self._factors: dict[float, Factor | None] = {}
        # Like the columns, the targets lose their offset before anything is squared.
        self._offsets = Y[np.argmax(weights > 0)] * design.intercept

    @cached_property
    def _moments(self) -> _Moments:
        design, weights, Y = self.design, self._weights, self._Y - self._offsets
        with np.errstate(over="ignore", invalid="ignore"):
            if Y.shape[1] <= _FUSED_TARGETS:
                both = design.gram(weights, Y)
                (gram, xy), yy = np.hsplit(both[: design.width], [design.width]), both.diagonal()
                yy = yy[design.width :]
            else:
                gram, xy = design.gram(weights), design.transposed_times(weights[:, None] * Y)
                yy = np.einsum("i,ik,ik->k", weights, Y, Y)
        if not all(np.isfinite(part).all() for part in (gram, xy, yy)):
            raise NotFiniteError("The weighted sums of squares of X and y overflow float64.")
        sums, total = gram[-1, :-1], gram[-1, -1] or 1.0
        x_means, y_means = sums / total, xy[-1] / total
        xx, cross = gram[:-1, :-1] - np.outer(sums, x_means), xy[:-1] - np.outer(sums, y_means)
        return _Moments(xx, cross, yy - xy[-1] * y_means, x_means, y_means, gram.diagonal()[:-1])

    @property
    def has_moments(self) -> bool:
        """Whether a fit has needed the Gram matrix."""
        return "_moments" in vars(self)

    @cached_property
    def _triangle(self) -> Array:
        """The R factor of the weighted [1, X, Y], each less its offset."""
        return triangle(self.design, self._weights, self._Y - self._offsets)

    @cached_property
    def _root(self) -> Array:
        """A matrix R with R'R = B'B, for the centred and weighted B."""
        design, weights = self.design, self._weights
        if design.width < max(_FEW_COLUMNS, 2 * design.height):
            R = self._triangle if self._Y.shape[1] <= _FUSED_TARGETS else triangle(design, weights)
            return R[1 : design.width, 1 : design.width]
        [(_, block)] = design.blocks(slice(0, design.height), weights, least=design.height)
        return np.asarray(block[:, :-1] - np.outer(block[:, -1], self._moments.x_means))

    def _noise(self) -> Array:
        """The size of the rounding errors that each column may have come with."""
        offsets = self.design.centre + self._moments.x_means
        squares = np.abs(self._moments.xx.diagonal()) + self._weights.sum() * offsets**2
        return np.asarray(self.design.precision * np.sqrt(squares))

    def _factor(self, alpha: float) -> Factor | None:
        size = self.design.width - 1
        if alpha not in self._factors and size <= MOST_COLUMNS:
            # A ridge decides every direction, however small its columns are.
            noise, ridge = self._noise() * (alpha == 0), alpha * np.eye(size)
            cancelled = 1e-9 * np.sqrt(self._moments.uncentred)
            factor: Factor | None = Cholesky.of(self._moments.xx + ridge, noise + cancelled)
            dense_cost = 0.025 * self.design.height * size**2
            if factor is None and dense_cost < max(_LONGEST_QR, 2 * self.design.gram_cost()):
                R = stacked(np.sqrt(ridge), self._root) if alpha else self._root
                factor = Spectrum.of(R, noise)
            self._factors = {alpha: factor}  # a path of many must not keep them all
        return self._factors.get(alpha)

    def spectrum(self) -> tuple[Spectrum, Array]:
        """Of the centred, weighted X; and its columns' means less the design's centre."""
        R = triangle(self.design, self._weights)[1:, 1:]
        return Spectrum.of(R, self._noise()), self._moments.x_means

    def spectrum_if_needed(self) -> tuple[Spectrum, Array] | None:
        """The same if the columns are nearly collinear."""
        factor = self._factor(0.0)
        return (factor, self._moments.x_means) if isinstance(factor, Spectrum) else None

    @property
    def weights(self) -> Array:
        return self._weights

    def centred_targets(self) -> tuple[Array, Array]:
        """Y less its means, with each row times the root of its weight; and those means."""
        Y, weights = self._Y - self._offsets, self._weights
        means = weights @ Y / weights.sum() * self.design.intercept
        return (Y - means) * np.sqrt(weights)[:, None], self._offsets + means

    def condensed(self) -> Condensed:
        """A triangle for X, and one more row for what X cannot explain of each target."""
        moments, size = self._moments, self.design.width - 1
        factor, rest = Cholesky.of(moments.xx, 1e-7 * np.sqrt(moments.uncentred)), None
        if factor is not None:
            R = factor.U * factor.scales
            Y = solve_triangular(R, moments.xy, trans="T")
            rest = moments.yy - np.square(Y).sum(axis=0)
        if rest is None or (rest < 1e-5 * moments.yy).any():  # sums of squares have too few digits
            both = self._triangle[1:, 1:]
            (R, Y), rest = np.hsplit(both[:size], [size]), np.square(both[size:, size:]).sum(axis=0)
        means = self.design.centre + moments.x_means, self._offsets + moments.y_means
        rows = np.vstack([R, np.zeros(size)]), np.vstack([Y, np.sqrt(rest)])
        return Condensed(*rows, *means, None if factor is None else moments.xx)

    def singular_values(self) -> Array:
        """Of the centred, weighted X, once a fit without a ridge has found its rank."""
        factor = self._factor(0.0)
        R = factor.U * factor.scales if isinstance(factor, Cholesky) else self._root
        return np.linalg.svd(R, compute_uv=False)[: self.design.height]

    def solve(
        self,
        target: int,
        alpha: float,
        settings: LinearSettings,
        start: Array | None = None,
        *,
        positive: bool = False,
        l1: float = 0.0,
    ) -> Fit:
        """`start` and the settings' limits matter only where the fit must iterate."""
        settings = replace(settings, tol=max(settings.tol, EXACT), exact=True)
        if l1:
            return self._iterative(target, Penalty(2 * alpha, l1, positive), settings, start)
        if positive:
            return self._positive(target, alpha, settings, start)
        factor = self._factor(alpha)
        if factor is None:
            return self._iterative(target, Penalty(2 * alpha), settings, start if alpha else None)
        w, value, gradient, passes = self._direct(target, alpha, factor)
        proof = self._proof(target, factor, value, gradient, passes, settings.tol)
        if settings.report is not None:
            settings.report(1.0)
        return Fit(w, proof, factor.rank)

    def _proof(
        self, target: int, factor: Factor, value: float, gradient: Array, steps: int, tol: float
    ) -> Certificate:
        excess, y = factor.excess(gradient), self._Y[:, target]
        # What a perfect fit has left is the rounding of y.
        size = max(value, 1e-14 * float(np.einsum("i,i,i", self._weights, y, y)), 1e-300)
        violation = np.abs(gradient / factor.scales).max() / np.sqrt(size)
        reason: Reason = "optimal" if excess <= tol * size else "precision"
        proof = Certificate._of_one(value, max(value - excess, 0), violation, steps, reason)
        return replace(proof, gap=float(min(excess / size, 1.0)))

    def _direct(self, target: int, alpha: float, factor: Factor) -> tuple[Array, float, Array, int]:
        """The coefficients, their objective, half its downhill gradient, and the passes made."""
        moments, means = self._moments, self._moments.x_means
        pull, spread = moments.xy[:, target], moments.yy[target]
        slopes, offset = factor.solve(pull), self._offsets[target] + moments.y_means[target]
        w = np.append(slopes, offset - (self.design.centre + means) @ slopes)
        value = spread - pull @ slopes
        # Sums of squares lose digits to their means when one row has most of the weight.
        condition = factor.condition * max(1, (moments.uncentred / factor.scales**2).max())
        y_squares = spread + self._weights.sum() * moments.y_means[target] ** 2
        large = self.design.product_cost() > _ALWAYS_REFINED
        if large and condition < _NEEDS_NO_REFINING and value > 1e-5 * y_squares:
            return w, value, pull - moments.xx @ slopes - alpha * slopes, 1
        design, y = self.design, np.array(self._Y[:, target])
        total, last, passes = self._weights.sum(), np.inf, 0
        while True:
            pull, squares = design.exact_gradient(w, y, self._weights)
            gradient = pull[:-1] - means * pull[-1] - alpha * w[:-1]
            value, step = squares + alpha * w[:-1] @ w[:-1], factor.solve(gradient)
            w = w + np.append(step, pull[-1] / total - (design.centre + means) @ step)
            length, passes = float(np.linalg.norm(step * factor.scales)), passes + 1
            settled = length <= 1e-14 * np.linalg.norm(w[:-1] * factor.scales)
            if settled or not length < last / 2:
                return w, value, gradient, passes
            last = length

    def _iterative(
        self, target: int, penalty: Penalty, settings: LinearSettings, start: Array | None
    ) -> Fit:
        y, offset = self._Y[:, target], self._offsets[target]
        return by_newton(self.design, y, offset, self._weights, penalty, settings, start)

    def _positive(
        self, target: int, alpha: float, settings: LinearSettings, start: Array | None
    ) -> Fit:
        """Newton's method finds which coefficients are zero, and the closed form gives the rest."""
        found = self._iterative(target, Penalty(2 * alpha, positive=True), settings, start)
        used = np.flatnonzero(found.w[:-1])
        wanted = (
            found.certificate.reason in ("optimal", "precision") and 0 < len(used) <= MOST_COLUMNS
        )
        if wanted and (design := self.design.narrowed(used)) is not None:
            Y = self._Y[:, [target]]
            w = LeastSquaresSolver(design, Y, self._weights).solve(0, alpha, settings).w
            if (w[:-1] >= 0).all():
                found.w[np.append(used, -1)] = w
        if found.certificate.reason == "precision":
            return self._proved_by_factor(target, alpha, found, settings.tol) or found
        return found

    def _proved_by_factor(self, target: int, alpha: float, found: Fit, tol: float) -> Fit | None:
        """Newton's bound is lost in rounding where the residuals are far smaller than y.

        Whatever pulls a zero coefficient below zero is a Lagrange multiplier. The rest of the
        gradient bounds the gap, as it does without constraints.
        """
        w, factor = found.w, self._factor(alpha)
        if factor is None or factor.rank < len(w) - 1:
            return None
        pull, squares = self.design.exact_gradient(w, np.array(self._Y[:, target]), self._weights)
        gradient = pull[:-1] - self._moments.x_means * pull[-1] - alpha * w[:-1]
        gradient = np.where(w[:-1] > 0, gradient, np.maximum(gradient, 0))
        shift = pull[-1] / self._weights.sum()  # which makes the intercept exact
        value = float(max(squares - shift * pull[-1], 0) + alpha * w[:-1] @ w[:-1])
        proof = self._proof(target, factor, value, gradient, found.certificate.iterations, tol)
        return Fit(np.append(w[:-1], w[-1] + shift), proof) if proof.converged else None
