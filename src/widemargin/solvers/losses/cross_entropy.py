"""The losses of logistic regression."""

import math
from typing import Self

import numpy as np
import scipy

from widemargin.kernels.exponential import exponential
from widemargin.native.jit import compiled, inlined
from widemargin.native.memory import Array
from widemargin.native.simd import (
    BAND_BYTES,
    Lanes,
    absolute,
    band_zeros,
    fma,
    full,
    load_like,
    maximum,
    store,
    where,
)
from widemargin.solvers.losses.base import Curvature, Loss

_BAND = BAND_BYTES // 8
_ATANH = tuple(2 / k for k in range(33, 0, -2))  # log(1 + x) = 2 atanh(x / (2 + x)), as a series


@inlined
def _band(values: Array, start: int) -> Lanes:
    """Several registers at once hide the latency of a long series."""
    return load_like(values, start, band_zeros(values))


@inlined
def _log1p(x: Lanes) -> Lanes:
    """For x from 0 to 1."""
    z, series = x / (2 + x), full(x, 0)
    for coefficient in _ATANH:
        series = fma(series, z * z, coefficient)
    return series * z


@compiled
def _logistic(signs: Array, factors: Array, f: Array, values: bool) -> Array:
    """factors times log(1 + exp(-m)) if values are wanted, or else times 1 / (1 + exp(m))."""
    out = np.empty(len(f) + _BAND)
    out[len(f) :] = 0.0
    for i in range(len(f)):
        out[i] = signs[i, 0] * f[i, 0]
    for i in range(0, len(f), _BAND):
        m = _band(out, i)
        small = exponential(absolute(m), 1.0)
        if values:
            store(out, i, _log1p(small) + maximum(0 - m, 0))
        else:
            store(out, i, where(m > 0, small, 1) / (1 + small))
    for i in range(len(f)):
        out[i] *= factors[i, 0]
    return out[: len(f)].reshape(-1, 1)


@compiled
def _binary_entropy(chances: Array) -> Array:
    out, logs = np.zeros(len(chances) + _BAND), np.zeros(_BAND)
    for i in range(len(chances)):
        out[i] = max(min(chances[i, 0], 1 - chances[i, 0]), 1e-300)  # the lesser chance
    for i in range(0, len(chances), _BAND):
        for k in range(_BAND):
            logs[k] = math.log(out[i + k])
        less = _band(out, i)
        store(out, i, (1 - less) * _log1p(less / (1 - less)) - less * _band(logs, 0))
    return out[: len(chances)]


@compiled
def _softmax(f: Array, labels: Array, weights: Array, values: bool) -> Array:
    """beta or, if values are wanted, each row's loss in its first column."""
    count, tops = f.shape[1], np.empty(len(f))
    odds = np.empty(f.size + _BAND)
    odds[f.size :] = 0.0
    out = odds[: f.size].reshape(f.shape)
    for i in range(len(f)):
        top = f[i, 0]
        for k in range(count):
            top = max(top, f[i, k])
        for k in range(count):
            out[i, k] = min(top - f[i, k], 600.0)
        tops[i] = top
    for i in range(0, f.size, _BAND):
        store(odds, i, exponential(_band(odds, i), 1.0))
    for i, label in enumerate(labels):
        # The own class's entry is summed from the others, so it stays exact when it is tiny.
        own, out[i, label], others = out[i, label], 0.0, 0.0
        for k in range(count):
            others += out[i, k]
        if values:
            out[i, 0] = weights[i, 0] * (tops[i] - f[i, label] + math.log1p(others + (own - 1)))
        else:
            out[i, label], factor = -others, -weights[i, 0] / (others + own)
            for k in range(count):
                out[i, k] *= factor
    return out


class LogisticLoss(Loss):
    """weights * log(1 + exp(-signs f))."""

    def __init__(self, signs: Array, weights: Array) -> None:
        self._signs, self.weights = signs[:, None], weights[:, None]
        self.bounds = self._signs * self.weights
        self._inverse = self._signs / np.maximum(self.weights, 1e-300)  # beta to the wrong chance

    def take_rows(self, rows: Array) -> "LogisticLoss":
        return LogisticLoss(self._signs[rows, 0], self.weights[rows, 0])

    def margins(self, f: Array) -> Array:
        return np.asarray(self._signs * f)

    def value(self, f: Array) -> float:
        return float(_logistic(self._signs, self.weights, f, True).sum())

    def beta(self, f: Array) -> Array:
        return _logistic(self._signs, self.bounds, f, False)

    def curvature(self, beta: Array) -> Curvature:
        return Curvature(np.abs(beta * (1 - beta * self._inverse)))

    def dual_value(self, beta: Array) -> float:
        return float(np.vdot(self.weights, _binary_entropy(beta * self._inverse)))

    def clipped(self, beta: Array) -> Array:
        return np.asarray(self.bounds * np.clip(beta * self._inverse, 0, 1))


class SimplexLoss(Loss):
    """A loss of one score for each class, whose beta is weights * (1 at the label - chances)."""

    def __init__(self, labels: Array, classes: int, weights: Array) -> None:
        self._own, self.outputs = (np.arange(len(labels)), labels), classes
        self.labels, self.weights = labels, weights[:, None]
        self._inverse = 1 / np.maximum(self.weights, 1e-300)

    def take_rows(self, rows: Array) -> Self:
        return type(self)(self.labels[rows], self.outputs, self.weights[rows, 0])

    def clipped(self, beta: Array) -> Array:
        chances = np.maximum(beta * -self._inverse, 0)
        chances[self._own] = 0
        wrong = chances @ np.ones(self.outputs)
        chances[self._own] = -wrong
        return np.asarray(chances * (-self.weights / np.maximum(wrong, 1)[:, None]))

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

    def value(self, f: Array) -> float:
        return float(_softmax(f, self.labels, self.weights, True)[:, 0].sum())

    def beta(self, f: Array) -> Array:
        return _softmax(f, self.labels, self.weights, False)

    def _chances(self, beta: Array) -> Array:
        chances: Array = beta * -self._inverse
        chances[self._own] = np.maximum(1 + chances[self._own], 0)
        return chances

    def curvature(self, beta: Array) -> Curvature:
        chances = self._chances(beta)
        return Curvature(self.weights * chances, np.sqrt(self.weights) * chances)

    def dual_value(self, beta: Array) -> float:
        return float((self.weights * scipy.special.entr(self._chances(beta))).sum())


def log_loss(labels: Array, classes: int, weights: Array) -> Loss:
    """Cross-entropy: one score for two classes, or else one for each."""
    return (
        LogisticLoss(2.0 * labels - 1, weights)
        if classes == 2
        else Softmax(labels, classes, weights)
    )
