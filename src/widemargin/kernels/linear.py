"""The linear kernel."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from widemargin.kernels.terms import DOT, Term
from widemargin.native.memory import Array


class Linear(Term):
    name = "linear"
    formula = "x.z"
    inner = DOT
    parameters = ()

    @property
    def polynomial_degree(self) -> int:
        return 1

    def profile(self, xp: Any, s: Any) -> Any:
        return s

    def slope(self, s: Callable[[], Array], values: Array) -> Array:
        return np.ones_like(values)

    def error(self, size: Array, growth: Array) -> Array:
        return np.asarray(growth * size)

    def decades(self, size: float) -> float:
        return math.log10(size + 1e-300)
