"""The compiled matrix product behind every kernel value.

A panel's worth of *target* rows is packed feature by feature, one row to a lane. *Source* rows
stream past it, a strip at a time; the kernel's profile is applied while the strip is still in
the L1 cache. A sparse source visits only its non-zeros, so it costs in proportion to them.

`kernel` is a `Kernel`'s records. Unless it is one plain term, the rows are in its `Packing`.

Each entry is computed by the same operations in the same order wherever it falls in a tile.
So the matrix is exactly symmetric, and does not depend on threads, batches or the cache. The
exception is a sparse distance taken by differences, whose terms are in the panel's order.
"""

from typing import Any, NamedTuple

import numpy as np

from widemargin.kernels.registry import apply_profile
from widemargin.kernels.terms import DOT, L1, L2, add_difference, add_mismatch
from widemargin.native.jit import compiled, helper, inlined
from widemargin.native.memory import Array
from widemargin.native.rows import Rows, span
from widemargin.native.simd import (
    ALIGNMENT,
    Lanes,
    at,
    fma,
    full,
    half_panel_zeros,
    is_single,
    load_like,
    load_panel,
    maximum,
    panel_lanes,
    prefetch,
    store,
    where,
    widen,
)

STRIP = 48  # source rows whose products stay in L1 together; a multiple of 6
_DEPTH = 1024  # features of a dense panel that stay in L2 together


class Points(NamedTuple):
    """Rows in the precision and layout in which kernel values are computed."""

    rows: Rows
    norms: Array  # squared lengths; for sparse rows under the L1 distance, sums of |x|
    longest: int  # no row has more stored entries
    by_differences: bool  # take distances from x - z, as |x|^2 + |z|^2 - 2 x.z would cancel
    edges: Array  # these two are as in `Packing`
    mismatches: Array


class Weights(NamedTuple):
    """The non-zero weights of several kernel expansions, in order of strip, then output."""

    source: Array
    output: Array
    weight: Array


class _Panel(NamedTuple):
    values: Array  # features x lanes
    norms: Array
    strip: Array  # STRIP x lanes
    earlier: Array  # the same: the sum of the terms so far
    # A sparse panel keeps only the features that occur in it. Its first row is all zeros,
    # and stands for the other features.
    place: Array  # feature -> row of `values`
    features: Array  # the number of rows in use, then the feature of each
    spread: Array  # one source row, by row of `values`


@compiled
def _new_panel(points: Points) -> _Panel:
    rows = points.rows
    lanes, sparse = panel_lanes(rows.values), len(rows.starts) > 0
    depth = min(rows.width, lanes * points.longest) + 1
    memory = np.empty((depth + 2 * STRIP + 2) * lanes + depth, rows.values.dtype)
    memory = memory[-np.int64(memory.ctypes.data) % ALIGNMENT // memory.itemsize :]
    a, b, c = depth * lanes, (depth + 1) * lanes, (depth + 1 + STRIP) * lanes
    d = c + STRIP * lanes
    places = np.zeros(depth + sparse * rows.width, np.int32)
    for k in range(a, d + depth):
        memory[k] = 0
    parts = memory[:a], memory[a:b], memory[b:c], memory[c:d]
    return _Panel(*parts, places[depth:], places[:depth], memory[d:])


@helper
def _pack(points: Points, picked: Array, panel: _Panel) -> None:
    rows, values = points.rows, panel.values
    lanes, zeros = panel_lanes(values), full(load_panel(values, 0), 0)
    for lane in range(len(picked)):
        panel.norms[lane] = points.norms[picked[lane]]
    if len(rows.starts) == 0:
        # Sixteen features at a time, so that the scattered writes stay in L1.
        for first in range(0, rows.width, 16):
            count = min(16, rows.width - first)
            if len(picked) < lanes:
                for k in range(count):
                    store(values, (first + k) * lanes, zeros)
            for lane in range(len(picked)):
                start = at(picked, lane) * rows.width + first
                out = values[first * lanes + lane :]
                for k in range(count):
                    out[k * lanes] = at(rows.values, start + k)
        return
    for k in range(1, panel.features[0]):
        panel.place[panel.features[k]] = 0
    store(values, 0, zeros)
    used = 1
    for lane in range(len(picked)):
        start, stop = span(rows, picked[lane])
        for entry in range(start, stop):
            feature = at(rows.columns, entry)
            if at(panel.place, feature) == 0:
                panel.place[feature], panel.features[used] = used, feature
                store(values, used * lanes, zeros)
                used += 1
            values[at(panel.place, feature) * lanes + lane] = at(rows.values, entry)
    panel.features[0] = used


@inlined
def _start(rows: Rows, picked: Array, i: int) -> int:
    """Of a dense source's entries. Past the last source, the last again."""
    return int(at(picked, min(i, len(picked) - 1)) * rows.width)


@inlined
def _l2(z: Lanes, x: float, total: Lanes) -> Lanes:
    return add_difference(z - x, total, L2)


@inlined
def _l1(z: Lanes, x: float, total: Lanes) -> Lanes:
    return add_difference(z - x, total, L1)


@inlined
def _put(strip: Array, place: int, sums: Lanes, earlier: int) -> None:
    """Store sums, on top of those for any `earlier` features."""
    store(strip, place, sums + load_like(strip, place, sums) if earlier else sums)


@helper
def _add_mismatches(
    first: int, last: int, sources: Points, picked: Array, panel: _Panel, zero: Lanes
) -> None:
    """Of the category codes. In the loop of `_dense_sums`, AVX2 would run out of registers."""
    rows, x, lanes = sources.rows, sources.rows.values, panel_lanes(panel.values)
    for i in range(0, len(picked), 3):
        a, b, c = _start(rows, picked, i), _start(rows, picked, i + 1), _start(rows, picked, i + 2)
        sa = sb = sc = zero
        for k in range(first, last):
            z, m = load_like(panel.values, k * lanes, zero), at(sources.mismatches, k)
            sa, sb = add_mismatch(z, at(x, a + k), m, sa), add_mismatch(z, at(x, b + k), m, sb)
            sc = add_mismatch(z, at(x, c + k), m, sc)
        _put(panel.strip, i * lanes, sa, 1)
        _put(panel.strip, (i + 1) * lanes, sb, 1)
        _put(panel.strip, (i + 2) * lanes, sc, 1)


@helper
def _dense_sums(
    inner: int, place: int, sources: Points, picked: Array, panel: _Panel, zero: Lanes
) -> None:
    """Over the features of the term at this place."""
    edges = sources.edges
    start, first_code, end = (
        at(edges, 2 * place),
        at(edges, 2 * place + 1),
        at(edges, 2 * place + 2),
    )
    rows, x, values, strip = sources.rows, sources.rows.values, panel.values, panel.strip
    lanes, line, is_wide = panel_lanes(values), 16 if is_single(x) else 8, rows.width >= 64
    for first in range(start, end, _DEPTH):
        last, earlier = min(first + _DEPTH, end), first - start
        stop = max(first, min(last, first_code))
        for i in range(0, len(picked), 6):  # six sources share each load of the panel
            a, b = _start(rows, picked, i), _start(rows, picked, i + 1)
            c, d = _start(rows, picked, i + 2), _start(rows, picked, i + 3)
            e, f = _start(rows, picked, i + 4), _start(rows, picked, i + 5)
            sa = sb = sc = sd = se = sf = zero
            if inner == L1:
                for k in range(first, stop):
                    z = load_like(values, k * lanes, zero)
                    sa, sb = _l1(z, at(x, a + k), sa), _l1(z, at(x, b + k), sb)
                    sc, sd = _l1(z, at(x, c + k), sc), _l1(z, at(x, d + k), sd)
                    se, sf = _l1(z, at(x, e + k), se), _l1(z, at(x, f + k), sf)
            elif inner == L2 and sources.by_differences:
                for k in range(first, stop):
                    z = load_like(values, k * lanes, zero)
                    sa, sb = _l2(z, at(x, a + k), sa), _l2(z, at(x, b + k), sb)
                    sc, sd = _l2(z, at(x, c + k), sc), _l2(z, at(x, d + k), sd)
                    se, sf = _l2(z, at(x, e + k), se), _l2(z, at(x, f + k), sf)
            else:
                for k in range(first, stop):
                    if k % line == 0 and is_wide:  # wide rows come from memory, so ask early
                        for ahead in range(i + 6, i + 12):
                            prefetch(x, _start(rows, picked, ahead) + k)
                    z = load_like(values, k * lanes, zero)
                    sa, sb = fma(z, at(x, a + k), sa), fma(z, at(x, b + k), sb)
                    sc, sd = fma(z, at(x, c + k), sc), fma(z, at(x, d + k), sd)
                    se, sf = fma(z, at(x, e + k), se), fma(z, at(x, f + k), sf)
            out = i * lanes
            _put(strip, out, sa, earlier)
            _put(strip, out + lanes, sb, earlier)
            _put(strip, out + 2 * lanes, sc, earlier)
            _put(strip, out + 3 * lanes, sd, earlier)
            _put(strip, out + 4 * lanes, se, earlier)
            _put(strip, out + 5 * lanes, sf, earlier)
        if stop < last:
            _add_mismatches(stop, last, sources, picked, panel, zero)


@helper
def _sparse_sums(inner: int, sources: Points, picked: Array, panel: _Panel, zero: Lanes) -> None:
    rows, x, values = sources.rows, sources.rows.values, panel.values
    lanes = panel_lanes(values)
    for i in range(len(picked)):
        start, stop = span(rows, at(picked, min(i + 2, len(picked) - 1)))
        for entry in range(start, min(stop, start + 64), 16):
            prefetch(x, entry)
            prefetch(rows.columns, entry)
        (start, stop), total = span(rows, at(picked, i)), zero
        if sources.by_differences:
            for entry in range(start, stop):
                place = at(panel.place, at(rows.columns, entry))
                panel.spread[place] = at(x, entry)
                if place == 0:
                    total = add_difference(full(total, at(x, entry)), total, inner)
            for place in range(1, panel.features[0]):
                difference = load_like(values, place * lanes, zero) - at(panel.spread, place)
                total, panel.spread[place] = add_difference(difference, total, inner), 0
        elif inner == L1:
            # |x - z| = |x| + |z| - 2 m, where m is the lesser size if the signs agree, or else 0.
            for entry in range(start, stop):
                z = load_like(values, at(panel.place, at(rows.columns, entry)) * lanes, zero)
                size, z = abs(at(x, entry)), maximum(z * np.sign(at(x, entry)), zero)
                total = total + where(z > size, size, z)
        else:
            for entry in range(start, stop):
                z = load_like(values, at(panel.place, at(rows.columns, entry)) * lanes, zero)
                total = fma(z, at(x, entry), total)
        store(panel.strip, i * lanes, total)


@helper
def _fill_term(
    term: Any, place: int, sources: Points, picked: Array, panel: _Panel, count: int
) -> None:
    strip, lanes, sparse = panel.strip, panel_lanes(panel.strip), len(sources.rows.starts) > 0
    whole, half = full(load_panel(strip, 0), 0), half_panel_zeros(strip)  # zeros of either width
    if 2 * count <= lanes:  # half the work will do
        for i in range(len(picked)):
            store(strip, i * lanes + lanes // 2, half)
        if sparse:
            _sparse_sums(term.inner, sources, picked, panel, half)
        else:
            _dense_sums(term.inner, place, sources, picked, panel, half)
    elif sparse:
        _sparse_sums(term.inner, sources, picked, panel, whole)
    else:
        _dense_sums(term.inner, place, sources, picked, panel, whole)
    if term.inner != DOT and not sources.by_differences:
        for i in range(len(picked)):
            norms = load_panel(panel.norms, 0) + at(sources.norms, at(picked, i))
            store(strip, i * lanes, fma(load_panel(strip, i * lanes), -2, norms))
    apply_profile(term, strip, len(picked) * lanes)


@helper
def _fill_strip(kernel: Array, sources: Points, picked: Array, panel: _Panel, count: int) -> None:
    """Row i of the strip becomes k(sources[picked[i]], each of the `count` packed targets)."""
    lanes = panel_lanes(panel.strip)
    for t in range(len(kernel)):
        _fill_term(kernel[t], t, sources, picked, panel, count)
        weight, out = kernel[t].weight, panel.earlier if t + 1 < len(kernel) else panel.strip
        if len(kernel) > 1 or weight != 1:
            for k in range(0, len(picked) * lanes, lanes):
                values = load_panel(panel.strip, k) * weight
                store(out, k, values + load_panel(panel.earlier, k) if t else values)


@compiled
def fill(
    kernel: Array,
    sources: Points,
    source_rows: Array,
    targets: Points,
    target_rows: Array,
    out: Array,
    offset: int,
) -> None:
    """out[i, offset + j] = k(source i, target j). Rows of `out` are padded to whole panels."""
    panel, lanes = _new_panel(targets), panel_lanes(out)
    for j in range(0, len(target_rows), lanes):
        packed = target_rows[j : j + lanes]
        _pack(targets, packed, panel)
        for first in range(0, len(source_rows), STRIP):
            picked = source_rows[first : first + STRIP]
            _fill_strip(kernel, sources, picked, panel, len(packed))
            for i in range(len(picked)):
                place = (first + i) * out.shape[1] + offset + j
                store(out, place, load_panel(panel.strip, i * lanes))
                for line in range(0, lanes, 64 // out.itemsize):  # for the next strip
                    prefetch(out, place + STRIP * out.shape[1] + line)


@compiled
def expand(
    kernel: Array,
    sources: Points,
    source_rows: Array,
    weights: Weights,
    targets: Points,
    target_rows: Array,
    out: Array,
) -> None:
    """out[j, o] = sum of weight * k(source, target j) over the weights of output o, in float64."""
    panel, lanes = _new_panel(targets), panel_lanes(targets.rows.values)
    sums, count = np.zeros(out.shape[1] * lanes), len(weights.source)
    like = load_panel(panel.strip, 0)
    for j in range(0, len(target_rows), lanes):
        packed = target_rows[j : j + lanes]
        _pack(targets, packed, panel)
        entry = 0
        for first in range(0, len(source_rows), STRIP):
            _fill_strip(kernel, sources, source_rows[first : first + STRIP], panel, len(packed))
            while entry < count and at(weights.source, entry) < first + STRIP:
                output = at(weights.output, entry)
                total = load_like(sums, output * lanes, like)
                while entry < count and at(weights.output, entry) == output:
                    i = at(weights.source, entry) - first
                    if i >= STRIP:
                        break
                    values = widen(load_panel(panel.strip, i * lanes))
                    total = fma(values, at(weights.weight, entry), total)
                    entry += 1
                store(sums, output * lanes, total)
        for lane in range(len(packed)):
            for output in range(out.shape[1]):
                out[j + lane, output] = at(sums, output * lanes + lane)
        for k in range(len(sums)):
            sums[k] = 0
