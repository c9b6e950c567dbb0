"""L-BFGS with a coefficient for each landmark, preconditioned by the Hessian of a sample.

An iteration is one pass over the rows, which may be spread over a cluster. That pass also gives a
lower bound. Let beta be minus the loss's gradient, less t times its curvature so that it sums to
zero. With g = ridge K[Z, Z] alpha - K[Z, X] beta, the gap is at most
g' K[Z, Z]^-1 g / (2 ridge) + t**2 sum(curvature).

That is loose where the ridge is small. For squares the gap is exactly g' H^-1 g / 2 with the whole
Hessian H, which is at least p times the sample's if no row had a lesser chance than p of a place.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from widemargin.backends.landmark_rows import LandmarkRows, search_precision
from widemargin.backends.low_rank import Tiles
from widemargin.base.partitioned import Partitioned, each, kept, method, total
from widemargin.kernels.kernel import Kernel
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix
from widemargin.native.threads import Team
from widemargin.solvers.certificate import Reason
from widemargin.solvers.kernel_ridge.cholesky import BlockCholesky
from widemargin.solvers.kernel_ridge.losses import SmoothLoss
from widemargin.solvers.kernel_ridge.problem import RidgeSettings, RidgeSolution

_LEAST_PIVOT = 1e-8  # of the largest; a landmark that adds less to the span is mostly rounding
_SAMPLE_ROWS, _HESSIAN_ROWS = 150, 40  # for each landmark
_HESSIAN_WORK = 1e11  # rows times landmarks squared, at first
_ROUGH_STEPS, _STEPS_A_HESSIAN, _MOST_HESSIANS = 12, 30, 12
_ROUGH_GAIN = 3e-4  # of the objective, below which the sample has no more to say
_BEST_RATE = 0.1  # at which the gap is trusted to go on shrinking; a first step does far better
_ROUNDED_GAP = 0.05  # below which a gap that stops halving is put down to float32
_SINGLE_GAP = 1e-6  # below which float32 is of no use


class Span(NamedTuple):
    """Landmarks none of which the others span, and the Cholesky factor of their matrix."""

    kernel: Kernel
    vectors: Matrix
    root: Array

    @classmethod
    def of(cls, kernel: Kernel, vectors: Matrix) -> "Span":
        K = Tiles(kernel, vectors, vectors)(np.arange(vectors.shape[0]))
        upper, pivots, rank, _ = dpstrf(K.T, tol=_LEAST_PIVOT * K.diagonal().max())
        if rank == 0:
            raise ValueError("The kernel is zero at every landmark.")
        return cls(kernel, vectors[pivots[:rank] - 1], np.triu(upper[:rank, :rank]).T)

    def whitened(self, V: Array) -> Array:
        return np.asarray(solve_triangular(self.root, V, lower=True, check_finite=False))

    def through(self, values: Array) -> Array:
        """The coefficients of the functions that have these values at the landmarks."""
        return np.asarray(solve_triangular(self.root.T, self.whitened(values), check_finite=False))


class _Point(NamedTuple):
    W: Array  # alpha, above the intercepts
    value: float
    gradient: Array
    gap: float  # relative
    curvature: float  # summed over the rows
    in_double: bool


def _scores(tile: Array, W: Array) -> Array:
    return np.asarray(tile.T @ W[:-1].astype(tile.dtype) + W[-1])


def _sums(
    data: LandmarkRows, loss: SmoothLoss, W: Array, team: Team | None, **options: bool
) -> tuple[float, Array]:
    """The loss, and the products of [K; 1] with beta and with the curvature."""

    def work(rows: Array, tile: Array) -> tuple[float, Array]:
        own, F = loss.take(rows), _scores(tile, W)
        V = np.hstack([own.beta(F), own.curvature(F)])
        return own.value(F), np.vstack([tile @ V.astype(tile.dtype), V.sum(axis=0)])

    found: tuple[float, Array] = data.summed(work, team, **options)
    return found


def _hessian(
    data: LandmarkRows, loss: SmoothLoss, W: Array, rate: float, team: Team | None, *, sample: bool
) -> Array:
    """Each row is drawn with a chance of `rate` times its curvature."""
    curvatures = np.zeros(len(loss.Y))

    def work(rows: Array, tile: Array) -> int:
        curvatures[rows] = loss.take(rows).curvature(_scores(tile, W))[:, 0]
        return 0

    if loss.is_quadratic:
        rows = data.order[: data.sample_size if sample else None]
        curvatures[rows] = loss.weights[rows, 0]
    else:
        data.summed(work, team, sample=sample, in_double=False)
    chances = np.minimum(rate * curvatures, 1)
    rows = np.flatnonzero(np.random.default_rng(1).random(len(chances)) < chances)
    return data.gram(rows, curvatures[rows] / chances[rows], team)


def _sample_weight(data: LandmarkRows, weights: Array) -> Array:
    return np.array([weights[data.order[: data.sample_size]].sum(), weights.sum()])


def _least_weight(weights: Array) -> float:
    return float(weights[weights > 0].min(initial=np.inf))


def solve_on_landmarks(
    span: Span,
    X: Any,
    kind: type[SmoothLoss],
    Y: Any,
    weights: Any,
    settings: RidgeSettings,
    team: Team,
    start: Array | None = None,
) -> RidgeSolution:
    """X, Y and the weights may be spread. `start` is a guess at alpha, above the intercepts."""
    return _LandmarkNewton(span, X, kind, Y, weights, settings, team).run(start)


class _LandmarkNewton:
    def __init__(
        self,
        span: Span,
        X: Any,
        kind: type[SmoothLoss],
        Y: Any,
        weights: Any,
        settings: RidgeSettings,
        team: Team,
    ) -> None:
        self.span, self.settings, self.team, self.steps = span, settings, team, 0
        self.helpers = None if isinstance(X, Partitioned) else team  # a worker has one thread
        self.loss, (height, count) = kept(each(kind, Y, weights)), (X.shape[0], len(span.root))
        self.height, self.is_quadratic = height, kind.is_quadratic
        self.constant = kind.constant(total(method("totals"), self.loss)) * settings.intercept
        itemsize = np.dtype(search_precision(span.kernel, span.vectors)).itemsize
        shares = _SAMPLE_ROWS * count / height, settings.budget / (itemsize * count * height)
        self.data = kept(
            each(LandmarkRows.of, X, weights, span.kernel, span.vectors, *shares, self.helpers)
        )
        self.is_double = itemsize == 8
        sampled, whole = total(_sample_weight, self.data, weights)
        self.share = float(sampled / whole)
        self.among = Tiles(span.kernel, span.vectors, span.vectors)(np.arange(count))
        self.least_weight = total(_least_weight, weights, combine=min)
        self.below_hessian: tuple[BlockCholesky, float] | None = None  # a sample's, and its p

    def _at(self, W: Array, *, sample: bool, in_double: bool = False) -> _Point:
        ridge, given = self.settings.ridge, (self.data, self.loss, W, self.helpers)
        loss, sums = total(_sums, *given, sample=sample, in_double=in_double)
        scale, pull = 1 / self.share if sample else 1.0, ridge * (self.among @ W[:-1])
        value, sums = scale * loss + float(np.vdot(W[:-1], pull)) / 2, scale * sums
        gradient, curvature = -sums[:, :-1], max(float(sums[-1, -1]), 1e-300)
        gradient[:-1] += pull
        gradient[-1] *= self.settings.intercept
        t, gap = -gradient[-1] / curvature, math.inf
        if self.is_quadratic or np.abs(t).max() <= 1:  # or else that beta is not feasible
            white = self.span.whitened(gradient[:-1] + sums[:-1, -1:] * t)
            gap = float(np.vdot(white, white)) / (2 * ridge) + curvature * float(t @ t)
        if self.below_hessian is not None:
            inverse, chance = self.below_hessian
            gap = min(gap, abs(float(np.vdot(gradient, inverse.solve(gradient)))) / (2 * chance))
        floor = 1e-24 * curvature * float(self.constant @ self.constant) + 1e-300  # of a constant y
        return _Point(
            W,
            value,
            gradient,
            gap / max(value, floor / self.settings.tol),
            curvature,
            in_double or self.is_double,
        )

    def _inverse_hessian(self, point: _Point, rows: float) -> BlockCholesky:
        sample = 0 < self.share < 1 and 2 * rows <= self.share * self.height
        share = self.share if sample else 1.0
        rate = rows / (share * point.curvature) if rows < self.height else 1e200
        H = (
            total(_hessian, self.data, self.loss, point.W, rate, self.helpers, sample=sample)
            / share
        )
        H[:-1, :-1] += self.settings.ridge * self.among
        if not (self.settings.intercept and H[-1, -1] > 0):
            H[-1], H[-1, -1] = 0, point.curvature
        for jitter in 10.0 ** np.arange(-14, 1, 2):
            trial = H.copy()
            trial.flat[:: len(H) + 1] *= 1 + jitter
            try:
                inverse = BlockCholesky(trial, self.team)
            except np.linalg.LinAlgError:
                continue
            if self.is_quadratic and jitter < 1e-13:  # more would make it no bound
                self.below_hessian = inverse, share * min(rate * self.least_weight, 1.0)
            return inverse
        raise ValueError("The kernel's values are too large to work with. Scale the columns of X.")

    def _is_late(self) -> bool:
        return self.settings.limits.reached(self.steps) is not None

    def run(self, start: Array | None) -> RidgeSolution:
        count, tol = len(self.span.root), self.settings.tol
        rows = min(_HESSIAN_ROWS * count, _HESSIAN_WORK / count**2)
        is_rough = self.share > 0 and (self.share < 1 or not self.is_quadratic)
        point = self._at(
            np.vstack([np.zeros((count, len(self.constant))), self.constant]), sample=is_rough
        )
        first = float(np.linalg.norm(point.gradient))
        if start is not None:
            point = min(point, self._at(start, sample=is_rough), key=lambda found: found.value)
        inverse = None
        if is_rough:  # a start from the sample, whose tiles are kept
            inverse = self._inverse_hessian(point, rows if self.is_quadratic else rows / 3)
            point = self._descend(point, inverse, _ROUGH_STEPS, sample=True)
            inverse = inverse if self.is_quadratic else None
            point = self._at(point.W, sample=False) if self.share < 1 else point
        reason: Reason = "stalled"
        for _ in range(_MOST_HESSIANS):
            if self._is_late():
                reason = "time_limit"
                break
            before, inverse = point, inverse or self._inverse_hessian(point, rows)
            point = self._descend(point, inverse, _STEPS_A_HESSIAN, sample=False)
            if not (point.in_double or self._is_late()) and (
                point.gap <= tol or not point.gap < before.gap / 2
            ):
                point = self._at(point.W, sample=False, in_double=True)
            if point.in_double and point.gap <= tol:
                reason = "optimal"
                break
            is_idle = not (point.gap < before.gap / 2 or point.value < before.value * (1 - 1e-9))
            if before.in_double and is_idle and not self._is_late():
                reason = "precision"
                break
            inverse, rows = None, 3 * rows
        violation = float(np.linalg.norm(point.gradient)) / (first or 1.0)
        proof = self.settings.certificate(point.value, point.gap, violation, self.steps, reason)
        return RidgeSolution(point.W[:-1], point.W[-1], proof)

    def _descend(
        self, point: _Point, inverse: BlockCholesky, steps: int, *, sample: bool
    ) -> _Point:
        pairs, rate, tol = list[tuple[Array, Array]](), 1.0, self.settings.tol
        for _ in range(steps):
            move = -_times_inverse(point.gradient, inverse, pairs)
            slope = float(np.vdot(move, point.gradient))
            is_done = -slope / 2 <= _ROUGH_GAIN * point.value if sample else point.gap <= tol
            if is_done or self._is_late():
                break
            # The pass that is likely to be the last is in float64, and so serves as the proof.
            is_near = point.in_double or point.gap * rate <= max(tol / 2, _SINGLE_GAP)
            is_near |= rate > 0.5 and point.gap < _ROUNDED_GAP
            found = self._search(
                point, move, slope, sample=sample, in_double=is_near and not sample
            )
            self.steps += 1
            if found is None:
                break
            pairs.append((found.W - point.W, found.gradient - point.gradient))
            if not np.vdot(*pairs[-1]) > 0:
                pairs.pop()
            rate = found.gap / point.gap if 0 < point.gap < math.inf else 1.0
            point, rate = found, min(max(rate, _BEST_RATE), 1.0)
            self.settings.show(1.0 if sample else point.gap)
        return point

    def _search(self, point: _Point, move: Array, slope: float, **options: bool) -> _Point | None:
        length = 1.0
        for _ in range(8):
            found = self._at(point.W + length * move, **options)
            ahead = float(np.vdot(move, found.gradient))
            # Near the optimum, rounding hides a gain in the value but not in the slope.
            is_level = found.value <= point.value * (1 + 1e-5) and abs(ahead) < 0.9 * -slope
            if found.value < point.value or is_level:
                return found
            if self._is_late():
                break
            length *= min(max(slope / (slope - ahead), 0.02), 0.5) if ahead > 0 else 0.25
        return None


def _times_inverse(V: Array, inverse: BlockCholesky, pairs: list[tuple[Array, Array]]) -> Array:
    """The two loops of L-BFGS. `pairs` are the steps so far, with their changes in the gradient."""
    shares = []
    for step, change in reversed(pairs):
        shares.append(np.vdot(step, V) / np.vdot(step, change))
        V = V - shares[-1] * change
    V = inverse.solve(V)
    if pairs:
        V *= np.vdot(*pairs[-1]) / np.vdot(pairs[-1][1], inverse.solve(pairs[-1][1]))
    for (step, change), share in zip(pairs, reversed(shares), strict=True):
        V += (share - np.vdot(change, V) / np.vdot(step, change)) * step
    return V
