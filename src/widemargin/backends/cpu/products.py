"""Compiled products with A = [X - centre, 1], for the picked rows of a dense or CSR matrix.

Only dense rows are centred here. A matrix of several columns is padded to whole registers.
"""

import numpy as np

from widemargin.native.jit import compiled, helper, inlined
from widemargin.native.memory import Array
from widemargin.native.rows import Rows, span
from widemargin.native.simd import (
    Lanes,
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
def _centred(rows: Rows, start: int, k: int, middle: Lanes) -> Lanes:
    return widen(load_like(rows.values, start + k, middle)) - middle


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
        lanes = fma(_centred(rows, start, k, load(centre, k)), load(w, k), lanes)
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
        values = _centred(rows, start, k, load(centre, k))
        store(out, k, fma(values * values if squared else values, factor, load(out, k)))
    for k in range(whole, width):
        value = at(x, start + k) - at(centre, k)
        out[np.uint64(k)] += factor * (value * value if squared else value)


@inlined
def row_square(rows: Rows, row: int, centre: Array) -> float:
    """The squared length of A[row, :-1]."""
    (start, stop), step = span(rows, row), register_lanes(centre)
    a = b = c = d = zeros(centre)
    whole = stop - (stop - start) % step
    for entry in range(start, whole, step):
        middle = zeros(centre) if len(rows.starts) else load(centre, entry - start)
        values = _centred(rows, entry, 0, middle)
        a, b, c, d = b, c, d, fma(values, values, a)
    square: float = total((a + b) + (c + d))
    for entry in range(whole, stop):
        middle = 0.0 if len(rows.starts) else at(centre, entry - start)
        square += (at(rows.values, entry) - middle) ** 2
    return square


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
def dense_times(rows: Rows, picked: Array, centre: Array, W: Array, out: Array) -> None:
    """out = A @ W'. Four rows share the loads of W, and are read from memory side by side."""
    x, width, step, last = rows.values, rows.width, register_lanes(W), len(picked) - 1
    whole = width - width % step
    for i in range(0, len(picked), 4):
        j, m, n = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        p, q, r, s = picked[i] * width, picked[j] * width, picked[m] * width, picked[n] * width
        for output in range(len(W)):
            a = b = c = d = zeros(W)
            first = output * (width + 1)
            for k in range(0, whole, step):
                mid, w = load(centre, k), load(W, first + k)
                a, b = fma(_centred(rows, p, k, mid), w, a), fma(_centred(rows, q, k, mid), w, b)
                c, d = fma(_centred(rows, r, k, mid), w, c), fma(_centred(rows, s, k, mid), w, d)
            w = at(W, first + width)
            a, b, c, d = total(a) + w, total(b) + w, total(c) + w, total(d) + w
            for k in range(whole, width):
                mid, w = at(centre, k), at(W, first + k)
                a, b = a + (at(x, p + k) - mid) * w, b + (at(x, q + k) - mid) * w
                c, d = c + (at(x, r + k) - mid) * w, d + (at(x, s + k) - mid) * w
            out[i, output], out[j, output], out[m, output], out[n, output] = a, b, c, d


@compiled
def dense_transposed_times(
    rows: Rows, picked: Array, centre: Array, V: Array, squared: bool, out: Array
) -> None:
    """out += V' @ A, or the same with A's entries squared. It takes four rows at a time too."""
    x, width, step = rows.values, rows.width, register_lanes(out)
    whole, used, last = width - width % step, np.empty(len(V), np.uint64), -1
    for row in range(len(V)):  # a hinge leaves most rows of V at zero
        used[last + 1], is_used = row, False
        for output in range(len(out)):
            is_used |= V[row, output] != 0
        last += is_used
    for place in range(0, last + 1, 4):
        i, j = used[place], used[min(place + 1, last)]
        m, n = used[min(place + 2, last)], used[min(place + 3, last)]
        p, q, r, s = picked[i] * width, picked[j] * width, picked[m] * width, picked[n] * width
        for output in range(len(out)):
            t, u = V[i, output], V[j, output] * (j > i)
            v, w = V[m, output] * (m > j), V[n, output] * (n > m)
            first = output * (width + 1)
            for k in range(0, whole, step):
                mid = load(centre, k)
                a, b = _centred(rows, p, k, mid), _centred(rows, q, k, mid)
                c, d = _centred(rows, r, k, mid), _centred(rows, s, k, mid)
                if squared:
                    a, b, c, d = a * a, b * b, c * c, d * d
                store(out, first + k, load(out, first + k) + fma(a, t, fma(b, u, fma(c, v, d * w))))
            for k in range(whole, width):
                mid = at(centre, k)
                a, b = at(x, p + k) - mid, at(x, q + k) - mid
                c, d = at(x, r + k) - mid, at(x, s + k) - mid
                if squared:
                    a, b, c, d = a * a, b * b, c * c, d * d
                out[output, np.uint64(k)] += (a * t + b * u) + (c * v + d * w)
            out[output, np.uint64(width)] += (t + u) + (v + w)


@compiled
def sparse_times(rows: Rows, picked: Array, W: Array, out: Array) -> None:
    """out = A @ W, up to three registers at a time."""
    stride, step = W.shape[1], register_lanes(W)
    sums = np.empty(stride + 2 * step)
    for i in range(len(picked)):
        start, stop = span(rows, picked[i])
        for k in range(0, stride, 3 * step):
            a = b = c = zeros(W)
            for entry in range(start, stop):
                value, place = at(rows.values, entry), at(rows.columns, entry) * stride + k
                a = fma(load(W, place), value, a)
                if k + step < stride:
                    b = fma(load(W, place + step), value, b)
                if k + 2 * step < stride:
                    c = fma(load(W, place + 2 * step), value, c)
            store(sums, k, a)
            store(sums, k + step, b)
            store(sums, k + 2 * step, c)
        for k in range(out.shape[1]):
            out[i, k] = at(sums, k) + at(W, rows.width * stride + k)


@compiled
def sparse_transposed_times(rows: Rows, picked: Array, V: Array, squared: bool, out: Array) -> None:
    """out += A' @ V, or the same with A's entries squared."""
    stride, step = out.shape[1], register_lanes(out)
    factors = np.zeros(stride + 2 * step)
    for i in range(len(picked)):
        start, stop = span(rows, picked[i])
        for k in range(V.shape[1]):
            factors[k] = V[i, k]
            out[rows.width, k] += V[i, k]
        for k in range(0, stride, 3 * step):
            a, b, c = load(factors, k), load(factors, k + step), load(factors, k + 2 * step)
            for entry in range(start, stop):
                value = np.float64(at(rows.values, entry))
                value = value * value if squared else value
                place = at(rows.columns, entry) * stride + k
                store(out, place, fma(a, value, load(out, place)))
                if k + step < stride:
                    store(out, place + step, fma(b, value, load(out, place + step)))
                if k + 2 * step < stride:
                    store(out, place + 2 * step, fma(c, value, load(out, place + 2 * step)))


@compiled
def sparse_gram(rows: Rows, picked: Array, weights: Array, out: Array) -> None:
    """Add A' diag(weights) A to the upper triangle of `out`."""
    x, last = rows.values, np.uint64(rows.width)
    for i in range(len(picked)):
        start, stop = span(rows, picked[i])
        out[last, last] += weights[i]
        # Two rows of `out` share each entry that is read. An odd entry is paired with nothing.
        for first in range(start, stop, 2):
            second, scale = min(first + 1, stop - 1), weights[i]
            upper, lower = out[_column(rows, first)], out[_column(rows, second)]
            a, b = scale * at(x, first), scale * at(x, second) * (second > first)
            upper[_column(rows, first)] += a * at(x, first)
            upper[last] += a
            lower[last] += b
            for entry in range(first + 1, stop):
                column, value = _column(rows, entry), at(x, entry)
                upper[column] += a * value
                lower[column] += b * value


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
            store(row, k, _centred(rows, start, k, load(centre, k)) * scale)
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
