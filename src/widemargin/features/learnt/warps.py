"""Piecewise-linear functions of a feature that another transform of the same column has made."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from widemargin.base.plain_data import require
from widemargin.features.transform import Transform
from widemargin.native.memory import Array


@dataclass(frozen=True, eq=False)
class WarpTransform(Transform):
    """Each feature joins its `heights` at the `knots` by straight lines, and is level beyond."""

    TAG = "warp"
    source: int  # among the column's earlier features
    knots: NDArray[np.float64]
    heights: tuple[NDArray[np.float64], ...]
    names: tuple[str, ...]

    def __post_init__(self) -> None:
        require(len(self.knots) > 1 and (np.diff(self.knots) > 0).all(), "knots are out of order")
        sizes = [len(each) for each in self.heights]
        require(sizes and sizes == [len(self.knots)] * len(self.names), "a warp lacks its heights")

    def feature_names(self) -> list[str]:
        return list(self.names)

    def after(self, earlier: Array) -> Array:
        """From the column's earlier features."""
        knots, heights = self.knots, np.column_stack(self.heights)
        x = earlier[:, self.source].clip(knots[0], knots[-1])
        below = knots[1:-1].searchsorted(x, "right")  # one search serves all the heights
        slopes = np.diff(heights, axis=0) / np.diff(knots)[:, None]
        rises = slopes.take(below, axis=0) * (x - knots[below])[:, None]
        return np.asarray(heights.take(below, axis=0) + rises)
