"""The losses of linear models. They see the scores f (rows x outputs), and never X.

Each is known by its value and by its dual variable beta = -d loss / d f, which for an SVM is
the familiar y alpha. A row's weight and C are part of its loss.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from widemargin.compute.jit import brief
from widemargin.compute.memory import Array


class Curvature(NamedTuple):
    """Each row's second derivative: diag(spread) - coupling coupling'."""

    spread: Array
    coupling: Array | None = None

    def times(self, change: Array) -> Array:
        product: Array = self.spread * change
        if self.coupling is not None:
            product -= self.coupling * np.einsum("ik,ik->i", self.coupling, change)[:, None]
        return product


class Loss(ABC):
    outputs = 1
    weights: Array  # of each row, as a column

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
        rising, falling = np.maximum(beta, 0), np.minimum(beta, 0)
        up, down = rising.sum(), -falling.sum()
        if up == down:
            return beta
        return np.asarray(
            rising * (down / up) + falling if up > down else rising + falling * (up / down)
        )

    def margins(self, f: Array) -> Array | None:
        """How right each row is, if the loss falls towards zero for ever as that grows."""
        return None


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
        """The augmented Lagrangian at `beta`, which rounds each kink over this width of f."""
        weights = self.weights + 1e-300
        softness = width if self.stiffness is None else width + weights / (self.stiffness + 1e-300)
        return replace(
            self, target=self.target + beta * width / weights, stiffness=self.weights / softness
        )

    def value(self, f: Array) -> float:
        if self.stiffness is not None:
            beta = self.beta(f)
            return self.dual_value(beta) - float(np.vdot(beta, f))
        residual = self.target - f
        above, below = (
            np.maximum(residual - self.epsilon, 0),
            np.minimum(residual + self.epsilon, 0),
        )
        return float(np.vdot(self.high, above) + np.vdot(self.low, below))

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


class Logistic(Loss):
    """weights * log(1 + exp(-signs f))."""

    def __init__(self, signs: Array, weights: Array) -> None:
        self._signs, self.weights = signs[:, None], weights[:, None]
        self._bounds = self._signs * self.weights
        self._inverse = self._signs / np.maximum(self.weights, 1e-300)  # beta to the wrong chance

    def margins(self, f: Array) -> Array:
        return np.asarray(self._signs * f)

    def value(self, f: Array) -> float:
        margins = self.margins(f)
        return float(
            np.vdot(self.weights, np.log1p(np.exp(-np.abs(margins))) - np.minimum(margins, 0))
        )

    def beta(self, f: Array) -> Array:
        odds = self.margins(f)
        np.exp(np.minimum(odds, 600, out=odds), out=odds)
        odds += 1
        return np.asarray(np.divide(self._bounds, odds, out=odds))

    def curvature(self, beta: Array) -> Curvature:
        return Curvature(np.abs(beta * (1 - beta * self._inverse)))

    def dual_value(self, beta: Array) -> float:
        chance = np.clip(beta * self._inverse, 1e-300, 1 - 1e-16)
        return -float(
            np.vdot(self.weights, chance * np.log(chance) + (1 - chance) * np.log1p(-chance))
        )

    def clipped(self, beta: Array) -> Array:
        return np.asarray(self._bounds * np.clip(beta * self._inverse, 0, 1))


class Softmax(Loss):
    """weights * (log(sum of exp(f)) - f[label])."""

    def __init__(self, labels: Array, classes: int, weights: Array) -> None:
        self._own, self.outputs = (np.arange(len(labels)), labels), classes
        self.weights = weights[:, None]
        self._inverse = 1 / np.maximum(self.weights, 1e-300)

    def margins(self, f: Array) -> Array:
        return np.asarray(f[self._own][:, None] - f)

    def _rivals(self, f: Array) -> tuple[Array, Array, Array]:
        """exp(f - top) for the other classes and for the row's own, and top - its own f."""
        top = f.max(axis=1)
        odds = np.exp(np.maximum(f - top[:, None], -600))
        own, odds[self._own] = odds[self._own], 0
        return odds, own, top - f[self._own]

    def value(self, f: Array) -> float:
        odds, own, behind = self._rivals(f)
        return float(self.weights[:, 0] @ (behind + np.log1p(odds.sum(axis=1) + (own - 1))))

    def _from_wrong_chances(self, chances: Array) -> Array:
        # The own class's entry is summed from the others, so it stays exact when it is tiny.
        chances[self._own] = -chances.sum(axis=1)
        return np.asarray(-self.weights * chances)

    def beta(self, f: Array) -> Array:
        odds, own, _ = self._rivals(f)
        return self._from_wrong_chances(odds / (odds.sum(axis=1) + own)[:, None])

    def _chances(self, beta: Array) -> Array:
        chances: Array = -beta * self._inverse
        chances[self._own] = np.maximum(1 + chances[self._own], 0)
        return chances

    def curvature(self, beta: Array) -> Curvature:
        chances = self._chances(beta)
        return Curvature(self.weights * chances, np.sqrt(self.weights) * chances)

    def dual_value(self, beta: Array) -> float:
        return float((self.weights * entr(self._chances(beta))).sum())

    def clipped(self, beta: Array) -> Array:
        chances = np.maximum(-beta * self._inverse, 0)
        chances[self._own] = 0
        return self._from_wrong_chances(chances / np.maximum(chances.sum(axis=1), 1)[:, None])

    def balanced(self, beta: Array) -> Array:
        """Each class's rows shrink by one factor: a stationary vector of the classes' flows."""
        labels = self._own[1]
        flows: Array = np.array([np.bincount(labels, column, self.outputs) for column in beta.T])
        flows[-1] = 0  # the rows sum to zero, so the last says nothing new
        flows /= np.abs(flows).max(axis=1, keepdims=True) + 1e-300
        factors = np.abs(1 - np.linalg.lstsq(flows, flows.sum(axis=1))[0])
        return np.asarray(beta * (factors / factors.max()).take(labels)[:, None])


def log_loss(labels: Array, classes: int, weights: Array) -> Loss:
    """Cross-entropy: one score for two classes, or else one for each."""
    return (
        Logistic(2.0 * labels - 1, weights) if classes == 2 else Softmax(labels, classes, weights)
    )
