"""The part of a forecast's report that shows the effect of its known columns."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from widemargin.estimators.common.display import rounded
from widemargin.insight.plots import canvas
from widemargin.insight.reports.page import Block, Picture, TextTable, named
from widemargin.native.memory import Array
from widemargin.tasks.forecasting.forecaster import Forecast

_MOST_DRAWN, _MOST_BARS = 4, 12


def effects_of(found: Forecast) -> Iterator[Block]:
    effects, past, coming = found.model._learnt.effects, found._history.table, found._coming.table
    if not effects.columns or coming is None:
        return
    rows, pictures, sizes = [], [], []
    for place, known in enumerate(effects.columns):
        column = past[known.name].take(~past[known.name].gaps)
        if not len(column.values):
            continue
        numbers, ahead = known.numbers(column), known.numbers(coming[known.name])
        mean = effects.lasting(place, numbers).mean()
        _, firsts, counts = np.unique(numbers, return_index=True, return_counts=True)
        if known.levels is not None:
            firsts = firsts[np.argsort(-counts, kind="stable")[:_MOST_BARS]]
        cells = column.take(firsts).cells()
        changes = np.expm1(effects.lasting(place, numbers[firsts]) - mean)
        soon = np.expm1(np.nanmean(effects.lasting(place, ahead)) - mean)
        text = str if known.levels is not None else rounded
        ends = (
            f"{changes[k]:+z.1%} at {text(cells[k])}" for k in (changes.argmin(), changes.argmax())
        )
        rows.append((known.name, *ends, f"{soon:+z.1%}"))
        pictures.append((known.name, partial(_draw, name=known.name, cells=cells, changes=changes)))
        sizes.append(np.ptp(changes))
    order = np.argsort(sizes, kind="stable")[::-1]
    yield (
        "Each known column moves the forecast by about these shares of its size, beside an average "
        "step with the other columns the same. They are what went together in the past, which "
        "need not be cause and effect."
    )
    heads = "Known column", "Lowest", "Highest", "In the coming steps"
    yield TextTable([rows[k] for k in order], heads, (1, 2, 3))
    for name, draw in (pictures[k] for k in order[:_MOST_DRAWN] if sizes[k] > 0.001):
        yield Picture.of(f"The effect of {named(name)}", "Before the SVR's correction.", draw)


def _draw(ax: Axes, name: str, cells: Array, changes: Array) -> None:
    if cells.dtype.kind == "O":
        ax.barh(range(len(cells)), changes, color=canvas.BLUE)
        canvas.name_ticks(ax.yaxis, [canvas.short(cell, 20) for cell in cells])
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        canvas.label(ax, "Change in the forecast")
        return
    kept = np.unique(np.linspace(0, len(cells) - 1, 200).astype(int))
    ax.plot(cells[kept], changes[kept], color=canvas.BLUE, marker="o" if len(kept) <= 12 else "")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    canvas.label(ax, canvas.short(name), "Change in the forecast")
