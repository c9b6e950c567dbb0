"""Four registers at a time, so that a loop's sums do not have to wait for each other."""

from typing import TypeAlias

from widemargin.insight.shapley.differences import LANES
from widemargin.native.jit import inlined
from widemargin.native.memory import Array
from widemargin.native.simd import Lanes, at, fma, load, store

Four: TypeAlias = tuple[Lanes, Lanes, Lanes, Lanes]


@inlined
def load_four(array: Array, start: int) -> Four:
    return (
        load(array, start),
        load(array, start + LANES),
        load(array, start + 2 * LANES),
        load(array, start + 3 * LANES),
    )


@inlined
def store_four(array: Array, start: int, four: Four) -> None:
    for k in range(4):
        store(array, start + k * LANES, four[k])


@inlined
def plus(sums: Four, four: Four, factor: Lanes) -> Four:
    return (
        fma(four[0], factor, sums[0]),
        fma(four[1], factor, sums[1]),
        fma(four[2], factor, sums[2]),
        fma(four[3], factor, sums[3]),
    )


@inlined
def dot(a: Four, b: Four) -> Lanes:
    return fma(a[0], b[0], fma(a[1], b[1], fma(a[2], b[2], a[3] * b[3])))


@inlined
def four_at(array: Array, start: int) -> Four:
    """Four scalars."""
    return at(array, start), at(array, start + 1), at(array, start + 2), at(array, start + 3)


@inlined
def times(a: Four, b: Four) -> Four:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2], a[3] * b[3]
