"""How good a regressor is, and where it errs."""

from collections.abc import Iterator

import numpy as np

from widemargin.estimators.common.display import rounded
from widemargin.insight.plots.regression import draw_agreement, draw_residuals
from widemargin.insight.reports.page import Block, Card, Picture
from widemargin.insight.reports.sections.record import Record, weak_spots, worst_misses
from widemargin.predictors.heads import Head


def headline(record: Record) -> tuple[str, list[Card]]:
    error, likely = record.figures["mae"], record.interval("mae")
    trivial = None if record.held_out is None else record.held_out.errors[0]
    verdict = f"On {record.rows}, the model was off by {rounded(error)} on average"
    verdict += f", so its true error is likely from {likely}." if likely else "."
    cards = [record.card("mae", "Average error", "in the target's own units")]
    if trivial is not None:
        verdict += f" Always guessing the average would be off by {rounded(trivial)}"
        verdict += "." if error < trivial else ", so by this measure the model is no better."
        cards.append(Card(rounded(trivial), "Baseline's error", "always the average"))
    return verdict, [*cards, record.card("r2", "R squared", "1 is perfect, and the average has 0")]


def merits(record: Record, head: Head) -> Iterator[Block]:
    yield from record.table()
    if record.held_out is None:
        return
    low, high = predictions = np.quantile(record.held_out.predicted, [0.1, 0.9])
    if (bounds := head.usual_intervals(predictions)) is None:
        return
    reaches = [f"\N{PLUS-MINUS SIGN}{rounded(each)}" for each in bounds[:, 1] - predictions]
    width = f"It is {reaches[0]}."
    if reaches[0] != reaches[1]:
        width = f"Its width follows the row: {reaches[0]} around a prediction of {rounded(low)}, "
        width += f"and {reaches[1]} around one of {rounded(high)}."
    yield f"Each prediction has a 90% interval, which should hold the truth 9 times in 10. {width}"


def faults(record: Record, target: str) -> Iterator[Block]:
    if (held_out := record.held_out) is None:
        return
    truth, predicted = held_out.truth, held_out.predicted
    half, most = map(rounded, held_out.errors[1:])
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
    yield from weak_spots(held_out, "Average error", rounded, record.figures["mae"])
    yield from worst_misses(held_out, "Its largest misses")
