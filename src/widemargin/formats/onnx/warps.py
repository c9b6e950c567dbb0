"""The features of a learnt kernel. Each function mirrors a transform in `features.learnt`."""

import numpy as np

from widemargin.features.learnt.levels import LevelTransform
from widemargin.features.learnt.warps import WarpTransform
from widemargin.formats.onnx.categories import category_places
from widemargin.formats.onnx.graph import Value


def level_features(cells: Value, transform: LevelTransform, missing: set[str]) -> Value:
    places = category_places(cells, transform.category, missing).apply("Squeeze", [1])
    return cells.graph.apply("Gather", np.column_stack(transform.values), places)


def warp_features(x: Value, transform: WarpTransform) -> Value:
    """From the source feature. Each bin adds its rise, times the share of it that lies below x."""
    knots, heights = transform.knots, np.column_stack(transform.heights)
    x.graph.holds(len(knots))
    below: Value = ((x - knots[:-1]) / np.diff(knots)).apply("Clip", 0.0, 1.0)
    return below.apply("MatMul", np.diff(heights, axis=0)) + heights[:1]
