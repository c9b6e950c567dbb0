"""Crammer and Singer's hinge loss for many classes.

A row's beta is its weight times (1 at its own class - p), where p lies in the simplex. Rounding
the loss's kinks and maximising the dual over one row both come down to projecting a point
on that simplex.
"""

import numpy as np

from widemargin.native.jit import compiled, inlined
from widemargin.native.memory import Array
from widemargin.solvers.losses.base import Curvature
from widemargin.solvers.losses.cross_entropy import SimplexLoss


@inlined
def next_beta(
    scores: Array, beta: Array, label: int, weight: float, softness: float, out: Array
) -> None:
    """The beta that maximises its dual value - beta'scores - softness |its move|**2 / 2."""
    count, top = len(beta), -np.inf
    for k in range(count):
        out[k] = (scores[k] - scores[label] + (k != label)) / softness - beta[k]
    out[label] += weight
    for k in range(count):
        top = max(top, out[k])
    # Michelot's projection: the level rises until the entries above it exceed it by `weight`.
    level, above = -weight, count + 1
    while True:
        last, above, mass = above, 0, 0.0
        for k in range(count):
            if out[k] - top >= level:
                above, mass = above + 1, mass + (out[k] - top)
        if above >= last or above == 0:
            break
        level = (mass - weight) / above
    own = 0.0
    for k in range(count):
        out[k] = min(level - (out[k] - top), 0.0) if k != label else 0.0
        own -= out[k]
    out[label] = own


@compiled
def _rounded_beta(f: Array, anchor: Array, labels: Array, weights: Array, width: float) -> Array:
    out = np.zeros_like(f)
    for i in range(len(f)):
        if weights[i] > 0:
            next_beta(f[i], anchor[i], labels[i], weights[i], width / weights[i], out[i])
    return out


class CrammerSinger(SimplexLoss):
    """weights * max(0, 1 + the best other class's f - f[label])."""

    is_tube = True

    @property
    def has_kinks(self) -> bool:
        return True

    def value(self, f: Array) -> float:
        rivals = f.copy()
        rivals[self._own] = -np.inf
        return float(self.weights[:, 0] @ np.maximum(1 + (rivals.max(axis=1) - f[self._own]), 0))

    def dual_value(self, beta: Array) -> float:
        return float(beta[self._own].sum())

    def smoothed(self, beta: Array, width: float) -> "_Rounded":
        return _Rounded(self, beta, width)


class _Rounded(SimplexLoss):
    """The loss whose dual value is less by width |beta - anchor|**2 / (2 weights)."""

    def __init__(self, loss: CrammerSinger, anchor: Array, width: float) -> None:
        super().__init__(loss.labels, loss.outputs, loss.weights[:, 0])
        self._anchor, self._width = anchor, width

    def beta(self, f: Array) -> Array:
        return _rounded_beta(f, self._anchor, self.labels, self.weights[:, 0], self._width)

    def curvature(self, beta: Array) -> Curvature:
        """The classes that tie for a row's top score are held together."""
        tied = beta < 0
        tied[self._own] = beta[self._own] < (1 - 1e-14) * self.weights[:, 0]
        counts = tied.sum(axis=1, keepdims=True)
        stiffness = self.weights / self._width * (counts > 1)
        return Curvature(stiffness * tied, np.sqrt(stiffness / np.maximum(counts, 1)) * tied)

    def dual_value(self, beta: Array) -> float:
        moved = self._width * self.squared_size(beta - self._anchor)
        return float(beta[self._own].sum()) - moved / 2
