"""A small kernel matrix whose rows are computed when compiled code first needs them.

The rows of X are stored feature by feature, so that one row of K is one pass over them. An entry
comes from the same operations in the same order as in `tiles`, and has the same bits.
"""

from typing import NamedTuple

import numpy as np

from widemargin.backends.cpu.tiles import Points
from widemargin.kernels.registry import apply_profile
from widemargin.kernels.terms import DOT, add_difference
from widemargin.native.jit import compiled, helper
from widemargin.native.memory import Array
from widemargin.native.rows import column_at, span
from widemargin.native.simd import at, fma, full, load_panel, panel_lanes, store


class OnDemand(NamedTuple):
    """Of `K`, only the diagonal and the rows that are `ready` hold anything."""

    K: Array
    ready: Array
    kernel: Array  # the record of its one term
    points: Points
    places: Array  # of the matrix's rows among the points
    across: Array  # a row for each feature, then the squared norms; as wide as K


@compiled
def lay_out(matrix: OnDemand) -> None:
    """Fill in `across` and the diagonal."""
    K, rows, across = matrix.K, matrix.points.rows, matrix.across
    for k in range(len(across)):
        for i in range(across.shape[1]):
            across[k, i] = 0
    for i, place in enumerate(matrix.places):
        start, stop = span(rows, place)
        for entry in range(start, stop):
            across[column_at(rows, entry, start), i] = at(rows.values, entry)
        across[rows.width, i] = matrix.points.norms[place]
    diagonal = K[0]
    for i in range(len(diagonal)):
        diagonal[i] = across[rows.width, i] * (matrix.kernel[0].inner == DOT)
    apply_profile(matrix.kernel[0], diagonal, len(diagonal))
    for i in range(len(K)):
        K[i, i] = diagonal[i]


@helper
def compute_row(matrix: OnDemand, i: int) -> None:
    rows, across, out = matrix.points.rows, matrix.across, matrix.K[i]
    (start, stop), width, inner = span(rows, matrix.places[i]), len(out), matrix.kernel[0].inner
    for first in range(0, width, panel_lanes(out)):
        total = full(load_panel(across, 0), 0)
        if matrix.points.by_differences:
            for k in range(rows.width):
                difference = load_panel(across, k * width + first) - at(rows.values, start + k)
                total = add_difference(difference, total, inner)
        else:
            for entry in range(start, stop):
                z = load_panel(across, column_at(rows, entry, start) * width + first)
                total = fma(z, at(rows.values, entry), total)
            if inner != DOT:
                norms = load_panel(across, rows.width * width + first) + across[rows.width, i]
                total = fma(total, -2, norms)
        store(out, first, total)
    apply_profile(matrix.kernel[0], out, width)
    matrix.ready[i] = np.True_
