"""The sigmoid kernel, which is indefinite."""

from collections.abc import Callable
from typing import Any

import numpy as np

from widemargin.kernels.exponential import LOG2_E, exp2
from widemargin.kernels.terms import DOT, Term
from widemargin.native.jit import helper
from widemargin.native.memory import Array
from widemargin.native.simd import Lanes, absolute, fma, where


class Sigmoid(Term):
    name = "sigmoid"
    formula = "tanh(gamma x.z + coef0)"
    inner = DOT
    parameters = ("gamma", "coef0")
    gamma_octaves = (-4, -2, 0)

    @property
    def is_definite(self) -> bool:
        return False

    def profile(self, xp: Any, s: Any) -> Any:
        return xp.tanh(s + self.coef0)

    def slope(self, s: Callable[[], Array], values: Array) -> Array:
        return np.asarray(1 - values * values)

    def error(self, size: Array, growth: Array) -> Array:
        return np.asarray(3 + growth * (size + abs(self.coef0)))


@helper
def sigmoid(dot: Lanes, gamma: float, coef0: float) -> Lanes:
    x = fma(dot, gamma, coef0)
    decay = exp2(absolute(x) * (-2 * LOG2_E))
    size = (1 - decay) / (1 + decay)
    return where(x > 0, size, 0 - size)
