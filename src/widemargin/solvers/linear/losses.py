"""The losses of linear models. They see the scores f (rows x outputs), and never X.

Each is known by its value and by its dual variable beta = -d loss / d f, which for an SVM is
the familiar y alpha. A row's weight and C are part of its loss.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from widemargin.native.jit import brief, compiled
from widemargin.native.memory import Array
from widemargin.native.once import cached_property


@compiled
def _coupled(spread: Array, coupling: Array, change: Array) -> Array:
    out = np.empty(change.shape)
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

    @abstractmethod
    def value(self, f: Array) -> float: ...

    @abstractmethod
    def beta(self, f: Array) -> Array: ...

    @abstractmethod
    def curvature(self, beta: Array) -> Curvature:
        """At the scores that gave `beta`."""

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


@brief
def _tube_beta(
    target: Array, low: Array, high: Array, stiffness: Array, epsilon: float, f: Array
) -> Array:
    out = np.empty((len(f), 1))
    for i in range(len(f)):
        residual = target[i, 0] - f[i, 0]
        beyond = max(residual - epsilon, 0.0) + min(residual + epsilon, 0.0)
        out[i, 0] = min(max(stiffness[i, 0] * beyond, low[i, 0]), high[i, 0])
    return out


@brief
def _kinked_value(target: Array, low: Array, high: Array, epsilon: float, f: Array) -> float:
    value = 0.0
    for i in range(len(f)):
        residual = target[i, 0] - f[i, 0]
        value += high[i, 0] * max(residual - epsilon, 0.0) + low[i, 0] * min(
            residual + epsilon, 0.0
        )
    return value


@dataclass(frozen=True)
class Tube(Loss):
    """max over low <= beta <= high of beta (target - f) - epsilon |beta| - beta**2 / (2 stiffness).

    With no stiffness (an infinite one) this is the hinge or the epsilon-insensitive loss. With
    infinite bounds it is their squares, or plain squared error.
    """

    target: Array
    low: Array
    high: Array
    weights: Array
    stiffness: Array | None
    epsilon: float = 0.0
    is_tube = True

    @property
    def has_kinks(self) -> bool:
        return self.stiffness is None

    def take_rows(self, rows: Array) -> "Tube":
        columns = self.target, self.low, self.high, self.weights
        target, low, high, weights = (column[rows] for column in columns)
        stiffness = None if self.stiffness is None else self.stiffness[rows]
        return Tube(target, low, high, weights, stiffness, self.epsilon)

    @classmethod
    def hinge(cls, signs: Array, weights: Array, *, squared: bool) -> "Tube":
        """weights * max(0, 1 - signs f), or its square."""
        signs, weights = signs[:, None], weights[:, None]
        bounds = signs * (np.inf if squared else weights)
        stiffness = 2 * weights if squared else None
        return cls(signs, np.minimum(bounds, 0), np.maximum(bounds, 0), weights, stiffness)

    @classmethod
    def insensitive(cls, y: Array, weights: Array, epsilon: float, *, squared: bool) -> "Tube":
        """weights * max(0, |y - f| - epsilon), or its square."""
        y, weights = np.array(y[:, None], np.float64), weights[:, None]
        bounds = np.full_like(y, np.inf) if squared else weights
        return cls(y, -bounds, bounds, weights, 2 * weights if squared else None, epsilon)

    def smoothed(self, beta: Array, width: float) -> "Tube":
        weights = self.weights + 1e-300
        softness = width if self.stiffness is None else width + weights / (self.stiffness + 1e-300)
        return replace(
            self, target=self.target + beta * width / weights, stiffness=self.weights / softness
        )

    def value(self, f: Array) -> float:
        if self.stiffness is None:
            return _kinked_value(self.target, self.low, self.high, self.epsilon, f)
        beta = self.beta(f)
        return self.dual_value(beta) - float(np.vdot(beta, f))

    def beta(self, f: Array) -> Array:
        assert self.stiffness is not None, "a loss with kinks is smoothed first"
        return _tube_beta(self.target, self.low, self.high, self.stiffness, self.epsilon, f)

    def curvature(self, beta: Array) -> Curvature:
        assert self.stiffness is not None, "a loss with kinks is smoothed first"
        inside = (beta > self.low) & (beta < self.high)
        return Curvature(self.stiffness * (inside & (beta != 0) if self.epsilon else inside))

    def dual_value(self, beta: Array) -> float:
        value = np.vdot(beta, self.target) - (self.epsilon and self.epsilon * np.abs(beta).sum())
        if self.stiffness is not None:
            value -= np.vdot(beta, beta / np.maximum(self.stiffness, 1e-300)) / 2
        return float(value)

    def clipped(self, beta: Array) -> Array:
        return np.asarray(np.minimum(np.maximum(beta, self.low), self.high))
