"""Exact Shapley values of a product kernel for a few players, from the worth of every coalition.

A vector's part of coalition S is A[S] B[S], where A[S] is the product of the row's factors in S,
and B[S] is the background's mean product of the others. B is the same for every row, so the cost
is rows plus background rows, where that of `pairwise` is rows times background rows.

With d players, let m[j] be the sum of worth(S) / ((d - 1) choose(d - 2, |S| - 1)) over the
coalitions that have j but not everyone. Then value[j] = m[j] - mean(m) + (f(x) - base) / d.

The players are split into a low half and a high half, so that a coalition's product is that of an
entry from each of two short tables. Summing over the background is then a matrix product.
"""

import functools
import itertools
import math
from typing import NamedTuple, Self

import numpy as np

from widemargin.base.progress import Meter
from widemargin.insight.shapley.differences import LANES, transpose
from widemargin.insight.shapley.fours import dot, four_at, load_four, plus, store_four, times
from widemargin.insight.shapley.game import Function, Game, Shares, add_up, pieces, task_cost
from widemargin.kernels.exponential import exponential
from widemargin.kernels.terms import add_feature
from widemargin.native.jit import compiled, inlined
from widemargin.native.memory import Array, Scratch, padded
from widemargin.native.rows import Rows, frozen, is_sparse
from widemargin.native.simd import (
    Lanes,
    at,
    fma,
    full,
    load,
    load_panel,
    panel_lanes,
    store,
    total,
    zeros,
)
from widemargin.native.threads import Team

_FEWEST_PLAYERS = 4  # loops take four coalitions at a time, so idle players make up the number
_MOST_PLAYERS = 14  # whose coalitions fill a megabyte
_MOST_ROWS = 4096  # of one task
_BLOCK = 10  # rows whose tables are made at once


class _Space(NamedTuple):
    """One thread's buffers. Each entry is a register, with a lane for each vector."""

    size: int  # the number of players
    lows: int  # the length of a row's table of the low half
    highs: int  # and of the high half's, which follows it
    tile: Array
    distances: Array  # for each row of a block, and each player
    factors: Array  # the same
    tables: Array  # for each row of a block
    parts: Array  # like one row's tables
    B: Array

    @classmethod
    def blank(cls, count: int, columns: int, scratch: Scratch) -> Self:
        lows, highs = LANES << (count + 1) // 2, LANES << count // 2
        factors = padded(_BLOCK * count * LANES, np.float64)
        sizes = columns * LANES, factors, factors, _BLOCK * (lows + highs), lows + highs
        ends = [0, *itertools.accumulate((*sizes, LANES << count))]
        whole = scratch.get("coalitions", ends[-1], np.float64)
        whole[: ends[2]] = 0  # idle lanes and idle players stay so
        return cls(count, lows, highs, *(whole[a:b] for a, b in itertools.pairwise(ends)))


def coalition_cost(game: Game) -> float:
    """Rough nanoseconds for one vector and one background row. An explained row takes double."""
    if game.size > _MOST_PLAYERS or is_sparse(game.rows):
        return math.inf
    count = max(game.size, _FEWEST_PLAYERS)
    return float(0.03 * 2**count + 0.4 * count + 0.1 * game.entries)


@functools.cache
def _shares(count: int) -> Array:
    """The empty coalition is credited to nobody, so its 1 only keeps the base value in B."""
    by_size = [1, *(1 / ((count - 1) * math.comb(count - 2, k)) for k in range(count - 1)), 0]
    return np.array(by_size)[np.bitwise_count(np.arange(1 << count))]


def coalition_values(function: Function, game: Game, team: Team, meter: Meter) -> Shares:
    count, others = max(game.size, _FEWEST_PLAYERS), game.background.shape[0]
    weights = np.append(function.weights / others, np.zeros(-len(function.weights) % LANES))
    vectors, [term] = Rows.of(function.vectors), function.kernel.terms
    rows = pieces(game.rows.shape[0], _MOST_ROWS)
    tile_cost = LANES * coalition_cost(game) * (2 * rows[0].stop + others)
    budget = task_cost(tile_cost * len(rows) * len(weights) / LANES)
    tiles = pieces(len(weights) // LANES, budget / tile_cost)

    def work(task: int) -> tuple[slice, Array]:
        part, span = rows[task // len(tiles)], tiles[task % len(tiles)]
        first, own = span.start * LANES, weights[span.start * LANES : span.stop * LANES]
        X, Z = frozen(game.rows[part]), frozen(game.background)
        space, out = _Space.blank(count, X.shape[1], team.scratch), np.zeros((len(X), count + 2))
        given = X, Z, game.players, vectors, first, own, term.gamma, term.inner
        _add_coalitions(*given, term.mismatches(X.shape[1]), _shares(count), space, out)
        return part, out

    sums = np.zeros((game.rows.shape[0], count + 2))
    add_up(work, range(len(rows) * len(tiles)), sums, team, meter)
    members, outputs, base = sums[:, :-2], sums[:, -2], sums[0, -1]
    values = members - members.mean(axis=1, keepdims=True) + (outputs - base)[:, None] / count
    # A player that never differs is left with rounding, where it should have nothing.
    differs = (game.rows != game.background[0]) | (np.ptp(game.background, axis=0) > 0)
    values = np.where(game.by_player(differs), values[:, : game.size], 0.0)
    return Shares(values, ends=(base + function.intercept, outputs + function.intercept))


@inlined
def _products(factors: Array, first: int, length: int, tables: Array, start: int) -> None:
    """The table of the players whose factors are from `first`: each coalition's product."""
    a, b = load(factors, first), load(factors, first + LANES)
    store_four(tables, start, (full(a, 1), a, b, a * b))
    done, place = 4 * LANES, first + 2 * LANES
    while done < length:
        f = load(factors, place)
        for k in range(start, start + done, 4 * LANES):
            store_four(tables, k + done, times(load_four(tables, k), (f, f, f, f)))
        done, place = 2 * done, place + LANES


@inlined
def _tabulate(
    block: Array, players: Array, gamma: float, inner: int, mismatches: Array, space: _Space
) -> None:
    """Make the tables of a block of rows. Each stage is its own loop, so that its steps overlap."""
    stride, middle = space.size * LANES, (space.size + 1) // 2 * LANES
    for row in range(len(block)):
        cells, distance, last = block[row], zeros(space.tile), 0
        for column in range(len(players)):
            if at(players, column) != last:
                distance, last = zeros(space.tile), at(players, column)
            s, mismatch = load(space.tile, column * LANES), at(mismatches, column)
            distance = add_feature(s, at(cells, column), mismatch, distance, inner)
            store(space.distances, row * stride + last * LANES, distance)
    for place in range(0, len(block) * stride, panel_lanes(space.factors)):
        store(space.factors, place, exponential(load_panel(space.distances, place), gamma))
    for row in range(len(block)):
        first, start = row * stride, row * (space.lows + space.highs)
        _products(space.factors, first, space.lows, space.tables, start)
        _products(space.factors, first + middle, space.highs, space.tables, start + space.lows)


@inlined
def _add_background(rows: int, space: _Space, is_first: bool, shares: Array) -> None:
    """Add the tabulated rows to B, and multiply it by any `shares`. Eight sums stay in registers.

    The background plays each coalition's complement, so its tables are read backwards.
    """
    lows, B, tables, stride = space.lows, space.B, space.tables, space.lows + space.highs
    for h in range(0, space.highs, 2 * LANES):
        for k in range(0, lows, 4 * LANES):
            place, zero = h * (lows // LANES) + k, zeros(B)
            even = odd = zero, zero, zero, zero
            if not is_first:
                even, odd = load_four(B, place), load_four(B, place + lows)
            for start in range(0, rows * stride, stride):
                a, b, c, d = load_four(tables, start + lows - k - 4 * LANES)
                high = start + stride - h - LANES
                even = plus(even, (d, c, b, a), load(tables, high))
                odd = plus(odd, (d, c, b, a), load(tables, high - LANES))
            if len(shares):
                even = times(even, four_at(shares, place // LANES))
                odd = times(odd, four_at(shares, (place + lows) // LANES))
            store_four(B, place, even)
            store_four(B, place + lows, odd)


@inlined
def _add_row(start: int, space: _Space, weights: Lanes, out: Array) -> None:
    """Add m for the row whose tables are from `start`."""
    lows, tables, parts, zero = space.lows, space.tables, space.parts, zeros(space.B)
    for h in range(lows, lows + space.highs, LANES):
        store(parts, h, zero)
    for k in range(0, lows, 4 * LANES):
        low, sums, place = load_four(tables, start + k), (zero, zero, zero, zero), k
        for h in range(lows, lows + space.highs, LANES):
            means, high = load_four(space.B, place), load(tables, start + h)
            store(parts, h, fma(dot(means, low), high, load(parts, h)))
            sums, place = plus(sums, means, high), place + lows
        store_four(parts, k, times(sums, low))
    middle = (space.size + 1) // 2
    _credit(parts, middle, weights, out)
    _credit(parts[lows:], space.size - middle, weights, out[middle:])


@inlined
def _credit(parts: Array, count: int, weights: Lanes, out: Array) -> None:
    """Add each coalition's part to each of its `count` members. It uses up `parts`."""
    for player in range(count - 1, -1, -1):
        half, found = LANES << player, zeros(parts)
        for place in range(0, half, LANES):
            found = found + load(parts, half + place)
            store(parts, place, load(parts, place) + load(parts, half + place))
        out[player] += total(found * weights)


@compiled
def _add_coalitions(
    X: Array,
    Z: Array,
    players: Array,
    vectors: Rows,
    first: int,
    weights: Array,
    gamma: float,
    inner: int,
    mismatches: Array,
    shares: Array,
    space: _Space,
    out: Array,
) -> None:
    """Add each row's m and f(x), and the base after the first row's, for vectors from `first`."""
    stride = space.lows + space.highs
    for offset in range(0, len(weights), LANES):
        transpose(vectors, first + offset, 1.0, space.tile)
        own = load(weights, offset)
        for top in range(0, len(Z), _BLOCK):
            block, is_last = Z[top : top + _BLOCK], top + _BLOCK >= len(Z)
            _tabulate(block, players, gamma, inner, mismatches, space)
            _add_background(len(block), space, top == 0, shares if is_last else shares[:0])
        out[0, space.size + 1] += total(load(space.B, 0) * own)
        for row in range(len(X)):
            start = row % _BLOCK * stride
            if start == 0:
                _tabulate(X[row : row + _BLOCK], players, gamma, inner, mismatches, space)
            low, high = start + space.lows - LANES, start + stride - LANES
            whole = load(space.tables, low) * load(space.tables, high)
            out[row, space.size] += len(Z) * total(whole * own)
            _add_row(start, space, own, out[row])
