"""Keeps rows of a kernel matrix, within a memory budget."""

import copy
import math
import threading
from typing import Self

import numpy as np

from widemargin.backends.gram import ComputedGram, Gram, combine_rows
from widemargin.backends.tiles.on_demand import OnDemand, entries_for, fill_rows, open_matrix
from widemargin.native.jit import compiled
from widemargin.native.memory import Array, aligned_bytes, padded
from widemargin.native.simd import at, prefetch

# Nanoseconds. A cheaper entry than the first is as quickly computed again as read from memory. Only
# the dear ones repay eviction, and copying between rows, blocks and pairs.
_KEPT_ENTRY, _DEAR_ENTRY, _DEAR_ROW = 0.6, 2.5, 4000
# A smaller matrix is written out, which spares a first fit some compiling. In a larger, steps that
# each visit every row cost too much.
ON_DEMAND_ROWS = range(401, 9000)
_LEAST_LAZY_BYTES = 25 << 20  # each thread may take this much, as it may for a block
_LONGEST_CALL = 100_000_000  # nanoseconds
_IDLE_PRODUCTS = 2  # a cheap row that so many products have not used has fallen out of use
_CACHE_MISS = 16  # nanoseconds, when several overlap
_FEWEST_KEPT = 1500  # rows that a pair should be able to keep before another runs beside it
_BAND = 128  # rows; whole panels
_LARGEST_BATCH, _ENTRIES_A_TASK = 1 << 18, 1 << 19  # entries computed at a time


@compiled
def copy_tile(
    source: Array, rows: Array, columns: Array, out: Array, out_rows: Array, out_columns: Array
) -> None:
    """out[out_rows[i], out_columns[j]] = source[rows[i], columns[j]]."""
    for i in range(len(rows)):
        start, row = rows[i] * source.shape[1], out[out_rows[i]]
        for j in range(len(columns)):
            row[np.uint64(at(out_columns, j))] = at(source, start + at(columns, j))


@compiled
def copy_transposed(
    source: Array, rows: Array, columns: Array, out: Array, out_rows: Array, out_columns: Array
) -> None:
    """out[out_rows[j], out_columns[i]] = source[rows[i], columns[j]]."""
    last = len(columns) - 1
    for first in range(0, len(rows), 64):  # few enough source rows to stay in L1
        ahead = out_columns[min(first + 64, len(rows) - 1)]
        for j in range(0, len(columns), 2):  # two columns share the work on indices
            left, right = columns[j], columns[min(j + 1, last)]
            upper, lower = out[out_rows[j]], out[out_rows[min(j + 1, last)]]
            for k in range(0, 64, 64 // out.itemsize):  # the hardware follows too few rows
                prefetch(upper, ahead + k)
                prefetch(lower, ahead + k)
            for i in range(first, min(first + 64, len(rows))):
                start, to = at(rows, i) * source.shape[1], np.uint64(at(out_columns, i))
                upper[to], lower[to] = at(source, start + left), at(source, start + right)


def _carve(memory: Array, width: int, dtype: np.dtype[np.floating]) -> Array:
    """As many rows of a `width` x `width` matrix as `memory` holds."""
    stride = padded(width, dtype)
    height = min(width, len(memory) // (stride * dtype.itemsize))
    return memory[: height * stride * dtype.itemsize].view(dtype).reshape(height, stride)


def worth_caching(gram: Gram, size: int) -> bool:
    return gram.entry_cost >= _DEAR_ENTRY and size * gram.entry_cost >= _DEAR_ROW


def rows_within(budget: int, size: int, gram: ComputedGram) -> int:
    """Of a part of this size, beside its copy of the features. 0 if so few are of little use."""
    features = size * gram.width * gram.dtype.itemsize * gram.suits_single_rows(size)
    room = max(budget, _LEAST_LAZY_BYTES) - features
    rows = min(size, room * size // useful_bytes(size, gram.dtype))
    return rows if 3 * rows >= size else 0


def most_rows_a_call(gram: Gram) -> int:
    """Of a matrix that one compiled call may compute in full, since the clock waits for it."""
    return int(math.sqrt(_LONGEST_CALL / gram.entry_cost))


def comes_on_demand(gram: Gram, size: int, budget: int) -> bool:
    """Whether `with_cache` would offer a part of this size to compiled code."""
    if not (size in ON_DEMAND_ROWS and isinstance(gram, ComputedGram)):
        return False
    return gram.suits_single_rows(size) and rows_within(budget, size, gram) > 0


def _open(gram: ComputedGram, rows: int) -> OnDemand:
    """In this thread's cache, with room for so many rows."""
    entries = entries_for(rows, len(gram.index), gram.width, gram.dtype.itemsize)
    memory = gram.team.scratch.get("cache", entries, gram.dtype)
    return open_matrix(memory, gram.kernel, *gram.located())


def with_cache(gram: Gram, budget: int, blocks: tuple["ClassBlock", ...] = ()) -> Gram:
    """The matrix behind this thread's cache, if its entries cost more to compute than to keep."""
    size = len(gram.index)
    if isinstance(gram, ComputedGram) and size >= ON_DEMAND_ROWS.start:
        on_demand, rows = (
            comes_on_demand(gram, size, budget),
            rows_within(budget, size, gram),
        )
        if on_demand and worth_caching(gram, size):
            return CachedGram.around(gram, _open(gram, rows), blocks)
        if on_demand or (rows and _KEPT_ENTRY <= gram.entry_cost < _DEAR_ENTRY):
            return LazyGram(gram, rows, on_demand=on_demand)
    if not worth_caching(gram, len(gram.index)):
        return gram
    size = min(budget, useful_bytes(len(gram.index), gram.dtype))
    return CachedGram(gram, gram.team.scratch.get("cache", size, np.uint8), blocks)


def share_budget(
    gram: Gram, sizes: Array, threads: int, budget: int
) -> tuple[int, int, list["ClassBlock"]]:
    """Divide the budget among the pairs of classes of these sizes.

    Returns how many pairs to solve at once, the bytes for each, and each class's shared block.
    """
    largest = int(np.sort(sizes)[-2:].sum())
    if len(sizes) == 2 or not worth_caching(gram, largest):
        return threads, budget // threads, []
    wanted = useful_bytes(largest, gram.dtype)
    threads = max(1, min(threads, budget // min(wanted, _FEWEST_KEPT * wanted // largest)))
    each = min(budget // threads, wanted)
    needs = [useful_bytes(size, gram.dtype) for size in sizes.tolist()]
    share = min(1.0, (budget - threads * each) / sum(needs))
    if not gram.repeatable:  # a shared value would be that of whichever thread came first
        return threads, each, []
    blocks = zip(sizes.tolist(), needs, strict=True)
    return threads, each, [ClassBlock(size, int(share * need), gram.dtype) for size, need in blocks]


def useful_bytes(size: int, dtype: np.dtype[np.floating]) -> int:
    """The memory that holds a whole matrix."""
    return size * padded(size, dtype) * dtype.itemsize


class ClassBlock:
    """Rows of K within one class, which every pair with that class needs.

    Rows are added until the memory is full and never change, so threads read without a lock.
    """

    def __init__(self, size: int, budget: int, dtype: np.dtype[np.floating]) -> None:
        self.rows = _carve(aligned_bytes(budget), size, dtype)
        self.slot = np.full(size, -1)
        self._used, self._lock = 0, threading.Lock()

    def keep(self, members: Array, source: Array, rows: Array, first_column: int) -> None:
        with self._lock:
            count = min(len(members), len(self.rows) - self._used)
            slots = np.arange(self._used, self._used + count)
            self._used += count
        columns = np.arange(len(self.slot))
        copy_tile(source, rows[:count], first_column + columns, self.rows, slots, columns)
        self.slot[members[:count]] = slots


class LazyGram(Gram):
    """Keeps whole rows of a cheap matrix, as far as there is room.

    Fresh memory can cost more than such a row does. So one that has fallen out of use gives up its
    place, unless compiled code reads the rows `on_demand`.
    """

    def __init__(self, source: ComputedGram, rows: int, *, on_demand: bool) -> None:
        self._source, self.index, self.rounding = source, source.index, source.rounding
        self.dtype, self.team, self.entry_cost = source.dtype, source.team, source.entry_cost
        size = len(self.index)
        self._matrix = None
        if on_demand or source.suits_single_rows(size):
            self._matrix = _open(source, rows)
            self._rows, self._slots = self._matrix.K, self._matrix.slots
        else:
            self._rows, self._slots = self._buffer("cache", rows, size), np.full(size + 1, -1)
            self._slots[size] = 0  # as in `OnDemand`
        self.on_demand = self._matrix if on_demand else None
        self._last_used, self._clock = np.zeros(size, np.int64), 0

    def restrict(self, rows: Array) -> Gram:  # type: ignore[override]
        return self._source.restrict(rows)

    def tile(self, rows: Array, columns: Array, out: Array) -> None:
        self._source.tile(rows, columns, out)

    def square(self, rows: Array, out: Array) -> None:
        self._source.square(rows, out)

    def times(self, rows: Array, columns: Array, weights: Array) -> Array:
        self._clock += 1
        self._last_used[columns] = self._clock
        if len(missing := columns[self._slots[columns] < 0]):
            self._fetch(missing)
        slots, total = self._slots[columns], np.zeros(len(self.index))
        held = slots >= 0
        combine_rows(self._rows, slots[held], weights[held], total, self.team)
        if held.all():
            return total[rows]
        return total[rows] + self._source.times(rows, columns[~held], weights[~held])

    def _fetch(self, rows: Array) -> None:
        size, used, slots = len(self.index), self._slots[-1], self._slots[:-1]
        is_stale = (slots >= 0) & (self._last_used < self._clock - _IDLE_PRODUCTS)
        stale = np.flatnonzero(is_stale)[: 0 if self.on_demand else len(rows)]
        fresh = np.arange(used, min(used + len(rows) - len(stale), len(self._rows)))
        places = np.append(slots[stale], fresh)
        rows, self._slots[-1] = rows[: len(places)], used + len(fresh)
        slots[stale], slots[rows] = -1, places
        if (matrix := self._matrix) is not None:  # it writes in order, which suits fresh memory
            step = 4 * (1 + _ENTRIES_A_TASK // (4 * size))
            self.team.each(
                lambda k: fill_rows(matrix, rows[k : k + step]), range(0, len(rows), step)
            )
        elif len(rows):
            self._source.tile_at(rows, np.arange(size), self._rows, places)


class CachedGram(Gram):
    """Keeps the whole rows of K that `times` has used most recently.

    `blocks` divides the rows into consecutive classes whose values other pairs share.
    """

    def __init__(self, source: Gram, memory: Array, blocks: tuple[ClassBlock, ...] = ()) -> None:
        self.dtype, self.team, self.entry_cost = source.dtype, source.team, source.entry_cost
        self._start(source, memory)
        self._blocks = blocks

    @classmethod
    def around(cls, source: Gram, matrix: OnDemand, blocks: tuple[ClassBlock, ...]) -> Self:
        """Shares its rows with compiled code, until any row has to give up its place."""
        gram = cls(source, matrix.K.reshape(-1).view(np.uint8), blocks)
        gram._use(matrix.K, matrix.slots[:-1])
        gram.on_demand = matrix
        return gram

    def _start(self, source: Gram, memory: Array) -> None:
        self.index, self.rounding, size = source.index, source.rounding, len(source.index)
        self._source, self._memory, self._blocks = source, memory, ()
        self._use(_carve(memory, size, self.dtype), np.full(size, -1))

    def _use(self, rows: Array, slot: Array) -> None:
        self._rows, self._slot = rows, slot  # row of K -> row of `_rows`
        self.on_demand = None
        self._owner = np.full(len(self._rows), -1)
        self._last_used = np.zeros(len(self._rows), np.int64)
        self._clock, self.rows_kept = 1, len(self._rows)

    def _note_rows_on_demand(self) -> None:
        if self.on_demand is not None:
            held = np.flatnonzero(self._slot >= 0)
            new = held[self._owner[self._slot[held]] < 0]
            self._owner[self._slot[new]], self._last_used[self._slot[new]] = new, self._clock

    def restrict(self, rows: Array) -> Self:
        """The subset borrows the end of this memory, and is valid until this is used again."""
        self._note_rows_on_demand()
        row_bytes = self._rows.shape[1] * self.dtype.itemsize
        wanted = useful_bytes(len(rows), self.dtype)
        spare = max(len(self._memory) - wanted, len(self._memory) // 4) // row_bytes
        kept = min(np.flatnonzero(self._owner >= 0).max(initial=-1) + 1, spare)
        self._evict(np.arange(kept, len(self._rows)))
        subset = copy.copy(self)
        subset._start(self._source.restrict(rows), self._memory[kept * row_bytes :])
        known = np.flatnonzero(self._slot[rows] >= 0)[: len(subset._rows)]
        slots = np.arange(len(known))
        self._copy(self._slot[rows[known]], rows, subset._rows, slots, np.arange(len(rows)))
        subset._slot[known], subset._owner[slots], subset._last_used[slots] = slots, known, 1
        return subset

    def tile(self, rows: Array, columns: Array, out: Array) -> None:
        self._source.tile(rows, columns, out)

    def block(self, rows: Array) -> Array:
        slots, everything = self._slot[rows], np.arange(len(rows))
        known, new = np.flatnonzero(slots >= 0), np.flatnonzero(slots < 0)
        out = self._buffer("block", len(rows), len(rows))
        out[:, len(rows) :] = 0
        self._copy(slots[known], rows, out, known, everything)
        copy_transposed(out, known, new, out, new, known)

        def work(first: int) -> None:  # a band of one triangle, and its mirror image
            band, onward = new[first : first + _BAND], new[first:]
            tile = self._buffer("tile", len(onward), len(band))
            self._source.tile(rows[onward], rows[band], tile)
            down, across = np.arange(len(onward)), np.arange(len(band))
            copy_tile(tile, down, across, out, onward, band)
            copy_transposed(tile, down[len(band) :], across, out, band, onward[len(band) :])

        self.team.each(work, range(0, len(new), _BAND), 0 if len(new) > 2 * _BAND else 1)
        return out

    def times(self, rows: Array, columns: Array, weights: Array) -> Array:
        self._note_rows_on_demand()
        self._clock += 1
        slots = self._slot[columns]
        self._last_used[slots[slots >= 0]] = self._clock
        missing = np.flatnonzero(slots < 0)
        if len(missing):
            # Rows that this call needs stay, or a set larger than the cache would flush it.
            free = np.argsort(self._last_used, kind="stable")[: len(missing)]
            free = free[self._last_used[free] < self._clock]
            slots[missing[: len(free)]] = free
            self._fetch(columns[missing[: len(free)]], free)
        held, total = slots >= 0, np.zeros(len(self.index))
        combine_rows(self._rows, slots[held], weights[held], total, self.team)
        if held.all():
            return total[rows]
        return total[rows] + self._source.times(rows, columns[~held], weights[~held])

    def _evict(self, slots: Array) -> None:
        owners = self._owner[slots]
        self.on_demand = None if (owners >= 0).any() else self.on_demand
        self._slot[owners[owners >= 0]] = -1
        self._owner[slots], self._last_used[slots] = -1, 0

    def _fetch(self, rows: Array, slots: Array) -> None:
        self._evict(slots)
        # By symmetry, the rows already held give a column each. Far apart, those are slow to read.
        reading = min(_CACHE_MISS, 1.5 + 0.3 * len(self.index) / max(len(rows), 1))
        mirrored = (self._slot >= 0) & (reading < self.entry_cost)
        known, unknown = np.flatnonzero(mirrored), np.flatnonzero(~mirrored)
        copy_transposed(self._rows, self._slot[known], rows, self._rows, slots, known)
        if not self._blocks:
            self._compute(rows, unknown, self._rows, slots, unknown)
        first = 0
        for block in self._blocks:
            size = len(block.slot)
            inside = (rows >= first) & (rows < first + size)
            shared = np.where(inside, block.slot[np.where(inside, rows - first, 0)], -1)
            hit, columns = shared >= 0, np.arange(size)
            copy_tile(block.rows, shared[hit], columns, self._rows, slots[hit], first + columns)
            needed = unknown[(unknown >= first) & (unknown < first + size)]
            self._compute(rows[~hit], needed, self._rows, slots[~hit], needed)
            block.keep(rows[inside & ~hit] - first, self._rows, slots[inside & ~hit], first)
            first += size
        self._slot[rows], self._owner[slots], self._last_used[slots] = slots, rows, self._clock
        if self.on_demand is not None:  # then these were the first of the empty places
            self.on_demand.slots[-1] += len(slots)
            self._rows[slots, len(self.index) :] = 0  # SMO reads the padding too

    def _copy(self, slots: Array, columns: Array, out: Array, rows: Array, to: Array) -> None:
        def work(part: slice) -> None:
            copy_tile(self._rows, slots[part], columns, out, rows[part], to)

        self.team.split(work, len(slots), len(slots) * len(columns), 1)

    def _compute(self, rows: Array, columns: Array, out: Array, at: Array, to: Array) -> None:
        """out[at, to] = K[rows, columns]."""
        if len(rows) == 0:
            return
        across = np.arange(len(rows))

        # The few rows are packed and the many columns stream past them: packing is the dearer.
        def work(part: slice) -> None:
            step = max(256, _LARGEST_BATCH // len(rows))
            for first in range(part.start, part.stop, step):
                batch = slice(first, min(first + step, part.stop))
                tile = self._buffer("tile", batch.stop - first, len(rows))
                self._source.tile(columns[batch], rows, tile)
                copy_transposed(tile, np.arange(len(tile)), across, out, at, to[batch])

        self.team.split(work, len(columns), len(rows) * len(columns) * self.entry_cost, 16)
