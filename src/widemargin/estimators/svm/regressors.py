"""Support vector regression."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from widemargin.base.validation import check_finite
from widemargin.estimators.common.advice import warn_if_tube_covers
from widemargin.estimators.common.documentation import documented
from widemargin.estimators.common.lazy import Regressor
from widemargin.estimators.common.rules import POSITIVE_OR_INFINITE, RULES, Rule
from widemargin.estimators.svm.base import KernelMachine
from widemargin.estimators.svm.formulations import epsilon_regression, nu_regression
from widemargin.estimators.svm.results import Machine, SolvedMachines, Subproblem
from widemargin.estimators.svm.training import KernelFit
from widemargin.native.memory import Array


class _Regressor(Regressor, KernelMachine):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to rows X and targets y. A row of weight k counts as k copies of it."""
        return self._fit(X, y, sample_weight)

    def _regress(self, task: Subproblem) -> Machine:
        raise NotImplementedError

    def _solve(self, training: KernelFit, y: Any, weights: Array) -> SolvedMachines:
        y = np.asarray(y, np.float64)
        check_finite(y, "y")
        return self._solve_one(training, y, weights, self._regress)

    def _excess(self, scores: Array, targets: Array) -> Array:
        return np.asarray(np.abs(targets - scores[:, 0]))


@documented
class SVR(_Regressor):
    """Support vector regression with a tube of fixed width.

    It minimises |w|**2 / 2 + C * sum of weight * max(0, |y - f(x)| - epsilon).

    Parameters
    ----------
    C : float, default=1.0
        The price of an error beyond the tube.
    epsilon : float, default=0.1
        Half the tube's width, in the units of y. Errors inside it cost nothing.
    {kernel}

    Attributes
    ----------
    {attributes}
    """

    _rules: ClassVar[dict[str, Rule]] = RULES | {"C": POSITIVE_OR_INFINITE}

    def __init__(
        self,
        *,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        device: str = "cpu",
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.time_limit = time_limit
        self.warm_start = warm_start
        self.device = device

    def _regress(self, task: Subproblem) -> Machine:
        if task.whole_weight is None:  # a working set need not span the whole range
            warn_if_tube_covers(task.targets, self.epsilon)
        return epsilon_regression(task, float(self.C), float(self.epsilon))


@documented
class NuSVR(_Regressor):
    """Support vector regression that finds the width of its tube.

    It minimises |w|**2 / 2 + C * sum of weight * (nu epsilon + max(0, |y - f(x)| - epsilon)),
    over epsilon too.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the weight lies outside the tube.
    C : float, default=1.0
        The price of an error beyond the tube.
    {kernel}

    Attributes
    ----------
    {attributes}
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        device: str = "cpu",
    ) -> None:
        self.nu = nu
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.time_limit = time_limit
        self.warm_start = warm_start
        self.device = device

    def _regress(self, task: Subproblem) -> Machine:
        return nu_regression(task, float(self.C), float(self.nu))

    def _least_support(self, totals: Array) -> Array:
        return self.nu * totals
