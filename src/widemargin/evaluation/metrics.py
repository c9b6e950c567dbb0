"""Scores that are added up a chunk at a time, in memory that does not grow with the rows."""

import math
from typing import Any

import numpy as np
from scipy.special import logit

from widemargin.native.memory import Array

METRICS = {"accuracy": "Accuracy", "weighted_accuracy": "Weighted accuracy", "r2": "R squared"}
_LEAST_PROBABILITY = 1e-15
_LARGEST_LOGIT, _BINS = 40.0, 1 << 18  # rows closer than one bin count as tied in the AUC


class ClassMetrics:
    def __init__(self, classes: Array) -> None:
        self.classes = classes
        self.confusion = np.zeros((len(classes), len(classes)), np.int64)
        self.unseen = np.zeros(len(classes), np.int64)  # rows of no known class, by prediction
        self._log_loss: float | None = None
        self._ranks = np.zeros((2, _BINS), np.int64)

    def add(self, truth: Array, predicted: Array, probabilities: Array | None) -> None:
        """`truth` and `predicted` are places among the classes. A truth of -1 is none of them."""
        seen = truth >= 0
        np.add.at(self.confusion, (truth[seen], predicted[seen]), 1)
        np.add.at(self.unseen, predicted[~seen], 1)
        if probabilities is None:
            return
        own = np.maximum(probabilities[np.arange(len(truth)), truth] * seen, _LEAST_PROBABILITY)
        self._log_loss = (self._log_loss or 0.0) - float(np.log(own).sum())
        if len(self.classes) == 2:
            place = np.clip(logit(probabilities[:, 1]) / _LARGEST_LOGIT, -1, 1)
            bins = ((place + 1) / 2 * (_BINS - 1)).astype(np.intp)
            np.add.at(self._ranks, (truth * seen, bins), 1)  # the second class against the rest

    def figures(self, unseen_classes: int = 0) -> dict[str, Any]:
        hits, actual = self.confusion.diagonal(), self.confusion.sum(axis=1)
        rows, called = (
            int(actual.sum() + self.unseen.sum()),
            self.confusion.sum(axis=0) + self.unseen,
        )
        with np.errstate(invalid="ignore"):
            recall, precision, f1 = hits / actual, hits / called, 2 * hits / (actual + called)
        figures: dict[str, Any] = {
            "accuracy": int(hits.sum()) / rows,
            "correct": int(hits.sum()),
            "rows": rows,
            "balanced_accuracy": float(np.append(recall[actual > 0], [0] * unseen_classes).mean()),
        }
        if self._log_loss is not None:
            figures["log_loss"] = self._log_loss / rows
        if self._ranks.any(axis=1).all():
            first, second = self._ranks / self._ranks.sum(axis=1, keepdims=True)
            figures["auc"] = float(second @ (np.cumsum(first) - first / 2))
        return figures | {
            "classes": self.classes.tolist(),
            "precision": precision.tolist(),
            "recall": recall.tolist(),
            "f1": f1.tolist(),
            "confusion": self.confusion.tolist(),
        }


class ErrorMetrics:
    """`reach` is half the width of the 90% interval, if the model has one."""

    def __init__(self, reach: float | None = None) -> None:
        self._reach, self._rows, self._covered = reach, 0, 0
        self._mean = self._spread = self._squares = self._sizes = 0.0

    def add(self, truth: Array, predicted: Array) -> None:
        # Sums about each chunk's own mean, so that a large offset does not cancel the spread.
        count, mean, errors = len(truth), float(truth.mean()), np.abs(truth - predicted)
        share, shift = count / (self._rows + count), mean - self._mean
        self._spread += float(np.square(truth - mean).sum()) + shift * shift * self._rows * share
        self._mean += shift * share
        self._rows += count
        self._squares += float(np.square(errors).sum())
        self._sizes += float(errors.sum())
        self._covered += int((errors <= (self._reach or 0)).sum())

    def figures(self) -> dict[str, Any]:
        figures = {
            "r2": 1 - self._squares / self._spread if self._spread else math.nan,
            "rmse": math.sqrt(self._squares / self._rows),
            "mae": self._sizes / self._rows,
            "rows": self._rows,
        }
        return figures | ({} if self._reach is None else {"coverage": self._covered / self._rows})
