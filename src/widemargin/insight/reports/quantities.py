"""How good a regressor is, and where it errs."""

from collections.abc import Iterator

import numpy as np

from widemargin.estimators.common.display import rounded
from widemargin.insight.plots.regression import draw_agreement, draw_residuals
from widemargin.insight.reports.page import Block, Card, Picture, TextTable, percent
from widemargin.insight.reports.record import Record, weak_spots, worst_misses
from widemargin.predictors.heads import Head


def headline(record: Record) -> tuple[str, list[Card]]:
    error, r2 = record.figures["mae"], record.figures["r2"]
    trivial = None if record.evidence is None else record.evidence.errors[0]
    verdict = f"On {record.rows}, the model was off by {rounded(error)} on average."
    cards = [Card(rounded(error), "Average error", "in the target's own units")]
    if trivial is not None:
        verdict += f" Always guessing the average would be off by {rounded(trivial)}"
        verdict += "." if error < trivial else ", so by this measure the model is no better."
        cards.append(Card(rounded(trivial), "Baseline's error", "always the average"))
    return verdict, [*cards, Card(_r2(r2), "R squared", "1 is perfect; the baseline has 0")]


def _r2(value: float) -> str:
    return (
        f"{value:.5f}" if 0.999 < value < 1 else f"{value:z.3f}" if value > -10 else rounded(value)
    )


def merits(record: Record, head: Head) -> Iterator[Block]:
    figures = record.figures
    rows = [
        ("R squared", _r2(figures["r2"]), "The share of the variation that it accounts for"),
        ("Average error", rounded(figures["mae"]), "How far off it is, either way"),
        (
            "Root mean squared error",
            rounded(figures["rmse"]),
            "The same, but big misses count more",
        ),
    ]
    if (bounds := head.usual_intervals(np.zeros(1))) is not None and "coverage" in figures:
        reach = float(bounds[0, 1])
        held = f"Such a range held the truth for {percent(figures['coverage'])} of the rows"
        rows.append(("90% interval", f"\N{PLUS-MINUS SIGN}{rounded(reach)}", held))
    yield TextTable(rows, ("Measure", "Value", "What it means"), (1,))


def faults(record: Record, target: str) -> Iterator[Block]:
    if (evidence := record.evidence) is None:
        return
    truth, predicted = evidence.truth, evidence.predicted
    half, most = map(rounded, evidence.errors[1:])
    yield f"Half of its predictions were within {half} of the truth, and nine in ten within {most}."
    yield Picture.of(
        "Actual against predicted",
        "Each dot is the mean of several like rows. The closer they keep to the line, the better.",
        lambda ax: draw_agreement(ax, truth, predicted, target),
    )
    yield Picture.of(
        "The errors, from low predictions to high",
        "Above zero it guessed too low. Where the orange line leaves zero, it leans one way.",
        lambda ax: draw_residuals(ax, truth, predicted, target),
    )
    yield from weak_spots(evidence, "Average error", rounded, record.figures["mae"])
    yield from worst_misses(evidence, "Its largest misses")
