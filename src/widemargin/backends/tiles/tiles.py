"""Tiles of kernel values, written out or summed with weights."""

from typing import NamedTuple

import numpy as np

from widemargin.backends.tiles.bands import STRIP, SUMS, Points, new_band, pack, width_of
from widemargin.backends.tiles.strips import fill_strip
from widemargin.native.jit import compiled, helper, runtime_int
from widemargin.native.memory import Array
from widemargin.native.simd import (
    at,
    band_zeros,
    fma,
    four_zeros,
    interleave,
    is_single,
    load_like,
    load_panel,
    panel_lanes,
    prefetch,
    store,
    widen,
)


class Weights(NamedTuple):
    """The non-zero weights of several kernel expansions, in order of strip, then output."""

    source: Array
    output: Array
    weight: Array


@helper
def _mirror(strip: Array, height: int, count: int, out: Array, corner: int) -> None:
    """Write a strip's first rows, a multiple of four, as columns of `out` from a flat position."""
    width, stride, four = width_of(strip, count), out.shape[1], four_zeros(strip)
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
    band, stride = new_band(targets, len(target_rows)), out.shape[1]
    for j in range(0, len(target_rows), len(band.norms)):
        packed, column = target_rows[j : j + len(band.norms)], offset + j
        width, rows = width_of(out, len(packed)), source_rows
        if mirrors:
            rows = source_rows[: column + len(packed)]
        pack(kernel, targets, packed, band)
        for first in range(0, len(rows), STRIP):
            picked = rows[first : first + STRIP]
            fill_strip(kernel, sources, picked, band, len(packed))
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
    """Add the strip's weights from `entry` on, for `SUMS` targets. Returns the next entry."""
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
    band = new_band(targets, len(target_rows))
    sums = np.zeros((out.shape[1], -(-len(band.norms) // SUMS) * SUMS))
    for j in range(0, len(target_rows), len(band.norms)):
        packed = target_rows[j : j + len(band.norms)]
        width, entry = width_of(band.strip, len(packed)), runtime_int(0)
        pack(kernel, targets, packed, band)
        for first in range(0, len(source_rows), STRIP):
            fill_strip(kernel, sources, source_rows[first : first + STRIP], band, len(packed))
            start = entry
            for lane in range(0, len(packed), SUMS):
                entry = _add_weighted(band.strip, width, first, weights, start, sums, lane)
        for output in range(out.shape[1]):
            for lane in range(len(packed)):
                out[j + lane, output], sums[output, lane] = sums[output, lane], 0
