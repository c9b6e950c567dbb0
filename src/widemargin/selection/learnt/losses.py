"""The losses that can be minimised with a learnt kernel, each with the penalty that suits it."""

from typing import Any, Literal

import numpy as np

from widemargin.estimators.ridge.models import (
    KernelLogisticRegression,
    KernelRidge,
    KernelRidgeClassifier,
)
from widemargin.estimators.svm.calibration import sigmoids_from
from widemargin.estimators.svm.classifiers import SVC
from widemargin.estimators.svm.regressors import SVR
from widemargin.evaluation.sigmoids import sigmoids_against_the_rest
from widemargin.native.memory import Array
from widemargin.native.threads import single_threaded_blas
from widemargin.predictors.bends import bends_from
from widemargin.predictors.heads import ClassScores, Head, PairVote
from widemargin.predictors.pairs import own_pairs

Loss = Literal["squares", "logistic", "hinge", "tube"]
_CURVATURE = 0.2  # of the logistic loss, for a row near the boundary


def losses_for(classes: int) -> tuple[Loss, ...]:
    """The first is nearly always the best. There are no classes in regression."""
    if classes == 2:
        return "logistic", "squares", "hinge"
    return ("squares",) if classes else ("squares", "tube")


def estimator_for(loss: Loss, kernel: Any, ridge: float, y: Array, classes: int, tol: float) -> Any:
    """`ridge` was learnt for the first of `losses_for`. The others get its equivalent."""
    if loss == "hinge":  # whose scores are about half of the log-odds
        return SVC(kernel=kernel, C=1 / (2 * ridge), tol=tol)
    if loss == "tube":  # Laplace's distribution, with the variance of the noise
        spread, noise = float(y.std()), np.sqrt(ridge / 2)
        return SVR(kernel=kernel, C=spread / noise, epsilon=spread * noise / 8, tol=tol * spread)
    if classes == 2 and loss == "logistic":
        return KernelLogisticRegression(ridge, kernel=kernel, tol=tol)
    if classes:
        return KernelRidgeClassifier(ridge / _CURVATURE ** (classes == 2), kernel=kernel, tol=tol)
    return KernelRidge(ridge, kernel=kernel, fit_intercept=True, tol=tol)


def class_head(loss: Loss, classes: Array, values: Array, codes: Array, weights: Array) -> Head:
    """Calibrated on values that did not learn from their rows."""
    if loss == "hinge":
        return PairVote(classes, sigmoids_from(own_pairs(values, codes, 2), codes, weights))
    if len(classes) == 2:
        return ClassScores(classes, sigmoids_against_the_rest(values, codes, weights))
    with single_threaded_blas():
        return ClassScores(classes, bends=bends_from(values, codes, weights))
