"""A series, with its strange stretches or its forecast."""

from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from widemargin.insight.plots import canvas
from widemargin.native.memory import Array
from widemargin.tables.cells.text import listed, quoted
from widemargin.tasks.common.times import local_times
from widemargin.tasks.detection.detectors import Outliers
from widemargin.tasks.detection.series_detector import SeriesDetector
from widemargin.tasks.forecasting.forecast import Forecast

_MOST_DRAWN = 3000  # points of a line
_MOST_SHADED, _NUMBERED = 12, 4  # of the strangest stretches
_HORIZONS_SHOWN, _FEWEST_SHOWN = 4, 48  # of the past, before a forecast


def series(result: Any, ax: Axes | None = None, *, column: str | None = None) -> Axes:
    """The series of an `outliers` result with its flags, or a `forecast` after its recent past.

    The strangest stretches are shaded, and numbered from the strangest of all.
    `column` chooses among the readings that `outliers` scored. By default it is the first.
    Of several series with outliers, it shows the one that has the strangest row.
    """
    if isinstance(result, Forecast):
        if column not in (None, result._workings.target):
            raise ValueError(f"This forecast is of {quoted(result._workings.target)} alone.")
        return _forecast(canvas.axes(ax), result)
    if not isinstance(result, Outliers):
        raise TypeError(
            f"plot.series takes a result of outliers or forecast, not a {type(result).__name__}."
        )
    return flagged_series(result, canvas.axes(ax), column, None)


def flagged_series(result: Outliers, ax: Axes, column: str | None, owner: int | None) -> Axes:
    """`owner` numbers one of several series. By default it is the one with the strangest row."""
    if not isinstance(result.model, SeriesDetector) or result._series is None:
        raise ValueError("These outliers are rows of a table. Pass time= to outliers for a series.")
    names, found = result.model.columns, result._series
    if column is not None and column not in names:
        raise ValueError(f"There is no reading {quoted(column)}. There are {listed(names)}.")
    owner = int(found.keys.codes[np.nanargmax(result.scores)]) if owner is None else owner
    span, times = found.span(owner), local_times(found.clock)[found.rows]
    values = found.values[span, 0 if column is None else names.index(column)]
    draw_flagged(ax, times[span], values, result.flags[found.rows[span]])
    for rank, k in enumerate(result._strangest_stretches()[:_MOST_SHADED], 1):
        start, stop, peak = result._stretches[k]
        if found.keys.codes[peak] != owner:
            continue
        ax.axvspan(times[start], times[stop - 1], color=canvas.ORANGE, alpha=0.2, zorder=0)
        if rank <= _NUMBERED:
            place: dict[str, Any] = {
                "xycoords": ax.get_xaxis_transform(),
                "ha": "center",
                "va": "top",
            }
            ax.annotate(str(rank), (times[start], 1), color=canvas.ORANGE, weight="bold", **place)
    ax.margins(y=0.1)
    whose = map(" ".join, zip(found.keys.names, found.labels()[owner], strict=True))
    label = ", ".join(map(canvas.short, [column or names[0], *whose]))
    canvas.label(ax, canvas.short(result.model.time), label)
    return ax


def draw_flagged(ax: Axes, times: Array, values: Array, flags: Array) -> None:
    # A gap is drawn at the level before it, so that its flag can be seen.
    known = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(values))))
    values = values[known]
    kept = _outline(values)
    ax.plot(times[kept], values[kept], color=canvas.BLUE, linewidth=0.5 if len(kept) > 500 else 1.2)
    if flags.any():
        rows = np.flatnonzero(flags)[_outline(values[flags])]
        size = 7 if len(times) > 500 else 14
        marks = ax.scatter(times[rows], values[rows], size, color=canvas.ORANGE, zorder=3, lw=0)
        _legend_above(ax, [(marks, "flagged")])
    _time_axis(ax, times)


def _forecast(ax: Axes, result: Forecast) -> Axes:
    history = max(_HORIZONS_SHOWN * len(result.values), _FEWEST_SHOWN)
    times, values = (each[-history:] for each in result._past)
    ahead, mark = result.times, "o" if len(result.values) <= 12 else ""
    [past] = ax.plot(times, values, color=canvas.BLUE, linewidth=1.2)
    band = ax.fill_between(ahead, result.low, result.high, color=canvas.ORANGE, alpha=0.2, lw=0)
    if len(ahead) == 1:
        ax.vlines(ahead, result.low, result.high, color=canvas.ORANGE, alpha=0.2, linewidth=8)
    [naive] = ax.plot(ahead, result.seasonal_naive, color=canvas.GREY, ls="dashed", linewidth=1)
    [ours] = ax.plot(ahead, result.values, color=canvas.ORANGE, linewidth=2, marker=mark, ms=4)
    entries = [(past, "past"), (ours, "forecast"), (band, f"{100 * result.level:g}% interval")]
    _legend_above(ax, [*entries, (naive, "seasonal naive" if result.season else "naive")])
    canvas.label(ax, *map(canvas.short, (result._workings.time or "Row", result._workings.target)))
    _time_axis(ax, times)
    return ax


def _legend_above(ax: Axes, entries: list[tuple[Any, str]]) -> None:
    tight = {"frameon": False, "borderaxespad": 0, "columnspacing": 0.8, "handlelength": 1.2}
    canvas.legend(ax, entries, loc="lower right", bbox_to_anchor=(1, 1), ncols=4, **tight)


def _time_axis(ax: Axes, times: Array) -> None:
    ax.autoscale_view()
    canvas.brief_ticks(ax.yaxis)
    if times.dtype.kind == "M":
        locator: Any = dates.AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def _outline(values: Array) -> Array:
    """The places of the lowest and highest value in each stretch, so that no spike is lost."""
    if len(values) <= _MOST_DRAWN:
        return np.arange(len(values))
    stretches = np.array_split(np.arange(len(values)), _MOST_DRAWN // 2)
    return np.unique([each[[values[each].argmin(), values[each].argmax()]] for each in stretches])
