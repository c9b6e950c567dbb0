"""A loss with kinks as a series of smooth ones: the proximal method of multipliers.

Each is the augmented Lagrangian at the last one's beta, which rounds the kinks over some width.
A narrow kink brings beta to the optimum in few rounds, but makes Newton's steps short.
"""

import numpy as np

from widemargin.base.partitioned import kept, total
from widemargin.native.memory import Array
from widemargin.solvers.losses.base import Loss

_NARROWING, _WIDENING = 4.0, 16.0
_SHORT_STEP, _SHORT_STEPS = 0.25, 4  # so many such steps in a round are a crawl
_MOST_WIDENINGS = 12


def _value_and_slack(loss: Loss, f: Array, beta: Array) -> tuple[float, float]:
    value = loss.value(f)
    return value, value + float(np.vdot(beta, f)) - loss.dual_value(beta)


class Smoothing:
    """`loss` is the one to minimise now. A smooth loss is left as it is unless Newton crawls."""

    def __init__(self, loss: Loss, f: Array, beta: Array | None) -> None:
        self.loss = self._true = loss
        self._anchor = loss.zeros() if beta is None else beta
        self._width = self._last_move = self._finest = 0.0
        self._short_steps = self._widenings = 0
        if loss.has_kinks:
            typical = max(loss.value(f), 1e-6 * loss.value(loss.zeros())) / loss.total_weight or 1.0
            self._width, self._finest = 2 * typical, 1e-9 * typical
            self.loss = loss.smoothed(self._anchor, self._width)

    def measure(self, f: Array, beta: Array) -> tuple[float, float]:
        """The true loss's value, and the part of the gap that would be left at the minimum."""
        if self.loss is self._true:
            return self._true.value(f), 0.0
        value, slack = total(_value_and_slack, self._true, f, beta)
        return value, max(slack, 0.0)

    def advance(self, beta: Array, length: float, decrease: float, slack: float) -> bool:
        """Hear of a Newton step, and move on to the next loss if that is due. Says if it did."""
        true = self._true
        if not true.is_tube:
            return False
        self._short_steps += length < _SHORT_STEP
        near = slack and decrease <= 0.3 * slack
        move = self._width * true.squared_size(beta - self._anchor) if near else 0.0
        if near and decrease <= 0.1 * move:
            if move > self._last_move / 30 and self._width > self._finest:
                self._width /= _NARROWING
            self._anchor, self._last_move = kept(beta), move
        elif self._short_steps >= _SHORT_STEPS and self._widenings < _MOST_WIDENINGS:
            self._width = _WIDENING * (self._width + (not true.has_kinks))
            self._widenings += 1
        else:
            return False
        self.loss, self._short_steps = true.smoothed(self._anchor, self._width), 0
        return True
