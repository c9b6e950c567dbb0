"""The rows on which a report judges a model: those held out of its fit, or the caller's."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from widemargin.evaluation.metrics import ClassMetrics, ErrorMetrics
from widemargin.insight.plots.data import PlotData
from widemargin.insight.reports.page import Block, TextTable, joined
from widemargin.predictors.heads import Head
from widemargin.tables.cells.text import counted
from widemargin.tables.grids.grid import Places
from widemargin.tasks.table.held_out import HeldOutRecord


class Record(NamedTuple):
    figures: dict[str, Any]  # as in a summary's "held_out"
    evidence: HeldOutRecord | None
    is_held_out: bool
    are_chances: bool = True  # whether the evidence has probabilities, and not only a ranking

    @property
    def rows(self) -> str:
        count = counted(self.figures["rows"], "row")
        return f"{count} that it had never seen" if self.is_held_out else f"the {count} given"


def record_on(shown: PlotData) -> Record:
    truth, (predicted, probabilities) = shown.answers(), shown.outputs(shown.X)
    places, classes = Places("", "row", np.arange(1, len(truth) + 1)), shown.predictor.classes
    ranking = probabilities
    if shown.predictor.task == "regression":
        errors = ErrorMetrics()
        head = shown.last_step.head if shown.last_step else Head()
        errors.add(truth, predicted, head.usual_intervals(predicted))
        figures = errors.figures() | {"baseline": 0.0}
    else:
        hits = ClassMetrics(classes)
        hits.add(truth, predicted, probabilities)
        figures = hits.figures() | {
            "baseline": float(hits.confusion.sum(axis=1).max() / len(truth))
        }
        if probabilities is None and len(classes) == 2:
            ranking = expit(np.outer(shown.scores(shown.X), [-1, 1]))
    evidence = HeldOutRecord.of(truth, predicted, ranking, places, shown.columns)
    return Record(figures, evidence, False, probabilities is not None)


def weak_spots(
    evidence: HeldOutRecord, measure: str, shown: Callable[[float], str], usual: float
) -> Iterator[Block]:
    if spots := evidence.weak_spots:
        rows = [(f"{s.column}: {s.group}", f"{s.rows:,}", shown(s.loss)) for s in spots]
        rows.append(("All rows", f"{len(evidence.truth):,}", shown(usual)))
        caption = "The kinds of row that it finds hardest"
        yield TextTable(rows, ("Rows with", "Rows", measure), (1, 2), caption, len(spots))


def worst_misses(evidence: HeldOutRecord, title: str) -> Iterator[Block]:
    """Only where they are, which tells nothing to a reader who does not have the data."""
    if evidence.worst:
        yield (
            f"{title} are at {joined(evidence.worst)}. These rows are worth a look: sometimes it "
            "is the data that is wrong."
        )
