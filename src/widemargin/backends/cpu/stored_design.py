"""The design of dense or sparse rows that are in memory."""

import copy
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import DTypeLike

from widemargin.backends.cpu import products
from widemargin.backends.design import Design
from widemargin.native.extended import exact_residuals
from widemargin.native.memory import Array, aligned_zeros
from widemargin.native.once import cached_property
from widemargin.native.row_copies import copied_rows, matrix_of
from widemargin.native.rows import (
    Matrix,
    Rows,
    dense,
    frozen,
    is_sparse,
    row_statistics,
    sparse_copy,
)
from widemargin.native.simd import REGISTER_BYTES
from widemargin.native.threads import Team

_SAMPLE, _SAMPLE_ENTRIES = 256, 1 << 18  # the most that tell the density and the centre
_SPARSE_BELOW = 0.25  # the density at which skipping zeros beats vector arithmetic
_OUTER_PRODUCTS_BELOW = 0.15  # the same for the Gram matrix
_BLOCK_ENTRIES = 1 << 16  # a dense block stays in the L2 cache
_NARROW, _NARROW_ROWS = 160, 48  # a block of about this size stays in the L1 cache
_SHORT_ROWS = 32  # dense rows with fewer entries gain nothing from being taken four at a time
_FEW_OUTPUTS = 10  # with more, BLAS repays the copying of dense blocks
_SMALL_BYTES = 32 << 20  # a copy of this size counts as working memory


class StoredDesign(Design):
    def __init__(self, rows: Rows, centre: Array, team: Team, *, intercept: bool) -> None:
        self._rows, self.centre, self.team, self.intercept = rows, centre, team, intercept
        self._picked = np.arange(rows.height)
        # The relative error that X's entries may have come with. Sums of float64 add to theirs.
        self.precision = 6e-8 if rows.values.dtype == np.float32 else 2.2e-16
        self.width = rows.width + 1
        self._row_entries = len(rows.values) / max(rows.height, 1)

    @classmethod
    def of(
        cls, X: Matrix, weights: Array, team: Team, *, intercept: bool, is_copy: bool = False
    ) -> "StoredDesign":
        """X in the layout that suits it, which copies at most its non-zeros.

        If X `is_copy` of the caller's data, it is not copied again, and may be changed.
        """
        rows, centre = Rows.of(X), np.zeros(X.shape[1])
        counted = np.arange(rows.height) if weights.all() else np.flatnonzero(weights)
        wanted = _SAMPLE if is_sparse(X) else min(_SAMPLE, max(16, _SAMPLE_ENTRIES // rows.width))
        sample = counted[:: 1 + len(counted) // wanted]
        if not is_sparse(X):
            values = X[sample]
            few = np.count_nonzero(values) < _SPARSE_BELOW * values.size and X.shape[1] >= 16
            if not few or (is_copy and X.nbytes > _SMALL_BYTES):
                # A median is one of the values, so a constant column becomes exactly zero.
                median = np.partition(values, len(sample) // 2, axis=0)[len(sample) // 2]
                return cls(rows, centre + median * intercept, team, intercept=intercept)
            nonzeros = row_statistics(rows, team).nonzeros
            rows = sparse_copy(rows, np.arange(rows.height), X.dtype, nonzeros, team)
            is_copy = True
        design = cls(rows, centre, team, intercept=intercept)
        if intercept:
            design._rows, design.centre = _full_columns_centred(rows, counted, sample, is_copy)
        return design

    @property
    def height(self) -> int:
        return len(self._picked)

    def product_cost(self, outputs: int = 1) -> float:
        each = (1.0 if self._rows.is_sparse else 0.4) * (1 + outputs // 8)
        return self.height * (5 + self._row_entries * each) + 2 * self.width * outputs

    def gram_cost(self) -> float:
        full = self.width + 0.025 * self.width**2
        return self.height * (0.6 * self._row_entries**2 if self._by_outer_products else full)

    @property
    def _by_outer_products(self) -> bool:
        return self._rows.is_sparse and self._row_entries < _OUTER_PRODUCTS_BELOW * self.width

    def as_rows(self) -> tuple[Rows, Array, Array]:
        """For methods that visit single rows: the matrix, which rows of it, and the centre."""
        return self._rows, self._picked, self.centre

    def shifted(self, shift: Array) -> "StoredDesign":
        """Dense rows about another centre."""
        moved = self.take_rows(np.arange(self.height))
        moved.centre = self.centre + shift
        return moved

    def without_intercept(self) -> "StoredDesign":
        bare = self.take_rows(np.arange(self.height))
        bare.intercept = False
        return bare

    def take_rows(self, rows: Array) -> "StoredDesign":
        subset = copy.copy(self)
        subset._picked = self._picked[rows]
        vars(subset).pop("row_products", None)
        return subset

    def narrowed(self, columns: Array) -> "StoredDesign | None":
        rows, entries = self._rows, len(columns) * self._rows.height
        if rows.is_sparse and 12 * min(entries, len(rows.values)) > _SMALL_BYTES:
            wanted, step = np.zeros(rows.width, bool), 1 + len(rows.values) // _BLOCK_ENTRIES
            wanted[columns] = True
            entries = step * int(wanted[rows.columns[::step]].sum())
        if 12 * min(entries, len(rows.values)) > _SMALL_BYTES:
            return None
        if rows.is_sparse:
            part = matrix_of(rows)[:, columns]
        else:
            part = rows.values.reshape(rows.height, rows.width).take(columns, axis=1)
        subset = StoredDesign(
            Rows.of(part), self.centre[columns], self.team, intercept=self.intercept
        )
        subset._picked, subset.precision = self._picked, self.precision
        return subset

    def blocks(
        self,
        part: slice,
        weights: Array | None = None,
        extra: Array | None = None,
        least: int = 256,
    ) -> Iterator[tuple[slice, Array]]:
        """Dense blocks of the rows of [A, extra], each times the root of its weight."""
        width = self.width + (0 if extra is None else extra.shape[1])
        for span in self._spans(part, max(least, _BLOCK_ENTRIES // width)):
            count = span.stop - span.start
            block = self.team.scratch.get("design", count * width, np.float64).reshape(count, width)
            scales = np.ones(count) if weights is None else np.sqrt(weights[span])
            products.fill_block(self._rows, self._picked[span], self.centre, scales, block)
            if not self.intercept:
                block[:, self.width - 1] = 0
            if extra is not None:
                np.multiply(extra[span], scales[:, None], out=block[:, self.width :])
            yield span, block

    def _is_plain(self, outputs: int) -> bool:
        """Whether a product is quickest one row at a time."""
        return outputs == 1 and (self._rows.is_sparse or self.width < _SHORT_ROWS)

    def times(self, W: Array) -> Array:
        outputs, rows, centre = W.shape[1], self._rows, self.centre
        out, plain = np.empty((self.height, outputs)), self._is_plain(outputs)
        laid_out = _padded(W) if rows.is_sparse and not plain else W.T.copy()

        def work(part: slice) -> None:
            if plain:
                products.times_vector(rows, self._picked[part], centre, laid_out[0], out[part, 0])
            elif rows.is_sparse:
                products.sparse_times(rows, self._picked[part], laid_out, out[part])
            elif outputs <= _FEW_OUTPUTS:
                products.dense_times(rows, self._picked[part], centre, laid_out, out[part])
            else:
                for span, block in self.blocks(part):
                    np.matmul(block, W, out=out[span])

        self.over_parts(work, self.product_cost(outputs))
        return out

    def transposed_times(self, V: Array, *, squared: bool = False) -> Array:
        outputs, rows, centre, V = V.shape[1], self._rows, self.centre, np.ascontiguousarray(V)

        def work(part: slice) -> Array:
            out, picked = np.zeros((outputs, self.width)), self._picked[part]
            if self._is_plain(outputs):
                products.transposed_times_vector(rows, picked, centre, V[part, 0], squared, out[0])
            elif rows.is_sparse:
                out = _padded(out.T)
                products.sparse_transposed_times(rows, picked, V[part], squared, out)
                return out[:, :outputs]
            elif outputs <= _FEW_OUTPUTS:
                products.dense_transposed_times(rows, picked, centre, V[part], squared, out)
            else:
                for span, block in self.blocks(part):
                    out += V[span].T @ (np.square(block, out=block) if squared else block)
            return out.T

        out = np.ascontiguousarray(self._summed(work, self.product_cost(outputs)))
        out[-1] *= self.intercept
        return out

    def gram(self, weights: Array, extra: Array | None = None) -> Array:
        """B' diag(weights) B for B = [A, extra], and weights that are not negative."""
        columns = np.empty((self.height, 0)) if extra is None else np.ascontiguousarray(extra)
        size, rows, outer = self.width + columns.shape[1], self._rows, self._by_outer_products
        whole = -(-size // 8) * 8
        shape = (size, size) if outer or size > _NARROW else (whole, whole + 8)

        def work(part: slice) -> Array:
            out = aligned_zeros(*shape)
            if outer:
                for span in self._spans(part, 1 + int(1e8 // (1 + self._row_entries**2))):
                    products.sparse_gram(rows, self._picked[span], weights[span], out)
            elif size > _NARROW:
                for _, block in self.blocks(part, weights, extra):
                    out += block.T @ block
            else:
                block = aligned_zeros(_NARROW_ROWS, shape[1])
                for span in self._spans(part, 1 << 16):
                    data = self._picked[span], self.centre, weights[span], columns[span]
                    products.narrow_gram(rows, *data, block, out)
            return out

        out = self._summed(work, self.gram_cost())[:size, :size]
        if outer and extra is not None:
            weighted = weights[:, None] * extra
            out[:, self.width :] = np.vstack([self.transposed_times(weighted), extra.T @ weighted])
        out = np.where(np.less.outer(places := np.arange(size), places), out, out.T)
        if not self.intercept:
            out[self.width - 1] = out[:, self.width - 1] = 0
        return out

    @cached_property
    def row_products(self) -> Array:
        """(X - centre) (X - centre)', for X that has few rows."""
        return self.row_products_in(np.float64)

    def row_products_in(self, dtype: DTypeLike) -> Array:
        rows, step = self._rows, max(256, 4 * _BLOCK_ENTRIES // self.height)
        X, is_whole = matrix_of(rows), np.array_equal(self._picked, np.arange(rows.height))
        picked = slice(None) if is_whole else self._picked  # a slice saves a copy
        # Each share holds two squares, which on many threads would far outgrow X.
        fitting = max(2, 4 * _SMALL_BYTES // (16 * self.height**2))
        shares = min(self.team.size, -(-rows.width // step), fitting)
        out = np.zeros((shares, self.height, self.height))

        def work(share: int) -> None:
            for first in range(share * step, rows.width, shares * step):
                self.team.checkpoint()
                columns = slice(first, first + step)
                values = dense(X[picked, columns])
                block = self.team.scratch.get("design", values.size, dtype).reshape(values.shape)
                centre = 0 if rows.is_sparse else self.centre[columns]  # sparse rows are centred
                with np.errstate(over="ignore", invalid="ignore"):
                    out[share] += np.subtract(values, centre, out=block) @ block.T

        self.team.each(work, range(shares))
        return frozen(out.sum(axis=0))

    def exact_gradient(self, w: Array, y: Array, weights: Array) -> tuple[Array, float]:
        """A' (weights * r) and the sum of weights * r**2, in twice float64's precision.

        Here r = y - X w[:-1] - w[-1]: the intercept is that of X as it was given.
        """

        def work(part: slice) -> Array:
            sums = np.zeros((2, self.width + 1))  # the high and the low part of each
            for span in self._spans(part, 1 + int(1e7 // (1 + self._row_entries))):
                data = self._picked[span], self.centre, w, y[span], weights[span]
                exact_residuals(self._rows, *data, sums)
            return sums

        parts = self.over_parts(work, 10 * self.product_cost())
        # The parts cancel each other, so they are added without rounding too.
        sums = np.array([math.fsum(column) for column in np.vstack(parts).T.tolist()])
        sums[-2] *= self.intercept
        return sums[:-1], float(sums[-1])


def _padded(matrix: Array) -> Array:
    """With rows of whole registers, of which none straddles two cache lines."""
    lanes = REGISTER_BYTES // 8
    out = aligned_zeros(len(matrix), -(-matrix.shape[1] // lanes) * lanes)
    out[:, : matrix.shape[1]] = matrix
    return out


def _full_columns_centred(
    rows: Rows, counted: Array, sample: Array, in_place: bool
) -> tuple[Rows, Array]:
    """Centre the sparse columns that have no zero and are far from it. No others can cancel."""
    centre, some = np.zeros(rows.width), copied_rows(rows, sample[:: 1 + len(sample) // 32].copy())
    is_full = np.bincount(some.columns, minlength=rows.width) == some.height
    full, values = np.flatnonzero(is_full), some.values[is_full[some.columns]]
    values = values.reshape(some.height, -1)
    far = full[np.ptp(values, axis=0) < 0.1 * np.abs(values[0])]
    if len(far):
        far = far[
            np.bincount(matrix_of(rows)[:, far][counted].indices, minlength=len(far))
            == len(counted)
        ]
    if len(far) == 0:
        return rows, centre
    centre[far] = values[0, full.searchsorted(far)]
    parts = [slice(k, k + _BLOCK_ENTRIES) for k in range(0, len(rows.values), _BLOCK_ENTRIES)]

    def centred(part: slice) -> Array:
        return np.asarray(rows.values[part] - centre[rows.columns[part]])

    dtype = rows.values.dtype
    if not all(((block := centred(part)).astype(dtype) == block).all() for part in parts):
        values = np.empty(len(rows.values))  # float32 would round the differences
    elif in_place:
        values = rows.values.view()
        values.flags.writeable = True
    else:
        values = np.empty_like(rows.values)
    for part in parts:
        values[part] = centred(part)
    return rows._replace(values=frozen(values)), centre
