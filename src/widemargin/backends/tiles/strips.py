"""The kernel values of a strip of sources and a packed band: the innermost loops."""

from typing import Any, NamedTuple

import numpy as np

from widemargin.backends.tiles.bands import (
    Band,
    Points,
    clear,
    needs_norms,
    product_factor,
    width_of,
)
from widemargin.kernels.registry import apply_profile
from widemargin.kernels.terms import L1, L2, add_difference, add_mismatch
from widemargin.native.jit import helper, inlined, keep_apart, runtime_int
from widemargin.native.memory import Array
from widemargin.native.rows import Rows, span
from widemargin.native.simd import (
    BAND_BYTES,
    PANEL_BYTES,
    Lanes,
    absolute,
    add_pair_products,
    as_float,
    at,
    band_zeros,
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
)

DEPTH = 1024  # features of a dense band that stay in L2 together
_AHEAD = 64  # features of the next sources that are prefetched at a time
_HAS_WIDE_PANELS = PANEL_BYTES == BAND_BYTES  # then half of one serves a few targets
_PRODUCTS, _DIFFERENCES, _PAIRS = range(3)  # what a sum over features adds up


class _Part(NamedTuple):
    """Some of a term's features."""

    first: int
    stop: int
    earlier: int  # how many came before them
    factor: float  # of their sum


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
    edges: tuple[int, int, int], earlier: int, sources: Points, picked: Array, band: Band, n: int
) -> None:
    """The L1 distance up to the middle edge, and then the category codes, for n targets.

    Only four sources share each load of a panel, or AVX2 would run out of registers.
    """
    keep_apart()
    rows, x, strip, width = sources.rows, sources.rows.values, band.strip, width_of(band.strip, n)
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
def _finish(how: int, part: _Part, band: Band, width: int, i: int, lane: int, sums: Lanes) -> None:
    """Store source i's sums times their factor, on top of the norms or of any earlier part."""
    sums, place = as_float(sums) if how == _PAIRS else sums, i * width + lane
    if part.earlier:
        sums = fma(sums, part.factor, load_like(band.strip, place, sums))
    elif how != _DIFFERENCES:
        sums = fma(sums, part.factor, load_like(band.norms, lane, sums) + at(band.source_norms, i))
    store(band.strip, place, sums)


@inlined
def _add_features(
    how: int, x: Array, starts: Any, band: Band, lane: int, width: int, features: range, sums: Any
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
    how: int, part: _Part, sources: Points, picked: Array, band: Band, count: int, zero: Lanes
) -> None:
    """Six sources share each load of a panel, or four where more would not fit in the registers.

    `how` is a constant, for which this is compiled.
    """
    keep_apart()
    rows, x, width = sources.rows, sources.rows.values, width_of(band.values, count)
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
    inner: int, place: int, sources: Points, picked: Array, band: Band, count: int, zero: Lanes
) -> None:
    """Over the features of the term at this place."""
    start, first_code = at(sources.edges, 2 * place), at(sources.edges, 2 * place + 1)
    end, by_differences = at(sources.edges, 2 * place + 2), inner == L2 and sources.by_differences
    factor = 1.0 if by_differences else product_factor(inner, sources)
    for first in range(start, end, DEPTH):
        last, earlier = min(first + DEPTH, end), first - start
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
    how: int, rows: Rows, picked: Array, band: Band, width: int, lane: int, zero: Lanes
) -> None:
    """`how` is a constant, for which this is compiled."""
    keep_apart()
    x, values = rows.values, band.values[lane:]
    for i in range(len(picked)):
        (start, stop), total = _sparse_span(rows, picked, i), zero
        for entry in range(start, stop):
            z = load_like(values, at(band.place, at(rows.columns, entry)) * width, zero)
            total = _add(how, z, at(x, entry), total)
        store(band.strip, i * width + lane, as_float(total) if how == _PAIRS else total)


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
    inner: int, sources: Points, picked: Array, band: Band, width: int, lane: int, zero: Lanes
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
    inner: int, sources: Points, picked: Array, band: Band, width: int, lane: int, zero: Lanes
) -> None:
    """For as many targets as `zero` has lanes, from `lane` on."""
    if inner == L1 or sources.by_differences:
        _sparse_distances(inner, sources, picked, band, width, lane, zero)
    elif is_single(zero) and sources.unit:
        _sparse_products(_PAIRS, sources.rows, picked, band, width, lane, zero)
    else:
        _sparse_products(_PRODUCTS, sources.rows, picked, band, width, lane, zero)
    factor = product_factor(inner, sources)
    if factor != 1 and not sources.by_differences:
        for i in range(len(picked)):
            sums = load_like(band.strip, i * width + lane, zero)
            _finish(runtime_int(_PRODUCTS), _Part(0, 0, 0, factor), band, width, i, lane, sums)


@inlined
def _fill_sums(
    inner: int, place: int, sources: Points, picked: Array, band: Band, count: int
) -> None:
    """A term's dot products or differences, by the narrowest loop that covers the targets."""
    strip, width, sparse = band.strip, width_of(band.strip, count), len(sources.rows.starts) > 0
    panel, lane = full(load_panel(strip, 0), 0), runtime_int(0)
    if _HAS_WIDE_PANELS and 2 * count <= width:
        clear(strip, lane, len(picked) * width)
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
def fill_strip(kernel: Array, sources: Points, picked: Array, band: Band, count: int) -> None:
    """Row i of the strip becomes k(sources[picked[i]], each of the `count` packed targets)."""
    strip, lanes, width = band.strip, panel_lanes(band.strip), width_of(band.strip, count)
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
