"""Support vector regression."""

from typing import Any

import numpy as np

from widemargin.base.validation import check_finite
from widemargin.estimators.common.advice import warn_if_tube_covers
from widemargin.estimators.common.lazy import Regressor
from widemargin.estimators.common.parameters import DualOptions, KernelOptions, with_parameters
from widemargin.estimators.common.rules import POSITIVE_OR_INFINITE, RULES
from widemargin.estimators.svm.base import KernelMachine
from widemargin.estimators.svm.formulations import epsilon_regression, nu_regression
from widemargin.estimators.svm.results import Machine, SolvedMachines, Subproblem
from widemargin.estimators.svm.training import KernelFit
from widemargin.native.memory import Array


class _KernelRegressor(Regressor, KernelMachine):
    def _regress(self, task: Subproblem) -> Machine:
        raise NotImplementedError

    def _solve(self, training: KernelFit, y: Any, weights: Array) -> SolvedMachines:
        y = np.asarray(y, np.float64)
        check_finite(y, "y")
        return self._solve_one(training, y, weights, self._regress)

    def _excess(self, scores: Array, targets: Array) -> Array:
        return np.asarray(np.abs(targets - scores[:, 0]))


@with_parameters
class SVR(KernelOptions, DualOptions, _KernelRegressor):
    """Support vector regression with a tube of fixed width.

    It minimises |w|**2 / 2 + C * sum of weight * max(0, |y - f(x)| - epsilon).

    Parameters
    ----------
    C : float, default=1.0
        The price of an error beyond the tube.
    epsilon : float, default=0.1
        Half the tube's width, in the units of y. Errors inside it cost nothing.
    """

    C: float = 1.0
    epsilon: float = 0.1

    _rules = RULES | {"C": POSITIVE_OR_INFINITE}

    def _regress(self, task: Subproblem) -> Machine:
        if task.whole_weight is None:  # a working set need not span the whole range
            warn_if_tube_covers(task.targets, self.epsilon)
        return epsilon_regression(task, float(self.C), float(self.epsilon))


@with_parameters
class NuSVR(KernelOptions, DualOptions, _KernelRegressor):
    """Support vector regression that finds the width of its tube.

    It minimises |w|**2 / 2 + C * sum of weight * (nu epsilon + max(0, |y - f(x)| - epsilon)),
    over epsilon too.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the weight lies outside the tube.
    C : float, default=1.0
        The price of an error beyond the tube.
    """

    nu: float = 0.5
    C: float = 1.0

    def _regress(self, task: Subproblem) -> Machine:
        return nu_regression(task, float(self.C), float(self.nu))

    def _least_support(self, totals: Array) -> Array:
        return self.nu * totals
