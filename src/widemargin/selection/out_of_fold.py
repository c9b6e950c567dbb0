"""A model's record in cross-validation."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from widemargin.estimators.tuning.data import Fold
from widemargin.native.jit import clock
from widemargin.native.memory import Array
from widemargin.selection.samples import Sample

_CLEAR_LEAD = 3  # standard errors


class OutOfTimeError(Exception):
    """The clock ended a step before it had a result."""


@dataclass(frozen=True)
class OutOfFold:
    """Out-of-fold outputs for the rows `tested` of a sample of `size` rows."""

    size: int
    tested: Array
    outputs: Array  # predictions, or a linear classifier's scores
    losses: Array  # their mean is one less the score
    score: float  # accuracy, or R squared

    @classmethod
    def of(cls, sample: Sample, folds: list[Fold], outputs: Array) -> Self:
        tested = np.concatenate([fold.test for fold in folds])
        truth, weights = sample.y[tested], sample.weights[tested]
        if not sample.classes:
            losses = np.square((truth - outputs) / (truth.std() or 1.0))
        else:
            losses = (_winners(outputs) != truth) * weights / weights.mean()
        return cls(len(sample), tested, outputs, losses, 1 - float(losses.mean()))

    def clearly_beats(self, other: "OutOfFold", errors: float = _CLEAR_LEAD) -> bool:
        """Whether it leads by more than so many standard errors."""
        if self.size != other.size:
            return False
        lead = other.losses - self.losses
        return bool(lead.mean() > errors * lead.std() / math.sqrt(len(lead)))


def _winners(outputs: Array) -> Array:
    if outputs.dtype.kind != "f":
        return outputs
    return np.asarray(outputs > 0 if outputs.ndim == 1 else outputs.argmax(axis=1))


def outputs_of(model: Any, X: Any) -> Array:
    is_linear_classifier = hasattr(model, "classes_") and not hasattr(model, "kernel")
    return np.asarray(model.decision_function(X) if is_linear_classifier else model.predict(X))


def time_left(deadline: float) -> float:
    if (left := deadline - clock()) <= 0:
        raise OutOfTimeError
    return left


def in_time(model: Any) -> Any:
    if model.certificate_.reason == "time_limit":
        raise OutOfTimeError
    return model


def fitted_to(estimator: Any, sample: Sample, rows: Array, deadline: float) -> Any:
    model = clone(estimator).set_params(time_limit=time_left(deadline))
    return in_time(model.fit(sample.X[rows], sample.y[rows], sample.weights[rows]))


def cross_validate(estimator: Any, sample: Sample, deadline: float) -> OutOfFold:
    folds = sample.folds()
    outputs = [
        outputs_of(fitted_to(estimator, sample, train, deadline), sample.X[test])
        for train, test in folds
    ]
    return OutOfFold.of(sample, folds, np.concatenate(outputs))


def baseline(sample: Sample) -> OutOfFold:
    """Always the commonest class, or always the mean."""

    def guess(rows: Array) -> Any:
        y = sample.y[rows]
        return np.bincount(y, sample.weights[rows]).argmax() if sample.classes else y.mean()

    folds = sample.folds()
    outputs = [np.full(len(test), guess(train)) for train, test in folds]
    return OutOfFold.of(sample, folds, np.concatenate(outputs))
