"""The figures by which predictions are scored, added up a chunk at a time in bounded memory."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import logit, stdtrit

from widemargin.native.memory import Array

_LEAST_PROBABILITY = 1e-15
_PERIODS = 4  # as many as there are folds in time
_SHARES = "accuracy", "coverage", "balanced_accuracy", "f1", "auc", "average_precision"
_LARGEST_LOGIT, _BINS = 40.0, 1 << 18  # rows closer than one bin count as tied in a ranking


def _log_losses(truth: Array, probabilities: Array) -> Array:
    own = probabilities[np.arange(len(truth)), truth] * (truth >= 0)
    return np.asarray(-np.log(np.maximum(own, _LEAST_PROBABILITY)))


class ClassMetrics:
    """`positive` is the class that F1 and average precision are about, if there are two."""

    def __init__(self, classes: Array, positive: int = 1, *, ranks: bool = True) -> None:
        self.classes, self.positive, count = classes, positive, len(classes)
        # A row for each actual class, and a last one for labels that are none of them.
        self._counts, self._weights = (
            np.zeros((count + 1, count), np.int64),
            np.zeros((count + 1, count)),
        )
        self._log_loss: float | None = None
        self._has_ranks = ranks and count == 2
        # The bins that have any rows, and the weight in each of the other class and the positive.
        self._bins, self._ranks = np.empty(0, np.intp), np.zeros((2, 0))

    @property
    def confusion(self) -> Array:
        return self._counts[:-1]

    @property
    def unseen(self) -> Array:
        """The rows of no known class, by their prediction."""
        return np.asarray(self._counts[-1])

    def add(
        self, truth: Array, predicted: Array, probabilities: Array | None, weights: Any = 1.0
    ) -> None:
        """`truth` and `predicted` are places among the classes. A truth of -1 is none of them."""
        np.add.at(self._counts, (truth, predicted), 1)
        np.add.at(self._weights, (truth, predicted), weights)
        if probabilities is None:
            return
        losses = weights * _log_losses(truth, probabilities)
        self._log_loss = (self._log_loss or 0.0) + float(losses.sum())
        if self._has_ranks:
            place = np.clip(logit(probabilities[:, self.positive]) / _LARGEST_LOGIT, -1, 1)
            bins = ((place + 1) / 2 * (_BINS - 1)).astype(np.intp)
            own = truth == self.positive
            added = np.hstack([self._ranks, np.array([~own, own]) * weights])
            self._bins, places = np.unique(np.append(self._bins, bins), return_inverse=True)
            self._ranks = np.array([np.bincount(places, each) for each in added])

    def by_class(self) -> dict[str, Array]:
        hits, actual, called = (
            self._weights.diagonal(),
            self._weights[:-1].sum(1),
            self._weights.sum(0),
        )
        with np.errstate(invalid="ignore"):
            return {
                "precision": hits / called,
                "recall": hits / actual,
                "f1": 2 * hits / (actual + called),
            }

    def scores(self, unseen_classes: int = 0, costs: Array | None = None) -> dict[str, float]:
        """Each figure that is one number. With more than two classes, F1 is their mean."""
        total, each = self._weights.sum(), self.by_class()
        recalls = np.append(each["recall"][~np.isnan(each["recall"])], [0] * unseen_classes)
        f1 = each["f1"][[self.positive]] if len(self.classes) == 2 else each["f1"]
        scores = {"accuracy": self._weights.trace() / total, "balanced_accuracy": recalls.mean()}
        scores["f1"] = np.nansum(f1) / max(np.isfinite(f1).sum(), 1)
        if costs is not None:
            scores["cost"] = (self._weights * np.vstack([costs, costs.max(axis=0)])).sum() / total
        if self._log_loss is not None:
            scores["log_loss"] = self._log_loss / total
        if self._ranks.any(axis=1).all():
            others, own = self._ranks[:, self._ranks.any(axis=0)][:, ::-1]  # from the likeliest
            found, alarms = np.cumsum(own), np.cumsum(others)
            scores["auc"] = others @ (found - own / 2) / (found[-1] * alarms[-1])
            scores["average_precision"] = own @ (found / (found + alarms)) / found[-1]
        return {name: float(score) for name, score in scores.items()}

    def figures(self, unseen_classes: int = 0, costs: Array | None = None) -> dict[str, Any]:
        """Here "f1", like "precision" and "recall", has an entry for each class."""
        counts = {"correct": int(self._counts.trace()), "rows": int(self._counts.sum())}
        lists = {"classes": self.classes, **self.by_class(), "confusion": self.confusion}
        return (
            self.scores(unseen_classes, costs) | counts | {k: v.tolist() for k, v in lists.items()}
        )


class ErrorMetrics:
    def __init__(self) -> None:
        self._rows, self._weight, self._mean, self._spread = 0, 0.0, 0.0, 0.0
        self._squares, self._sizes, self._covered = 0.0, 0.0, math.nan

    def add(
        self, truth: Array, predicted: Array, intervals: Array | None = None, weights: Any = 1.0
    ) -> None:
        weights, errors = np.broadcast_to(weights, len(truth)), np.abs(truth - predicted)
        # Sums about each chunk's own mean, so that a large offset does not cancel the spread.
        weight, mean = float(weights.sum()), float(np.average(truth, weights=weights))
        share, shift = weight / (self._weight + weight), mean - self._mean
        self._spread += float((weights * (truth - mean) ** 2).sum())
        self._spread += shift * shift * self._weight * share
        self._mean += shift * share
        self._rows, self._weight = self._rows + len(truth), self._weight + weight
        self._squares += float((weights * errors**2).sum())
        self._sizes += float((weights * errors).sum())
        if intervals is not None:
            inside = (intervals[:, 0] <= truth) & (truth <= intervals[:, 1])
            self._covered = float(np.nansum([self._covered, weights[inside].sum()]))

    def scores(self) -> dict[str, float]:
        return {
            "r2": 1 - self._squares / self._spread if self._spread else math.nan,
            "rmse": math.sqrt(self._squares / self._weight),
            "mae": self._sizes / self._weight,
        } | ({} if math.isnan(self._covered) else {"coverage": self._covered / self._weight})

    def figures(self) -> dict[str, Any]:
        return self.scores() | {"rows": self._rows}


class Predictions(NamedTuple):
    """Numbers or places among the classes, for rows that a model did not learn from."""

    truth: Array
    predicted: Array
    probabilities: Array | None  # or a regressor's intervals
    weights: Array
    blocks: Array  # from `Splitter.blocks`

    def take(self, rows: Array) -> Self:
        return type(self)(*(each if each is None else each[rows] for each in self))  # type: ignore[arg-type]

    def without_each_block(self) -> list[Self]:
        blocks = np.unique(self.blocks)
        return [
            self.take(self.blocks != block) for block in blocks[: len(blocks) * (len(blocks) > 1)]
        ]


def standard_error(replicates: Array) -> float:
    """The jackknife's, from a figure worked out without each block of rows in turn."""
    known = replicates[np.isfinite(replicates)]
    return float(np.sqrt((len(known) - 1) * known.var())) if len(known) > 1 else math.inf


@dataclass(frozen=True, eq=False)
class Metric:
    """One figure by which to tune and compare models."""

    name: str
    title: str
    task: str = "classification"
    is_loss: bool = False  # whether lower is better
    needs_labels: bool = False  # and so a threshold, where the others need probabilities or values
    classes: int = 0
    positive: int = 1
    costs: Array | None = None  # of each prediction, in a row for each actual class

    def accumulated(self, given: Predictions, *, ranks: bool = True) -> Any:
        sums = ErrorMetrics() if self.task == "regression" else None
        found = sums or ClassMetrics(np.arange(self.classes), self.positive, ranks=ranks)
        found.add(*given[:4])
        return found

    def scores(self, given: Predictions, *, ranks: bool = True) -> dict[str, float]:
        """This figure and all the others."""
        found = self.accumulated(given, ranks=ranks)
        return dict(found.scores() if self.costs is None else found.scores(costs=self.costs))

    @property
    def needs_ranks(self) -> bool:
        return self.name in ("auc", "average_precision")

    def __call__(self, given: Predictions) -> float:
        return self.scores(given, ranks=self.needs_ranks).get(self.name, math.nan)

    def loss(self, given: Predictions) -> float:
        """The figure as something to minimise, which is 0 at best."""
        return self(given) if self.is_loss else 1 - self(given)

    def _replicates(self, given: Predictions) -> Array:
        """The figure without each block of rows in turn."""
        if self.name != "log_loss" or given.probabilities is None or not np.ptp(given.blocks):
            return np.array([self(part) for part in given.without_each_block()])
        blocks, weights = np.unique(given.blocks, return_inverse=True)[1], given.weights
        losses = weights * _log_losses(given.truth, given.probabilities)
        others = 1 - np.eye(blocks.max() + 1)  # it is a mean, so the blocks' sums are enough
        return np.asarray(
            others @ np.bincount(blocks, losses) / (others @ np.bincount(blocks, weights))
        )

    def lead(self, better: Predictions, worse: Predictions) -> tuple[float, float]:
        """How much less the first's loss is on the same rows, and the standard error of that."""
        error = standard_error(self._replicates(worse) - self._replicates(better))
        return self.loss(worse) - self.loss(better), error

    def intervals(self, given: Predictions, units: int) -> dict[str, list[float]]:
        """95% intervals of all the figures, from rows of so many independent `units`."""
        parts, found = [self.scores(part) for part in given.without_each_block()], {}
        for name, score in self.scores(given).items():
            replicates = np.array([each.get(name, math.nan) for each in parts])
            found[name] = self._interval(name, score, replicates, given, units)
        return {name: interval for name, interval in found.items() if interval}

    def interval(self, given: Predictions, units: int) -> list[float] | None:
        """The 95% interval of this metric alone."""
        return self._interval(self.name, self(given), self._replicates(given), given, units)

    def _interval(
        self, name: str, score: float, replicates: Array, given: Predictions, units: int
    ) -> list[float] | None:
        """A share takes Wilson's interval, which has a width even when every row was right."""
        if not math.isfinite(score + (error := standard_error(replicates))):
            return None
        factor = float(stdtrit(len(replicates) - 1, 0.975))
        if name not in _SHARES:
            return _possible(name, score - factor * error, score + factor * error)
        if name not in _SHARES[:2]:
            units = min(units, 2 * np.unique(given.truth, return_counts=True)[1].min())
        count = score * (1 - score) / error**2 if error > 1e-9 else units
        return wilson(score, max(count, 1), factor)

    def for_a_new_period(
        self, intervals: dict[str, list[float]], earlier: Predictions
    ) -> dict[str, list[float]]:
        """One period's `intervals`, widened by how much the figures differ between periods.

        `earlier` is from folds that run forward. Each figure's interval takes in the 95%
        prediction interval of one more period: mean +- t * deviation * sqrt(1 + 1 / periods).
        """
        periods = np.array_split(np.arange(len(earlier.truth)), _PERIODS)
        scores = [self.scores(earlier.take(rows)) for rows in periods if len(rows) > 1]
        found = dict(intervals)
        for name, (low, high) in intervals.items():
            own = np.array([(low + high) / 2, *(each.get(name, math.nan) for each in scores)])
            if (count := len(own := own[np.isfinite(own)])) > 2:
                half = stdtrit(count - 1, 0.975) * own.std(ddof=1) * math.sqrt(1 + 1 / count)
                found[name] = _possible(
                    name, min(low, own.mean() - half), max(high, own.mean() + half)
                )
        return found

    def shown(self, score: float) -> str:
        return f"{score:.2%}" if self.name.endswith("accuracy") else f"{score:z.4g}"


def _possible(name: str, low: float, high: float) -> list[float]:
    least = -math.inf if name in ("r2", "cost") else 0.0
    return [float(max(low, least)), float(min(high, 1.0) if name in ("r2", *_SHARES) else high)]


def wilson(share: float, count: float, factor: float) -> list[float]:
    pull = factor**2 / count
    half = math.sqrt(pull * max(share * (1 - share), 0) + pull**2 / 4)
    return [float(np.clip((share + pull / 2 + each) / (1 + pull), 0, 1)) for each in (-half, half)]


METRICS = {
    metric.name: metric
    for metric in (
        Metric("log_loss", "Log loss", is_loss=True),
        Metric("accuracy", "Accuracy", needs_labels=True),
        Metric("balanced_accuracy", "Balanced accuracy", needs_labels=True),
        Metric("auc", "AUC"),
        Metric("average_precision", "Average precision"),
        Metric("f1", "F1", needs_labels=True),
        Metric("cost", "Mean cost", is_loss=True, needs_labels=True),
        Metric("r2", "R squared", "regression"),
        Metric("rmse", "Root mean squared error", "regression", is_loss=True),
        Metric("mae", "Mean absolute error", "regression", is_loss=True),
    )
}
