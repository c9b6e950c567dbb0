"""Equal rows merge exactly into one weighted row, and real tables are full of them."""

from typing import NamedTuple

import numpy as np

from widemargin.native.jit import compiled, helper, runtime_int
from widemargin.native.memory import Array
from widemargin.native.rows import Rows, column_at, span
from widemargin.native.simd import at, prefetch
from widemargin.native.threads import Team

_GOLDEN, _SCRAMBLE = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_SPARE_BITS = 20  # of the 64, which a key leaves unused


class Merged(NamedTuple):
    """The distinct weighted rows of a matrix, and how its rows map on to them."""

    first: Array  # for each distinct row, the first row equal to it
    weights: Array  # for each distinct row, the total weight of its copies
    distinct: Array  # for each row, its distinct row; -1 if it has no weight
    ahead: Array  # for each row, the total weight of its earlier copies
    own: Array  # for each row, its weight

    @classmethod
    def as_given(cls, weights: Array, codes: Array | None = None) -> "Merged":
        """No merging: only the rows without weight are left out. Any `codes` give the order."""
        first = np.flatnonzero(weights)
        first = first if codes is None else first[_order_of_codes(codes[first])]
        distinct = np.full(len(weights), -1)
        distinct[first] = np.arange(len(first))
        return cls(first, weights[first], distinct, np.zeros(len(weights)), weights)

    def _reordered(self, order: Array) -> "Merged":
        position = np.full(len(order) + 1, -1)  # the extra entry maps -1 to itself
        position[order] = np.arange(len(order))
        first, weights = self.first.take(order), self.weights.take(order)
        return Merged(first, weights, position.take(self.distinct), self.ahead, self.own)

    def share_out(self, coefficients: Array, caps: Array) -> tuple[Array, Array]:
        """Divide the distinct rows' coefficients (columns) among their copies.

        Copies fill in order, each up to its share of the cap, which gives the fewest support
        vectors. Returns the rows that get any, and their coefficients.
        """
        used = np.append(coefficients.any(axis=0), False)
        rows = np.flatnonzero(used[self.distinct])
        of = self.distinct[rows]
        whole, cap, weight = coefficients[:, of], caps[:, of], self.weights[of]
        if len(rows) == np.count_nonzero(used):
            return rows, whole
        size, limit = np.abs(whole), cap * (self.own[rows] / weight)
        taken = np.where(self.ahead[rows] > 0, cap, 0) * (self.ahead[rows] / weight)
        left = size - taken
        left[left < 1e-14 * size] = 0  # the rounding left over from full copies
        shares = np.sign(whole) * np.where(size >= cap, limit, np.minimum(left, limit))
        keep = shares.any(axis=0)
        return rows[keep], shares[:, keep]


@helper
def _entry_hash(value: float, column: int) -> np.uint64:
    bits, half = np.float64(value).view(np.uint64), np.uint64(32)
    mixed = (bits ^ (bits >> half)) + np.uint64(column) * _GOLDEN
    mixed = (mixed ^ (mixed >> half)) * _SCRAMBLE
    return mixed ^ (mixed >> half) if value != 0 else np.uint64(0)


@compiled
def _hash(rows: Rows, targets: Array, first: int, out: Array) -> None:
    """Keys that are equal for equal rows, whatever their layout and precision."""
    for k in range(len(out)):
        start, stop = span(rows, first + k)
        digest = _entry_hash(targets[first + k], runtime_int(-1))
        for entry in range(start, stop):
            digest += _entry_hash(at(rows.values, entry), column_at(rows, entry, start))
        out[k] = (digest * _GOLDEN) >> np.uint64(_SPARE_BITS)


@helper
def _equal(rows: Rows, a: int, b: int) -> bool:
    (start_a, stop_a), (start_b, stop_b) = span(rows, a), span(rows, b)
    if stop_a - start_a != stop_b - start_b:
        return False
    for k in range(stop_a - start_a):
        i, j = start_a + k, start_b + k
        if at(rows.values, i) != at(rows.values, j):
            return False
        if column_at(rows, i, start_a) != column_at(rows, j, start_b):
            return False
    return True


@compiled
def _merge(rows: Rows, keys: Array, targets: Array, table: Array, out: Merged) -> int:
    count, mask = 0, len(table) - 1
    for row in range(rows.height):
        if out.own[row] == 0:
            continue
        prefetch(table, keys[min(row + 16, rows.height - 1)] & mask)
        slot = keys[row] & mask
        while table[slot] >= 0:
            other = out.first[table[slot]]
            alike = keys[other] == keys[row] and targets[other] == targets[row]
            if alike and _equal(rows, other, row):
                break
            slot = (slot + 1) & mask
        if table[slot] < 0:
            table[slot], out.first[count] = count, row
            count += 1
        out.distinct[row] = table[slot]
        out.ahead[row] = out.weights[table[slot]]
        out.weights[table[slot]] += out.own[row]
    return count


def hashes(rows: Rows, targets: Array, team: Team) -> Array:
    """A key of 44 bits for each row together with its target."""
    n, targets, keys = rows.height, np.array(targets, np.float64), np.empty(rows.height, np.int64)
    team.split(lambda part: _hash(rows, targets, part.start, keys[part]), n, len(rows.values), 1)
    return keys


def merge(
    rows: Rows, targets: Array, weights: Array, team: Team, *, by_class: bool = False
) -> Merged:
    """Merge rows that are equal and have equal targets.

    The result is in order of hash, and `by_class` first in order of the targets, which are then
    codes. That shuffles sorted data, and makes a fit independent of the order of the rows.
    """
    n, targets = rows.height, targets.astype(np.float64)
    keys = hashes(rows, targets, team)
    table = np.full(2 << n.bit_length(), -1, np.int32)
    out = Merged(np.empty(n, np.int64), np.zeros(n), np.full(n, -1), np.zeros(n), weights.copy())
    count = _merge(rows, keys, targets, table, out)
    order = _order_of(keys.take(out.first[:count]))
    if by_class:
        order = order.take(_order_of_codes(targets.take(out.first.take(order))))
    return out._reordered(order)


def _order_of_codes(codes: Array) -> Array:
    return np.argsort(codes.astype(np.int16), kind="stable")  # which NumPy sorts in linear time


def _order_of(keys: Array) -> Array:
    """Each key carries its place in its lowest bits, as a sort is far quicker than an argsort."""
    bits = max(_SPARE_BITS, len(keys).bit_length())
    tagged = keys.view(np.uint64) >> (bits - _SPARE_BITS) << bits
    tagged |= np.arange(len(keys), dtype=np.uint64)
    tagged.sort()
    return np.asarray(tagged.view(np.int64) & ((1 << bits) - 1))
