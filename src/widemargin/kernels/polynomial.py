"""The polynomial kernel."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from widemargin.kernels.terms import DOT, Term
from widemargin.native.jit import helper
from widemargin.native.memory import Array
from widemargin.native.simd import Lanes, fma, full


class Polynomial(Term):
    name = "poly"
    formula = "(gamma x.z + coef0)**degree"
    inner = DOT
    parameters = ("gamma", "coef0", "degree")

    @property
    def is_definite(self) -> bool:
        return self.coef0 >= 0 or self.degree <= 1

    @property
    def has_norm(self) -> bool:
        return self.coef0 >= 0

    @property
    def polynomial_degree(self) -> int:
        return self.degree

    def profile(self, xp: Any, s: Any) -> Any:
        return _power(s + self.coef0, self.degree)

    def slope(self, s: Callable[[], Array], values: Array) -> Array:
        return np.asarray(self.degree * _power(s() + self.coef0, self.degree - 1))

    def error(self, size: Array, growth: Array) -> Array:
        return np.asarray((1 + self.degree * growth) * (size + abs(self.coef0)) ** self.degree)

    def decades(self, size: float) -> float:
        return self.degree * math.log10(size + abs(self.coef0) + 1e-300)


def _power(base: Any, degree: int) -> Any:
    """By squaring, which is many times quicker than NumPy's power."""
    if degree <= 1:
        return base if degree == 1 else base * 0.0 + 1.0
    result = _power(base * base, degree // 2)
    return result * base if degree % 2 else result


@helper
def polynomial(dot: Lanes, gamma: float, coef0: float, degree: int) -> Lanes:
    base, result = fma(dot, gamma, coef0), full(dot, 1)
    while degree:
        if degree & 1:
            result = result * base
        base, degree = base * base, degree >> 1
    return result
