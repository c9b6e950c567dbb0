"""Newton's method with a coefficient for every row.

A step solves (K + ridge / curvature) move = (beta - ridge alpha) / curvature by conjugate
gradients. With a factor of that matrix they need one iteration, and for squares one step is all.

Any feasible beta gives a lower bound. With d = ridge alpha - beta, it is below the objective by
loss.gap(F, beta) + d' K d / (2 ridge). The search may be in float32, but that proof is in float64.
"""

import math

import numpy as np
from scipy.optimize import brentq

from widemargin.backends.cpu.triangle import Triangle
from widemargin.backends.precision import Grams
from widemargin.native.memory import Array
from widemargin.solvers.certificate import Reason
from widemargin.solvers.kernel_ridge.losses import SmoothLoss
from widemargin.solvers.kernel_ridge.problem import RidgeSettings, RidgeSolution
from widemargin.solvers.kernel_ridge.systems import (
    FactoredSystem,
    Inverse,
    IterativeSystem,
    PseudoInverse,
    neighbourhoods,
)

MOST_FACTORED = 2500  # rows, for squares; Newton's method needs several factors, and so has fewer
_MOST_FACTORED_OFTEN = 1500
_ROWS_AN_ITERATION = 16  # a factor of n rows costs about as much as n / 16 iterations
_MOST_ITERATIONS, _MOST_REFINEMENTS, _MOST_STEPS = 5000, 30, 200
_MOST_DRIFT = 10  # it bounds the condition number that a stale preconditioner adds
_FORCING = 3e-3  # the share of its squared residual that a Newton step may leave
_PROBED_ENTRIES, _MOST_PROBES = 12_000, 8  # few rows need several probes to average over
_PROBE_FORCING, _BANDS, _MOST_SCATTER = 1e-2, 6, 0.5


def solve_exact(
    grams: Grams, loss: SmoothLoss, settings: RidgeSettings, start: Array | None = None
) -> RidgeSolution:
    """Every row must have some weight. `start` is a guess at alpha."""
    size, most = len(loss.Y), MOST_FACTORED if loss.is_quadratic else _MOST_FACTORED_OFTEN
    needs_factor = not (grams.definite and settings.ridge)
    if size <= most or (needs_factor and 8 * size**2 <= settings.budget):
        return _Newton(grams, loss, settings, start, factored=True).run()
    if needs_factor:
        raise ValueError(
            f"With {'an indefinite kernel' if settings.ridge else 'alpha=0'}, the matrix must be "
            f"factored. Raise cache_size to {math.ceil(8 * size**2 / 2**20)}, or fit fewer rows."
        )
    order = neighbourhoods(grams.fast)
    start = None if start is None else start[order]
    found = _Newton(grams.restrict(order), loss.take(order), settings, start, factored=False).run()
    back = np.argsort(order)
    assert found.left_out is not None
    return found._replace(alpha=found.alpha[back], left_out=found.left_out[back])


class _Preconditioner:
    """An inverse whose solutions sum to zero, if there is an intercept to take up the rest."""

    def __init__(self, inverse: Inverse, size: int, *, intercept: bool) -> None:
        self.inverse, self._pull = inverse, inverse.solve(np.ones((size, 1))) * intercept
        self._shares = self._pull / (self._pull.sum() or 1.0)

    def __call__(self, R: Array) -> tuple[Array, Array]:
        """The solution, and the intercepts' part of R."""
        shift = (self._shares.T @ R)[0]
        found = self.inverse.solve(R - shift)
        return found - self._shares * found.sum(axis=0), shift

    def diagonal(self) -> Array:
        return np.asarray(self.inverse.diagonal()[:, None] - self._pull * self._shares)


class _Newton:
    def __init__(
        self,
        grams: Grams,
        loss: SmoothLoss,
        settings: RidgeSettings,
        start: Array | None,
        *,
        factored: bool,
    ) -> None:
        self.grams, self.loss, self.settings = grams, loss, settings
        self.can_factor = factored or 8 * len(loss.Y) ** 2 <= settings.budget
        self.system: FactoredSystem | IterativeSystem = (
            FactoredSystem(grams.exact)
            if factored
            else IterativeSystem(grams.fast, settings.budget)
        )
        self.precondition: _Preconditioner | None = None
        self.alpha, self.F = np.zeros(loss.Y.shape), np.zeros(loss.Y.shape)  # F is K alpha
        self.b = loss.constant(loss.totals()) * settings.intercept
        self.first, self.iterations = self._primal(self.alpha, self.F, self.b), 0
        self.first_beta = float(np.linalg.norm(loss.beta(self.F + self.b)))
        if start is not None:
            start = start - settings.intercept * start.mean(axis=0)
            F = self.system @ start
            scores = F + self.b
            b = (
                self.b
                + settings.intercept * loss.beta(scores).sum(axis=0) / self._curvature(scores).sum()
            )
            if 0 <= self._primal(start, F, b) < self.first:
                self.alpha, self.F, self.b = start, F, b

    def _primal(self, alpha: Array, F: Array, b: Array) -> float:
        return self.loss.value(F + b) + self.settings.ridge * float(np.vdot(alpha, F)) / 2

    def _curvature(self, scores: Array) -> Array:
        if self.loss.is_quadratic:
            return self.loss.weights
        # A row far on the wrong side has next to none, and would ask for a vast step.
        least = 1e-3 * np.abs(self.loss.beta(scores)) + 1e-12 * self.loss.weights
        return np.asarray(np.maximum(self.loss.curvature(scores), least))

    def _gap(self, *, in_double: bool) -> float:
        """Relative to the objective. `in_double` also computes F afresh."""
        loss, ridge = self.loss, self.settings.ridge
        beta = loss.feasible(ridge * self.alpha, balanced=self.settings.intercept)
        d, K, excess = ridge * self.alpha - beta, self.system, 0.0
        if in_double:
            exact = K if K.is_double else Triangle(self.grams.exact)
            both = exact @ (np.hstack([self.alpha, d]) if d.any() else self.alpha)
            self.F, image = both[:, : d.shape[1]], both[:, d.shape[1] :]
        if d.any():
            excess = abs(float(np.vdot(d, image if in_double else K @ d))) / (2 * ridge)
        # Without a ridge the optimum may be zero.
        size = abs(self._primal(self.alpha, self.F, self.b)) if ridge else self.first
        rounding = 1e-30 * float(np.vdot(loss.weights * loss.Y, loss.Y))
        gap = loss.gap(self.F + self.b, beta) + excess
        return 0.0 if gap <= rounding else gap / max(size, 1e-300)

    def _is_late(self) -> bool:
        return self.settings.limits.reached(self.iterations) is not None

    def run(self) -> RidgeSolution:
        reason, gap = self._iterate()
        settings, scores = self.settings, self.F + self.b
        unexplained = self.loss.beta(scores) - settings.ridge * self.alpha
        violation = float(np.linalg.norm(unexplained)) / (self.first_beta or 1.0)
        primal = self._primal(self.alpha, self.F, self.b)
        proof = settings.certificate(primal, gap, violation, self.iterations, reason)
        # One Newton step from the optimum without the row, which is exact for squares.
        left_out = scores - self.alpha * self._variances(settings.ridge / self._curvature(scores))
        is_exact = self.loss.is_quadratic and isinstance(self.system, FactoredSystem)
        is_exact = is_exact and reason == "optimal" and len(scores) > 1
        return RidgeSolution(self.alpha, self.b, proof, left_out, is_exact)

    def _variances(self, noise: Array) -> Array:
        """Of each row's score, given all the other rows, as a Gaussian process has it."""
        is_factored = isinstance(self.system, FactoredSystem)
        if self.precondition is None or (is_factored and not self.loss.is_quadratic):
            self._prepare(noise)
        assert self.precondition is not None
        diagonal = self.precondition.diagonal()
        with np.errstate(divide="ignore"):
            variances = np.nan_to_num(1 / diagonal - self.prepared_noise)
        if is_factored:
            return np.asarray(variances)
        # The preconditioner knows each row's near neighbours alone, and so overstates them.
        # Rows of like leverage share a correction, in which the probe's errors average out.
        (noise, missed), variances = self.probed, variances.clip(0)
        measured, stated = 1 - noise * diagonal - missed, (variances / (variances + noise))[:, 0]
        order = np.argsort(stated)
        sums = stated[order].cumsum()
        for rows in np.split(order, sums.searchsorted(sums[-1] * np.arange(1, _BANDS) / _BANDS)):
            if len(rows):
                variances[rows] = _corrected(variances[rows], noise[rows], measured[rows])
        return np.asarray(variances)

    def _iterate(self) -> tuple[Reason, float]:
        tol, is_quadratic, best, idle = self.settings.tol, self.loss.is_quadratic, math.inf, 0
        for _ in range(_MOST_STEPS):
            is_solved = self._step(_FORCING * 0.01**idle)
            gap = self._gap(in_double=False)
            if gap <= tol or (is_quadratic and not self._is_late()):
                gap = self._gap(in_double=True)
            self.settings.show(gap)
            assert self.precondition is not None
            if gap <= tol:
                return "optimal", gap
            is_singular = isinstance(self.precondition.inverse, PseudoInverse)
            if is_singular and not self.settings.ridge:
                return "stationary", gap
            if self._is_late():
                return "time_limit", gap
            # Far from the optimum, Newton's steps lower the objective but perhaps not the gap.
            primal = self._primal(self.alpha, self.F, self.b)
            gains = gap < 0.5 * best or (not is_quadratic and primal < self.before * (1 - 1e-6))
            best, idle = min(best, gap), 0 if gains else idle + 1
            if idle > (0 if is_quadratic else 2) or not is_solved:
                if not self._escalate():
                    return "precision" if is_solved else "stalled", gap
                best, idle = math.inf, 0
        return "stalled", gap

    def _escalate(self) -> bool:
        """Turn to a surer and dearer system, if there is one."""
        if isinstance(self.system, FactoredSystem) or (
            self.system.is_double and not self.can_factor
        ):
            return False
        del self.system  # its memory is needed
        exact, self.precondition = self.grams.exact, None
        self.system = (
            FactoredSystem(exact)
            if self.can_factor
            else IterativeSystem(exact, self.settings.budget)
        )
        self.F = self.system @ self.alpha
        if not 0 <= self._primal(self.alpha, self.F, self.b) < self.first:
            self.alpha, self.F = np.zeros_like(self.alpha), np.zeros_like(self.F)
            self.b = self.loss.constant(self.loss.totals()) * self.settings.intercept
        return True

    def _prepare(self, noise: Array) -> None:
        self.precondition = None  # its memory is needed
        inverse, self.prepared_noise = self.system.inverse(noise[:, 0]), noise
        self.precondition = _Preconditioner(inverse, len(noise), intercept=self.settings.intercept)

    def _is_stale(self, curvature: Array) -> bool:
        """Whether the preconditioner was made for a curvature that is now far out."""
        changes = curvature * self.prepared_noise
        most = 1 if isinstance(self.system, FactoredSystem) else _MOST_DRIFT  # a factor is cheap
        return not self.loss.is_quadratic and bool(changes.max() > most * changes.min())

    def _step(self, forcing: float) -> bool:
        """Says whether its system was solved."""
        alpha, F, b, ridge = self.alpha, self.F, self.b, self.settings.ridge
        curvature = self._curvature(F + b)
        if self.precondition is None or self._is_stale(curvature):
            self._prepare(ridge / curvature)
        R = (self.loss.beta(F + b) - ridge * alpha) / curvature
        move, image, shift, is_solved = self._solve(R, curvature, forcing)
        self.before, length = self._primal(alpha, F, b), 1.0
        if not (self.loss.is_quadratic and is_solved):
            for length in *0.5 ** np.arange(12), 0.0:
                trial = self._primal(alpha + length * move, F + length * image, b + length * shift)
                if trial <= self.before * (1 + 1e-13):
                    break
        self.alpha, self.F, self.b = alpha + length * move, F + length * image, b + length * shift
        return is_solved

    def _solve(
        self, R: Array, curvature: Array, forcing: float
    ) -> tuple[Array, Array, Array, bool]:
        """The move, K times it, the intercepts' move, and whether they solve the system."""
        assert self.precondition is not None
        if isinstance(self.system, FactoredSystem) and self.loss.is_quadratic:
            move, shift = self.precondition(R)  # which is exact, even if K is indefinite
            self.iterations += 1
            return move, self.system @ move, shift, True
        # More columns, of random signs, estimate what the preconditioner's diagonal misses.
        noise, own = self.settings.ridge / curvature, R.shape[1]
        shape = len(R), min(2 + _PROBED_ENTRIES // len(R), _MOST_PROBES)
        probe = np.random.default_rng(0).choice([-1.0, 1.0], shape) * np.sqrt(noise)
        move, image, shift, is_solved = self._conjugate_gradients(
            np.hstack([R, probe]), curvature, forcing
        )
        self.probed = noise, probe * (move[:, own:] - self.precondition(probe)[0])
        return move[:, :own], image[:, :own], shift[:own], is_solved

    def _conjugate_gradients(
        self, R: Array, curvature: Array, forcing: float
    ) -> tuple[Array, Array, Array, bool]:
        settings, precondition, own = self.settings, self.precondition, len(self.b)
        assert precondition is not None
        noise, first = settings.ridge / curvature, curvature[:, 0] @ np.square(R) / 2
        most = len(R) // _ROWS_AN_ITERATION if self.can_factor else _MOST_ITERATIONS
        most = _MOST_REFINEMENTS if isinstance(self.system, FactoredSystem) else most
        move, image, direction = np.zeros((3, *R.shape))
        shift, last = np.zeros(R.shape[1]), np.ones(R.shape[1])
        for done in range(most):
            smoothed, more = precondition(R)
            R, shift = R - more, shift + more
            lefts = curvature[:, 0] @ np.square(R) / 2
            left, enough = lefts[:own].sum(), forcing * first[:own].sum()
            if self.loss.is_quadratic:  # what is left is the gap, and this is about the optimum
                size = (
                    abs(np.vdot(self.alpha + move[:, :own], self.loss.Y - self.b))
                    * settings.ridge
                    / 2
                )
                enough = max(settings.tol * size / 2, 1e-14 * first[:own].sum())
                settings.show(left / (size or left or 1.0))
            is_solved = bool(
                left <= enough and lefts[own:].sum() <= _PROBE_FORCING * first[own:].sum()
            )
            if is_solved or (done and self._is_late()):
                return move, image, shift, is_solved
            new = np.einsum("ij,ij->j", R, smoothed)
            direction, last = smoothed + direction * _ratio(new, last), new
            product = self.system @ direction
            bent, self.iterations = product + noise * direction, self.iterations + 1
            bends = np.einsum("ij,ij->j", direction, bent)
            if not (bends >= 0).all():  # rounding has outweighed the ridge
                break
            length = _ratio(new, bends)
            move, image, R = move + length * direction, image + length * product, R - length * bent
        return move, image, shift, False


def _corrected(variances: Array, noise: Array, measured: Array) -> Array:
    """Variances that agree on the whole with the leverages that each probe has measured."""

    def excess(factor: float) -> float:
        return float(np.mean(factor * variances / (factor * variances + noise)) - measured.mean())

    low, high = 1e-3, 1.0
    if excess(low) < 0 < excess(high):
        variances = variances * brentq(excess, low, high)
    # Rows still scatter round that, which would make their mean squared error look too small.
    # The probes' own errors are independent, so what two of them share is that scatter.
    errors, count = (1 - measured) * (variances + noise) / noise - 1, measured.shape[1]
    shared = np.square(errors.sum(axis=1)) - np.square(errors).sum(axis=1)
    scatter = np.clip(shared.mean() / (count * (count - 1)), 0, _MOST_SCATTER)
    return np.asarray((variances + noise) * np.sqrt(1 + scatter) - noise)


def _ratio(a: Array, b: Array) -> Array:
    """Zero for an output that is already solved."""
    return np.asarray(np.divide(a, b, out=np.zeros_like(a), where=b > 0))
