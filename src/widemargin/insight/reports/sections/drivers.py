"""What drives a model, from its Shapley values."""

import functools
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from widemargin.insight.explanations.directions import Response
from widemargin.insight.explanations.explaining import OVERVIEW_ROWS, directions, overview
from widemargin.insight.explanations.explanation import Explanation, Words
from widemargin.insight.plots import canvas
from widemargin.insight.plots.data import PlotData
from widemargin.insight.plots.drivers import draw_bars, draw_importance, waterfall
from widemargin.insight.reports.page import Block, Picture, TextTable, joined, named
from widemargin.insight.reports.sections import files
from widemargin.native.rows import dense
from widemargin.tables.cells.text import counted
from widemargin.tasks.table.parts import ModelParts
from widemargin.tasks.table.scores.gallery import Gallery

_BARS, _STEPS, _DESCRIBED, _WORDS = 12, 7, 6, 8
_EXAMPLES = 10  # rows, of which one with a high output is shown


def of_model(
    parts: ModelParts, shown: PlotData | None, gallery: Gallery | None = None
) -> Iterator[Block]:
    if shown is None and parts.background is None and parts.predictor.kernel is None:
        yield from _weights(parts)
        return
    try:
        rows = None if shown is None else _some(shown.X)
        rows = parts.scalers.apply(rows) if parts.scalers and rows is not None else rows
        found = overview(parts, rows)
    except ValueError as error:  # such as a precomputed kernel
        yield f"This model cannot be taken apart by columns. {error}"
        return
    if found.values.ndim > 2:
        yield from _weights(parts)
        return
    if found.grid:
        yield from files.drivers(parts, found, gallery)
        return
    examples = overview(parts, rows, made_up=_EXAMPLES)  # a page must show no real row
    yield from _effects(found, examples, parts, rows)


def _some(X: Any) -> Any:
    if np.ndim(X) != 2:
        raise ValueError("Its rows are not numbers.")
    X = X if hasattr(X, "tocsr") else np.asarray(X)
    return X[canvas.some_rows(X.shape[0], OVERVIEW_ROWS)]


def _effects(
    found: Explanation, examples: Explanation, parts: ModelParts, rows: Any
) -> Iterator[Block]:
    predictor, classes = parts.predictor, parts.labels[parts.order]
    sizes, names = found.importance, found.feature_names
    order = [k for k in np.argsort(-sizes, kind="stable").tolist() if sizes[k] > 0]
    if not order:
        yield "No column moves its answer: it gives every row the same one."
        return
    if predictor.task == "regression":
        up, down, unit = "raise the prediction", "lower the prediction", "in the target's units"
    elif found.pairs is not None:
        up, down, unit = "favour its answer", "favour the next best class", "in points of score"
    else:
        low, high = ("unusual", "usual") if predictor.task == "one-class" else classes
        up, down, unit = f"point to {named(high)}", f"point to {named(low)}", "in points of score"
    exactly = "worked out exactly" if found.errors is None else "estimated by sampling"
    leaders = joined([named(names[k]) for k in order[:3]])
    yield (
        (f"It leans most on {leaders}. " if len(names) > 1 else "")
        + f"Each answer can be split into a share for each column: its Shapley value, {exactly} "
        f"here for {counted(len(found.values), 'row')}, against {found.background_name}. This "
        "shows what the model uses, which need not be what causes the outcome."
    )
    if len(names) > 1:
        bars = min(len(names), _BARS)
        yield Picture.of(
            "Which columns matter",
            f"How far each column moves an answer, up or down, on average and {unit}. The "
            "thin lines show the room for chance: where they overlap, the order is not sure.",
            lambda ax: draw_importance(ax, found, _BARS, is_sample=True),
            height=max(2.2, 1 + 0.25 * bars),
        )
        row = int(np.argsort(examples.outputs)[len(examples.outputs) * 4 // 5])
        colours = f"Blue steps {up}; orange ones {down}."
        yield one_row(examples, row, "A made-up row, step by step", colours)
    for column, words in found.telling_words(sys.maxsize).items():
        if words and found.pairs is None:
            yield _words(column, words, f"Blue words {up}; orange ones {down}.")
        elif words:
            most = joined([named(word) for word, _ in words[:_WORDS]])
            yield f"The most telling words in column {named(column)} are {most}."
    moves = {} if found.pairs else directions(parts, rows, order[:_DESCRIBED])
    if ways := [(names[k], way) for k, move in moves.items() if (way := _way(move, up, down))]:
        yield TextTable(ways, ("Column", "Which way it pushes"), caption="How the main columns act")
        yield (
            "Each column was moved over its usual values while the others were kept as they were. "
            "Columns that say much the same thing share one effect, and may offset each other, so "
            "read them together."
        )


def one_row(found: Explanation, row: int, title: str, colours: str) -> Picture:
    return Picture.of(
        title,
        f"From the average answer at the top to this row's at the bottom. {colours}",
        functools.partial(waterfall, found, row=row, top=_STEPS),
        height=1.6 + 0.33 * min(len(found.feature_names), _STEPS + 1),
    )


def _words(column: str, ranked: Words, colours: str) -> Picture:
    ups, downs = ([w for w in ranked if (w[1] > 0) == side][:_WORDS] for side in (True, False))
    terms, values = zip(*ups, *reversed(downs), strict=True)

    def draw(ax: Axes) -> None:
        canvas.label(
            draw_bars(ax, list(terms), np.array(values)), "Typical effect on a row with it"
        )

    has_zeros = any("000" in term for term in terms)
    caption = colours + " Zeros stand for any number of that length." * has_zeros
    title = f"The most telling words in column {named(column)}"
    return Picture.of(title, caption, draw, height=1 + 0.22 * len(terms))


def _way(response: Response, up: str, down: str) -> str:
    cells, means = response.cells, response.outputs[..., -1].mean(axis=1)
    if not np.ptp(response.outputs, axis=0).any():
        return ""
    if isinstance(cells[0], str):
        ends = [means.argmin(), means.argmax()]
        if Response([], response.outputs[ends]).direction:
            lowest, highest = (named(cells[k]) for k in ends)
            return f"Values such as {highest} {up}; values such as {lowest} {down}."
    elif direction := response.direction:
        return f"Higher values {up if direction > 0 else down}."
    return "No one way: it depends on the value, or on other columns."


def _weights(parts: ModelParts) -> Iterator[Block]:
    """All that a linear model can say without rows."""
    weights = dense(parts.predictor.linear_weights)
    is_single = len(weights) == 1
    weights = weights[0] if is_single else np.abs(weights).max(axis=0)
    order = np.argsort(-np.abs(weights), kind="stable")[:_BARS]
    given: Any = parts.predictor.feature_names
    if parts.features and parts.has_columns:
        given = parts.features.feature_names()
    names = [f"x{k}" if given is None else str(given[k]) for k in order]
    yield (
        "These are the model's largest weights. A weight is the effect of one unit of its feature, "
        "so weights compare only where the features are on one scale."
    )
    yield Picture.of(
        "The largest weights",
        "Blue weights raise the score, and orange ones lower it."
        if is_single
        else "Each feature's largest, over the classes or targets, without its sign.",
        lambda ax: canvas.label(draw_bars(ax, names, weights[order]), "Weight"),
        height=max(2.2, 1 + 0.25 * len(order)),
    )
