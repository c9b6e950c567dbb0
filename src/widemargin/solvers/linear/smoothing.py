"""A loss with kinks as a series of smooth ones: the proximal method of multipliers.

Each is the augmented Lagrangian at the last one's beta, which rounds the kinks over some width.
A narrow kink brings beta to the optimum in few rounds, but makes Newton's steps short.
"""

import numpy as np

from widemargin.compute.memory import Array
from widemargin.solvers.linear.losses import Loss, Tube

_NARROWING, _WIDENING = 4.0, 16.0
_SHORT_STEP, _SHORT_STEPS = 0.25, 4  # so many such steps in a round are a crawl
_MOST_WIDENINGS = 12


class Smoothing:
    """`loss` is the one to minimise now. A smooth loss is left as it is unless Newton crawls."""

    def __init__(self, loss: Loss, f: Array, beta: Array | None) -> None:
        self.loss = self._true = loss
        self._anchor = np.zeros_like(f) if beta is None else beta
        self._width = self._last_move = self._finest = 0.0
        self._short_steps = self._widenings = 0
        if isinstance(loss, Tube) and loss.stiffness is None:
            typical = max(loss.value(f), 1e-6 * loss.value(0 * f)) / loss.weights.sum() or 1.0
            self._width, self._finest = 2 * typical, 1e-9 * typical
            self.loss = loss.smoothed(self._anchor, self._width)

    def slack(self, value: float, f: Array, beta: Array) -> float:
        """The part of the gap that would be left at the minimum, given the true loss's value."""
        if self.loss is self._true:
            return 0.0
        return max(value + float(np.vdot(beta, f)) - self._true.dual_value(beta), 0.0)

    def advance(self, beta: Array, length: float, decrease: float, slack: float) -> bool:
        """Hear of a Newton step, and move on to the next loss if that is due. Says if it did."""
        true = self._true
        if not isinstance(true, Tube):
            return False
        shift = beta - self._anchor
        move = self._width * float(np.vdot(shift, shift / (true.weights + 1e-300)))
        self._short_steps += length < _SHORT_STEP
        if slack and decrease <= min(0.3 * slack, 0.1 * move):
            if move > self._last_move / 30 and self._width > self._finest:
                self._width /= _NARROWING
            self._anchor, self._last_move = beta, move
        elif self._short_steps >= _SHORT_STEPS and self._widenings < _MOST_WIDENINGS:
            self._width = _WIDENING * (self._width + (true.stiffness is not None))
            self._widenings += 1
        else:
            return False
        self.loss, self._short_steps = true.smoothed(self._anchor, self._width), 0
        return True
