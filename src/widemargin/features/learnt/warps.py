"""Piecewise-linear functions of a feature that another transform of the same column has made."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from widemargin.base.plain_data import require
from widemargin.features.transform import Transform
from widemargin.native.jit import compiled
from widemargin.native.memory import Array
from widemargin.native.simd import at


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
        x = earlier[:, self.source].clip(knots[0], knots[-1]).astype(np.float64, copy=False)
        slopes = np.diff(heights, axis=0) / np.diff(knots)[:, None]
        out = np.empty((len(x), len(self.heights)))
        _interpolate(x, knots.copy(), heights, slopes, out)
        return out


@compiled
def _interpolate(x: Array, knots: Array, heights: Array, slopes: Array, out: Array) -> None:
    """One search serves all the heights. It has no branch, which NumPy's would often mispredict."""
    for i in range(len(x)):
        below, count = 0, len(slopes)
        while count > 1:
            half = count // 2
            below, count = below + half * (at(knots, below + half) <= x[i]), count - half
        for j in range(out.shape[1]):
            out[i, j] = heights[below, j] + slopes[below, j] * (x[i] - knots[below])
