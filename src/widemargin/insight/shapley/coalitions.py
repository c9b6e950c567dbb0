"""Exact Shapley values of the RBF kernel for a few players, from the worth of every coalition.

A vector's part of coalition S is A[S] B[S], where A[S] is the product of the row's factors in S,
and B[S] is the background's mean product of the others. B is the same for every row, so the cost
is rows plus background rows, where that of `pairwise` is rows times background rows.

With d players, let m[j] be the sum of worth(S) / ((d - 1) choose(d - 2, |S| - 1)) over the
coalitions that have j but not everyone. Then value[j] = m[j] - mean(m) + (f(x) - base) / d.
"""

import math

import numpy as np

from widemargin.compute.jit import compiled, inlined
from widemargin.compute.memory import Array
from widemargin.compute.rows import Rows, frozen, is_sparse
from widemargin.compute.simd import fma, full, load, store, total, zeros
from widemargin.compute.threads import Team
from widemargin.estimators.progress import Meter
from widemargin.insight.shapley.contrasts import LANES, transpose
from widemargin.insight.shapley.game import Function, Game, add_up, pieces, task_cost
from widemargin.kernels.functions import gaussian

_MOST_PLAYERS = 14  # whose coalitions fill a megabyte
_MOST_ROWS = 4096  # of one task


def coalition_cost(game: Game) -> float:
    """Rough nanoseconds for one vector and one row, of either kind."""
    if game.size > _MOST_PLAYERS or is_sparse(game.rows):
        return math.inf
    return float(0.1 * 2**game.size + game.size + 0.2 * game.entries)


def coalition_values(function: Function, game: Game, team: Team, meter: Meter) -> Array:
    count, others = game.size, game.background.shape[0]
    by_size = [0, *(1 / ((count - 1) * math.comb(count - 2, k)) for k in range(count - 1)), 0]
    shares = np.array(by_size)[np.bitwise_count(np.arange(1 << count))]
    ends = game.players.searchsorted(np.arange(count), "right")
    weights = np.pad(function.weights / others, (0, -len(function.weights) % LANES))
    vectors, gamma = Rows.of(function.vectors), float(function.kernel.gamma)
    rows = pieces(game.rows.shape[0], _MOST_ROWS)
    tile_cost = LANES * coalition_cost(game) * (rows[0].stop + others)
    budget = task_cost(tile_cost * len(rows) * len(weights) / LANES)
    tiles = pieces(len(weights) // LANES, budget / tile_cost)

    def work(task: int) -> tuple[slice, Array]:
        part, span = rows[task // len(tiles)], tiles[task % len(tiles)]
        first, own = span.start * LANES, weights[span.start * LANES : span.stop * LANES]
        X, Z = frozen(game.rows[part]), frozen(game.background)
        tile = team.scratch.get("tile", LANES * X.shape[1], np.float64)
        B = team.scratch.get("means", LANES << count, np.float64)
        tables = team.scratch.get("tables", 4 * LANES << (count + 1) // 2, np.float64)
        tile.fill(0)
        out = np.zeros((len(X), count + 1))
        _add_coalitions(
            X, Z, ends, vectors, first, own, gamma, shares, tile, tables.reshape(4, -1), B, out
        )
        return part, out

    sums = np.zeros((game.rows.shape[0], count + 1))
    add_up(work, range(len(rows) * len(tiles)), sums, team, meter)
    members, gain = sums[:, :-1], sums[:, -1:]
    values = members - members.mean(axis=1, keepdims=True) + gain / count
    # A player that never differs is left with rounding, where it should have nothing.
    differs = (game.rows != game.background[0]) | (np.ptp(game.background, axis=0) > 0)
    return np.where(game.by_player(differs), values, 0.0)


@inlined
def _products(
    row: Array, tile: Array, ends: Array, first: int, last: int, gamma: float, out: Array
) -> None:
    """For each coalition of the players from `first` to `last`, the product of their factors."""
    store(out, 0, full(zeros(tile), 1))
    for player in range(first, last):
        distance, done = zeros(tile), LANES << (player - first)
        for column in range(ends[player - 1] if player else 0, ends[player]):
            gap = load(tile, column * LANES) - row[column]
            distance = fma(gap, gap, distance)
        factor = gaussian(distance, gamma)
        for place in range(0, done, LANES):
            store(out, done + place, load(out, place) * factor)


@inlined
def _credit(parts: Array, count: int, weights: Array, out: Array) -> None:
    """Add each coalition's part to each of its `count` members. It uses up `parts`."""
    for player in range(count - 1, -1, -1):
        half, found = LANES << player, zeros(parts)
        for place in range(0, half, LANES):
            found = found + load(parts, half + place)
            store(parts, place, load(parts, place) + load(parts, half + place))
        out[player] += total(found * load(weights, 0))


@compiled
def _add_coalitions(
    X: Array,
    Z: Array,
    ends: Array,
    vectors: Rows,
    first: int,
    weights: Array,
    gamma: float,
    shares: Array,
    tile: Array,
    tables: Array,
    B: Array,
    out: Array,
) -> None:
    """Add m, and then f(x) - base, for the vectors from `first`. `ends` are of players' columns.

    The players are split in two, so that a coalition's product is that of two short tables.
    """
    count, middle = len(ends), (len(ends) + 1) // 2
    lows, highs = LANES << middle, LANES << (count - middle)
    low, high, low_parts, high_parts = tables[0], tables[1], tables[2], tables[3]
    for offset in range(0, len(weights), LANES):
        transpose(vectors, first + offset, 1.0, tile)
        B[:] = 0.0
        for other in range(len(Z)):
            _products(Z[other], tile, ends, 0, middle, gamma, low)
            _products(Z[other], tile, ends, middle, count, gamma, high)
            for h in range(0, highs, LANES):
                factor, last = load(high, h), len(B) - LANES - (h << middle)
                for k in range(0, lows, LANES):  # the complements come in reverse order
                    store(B, last - k, fma(load(low, k), factor, load(B, last - k)))
        base, own = load(B, 0), weights[offset:]
        for coalition in range(len(shares)):
            store(B, coalition * LANES, load(B, coalition * LANES) * shares[coalition])
        for row in range(len(X)):
            _products(X[row], tile, ends, 0, middle, gamma, low)
            _products(X[row], tile, ends, middle, count, gamma, high)
            whole = load(low, lows - LANES) * load(high, highs - LANES) * len(Z)
            out[row, count] += total((whole - base) * load(own, 0))
            low_parts[:] = 0.0
            for h in range(0, highs, LANES):
                factor, part = load(high, h), zeros(tile)
                for k in range(0, lows, LANES):
                    term = load(B, (h << middle) + k) * load(low, k)
                    store(low_parts, k, fma(term, factor, load(low_parts, k)))
                    part = part + term
                store(high_parts, h, part * factor)
            _credit(low_parts, middle, own, out[row])
            _credit(high_parts, count - middle, own, out[row, middle:])
