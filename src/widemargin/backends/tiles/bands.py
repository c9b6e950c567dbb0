"""Rows as the product reads them, and a band of them packed one to a lane."""

from typing import NamedTuple

import numpy as np

from widemargin.kernels.terms import DOT
from widemargin.native.jit import compiled, helper, inlined, runtime_int
from widemargin.native.memory import Array
from widemargin.native.rows import Rows, frozen, span
from widemargin.native.simd import (
    ALIGNMENT,
    BAND_BYTES,
    at,
    full,
    load_panel,
    panel_lanes,
    store,
)

STRIP = 48  # source rows whose products stay in L1 together; a multiple of 12
_LONGEST = 1 << 14  # features
SUMS = BAND_BYTES // 8  # targets whose weighted sums are held in registers together


class Points(NamedTuple):
    """Rows in the precision and layout in which kernel values are computed."""

    rows: Rows
    norms: Array  # squared lengths; for sparse rows under the L1 distance, sums of |x|
    longest: int  # no row has more stored entries
    by_differences: bool  # take distances from x - z, as |x|^2 + |z|^2 - 2 x.z would cancel
    edges: Array  # these two are as in `Packing`
    mismatches: Array
    unit: float = 0.0  # if not 0, each entry holds two whole numbers of this: see `whole_numbers`

    def astype(self, dtype: np.dtype[np.floating]) -> "Points":
        values, norms, mismatches = (
            each.astype(dtype, copy=False)
            for each in (self.rows.values, self.norms, self.mismatches)
        )
        rows = self.rows._replace(values=frozen(values))
        return self._replace(rows=rows, norms=norms, mismatches=mismatches)


class Band(NamedTuple):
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


@inlined
def width_of(like: Array, count: int) -> int:
    return int(-(-count // panel_lanes(like)) * panel_lanes(like))


@compiled
def new_band(points: Points, targets: int) -> Band:
    rows, sparse = points.rows, len(points.rows.starts) > 0
    # It is one panel wide for sparse differences, which visit every feature that occurs in it,
    # and for rows so long that its fresh memory would cost more than the products.
    is_narrow = points.by_differences if sparse else rows.width > _LONGEST
    most = 1 if is_narrow else BAND_BYTES // rows.values.itemsize
    lanes = width_of(rows.values, max(1, min(most, targets)))
    depth, room = min(rows.width, lanes * points.longest) + 1, STRIP * lanes + SUMS
    a, b = depth * lanes, (depth + 1) * lanes
    c, d = b + room, b + 2 * room
    memory = np.empty(d + STRIP + depth + ALIGNMENT, rows.values.dtype)
    memory = memory[-np.int64(memory.ctypes.data) % ALIGNMENT // memory.itemsize :]
    places = np.zeros(depth + sparse * rows.width, np.int32)
    for k in range(a, d + STRIP + depth):
        memory[k] = 0
    parts = memory[:a], memory[a:b], memory[d : d + STRIP], memory[b:c], memory[c:d]
    return Band(*parts, places[depth:], places[:depth], memory[d + STRIP :])


@inlined
def needs_norms(kernel: Array, points: Points) -> bool:
    """Whether a distance is taken as |x|^2 + |z|^2 - 2 x.z. The kernel then has one term."""
    return kernel[0].inner != DOT and not points.by_differences


@inlined
def product_factor(inner: int, points: Points) -> float:
    """What turns a sum of stored products into x.z, or into a distance's -2 x.z."""
    return (points.unit**2 or 1.0) * (1 if inner == DOT else -2)


@inlined
def clear(values: Array, first: int, count: int) -> None:
    for k in range(first, first + count, panel_lanes(values)):
        store(values, k, full(load_panel(values, 0), 0))


@helper
def pack(kernel: Array, points: Points, picked: Array, band: Band) -> None:
    rows, values, width = points.rows, band.values, width_of(band.values, len(picked))
    for lane in range(len(picked) * needs_norms(kernel, points)):
        band.norms[lane] = points.norms[picked[lane]]
    if len(rows.starts) == 0:
        # Sixteen features at a time, so that the scattered writes stay in L1.
        for first in range(0, rows.width, 16):
            count = min(16, rows.width - first)
            if len(picked) < width:
                clear(values, first * width, count * width)
            for lane in range(len(picked)):
                start, to = at(picked, lane) * rows.width + first, first * width + lane
                for k in range(count):
                    values[np.uint64(to + k * width)] = at(rows.values, start + k)
        return
    for k in range(1, band.features[0]):
        band.place[band.features[k]] = 0
    used = runtime_int(0)
    clear(values, used, width)
    used += 1
    for lane in range(len(picked)):
        start, stop = span(rows, picked[lane])
        for entry in range(start, stop):
            feature = at(rows.columns, entry)
            if at(band.place, feature) == 0:
                band.place[feature], band.features[used] = used, feature
                clear(values, used * width, width)
                used += 1
            values[at(band.place, feature) * width + lane] = at(rows.values, entry)
    band.features[0] = used
