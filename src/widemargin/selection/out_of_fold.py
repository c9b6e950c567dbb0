"""A model's record on rows that it did not learn from, and fits that the clock may end."""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone

from widemargin.estimators.common.estimator import fit_once
from widemargin.evaluation.metrics import Metric, Predictions
from widemargin.native.jit import clock
from widemargin.native.memory import Array
from widemargin.predictors.heads import Head, ValueHead
from widemargin.selection.decisions import DecisionRule, decided
from widemargin.selection.examples import Sample

_CLEAR_LEAD = 3  # standard errors


class OutOfTimeError(Exception):
    """The clock ended a step before it had a result."""


class OutOfFold(NamedTuple):
    size: int  # of the sample whose folds these were
    metric: Metric
    predictions: Predictions
    head: Head  # as calibrated on these rows
    loss: float
    costs: Array | None = None  # that decide among all the table's classes

    @classmethod
    def of(cls, rule: DecisionRule, size: int, predictions: Predictions, head: Head) -> Self:
        predictions = decided(predictions, costs := rule.costs(predictions))
        return cls(size, rule.metric, predictions, head, rule.metric.loss(predictions), costs)

    @property
    def score(self) -> float:
        return self.loss if self.metric.is_loss else 1 - self.loss

    def clearly_beats(self, other: Self, errors: float = _CLEAR_LEAD) -> bool:
        """Whether it leads by more than so many standard errors."""
        if len(self.predictions.truth) != len(other.predictions.truth):
            return False
        lead, error = self.metric.lead(self.predictions, other.predictions)
        return lead > errors * error


def baseline(rule: DecisionRule, sample: Sample) -> OutOfFold:
    """Always the mean, or always the classes' shares."""
    rows = np.concatenate([test for _, test in sample.folds])
    parts = [np.tile(sample.guess(train), (len(test), 1)) for train, test in sample.folds]
    guesses, head = (
        np.concatenate(parts),
        Head(sample.classes) if len(sample.classes) else ValueHead(),
    )
    outputs = (guesses.argmax(axis=1), guesses) if len(sample.classes) else (guesses[:, 0], None)
    return OutOfFold.of(rule, len(sample), sample.predictions(rows, head, *outputs), head)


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
    return in_time(fit_once(model, sample.X[rows], sample.y[rows], sample.weights[rows]))
