"""A kernel matrix whose rows are computed when compiled code first needs them.

The rows of X are stored feature by feature, so that one row of K is one pass over them.
An entry comes from the same operations in the same order as in `tiles`, and has the same bits.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from widemargin.backends.tiles.bands import Points, needs_norms, product_factor
from widemargin.kernels.registry import apply_profile
from widemargin.kernels.terms import DOT, L1, L2, add_difference
from widemargin.native.crew import (
    JOB,
    Result,
    is_left,
    next_job,
    post,
    report_done,
    touch,
    with_crew,
)
from widemargin.native.jit import compiled, helper, inlined, keep_apart, runtime_int
from widemargin.native.memory import HUGE_PAGE, Array
from widemargin.native.rows import Rows, column_at, span
from widemargin.native.simd import (
    PANEL_BYTES,
    Lanes,
    add_pair_products,
    as_float,
    at,
    fma,
    full,
    is_single,
    load_panel,
    panel_lanes,
    panel_where,
    store,
)
from widemargin.native.threads import Team

_NEAR_BYTES = 400_000  # features that stay in the L2 cache from one pass to the next
_ASSISTANT = 600  # nanoseconds that it takes to give a thread its part of a row
_SAMPLE = 200  # rows; on most data, these are enough to show that the features are no indicators
_WHOLE_DOT = -1  # in the place of `inner`: the dot product of whole numbers

Four = tuple[int, int, int, int]
Columns = tuple[int, int]


class OnDemand(NamedTuple):
    """Row i of the matrix is `K[slots[i]]`, once that slot is not negative."""

    K: Array  # its rows are whole pairs of panels
    slots: Array  # one more entry counts the rows in use
    diagonal: Array
    kernel: Array  # the record of its one term
    points: Points
    places: Array  # of the matrix's rows among the points
    across: Array  # the features and then the squared norms: see `_strides`
    indicators: Columns  # the features that `across` holds in bytes: see `_indicators`
    in_fours: bool  # a pass waits for memory, so it may as well compute four rows
    crew: Array  # the board of the threads that share the work on a row, if there are several


@inlined
def _strides(rows: Rows, width: int, lanes: int) -> tuple[int, int]:
    """A panel that starts at column j has feature k at j * first + k * second in `across`.

    A dense row reads all the features of each panel, and a sparse row all the panels of a few.
    """
    return (1, width) if len(rows.starts) else (rows.width + 1, lanes)


@compiled
def _indicators(rows: Rows, places: Array) -> Columns:
    """A run of over half the sparse features that each have one value besides zero, if any.

    A byte is enough to mark where that value is, and four times as many of those stay in the cache.
    """
    seen, varies = np.zeros(rows.width, rows.values.dtype), np.zeros(rows.width + 1, np.bool_)
    for place in places:
        start, stop = span(rows, place)
        for entry in range(start, stop):
            k, x = np.uint64(at(rows.columns, entry)), at(rows.values, entry)
            varies[k] |= (x == 0) | ((seen[k] != 0) & (seen[k] != x))
            seen[k] = x
    varies[-1], first = True, 0
    for stop in range(rows.width + 1):
        if varies[stop] and 2 * (stop - first) > rows.width:
            return first, stop
        first = stop + 1 if varies[stop] else first
    return 0, 0


@compiled
def open_matrix(memory: Array, kernel: Array, points: Points, places: Array) -> OnDemand:
    """With no rows yet. It holds as many as the `memory` has room for: see `entries_for`."""
    rows, size, lanes = points.rows, len(places), panel_lanes(memory)
    width, depth = -(-size // (2 * lanes)) * 2 * lanes, rows.width + 1
    across, diagonal = memory[: depth * width], memory[depth * width : (depth + 1) * width]
    is_far, is_sparse = across.size * across.itemsize > _NEAR_BYTES, len(rows.starts) > 0
    may_mark = is_far and is_sparse and not points.unit and _indicators(rows, places[:_SAMPLE])[1]
    low, high = _indicators(rows, places) if may_mark else (0, 0)
    marks = across[low * width :].view(np.int8)
    for k in range(low * width + (high - low) * width // across.itemsize):
        memory[k] = 0
    for k in range(high * width, (depth + 1) * width):
        memory[np.uint64(k)] = 0
    slots, (along, down) = np.zeros(size + 1, np.int64), _strides(rows, width, lanes)
    for i, place in enumerate(places):
        (start, stop), first = span(rows, place), i // lanes * lanes * along + i % lanes
        if low == high:  # the usual case, which the other loop's test would slow by half
            for entry in range(start, stop):
                k = column_at(rows, entry, start)
                across[np.uint64(first + k * down)] = at(rows.values, entry)
        else:
            for entry in range(start, stop):
                k = at(rows.columns, entry)
                if low <= k < high:
                    marks[np.uint64(i + (k - low) * width)] = -1
                else:
                    across[np.uint64(first + k * down)] = at(rows.values, entry)
        across[first + rows.width * down], slots[i] = points.norms[place], -1
        diagonal[i] = points.norms[place] * (kernel[0].inner == DOT)
    apply_profile(kernel[0], diagonal, width)
    height = min(size, len(memory) // width - depth - 1)
    K = memory[(depth + 1) * width : (depth + 1 + height) * width].reshape(height, width)
    in_fours, crew = is_far and not is_sparse, np.empty((0, 0), np.int64)
    return OnDemand(K, slots, diagonal, kernel, points, places, across, (low, high), in_fours, crew)


def entries_for(rows: int, size: int, features: int, itemsize: int) -> int:
    """The memory in which a matrix of this size holds so many rows."""
    lanes = 2 * PANEL_BYTES // itemsize
    return (rows + features + 2) * -(-size // lanes) * lanes


@inlined
def _put(inner: int, matrix: OnDemand, i: int, first: int, total: Lanes, with_norms: bool) -> None:
    """Store a panel of row i's sums, as its profile takes them."""
    points, lanes = matrix.points, panel_lanes(matrix.K)
    total = as_float(total) if inner == _WHOLE_DOT else total
    if with_norms:
        along, down = _strides(points.rows, matrix.K.shape[1], lanes)
        norms = load_panel(matrix.across, first * along + points.rows.width * down)
        norms = norms + at(points.norms, at(matrix.places, i))
        total = fma(total, product_factor(L2, points), norms)
    elif inner == _WHOLE_DOT:
        total = total * product_factor(DOT, points)
    store(matrix.K, at(matrix.slots, i) * matrix.K.shape[1] + first, total)


@inlined
def _add(inner: int, z: Lanes, x: float, total: Lanes) -> Lanes:
    if inner == _WHOLE_DOT:
        return add_pair_products(z, x, total)
    return fma(z, x, total) if inner == DOT else add_difference(z - x, total, inner)


@inlined
def _one_row(inner: int, matrix: OnDemand, i: int, with_norms: bool, columns: Columns) -> None:
    rows, across, lanes = matrix.points.rows, matrix.across, panel_lanes(matrix.K)
    start = matrix.places[i] * rows.width
    for first in range(columns[0], columns[1], 2 * lanes):  # two sums hide each other's latency
        left, right = first * (rows.width + 1), (first + lanes) * (rows.width + 1)
        a = b = full(load_panel(across, 0), 0)
        for k in range(rows.width):
            a = _add(inner, load_panel(across, left + k * lanes), at(rows.values, start + k), a)
            b = _add(inner, load_panel(across, right + k * lanes), at(rows.values, start + k), b)
        _put(inner, matrix, i, first, a, with_norms)
        _put(inner, matrix, i, first + lanes, b, with_norms)


@inlined
def _sparse_row(inner: int, matrix: OnDemand, i: int, with_norms: bool, columns: Columns) -> None:
    rows, across, width = matrix.points.rows, matrix.across, matrix.K.shape[1]
    (start, stop), out = span(rows, matrix.places[i]), matrix.K[matrix.slots[i]]
    panels = range(columns[0], columns[1], panel_lanes(out))
    for j in panels:
        store(out, j, full(load_panel(out, 0), 0))
    (low, high), entry = matrix.indicators, start
    marks = across[low * width :].view(np.int8)
    while entry < stop:  # up to four features of one kind share each load and store of the sums
        end, is_marked = entry + 1, low <= at(rows.columns, entry) < high
        while end < min(entry + 4, stop) and (low <= at(rows.columns, end) < high) == is_marked:
            end += 1
        (a, xa), (b, xb) = _entry(rows, entry, end), _entry(rows, entry + 1, end)
        (c, xc), (d, xd) = _entry(rows, entry + 2, end), _entry(rows, entry + 3, end)
        if inner == DOT and is_marked:
            for j in panels:
                total = fma(panel_where(marks, (a - low) * width + j, xa), xa, load_panel(out, j))
                total = fma(panel_where(marks, (b - low) * width + j, xb), xb, total)
                total = fma(panel_where(marks, (c - low) * width + j, xc), xc, total)
                store(out, j, fma(panel_where(marks, (d - low) * width + j, xd), xd, total))
        else:
            for j in panels:
                total = _add(inner, load_panel(across, a * width + j), xa, load_panel(out, j))
                total = _add(inner, load_panel(across, b * width + j), xb, total)
                total = _add(inner, load_panel(across, c * width + j), xc, total)
                store(out, j, _add(inner, load_panel(across, d * width + j), xd, total))
        entry = end
    for j in panels:
        _put(inner, matrix, i, j, load_panel(out, j), with_norms)


@inlined
def _entry(rows: Rows, entry: int, stop: int) -> tuple[int, float]:
    """Its column and its value, which is zero past the end of the row."""
    if entry < stop:
        return at(rows.columns, entry), at(rows.values, entry)
    return at(rows.columns, stop - 1), rows.values.dtype.type(0)


@inlined
def _four_rows(
    inner: int, matrix: OnDemand, wanted: Four, with_norms: bool, columns: Columns
) -> None:
    x, depth, lanes = matrix.points.rows.values, matrix.points.rows.width, panel_lanes(matrix.K)
    a, b = matrix.places[wanted[0]] * depth, matrix.places[wanted[1]] * depth
    c, d = matrix.places[wanted[2]] * depth, matrix.places[wanted[3]] * depth
    for first in range(columns[0], columns[1], lanes):
        sa = sb = sc = sd = full(load_panel(matrix.across, 0), 0)
        for k in range(depth):
            z = load_panel(matrix.across, first * (depth + 1) + k * lanes)
            sa, sb = _add(inner, z, at(x, a + k), sa), _add(inner, z, at(x, b + k), sb)
            sc, sd = _add(inner, z, at(x, c + k), sc), _add(inner, z, at(x, d + k), sd)
        _put(inner, matrix, wanted[0], first, sa, with_norms)
        _put(inner, matrix, wanted[1], first, sb, with_norms)
        _put(inner, matrix, wanted[2], first, sc, with_norms)
        _put(inner, matrix, wanted[3], first, sd, with_norms)


@helper
def _sums(inner: int, matrix: OnDemand, wanted: Four, with_norms: bool, columns: Columns) -> None:
    """`inner` is a constant, for which this is compiled."""
    keep_apart()
    if inner in (DOT, _WHOLE_DOT) and len(matrix.points.rows.starts):
        for k, i in enumerate(wanted):
            if k == 0 or i != wanted[0]:
                _sparse_row(runtime_int(inner), matrix, i, with_norms, columns)
    elif max(wanted) > min(wanted):
        _four_rows(runtime_int(inner), matrix, wanted, with_norms, columns)
    else:
        _one_row(runtime_int(inner), matrix, wanted[0], with_norms, columns)


@helper
def _compute_part(matrix: OnDemand, wanted: Four, part: int) -> None:
    """One thread's share of the columns, in four rows. If fewer are wanted, the first repeats."""
    lanes, parts = 2 * panel_lanes(matrix.K), max(len(matrix.crew), 1)
    pairs, with_norms = matrix.K.shape[1] // lanes, needs_norms(matrix.kernel, matrix.points)
    first, stop = pairs * part // parts * lanes, pairs * (part + 1) // parts * lanes
    inner = matrix.kernel[0].inner if matrix.points.by_differences else DOT
    if inner == L1:
        _sums(L1, matrix, wanted, with_norms, (first, stop))
    elif inner == L2:
        _sums(L2, matrix, wanted, with_norms, (first, stop))
    elif is_single(matrix.K) and matrix.points.unit:
        _sums(_WHOLE_DOT, matrix, wanted, with_norms, (first, stop))
    else:
        _sums(DOT, matrix, wanted, with_norms, (first, stop))
    for k, i in enumerate(wanted):
        if k == 0 or i != wanted[0]:
            apply_profile(matrix.kernel[0], matrix.K[matrix.slots[i], first:], stop - first)


@compiled
def fill_rows(matrix: OnDemand, rows: Array) -> None:
    """Compute rows that have been given their slots."""
    for k in range(0, len(rows), 4):
        last, i = len(rows) - 1 - k, rows[k]
        others = rows[k + (last > 0)], rows[k + 2 * (last > 1)], rows[k + 3 * (last > 2)]
        _compute_part(matrix, (i, others[0], others[1], others[2]), runtime_int(0))


@helper
def compute_rows(matrix: OnDemand, wanted: Four) -> None:
    """Give slots to missing rows, as far as there is room, and compute them with any crew."""
    slots, size, crew, i = matrix.slots, len(matrix.places), matrix.crew, wanted[0]
    if slots[size] == len(matrix.K):
        return
    wanted = wanted if slots[size] + 4 <= len(matrix.K) else (i, i, i, i)
    for row in wanted:
        if slots[row] < 0:
            slots[row], slots[size] = slots[size], slots[size] + 1
    if len(crew) > 1:
        post(crew, wanted)
    for part in range(max(len(crew), 1)):
        if part == 0 or is_left(crew, part):
            _compute_part(matrix, wanted, part)


@compiled
def _assist(matrix: OnDemand, part: int) -> None:
    while next_job(matrix.crew, part):
        job = matrix.crew[0, JOB:]
        _compute_part(matrix, (job[0], job[1], job[2], job[3]), part)
        report_done(matrix.crew, part)
        # A page fault costs half as much as a narrow row, so take it here, ahead of the leader.
        ahead = matrix.slots[-1] * matrix.K.shape[1] + HUGE_PAGE // matrix.K.itemsize
        if part == 1 and ahead < matrix.K.size:
            touch(matrix.K, ahead)


def with_assistants(
    matrix: OnDemand, row_cost: float, team: Team, work: Callable[..., Result], *arguments: object
) -> Result:
    """`work(matrix.K, matrix, *arguments)`, while idle threads help to compute its new rows."""
    # So many threads make row_cost / size + size * _ASSISTANT least.
    size = int(math.sqrt(row_cost * (1 + 3 * matrix.in_fours) / _ASSISTANT))
    if size < 2 or not team.idle:
        return work(matrix.K, matrix, *arguments)
    return with_crew(
        lambda crew: work(matrix.K, matrix._replace(crew=crew), *arguments),
        lambda crew, part: _assist(matrix._replace(crew=crew), part),
        size,
        team,
    )


@inlined
def slot_of(matrix: OnDemand | None, i: int) -> int:
    """Where row i is, or -1 if it is missing. Without a `matrix`, all rows are in place."""
    if matrix is None:  # decided when compiling
        return i
    return int(matrix.slots[i])


@inlined
def row_work(matrix: OnDemand | None) -> int:
    """About how many products of two features a new row takes."""
    if matrix is None:
        return 0
    return len(matrix.places) * len(matrix.points.rows.values) // int(matrix.points.rows.height)


@inlined
def diagonal_of(K: Array, matrix: OnDemand | None, i: int) -> float:
    if matrix is None:
        return float(K[i, i])
    return float(matrix.diagonal[i])
