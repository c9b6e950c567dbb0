"""Linear support vector machines, solved in the primal."""

from dataclasses import field
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist

from widemargin.backends.design import Design
from widemargin.base.partitioned import Partitioned, each, total, widest
from widemargin.base.validation import check_finite
from widemargin.base.warning import warn
from widemargin.estimators.common.advice import warn_if_tube_covers
from widemargin.estimators.common.labels import signs_of
from widemargin.estimators.common.lazy import Regressor
from widemargin.estimators.common.parameters import NewtonOptions, with_parameters
from widemargin.estimators.common.rules import LINEAR_RULES, one_of
from widemargin.estimators.linear.base import LinearClassifier, LinearFit, LinearModel
from widemargin.estimators.linear.incremental import IncrementalClassifier, IncrementalRegressor
from widemargin.native.memory import Array
from widemargin.native.rows import dense
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.linear.newton import LinearSettings, LinearSolution, minimise
from widemargin.solvers.linear.problem import LinearProblem, Penalty
from widemargin.solvers.losses.crammer_singer import CrammerSinger
from widemargin.solvers.losses.partitioned import loss_of
from widemargin.solvers.losses.tube import Tube


@with_parameters
class LinearSVC(NewtonOptions, IncrementalClassifier, LinearClassifier):
    """The linear support vector classifier.

    It minimises |w|**2 / 2, or |w|_1, + C * sum of weight * max(0, 1 - y f(x)), or its square,
    for each class against the rest. Crammer and Singer's form fits all classes together: it
    minimises the sum of their |w|**2 / 2, + C * sum of weight * max(0, 1 - the lead of the row's
    own class over the best other).

    Parameters
    ----------
    penalty : "l2" or "l1", default="l2"
        "l1" needs the squared hinge.
    loss : "squared_hinge" or "hinge", default="squared_hinge"
    C : float, default=1.0
        The price of a margin error.
    multi_class : "ovr" or "crammer_singer", default="ovr"
        "crammer_singer" ignores `penalty` and `loss`.

    Attributes
    ----------
    margin_
        The width 2 / |w| of the gutter: a number for two classes, or else one for each class.
        With "crammer_singer" there is one for each pair of classes, as in `SVC`.
    """

    penalty: str = field(default="l2", kw_only=False)
    loss: str = field(default="squared_hinge", kw_only=False)
    C: float = 1.0
    multi_class: str = "ovr"

    _rules = LINEAR_RULES | {
        "penalty": one_of("l2", "l1"),
        "loss": one_of("squared_hinge", "hinge"),
        "multi_class": one_of("ovr", "crammer_singer"),
    }

    @property
    def margin_(self) -> Any:
        coef = dense(self.coef_)
        by_pair = self.multi_class == "crammer_singer" and len(coef) > 1
        with np.errstate(divide="ignore"):
            widths = 2 / (pdist(coef) if by_pair else np.linalg.norm(coef, axis=1))
        return widths[0] if len(widths) == 1 else widths

    def _solve(self, job: LinearFit, y: Any, weights: Array) -> tuple[Array, list[Certificate]]:
        together, squared = self.multi_class == "crammer_singer", self.loss != "hinge"
        if not (together or squared or self.penalty == "l2"):
            raise ValueError(
                "The combination of penalty='l1' and loss='hinge' is not supported. Use "
                "loss='squared_hinge'."
            )
        labels, design, solutions = self._labels(y, weights), job.design, []
        count, costs = len(labels.classes), self.C * labels.weights
        penalty = Penalty(l1=1.0) if self.penalty == "l1" else Penalty(l2=1.0)
        if together:
            if self.penalty != "l2":
                warn(f"multi_class='crammer_singer' ignores penalty={self.penalty!r}.")
            # The coefficients of two classes are -w / 2 and w / 2.
            penalty, squared = Penalty(l2=0.5 if count == 2 else 1.0), False
        start = job.start(count if count > 2 else 1)
        problems = 1 if together or count == 2 else count
        for place in range(problems):
            if together and count > 2:
                loss = loss_of(CrammerSinger, labels.codes, count, costs)
            else:
                signs = each(signs_of, labels.codes, place if count > 2 else 1)
                loss = loss_of(Tube.hinge, signs, costs, squared=squared)
            own = slice(place, place + loss.outputs)
            guess = None if start is None else design.from_given(start[:, own])
            settings = job.settings(1 / problems)
            solutions.append(minimise(LinearProblem(design, loss, penalty), settings, guess))
        job.record(solutions, penalty, labels)
        certificates = [found.certificate for found in solutions]
        self.n_iter_ = max(certificate.iterations for certificate in certificates)
        return design.to_given(np.hstack([found.W for found in solutions])), certificates

    def _keep(self, coef: Array, intercept: Array, y: Array) -> None:
        self.coef_, self.intercept_ = coef, intercept if self.fit_intercept else 0.0


@with_parameters
class LinearSVR(NewtonOptions, IncrementalRegressor, Regressor, LinearModel):
    """Linear support vector regression.

    It minimises |w|**2 / 2 + C * sum of weight * max(0, |y - f(x)| - epsilon), or its square.

    Parameters
    ----------
    epsilon : float, default=0.0
        Half the tube's width, in the units of y. Errors inside it cost nothing.
    loss : "epsilon_insensitive" or "squared_epsilon_insensitive"
    C : float, default=1.0
        The price of an error beyond the tube.
    """

    epsilon: float = 0.0
    loss: str = "epsilon_insensitive"
    C: float = 1.0
    intercept_scaling: float = 1.0

    _rules = LINEAR_RULES | {"loss": one_of("epsilon_insensitive", "squared_epsilon_insensitive")}

    def _solve(self, job: LinearFit, y: Any, weights: Array) -> tuple[Array, list[Certificate]]:
        problem = job.design, y, self.C * weights, float(self.epsilon)
        squared = self.loss.startswith("squared")
        found = solve_tube(*problem, job.settings(1), job.start(1), squared=squared)
        job.record([found], Penalty(l2=1.0))
        self.n_iter_ = max(found.certificate.iterations, 1)
        return found.W, [found.certificate]

    def _keep(self, coef: Array, intercept: Array, y: Array) -> None:
        self.coef_, self.intercept_ = coef[0], intercept if self.fit_intercept else 0.0


def _extent(y: Array, weights: Array) -> tuple[float, float]:
    """Of the targets that have any weight."""
    check_finite(y, "y")
    counted = y[weights > 0]
    return counted.min(initial=np.inf), counted.max(initial=-np.inf)


def _weights_up_to(cuts: Array, y: Array, weights: Array) -> Array:
    return np.bincount(cuts.searchsorted(y), weights, len(cuts) + 1).cumsum()


def _median(y: Any, weights: Array, low: float, high: float) -> float:
    """To 1e-12 of their range, so that a fit starts alike however the targets are partitioned."""
    if not isinstance(y, Partitioned):
        return float(np.quantile(y, 0.5, weights=weights, method="inverted_cdf"))
    for _ in range(4):
        cuts = np.linspace(low, high, 1001)
        sums = total(_weights_up_to, cuts, y, weights)
        place = sums[:-2].searchsorted(sums[-1] / 2)
        low, high = cuts[max(place - 1, 0)], cuts[place]
    return high


def solve_tube(
    design: Design,
    y: Any,
    costs: Array,
    epsilon: float,
    settings: LinearSettings,
    start: Array | None,
    *,
    squared: bool = False,
) -> LinearSolution:
    """Support vector regression on a design. The start and the solution are for X as given."""
    y, offset = each(np.asarray, y, np.float64), np.zeros((design.width, 1))
    low, high = total(_extent, y, costs, combine=widest)
    if design.intercept:  # starting amid the targets keeps their offset from cancelling
        covered = warn_if_tube_covers(np.array([low, high]), epsilon)
        offset[-1] = (low + high) / 2 if covered else _median(y, costs, low, high)
    loss = loss_of(Tube.insensitive, y - offset[-1], costs, epsilon, squared=squared)
    guess = None if start is None else design.from_given(start - offset)
    found = minimise(LinearProblem(design, loss, Penalty(l2=1.0)), settings, guess)
    return found._replace(W=design.to_given(found.W) + offset)
