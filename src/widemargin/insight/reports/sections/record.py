"""The rows on which a report judges a model: those held out of its fit, or the caller's."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from widemargin.evaluation.metrics import ClassMetrics, ErrorMetrics
from widemargin.insight.plots.data import PlotData
from widemargin.insight.reports.page import Block, Card, TextTable, joined
from widemargin.tables.cells.text import counted
from widemargin.tables.grids.grid import Places
from widemargin.tasks.table import wording
from widemargin.tasks.table.scores.gallery import Gallery
from widemargin.tasks.table.scores.held_out import HeldOutRecord
from widemargin.tasks.table.scores.uncertainty import ScoredRows, interval_of, metric_of

_MEANINGS = {
    "r2": "The share of the variation that it accounts for",
    "mae": "How far off it is on average, either way",
    "rmse": "How far off it is, with big misses counting more",
    "coverage": "How often the range that it gives for a row held the truth",
    "accuracy": "The share of the rows that it got right",
    "balanced_accuracy": "The same, with each class counting alike",
    "auc": "How well it ranks one class above the other: 0.5 is chance, and 1 is perfect",
    "log_loss": "How far its probabilities are from the truth: 0 is perfect",
    "average_precision": "How often an alarm is right, over all thresholds",
    "f1": "Finding a class and being right about it, in one figure: 1 is perfect",
    "cost": "What its mistakes cost for each row, at the costs that were given",
}


class Record(NamedTuple):
    figures: dict[str, Any]  # as in a summary's "held_out"
    held_out: HeldOutRecord | None
    is_held_out: bool
    summary: Mapping[str, Any]  # the model's
    are_chances: bool = True  # whether the record has probabilities, and not only a ranking
    gallery: Gallery | None = None

    @property
    def rows(self) -> str:
        count = counted(self.figures["rows"], "row")
        return f"{count} that it had never seen" if self.is_held_out else f"the {count} given"

    @property
    def scores(self) -> dict[str, float]:
        return wording.scores_in(self.figures, self.summary)

    def card(self, name: str, title: str, meaning: str) -> Card:
        figure, interval = wording.shown(name, self.scores[name]), self.interval(name)
        return Card(figure, title, meaning + (interval and f"; likely {interval}"))

    def interval(self, name: str) -> str:
        return wording.span(name, interval_of(self.figures, name))

    def table(self) -> Iterator[Block]:
        rows = [
            (wording.TITLES[k], wording.shown(k, score), self.interval(k), _MEANINGS[k])
            for k, score in self.scores.items()
        ]
        heads = "Measure", "Value", "95% interval", "What it means"
        yield TextTable(rows, heads, (1, 2), f"Scores on {counted(self.figures['rows'], 'row')}")
        yield (
            "Other rows would give other scores. The 95% interval is the range in which the true "
            "score is likely to lie, and it is wide when the rows, or their groups, are few."
        )


def record_on(shown: PlotData, summary: Mapping[str, Any]) -> Record:
    truth, (predicted, probabilities) = shown.answers(), shown.outputs(shown.X)
    places, classes = Places("", "row", np.arange(1, len(truth) + 1)), shown.predictor.classes
    ranking, metric = probabilities, metric_of(summary, shown.predictor.task, classes)
    scored = ScoredRows(metric, summary)
    if shown.predictor.task == "regression":
        errors = ErrorMetrics()
        errors.add(truth, predicted, bounds := shown.usual_intervals(predicted))
        scored.add(truth, predicted, bounds)
        figures = errors.figures() | {"baseline": 0.0}
    else:
        hits = ClassMetrics(classes, metric.positive)
        scored.add(truth, predicted, probabilities)
        hits.add(truth, predicted, probabilities)
        figures = hits.figures(costs=metric.costs) | {
            "baseline": float(hits.confusion.sum(axis=1).max() / len(truth))
        }
        if probabilities is None and len(classes) == 2:
            ranking = expit(np.outer(shown.scores(shown.X), [-1, 1]))
    held_out = HeldOutRecord.of(truth, predicted, ranking, places, shown.columns)
    figures["intervals"] = scored.intervals()
    if gallery := Gallery.of(shown.files, classes, truth, predicted, probabilities):
        held_out = replace(held_out, worst=())  # which it tells by their names
    return Record(figures, held_out, False, summary, probabilities is not None, gallery)


def weak_spots(
    held_out: HeldOutRecord, measure: str, shown: Callable[[float], str], usual: float
) -> Iterator[Block]:
    if spots := held_out.weak_spots:
        rows = [(f"{s.column}: {s.group}", f"{s.rows:,}", shown(s.loss)) for s in spots]
        rows.append(("All rows", f"{len(held_out.truth):,}", shown(usual)))
        caption = "The kinds of row that it finds hardest"
        yield TextTable(rows, ("Rows with", "Rows", measure), (1, 2), caption, len(spots))


def worst_misses(held_out: HeldOutRecord, title: str) -> Iterator[Block]:
    """Only where they are, which tells nothing to a reader who does not have the data."""
    if held_out.worst:
        yield (
            f"{title} are at {joined(held_out.worst)}. These rows are worth a look: sometimes it "
            "is the data that is wrong."
        )
