"""Pixels to the features of an image's cells. It mirrors `features.images`."""

import math

import numpy as np

from widemargin.features.images import (
    DIRECTIONS,
    EDGE_FLOOR,
    INVERTED,
    MID_GREY,
    ImageTransform,
    border_weights,
    sobel,
)
from widemargin.formats.onnx.graph import Value
from widemargin.native.memory import Array


def image_features(given: Value, transform: ImageTransform) -> Value:
    """ONNX Runtime convolves only in float32, so each filter is a pair of matrix products."""
    height, width, channels = transform.format.shape
    given.graph.holds(height * width * len(DIRECTIONS))
    planes = given.cast().apply("Transpose", perm=[0, 3, 1, 2])
    if transform.paper:
        border = (planes * border_weights(height, width).reshape(height, width)).sum(2).sum(3)
        is_inverted = ((border - MID_GREY) * float(transform.paper)).apply(
            "Less", -MID_GREY * INVERTED
        )
        planes = is_inverted.select(2 * MID_GREY - planes, planes)
    down, across = transform.windows()
    cells = _filtered(planes, down / transform.colour_scale, across)
    if transform.edge_scale is not None:
        (smooth_y, step_y), (smooth_x, step_x) = sobel(height), sobel(width)
        x = _filtered(planes.sum(), smooth_y / channels, step_x)
        y = _filtered(planes.sum(), step_y / channels, smooth_x)
        straight = [x - abs(y), -x - abs(y), y - abs(x), -y - abs(x)]
        slanting = [a.apply("Min", b) * math.sqrt(2) for b in (y, -y) for a in (x, -x)]
        edges = straight[0].beside(*straight[1:], *slanting).apply("Max", 0.0)
        roots = (_filtered(edges, down, across) + EDGE_FLOOR).apply("Sqrt")
        cells = cells.beside(roots / np.full(transform.columns, transform.edge_scale))
    return cells.apply("Transpose", perm=[0, 2, 3, 1]).apply("Flatten")


def _filtered(planes: Value, down: Array, across: Array) -> Value:
    turned = planes.apply("MatMul", across.T).apply("Transpose", perm=[0, 1, 3, 2])
    return turned.apply("MatMul", down.T).apply("Transpose", perm=[0, 1, 3, 2])
