"""Fits a model with a kernel that has been learnt, and finds honest values to calibrate it by."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import clone

from widemargin.estimators.common.estimator import predictor_of
from widemargin.evaluation.splitters import Splitter
from widemargin.native.jit import clock
from widemargin.native.memory import Array

_PILOT_ROWS, _PILOT_LANDMARKS = 50_000, 300
_ENOUGH_TO_CALIBRATE, _MOST_TO_CALIBRATE = 1500, 50_000  # rows
_ROWS_OF_A_LANDMARK = 100  # with which a fit has learnt next to nothing of any one row
_MOST_EXACT_IN_FOLDS = 6000  # rows
_LEAST_SECONDS = 1e-3


@dataclass(frozen=True)
class Problem:
    """The rows are in a random order."""

    estimator: Any  # unfitted, with its kernel
    X: Array
    y: Array
    weights: Array
    splitter: Splitter
    deadline: float
    power: float  # that has been taken of y

    def fitted(self, rows: Array | slice = slice(None), start: Any = None, **settings: Any) -> Any:
        """`start` is a fit of the same kind, which is changed."""
        model = start.set_params(warm_start=True) if start else clone(self.estimator)
        model.set_params(time_limit=max(self.deadline - clock(), _LEAST_SECONDS), **settings)
        model.fit(self.X[rows], self.y[rows], self.weights[rows])
        return model.set_params(warm_start=False)

    def residuals(self, model: Any, values: Array, rows: Array | slice) -> Array:
        """How far these values are from each row's target, in its own units."""
        if not hasattr(model, "classes_"):
            y, guesses = self.y[rows], values[:, 0].clip(self.y.min(), self.y.max())
            if self.power:
                return np.asarray(np.abs(y ** (1 / self.power) - guesses ** (1 / self.power)))
            return np.asarray(np.abs(np.exp(y) - np.exp(guesses)))
        is_own = self.y[rows, None] == model.classes_
        if model._is_softmax:
            return np.asarray(np.abs(expit(values[:, 0]) - is_own[:, 1]))
        return np.asarray(np.abs(values - (2 * is_own - 1)[:, -values.shape[1] :]).sum(axis=1))

    def drawn(self, residuals: Array, count: int) -> Array:
        """Landmarks among the first rows. Those that a model gets wrong are the likeliest."""
        chances = residuals * self.weights[: len(residuals)]
        lots = np.random.default_rng(0).exponential(size=len(chances))
        return self.X[np.argsort(lots / (chances + 1e-9 * chances.mean() + 1e-300))[:count]]

    def exact(self) -> tuple[Any, Array, Array]:
        """The model, some of its rows, and their values in fits that left them out."""
        model = self.fitted()
        values = getattr(model, "loo_values_", None) if self.splitter.is_random else None
        if values is not None:
            return model, np.arange(len(self.y)), values.reshape(len(self.y), -1)
        return model, *(self._out_of_fold()[1:] if self.splitter.folds() else self._own(model))

    def on_landmarks(self, count: int, *, is_last: bool) -> tuple[Any, Array, Array]:
        """The same, for a model with so many vectors. Only a last fit needs every row."""
        some = slice(_PILOT_ROWS)
        pilot = self.fitted(some, landmarks=self.X[: min(_PILOT_LANDMARKS, count)])
        residuals = self.residuals(pilot, predictor_of(pilot).values(self.X[some]), some)
        landmarks = self.drawn(residuals, count)
        is_smooth = self.splitter.is_random and len(self.y) >= _ROWS_OF_A_LANDMARK * count
        if is_smooth or not self.splitter.folds():
            model = self.fitted(landmarks=landmarks)
            return model, *self._own(model)
        start, rows, values = self._out_of_fold(landmarks=landmarks)
        return self.fitted(start=start) if is_last else start, rows, values

    def _own(self, model: Any) -> tuple[Array, Array]:
        rows = np.arange(len(self.y))[-_MOST_TO_CALIBRATE:]
        return rows, predictor_of(model).values(self.X[rows])

    def _out_of_fold(self, **settings: Any) -> tuple[Any, Array, Array]:
        """From as few folds as give enough rows, the latest first. Their last model comes too."""
        rows, values = [], []
        for train, test in reversed(self.splitter.folds()):
            model = self.fitted(train if settings else train[:_MOST_EXACT_IN_FOLDS], **settings)
            rows.append(test[:_MOST_TO_CALIBRATE])
            values.append(predictor_of(model).values(self.X[rows[-1]]))
            if sum(map(len, rows)) >= _ENOUGH_TO_CALIBRATE:
                break
        return model, np.concatenate(rows), np.concatenate(values)
