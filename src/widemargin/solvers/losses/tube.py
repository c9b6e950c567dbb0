"""The hinge, the epsilon-insensitive loss, their squares and squared error, as one loss."""

from dataclasses import dataclass, replace

import numpy as np

from widemargin.native.jit import brief
from widemargin.native.memory import Array
from widemargin.solvers.losses.base import Curvature, Loss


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
        return super().value(f)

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
