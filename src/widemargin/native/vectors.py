"""Vector arithmetic on the first entries of arrays of float64, for compiled code."""

import numpy as np

from widemargin.native.jit import inlined
from widemargin.native.memory import Array
from widemargin.native.simd import fma, load, register_lanes, store, total, zeros


@inlined
def dot(a: Array, b: Array, count: int) -> float:
    step = register_lanes(a)
    most, whole = count - count % (4 * step), count - count % step
    first = second = third = fourth = zeros(a)
    for k in range(0, most, 4 * step):  # four sums hide each other's latency
        first = fma(load(a, k), load(b, k), first)
        second = fma(load(a, k + step), load(b, k + step), second)
        third = fma(load(a, k + 2 * step), load(b, k + 2 * step), third)
        fourth = fma(load(a, k + 3 * step), load(b, k + 3 * step), fourth)
    for k in range(most, whole, step):
        first = fma(load(a, k), load(b, k), first)
    value: float = total((first + second) + (third + fourth))
    for k in range(whole, count):
        value += a[np.uint64(k)] * b[np.uint64(k)]
    return value


@inlined
def add_multiple(a: Array, factor: float, count: int, out: Array) -> None:
    """out += factor * a."""
    step = register_lanes(a)
    whole = count - count % step
    for k in range(0, whole, step):
        store(out, k, fma(load(a, k), factor, load(out, k)))
    for k in range(whole, count):
        out[np.uint64(k)] += factor * a[np.uint64(k)]
