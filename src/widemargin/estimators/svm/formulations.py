"""The five SVMs as instances of the one dual problem, in signed variables b = y alpha.

              target   bounds on b               sums               f(x) = sum of b k + ...
  C-SVC       y        between 0 and y C w       0                  level
  nu-SVC      0        between 0 and y w         +-nu W / 2         mean level, all over r
  SVR         y        [-C w, C w]               0                  level
  nu-SVR      y, y     [0, C w] and [-C w, 0]    +-C nu W / 2       mean level
  one-class   0        [0, w]                    nu W               level

Here w is a row's weight, W their total, a level is the multiplier of a group's sum, and r is
half the distance between the two levels.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from widemargin.estimators.svm.results import Machine, Subproblem
from widemargin.native.memory import Array
from widemargin.solvers.dual.primal_start import solve_by_fastest
from widemargin.solvers.dual.problem import DualProblem
from widemargin.solvers.dual.proof import WIDEST_GAP
from widemargin.solvers.dual.state import Levels


class ZeroMarginError(ValueError):
    """The reduced convex hulls of a nu-SVC's two classes meet."""


def signed_box(signs: Array, caps: Array) -> tuple[Array, Array]:
    return np.where(signs > 0, 0, -caps), np.where(signs > 0, caps, 0)


def _margin(levels: Levels) -> float:
    return (levels[1] - levels[0]) / 2


def range_unit(y: Array) -> float:
    return min(1.0, float(y.max() - y.min())) or 1.0


def c_classification(task: Subproblem, C: float) -> Machine:
    caps = C * task.weights
    problem = DualProblem(task.targets, *signed_box(task.targets, caps))
    found = solve_by_fastest(problem, task.grams, task.settings, task.guess)
    proof = found.certificate
    return Machine(found.beta, caps, found.levels[0], proof, found.squared_norm, found.w)


def nu_classification(task: Subproblem, nu: float) -> Machine:
    signs, weights = task.targets, task.weights
    wanted, first, second = (
        nu * task.total_weight / 2,
        weights[signs > 0].sum(),
        weights[signs < 0].sum(),
    )
    half = min(wanted, first, second)
    # An indefinite kernel's margin can be truly negative. Like LIBSVM, we divide by it anyway.
    size: Callable[[float], float] = float if task.grams.definite else abs
    problem = DualProblem(
        np.zeros(len(signs)),
        *signed_box(signs, weights),
        sums=(half, -half),
        second=signs < 0,
        unit=lambda levels: min(1.0, size(_margin(levels))),
    )
    found = solve_by_fastest(problem, task.grams, task.settings, task.guess)
    proof, margin = found.certificate, _margin(found.levels)
    if proof.reason in ("max_iter", "time_limit"):
        # At the optimum |w|^2 <= r nu W, so this is a fair scale while r is still negative.
        margin = max(margin, abs(found.squared_norm) / 2 / half) or 1.0
    elif found.w is not None:
        if not proof.primal < 0:  # no better than w = 0
            raise ZeroMarginError
    elif not size(margin) > (0 if proof.converged else proof.violation):
        raise ZeroMarginError
    is_close = proof.violation <= task.settings.tol * abs(margin) and proof.gap <= WIDEST_GAP
    if proof.reason == "precision" and is_close:
        # A margin far above 1 shrinks the violation with it.
        proof = replace(
            proof, converged=True, reason="optimal" if task.grams.definite else "stationary"
        )
    middle = sum(found.levels) / 2
    if wanted > half:
        # The lighter class is all inside the margin, so any wider margin on its side is as
        # optimal. Widening it by the excess of nu continues the trend towards the heavier class.
        extra = margin * (wanted / half - 1)
        middle, margin = middle + (extra if first > second else -extra), margin + extra
    proof = replace(
        proof,
        primal=proof.primal / margin / margin,
        dual=proof.dual / margin / margin,
        violation=proof.violation / abs(margin),
    )
    caps, squared_norm = weights / abs(margin), found.squared_norm / margin / margin
    w = None if found.w is None else found.w / margin
    return Machine(found.beta / margin, caps, middle / margin, proof, squared_norm, w)


def epsilon_regression(task: Subproblem, C: float, epsilon: float) -> Machine:
    caps, unit = C * task.weights, range_unit(task.targets)
    problem = DualProblem(task.targets, -caps, caps, epsilon=epsilon, unit=lambda _: unit)
    found = solve_by_fastest(problem, task.grams, task.settings, task.guess)
    proof = found.certificate
    return Machine(found.beta, caps, found.levels[0], proof, found.squared_norm, found.w, epsilon)


def nu_regression(task: Subproblem, C: float, nu: float) -> Machine:
    caps, size, unit = C * task.weights, len(task.weights), range_unit(task.targets)
    twice, signs = np.tile(np.arange(size), 2), np.repeat([1.0, -1.0], size)
    box, half = signed_box(signs, caps[twice]), nu * C * task.total_weight / 2
    problem = DualProblem(task.targets[twice], *box, (half, -half), signs < 0, unit=lambda _: unit)
    guess = None if task.guess is None else task.guess[twice]
    found = solve_by_fastest(problem, task.grams.restrict(twice), task.settings, guess)
    beta = found.beta[:size] + found.beta[size:]
    middle, tube = sum(found.levels) / 2, -_margin(found.levels)
    return Machine(beta, caps, middle, found.certificate, found.squared_norm, found.w, tube)


def one_class(task: Subproblem, nu: float) -> Machine:
    caps, zeros = task.weights, np.zeros(len(task.weights))
    floor = 1e-3 * nu * caps.mean()  # a linear kernel's offset can be zero, which is no unit
    problem = DualProblem(
        zeros,
        zeros,
        caps,
        sums=(nu * task.total_weight,),
        unit=lambda levels: min(1.0, max(abs(levels[0]), floor)),
    )
    found = solve_by_fastest(problem, task.grams, task.settings, task.guess)
    # Of the intercepts within tol, take one that leaves the rows on the boundary inside.
    level = max(found.levels[0], found.ceiling) if found.certificate.converged else found.levels[0]
    return Machine(found.beta, caps, level, found.certificate, found.squared_norm, found.w)
