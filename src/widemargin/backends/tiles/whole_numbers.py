"""Rows that are whole multiples of one unit, as pixels and counts are, in 16-bit integers.

Their dot products are exact, and a processor takes twice as many at a time as in float32. Each
two integers travel as the bits of one float32, so only the innermost loop of `tiles` knows.
"""

import numpy as np

from widemargin.backends.tiles.bands import Points
from widemargin.native.jit import compiled
from widemargin.native.memory import Array
from widemargin.native.rows import Rows, dense_copy
from widemargin.native.simd import fma, load, register_lanes, total, zeros
from widemargin.native.threads import Team

_SAMPLE = 64  # rows that suggest the unit
_BLOCK_ENTRIES = 1 << 16
_LARGEST = 2**15 - 1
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


def in_whole_numbers(rows: Rows, picked: Array, team: Team, *, centred: bool) -> Points | None:
    """The picked rows, or None if any is off the grid. `centred` moves the origin to their midst.

    A sample suggests the unit, and then every row is checked.
    """
    sample = dense_copy(rows, picked[:: 1 + len(picked) // _SAMPLE], np.float64, None, team)
    origin = sample[0] * centred
    sample -= origin
    sizes = np.abs(sample)
    largest = sizes.max()
    if not largest > 0:
        return None
    unit = largest / np.rint(largest / sizes.min(where=sizes > 1e-6 * largest, initial=largest))
    origin += unit * np.rint(sample.mean(axis=0) / unit) * centred
    pairs, squares = np.zeros((len(picked), -(-rows.width // 2)), np.float32), np.empty(len(picked))
    step, failures = 1 + _BLOCK_ENTRIES // rows.width, list[int]()

    def work(part: slice) -> None:
        for first in range(part.start, part.stop, step):
            own = slice(first, min(first + step, part.stop))
            if failures:
                return
            block = dense_copy(rows, picked[own], np.float64, origin, Team(1))
            if not _convert(block, unit, pairs[own].view(np.int16), squares[own]):
                failures.append(first)

    team.split(work, len(picked), 2 * pairs.size, step)
    if failures:
        return None
    width, norms = pairs.shape[1], (squares * unit**2).astype(np.float32)
    spans = np.array([0, width, width]), np.empty(0, np.float32)
    return Points(Rows.of(pairs), norms, width, False, *spans, unit)
