"""The hard margin: the widest gutter between two classes, or a proof that there is none.

If u and v are the nearest points of the classes' convex hulls, at a distance D, the gutter is D
wide and w = 2 (u - v) / D**2. If D is zero, the mixtures that make u and v are the proof.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpstrf

from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.backends.gram import Gram
from widemargin.estimators.svm.results import Machine, Subproblem
from widemargin.native.memory import Array
from widemargin.native.rows import Rows
from widemargin.native.threads import single_threaded_blas
from widemargin.solvers.certificate import Certificate, Reason
from widemargin.solvers.dual.problem import DualProblem
from widemargin.solvers.dual.proof import WIDEST_GAP
from widemargin.solvers.dual.solver import solve
from widemargin.solvers.hulls import nearest_points

_EXACT = 1e-9  # the violation aimed at, whatever tol is
# Up to the first width a linear kernel goes by coordinates; up to the second, if the other fails.
_NARROW, _WIDEST = 100, 1500
_MOST_PROOF_ROWS = 1500


class NotSeparableError(ValueError):
    """No hard margin exists, because a mixture of one class's rows equals one of another's.

    Attributes
    ----------
    rows : array of int
        Positions in X. With the linear kernel there are at most n_features + 2.
    weights : array of float
        Positive, one for each of those rows, and adding up to 1 within each class. The two
        weighted means coincide, in the kernel's feature space.
    classes : tuple
        The two classes.
    distance : float
        What rounding leaves between the two means. No gutter can be wider than this.
    """

    def __init__(
        self, rows: Array, weights: Array, classes: tuple[Any, ...], distance: float
    ) -> None:
        super().__init__(rows, weights, classes, distance)
        self.rows, self.weights, self.classes, self.distance = rows, weights, classes, distance

    def __str__(self) -> str:
        listed = ", ".join(map(str, self.rows[:12])) + ", ..." * (len(self.rows) > 12)
        return (
            "The classes cannot be separated; use a finite C. Among rows "
            f"{listed}, a mixture of class {self.classes[0]} coincides with one of class "
            f"{self.classes[1]}, to within {self.distance:.1g}. See this error's rows and weights."
        )


def _refusal(task: Subproblem, rows: Array, shares: Array, distance: float) -> NotSeparableError:
    order, signs = np.argsort(task.rows[rows]), task.targets[rows]
    shares = shares / np.where(signs > 0, shares[signs > 0].sum(), shares[signs < 0].sum())
    return NotSeparableError(task.rows[rows][order], shares[order], task.classes, distance)


def hard_classification(task: Subproblem) -> Machine:
    design = task.grams.design()
    if design is not None and design.width <= _NARROW:
        return _by_coordinates(task, design)
    signs, tol = task.targets, task.settings.tol
    problem = DualProblem(
        np.zeros(len(signs)),
        np.minimum(2 * signs, 0),  # bounds that are never met
        np.maximum(2 * signs, 0),
        sums=(1.0, -1.0),
        second=signs < 0,
        unit=lambda levels: (levels[1] - levels[0]) / 2,
    )
    _refuse_twins(task)
    settings = replace(task.settings, tol=min(tol, _EXACT), closes_gap=False)
    found = solve(problem, task.grams, settings, task.guess)
    proof, half = found.certificate, (found.levels[1] - found.levels[0]) / 2
    reason = proof.reason
    if proof.violation <= tol * half:
        reason = "optimal" if task.grams.definite else "stationary"
    elif reason not in ("max_iter", "time_limit"):
        if design is not None and design.width <= _WIDEST:
            return _by_coordinates(task, design)
        if half <= proof.violation:
            _refuse_if_touching(task, found.beta)
    scale = max(half, abs(found.squared_norm) / 4) or 1.0
    least = (half - proof.violation / 2) / scale
    squared_norm, beta = found.squared_norm / scale / scale, found.beta / scale
    certificate = _certificate(
        beta, squared_norm, least, proof.violation / scale, proof.iterations, reason
    )
    intercept = sum(found.levels) / 2 / scale
    return Machine(beta, np.full(len(beta), np.inf), intercept, certificate, squared_norm)


def _certificate(
    beta: Array,
    squared_norm: float,
    least: float,
    violation: float,
    steps: int,
    reason: Reason,
    most: float = np.inf,
) -> Certificate:
    """The primal is |w|**2 / 2 once w is scaled so that the least margin is 1.

    The dual is at `most` that much.
    """
    primal = squared_norm / 2 / least**2 if least > 0 else np.inf
    dual = min(np.abs(beta).sum() - squared_norm / 2, primal)
    proof = Certificate._of_one(primal, min(dual, most), violation, steps, reason)
    is_wide = proof.converged and proof.gap > WIDEST_GAP
    return replace(proof, converged=False, reason="precision") if is_wide else proof


def _by_coordinates(task: Subproblem, design: StoredDesign) -> Machine:
    signs, limits = task.targets, replace(task.settings.limits, patience=1000 * design.width)

    def stop(steps: int) -> bool:
        design.team.checkpoint()
        return limits.reached(steps) is not None

    with single_threaded_blas():
        rows, shares, direction, steps = nearest_points(design, signs, stop)
        if not direction.any():
            left = design.take_rows(rows).transposed_times((signs[rows] * shares)[:, None])[:-1]
            raise _refusal(task, rows, shares, float(np.linalg.norm(left)))
        scores = design.times(np.append(direction, 0)[:, None])[:, 0]
        upper, lower = (scores[rows[signs[rows] == sign]].mean() for sign in (1, -1))
        half, middle = abs(upper - lower) / 2 or 1.0, (upper + lower) / 2
        w, beta = direction / half, np.zeros(len(signs))
        squared_norm, beta[rows] = float(w @ w), signs[rows] * shares / half
    margins = signs * (scores - middle) / half
    violation = 2 * max(1 - margins.min(), margins[rows].max() - 1, 0)
    reason = "optimal" if violation <= task.settings.tol else limits.reached(steps) or "precision"
    # The direction is more exact than the mixtures are, but only they give a lower bound.
    dual = 2 / _farthest(design.take_rows(rows), signs[rows] * shares) ** 2
    certificate = _certificate(beta, squared_norm, margins.min(), violation, steps, reason, dual)
    if task.settings.report is not None:
        task.settings.report(1.0)
    # Where the gutter is narrow, summing the support vectors would cancel: w is kept as it is.
    return Machine(beta, np.full(len(beta), np.inf), -middle / half, certificate, squared_norm, w)


def _farthest(design: StoredDesign, mixture: Array) -> float:
    """How far apart the two classes' mixtures of these rows may be, given the sum's rounding."""
    difference = design.transposed_times(mixture[:, None])[:-1]
    sizes = np.sqrt(design.transposed_times(np.abs(mixture)[:, None], squared=True)[:-1])
    return float(np.linalg.norm(np.abs(difference) + 2 * np.finfo(np.float64).eps * sizes))


def _refuse_twins(task: Subproblem) -> None:
    """The commonest proof is a row that is in both classes. Such rows have equal kernel sums."""
    gram, everything = task.grams.exact, np.arange(len(task.targets))
    sample = everything[:: 1 + len(everything) // 32]
    keys = gram.times(everything, sample, np.cos(sample))
    order = np.argsort(keys, kind="stable")
    twins = np.flatnonzero((np.diff(keys[order]) == 0) & (np.diff(task.targets[order]) != 0))
    for place in twins[:100]:
        rows = order[place : place + 2]
        K = gram.block(rows)
        if K[0, 0] == K[0, 1] == K[1, 1]:
            raise _refusal(task, rows, np.ones(2), 0.0)


def _refuse_if_touching(task: Subproblem, beta: Array) -> None:
    """Raise, with as few rows as will do, if the hulls of these support vectors meet."""
    gram, rows = task.grams.exact, np.flatnonzero(beta)
    shares = np.abs(beta[rows])
    with single_threaded_blas():
        if task.grams.definite and len(rows) <= _MOST_PROOF_ROWS:
            points = Rows.of(_coordinates(gram, rows))
            design = StoredDesign(points, np.zeros(points.width), gram.team, intercept=True)
            nearest = nearest_points(
                design, task.targets[rows], lambda steps: steps > 3 * len(rows)
            )
            rows, shares = rows[nearest.rows], nearest.shares
        mixture = task.targets[rows] * shares
        squared_distance = float(mixture @ gram.times(rows, rows, mixture))
    rounding = float(gram.rounding[rows] @ shares) ** 2
    if squared_distance < -1000 * rounding:
        raise ValueError(
            "This kernel is indefinite on these rows, so it has no hard margin. Use a finite C, or "
            "another kernel."
        )
    if squared_distance <= 1000 * rounding:
        raise _refusal(task, rows, shares, float(np.sqrt(max(squared_distance, 0) + rounding)))


def _coordinates(gram: Gram, rows: Array) -> Array:
    """Points whose inner products are these rows' kernel values, in the fewest dimensions."""
    factor, pivots, rank, _ = dpstrf(gram.block(rows)[:, : len(rows)].copy(), lower=True)
    return np.ascontiguousarray(np.tril(factor)[np.argsort(pivots), : max(rank, 1)])
