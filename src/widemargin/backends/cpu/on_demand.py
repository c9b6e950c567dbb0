"""A kernel matrix whose rows are computed when compiled code first needs them.

The rows of X are stored in panels, feature by feature, so that one row of K is one pass over them.
An entry comes from the same operations in the same order as in `tiles`, and has the same bits.
"""

from typing import NamedTuple

import numpy as np

from widemargin.backends.cpu.tiles import Points, needs_norms
from widemargin.kernels.registry import apply_profile
from widemargin.kernels.terms import DOT, add_difference
from widemargin.native.jit import compiled, helper, inlined
from widemargin.native.memory import Array
from widemargin.native.rows import column_at, span
from widemargin.native.simd import PANEL_BYTES, Lanes, at, fma, full, load_panel, panel_lanes, store

_NEAR_BYTES = 400_000  # features that stay in the L2 cache from one pass to the next

Four = tuple[int, int, int, int]


class OnDemand(NamedTuple):
    """Row i of the matrix is `K[slots[i]]`, once that slot is not negative."""

    K: Array  # its rows are whole pairs of panels
    slots: Array  # one more entry counts the rows in use
    diagonal: Array
    kernel: Array  # the record of its one term
    points: Points
    places: Array  # of the matrix's rows among the points
    across: Array  # for each panel, a row for each feature and then the squared norms
    in_fours: bool  # a pass waits for memory, so it may as well compute four rows


@compiled
def open_matrix(memory: Array, kernel: Array, points: Points, places: Array) -> OnDemand:
    """With no rows yet. It holds as many as the `memory` has room for: see `entries_for`."""
    rows, size, lanes = points.rows, len(places), panel_lanes(memory)
    width, depth = -(-size // (2 * lanes)) * 2 * lanes, rows.width + 1
    across, diagonal = memory[: depth * width], memory[depth * width : (depth + 1) * width]
    for k in range((depth + 1) * width):
        memory[k] = 0
    slots = np.zeros(size + 1, np.int64)
    for i, place in enumerate(places):
        (start, stop), first = span(rows, place), i // lanes * depth * lanes + i % lanes
        for entry in range(start, stop):
            across[first + column_at(rows, entry, start) * lanes] = at(rows.values, entry)
        across[first + rows.width * lanes], slots[i] = points.norms[place], -1
        diagonal[i] = points.norms[place] * (kernel[0].inner == DOT)
    apply_profile(kernel[0], diagonal, width)
    height = min(size, len(memory) // width - depth - 1)
    K = memory[(depth + 1) * width : (depth + 1 + height) * width].reshape(height, width)
    is_plain = len(rows.starts) == 0 and not points.by_differences
    in_fours = is_plain and across.size * across.itemsize > _NEAR_BYTES
    return OnDemand(K, slots, diagonal, kernel, points, places, across, in_fours)


def entries_for(rows: int, size: int, features: int, itemsize: int) -> int:
    """The memory in which a matrix of this size holds so many rows."""
    lanes = 2 * PANEL_BYTES // itemsize
    return (rows + features + 2) * -(-size // lanes) * lanes


@inlined
def _put(matrix: OnDemand, i: int, first: int, total: Lanes, with_norms: bool) -> None:
    """Store a panel of row i's sums, as its profile takes them."""
    points, lanes = matrix.points, panel_lanes(matrix.K)
    if with_norms:
        norms = load_panel(matrix.across, (first + lanes) * (points.rows.width + 1) - lanes)
        total = fma(total, -2, norms + at(points.norms, at(matrix.places, i)))
    store(matrix.K, at(matrix.slots, i) * matrix.K.shape[1] + first, total)


@helper
def _one_row(matrix: OnDemand, i: int, with_norms: bool, columns: tuple[int, int]) -> None:
    rows, across, lanes = matrix.points.rows, matrix.across, panel_lanes(matrix.K)
    (start, stop), inner = span(rows, matrix.places[i]), matrix.kernel[0].inner
    for first in range(columns[0], columns[1], 2 * lanes):  # two sums hide each other's latency
        left, right = first * (rows.width + 1), (first + lanes) * (rows.width + 1)
        a = b = full(load_panel(across, 0), 0)
        if matrix.points.by_differences:
            for k in range(rows.width):
                x = at(rows.values, start + k)
                a = add_difference(load_panel(across, left + k * lanes) - x, a, inner)
                b = add_difference(load_panel(across, right + k * lanes) - x, b, inner)
        elif len(rows.starts) == 0:
            for k in range(rows.width):
                a = fma(load_panel(across, left + k * lanes), at(rows.values, start + k), a)
                b = fma(load_panel(across, right + k * lanes), at(rows.values, start + k), b)
        else:
            for entry in range(start, stop):
                x, k = at(rows.values, entry), at(rows.columns, entry)
                a = fma(load_panel(across, left + k * lanes), x, a)
                b = fma(load_panel(across, right + k * lanes), x, b)
        _put(matrix, i, first, a, with_norms)
        _put(matrix, i, first + lanes, b, with_norms)


@helper
def _four_rows(matrix: OnDemand, wanted: Four, with_norms: bool, columns: tuple[int, int]) -> None:
    x, depth, lanes = matrix.points.rows.values, matrix.points.rows.width, panel_lanes(matrix.K)
    a, b = matrix.places[wanted[0]] * depth, matrix.places[wanted[1]] * depth
    c, d = matrix.places[wanted[2]] * depth, matrix.places[wanted[3]] * depth
    for first in range(columns[0], columns[1], lanes):
        sa = sb = sc = sd = full(load_panel(matrix.across, 0), 0)
        for k in range(depth):
            z = load_panel(matrix.across, first * (depth + 1) + k * lanes)
            sa, sb = fma(z, at(x, a + k), sa), fma(z, at(x, b + k), sb)
            sc, sd = fma(z, at(x, c + k), sc), fma(z, at(x, d + k), sd)
        _put(matrix, wanted[0], first, sa, with_norms)
        _put(matrix, wanted[1], first, sb, with_norms)
        _put(matrix, wanted[2], first, sc, with_norms)
        _put(matrix, wanted[3], first, sd, with_norms)


@helper
def place_rows(matrix: OnDemand, wanted: Four) -> int:
    """Give slots to those of four rows that lack one, as far as there is room. Returns how many."""
    slots, size = matrix.slots, len(matrix.places)
    used = slots[size]
    for k in range(4 if used + 4 <= len(matrix.K) else min(1, len(matrix.K) - used)):
        if slots[wanted[k]] < 0:
            slots[wanted[k]], slots[size] = slots[size], slots[size] + 1
    return int(slots[size] - used)


@helper
def compute_rows(matrix: OnDemand, wanted: Four, count: int, columns: tuple[int, int]) -> None:
    """The `count` rows that have just been placed, between columns at whole pairs of panels."""
    with_norms, (first, stop) = needs_norms(matrix.kernel, matrix.points), columns
    if count > 1:
        _four_rows(matrix, wanted, with_norms, columns)
    else:
        _one_row(matrix, wanted[0], with_norms, columns)
    for slot in range(matrix.slots[-1] - count, matrix.slots[-1]):
        apply_profile(matrix.kernel[0], matrix.K[slot, first:], stop - first)


@inlined
def slot_of(matrix: OnDemand | None, i: int) -> int:
    """Where row i is, or -1 if it is missing. Without a `matrix`, all rows are in place."""
    if matrix is None:  # decided when compiling
        return i
    return int(matrix.slots[i])


@inlined
def diagonal_of(K: Array, matrix: OnDemand | None, i: int) -> float:
    if matrix is None:
        return float(K[i, i])
    return float(matrix.diagonal[i])
