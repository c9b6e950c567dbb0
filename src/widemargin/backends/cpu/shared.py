"""One stored matrix for many kernels.

A kernel of one term is a profile of distances or dot products. Those are dear and the profile is
cheap. So they are kept, and the profile is applied on reading, which gives the very bits that
computing the entry would.
"""

import copy
import threading
from collections.abc import Callable
from typing import Self

import numpy as np

from widemargin.backends.gram import ComputedGram, Gram
from widemargin.backends.precision import Grams
from widemargin.kernels.registry import IDENTITY, apply_profile
from widemargin.native.jit import compiled, helper, runtime_int
from widemargin.native.memory import Array, aligned_bytes, padded
from widemargin.native.simd import at, fma, load, load_like, register_lanes, store, widen

_READ_COST = 0.8  # nanoseconds to fetch an entry and apply its profile
_WORTH_KEEPING = 1.2  # nanoseconds to compute one
_LEAST_SHARE = 0.5  # with fewer rows than this kept, a cache of the rows in use does better


@helper
def _read(kernel: Array, kept: Array, row: int, columns: Array, whole: bool, out: Array) -> None:
    """A row's kernel values at some columns or, if `whole`, at all from columns[0] on."""
    start = row * kept.shape[1]
    if whole:
        for j in range(0, len(out), register_lanes(out)):
            store(out, j, load(kept, start + columns[0] + j))
    else:
        for j in range(len(columns)):
            out[j] = at(kept, start + at(columns, j))
        for j in range(len(columns), len(out)):
            out[j] = 0
    apply_profile(kernel[0], out, len(out))


@compiled
def _read_tile(
    kernel: Array, kept: Array, rows: Array, columns: Array, out: Array, out_rows: Array
) -> None:
    for i in range(len(rows)):
        _read(kernel, kept, rows[i], columns, bool(runtime_int(0)), out[out_rows[i]])


@compiled
def _read_sum(
    kernel: Array,
    kept: Array,
    rows: Array,
    weights: Array,
    columns: Array,
    whole: bool,
    out: Array,
) -> None:
    """out += weights @ K[rows, columns], in float64; `out` is padded to whole panels."""
    line = np.empty(len(out), kept.dtype)
    for i in range(len(rows)):
        _read(kernel, kept, rows[i], columns, whole, line)
        for j in range(0, len(out), register_lanes(line)):
            values = load(line, j)
            store(out, j, fma(widen(values), weights[i], load_like(out, j, values)))


class SharedGram(Gram):
    """Reads the first `height` rows of K from kept distances or products; computes the others."""

    def __init__(self, source: ComputedGram, kept: Callable[[], Array], height: int) -> None:
        self._source, self._kept, self._height = source, kept, height
        self.index, self.rounding = source.index, source.rounding
        self.dtype, self.team = source.dtype, source.team
        missing = 1 - height / len(source.index)
        self.entry_cost = _READ_COST + missing * source.entry_cost

    def restrict(self, rows: Array) -> Self:
        subset = super().restrict(rows)
        subset._source = self._source.restrict(rows)
        return subset

    def tile(self, rows: Array, columns: Array, out: Array) -> None:
        sources, targets, kept = self.index[rows], self.index[columns], self._kept()
        held, rest = np.flatnonzero(sources < self._height), np.flatnonzero(sources >= self._height)

        def work(part: slice) -> None:
            _read_tile(self._source.kernel, kept, sources[held[part]], targets, out, held[part])

        self.team.split(work, len(held), len(held) * len(columns) * _READ_COST, 1)
        if len(rest):
            computed = self._buffer("rest", len(rest), len(columns))
            self._source.tile(rows[rest], columns, computed)
            out[rest] = computed

    def times(self, rows: Array, columns: Array, weights: Array) -> Array:
        held, kept = self.index[columns] < self._height, self._kept()
        sources, factors, targets = self.index[columns[held]], weights[held], self.index[rows]
        whole = 2 * len(rows) > kept.shape[1]  # streaming a row then beats picking from it
        wanted = np.arange(kept.shape[1]) if whole else targets
        total = np.zeros(padded(len(wanted), self.dtype))

        def work(part: slice) -> None:
            out = total[part.start : padded(part.stop, self.dtype)]
            _read_sum(self._source.kernel, kept, sources, factors, wanted[part], whole, out)

        cost = len(wanted) * len(sources) * _READ_COST
        self.team.split(work, len(wanted), cost, padded(1, self.dtype))
        product = total[targets] if whole else total[: len(rows)]
        if not held.all():
            product += self._source.times(rows, columns[~held], weights[~held])
        return product


class _Kept:
    """The first rows of a matrix of distances or products, computed when first read."""

    def __init__(self, gram: ComputedGram, height: int) -> None:
        self._gram, self.height = copy.copy(gram), height
        self._gram.kernel = gram.kernel.copy()
        self._gram.kernel["profile"] = IDENTITY
        self.bytes = height * padded(len(gram.index), gram.dtype) * gram.dtype.itemsize
        self._matrix: Array | None = None
        self._lock = threading.Lock()

    def __call__(self) -> Array:
        with self._lock:
            if self._matrix is None:
                matrix = aligned_bytes(self.bytes).view(self._gram.dtype).reshape(self.height, -1)
                everything = np.arange(len(self._gram.index))
                if self.height == len(everything):
                    self._gram.square(everything, matrix)
                else:
                    self._gram.tile(everything[: self.height], everything, matrix)
                self._matrix = matrix
            return self._matrix


def layouts(grams: Grams) -> tuple[object, object]:
    """Equal for the kernels that can share what a `KernelStore` holds at one time."""
    return getattr(grams.fast, "layout", None), getattr(grams.exact, "layout", None)


class KernelStore:
    """Holds, within a budget, what the kernels on one set of rows have in common."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._kept: dict[object, _Kept] = {}

    @property
    def bytes(self) -> int:
        return sum(kept.bytes for kept in self._kept.values())

    def turn_to(self, grams: Grams) -> None:
        """Make ready for kernels with the `layouts` of this one, and forget all others."""
        self._kept = {key: kept for key, kept in self._kept.items() if key in layouts(grams)}
        for gram in grams.fast, grams.exact:
            if not isinstance(gram, ComputedGram) or gram.layout in self._kept:
                continue
            if len(gram.kernel) > 1 or gram.kernel[0]["weight"] != 1:
                continue
            size, cheap = len(gram.index), _WORTH_KEEPING * gram.dtype.itemsize / 4
            row_bytes = padded(size, gram.dtype) * gram.dtype.itemsize
            height = min(size, (self._budget - self.bytes) // row_bytes)
            if gram.entry_cost >= cheap and height >= _LEAST_SHARE * size:
                self._kept[gram.layout] = kept = _Kept(gram, height)
                if gram is grams.fast:  # now, while every thread can help
                    kept()

    def share(self, grams: Grams) -> Grams:
        """The same matrices, read from the store where it has them."""

        def shared(gram: Gram) -> Gram:
            if not isinstance(gram, ComputedGram) or gram.layout not in self._kept:
                return gram
            return SharedGram(gram, self._kept[gram.layout], self._kept[gram.layout].height)

        exact = shared(grams.exact)
        fast = exact if grams.fast is grams.exact else shared(grams.fast)
        return grams._replace(fast=fast, exact=exact)
