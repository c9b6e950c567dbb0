"""Exact values of a product or a polynomial kernel, for each row against each background row."""

import numpy as np

from widemargin.base.progress import Meter
from widemargin.insight.shapley.differences import LANES, RowDifferences, find_differences
from widemargin.insight.shapley.game import Function, Game, Shares, add_up, pieces, task_cost
from widemargin.insight.shapley.polynomial import add_polynomial, series
from widemargin.insight.shapley.products import add_product, quadratures
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, Rows, is_sparse
from widemargin.native.threads import Team

_MOST_PLACES = 1 << 15  # of one task's contrasts, so that they stay in cache
_MOST_RESULTS = 1 << 17  # of one task
_ROW_COST = 20_000  # of Python's part
_NO_ORDERS = np.empty((0, 0, 0), np.intp)


def pair_cost(game: Game) -> float:
    """Rough nanoseconds for one row, one background row and one vector."""
    players = min(game.size, game.entries)
    return 3 + 0.2 * game.entries + (1.0 if players <= 8 else 1.6) * players


def pairwise_values(function: Function, game: Game, team: Team, meter: Meter) -> Shares:
    values = np.zeros((game.rows.shape[0], game.size))
    if not is_sparse(game.rows):
        PairJob(function, function.vectors, game, team).add_to(values, meter)
        return Shares(values)
    used = np.unique(np.concatenate([[0], game.rows.indices, game.background.indices]))
    playing, players = np.unique(game.players[used], return_inverse=True)
    rows, background, vectors = (X[:, used] for X in (*game[:2], function.vectors))
    narrow = np.zeros((len(values), len(playing)))
    PairJob(function, vectors, Game(rows, background, players), team).add_to(narrow, meter)
    values[:, playing] = narrow
    return Shares(values)


class PairJob:
    """`vectors` are the function's, in only the columns that the game has."""

    def __init__(self, function: Function, vectors: Matrix, game: Game, team: Team) -> None:
        [self._term], self._game, self._team = function.kernel.terms, game, team
        self._room, self._mismatches = game.entries, self._term.mismatches(len(game.players))
        self._rows, self._background, self._vectors = map(Rows.of, (*game[:2], vectors))
        padding = 0, -len(function.weights) % LANES
        self._weights = np.pad(function.weights / self._background.height, padding)
        self._lengths = np.zeros(len(self._weights))  # only sparse vectors need theirs
        if is_sparse(vectors) and self._term.is_product:
            parts = abs(function.vectors).power(self._term.inner)
            self._lengths = np.pad(np.asarray(parts.sum(axis=1)).ravel(), padding)

    def add_to(self, values: Array, meter: Meter) -> None:
        others = pieces(self._background.height, _MOST_PLACES / self._room)
        each = pair_cost(self._game)
        budget = task_cost(each * len(values) * self._background.height * len(self._weights))
        tile_cost = LANES * each * others[0].stop
        tiles = pieces(len(self._weights) // LANES, budget / tile_cost)
        row_cost = tile_cost * tiles[0].stop + _ROW_COST
        rows = pieces(len(values), min(budget / row_cost, _MOST_RESULTS / self._game.size))
        counts = len(rows), len(others), len(tiles)

        def work(task: int) -> tuple[slice, Array]:
            i, k, m = np.unravel_index(task, counts)
            vectors = slice(tiles[m].start * LANES, tiles[m].stop * LANES)
            return rows[i], self._part(rows[i], others[k], vectors)

        add_up(work, range(np.prod(counts)), values, self._team, meter)

    def steps(self, row: int, others: slice, turns: Array, places: Array) -> Array:
        """Of a product kernel, for each background row: the values, and then each walk's steps.

        `turns` are by background row, round and place, and each player has one of the `places`.
        """
        pairs, (count, rounds, size) = self._pairs(row, others), turns.shape
        most = max(int(pairs.player_counts.max()), 1)
        is_used = np.arange(most) < pairs.player_counts[:, None]
        own = places[pairs.players.reshape(count, -1)[:, :most] * is_used]
        own = np.where(is_used, own, size)[:, None]  # idle slots go last, to a place of their own
        turns = np.pad(turns, [(0, 0), (0, 0), (0, 1)], constant_values=size)
        orders = np.take_along_axis(turns, own, axis=2).argsort(axis=2)
        sums = np.zeros((count, 1 + 2 * rounds, most, LANES))
        tile_cost = LANES * count * pair_cost(self._game) * (1 + rounds)
        for tiles in pieces(len(self._weights) // LANES, task_cost(np.inf) / tile_cost):
            self._team.checkpoint()
            self._add(pairs, slice(tiles.start * LANES, tiles.stop * LANES), orders, sums.ravel())
        found = np.zeros((*sums.shape[:2], size + 1))
        np.put_along_axis(found, own, sums.sum(axis=3), axis=2)
        return found[..., :size] * self._background.height  # which the weights were shared among

    def _pairs(self, row: int, others: slice) -> RowDifferences:
        pairs = RowDifferences.empty(others.stop - others.start, self._room, self._team.scratch)
        find_differences(self._rows, row, self._background, others.start, self._game.players, pairs)
        return pairs

    def _part(self, rows: slice, others: slice, vectors: slice) -> Array:
        sums = self._team.scratch.get("sums", self._game.size * LANES, np.float64)
        values = np.empty((rows.stop - rows.start, self._game.size))
        for row, out in enumerate(values, rows.start):
            sums.fill(0)
            self._add(self._pairs(row, others), vectors, _NO_ORDERS, sums)
            np.einsum("ij->i", sums.reshape(-1, LANES), out=out)
        return values

    def _add(self, pairs: RowDifferences, vectors: slice, orders: Array, sums: Array) -> None:
        game, term, scratch = self._game, self._term, self._team.scratch
        most_players = min(game.size, self._room)
        tile = scratch.get("tile", len(game.players) * LANES, np.float64)
        work = scratch.get("work", 5 * most_players * LANES, np.float64)
        tile.fill(0)
        given = pairs, self._vectors, vectors.start, self._weights[vectors]
        if term.is_product:
            lengths, rules = self._lengths[vectors], quadratures(most_players)
            distance = term.gamma, term.inner, self._mismatches
            add_product(*given, lengths, *distance, rules, orders, tile, work, sums)
        else:
            by_power = scratch.get("powers", 3 * (term.degree + 1) * LANES, np.float64)
            space = tile, work, by_power.reshape(3, -1), sums
            add_polynomial(*given, term.gamma, term.coef0, series(term.degree), *space)
