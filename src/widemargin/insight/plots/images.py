"""Images side by side, and the parts of them that move a model."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Rectangle
from PIL import Image

from widemargin.estimators.common.rules import is_whole
from widemargin.insight.explanations.explanation import Explanation
from widemargin.insight.plots import canvas
from widemargin.native.memory import Array

MOST_DRAWN = 24
ACROSS = 3  # images in a line, at the width of a phone
_GAP, _CAPTION = 0.15, 0.56  # in widths of an image
_FADED, _STRONGEST = 0.45, 0.8  # the opacity of an image under its values, and of those


def image(
    explanation: Explanation, ax: Axes | None = None, *, row: int | Sequence[int] = 0
) -> Axes:
    """An image under its Shapley values, or several side by side.

    It takes a result of `explain` for a model of images. Blue parts speak for the class that wins,
    or raise a number, and orange ones do the opposite. Each image has a scale of its own.
    """
    if not isinstance(explanation, Explanation):
        raise TypeError(
            f"plot.image takes a result of explain, not a {type(explanation).__name__}."
        )
    found, rows = explanation, list(row) if isinstance(row, Sequence) else [row]
    if found.images is None or found.grid is None:
        raise ValueError("Only a model of images has an explanation that is a picture.")
    count = len(found.values)
    if not (0 < len(rows) <= MOST_DRAWN and all(is_whole(k) and -count <= k < count for k in rows)):
        raise ValueError(
            f"row must be a whole number from 0 to {count - 1}, or a list of at most {MOST_DRAWN} "
            f"of them, not {row!r}."
        )
    captions = [_caption(found, k) for k in rows]
    values = np.array([_side(found, k) * found.values[k].reshape(found.grid) for k in rows])
    return draw_images(canvas.axes(ax), found.images[rows], captions, values)


def _side(found: Explanation, row: int) -> int:
    """Of two classes, the values are those of the second, even where the first has won."""
    return -1 if found._classes and found.outputs[row] < 0 else 1


def _caption(found: Explanation, row: int) -> str:
    verdict = f"{found.outputs[row]:.3g}"
    if pair := found.pairs[row] if found.pairs else found._classes[:: -_side(found, row)]:
        verdict = "{}\nagainst {}".format(*map(canvas.short, pair, (16, 10)))
    return verdict + ("" if found.files is None else f"\n{file_name(found.files[row])}")


def file_name(path: str) -> str:
    return canvas.short(path.replace("\\", "/").rpartition("/")[2], 16)


def _layout(count: int, shape: tuple[int, ...]) -> tuple[int, int, float]:
    """The images in a line, the lines, and the height of an image that is 1 wide."""
    across = min(count, ACROSS)
    return across, math.ceil(count / across), float(np.clip(shape[0] / shape[1], 0.15, 2))


def height_of(count: int, shape: tuple[int, ...]) -> float:
    """In inches, for `draw_images` at the width of a phone."""
    _, lines, tall = _layout(count, shape)
    return 0.1 + 1.22 * lines * (tall + _CAPTION)


def draw_images(
    ax: Axes, images: Sequence[Array] | Array, captions: list[str], values: Array | None = None
) -> Axes:
    """Of 8-bit images. `values` has a grid of numbers for each, to be laid over it."""
    across, lines, tall = _layout(len(images), images[0].shape)
    for place, (pixels, caption) in enumerate(zip(images, captions, strict=True)):
        left, top = place % across * (1 + _GAP), place // across * (tall + _CAPTION)
        extent = left, left + 1, top + tall, top
        colours = np.broadcast_to(np.atleast_3d(pixels), (*pixels.shape[:2], 3)) / 255
        if values is not None:
            colours = _under(colours, values[place])
        ax.imshow(colours, extent=extent, interpolation="nearest")
        ax.add_patch(Rectangle((left, top), 1, tall, fill=False, color=canvas.GREY, linewidth=0.5))
        style: dict[str, Any] = {"ha": "center", "va": "top", "size": "small"} | canvas.PLAIN
        ax.text(left + 0.5, top + tall + 0.04, caption, **style)
    ax.set(
        xlim=(-_GAP / 2, across * (1 + _GAP) - _GAP / 2), ylim=(lines * (tall + _CAPTION), -0.02)
    )
    ax.set_axis_off()
    return ax


def _under(colours: Array, values: Array) -> Array:
    """The image in pale greys, so that only the values have a colour."""
    grey = colours.mean(axis=2, keepdims=True)
    grey = 1 - _FADED * (grey if np.median(grey) < 0.5 else 1 - grey)
    sizes = Image.fromarray((values / (np.abs(values).max() or 1)).astype(np.float32))
    shares = np.atleast_3d(np.asarray(sizes.resize(grey.shape[1::-1], Image.Resampling.BILINEAR)))
    tint = np.where(shares > 0, to_rgb(canvas.BLUE), to_rgb(canvas.ORANGE))
    return np.asarray(grey * (1 - _STRONGEST * np.abs(shares) * (1 - tint))).clip(0, 1)
