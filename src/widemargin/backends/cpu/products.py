"""Compiled products with A = [X - centre, 1], for the picked rows of a dense or CSR matrix.

Only dense rows are centred here. A matrix of several columns is padded to whole registers.
"""

import numpy as np

from widemargin.native.jit import compiled, helper, inlined
from widemargin.native.memory import Array
from widemargin.native.rows import Rows, span
from widemargin.native.simd import (
    at,
    fma,
    half_panel_zeros,
    load,
    load_like,
    panel_lanes,
    prefetch,
    register_lanes,
    store,
    total,
    widen,
    zeros,
)


@helper
def _column(rows: Rows, entry: int) -> np.uint64:
    return np.uint64(at(rows.columns, entry))  # unsigned, so that indexing tests no sign


@inlined
def row_dot(rows: Rows, row: int, centre: Array, w: Array) -> float:
    """A[row] @ w."""
    x, width, step = rows.values, rows.width, register_lanes(w)
    start, stop = span(rows, row)
    even: float = w[width]
    odd = 0.0
    if len(rows.starts):
        for entry in range(start, stop - 1, 2):  # two sums hide each other's latency
            even += at(x, entry) * at(w, _column(rows, entry))
            odd += at(x, entry + 1) * at(w, _column(rows, entry + 1))
        if (stop - start) & 1:
            even += at(x, stop - 1) * at(w, _column(rows, stop - 1))
        return even + odd
    lanes, whole = zeros(w), width - width % step
    for k in range(0, whole, step):
        lanes = fma(widen(load_like(x, start + k, lanes)) - load(centre, k), load(w, k), lanes)
    for k in range(whole, width):
        even += (at(x, start + k) - at(centre, k)) * at(w, k)
    return float(even + total(lanes))


@inlined
def add_row(rows: Rows, row: int, centre: Array, factor: float, squared: bool, out: Array) -> None:
    """out[:-1] += factor * A[row, :-1], or its squares."""
    x, width, step = rows.values, rows.width, register_lanes(out)
    start, stop = span(rows, row)
    if len(rows.starts):
        for entry in range(start, stop):
            value = np.float64(at(x, entry))
            out[_column(rows, entry)] += factor * (value * value if squared else value)
        return
    whole = width - width % step
    for k in range(0, whole, step):
        sums = load(out, k)
        values = widen(load_like(x, start + k, sums)) - load(centre, k)
        store(out, k, fma(values * values if squared else values, factor, sums))
    for k in range(whole, width):
        value = at(x, start + k) - at(centre, k)
        out[np.uint64(k)] += factor * (value * value if squared else value)


@compiled
def times_vector(rows: Rows, picked: Array, centre: Array, w: Array, out: Array) -> None:
    """out = A @ w."""
    for i in range(len(picked)):
        out[i] = row_dot(rows, picked[i], centre, w)


@compiled
def transposed_times_vector(
    rows: Rows, picked: Array, centre: Array, v: Array, squared: bool, out: Array
) -> None:
    """out += A' @ v, or the same with A's entries squared."""
    ones = 0.0
    for i in range(len(picked)):
        if v[i] != 0:
            add_row(rows, picked[i], centre, v[i], squared, out)
            ones += v[i]
    out[rows.width] += ones


@compiled
def sparse_times(rows: Rows, picked: Array, W: Array, out: Array) -> None:
    """out = A @ W."""
    stride = W.shape[1]
    for i in range(len(picked)):
        start, stop = span(rows, picked[i])
        for k in range(0, stride, register_lanes(W)):
            even, odd = load(W, rows.width * stride + k), zeros(W)
            for entry in range(start, stop):
                weights = load(W, at(rows.columns, entry) * stride + k)
                even, odd = odd, fma(weights, at(rows.values, entry), even)
            store(out, i * stride + k, even + odd)


@compiled
def sparse_transposed_times(rows: Rows, picked: Array, V: Array, squared: bool, out: Array) -> None:
    """out += A' @ V, or the same with A's entries squared."""
    stride = V.shape[1]
    for i in range(len(picked)):
        start, stop = span(rows, picked[i])
        for k in range(0, stride, register_lanes(V)):
            factors, last = load(V, i * stride + k), rows.width * stride + k
            store(out, last, load(out, last) + factors)
            for entry in range(start, stop):
                value, place = np.float64(at(rows.values, entry)), at(rows.columns, entry) * stride
                value = value * value if squared else value
                store(out, place + k, fma(factors, value, load(out, place + k)))


@compiled
def sparse_gram(rows: Rows, picked: Array, weights: Array, out: Array) -> None:
    """Add A' diag(weights) A to the upper triangle of `out`."""
    for i in range(len(picked)):
        start, stop = span(rows, picked[i])
        out[rows.width, rows.width] += weights[i]
        for first in range(start, stop):
            row, factor = out[_column(rows, first)], weights[i] * at(rows.values, first)
            row[np.uint64(rows.width)] += factor
            for second in range(first, stop):
                row[_column(rows, second)] += factor * at(rows.values, second)


@inlined
def _fill_row(rows: Rows, source: int, centre: Array, scale: float, row: Array) -> None:
    start, stop = span(rows, source)
    if len(rows.starts):
        for k in range(rows.width):
            row[k] = 0.0
        for entry in range(start, stop):
            row[_column(rows, entry)] = scale * at(rows.values, entry)
    else:
        whole = rows.width - rows.width % register_lanes(row)
        for k in range(0, whole, register_lanes(row)):
            middle = load(centre, k)
            store(row, k, (widen(load_like(rows.values, start + k, middle)) - middle) * scale)
        for k in range(whole, rows.width):
            row[np.uint64(k)] = scale * (at(rows.values, start + k) - at(centre, k))
    row[rows.width] = scale


@compiled
def fill_block(rows: Rows, picked: Array, centre: Array, scales: Array, out: Array) -> None:
    """Write the rows of A, each times its scale, into `out`."""
    for i in range(len(picked)):
        _fill_row(rows, picked[i], centre, scales[i], out[i])


@inlined
def _add_tile(block: Array, count: int, i: int, j: int, out: Array) -> None:
    """Add eight rows by half a panel of block'block, with every sum held in a register."""
    stride = block.shape[1]
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = half_panel_zeros(out)
    for start in range(0, count * stride, stride):
        z, k = load_like(block, start + j, s0), start + i
        s0, s1 = fma(z, at(block, k), s0), fma(z, at(block, k + 1), s1)
        s2, s3 = fma(z, at(block, k + 2), s2), fma(z, at(block, k + 3), s3)
        s4, s5 = fma(z, at(block, k + 4), s4), fma(z, at(block, k + 5), s5)
        s6, s7 = fma(z, at(block, k + 6), s6), fma(z, at(block, k + 7), s7)
    place = i * stride + j
    for sums in (s0, s1, s2, s3, s4, s5, s6, s7):
        store(out, place, load_like(out, place, sums) + sums)
        place += stride


@compiled
def narrow_gram(
    rows: Rows, picked: Array, centre: Array, weights: Array, extra: Array, block: Array, out: Array
) -> None:
    """Add B' diag(weights) B, for B = [A, extra], to the upper triangle of `out`.

    `out` has a multiple of 8 rows, and 8 columns more. `block` is a few such rows, of zeros.
    Unlike BLAS, this reads X once, and fetches the next block while it multiplies this one.
    """
    height, size, lanes = len(block), len(out), panel_lanes(out) // 2
    line = 64 // rows.values.itemsize
    lines_a_tile = 1 + height * rows.width * 16 * lanes // (line * size * (size + 8))
    for first in range(0, len(picked), height):
        count = min(height, len(picked) - first)
        for i in range(count):
            scale, row = np.sqrt(weights[first + i]), block[i]
            _fill_row(rows, picked[first + i], centre, scale, row)
            for k in range(extra.shape[1]):
                row[rows.width + 1 + k] = scale * extra[first + i, k]
        ahead = span(rows, picked[first + count - 1])[1]
        for i in range(0, size, 8):
            for j in range(i, size, lanes):
                for _ in range(lines_a_tile):
                    prefetch(rows.values, ahead)
                    ahead += line
                _add_tile(block, count, i, j, out)
