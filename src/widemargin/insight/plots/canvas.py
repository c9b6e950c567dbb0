"""Axes, colours, and text that Matplotlib must never read as mathematics."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import FuncFormatter, MaxNLocator, ScalarFormatter

from widemargin.native.memory import Array
from widemargin.tables.cells.text import visible

# Okabe and Ito's colours, which colour-blind readers can tell apart, then four more.
BLUE, ORANGE, GREEN, PINK = "#0072b2", "#d55e00", "#009e73", "#cc79a7"
COLOURS = BLUE, ORANGE, GREEN, PINK, "#e69f00", "#56b4e9", "#7b3294", "#8c564b", "#999933", "#555"
INK, GREY = "#222222", "#8a8a8a"
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
MOST_POINTS = 2000
MOST_IN_A_LEGEND = 12
_SUFFIXES = (1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")


def axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot as plt  # only now, as it chooses a window system

        ax = plt.subplots(layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be Matplotlib axes or None, not a {type(ax).__name__}.")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def colour(place: int) -> str:
    return COLOURS[place % len(COLOURS)]


def short(name: object, longest: int = 40) -> str:
    """A user's text on one line. A long one loses its middle, as names often differ at the end."""
    text = visible(name)
    tail = longest // 3
    return text if len(text) <= longest else f"{text[: longest - tail - 1]}…{text[-tail:]}"


def label(ax: Axes, x: str = "", y: str = "", title: str = "") -> None:
    ax.set_xlabel(x, **PLAIN)
    ax.set_ylabel(y, **PLAIN)
    if title:
        ax.set_title(title, fontsize="medium", **PLAIN)


def name_ticks(axis: Axis, names: Sequence[str], **style: Any) -> None:
    axis.set_ticks(range(len(names)), names, **PLAIN, **style)


def legend(ax: Axes, entries: Iterable[tuple[Any, str]], **style: Any) -> None:
    """The names are set afterwards, since a legend drops one that starts with an underscore."""
    handles, names = zip(*entries, strict=True)
    box = ax.legend(handles, ["."] * len(names), fontsize="small", **style)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=name, **PLAIN)


def brief_ticks(*axes_: Axis) -> None:
    """Few ticks, with 250k for 250000, and no factor in a corner where it would cover a label."""
    for axis in axes_:
        size = np.abs(axis.get_view_interval()).max()
        is_long = not 1e-2 <= size < 1e15
        is_crowded = is_long and isinstance(axis, XAxis)
        axis.set_major_locator(MaxNLocator(4 if is_crowded else "auto", steps=[1, 2, 5, 10]))
        whole = FuncFormatter(lambda value, _: _with_suffix(value))
        axis.set_major_formatter(whole if is_long or size >= 1e4 else ScalarFormatter(False))


def _with_suffix(value: float) -> str:
    size, suffix = next((each for each in _SUFFIXES if each[0] <= abs(value) < 1e15), (1, ""))
    return f"{value / size:.12g}{suffix}".replace("-", "\N{MINUS SIGN}")


def some_rows(count: int, most: int = MOST_POINTS) -> Array:
    """All of them, or the same random few each time."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def dots(count: int) -> dict[str, Any]:
    """The style of a scatter: the more points, the smaller and fainter."""
    size = float(np.clip(6000 / max(count, 1), 7, 24))
    return {"s": size, "alpha": 0.9 if count < 500 else 0.5, "linewidths": 0}


def ring(ax: Axes, points: Array, count: int) -> Any:
    """Rings some points among `count`."""
    size, width = 3.5 * dots(count)["s"], 0.9 if len(points) < 300 else 0.3
    return ax.scatter(
        points[:, 0], points[:, 1], size, facecolors="none", edgecolors=INK, linewidths=width
    )
