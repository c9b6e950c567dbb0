"""The 95% intervals of scores on rows that a user gives, and of each class's figures."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from widemargin.evaluation.metrics import METRICS, Metric, Predictions, wilson
from widemargin.evaluation.splitters import Splitter
from widemargin.native.memory import Array

_MOST_ENTRIES = 1 << 19  # of predictions that are held, beyond which only counts give an interval
_NORMAL = 1.96


def metric_of(summary: Mapping[str, Any], task: str, classes: Array) -> Metric:
    """With the positive class and the costs that the model was fitted for."""
    if task == "regression":
        return METRICS["r2"]
    is_first, costs = classes.tolist()[0] == summary.get("positive_class"), summary.get("costs")
    costs = np.array(costs) if costs and len(costs) == len(classes) else None
    return replace(
        METRICS["log_loss"], classes=len(classes), positive=int(not is_first), costs=costs
    )


class ScoredRows:
    """Gathers a file's predictions for the jackknife."""

    def __init__(self, metric: Metric, summary: Mapping[str, Any]) -> None:
        self._metric, self._entries, self._parts = metric, 0, list[tuple[Any, ...]]()
        self._is_random = summary.get("validation", {}).get("split", "random") == "random"

    def add(self, truth: Array, predicted: Array, more: Array | None) -> None:
        """`more` has probabilities, or a regressor's intervals."""
        self._entries += len(truth) * max(self._metric.classes, 2)
        if self._entries <= _MOST_ENTRIES:
            self._parts.append((truth, predicted, more))

    def intervals(self) -> dict[str, list[float]]:
        if self._entries > _MOST_ENTRIES:
            return {}
        truth, predicted, more = (
            None if each[0] is None else np.concatenate(each)
            for each in zip(*self._parts, strict=True)
        )
        assert truth is not None
        assert predicted is not None
        # A file lists a group's rows together, or follows time, so its runs are the blocks.
        count = len(truth)
        splitter = Splitter(
            np.zeros(count, int), times=None if self._is_random else np.arange(count)
        )
        given = Predictions(truth, predicted, more, np.ones(count), splitter.blocks())
        found = self._metric.intervals(given, count)
        if truth.min() < 0:  # labels that the model never saw count as classes only in the score
            found.pop("balanced_accuracy", None)
        return found


def interval_of(figures: Mapping[str, Any], name: str) -> list[float] | None:
    """A share of the rows has one even where none is on record, unless they are all one block."""
    found: list[float] | None = figures.get("intervals", {}).get(name)
    if found is None and name in ("accuracy", "coverage") and figures.get("blocks") != 1:
        return wilson(figures[name], figures["rows"], _NORMAL)
    return found


def class_interval(figures: Mapping[str, Any], share: float, rows: int) -> list[float] | None:
    """Of a recall or a precision. Groups and weights widen it as they do that of the accuracy."""
    if not rows or (overall := interval_of(figures, "accuracy")) is None:
        return None
    plain = np.ptp(wilson(figures["accuracy"], figures["rows"], _NORMAL))
    widening = max(np.ptp(overall) / plain, 1)
    return wilson(share, max(rows / widening**2, 1), _NORMAL)
