"""Plain gradient descent, for those who want to watch a fit converge."""

import itertools
from dataclasses import replace

import numpy as np

from widemargin.native.memory import Array
from widemargin.solvers.certificate import Certificate, Reason
from widemargin.solvers.linear.newton import LinearSettings, LinearSolution, minimise
from widemargin.solvers.linear.problem import LinearProblem

_NEWTON_STEPS = 100
_POWER_STEPS = 30


def _gradient(problem: LinearProblem, W: Array, beta: Array) -> Array:
    """With respect to the coefficients of X as it was given, not centred."""
    pull = problem.design.transposed_times(beta)
    pull[:-1] += problem.design.centre[:, None] * pull[-1] - problem.penalty.l2 * W[:-1]
    return -pull


def _safe_step(problem: LinearProblem) -> float:
    """One over the largest curvature that a logistic or softmax loss can have."""
    design, vector = problem.design, np.cos(np.arange(problem.design.width))[:, None]
    weights, largest = problem.loss.weights / (4 if problem.loss.outputs == 1 else 2), 0.0
    for _ in range(_POWER_STEPS):
        vector = _gradient(problem, vector, -weights * design.times(design.from_given(vector)))
        largest = float(np.linalg.norm(vector)) or 1.0
        vector /= largest
    return 1 / largest


def descend(
    problem: LinearProblem, settings: LinearSettings, start: Array | None, rate: float | None
) -> tuple[LinearSolution, list[float]]:
    """W <- W - rate * gradient, of the objective over the loss's total weight.

    An L1 penalty is applied by its proximal map. Returns the best point seen, and that objective
    after each step. The bound that decides when to stop comes from Newton's method.
    """
    design, loss, limits = problem.design, problem.loss, settings.limits
    newton = replace(
        settings,
        limits=replace(limits, max_iter=_NEWTON_STEPS),
        report=None,
        exact=True,
        watch=None,
    )
    optimum, total = minimise(problem, newton).certificate, loss.total_weight
    length = _safe_step(problem) if rate is None else rate / total
    W = np.zeros((design.width, loss.outputs)) if start is None else design.to_given(start)
    f = design.times(design.from_given(W))
    values, best = [problem.primal(W, f)], W
    lowest = values[0]
    reason: Reason | None = None
    with np.errstate(over="ignore", invalid="ignore"):
        while not (reason := limits.reached(len(values) - 1)):
            if lowest - optimum.dual <= settings.tol * lowest or not np.isfinite(values[-1]):
                break
            if settings.watch and settings.watch(design.from_given(W)):
                reason = "callback"
                break
            W = W - length * _gradient(problem, W, loss.beta(f))
            W[:-1] = problem.penalty.shrunk(W[:-1], length)
            f = design.times(design.from_given(W))
            values.append(problem.primal(W, f))
            lowest, best = (values[-1], W) if values[-1] < lowest else (lowest, best)
            if settings.report is not None:
                settings.report(len(values) / (limits.max_iter + 1))
    late = itertools.pairwise(values[(len(values) - 1) // 2 :])
    if lowest - optimum.dual <= settings.tol * lowest:
        reason = "optimal"
    elif reason is None or values[-1] > values[0] or any(b > a * (1 + 1e-9) for a, b in late):
        reason = "diverged"
    elif optimum.reason == "separated":
        reason = "separated"
    best = design.from_given(best)
    beta = loss.beta(design.times(best))
    violation, steps = problem.dual(best, beta)[1], len(values) - 1
    certificate = Certificate._of_one(lowest, min(optimum.dual, lowest), violation, steps, reason)
    return LinearSolution(best, beta, certificate), [value / total for value in values[1:]]
