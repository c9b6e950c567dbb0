"""A fit's X and y when they lie in blocks, with what is known of them as a whole."""

from collections.abc import Callable
from typing import Any

import numpy as np

from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.backends.design import Design, PartitionedDesign
from widemargin.base.partitioned import Partitioned, each, same
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, Rows, is_sparse
from widemargin.native.threads import Team


class SpreadTargets(Partitioned):
    def __init__(self, parts: Partitioned, shape: tuple[int, ...]) -> None:
        super().__init__(parts.runner, same, parts)
        self.shape, self.ndim = shape, len(shape)


class PartitionedRows(Partitioned):
    """Checked blocks of X, none of them empty.

    `numbers` is each row's place in the whole. `like` is one made-up row, as dense as a typical
    one, and `middle` a point amid the rows, or zero if any block is sparse.
    """

    def __init__(
        self, parts: Partitioned, heights: Array, numbers: Partitioned, like: Matrix, middle: Array
    ) -> None:
        super().__init__(parts.runner, same, parts)
        self.heights, self.numbers, self.like, self._middle = heights, numbers, like, middle
        self.shape = int(heights.sum()), int(like.shape[1])

    def design(self, make: Callable[..., Design], *arguments: Any, team: Team) -> PartitionedDesign:
        """`make(block, *arguments)` on every block."""
        parts = each(make, self, *arguments)
        return PartitionedDesign(parts, make(self.like, *arguments, team), self.heights)

    def linear_design(self, team: Team, *, intercept: bool) -> PartitionedDesign:
        return self.design(_centred, self._middle * intercept, intercept, team=team)


def _centred(X: Matrix, centre: Array, intercept: bool, team: Team | None = None) -> StoredDesign:
    assert not (is_sparse(X) and np.any(centre)), "sparse rows are never centred"
    return StoredDesign(Rows.of(X), centre, team or Team(1), intercept=intercept)
