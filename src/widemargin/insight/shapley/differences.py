"""Where one row differs from each background row, laid out for compiled code.

A player whose entries are the same in both rows changes no coalition's worth, so it drops out of
that pair's game. That is what keeps pixels and sparse text affordable.
"""

from typing import NamedTuple, Self

import numpy as np

from widemargin.native.jit import compiled, helper
from widemargin.native.memory import Array, Scratch
from widemargin.native.rows import Rows, column_at, span
from widemargin.native.simd import REGISTER_BYTES

LANES = REGISTER_BYTES // 8  # support vectors that are worked on at once


class RowDifferences(NamedTuple):
    """Each pair of rows has `room` places in each array, from `pair * room`.

    The columns that differ come first, by player. Those that agree fill the places from the end.
    """

    room: int
    columns: Array
    own: Array  # the row's entries
    other: Array  # the background row's
    players: Array  # those that differ
    ends: Array  # of each such player's places
    player_counts: Array  # for each pair
    first_agreeing: Array  # for each pair, a place

    @classmethod
    def empty(cls, pairs: int, room: int, scratch: Scratch) -> Self:
        columns, players, ends = scratch.get("places", 3 * pairs * room, np.int64).reshape(3, -1)
        own, other = scratch.get("entries", 2 * pairs * room, np.float64).reshape(2, -1)
        counts, firsts = np.empty((2, pairs), np.int64)
        return cls(room, columns, own, other, players, ends, counts, firsts)


@compiled
def find_differences(
    rows: Rows, row: int, background: Rows, first: int, players: Array, out: RowDifferences
) -> None:
    """Fill `out` for one row and the background rows from `first`."""
    start, stop = span(rows, row)
    for pair in range(len(out.player_counts)):
        other_start, other_stop = span(background, first + pair)
        i, k, base = start, other_start, pair * out.room
        place, slot, agreeing = base, base, base + out.room
        while i < stop or k < other_stop:
            left = column_at(rows, i, start) if i < stop else rows.width
            right = column_at(background, k, other_start) if k < other_stop else rows.width
            column = min(left, right)
            x = rows.values[i] if left == column else 0.0
            z = background.values[k] if right == column else 0.0
            i, k = i + (left == column), k + (right == column)
            if x == z:
                agreeing -= 1
                out.columns[agreeing], out.own[agreeing] = column, x
                continue
            out.columns[place], out.own[place], out.other[place] = column, x, z
            place += 1
            if slot == base or out.players[slot - 1] != players[column]:
                slot += 1
            out.players[slot - 1], out.ends[slot - 1] = players[column], place
        out.player_counts[pair], out.first_agreeing[pair] = slot - base, agreeing


@helper
def transpose(vectors: Rows, first: int, factor: float, tile: Array) -> None:
    """Write `factor` times the vectors from `first` into a tile, with a register for each column.

    Only stored entries are written, so a factor of 0 clears the tile again.
    """
    for lane in range(min(LANES, vectors.height - first)):
        start, stop = span(vectors, first + lane)
        for entry in range(start, stop):
            tile[column_at(vectors, entry, start) * LANES + lane] = factor * vectors.values[entry]
