"""Orthonormal columns in the place of collinear ones, for a fit without a penalty.

Newton's Hessian squares the columns' condition, which raw powers of a year already exhaust. With
no penalty the fit depends only on the columns' span, so any basis of it will do.
"""

from collections.abc import Iterator

import numpy as np

from widemargin.compute.design import Design
from widemargin.compute.memory import Array
from widemargin.solvers.linear.least_squares import LeastSquares


class _Whitened(Design):
    """A @ basis, computed block by block."""

    def __init__(self, source: Design, basis: Array, shortest: Array) -> None:
        self.__dict__.update(vars(source))
        self._source, self._basis, self._shortest, self.width = (
            source,
            basis,
            shortest,
            basis.shape[1],
        )

    def take_rows(self, rows: Array) -> "_Whitened":
        return _Whitened(self._source.take_rows(rows), self._basis, self._shortest)

    def _whitened_blocks(self) -> Iterator[tuple[slice, Array]]:
        for span, block in self._source.blocks(slice(0, self.height)):
            yield span, block @ self._basis

    def times(self, W: Array) -> Array:
        empty = np.zeros((0, W.shape[1]))
        return np.concatenate([empty, *(block @ W for _, block in self._whitened_blocks())])

    def transposed_times(self, V: Array, *, squared: bool = False) -> Array:
        terms = ((b * b if squared else b).T @ V[span] for span, b in self._whitened_blocks())
        return sum(terms, np.zeros((self.width, V.shape[1])))

    def gram(self, weights: Array, extra: Array | None = None) -> Array:
        assert extra is None, "least squares has its own factors"
        terms = (block.T * weights[span] @ block for span, block in self._whitened_blocks())
        return sum(terms, np.zeros((self.width, self.width)))

    def product_cost(self, outputs: int = 1) -> float:
        return self.gram_cost()

    def to_given(self, W: Array) -> Array:
        return self._source.to_given(self._shortest @ W)

    def from_given(self, W: Array) -> Array:
        # The columns are orthogonal under the weights only, but a start need not be exact.
        scores, gram = (
            self._source.times(self._source.from_given(W)),
            self.gram(np.ones(self.height)),
        )
        return np.linalg.lstsq(gram, self.transposed_times(scores))[0]


def well_conditioned(design: Design, weights: Array) -> Design:
    """The design itself or, if its columns are nearly collinear, a basis of their span."""
    found = LeastSquares(design, np.zeros((design.height, 0)), weights).spectrum_if_needed()
    if found is None:
        return design
    spectrum, means = found

    def with_intercept(W: Array) -> Array:
        return np.block([[W, np.zeros((len(W), 1))], [-means @ W, 1.0]])

    return _Whitened(design, with_intercept(spectrum.root), with_intercept(spectrum.inverse))
