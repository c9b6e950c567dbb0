"""Compiled products with A = [X - centre, 1], for the picked rows of a dense or CSR matrix.

Only dense rows are centred here. A matrix of several columns is padded to whole registers.
"""

import numpy as np

from widemargin.compute.jit import compiled, helper, inlined
from widemargin.compute.memory import Array
from widemargin.compute.rows import Rows, span
from widemargin.compute.simd import (
    at,
    fma,
    load,
    load_like,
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


@compiled
def fill_block(rows: Rows, picked: Array, centre: Array, scales: Array, out: Array) -> None:
    """Write the rows of A, each times its scale, at the start of the rows of `out`."""
    for i in range(len(picked)):
        (start, stop), row, scale = span(rows, picked[i]), out[i], scales[i]
        if len(rows.starts):
            for k in range(rows.width):
                row[k] = 0.0
            for entry in range(start, stop):
                row[_column(rows, entry)] = scale * at(rows.values, entry)
        else:
            for k in range(rows.width):
                row[k] = scale * (at(rows.values, start + k) - at(centre, k))
        row[rows.width] = scale
