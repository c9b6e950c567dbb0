"""The compiled matrix product behind every kernel value.

A band's worth of *target* rows is packed feature by feature, one row to a lane. *Source* rows
stream past it, a strip at a time; the kernel's profile is applied while the strip is still in
the L1 cache. A sparse source visits only its non-zeros, so it costs in proportion to them.

`kernel` is a `Kernel`'s records. Unless it is one plain term, the rows are in its `Packing`.

Each entry is computed by the same operations in the same order wherever it falls in a tile.
So the matrix is exactly symmetric, and does not depend on threads, batches or the cache. The
exception is a sparse distance taken by differences, whose terms are in the band's order.
"""

from typing import Any, NamedTuple

import numpy as np

from widemargin.kernels.registry import apply_profile
from widemargin.kernels.terms import DOT, L1, L2, add_difference, add_mismatch
from widemargin.native.jit import compiled, helper, inlined, keep_apart, runtime_int
from widemargin.native.memory import Array
from widemargin.native.rows import Rows, span
from widemargin.native.simd import (
    ALIGNMENT,
    BAND_BYTES,
    PANEL_BYTES,
    Lanes,
    absolute,
    add_pair_products,
    as_float,
    at,
    band_zeros,
    fma,
    four_zeros,
    full,
    half_panel_zeros,
    interleave,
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

STRIP = 48  # source rows whose products stay in L1 together; a multiple of 12
_DEPTH = 1024  # features of a dense band that stay in L2 together
_AHEAD = 64  # features of the next sources that are prefetched at a time
_HAS_WIDE_PANELS = PANEL_BYTES == BAND_BYTES  # then half of one serves a few targets
_PRODUCTS, _DIFFERENCES, _PAIRS = range(3)  # what a sum over features adds up
_SUMS = BAND_BYTES // 8  # targets whose weighted sums are held in registers together


class Points(NamedTuple):
    """Rows in the precision and layout in which kernel values are computed."""

    rows: Rows
    norms: Array  # squared lengths; for sparse rows under the L1 distance, sums of |x|
    longest: int  # no row has more stored entries
    by_differences: bool  # take distances from x - z, as |x|^2 + |z|^2 - 2 x.z would cancel
    edges: Array  # these two are as in `Packing`
    mismatches: Array
    unit: float = 0.0  # if not 0, each entry holds two whole numbers of this: see `whole_numbers`


class Weights(NamedTuple):
    """The non-zero weights of several kernel expansions, in order of strip, then output."""

    source: Array
    output: Array
    weight: Array


class _Band(NamedTuple):
    """The packed targets. A row of `values` or of a strip has whole panels of them: its width."""

    values: Array  # features x width
    norms: Array  # its length is the most targets that are packed at a time
    source_norms: Array  # of the strip's rows; both are zeros unless a distance needs them
    strip: Array  # STRIP x width
    earlier: Array  # the same: the sum of the terms so far
    # A sparse band keeps only the features that occur in it. Its first row is all zeros,
    # and stands for the other features.
    place: Array  # feature -> row of `values`
    features: Array  # the number of rows in use, then the feature of each
    spread: Array  # one source row, by row of `values`


class _Part(NamedTuple):
    """Some of a term's features."""

    first: int
    stop: int
    earlier: int  # how many came before them
    factor: float  # of their sum


@inlined
def _width(like: Array, count: int) -> int:
    return int(-(-count // panel_lanes(like)) * panel_lanes(like))


@compiled
def _new_band(points: Points, targets: int) -> _Band:
    rows, sparse = points.rows, len(points.rows.starts) > 0
    # Sparse differences visit every feature that occurs in the band, so it is kept narrow.
    most = 1 if sparse and points.by_differences else BAND_BYTES // rows.values.itemsize
    lanes = _width(rows.values, max(1, min(most, targets)))
    depth, room = min(rows.width, lanes * points.longest) + 1, STRIP * lanes + _SUMS
    a, b = depth * lanes, (depth + 1) * lanes
    c, d = b + room, b + 2 * room
    memory = np.empty(d + STRIP + depth + ALIGNMENT, rows.values.dtype)
    memory = memory[-np.int64(memory.ctypes.data) % ALIGNMENT // memory.itemsize :]
    places = np.zeros(depth + sparse * rows.width, np.int32)
    for k in range(a, d + STRIP + depth):
        memory[k] = 0
    parts = memory[:a], memory[a:b], memory[d : d + STRIP], memory[b:c], memory[c:d]
    return _Band(*parts, places[depth:], places[:depth], memory[d + STRIP :])


@inlined
def needs_norms(kernel: Array, points: Points) -> bool:
    """Whether a distance is taken as |x|^2 + |z|^2 - 2 x.z. The kernel then has one term."""
    return kernel[0].inner != DOT and not points.by_differences


@inlined
def _clear(values: Array, first: int, count: int) -> None:
    for k in range(first, first + count, panel_lanes(values)):
        store(values, k, full(load_panel(values, 0), 0))


@helper
def _pack(kernel: Array, points: Points, picked: Array, band: _Band) -> None:
    rows, values, width = points.rows, band.values, _width(band.values, len(picked))
    for lane in range(len(picked) * needs_norms(kernel, points)):
        band.norms[lane] = points.norms[picked[lane]]
    if len(rows.starts) == 0:
        # Sixteen features at a time, so that the scattered writes stay in L1.
        for first in range(0, rows.width, 16):
            count = min(16, rows.width - first)
            if len(picked) < width:
                _clear(values, first * width, count * width)
            for lane in range(len(picked)):
                start, to = at(picked, lane) * rows.width + first, first * width + lane
                for k in range(count):
                    values[np.uint64(to + k * width)] = at(rows.values, start + k)
        return
    for k in range(1, band.features[0]):
        band.place[band.features[k]] = 0
    used = runtime_int(0)
    _clear(values, used, width)
    used += 1
    for lane in range(len(picked)):
        start, stop = span(rows, picked[lane])
        for entry in range(start, stop):
            feature = at(rows.columns, entry)
            if at(band.place, feature) == 0:
                band.place[feature], band.features[used] = used, feature
                _clear(values, used * width, width)
                used += 1
            values[at(band.place, feature) * width + lane] = at(rows.values, entry)
    band.features[0] = used


@inlined
def _start(rows: Rows, picked: Array, i: int) -> int:
    """Of a dense source's entries. Past the last source, the last again."""
    return int(at(picked, min(i, len(picked) - 1)) * rows.width)


@inlined
def _add(how: int, z: Lanes, x: float, total: Lanes) -> Lanes:
    if how == _DIFFERENCES:
        return add_difference(z - x, total, L2)
    return add_pair_products(z, x, total) if how == _PAIRS else fma(z, x, total)


@inlined
def _twice_l1(z: Lanes, x: float, total: Lanes) -> Lanes:
    """To double is exact, and moves the sum off the adders, which the subtraction keeps busy."""
    return fma(absolute(z - x), 2, total)


@inlined
def _put(strip: Array, place: int, sums: Lanes, earlier: int) -> None:
    """Store sums, on top of those for any `earlier` features."""
    store(strip, place, sums + load_like(strip, place, sums) if earlier else sums)


@helper
def _sizes_and_codes(
    edges: tuple[int, int, int], earlier: int, sources: Points, picked: Array, band: _Band, n: int
) -> None:
    """The L1 distance up to the middle edge, and then the category codes, for n targets.

    Only four sources share each load of a panel, or AVX2 would run out of registers.
    """
    keep_apart()
    rows, x, strip, width = sources.rows, sources.rows.values, band.strip, _width(band.strip, n)
    for i in range(0, len(picked), 4):
        a, b = _start(rows, picked, i), _start(rows, picked, i + 1)
        c, d = _start(rows, picked, i + 2), _start(rows, picked, i + 3)
        for lane in range(0, n, panel_lanes(x)):
            sa = sb = sc = sd = full(load_panel(strip, 0), 0)
            for k in range(edges[0], edges[1]):
                z = load_panel(band.values, k * width + lane)
                sa, sb = _twice_l1(z, at(x, a + k), sa), _twice_l1(z, at(x, b + k), sb)
                sc, sd = _twice_l1(z, at(x, c + k), sc), _twice_l1(z, at(x, d + k), sd)
            sa, sb, sc, sd = sa * 0.5, sb * 0.5, sc * 0.5, sd * 0.5
            for k in range(edges[1], edges[2]):
                z, m = load_panel(band.values, k * width + lane), at(sources.mismatches, k)
                sa, sb = add_mismatch(z, at(x, a + k), m, sa), add_mismatch(z, at(x, b + k), m, sb)
                sc, sd = add_mismatch(z, at(x, c + k), m, sc), add_mismatch(z, at(x, d + k), m, sd)
            _put(strip, i * width + lane, sa, earlier)
            _put(strip, (i + 1) * width + lane, sb, earlier)
            _put(strip, (i + 2) * width + lane, sc, earlier)
            _put(strip, (i + 3) * width + lane, sd, earlier)


@inlined
def _finish(how: int, part: _Part, band: _Band, width: int, i: int, lane: int, sums: Lanes) -> None:
    """Store source i's sums times their factor, on top of the norms or of any earlier part."""
    sums, place = as_float(sums) if how == _PAIRS else sums, i * width + lane
    if part.earlier:
        sums = fma(sums, part.factor, load_like(band.strip, place, sums))
    elif how != _DIFFERENCES:
        sums = fma(sums, part.factor, load_like(band.norms, lane, sums) + at(band.source_norms, i))
    store(band.strip, place, sums)


@inlined
def _add_features(
    how: int, x: Array, starts: Any, band: _Band, lane: int, width: int, features: range, sums: Any
) -> Any:
    """For six sources, whose entries in x begin at `starts`, and a panel of the band."""
    (a, b, c, d, e, f), (sa, sb, sc, sd, se, sf) = starts, sums
    for k in features:
        z = load_like(band.values, k * width + lane, sa)
        sa, sb = _add(how, z, at(x, a + k), sa), _add(how, z, at(x, b + k), sb)
        sc, sd = _add(how, z, at(x, c + k), sc), _add(how, z, at(x, d + k), sd)
        se, sf = _add(how, z, at(x, e + k), se), _add(how, z, at(x, f + k), sf)
    return sa, sb, sc, sd, se, sf


@helper
def _few_at_a_time(
    how: int, part: _Part, sources: Points, picked: Array, band: _Band, count: int, zero: Lanes
) -> None:
    """Six sources share each load of a panel, or four where more would not fit in the registers.

    `how` is a constant, for which this is compiled.
    """
    keep_apart()
    rows, x, width = sources.rows, sources.rows.values, _width(band.values, count)
    few, is_wide = 4 if how == _PAIRS else 6, how != _DIFFERENCES and rows.width >= _AHEAD
    for i in range(0, len(picked), few):
        a, b = _start(rows, picked, i), _start(rows, picked, i + 1)
        c, d = _start(rows, picked, i + 2), _start(rows, picked, i + 3)
        starts = a, b, c, d, _start(rows, picked, i + 4), _start(rows, picked, i + 5)
        for lane in range(0, count, panel_lanes(x)):
            sums, first = (zero, zero, zero, zero, zero, zero), part.first
            while is_wide and lane == 0 and first < part.stop:  # wide rows come from memory
                _prefetch_sources(rows, picked, i + few, few, first)
                features, first = range(first, min(first + _AHEAD, part.stop)), first + _AHEAD
                sums = _add_features(how, x, starts, band, lane, width, features, sums)
            sums = _add_features(how, x, starts, band, lane, width, range(first, part.stop), sums)
            _finish(how, part, band, width, i, lane, sums[0])
            _finish(how, part, band, width, i + 1, lane, sums[1])
            _finish(how, part, band, width, i + 2, lane, sums[2])
            _finish(how, part, band, width, i + 3, lane, sums[3])
            if few == 6:
                _finish(how, part, band, width, i + 4, lane, sums[4])
                _finish(how, part, band, width, i + 5, lane, sums[5])


@helper
def _dense_sums(
    inner: int, place: int, sources: Points, picked: Array, band: _Band, count: int, zero: Lanes
) -> None:
    """Over the features of the term at this place."""
    start, first_code = at(sources.edges, 2 * place), at(sources.edges, 2 * place + 1)
    end, by_differences = at(sources.edges, 2 * place + 2), inner == L2 and sources.by_differences
    factor = (sources.unit**2 or 1.0) * (1 if inner == DOT or by_differences else -2)
    for first in range(start, end, _DEPTH):
        last, earlier = min(first + _DEPTH, end), first - start
        stop = max(first, min(last, first_code))
        part = _Part(first, stop, earlier, factor)
        if inner == L1:
            _sizes_and_codes((first, stop, last), earlier, sources, picked, band, count)
            continue
        if by_differences:
            _few_at_a_time(_DIFFERENCES, part, sources, picked, band, count, zero)
        elif is_single(zero) and sources.unit:
            _few_at_a_time(_PAIRS, part, sources, picked, band, count, zero)
        else:
            _few_at_a_time(_PRODUCTS, part, sources, picked, band, count, zero)
        if stop < last:
            _sizes_and_codes((stop, stop, last), runtime_int(1), sources, picked, band, count)


@inlined
def _prefetch_sources(rows: Rows, picked: Array, i: int, count: int, feature: int) -> None:
    for source in range(i, i + count):
        start = _start(rows, picked, source) + feature
        for k in range(0, _AHEAD, 16 if is_single(rows.values) else 8):
            prefetch(rows.values, start + k)


@helper
def _sparse_products(
    rows: Rows, picked: Array, band: _Band, width: int, lane: int, zero: Lanes
) -> None:
    keep_apart()
    x, values = rows.values, band.values[lane:]
    for i in range(len(picked)):
        (start, stop), total = _sparse_span(rows, picked, i), zero
        for entry in range(start, stop):
            z = load_like(values, at(band.place, at(rows.columns, entry)) * width, zero)
            total = fma(z, at(x, entry), total)
        store(band.strip, i * width + lane, total)


@inlined
def _sparse_span(rows: Rows, picked: Array, i: int) -> tuple[int, int]:
    """Of source i. It fetches a later source's entries meanwhile."""
    start, stop = span(rows, at(picked, min(i + 2, len(picked) - 1)))
    for entry in range(start, min(stop, start + 64), 16):
        prefetch(rows.values, entry)
        prefetch(rows.columns, entry)
    return span(rows, at(picked, i))


@helper
def _sparse_distances(
    inner: int, sources: Points, picked: Array, band: _Band, width: int, lane: int, zero: Lanes
) -> None:
    rows, x, values = sources.rows, sources.rows.values, band.values[lane:]
    for i in range(len(picked)):
        (start, stop), total = _sparse_span(rows, picked, i), zero
        if sources.by_differences:
            for entry in range(start, stop):
                place = at(band.place, at(rows.columns, entry))
                band.spread[place] = at(x, entry)
                if place == 0:
                    total = add_difference(full(total, at(x, entry)), total, inner)
            for place in range(1, band.features[0]):
                difference = load_like(values, place * width, zero) - at(band.spread, place)
                total, band.spread[place] = add_difference(difference, total, inner), 0
        else:
            # |x - z| = |x| + |z| - 2 m, where m is the lesser size if the signs agree, or else 0.
            for entry in range(start, stop):
                z = load_like(values, at(band.place, at(rows.columns, entry)) * width, zero)
                size, z = abs(at(x, entry)), maximum(z * np.sign(at(x, entry)), zero)
                total = total + where(z > size, size, z)
        store(band.strip, i * width + lane, total)


@helper
def _sparse_sums(
    inner: int, sources: Points, picked: Array, band: _Band, width: int, lane: int, zero: Lanes
) -> None:
    """For as many targets as `zero` has lanes, from `lane` on."""
    if inner == L1 or sources.by_differences:
        _sparse_distances(inner, sources, picked, band, width, lane, zero)
    else:
        _sparse_products(sources.rows, picked, band, width, lane, zero)
    if inner != DOT and not sources.by_differences:
        for i in range(len(picked)):
            sums = load_like(band.strip, i * width + lane, zero)
            _finish(runtime_int(_PRODUCTS), _Part(0, 0, 0, -2.0), band, width, i, lane, sums)


@inlined
def _fill_sums(
    inner: int, place: int, sources: Points, picked: Array, band: _Band, count: int
) -> None:
    """A term's dot products or differences, by the narrowest loop that covers the targets."""
    strip, width, sparse = band.strip, _width(band.strip, count), len(sources.rows.starts) > 0
    panel, lane = full(load_panel(strip, 0), 0), runtime_int(0)
    if _HAS_WIDE_PANELS and 2 * count <= width:
        _clear(strip, lane, len(picked) * width)
        if sparse:
            _sparse_sums(inner, sources, picked, band, width, lane, half_panel_zeros(strip))
        else:
            _dense_sums(inner, place, sources, picked, band, count, half_panel_zeros(strip))
    elif not sparse:
        _dense_sums(inner, place, sources, picked, band, count, panel)
    elif width * strip.itemsize == BAND_BYTES:
        _sparse_sums(inner, sources, picked, band, width, lane, band_zeros(strip))
    else:
        for lane in range(0, width, panel_lanes(strip)):
            _sparse_sums(inner, sources, picked, band, width, lane, panel)


@helper
def _fill_strip(kernel: Array, sources: Points, picked: Array, band: _Band, count: int) -> None:
    """Row i of the strip becomes k(sources[picked[i]], each of the `count` packed targets)."""
    strip, lanes, width = band.strip, panel_lanes(band.strip), _width(band.strip, count)
    for i in range(len(picked) * needs_norms(kernel, sources)):
        band.source_norms[np.uint64(i)] = at(sources.norms, at(picked, i))
    for t in range(len(kernel)):
        term = kernel[t]
        _fill_sums(term.inner, t, sources, picked, band, count)
        apply_profile(term, strip, len(picked) * width)
        weight, out = term.weight, band.earlier if t + 1 < len(kernel) else strip
        if len(kernel) > 1 or weight != 1:
            for k in range(0, len(picked) * width, lanes):
                values = load_panel(strip, k) * weight
                store(out, k, values + load_panel(band.earlier, k) if t else values)


@helper
def _mirror(strip: Array, height: int, count: int, out: Array, corner: int) -> None:
    """Write a strip's first rows, a multiple of four, as columns of `out` from a flat position."""
    width, stride, four = _width(strip, count), out.shape[1], four_zeros(strip)
    for lane in range(0, count - 3, 4):
        for i in range(0, height, 4):
            k, place = i * width + lane, corner + lane * stride + i
            a, c = interleave(load_like(strip, k, four), load_like(strip, k + 2 * width, four))
            k += width
            b, d = interleave(load_like(strip, k, four), load_like(strip, k + 2 * width, four))
            (a, b), (c, d) = interleave(a, b), interleave(c, d)
            store(out, place, a)
            store(out, place + stride, b)
            store(out, place + 2 * stride, c)
            store(out, place + 3 * stride, d)
    for lane in range(count - count % 4, count):
        for i in range(height):
            out.flat[corner + lane * stride + i] = at(strip, i * width + lane)


@compiled
def fill(
    kernel: Array,
    sources: Points,
    source_rows: Array,
    targets: Points,
    target_rows: Array,
    out: Array,
    out_rows: Array,
    offset: int,
    mirrors: bool,
) -> None:
    """out[out_rows[i], offset + j] = k(source i, target j). `out` is padded to whole panels.

    If it `mirrors`, target j is source offset + j, and the rows of `out` are in order. Only the
    entries down to the diagonal are then computed, and their mirror images are written too.
    """
    band, stride = _new_band(targets, len(target_rows)), out.shape[1]
    for j in range(0, len(target_rows), len(band.norms)):
        packed, column = target_rows[j : j + len(band.norms)], offset + j
        width, rows = _width(out, len(packed)), source_rows
        if mirrors:
            rows = source_rows[: column + len(packed)]
        _pack(kernel, targets, packed, band)
        for first in range(0, len(rows), STRIP):
            picked = rows[first : first + STRIP]
            _fill_strip(kernel, sources, picked, band, len(packed))
            for i in range(len(picked)):
                place = at(out_rows, first + i) * stride + column
                for lane in range(0, width, panel_lanes(out)):
                    store(out, place + lane, load_panel(band.strip, i * width + lane))
                place = at(out_rows, min(first + i + STRIP, len(rows) - 1)) * stride + column
                for line in range(0, width, 16 if is_single(out) else 8):  # for the next strip
                    prefetch(out, place + line)
            if mirrors:
                height = min(len(picked), column - first)
                _mirror(band.strip, height, len(packed), out, column * stride + first)


@helper
def _add_weighted(
    strip: Array, width: int, first: int, weights: Weights, entry: int, sums: Array, lane: int
) -> int:
    """Add the strip's weights from `entry` on, for `_SUMS` targets. Returns the next entry."""
    count, like = len(weights.source), band_zeros(sums)
    while entry < count and at(weights.source, entry) < first + STRIP:
        output = at(weights.output, entry)
        total = load_like(sums, output * sums.shape[1] + lane, like)
        while entry < count and at(weights.output, entry) == output:
            i = at(weights.source, entry) - first
            if i >= STRIP:
                break
            values = widen(load_like(strip, i * width + lane, like))
            total = fma(values, at(weights.weight, entry), total)
            entry += 1
        store(sums, output * sums.shape[1] + lane, total)
    return entry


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
    band = _new_band(targets, len(target_rows))
    sums = np.zeros((out.shape[1], -(-len(band.norms) // _SUMS) * _SUMS))
    for j in range(0, len(target_rows), len(band.norms)):
        packed = target_rows[j : j + len(band.norms)]
        width, entry = _width(band.strip, len(packed)), runtime_int(0)
        _pack(kernel, targets, packed, band)
        for first in range(0, len(source_rows), STRIP):
            _fill_strip(kernel, sources, source_rows[first : first + STRIP], band, len(packed))
            start = entry
            for lane in range(0, len(packed), _SUMS):
                entry = _add_weighted(band.strip, width, first, weights, start, sums, lane)
        for output in range(out.shape[1]):
            for lane in range(len(packed)):
                out[j + lane, output], sums[output, lane] = sums[output, lane], 0
