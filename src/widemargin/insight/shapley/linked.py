"""Shapley values of link(f), such as a price that is predicted through its logarithm.

They do not add over f's vectors, so every coalition is valued against every background row. A
linear f is a sum over the players, and a product kernel is a product over them, which makes the
values for all pairs of rows one matrix product. A few rows would make that product too thin to be
quick. Then the players are split in half, and one product values every coalition of a pair of rows.
"""

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from scipy.spatial.distance import cdist

from widemargin.base.progress import Meter
from widemargin.insight.shapley.game import Function, Game, Inverse, Shares, pieces
from widemargin.kernels.terms import L1
from widemargin.native.memory import Array
from widemargin.native.rows import dense, is_sparse
from widemargin.native.threads import Team, single_threaded_blas

_MOST_PLAYERS = 20
_ENTRIES_AT_ONCE, _FACTORS_AT_ONCE = 1 << 16, 1 << 23
_CALL_COST, _FACTOR_COST = 15_000, 16  # of Python's part in one coalition, and of one exponential

Found: TypeAlias = Iterator[tuple[Any, Array]]  # places among the worths, and f by background row


def _blocks(function: Function, game: Game) -> tuple[list[slice], list[slice], int]:
    """Of the rows and of the background; and how many factors a row has for each player."""
    height, others = game.rows.shape[0], game.background.shape[0]
    if function.kernel.is_linear:
        return pieces(height, _ENTRIES_AT_ONCE / others), [slice(0, others)], 1
    width = len(function.weights) * len(function.kernel.terms)
    most = min(_FACTORS_AT_ONCE / (game.size * width + 1), math.sqrt(_ENTRIES_AT_ONCE) / 2)
    return pieces(height, most), pieces(others, most), width


def _costs(function: Function, game: Game) -> tuple[float, float]:
    """A coalition at a time, and a pair of rows at a time."""
    rows, others, width = _blocks(function, game)
    a, b, size = rows[0].stop, others[0].stop, game.size
    each, blocks = 10 + 0.07 * width, len(rows) * len(others)
    factors = size * (a + b) * width * _FACTOR_COST
    by_coalitions = 2**size * (_CALL_COST + 2 * (a + b) * width + a * b * each)
    by_pairs = a * b * (size * _CALL_COST + 4 * 2 ** (size / 2) * width + 2**size * each)
    by_pairs = math.inf if function.kernel.is_linear or not width else by_pairs
    return blocks * (factors + by_coalitions), blocks * (factors + by_pairs)


def enumeration_cost(function: Function, game: Game) -> float:
    """Rough nanoseconds on one core."""
    is_dense_product = function.is_product and not is_sparse(game.rows)
    if game.size > _MOST_PLAYERS or not (function.kernel.is_linear or is_dense_product):
        return math.inf
    return min(_costs(function, game))


def enumerated_values(
    function: Function, inverse: Inverse, game: Game, team: Team, meter: Meter
) -> Shares:
    count, size, (rows, others, _) = game.rows.shape[0], game.size, _blocks(function, game)
    worths = np.zeros((count, 2**size))
    by_coalitions, by_pairs = _costs(function, game)
    values_of = _sums if function.kernel.is_linear else _products
    values_of = _products_by_pairs if by_pairs < by_coalitions else values_of

    def work(part: slice) -> None:
        for some in others:
            for places, f in values_of(function, game.rows[part], game.background[some], game):
                team.checkpoint()
                worths[part][places] += inverse(f + function.intercept).sum(axis=1)
        meter.advance((part.stop - part.start) / count)

    with single_threaded_blas():
        team.each(work, rows)
    worths /= game.background.shape[0]
    shares = np.array([1 / (size * math.comb(size - 1, k)) for k in range(size)])
    values, coalitions = np.empty((count, size)), np.arange(2**size)
    for player in range(size):
        without = coalitions[coalitions & (1 << player) == 0]
        gains = worths[:, without + (1 << player)] - worths[:, without]
        values[:, player] = gains @ shares[np.bitwise_count(without)]
    return Shares(values)


def _splits(
    own: list[Array], others: list[Array], join: np.ufunc, x: Array, z: Array
) -> Iterator[tuple[Array, Array]]:
    """For each coalition in binary order, the rows' part in it and the background's outside it."""
    if not own:
        yield x, z
        return
    yield from _splits(own[:-1], others[:-1], join, x, join(z, others[-1]))
    yield from _splits(own[:-1], others[:-1], join, join(x, own[-1]), z)


def _sums(function: Function, X: Array, Z: Array, game: Game) -> Found:
    own, others = (list(dense(function.parts(rows, game)).T) for rows in (X, Z))
    splits = _splits(own, others, np.add, np.zeros(X.shape[0]), np.zeros(Z.shape[0]))
    for coalition, (x, z) in enumerate(splits):
        yield np.s_[:, coalition], x[:, None] + z


def _products(function: Function, X: Array, Z: Array, game: Game) -> Found:
    weights, own, others = _factors(function, X, Z, game)
    splits = _splits([*own], [*others], np.multiply, weights[None], np.ones((1, len(weights))))
    for coalition, (x, z) in enumerate(splits):
        yield np.s_[:, coalition], np.broadcast_to(x @ z.T, (len(X), len(Z)))


def _products_by_pairs(function: Function, X: Array, Z: Array, game: Game) -> Found:
    (weights, own, others), half = _factors(function, X, Z, game), game.size // 2
    for row, other in np.ndindex(len(X), len(Z)):
        f = np.zeros((2 ** (game.size - half), 2**half))
        for some in pieces(len(weights), 2 * _ENTRIES_AT_ONCE / len(f)):
            x, z = own[:, row, some], others[:, other, some]
            f += _mixed(x[half:], z[half:], 1.0) @ _mixed(x[:half], z[:half], weights[some]).T
        yield row, f.reshape(-1, 1)


def _mixed(x: Array, z: Array, start: Array | float) -> Array:
    """For each coalition in binary order, the product of x's factors in it and z's outside it."""
    products = np.empty((2 ** len(x), x.shape[1]))
    products[0] = start
    for player in range(len(x)):
        without, within = products[: 2**player], products[2**player : 2 ** (player + 1)]
        np.multiply(without, x[player], out=within)
        without *= z[player]
    return products


def _factors(function: Function, X: Array, Z: Array, game: Game) -> tuple[Array, Array, Array]:
    """The weight of each term and vector; and X's and Z's factors, by player, row and weight."""
    terms, vectors = function.kernel.terms, dense(function.vectors)

    def factors(rows: Array, player: int) -> Array:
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

    own, others = (np.array([factors(rows, k) for k in range(game.size)]) for rows in (X, Z))
    return np.concatenate([term.weight * function.weights for term in terms]), own, others
