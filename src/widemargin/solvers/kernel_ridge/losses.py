"""The losses. Scores F have a column for each output, and beta is minus the loss's gradient."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np
from scipy.special import expit, logit, xlog1py, xlogy

from widemargin.native.memory import Array


class SmoothLoss(ABC):
    """A weighted sum over rows, whose curvature in a row is the same for every output."""

    is_quadratic: ClassVar[bool] = False

    def __init__(self, Y: Array, weights: Array) -> None:
        self.Y, self.weights = Y, weights.reshape(-1, 1)

    def take(self, rows: Array | slice) -> Self:
        return type(self)(self.Y[rows], self.weights[rows])

    def totals(self) -> Array:
        """The weighted sum of each target, and then of the weights."""
        return np.append(self.weights.T @ self.Y, self.weights.sum())

    @staticmethod
    @abstractmethod
    def constant(totals: Array) -> Array:
        """The best scores that are the same for all rows."""

    @abstractmethod
    def value(self, F: Array) -> float: ...

    @abstractmethod
    def beta(self, F: Array) -> Array: ...

    @abstractmethod
    def curvature(self, F: Array) -> Array:
        """As one column."""

    @abstractmethod
    def feasible(self, beta: Array, *, balanced: bool) -> Array:
        """A dual point near one that already sums to zero, if it is to be `balanced`."""

    @abstractmethod
    def gap(self, F: Array, beta: Array) -> float:
        """loss(F) + conjugate(-beta) + beta . F, which is zero at the loss's own beta."""


class SquaredLoss(SmoothLoss):
    """weights * |Y - F|**2 / 2."""

    is_quadratic = True

    @staticmethod
    def constant(totals: Array) -> Array:
        return np.asarray(totals[:-1] / totals[-1])

    def value(self, F: Array) -> float:
        return float((self.weights * np.square(self.Y - F)).sum() / 2)

    def beta(self, F: Array) -> Array:
        return np.asarray(self.weights * (self.Y - F))

    def curvature(self, F: Array) -> Array:
        return self.weights

    def feasible(self, beta: Array, *, balanced: bool) -> Array:
        return beta

    def gap(self, F: Array, beta: Array) -> float:
        return self.value(F + beta / self.weights)


class LogLoss(SmoothLoss):
    """weights * log(1 + exp(-Y F)), for one column of -1 and 1."""

    @staticmethod
    def constant(totals: Array) -> Array:
        return np.asarray(logit((1 + totals[:-1] / totals[-1]) / 2))

    def value(self, F: Array) -> float:
        return float(np.vdot(self.weights, np.logaddexp(0, -self.Y * F)))

    def beta(self, F: Array) -> Array:
        return np.asarray(self.weights * self.Y * expit(-self.Y * F))

    def curvature(self, F: Array) -> Array:
        return np.asarray(self.weights * expit(F) * expit(-F))

    def feasible(self, beta: Array, *, balanced: bool) -> Array:
        sizes = np.clip(self.Y * beta, 0, self.weights)
        if balanced:  # the heavier class gives way
            sums = np.array([sizes[self.Y < 0].sum(), sizes[self.Y > 0].sum()]) + 1e-300
            sizes *= (sums.min() / sums)[(self.Y > 0).astype(np.intp)]
        return np.asarray(self.Y * sizes)

    def gap(self, F: Array, beta: Array) -> float:
        wrong, margins = np.clip(self.Y * beta / self.weights, 0, 1), self.Y * F
        divergence = xlogy(wrong, wrong) + wrong * np.logaddexp(0, margins)
        divergence += xlog1py(1 - wrong, -wrong) + (1 - wrong) * np.logaddexp(0, -margins)
        return max(float(np.vdot(self.weights, divergence)), 0.0)
