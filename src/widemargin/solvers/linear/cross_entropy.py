"""The losses of logistic regression."""

import math
from typing import Self

import numpy as np
from scipy.special import entr

from widemargin.kernels.exponential import exp2
from widemargin.native.jit import compiled
from widemargin.native.memory import Array
from widemargin.native.simd import fma, full, load, maximum, register_lanes, store, where
from widemargin.solvers.linear.losses import Curvature, Loss

_LOG2_E = math.log2(math.e)
_ATANH = tuple(2 / k for k in range(33, 0, -2))  # log(1 + x) = 2 atanh(x / (2 + x)), as a series


@compiled
def _logistic(signs: Array, factors: Array, f: Array, values: bool) -> Array:
    """factors times log(1 + exp(-m)) if values are wanted, or else times 1 / (1 + exp(m))."""
    out = np.empty((len(f) + register_lanes(f), 1))
    for i in range(len(f)):
        out[i, 0] = signs[i, 0] * f[i, 0]
    for i in range(len(f), len(out)):
        out[i, 0] = 0.0
    for i in range(0, len(f), register_lanes(f)):
        m = load(out, i)
        small = exp2(maximum(m, 0 - m) * -_LOG2_E)
        if values:
            z, series = small / (2 + small), full(m, 0)
            for coefficient in _ATANH:
                series = fma(series, z * z, coefficient)
            store(out, i, fma(series, z, maximum(0 - m, 0)))
        else:
            store(out, i, where(m > 0, small, 1) / (1 + small))
    for i in range(len(f)):
        out[i, 0] *= factors[i, 0]
    return out[: len(f)]


class LogisticLoss(Loss):
    """weights * log(1 + exp(-signs f))."""

    def __init__(self, signs: Array, weights: Array) -> None:
        self._signs, self.weights = signs[:, None], weights[:, None]
        self._bounds = self._signs * self.weights
        self._inverse = self._signs / np.maximum(self.weights, 1e-300)  # beta to the wrong chance

    def take_rows(self, rows: Array) -> "LogisticLoss":
        return LogisticLoss(self._signs[rows, 0], self.weights[rows, 0])

    def margins(self, f: Array) -> Array:
        return np.asarray(self._signs * f)

    def value(self, f: Array) -> float:
        return float(_logistic(self._signs, self.weights, f, True).sum())

    def beta(self, f: Array) -> Array:
        return _logistic(self._signs, self._bounds, f, False)

    def curvature(self, beta: Array) -> Curvature:
        return Curvature(np.abs(beta * (1 - beta * self._inverse)))

    def dual_value(self, beta: Array) -> float:
        chance = np.clip(beta * self._inverse, 1e-300, 1 - 1e-16)
        return -float(
            np.vdot(self.weights, chance * np.log(chance) + (1 - chance) * np.log1p(-chance))
        )

    def clipped(self, beta: Array) -> Array:
        return np.asarray(self._bounds * np.clip(beta * self._inverse, 0, 1))


class SimplexLoss(Loss):
    """A loss of one score for each class, whose beta is weights * (1 at the label - chances)."""

    def __init__(self, labels: Array, classes: int, weights: Array) -> None:
        self._own, self.outputs = (np.arange(len(labels)), labels), classes
        self.labels, self.weights = labels, weights[:, None]
        self._inverse = 1 / np.maximum(self.weights, 1e-300)

    def take_rows(self, rows: Array) -> Self:
        return type(self)(self.labels[rows], self.outputs, self.weights[rows, 0])

    def _from_wrong_chances(self, chances: Array) -> Array:
        # The own class's entry is summed from the others, so it stays exact when it is tiny.
        chances[self._own] = -chances.sum(axis=1)
        return np.asarray(-self.weights * chances)

    def clipped(self, beta: Array) -> Array:
        chances = np.maximum(-beta * self._inverse, 0)
        chances[self._own] = 0
        return self._from_wrong_chances(chances / np.maximum(chances.sum(axis=1), 1)[:, None])

    def flows(self, beta: Array) -> Array:
        return np.array([np.bincount(self.labels, column, self.outputs) for column in beta.T])

    def shrunk(self, beta: Array, flows: Array) -> Array:
        """Each class's rows shrink by one factor: a stationary vector of the classes' flows."""
        flows = flows / (np.abs(flows).max(axis=1, keepdims=True) + 1e-300)
        flows[-1] = 0  # the rows sum to zero, so the last says nothing new
        factors = np.abs(1 - np.linalg.lstsq(flows, flows.sum(axis=1))[0])
        return np.asarray(beta * (factors / factors.max()).take(self.labels)[:, None])


class Softmax(SimplexLoss):
    """weights * (log(sum of exp(f)) - f[label])."""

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


def log_loss(labels: Array, classes: int, weights: Array) -> Loss:
    """Cross-entropy: one score for two classes, or else one for each."""
    return (
        LogisticLoss(2.0 * labels - 1, weights)
        if classes == 2
        else Softmax(labels, classes, weights)
    )
