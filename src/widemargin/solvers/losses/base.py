"""What the linear solver asks of a loss.

Each is known by its value and by its dual variable beta = -d loss / d f, which for an SVM is
the familiar y alpha. A row's weight and C are part of its loss.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from widemargin.native.jit import compiled
from widemargin.native.memory import Array
from widemargin.native.once import cached_property


@compiled
def _coupled(spread: Array, coupling: Array, change: Array) -> Array:
    out: Array = np.empty(change.shape)
    for i in range(len(out)):
        shared = 0.0
        for k in range(out.shape[1]):
            shared += coupling[i, k] * change[i, k]
        for k in range(out.shape[1]):
            out[i, k] = spread[i, k] * change[i, k] - coupling[i, k] * shared
    return out


class Curvature(NamedTuple):
    """Each row's second derivative: diag(spread) - coupling coupling'."""

    spread: Array
    coupling: Array | None = None

    def times(self, change: Array) -> Array:
        if self.coupling is None:
            return np.asarray(self.spread * change)
        return _coupled(self.spread, self.coupling, change)


class Loss(ABC):
    outputs = 1
    weights: Array  # of each row, as a column
    is_tube = False  # whether it can be `smoothed`

    @property
    def has_kinks(self) -> bool:
        return False

    @cached_property
    def total_weight(self) -> float:
        return float(self.weights.sum())

    def zeros(self) -> Array:
        """The scores of W = 0."""
        return np.zeros((len(self.weights), self.outputs))

    def squared_size(self, beta: Array) -> float:
        """The sum of beta**2 / weight."""
        return float(np.vdot(beta, beta / (self.weights + 1e-300)))

    @abstractmethod
    def take_rows(self, rows: Array) -> "Loss": ...

    def value(self, f: Array) -> float:
        beta = self.beta(f)
        return self.dual_value(beta) - float(np.vdot(beta, f))

    def beta(self, f: Array) -> Array:
        raise NotImplementedError("a loss with kinks is smoothed first")

    def curvature(self, beta: Array) -> Curvature:
        """At the scores that gave `beta`."""
        raise NotImplementedError("a loss with kinks is smoothed first")

    @abstractmethod
    def dual_value(self, beta: Array) -> float:
        """The least of loss(f) + beta'f over all f."""

    @abstractmethod
    def clipped(self, beta: Array) -> Array:
        """A nearby point at which the dual value is finite."""

    def balanced(self, beta: Array) -> Array:
        """Shrink a clipped beta until it sums to zero, as a free intercept demands."""
        return self.shrunk(beta, self.flows(beta))

    def flows(self, beta: Array) -> Array:
        """The sums over rows that `shrunk` needs."""
        return np.array([np.maximum(beta, 0).sum(), -np.minimum(beta, 0).sum()])

    def shrunk(self, beta: Array, flows: Array) -> Array:
        up, down = flows
        if up == down:
            return beta
        rising = np.maximum(beta, 0)
        if up > down:
            return np.asarray(rising * (down / up) + (beta - rising))
        return np.asarray(rising + (beta - rising) * (up / down))

    def margins(self, f: Array) -> Array | None:
        """How right each row is, if the loss falls towards zero for ever as that grows."""
        return None

    def margin_range(self, f: Array) -> tuple[float, float]:
        """The least and the largest margin of the rows that count; zeros if there are none."""
        if (margins := self.margins(f)) is None:
            return 0.0, 0.0
        counted = margins if self.weights.min(initial=1) else margins[self.weights[:, 0] > 0]
        return float(counted.min(initial=np.inf)), float(counted.max(initial=-np.inf))

    def smoothed(self, beta: Array, width: float) -> "Loss":
        """The augmented Lagrangian at `beta`, which rounds each kink over this width of f."""
        raise NotImplementedError
