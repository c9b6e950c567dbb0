"""Orthonormal columns in the place of collinear ones, for a fit without a penalty.

Newton's Hessian squares the columns' condition, which raw powers of a year already exhaust. With
no penalty the fit depends only on the columns' span, so any basis of it will do.
"""

from collections.abc import Iterator
from typing import cast

import numpy as np

from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.backends.design import Design, PartitionedDesign
from widemargin.base.partitioned import each
from widemargin.native.memory import Array
from widemargin.solvers.least_squares.condensing import factors_of

_MOST_WORK = 1e9  # rows times columns squared


class _Whitened(Design):
    """A @ basis, computed block by block."""

    def __init__(self, source: StoredDesign, basis: Array) -> None:
        self._source, self._basis = source, basis
        self.width, self.intercept, self.team = basis.shape[1], source.intercept, source.team
        self.centre = np.zeros(self.width - 1)

    @property
    def height(self) -> int:
        return self._source.height

    def take_rows(self, rows: Array) -> "_Whitened":
        return _Whitened(self._source.take_rows(rows), self._basis)

    def _whitened_blocks(self) -> Iterator[tuple[slice, Array]]:
        for span, block in self._source.blocks(slice(0, self.height)):
            yield span, block @ self._basis

    def times(self, W: Array) -> Array:
        empty = np.zeros((0, W.shape[1]))
        return np.concatenate([empty, *(block @ W for _, block in self._whitened_blocks())])

    def transposed_times(self, V: Array, *, squared: bool = False) -> Array:
        terms = ((b * b if squared else b).T @ V[span] for span, b in self._whitened_blocks())
        return sum(terms, np.zeros((self.width, V.shape[1])))

    def gram(self, weights: Array) -> Array:
        terms = (block.T * weights[span] @ block for span, block in self._whitened_blocks())
        return sum(terms, np.zeros((self.width, self.width)))

    def product_cost(self, outputs: int = 1) -> float:
        return self.gram_cost()

    def gram_cost(self) -> float:
        return self._source.gram_cost()

    def to_given(self, W: Array) -> Array:
        return self._source.to_given(self._basis @ W)

    def from_given(self, W: Array) -> Array:
        # The columns are orthogonal under the weights only, but a start need not be exact.
        scores, gram = (
            self._source.times(self._source.from_given(W)),
            self.gram(np.ones(self.height)),
        )
        return np.linalg.lstsq(gram, self.transposed_times(scores))[0]


def well_conditioned(design: Design, weights: Array) -> Design:
    """The design itself or, if its columns are nearly collinear, a basis of their span."""
    if design.height * design.width**2 > _MOST_WORK:
        return design
    found = factors_of(design, each(_no_targets, weights), weights).spectrum_if_needed()
    if found is None:
        return design
    spectrum, means = found
    # The shortest coefficients are the ones returned, so they must be the ones that are proved.
    W = spectrum.inverse
    basis = np.block([[W, np.zeros((len(W), 1))], [-means @ W, 1.0]])
    if isinstance(design, PartitionedDesign):
        return design.mapped(_Whitened, basis)
    return _Whitened(cast(StoredDesign, design), basis)


def _no_targets(weights: Array) -> Array:
    return np.zeros((len(weights), 0))
