"""An image as a grid of cells, each with its colour and the strength of its edges by direction.

These are histograms of oriented gradients. Unlike bare pixels, they change little when a stroke
moves a little or is drawn thicker.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from widemargin.base.plain_data import require
from widemargin.features.scaling import Scaling
from widemargin.features.transform import Learnt, Transform
from widemargin.features.unseen import Unseen
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, dense
from widemargin.tables.cells.images import LEVEL, ImageFormat
from widemargin.tables.parsing.columns import Column

# In which the image gets lighter.
DIRECTIONS = ["right", "left", "down", "up", "down right", "down left", "up right", "up left"]
EDGE_FLOOR = 0.01  # under the square root, which is steep enough at 0 to magnify rounding
MID_GREY = 127.5
_CELLS, _SMALLEST_CELL = 64, 1.5  # in an image; pixels along a side
_BLUR = 0.45  # the deviation of a cell's Gaussian window, in cells
_PIXELS_AT_ONCE, _IMAGES_FOR_SCALES = 1 << 15, 1000
_PLAIN_PAPER = 0.7  # how far from mid-grey towards black or white a usual border must lie
INVERTED = 0.1  # how far the other way an inverted image's lies


@dataclass(frozen=True, eq=False)
class ImageTransform(Transform):
    """The features go cell by cell, from the top left. Without edges, a cell is one pixel."""

    TAG = KIND = "image"
    format: ImageFormat
    rows: int
    columns: int
    colour_scale: float = 1.0
    edge_scale: float | None = None
    # 1 if every training image was grey on white, and -1 if on black. Others are then inverted.
    paper: int = 0

    def __post_init__(self) -> None:
        height, width, _ = self.format.shape
        require(0 < self.rows <= height and 0 < self.columns <= width, "an image lacks its cells")
        scales = self.colour_scale, 1 if self.edge_scale is None else self.edge_scale
        require(min(scales) > 0 and abs(self.paper) <= 1, "an image's scale is out of range")

    @property
    def depth(self) -> int:
        """The features of one cell."""
        return self.format.shape[2] + len(DIRECTIONS) * (self.edge_scale is not None)

    @property
    def width(self) -> int:
        return self.rows * self.columns * self.depth

    def cell_names(self) -> list[str]:
        cells = np.ndindex(self.rows, self.columns)
        return [f"row {row + 1}, column {column + 1}" for row, column in cells]

    def feature_names(self) -> list[str]:
        parts = ["red", "green", "blue"] if self.format.mode == "RGB" else ["brightness"]
        parts += [f"edge {direction}" for direction in DIRECTIONS]
        return [f"{cell}: {part}" for cell in self.cell_names() for part in parts[: self.depth]]

    def windows(self) -> tuple[Array, Array]:
        """The weights by which cells average the image's rows, and its columns."""
        height, width, _ = self.format.shape
        if self.edge_scale is None:
            return np.eye(self.rows, height), np.eye(self.columns, width)
        return _windows(self.rows, height), _windows(self.columns, width)

    def apply(self, column: Column) -> Array:
        assert column.images is not None
        X = np.empty((len(column.values), self.width))
        step = max(_PIXELS_AT_ONCE // column.images[0].size, 1)
        for first in range(0, len(X), step):
            pixels = column.images[column.values[first : first + step]] / LEVEL
            X[first : first + step] = self._features(pixels).reshape(len(pixels), -1)
        return X

    def _features(self, pixels: Array) -> Array:
        """Of shape (images, rows, columns, depth)."""
        if self.paper:
            is_inverted = self._is_inverted(pixels)
            pixels[is_inverted] = 2 * MID_GREY - pixels[is_inverted]
        down, across = self.windows()
        planes = np.ascontiguousarray(pixels.transpose(0, 3, 1, 2))
        cells = down @ planes @ across.T / self.colour_scale
        if self.edge_scale is not None:
            edges = down @ _edges(planes.mean(axis=1)) @ across.T
            cells = np.hstack([cells, np.sqrt(edges + EDGE_FLOOR) / self.edge_scale])
        return np.asarray(cells.transpose(0, 2, 3, 1))

    def _is_inverted(self, pixels: Array) -> Array:
        return np.asarray(self.paper * _border_tones(pixels) < -INVERTED)

    def restore(self, block: Matrix) -> Array:
        """Each cell's brightness, from 0 to 255."""
        cells = dense(block).reshape(block.shape[0], -1, self.depth)
        brightness = cells[..., : self.format.shape[2]].mean(axis=2) * self.colour_scale
        return np.asarray(brightness.round())

    def count_unseen(self, column: Column, unseen: Unseen) -> None:
        if self.paper and column.images is not None:
            unseen.inverted += int(self._is_inverted(column.images[column.values] / LEVEL).sum())


def _windows(cells: int, pixels: int) -> Array:
    places = (np.arange(pixels) + 0.5) * cells / pixels
    weights = np.exp(-0.5 * ((places - np.arange(cells)[:, None] - 0.5) / _BLUR) ** 2)
    weights[weights < 1e-4] = 0
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def sobel(pixels: int) -> tuple[Array, Array]:
    """The two factors of Sobel's operator: smoothing, and differences. The rim is repeated."""
    same, places = np.eye(pixels), np.arange(pixels)
    before, after = same[np.maximum(places - 1, 0)], same[np.minimum(places + 1, pixels - 1)]
    return (before + 2 * same + after) / 4, (after - before) / 2


def _edges(grey: Array) -> Array:
    """Each gradient is split between the two nearest of the `DIRECTIONS`."""
    (smooth_y, step_y), (smooth_x, step_x) = map(sobel, grey.shape[1:])
    x, y = smooth_y @ grey @ step_x.T, step_y @ grey @ smooth_x.T
    straight = [x - abs(y), -x - abs(y), y - abs(x), -y - abs(x)]
    slanting = [math.sqrt(2) * np.minimum(a, b) for b in (y, -y) for a in (x, -x)]
    return np.asarray(np.maximum(np.stack(straight + slanting, axis=1), 0))


def border_weights(height: int, width: int) -> Array:
    border = np.ones((height, width))
    border[1:-1, 1:-1] = 0
    return np.asarray(border.ravel() / border.sum())


def _border_tones(pixels: Array) -> Array:
    """Of grey images, from -1 for black to 1 for white."""
    weights = border_weights(*pixels.shape[1:3])
    return np.asarray(pixels.reshape(len(pixels), -1) @ weights / MID_GREY - 1)


def learn_image(column: Column, scaling: Scaling, *, has_target: bool) -> Learnt:
    assert column.images is not None
    form = ImageFormat.of(column.images)
    if scaling == "none":
        return ImageTransform(column.name, form, form.height, form.width), f"{form}, as they are"
    side = max(math.sqrt(form.height * form.width / _CELLS), _SMALLEST_CELL)
    rows, columns = (max(round(size / side), 1) for size in (form.height, form.width))
    plain = ImageTransform(column.name, form, rows, columns, 1.0, 1.0)
    some = column.take(slice(None, None, 1 + len(column.values) // _IMAGES_FOR_SCALES))
    variances = plain.apply(some).var(axis=0).reshape(-1, plain.depth).mean(axis=0)
    # A part that hardly varies is not blown up: each scale is at least half a grey level.
    colour, edge = (max(math.sqrt(v.mean()), 0.5) for v in np.split(variances, form.shape[2:]))
    paper = _paper(column) if has_target and form.mode == "L" else 0
    transform = replace(plain, colour_scale=colour, edge_scale=edge, paper=paper)
    tone = "colour" if form.mode == "RGB" else "brightness"
    return transform, f"{form}, as the {tone} and edges in {columns} x {rows} cells"


def _paper(column: Column) -> int:
    assert column.images is not None
    blocks = np.array_split(column.values, 1 + len(column.values) // _IMAGES_FOR_SCALES)
    tones = np.concatenate([_border_tones(column.images[block] / LEVEL) for block in blocks])
    usual = float(np.median(tones))
    return int(np.sign(usual)) if abs(usual) > _PLAIN_PAPER and (tones * usual > 0).all() else 0
