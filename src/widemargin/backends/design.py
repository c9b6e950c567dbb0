"""The operations on a data matrix that the linear solvers are written against."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from widemargin.base.partitioned import Partitioned, each, kept, method, same, total
from widemargin.native.memory import Array
from widemargin.native.once import cached_property
from widemargin.native.threads import WORTH_A_THREAD, Team

Result = TypeVar("Result")


class Design(ABC):
    """A = [X - centre, 1], which is never formed. Without an intercept its last column is 0.

    Centring changes only the intercept, and keeps a column of years or timestamps from
    cancelling. Sums are split among threads in a way that depends only on the sizes.
    """

    width: int
    centre: Array
    intercept: bool
    team: Team
    latency = 0.0  # nanoseconds that a pass over the rows costs, whatever it computes

    @property
    @abstractmethod
    def height(self) -> int: ...

    @abstractmethod
    def product_cost(self, outputs: int = 1) -> float:
        """Rough nanoseconds on one core."""

    @abstractmethod
    def gram_cost(self) -> float: ...

    @abstractmethod
    def times(self, W: Array) -> Array:
        """A @ W, for a matrix W whose last row is zero if there is no intercept."""

    @abstractmethod
    def transposed_times(self, V: Array, *, squared: bool = False) -> Array:
        """A' @ V. With `squared`, A's entries are squared, and an estimate will do."""

    @abstractmethod
    def gram(self, weights: Array) -> Array:
        """A' diag(weights) A, for weights that are not negative."""

    @abstractmethod
    def take_rows(self, rows: Array) -> "Design": ...

    def narrowed(self, columns: Array) -> "Design | None":
        """A copy with only these columns of X, in order, if that is no more than working memory."""
        return None

    def to_given(self, W: Array) -> Array:
        """Coefficients of A as coefficients of [X, 1]."""
        return np.vstack([W[:-1], W[-1] - self.centre @ W[:-1]])

    def from_given(self, W: Array) -> Array:
        return np.vstack([W[:-1], (W[-1] + self.centre @ W[:-1]) * self.intercept])

    def over_parts(self, work: Callable[[slice], Result], cost: float) -> list[Result]:
        """`work` on an equal share of the rows for each thread that the cost justifies."""
        count = max(1, min(self.team.size, int(cost // WORTH_A_THREAD), self.height))
        if count == 1:
            return [work(slice(0, self.height))]
        edges, results = [self.height * k // count for k in range(count + 1)], {}

        def share(k: int) -> None:
            results[k] = work(slice(edges[k], edges[k + 1]))

        self.team.each(share, range(count))
        return [results[k] for k in range(count)]

    def _summed(self, work: Callable[[slice], Array], cost: float) -> Array:
        return functools.reduce(np.ndarray.__iadd__, self.over_parts(work, cost))

    def _spans(self, part: slice, step: int) -> Iterator[slice]:
        for first in range(part.start, part.stop, step):
            self.team.checkpoint()
            yield slice(first, min(first + step, part.stop))


class PartitionedDesign(Partitioned, Design):
    """A design on each block of rows. Whatever has an entry for each row is spread like them.

    `like` has the same columns and a few made-up rows. It answers what needs no data.
    """

    _ROUND_TRIP = 2e7  # nanoseconds

    def __init__(self, parts: Partitioned, like: Design, heights: Array) -> None:
        super().__init__(parts.runner, same, parts)
        self.like, self.heights = like, heights
        self.width, self.centre, self.intercept = like.width, like.centre, like.intercept
        self.team = like.team
        self.latency = self._ROUND_TRIP + 10 * self.product_cost()  # to read the rows again

    def mapped(self, change: Callable[..., Design], *arguments: Any) -> "PartitionedDesign":
        """`change(design, *arguments)` on every block."""
        parts = each(change, self, *arguments)
        return PartitionedDesign(parts, change(self.like, *arguments), self.heights)

    @property
    def height(self) -> int:
        return int(self.heights.sum())

    def product_cost(self, outputs: int = 1) -> float:
        one, none = self.like.product_cost(outputs), self._empty.product_cost(outputs)
        return none + (one - none) * self.height / self.like.height

    def gram_cost(self) -> float:
        return self.like.gram_cost() * self.height / self.like.height

    @cached_property
    def _empty(self) -> Design:
        return self.like.take_rows(np.arange(0))

    def times(self, W: Array) -> Any:
        return kept(each(method("times"), self, W))

    def transposed_times(self, V: Any, *, squared: bool = False) -> Any:
        return total(method("transposed_times"), self, V, squared=squared)

    def gram(self, weights: Any) -> Any:
        return total(method("gram"), self, weights)

    def take_rows(self, rows: Any) -> "PartitionedDesign":
        """Each block's own `rows`."""
        heights = total(_listed_length, rows)
        return PartitionedDesign(
            each(method("take_rows"), self, rows), self.like, np.array(heights)
        )

    def to_given(self, W: Array) -> Array:
        return self.like.to_given(W)

    def from_given(self, W: Array) -> Array:
        return self.like.from_given(W)


def _listed_length(rows: Array) -> list[int]:
    return [len(rows)]
