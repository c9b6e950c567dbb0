"""A fitted estimator together with what gives it probabilities or intervals."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_expit, softmax
from sklearn.base import is_classifier, is_regressor

from widemargin.evaluation.intervals import half_width
from widemargin.evaluation.sigmoids import fit_sigmoid
from widemargin.native.memory import Array
from widemargin.native.once import cached_property
from widemargin.native.rows import Matrix
from widemargin.tasks.common.widths import matched

USUAL_LEVEL = 0.9
_OUTLIER_AND_INLIER = np.array([-1, 1])


@dataclass(frozen=True, eq=False)
class Predictor:
    estimator: Any
    sigmoids: Array | None = None  # a linear SVM's slope and offset for each of its scores
    errors: Array | None = None  # a regressor's, from `ranked_errors`
    # An SVM whose every parameter was given predicts as that SVM does anywhere: by the vote.
    by_vote: bool = False

    @property
    def task(self) -> str:
        if is_regressor(self.estimator):
            return "regression"
        return "classification" if is_classifier(self.estimator) else "one-class"

    @property
    def classes(self) -> Array:
        return np.asarray(getattr(self.estimator, "classes_", _OUTLIER_AND_INLIER))

    @property
    def has_probabilities(self) -> bool:
        return self.sigmoids is not None or hasattr(self.estimator, "predict_proba")

    @property
    def was_cut_short(self) -> bool:
        return bool(self.estimator.certificate_.reason == "time_limit")

    def reach(self, level: float) -> float:
        """Half the width of an interval."""
        if self.errors is None:
            why = "too few rows or too little time to hold any out"
            why = why if self.task == "regression" else f"its task is {self.task}"
            raise ValueError(f"This model has no intervals: {why}.")
        return half_width(self.errors, level)

    def usual_half_width(self) -> float | None:
        """Of the usual interval, if enough rows were held out to support one."""
        if self.errors is None or self.errors[1, -1] < USUAL_LEVEL:
            return None
        return self.reach(USUAL_LEVEL)

    def outputs(self, X: Matrix) -> tuple[Array, Array | None]:
        """Each row's prediction, and its probabilities if there are any."""
        estimator, rows = matched(self.estimator, X)
        if not self.has_probabilities:
            return estimator.predict(rows), None
        if self.sigmoids is None:
            probabilities = estimator.predict_proba(rows)
        else:
            probabilities = _against_the_rest(estimator.decision_function(rows), self.sigmoids)
        if not self.by_vote:
            return self.classes[probabilities.argmax(axis=1)], probabilities
        voter, rows = matched(self._voter, X)
        return voter.predict(rows), probabilities

    @cached_property
    def _voter(self) -> Any:
        voter = copy.copy(self.estimator)
        vars(voter).pop("_sigmoids", None)
        return voter


def sigmoids_against_the_rest(scores: Array, codes: Array, weights: Array) -> Array:
    """Platt's slope and offset for each column of held-out scores."""
    scores = scores.reshape(len(codes), -1)
    sigmoids = []
    for column, values in enumerate(scores.T):
        own = codes == (column if scores.shape[1] > 1 else 1)
        counts = int(own.sum()), int((~own).sum())
        sigmoids.append(fit_sigmoid(np.ascontiguousarray(values), own, weights, counts))
    return np.array(sigmoids)


def _against_the_rest(scores: Array, sigmoids: Array) -> Array:
    logits = scores.reshape(len(scores), -1) * sigmoids[:, 0] + sigmoids[:, 1]
    if logits.shape[1] == 1:
        logits = np.hstack([-logits, logits])
    return np.asarray(softmax(log_expit(logits), axis=1))
