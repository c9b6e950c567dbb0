"""What moves a model: each column on average, and each column in one row."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from widemargin.estimators.common.display import rounded
from widemargin.estimators.common.rules import is_whole
from widemargin.insight.explanations.explaining import overview
from widemargin.insight.explanations.explanation import Explanation
from widemargin.insight.plots import canvas
from widemargin.native.memory import Array
from widemargin.tables.cells.text import cell_text, counted

_LONGEST_NAME = 26
_WHISKERS = {"ecolor": canvas.INK, "elinewidth": 1}


def importance(explanation: Any, ax: Axes | None = None, *, top: int = 12) -> Axes:
    """Each feature's mean absolute Shapley value, for the `top` few.

    It takes a result of `explain`, or a model, which is then explained on the rows that it keeps.
    Those are only a sample, so whiskers then show two standard errors.
    """
    _check_top(top)
    found = explanation if isinstance(explanation, Explanation) else overview(explanation)
    return draw_importance(canvas.axes(ax), found, top, is_sample=found is not explanation)


def draw_importance(ax: Axes, found: Explanation, top: int, *, is_sample: bool) -> Axes:
    """If the rows are a sample that stands for many, each bar shows two standard errors."""
    sizes = _of_one_target(found.importance, 1)
    order = np.argsort(-sizes, kind="stable")[:top]
    names = [found.feature_names[k] for k in order]
    errors = 2 * np.abs(found.values[:, order]).std(axis=0) / np.sqrt(len(found.values))
    draw_bars(ax, names, sizes[order], errors if is_sample else None)
    ax.set_xlim(left=0)
    part = f"The top {top} of {len(sizes):,}" * (len(sizes) > top)
    remarks = filter(None, [part, _caveat(found)])
    canvas.label(ax, "Mean size of the effect", title=". ".join(remarks))
    return ax


def draw_bars(ax: Axes, names: list[str], values: Array, errors: Array | None = None) -> Axes:
    colours = [canvas.ORANGE if value < 0 else canvas.BLUE for value in values]
    bars = ax.barh(
        range(len(names)), values, height=0.7, color=colours, xerr=errors, error_kw=_WHISKERS
    )
    ax.bar_label(bars, list(map(rounded, values)), padding=3, fontsize="small")
    ax.margins(x=0.35)
    _name_rows(ax, [canvas.short(name, _LONGEST_NAME) for name in names])
    return ax


def waterfall(
    explanation: Explanation, ax: Axes | None = None, *, row: int = 0, top: int = 10
) -> Axes:
    """The steps from the base value to one row's output, the largest first.

    It takes a result of `explain`. Features beyond the `top` few are added up as one step.
    """
    if not isinstance(explanation, Explanation):
        raise TypeError(
            f"plot.waterfall takes a result of explain, not a {type(explanation).__name__}."
        )
    _check_top(top)
    found, count = explanation, len(explanation.values)
    if not (is_whole(row) and -count <= row < count):
        raise ValueError(f"row must be a whole number from 0 to {count - 1}, not {row!r}.")
    values, base = _of_one_target(found.values, 2)[row], float(found.base_values[row])
    order = np.argsort(-np.abs(values), kind="stable")
    largest, rest = np.split(order, [top + (len(order) == top + 1)])
    names = [_step_name(found, row, k) for k in largest]
    names += [counted(len(rest), "other")] * bool(len(rest))
    steps = np.append(values[largest], [values[rest].sum()] * bool(len(rest)))
    ends = base + np.cumsum(steps)

    ax, places = canvas.axes(ax), np.arange(1, len(steps) + 1)
    colours = [canvas.ORANGE if step < 0 else canvas.BLUE for step in steps]
    ax.barh(places, steps, left=ends - steps, height=0.7, color=colours)
    joints = np.arange(len(steps) + 1)
    ax.vlines([base, *ends], joints, joints + 1, color=canvas.GREY, linewidth=0.7, zorder=0)
    ax.plot([base, ends[-1]], [0, len(steps) + 1], "D", color=canvas.INK, markersize=5)
    texts = ["+" * int(step > 0) + rounded(step) for step in steps]
    for place, k in enumerate(largest if found.errors is not None else ()):
        texts[place] += f" \N{PLUS-MINUS SIGN}{rounded(np.asarray(found.errors)[row, k], 1)}"
    rights = [base, *np.maximum(ends, ends - steps), ends[-1]]
    style: dict[str, Any] = {"textcoords": "offset points", "va": "center", "size": "small"}
    for place, text in enumerate([rounded(base), *texts, rounded(ends[-1])]):
        ax.annotate(text, (rights[place], place), (6, 0), **style)
    low, high = min(base, ends.min()), max(rights)
    width = high - low or 1.0
    ax.set_xlim(low - 0.06 * width, high + 0.35 * width)
    _name_rows(ax, ["Average", *names, "This row"])
    canvas.label(ax, _output(found, row), title=_caveat(found))
    ax.xaxis.label.set(x=1, horizontalalignment="right")  # a long one has room under the names
    return ax


def _step_name(found: Explanation, row: int, column: int) -> str:
    """A text is too long to show, so its most telling word stands for it."""
    name = found.feature_names[column]
    if name in found.words and (words := found.words[name][row]):
        value = f"with “{canvas.short(words[0][0], 16)}”"
    else:
        value = f"= {canvas.short(cell_text(found.data[row, column], 5), 18)}"
    name = canvas.short(name, 22)
    return name + (" " if len(name + value) < _LONGEST_NAME else "\n") + value


def _caveat(found: Explanation) -> str:
    return "Sampled estimates" * (not found.exact)


def _output(found: Explanation, row: int) -> str:
    if found.pairs is not None:
        winner, rival = (canvas.short(name, 14) for name in found.pairs[row])
        return f"Score of {winner} against {rival}"
    name = found.output_name.removeprefix("the ").partition(", which")[0]
    return canvas.short(name[0].upper() + name[1:], 36)


def _name_rows(ax: Axes, names: list[str]) -> None:
    canvas.name_ticks(ax.yaxis, names, fontsize="small", linespacing=1)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    canvas.brief_ticks(ax.xaxis)


def _check_top(top: Any) -> None:
    if not (is_whole(top) and top > 0):
        raise ValueError(f"top must be a whole number above zero, not {top!r}.")


def _of_one_target(values: Array, dimensions: int) -> Array:
    if values.ndim > dimensions:
        raise ValueError(f"This explains {values.shape[-1]} targets, and only one can be shown.")
    return values
