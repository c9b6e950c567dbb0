"""Kernels that fall exponentially with a distance, and a vectorised exponential for them."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from widemargin.kernels.terms import Term
from widemargin.native.jit import helper, inlined
from widemargin.native.memory import Array
from widemargin.native.simd import Lanes, fma, full, is_single, maximum, scale_by_low_bits, where

LOG2_E = math.log2(math.e)
# Near-minimax polynomials for 2**r on [-1/2, 1/2], highest power first, with p(0) = 1 exactly.
_EXP2_SINGLE = (
    0.000154531629,
    0.00133908634,
    0.00961808256,
    0.0555035711,
    0.240226508,
    0.693147188,
    1.0,
)
_EXP2_DOUBLE = (
    4.4549605981865186e-10,
    7.072585949269223e-09,
    1.0178062445845774e-07,
    1.321544258792169e-06,
    1.525273382983612e-05,
    0.0001540353044173605,
    0.0013333558146416936,
    0.009618129107606888,
    0.0555041086648216,
    0.24022650695910097,
    0.6931471805599453,
    1.0,
)


class Exponential(Term):
    """exp(-gamma * distance). A distance is a sum over features, so this is a product over them."""

    parameters: ClassVar[tuple[str, ...]] = ("gamma",)
    is_product: ClassVar[bool] = True
    gamma_octaves: ClassVar[tuple[int, ...]] = (-6, -4, -2, 0, 2, 4)

    def profile(self, xp: Any, s: Any) -> Any:
        return xp.exp(-s)

    def slope(self, s: Callable[[], Array], values: Array) -> Array:
        return -values

    def error(self, size: Array, growth: Array) -> Array:
        return np.asarray(2 + growth * size)


@inlined
def _exp2_of_product(x: Lanes, factor: float) -> Lanes:
    # Adding this constant rounds to an integer, which is left in the lowest bits.
    shifter = 1.5 * 2.0**23 if is_single(x) else 1.5 * 2.0**52
    shifted = fma(x, factor, shifter)
    r = fma(x, factor, shifter - shifted)
    if is_single(x):
        power = full(x, _EXP2_SINGLE[0])
        for coefficient in _EXP2_SINGLE[1:]:
            power = fma(power, r, coefficient)
    else:  # odd and even powers side by side, as one long chain keeps the processor waiting
        square, odd, even = r * r, full(x, _EXP2_DOUBLE[0]), full(x, _EXP2_DOUBLE[1])
        for k in range(2, 10, 2):
            odd, even = fma(odd, square, _EXP2_DOUBLE[k]), fma(even, square, _EXP2_DOUBLE[k + 1])
        power = fma(fma(fma(odd, r, even), r, _EXP2_DOUBLE[10]), r, _EXP2_DOUBLE[11])
    is_normal = shifted > shifter - (80 if is_single(x) else 900)
    return where(is_normal, scale_by_low_bits(power, shifted), 0)


@helper
def exp2(t: Lanes) -> Lanes:
    """2**t for t <= 0, to rounding. Results near the denormals, and those of NaN, are 0."""
    return _exp2_of_product(t, 1.0)


@helper
def exponential(distance: Lanes, gamma: float) -> Lanes:
    zero = 0 * gamma  # with a constant, LLVM makes two instructions of the maximum
    return _exp2_of_product(maximum(full(distance, zero), distance), -gamma * LOG2_E)
