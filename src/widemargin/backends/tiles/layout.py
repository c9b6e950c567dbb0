"""Chooses the layout in which a kernel reads its rows, and knows what that layout costs."""

import math
from dataclasses import dataclass, replace

import numpy as np

from widemargin.backends.tiles.bands import Points
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.terms import DOT, L1, L2, Packing, Term
from widemargin.native.memory import Array
from widemargin.native.rows import (
    Rows,
    RowStatistics,
    dense_copy,
    row_statistics,
    shifted_copy,
    sparse_copy,
)
from widemargin.native.simd import REGISTER_BYTES
from widemargin.native.threads import Team

# Below this share of non-zeros, skipping the zeros beats the dense product, whichever
# container the rows came in.
SPARSE_DENSITY = 0.35
_WHOLE_DENSITY = 0.08  # whole numbers are first made dense, which costs emptier rows too much
_NARROW = 12  # up to this width, distances by differences cost little more than by products
_WIDE, _TALL = 32, 200  # from this size, it pays to look for values that most rows share
_MOST_SHIFTED = 1 << 23  # entries in float64; more are read in place, which saves their memory
_DOUBLE_COST = 2.2  # of an entry, beside float32's
_TRIED_COLUMNS = 256
_MEAN_SAMPLE, _MEDIAN_SAMPLE = 512, 48  # any point amid the data will do as a centre
_SINGLE_DECADES = 15  # squares of such values stay in float32's range
# The largest gamma |x|^2 at which |x|^2 + |z|^2 - 2 x.z keeps enough digits.
CANCELS_ABOVE = {np.dtype(np.float32): 50.0, np.dtype(np.float64): 1000.0}


def _size(term: Term, squared_norms: Array, nonzeros: Array) -> Array:
    """At least gamma times a row's dot product with itself, or its distance from the origin."""
    return term.gamma * (np.sqrt(nonzeros * squared_norms) if term.inner == L1 else squared_norms)


def _sample(rows: Rows, picked: Array, most: int, centre: Array | None = None) -> Array:
    return dense_copy(rows, picked[:: 1 + len(picked) // most], np.float64, centre, Team(1))


def _nearly_largest(squared_norms: Array) -> float:
    """Of a sample. A few rows may lie further out, since each row has its own `rounding`."""
    ordered = np.sort(squared_norms)
    return float(max(ordered[-1 - len(ordered) // 100], ordered[-1] / 20))


def _medians(values: Array) -> Array:
    """One of each column's own values: that which most rows share, if there is one."""
    return np.asarray(np.sort(values, axis=0)[len(values) // 2]).copy()


def _entry_cost(kernel: Kernel, steps: float, precision: np.dtype[np.floating]) -> float:
    """Rough nanoseconds, where a step is one feature of a dense product."""
    return float(
        (0.35 * len(kernel.terms) + 0.02 * steps) * (1 if precision == np.float32 else _DOUBLE_COST)
    )


@dataclass(frozen=True)
class RowLayout:
    """One way to turn a matrix's rows into `Points`."""

    kernel: Kernel
    dtype: np.dtype[np.floating]
    sparse: bool
    centre: Array | None
    by_differences: bool
    entry_cost: float  # rough nanoseconds for one kernel value
    nonzeros: float  # of an average row, less the centre if that keeps it sparse
    packing: Packing | None = None  # unless the kernel is one plain term
    is_whole: bool = False  # then `whole_numbers` makes the points, and `locate` cannot

    @classmethod
    def choose(
        cls,
        kernel: Kernel,
        rows: Rows,
        facts: RowStatistics,
        picked: Array,
        dtype: type[np.floating],
        *,
        shift_invariant: bool = False,
        is_seldom_read: bool = False,
    ) -> "RowLayout":
        """The fastest layout that is accurate for the picked rows.

        `shift_invariant` allows the linear kernel to be centred, which changes its values but
        not the solution of a problem whose coefficients sum to zero. A layout that `is_seldom_read`
        would not repay a shifted copy.
        """
        precision, single, term = np.dtype(dtype), dtype is np.float32, kernel.plain_term
        nonzeros = facts.nonzeros.take(picked).sum() / max(len(picked), 1)
        sparse = bool(term and rows.width > _NARROW and nonzeros < SPARSE_DENSITY * rows.width)
        largest, centre = facts.squared_norms.take(picked).max(initial=0.0), None
        may_shift = term is not None and term.inner == L2 and not (sparse or is_seldom_read)
        if may_shift and (shifted := cls._shifted(kernel, rows, picked, largest, precision)):
            return shifted
        if ((kernel.is_local and single) or (kernel.is_linear and shift_invariant)) and not sparse:
            values = _sample(rows, picked, _MEAN_SAMPLE)
            centre = kernel.centre_of(values)
            values -= centre
            largest = _nearly_largest(np.einsum("ij,ij->i", values, values))
        if term is None or (term.inner == L1 and not sparse):
            by_differences = True
        else:
            with np.errstate(over="ignore"):  # a size that overflows cancels too
                cancels = _size(term, largest, nonzeros) > CANCELS_ABOVE[precision]
            by_differences = term.inner != DOT and bool(cancels or rows.width <= _NARROW)
        packing = None if term else kernel.packing(rows.width)
        width = len(packing.columns) if packing else rows.width
        steps = (2 * nonzeros if sparse else width) * (1 + by_differences)
        cost = _entry_cost(kernel, steps, precision)
        return cls(kernel, precision, sparse, centre, by_differences, cost, nonzeros, packing)

    @classmethod
    def _shifted(
        cls, kernel: Kernel, rows: Rows, picked: Array, largest: float, dtype: np.dtype[np.floating]
    ) -> "RowLayout | None":
        """Sparse about each column's commonest value, as standardised indicators and counts are.

        `largest` is the largest squared norm of the picked rows.
        """
        if rows.width < _WIDE or len(picked) < _TALL:
            return None
        few = _sample(rows, picked, _MEDIAN_SAMPLE)
        tried = few[:, :: 1 + rows.width // _TRIED_COLUMNS]
        if np.count_nonzero(tried != _medians(tried)) >= SPARSE_DENSITY * tried.size:
            return None
        centre = _medians(few)
        facts = row_statistics(Rows.of(_sample(rows, picked, _MEAN_SAMPLE, centre)), Team(1))
        if (nonzeros := facts.nonzeros.mean()) >= SPARSE_DENSITY * rows.width:
            return None
        single = np.dtype(np.float32)
        cost = _entry_cost(kernel, 2 * nonzeros, single)
        layout = cls(kernel, single, True, centre, False, cost, nonzeros)
        if dtype == np.float64:
            return layout.widened(largest, len(picked) * rows.width)
        size = kernel.terms[0].gamma * _nearly_largest(facts.squared_norms)
        return None if size > CANCELS_ABOVE[single] else layout

    def widened(self, largest: float, entries: int) -> "RowLayout | None":
        """This float32 layout in float64, if that repays a copy of the rows about the centre.

        `largest` is the largest squared norm. In float64 not even that row's distances may cancel.
        """
        if self.centre is None or entries > _MOST_SHIFTED:
            return None
        reach = math.sqrt(largest) + float(np.linalg.norm(self.centre))
        double = np.dtype(np.float64)
        is_safe = self.kernel.terms[0].gamma * reach * reach <= CANCELS_ABOVE[double]
        if not (is_safe if self.sparse else self.kernel.is_linear):
            return None
        return replace(self, dtype=double, entry_cost=_DOUBLE_COST * self.entry_cost)

    @classmethod
    def in_single(
        cls, kernel: Kernel, rows: Rows, facts: RowStatistics, picked: Array, shift_invariant: bool
    ) -> "RowLayout | None":
        """The float32 layout, if the values are in its range and `rounding` covers their errors."""
        longest = float(facts.squared_norms.take(picked).max())
        sizes = np.log10(np.array([longest, *(term.gamma for term in kernel.terms)]) + 1e-300)
        if max(abs(kernel.decades(longest)), *np.abs(sizes)) >= _SINGLE_DECADES:
            return None
        layout = cls.choose(
            kernel, rows, facts, picked, np.float32, shift_invariant=shift_invariant
        )
        # Sparse differences are summed in an order that varies.
        return None if layout.sparse and layout.by_differences else layout

    def for_whole_numbers(self, width: int) -> "RowLayout | None":
        """This float32 layout, for rows in 16-bit integers. None if that would gain nothing."""
        term, is_shifted = self.kernel.plain_term, self.kernel.is_linear and self.centre is not None
        if term is None or term.inner == L1 or self.by_differences or is_shifted:
            return None
        gains = width >= _WIDE and self.nonzeros > _WHOLE_DENSITY * width
        if not (gains and REGISTER_BYTES >= 32):  # only x86 has the instruction
            return None
        cost = _entry_cost(
            self.kernel, 1.4 * self.nonzeros if self.sparse else 0.55 * width, self.dtype
        )
        return replace(self, entry_cost=cost, is_whole=True)

    @property
    def key(self) -> tuple[object, ...]:
        """On the same rows, layouts with one key differ only in the kernel's profile."""
        term = self.kernel.plain_term
        inner = term.inner if term else self.kernel
        return (
            self.dtype,
            self.sparse,
            self.centre is None,
            self.by_differences,
            self.is_whole,
            inner,
        )

    def locate(
        self, rows: Rows, facts: RowStatistics, picked: Array, team: Team
    ) -> tuple[Points, Array]:
        """Points that hold the picked rows, and where. Nothing is copied if `rows` will do."""
        term, places = self.kernel.plain_term, np.arange(len(picked))
        if packing := self.packing:
            values = packing.of(dense_copy(rows, picked, np.float64, self.centre, team))
            copy = Rows.of(values.astype(self.dtype, copy=False))
            norms = packing.squared_norms(values).astype(self.dtype)
            spans = packing.edges, packing.mismatches.astype(self.dtype)
            return Points(copy, norms, copy.width, self.by_differences, *spans), places
        spans = np.array([0, rows.width, rows.width]), np.empty(0, self.dtype)
        if self.sparse and self.centre is not None:
            copy = shifted_copy(rows, picked, self.centre)
            facts = row_statistics(copy, team)
            longest = int(facts.nonzeros.max(initial=0))
            points = Points(copy, facts.squared_norms, longest, self.by_differences, *spans)
            return points.astype(self.dtype), places
        longest = int(facts.nonzeros.take(picked).max(initial=0)) if self.sparse else 0
        needs_l1_norms = term is not None and term.inner == L1 and self.sparse
        as_given = rows.values.dtype == self.dtype == np.float64 and self.centre is None
        if as_given and rows.is_sparse == self.sparse and not needs_l1_norms:
            longest = longest if self.sparse else rows.width
            return Points(rows, facts.squared_norms, longest, self.by_differences, *spans), picked
        if self.sparse:
            copy = sparse_copy(rows, picked, self.dtype, facts.nonzeros.take(picked), team)
        else:
            copy = Rows.of(dense_copy(rows, picked, self.dtype, self.centre, team))
        if needs_l1_norms:
            owners = np.repeat(places, np.diff(copy.starts))
            norms = np.bincount(owners, np.abs(copy.values), len(picked))
        elif self.centre is None:
            norms = facts.squared_norms.take(picked)
        else:
            norms = row_statistics(copy, team).squared_norms
        longest = longest if self.sparse else copy.width
        return Points(copy, norms.astype(self.dtype), longest, self.by_differences, *spans), places

    def sizes(self, points: Points) -> tuple[Array, Array]:
        """The squared norms and the numbers of entries of rows that `locate` has copied."""
        rows = points.rows
        counts = np.diff(rows.starts) if self.sparse else np.full(rows.height, rows.width)
        return points.norms.astype(np.float64), counts

    def rounding(self, squared_norms: Array, nonzeros: Array) -> Array:
        """For each row an s, such that K[i, j] is computed to within about s[i] s[j].

        The norms are those of the rows in this layout. A sum of m rounded terms is taken to be
        off by sqrt(m) roundings, which is several times its standard deviation.
        """
        growth, error = np.sqrt(nonzeros) + 1, np.zeros(len(nonzeros))
        for term in self.kernel.terms:
            if term.inner == DOT or not self.by_differences:
                error += term.weight * term.error(_size(term, squared_norms, nonzeros), growth)
                continue
            # Differences do not cancel. But float32 and scales round the coordinates themselves.
            is_rounded = self.dtype == np.float32 or term.scales is not None
            moved = term.gamma ** (1 / term.inner) * np.sqrt(squared_norms) if is_rounded else 0
            error += term.weight * (term.error(np.array(0.4), growth) + moved)
        scale: Array = np.sqrt(error * (float(np.finfo(self.dtype).eps) / 2))
        return scale
