"""The kernel functions: each is a scalar profile of a dot product or a squared distance."""

import math
from typing import NamedTuple

from widemargin.compute.jit import helper
from widemargin.compute.simd import Lanes, fma, full, is_single, maximum, scale_by_low_bits, where

# DISTANCE is no kernel: it is the |x - z|**2 of which every RBF kernel is a profile.
LINEAR, POLY, RBF, SIGMOID, DISTANCE = range(5)
KINDS = {"linear": LINEAR, "poly": POLY, "rbf": RBF, "sigmoid": SIGMOID}

_LOG2_E = math.log2(math.e)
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


class Kernel(NamedTuple):
    """k(x, z) for each kind.

    linear   x.z
    poly     (gamma x.z + coef0) ** degree
    rbf      exp(-gamma |x - z|**2)
    sigmoid  tanh(gamma x.z + coef0)
    """

    kind: int
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 1

    @property
    def is_definite(self) -> bool:
        """Whether every matrix of this kernel is positive semi-definite."""
        if self.kind == POLY:
            return self.coef0 >= 0 or self.degree <= 1  # a constant shift changes no dual
        return self.kind != SIGMOID


@helper
def exp2(t: Lanes) -> Lanes:
    """2**t for t <= 0, to rounding. Results near the denormals, and those of NaN, are 0."""
    # Adding this constant rounds t to an integer, which is left in the lowest bits.
    shifter = 1.5 * 2.0**23 if is_single(t) else 1.5 * 2.0**52
    shifted = t + shifter
    r = t - (shifted - shifter)
    power = full(t, _EXP2_SINGLE[0] if is_single(t) else _EXP2_DOUBLE[0])
    if is_single(t):
        for coefficient in _EXP2_SINGLE[1:]:
            power = fma(power, r, coefficient)
    else:
        for coefficient in _EXP2_DOUBLE[1:]:
            power = fma(power, r, coefficient)
    return where(t > (-80 if is_single(t) else -900), scale_by_low_bits(power, shifted), 0)


@helper
def gaussian(squared_distance: Lanes, gamma: float) -> Lanes:
    return exp2(maximum(full(squared_distance, 0), squared_distance) * (-gamma * _LOG2_E))


@helper
def polynomial(dot: Lanes, gamma: float, coef0: float, degree: int) -> Lanes:
    base, result = fma(dot, gamma, coef0), full(dot, 1)
    while degree:
        if degree & 1:
            result = result * base
        base, degree = base * base, degree >> 1
    return result


@helper
def sigmoid(dot: Lanes, gamma: float, coef0: float) -> Lanes:
    x = fma(dot, gamma, coef0)
    decay = exp2(maximum(x, 0 - x) * (-2 * _LOG2_E))
    size = (1 - decay) / (1 + decay)
    return where(x > 0, size, 0 - size)
