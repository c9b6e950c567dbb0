"""The one linear problem, and the lower bound that certifies a solution."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin.backends.design import Design
from widemargin.base.partitioned import total
from widemargin.native.memory import Array
from widemargin.native.once import cached_property
from widemargin.solvers.losses.base import Loss

# An entry of A'beta is known only to this share of the sizes of its terms.
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Penalty:
    """l2 |w|**2 / 2 + l1 |w|_1, perhaps with w >= 0. The intercept, W's last row, is free."""

    l2: float = 0.0
    l1: float = 0.0
    positive: bool = False

    @property
    def has_kinks(self) -> bool:
        return self.l1 > 0 or self.positive

    def value(self, W: Array) -> float:
        w = W[:-1]
        return float(self.l2 * np.vdot(w, w) / 2 + (self.l1 and self.l1 * np.abs(w).sum()))

    def shrunk(self, values: Array, amount: Array | float) -> Array:
        """The proximal map of the kink: `values` moved towards zero by l1 times `amount`."""
        rising = np.maximum(values - self.l1 * amount, 0)
        return np.asarray(
            rising if self.positive else rising + np.minimum(values + self.l1 * amount, 0)
        )

    def steepest(self, W: Array, gradient: Array) -> Array:
        """The smallest subgradient, given the gradient of the smooth part."""
        if not self.has_kinks:
            return gradient
        out = np.where(W == 0, -self.shrunk(-gradient, 1.0), gradient + self.l1 * np.sign(W))
        out[-1] = gradient[-1]
        return out


@dataclass(frozen=True)
class LinearProblem:
    """minimise loss(A W) + penalty(W)."""

    design: Design
    loss: Loss
    penalty: Penalty

    @cached_property
    def column_sizes(self) -> Array:
        return np.sqrt(self.design.transposed_times(self.loss.weights, squared=True))

    def primal(self, W: Array, f: Array) -> float:
        return self.loss.value(f) + self.penalty.value(W)

    def _sums(self, beta: Array) -> tuple[tuple[Array, float, float], Array | None]:
        """`_dual_sums`; and where a pass is dear, all else that `dual` may need of one."""
        if not self.design.latency:
            return _dual_sums(self.design, self.loss, beta), None
        sums, squares, sizes = total(_all_sums, self.design, self.loss, beta)
        vars(self)["column_sizes"] = np.sqrt(sizes)
        return sums, squares

    def dual(self, W: Array, beta: Array) -> tuple[float, float]:
        """A lower bound on the optimum from any beta, and how far it is from explaining W.

        The bound is dual_value(beta) - |A'beta shrunk by l1|**2 / (2 l2), once beta is feasible.
        Without l2, beta is scaled until nothing is left after shrinking.
        """
        loss, penalty = self.loss, self.penalty
        beta = loss.clipped(beta)
        beta = loss.balanced(beta) if self.design.intercept else beta
        (pull, squared_size, value), squares = self._sums(beta)
        sizes = self.column_sizes * math.sqrt(squared_size)
        unexplained = penalty.steepest(W, penalty.l2 * W - pull)[:-1]
        violation = float((np.abs(unexplained) / (sizes[:-1] + 1e-300)).max(initial=0))
        if not penalty.l2 or np.vdot(sizes, sizes) * _ROUNDING**2 > 1e-15 * penalty.l2:
            # Those sizes are generous: a huge entry counts only as far as its own beta does.
            if squares is None:
                squares = self.design.transposed_times(beta * beta, squared=True)
            slack = _ROUNDING * np.sqrt(self.design.height * squares)
            pull += np.clip(penalty.l2 * W - pull, -slack, slack)
        pull = pull[:-1]
        excess = penalty.shrunk(pull, 1.0) if penalty.has_kinks else pull
        if penalty.l2 > 0:
            value -= float(np.vdot(excess, excess)) / (2 * penalty.l2)
        elif worst := np.abs(excess).max(initial=0):
            value = loss.dual_value(beta * (penalty.l1 / (penalty.l1 + worst)))
        return max(float(value), 0.0), min(violation, 1.0)


def _dual_sums(design: Design, loss: Loss, beta: Array) -> tuple[Array, float, float]:
    return design.transposed_times(beta), loss.squared_size(beta), loss.dual_value(beta)


def _all_sums(design: Design, loss: Loss, beta: Array) -> tuple[Any, Array, Array]:
    squares, sizes = (design.transposed_times(v, squared=True) for v in (beta * beta, loss.weights))
    return _dual_sums(design, loss, beta), squares, sizes
