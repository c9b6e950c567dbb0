"""The linear kernel's matrix as X X', whose product with a vector costs only a pass over X."""

import numpy as np

from widemargin.backends.design import Design
from widemargin.backends.gram import Gram
from widemargin.native.memory import Array


class FactoredGram(Gram):
    """Tiles come from `source`, which computes in float64 from the same rows as `design`."""

    def __init__(self, source: Gram, design: Design) -> None:
        self._source, self._design, self.index = source, design, np.arange(design.height)
        self.dtype, self.team, self.entry_cost = source.dtype, source.team, 0.0
        # A sum over many rows is rounded more often than a single entry is.
        self.rounding = source.rounding * max(1.0, design.height**0.25 / 4)

    def tile(self, rows: Array, columns: Array, out: Array) -> None:
        self._source.tile(self.index[rows], self.index[columns], out)

    def times(self, rows: Array, columns: Array, weights: Array) -> Array:
        w = self._design.take_rows(self.index[columns]).transposed_times(weights[:, None])
        w[-1] = 0
        return self._design.take_rows(self.index[rows]).times(w)[:, 0]
