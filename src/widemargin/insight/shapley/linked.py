"""Shapley values of link(f), such as a price that is predicted through its logarithm.

They do not add over f's vectors, so every coalition is valued against every background row. A
linear f is a sum over the players, and a product kernel is a product over them, which makes the
values for all pairs of rows one matrix product.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from scipy.spatial.distance import cdist

from widemargin.base.progress import Meter
from widemargin.insight.shapley.game import Function, Game, Shares, pieces
from widemargin.kernels.terms import L1
from widemargin.native.memory import Array
from widemargin.native.rows import dense, is_sparse
from widemargin.native.threads import Team, single_threaded_blas

Inverse: TypeAlias = Callable[[Array], Array]  # from f to the target's units, entry by entry

_MOST_PLAYERS, _MOST_COST = 12, 2e7  # rough nanoseconds for one row
_ROWS_AT_ONCE, _ENTRIES_AT_ONCE = 128, 1 << 16
_LEAST_STEP = 1e-7


def enumeration_cost(function: Function, game: Game) -> float | None:
    """Rough nanoseconds for one row, or None where the coalitions are out of reach."""
    kernel = function.kernel
    is_product = kernel.is_built_in and all(term.is_product for term in kernel.terms)
    if game.size > _MOST_PLAYERS or is_sparse(game.rows) or not (kernel.is_linear or is_product):
        return None
    vectors = len(function.weights) * len(kernel.terms)
    cost = max(2**game.size, 32) * game.background.shape[0] * (20 + 0.1 * vectors)
    return float(cost) if cost <= _MOST_COST else None


def enumerated_values(
    function: Function, inverse: Inverse, game: Game, team: Team, meter: Meter
) -> Shares:
    count, size, background = game.rows.shape[0], game.size, dense(game.background)
    worths = np.empty((count, 2**size))
    values_of = _sums if function.kernel.is_linear else _products
    step = _ENTRIES_AT_ONCE / len(background) if function.kernel.is_linear else _ROWS_AT_ONCE

    def work(part: slice) -> None:
        found = values_of(function, game.rows[part], background, game)
        for coalition, pairs in enumerate(found):
            team.checkpoint()
            worths[part, coalition] = inverse(pairs + function.intercept).mean(axis=1)
        meter.advance((part.stop - part.start) / count)

    with single_threaded_blas():
        team.each(work, pieces(count, step))
    shares = np.array([1 / (size * math.comb(size - 1, k)) for k in range(size)])
    values, coalitions = np.empty((count, size)), np.arange(2**size)
    for player in range(size):
        without = coalitions[coalitions & (1 << player) == 0]
        gains = worths[:, without + (1 << player)] - worths[:, without]
        values[:, player] = gains @ shares[np.bitwise_count(without)]
    return Shares(values, ends=(float(worths[0, 0]), worths[:, -1]))


def _splits(
    own: list[Array], others: list[Array], join: np.ufunc, x: Array, z: Array
) -> Iterator[tuple[Array, Array]]:
    """For each coalition in binary order, the rows' part in it and the background's outside it."""
    if not own:
        yield x, z
        return
    yield from _splits(own[:-1], others[:-1], join, x, join(z, others[-1]))
    yield from _splits(own[:-1], others[:-1], join, join(x, own[-1]), z)


def _sums(function: Function, X: Array, Z: Array, game: Game) -> Iterator[Array]:
    weights = np.asarray(function.weights @ function.vectors).ravel()
    own, others = (list(game.by_player(rows * weights).T) for rows in (X, Z))
    for x, z in _splits(own, others, np.add, np.zeros(len(X)), np.zeros(len(Z))):
        yield x[:, None] + z


def _products(function: Function, X: Array, Z: Array, game: Game) -> Iterator[Array]:
    terms, vectors = function.kernel.terms, dense(function.vectors)

    def factors(rows: Array, player: int) -> Array:
        """With a column for each term and vector."""
        own, blocks = game.players == player, []
        for term in terms:
            metric: Any = "cityblock" if term.inner == L1 else "sqeuclidean"
            scales, mismatches = term.factors(len(own)), term.mismatches(len(own))
            numbers = own & (mismatches == 0)
            left, right = (each[:, numbers] * scales[numbers] for each in (rows, vectors))
            distances = cdist(left, right, metric)
            for code in np.flatnonzero(own & (mismatches > 0)):
                distances += mismatches[code] * (rows[:, code, None] != vectors[:, code])
            blocks.append(term.profile(np, term.gamma * distances))
        return np.hstack(blocks)

    own, others = ([factors(rows, player) for player in range(game.size)] for rows in (X, Z))
    weights = np.concatenate([term.weight * function.weights for term in terms])
    for x, z in _splits(own, others, np.multiply, weights[None], np.ones((1, len(weights)))):
        yield np.broadcast_to(x @ z.T, (len(X), len(Z)))


def slopes(inverse: Inverse, base: float, outputs: Array) -> Array:
    """What a unit of f is worth in the target's units, on the way from the base to each output."""
    least = _LEAST_STEP * max(abs(base), 1)
    steps = np.where(np.abs(outputs - base) < least, least, outputs - base)
    return np.asarray((inverse(base + steps) - inverse(np.array([base]))) / steps)
