"""What passes between the estimators and their formulations."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from widemargin.backends.precision import Grams
from widemargin.native.duplicates import Merged
from widemargin.native.memory import Array
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.dual.solver import Settings


class Subproblem(NamedTuple):
    """The distinct rows of one machine: a class pair, a regression or a one-class region."""

    targets: Array  # for a class pair, 1 in its first class and -1 in its second
    weights: Array
    grams: Grams
    settings: Settings
    guess: Array | None
    rows: Array  # in the caller's X
    classes: tuple[Any, ...] = ()
    whole_weight: float | None = None  # if the problem has other rows too, which are held at zero

    @property
    def total_weight(self) -> float:
        return self.whole_weight or float(self.weights.sum())


class Machine(NamedTuple):
    """A solved task: f(x) = sum of beta k(row, x) + intercept."""

    beta: Array
    caps: Array  # the bound on each |beta|
    intercept: float
    certificate: Certificate
    squared_norm: float  # of w
    w: Array | None = None  # a linear kernel's weights, if the sum over rows would be less exact
    tube: float = 0.0  # a regression's epsilon


class SolvedMachines(NamedTuple):
    """All of an estimator's machines, on the caller's rows and in scikit-learn's layout."""

    support: Array
    dual_coef: Array
    intercept: Array
    n_support: Array
    certificate: Certificate
    centre: Array | None  # the intercepts are for rows less this
    margins: Array | None = None
    linear_weights: Mapping[int, Array] = {}  # of the machines that have their own
    tube: float = 0.0

    @classmethod
    def of_one(cls, machine: Machine, merged: Merged, centre: Array | None) -> "SolvedMachines":
        support, dual_coef = merged.share_out(machine.beta[None], machine.caps[None])
        intercept, count = np.array([machine.intercept]), np.array([len(support)])
        certificate = Certificate._of_all([machine.certificate])
        w = {} if machine.w is None else {0: machine.w}
        return cls(support, dual_coef, intercept, count, certificate, centre, None, w, machine.tube)
