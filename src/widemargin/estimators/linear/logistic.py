"""Logistic regression."""

import math
from dataclasses import field, replace
from typing import Any

import numpy as np
from scipy.special import log_softmax

from widemargin.base.warning import warn
from widemargin.estimators.common.callbacks import watched_steps
from widemargin.estimators.common.lazy import by_blocks
from widemargin.estimators.common.parameters import NewtonOptions, with_parameters
from widemargin.estimators.common.rules import (
    LINEAR_RULES,
    NONE,
    POSITIVE,
    POSITIVE_OR_INFINITE,
    SHARE,
    Rule,
    one_of,
)
from widemargin.estimators.linear.base import LinearClassifier, LinearFit
from widemargin.estimators.linear.incremental import IncrementalClassifier
from widemargin.native.memory import Array
from widemargin.predictors.heads import ClassScores
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.linear.gradient_descent import descend
from widemargin.solvers.linear.newton import minimise
from widemargin.solvers.linear.problem import LinearProblem, Penalty
from widemargin.solvers.linear.whitening import well_conditioned
from widemargin.solvers.losses.cross_entropy import log_loss
from widemargin.solvers.losses.partitioned import loss_of

# "deprecated" is scikit-learn's default, so that its get_params() can be passed on.
_PENALTIES = one_of("auto", "l2", "l1", "elasticnet", "deprecated")
_SOLVERS = "gd", "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"


class LogisticModel(LinearClassifier):
    """Its scores are the logarithms of probabilities, but for a constant."""

    @by_blocks
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of each class's probability, with columns as in `classes_`."""
        return np.asarray(log_softmax(self._apply(X, "logits"), axis=1))

    @by_blocks
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, with columns as in `classes_`."""
        return self._apply(X, "probabilities")

    @property
    def _head(self) -> ClassScores:
        return ClassScores(self.classes_, is_softmax=True)


@with_parameters
class LogisticRegression(NewtonOptions, IncrementalClassifier, LogisticModel):
    """Logistic regression, which is multinomial for more than two classes.

    It minimises C * sum of weight * cross-entropy + (1 - l1_ratio) |w|**2 / 2 + l1_ratio |w|_1,
    or just the sum if there is no penalty.

    Parameters
    ----------
    penalty : "auto", "l2", "l1", "elasticnet" or None, default="auto"
        "auto" and "elasticnet" follow `l1_ratio`. None is no penalty.
    C : float, default=1.0
        The inverse of the penalty's strength. Infinity is no penalty.
    l1_ratio : float, default=0.0
        The share of the penalty that is L1.
    solver : str, default="lbfgs"
        Each of scikit-learn's names runs Newton's method, with any penalty. "gd" is plain
        gradient descent from zero, on the objective divided by C and the total weight.
    learning_rate : float or "auto", default="auto"
        For "gd". "auto" is one over the objective's largest possible curvature.
    max_iter : int, default=100
        The most steps.

    Attributes
    ----------
    loss_curve_ : list of float
        With "gd", its objective after each step.
    """

    penalty: str | None = field(default="auto", kw_only=False)
    C: float = 1.0
    l1_ratio: float | None = 0.0
    solver: str = "lbfgs"
    learning_rate: float | str = "auto"
    max_iter: int = 100
    dual: bool = False

    _rules = LINEAR_RULES | {
        "C": POSITIVE_OR_INFINITE,
        "penalty": Rule((NONE | _PENALTIES).holds, "'auto', 'l2', 'l1', 'elasticnet' or None"),
        "l1_ratio": NONE | SHARE,
        "solver": one_of(*_SOLVERS),
        "learning_rate": one_of("auto") | POSITIVE,
    }

    @property
    def _is_penalised(self) -> bool:
        return self.penalty is not None and math.isfinite(self.C)

    @property
    def _watched_steps(self) -> int:
        return int(self.max_iter)

    def _attributes(self, W: Array, job: LinearFit) -> dict[str, Array]:
        """Of a fit that stopped at this [w; b], which lacks the empty columns."""
        coef, used = np.zeros((W.shape[1], self.n_features_in_)), job.shared["used"]
        coef[:, slice(None) if used is None else used] = W[:-1].T
        return {"coef_": coef, "intercept_": W[-1].copy()}

    def _penalty(self) -> Penalty:
        if not self._is_penalised:
            if self.penalty is None and self.C not in (1, math.inf):
                warn(f"penalty=None ignores C={self.C:g}.")
            return Penalty()
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is 'elasticnet'.")
        share = {"l1": 1.0, "l2": 0.0}.get(str(self.penalty), float(self.l1_ratio or 0))
        if self.l1_ratio and self.l1_ratio != share:
            message = f"penalty={self.penalty!r} ignores l1_ratio={self.l1_ratio:g}."
            warn(message)
        return Penalty(1 - share, share)

    def _solve(self, job: LinearFit, y: Any, weights: Array) -> tuple[Array, list[Certificate]]:
        labels, design = job.shared.get("labels") or self._labels(y, weights), job.design
        costs = labels.weights * (self.C if self._is_penalised else 1)
        if not self._is_penalised and self.solver != "gd":
            design = well_conditioned(design, costs)
        loss = loss_of(log_loss, labels.codes, len(labels.classes), costs)
        problem, start = LinearProblem(design, loss, self._penalty()), job.start(loss.outputs)
        start = None if start is None else design.from_given(start)
        self.__dict__.pop("loss_curve_", None)
        steps = watched_steps(self, lambda W: self._attributes(design.to_given(W), job))
        path = job.shared.get("path") if self._is_penalised else None
        settings = replace(job.settings(1), watch=steps, path=path)
        if self.solver == "gd":
            rate = None if self.learning_rate == "auto" else float(self.learning_rate)
            found, self.loss_curve_ = descend(problem, settings, start, rate)
        else:
            found = minimise(problem, settings, start)
        if steps:
            steps.end(found.W)
        job.record([found], problem.penalty, labels)
        W = design.to_given(found.W)
        if loss.outputs > 1:  # a constant added to every class's score changes nothing
            W[-1] -= W[-1].mean()
        self.n_iter_ = np.array([found.certificate.iterations], np.int32)
        return W, [found.certificate]
