"""The game that is played, and the function that it is played on.

A coalition S of players is worth the mean, over the background rows z, of f at the row that has
x's entries in the columns of S and z's in the others.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import scipy.sparse as sp

from widemargin.base.progress import Meter
from widemargin.kernels.kernel import Kernel
from widemargin.native.memory import Array
from widemargin.native.once import cached_property
from widemargin.native.rows import Matrix, is_sparse
from widemargin.native.threads import Team
from widemargin.predictors.functions import KernelExpansion
from widemargin.predictors.supplied import framed_like

Task = TypeVar("Task")
Inverse: TypeAlias = Callable[[Array], Array]  # from f to the target's units, entry by entry

# Costs are rough nanoseconds on one core. Ctrl-C is noticed between tasks.
_SHORTEST_TASK, _LONGEST_TASK, _TASKS_WANTED = 500_000, 20_000_000, 16
_TASKS_A_THREAD = 8  # whose results are held at once


class Game(NamedTuple):
    """Both matrices are float64, and both dense or both CSR."""

    rows: Matrix
    background: Matrix
    players: Array  # of each column: 0 for the first, and then rising by 0 or 1

    @property
    def size(self) -> int:
        return int(self.players[-1]) + 1

    @property
    def entries(self) -> int:
        """The most columns that a row and a background row can store between them."""
        if not is_sparse(self.rows):
            return len(self.players)
        longest = sum(int(np.diff(X.indptr).max()) for X in (self.rows, self.background))
        return max(min(longest, len(self.players)), 1)

    def by_player(self, columns: Array) -> Array:
        """Sums over each player's columns, which are the last axis."""
        if self.size == len(self.players):
            return columns
        return np.add.reduceat(columns, self.players.searchsorted(np.arange(self.size)), axis=-1)


class Shares(NamedTuple):
    values: Array  # for each row and player
    errors: Array | None = None  # standard errors, if the values are estimates
    ends: tuple[float, Array] | None = None  # the base value and outputs, if found along the way


@dataclass(frozen=True, eq=False)
class Function:
    """f(x) = sum over i of weights[i] k(vectors[i], x) + intercept."""

    kernel: Kernel
    vectors: Any
    weights: Array
    intercept: float

    @property
    def is_product(self) -> bool:
        """Whether each term of its kernel is a product with a factor for each column."""
        return self.kernel.is_built_in and all(term.is_product for term in self.kernel.terms)

    @cached_property
    def _expansion(self) -> KernelExpansion:
        weigh = functools.partial(sp.csr_array, self.weights[None])
        return KernelExpansion(self.kernel, self.vectors, weigh, 0)

    def __call__(self, X: Matrix, team: Team) -> Array:
        found = np.empty((X.shape[0], 1))
        self._expansion.evaluate(framed_like(self.vectors, X), None, team, found.__setitem__)
        return found[:, 0] + self.intercept

    def parts(self, X: Matrix, game: Game) -> Matrix:
        """Of a linear function: what each player adds to it in each row."""
        weights = np.asarray(self.weights @ self.vectors).ravel()
        if not is_sparse(X):
            return game.by_player(X * weights)
        return X @ sp.csr_array((weights, game.players, np.arange(len(weights) + 1)))

    def terms(self, row: Matrix) -> Array:
        """What each vector adds to f at one row."""
        weigh = functools.partial(sp.diags_array, self.weights, format="csr")
        expansion = KernelExpansion(self.kernel, self.vectors, weigh, 0)
        found = np.empty((1, len(self.weights)))
        expansion.evaluate(framed_like(self.vectors, row), None, Team(1), found.__setitem__)
        return np.asarray(found[0])


def pieces(count: int, most: float) -> list[slice]:
    """Slices of about one length, and of at most `most`, that cover `range(count)`."""
    step = -(-count // -(-count // max(int(most), 1)))
    return [slice(first, min(first + step, count)) for first in range(0, count, step)]


def task_cost(whole: float) -> float:
    """It does not depend on the number of threads, so neither does the rounding."""
    return min(max(whole / _TASKS_WANTED, _SHORTEST_TASK), _LONGEST_TASK)


def add_up(
    work: Callable[[Task], tuple[slice, Array]],
    tasks: Sequence[Task],
    out: Array,
    team: Team,
    meter: Meter,
) -> None:
    """Add each task's result to the rows that it names, in an order that no thread can change."""
    results: dict[int, tuple[slice, Array]] = {}

    def run(place: int) -> None:
        results[place] = work(tasks[place])

    for wave in pieces(len(tasks), _TASKS_A_THREAD * team.size):
        places = range(wave.start, wave.stop)
        team.each(run, places)
        for rows, values in map(results.pop, places):
            out[rows] += values
        meter.advance(len(places) / len(tasks))
