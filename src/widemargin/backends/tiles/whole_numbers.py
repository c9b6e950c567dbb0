"""Rows that are whole multiples of one unit, as pixels and counts are, in 16-bit integers.

Their dot products are exact, and a processor takes twice as many at a time as in float32. Each
two integers travel as the bits of one float32, so only the innermost loops know.
"""

import numpy as np

from widemargin.backends.tiles.bands import Points
from widemargin.backends.tiles.layout import RowLayout
from widemargin.native.jit import compiled
from widemargin.native.memory import Array
from widemargin.native.rows import Rows, dense_copy, sparse_copy
from widemargin.native.simd import fma, load, register_lanes, total, zeros
from widemargin.native.threads import Team

_SAMPLE = 64  # rows that suggest the unit
_BLOCK_ENTRIES = 1 << 16
_LARGEST = 2**15 - 1
_FEW_PAIRS = 0.25  # of the entries
_ROUNDING = 2.0**-23  # of a row's length; float32 would move it half as far


@compiled
def _convert(block: Array, unit: float, out: Array, squares: Array) -> bool:
    """Write the rows in whole units, and their squared norms.

    False if a row is not in whole units, or if its dot products could pass 32 bits.
    """
    line = np.zeros((2, block.shape[1] + register_lanes(block)))
    wholes, errors, scale = line[0], line[1], 1 / unit
    for i in range(len(block)):
        row, own = block[i], out[i]
        for k in range(len(row)):
            wholes[k] = max(-_LARGEST, min(np.rint(row[k] * scale), _LARGEST))
            errors[k], own[k] = row[k] * scale - wholes[k], np.int32(wholes[k])
        size = error = zeros(line)
        for k in range(0, len(row), register_lanes(line)):
            size = fma(load(wholes, k), load(wholes, k), size)
            error = fma(load(errors, k), load(errors, k), error)
        squares[i] = total(size)
        if not (squares[i] < 2**31 and total(error) <= _ROUNDING**2 * squares[i]):
            return False
    return True


def _grid(layout: RowLayout, sample: Array) -> tuple[Array, float] | None:
    """The origin and the unit, if a sample has any. A dense layout is centred where it may be."""
    is_centred = layout.kernel.is_local and not layout.sparse
    origin = (
        layout.centre if layout.sparse and layout.centre is not None else sample[0] * is_centred
    )
    sample = sample - origin
    sizes = np.abs(sample)
    largest = sizes.max()
    if not largest > 0:
        return None
    unit = largest / np.rint(largest / sizes.min(where=sizes > 1e-6 * largest, initial=largest))
    # Sparse indicators are quicker as they are, unless neighbours often make a pair.
    paired = np.count_nonzero(sizes[:, :-1:2] * sizes[:, 1::2]) if unit == largest else np.inf
    if layout.sparse and paired < _FEW_PAIRS * np.count_nonzero(sizes):
        return None
    # Most data is on no grid, and one row is enough to show that.
    if np.abs(sample[-1] / unit - np.rint(sample[-1] / unit)).max() > 0.01:
        return None
    return origin + unit * np.rint(sample.mean(axis=0) / unit) * is_centred, unit


def in_whole_numbers(layout: RowLayout, rows: Rows, picked: Array, team: Team) -> Points | None:
    """The picked rows, or None if any is off the grid that a sample suggests."""
    sample = dense_copy(rows, picked[:: 1 + len(picked) // _SAMPLE], np.float64, None, team)
    if (grid := _grid(layout, sample)) is None:
        return None
    (origin, unit), height = grid, len(picked)
    pairs, squares = np.zeros((height, -(-rows.width // 2)), np.int32), np.empty(height)
    step, failures, counts = 1 + _BLOCK_ENTRIES // rows.width, list[int](), np.empty(height, int)

    def work(part: slice) -> None:
        for first in range(part.start, part.stop, step):
            own = slice(first, min(first + step, part.stop))
            if failures:
                return
            block = dense_copy(rows, picked[own], np.float64, origin, Team(1))
            if not _convert(block, unit, pairs[own].view(np.int16), squares[own]):
                failures.append(first)
            if layout.sparse:
                counts[own] = np.count_nonzero(pairs[own], axis=1)

    team.split(work, height, 4 * pairs.size, step)
    if failures:
        return None
    stored, longest = Rows.of(pairs), pairs.shape[1]
    if layout.sparse:
        stored = sparse_copy(stored, np.arange(height), np.int32, counts, team)
        longest = int(counts.max())
    stored = stored._replace(values=stored.values.view(np.float32))
    spans = np.array([0, stored.width, stored.width]), np.empty(0, np.float32)
    return Points(stored, (squares * unit**2).astype(np.float32), longest, False, *spans, unit)
