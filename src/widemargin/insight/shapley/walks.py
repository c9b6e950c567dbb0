"""Estimated Shapley values of link(f), where its coalitions are too many to be valued.

Between a row and a background row, link(f) is nearly f times the slope of the link's chord. That
part has exact values. Only the rest is sampled, by walks as in `sampling`, so a few are enough.
"""

import math
import zlib
from collections.abc import Callable

import numpy as np

from widemargin.base.progress import Meter
from widemargin.insight.shapley.game import Function, Game, Inverse, Shares, pieces
from widemargin.insight.shapley.pairwise import pair_cost
from widemargin.native.memory import Array
from widemargin.native.rows import dense, is_sparse
from widemargin.native.threads import Team

_MOST_ROUNDS, _FEWEST_ROUNDS = 4000, 150  # for each row; fewer would not show their own error
_SPARE_COST = 7e8  # rough nanoseconds, within which a few rows get more than the fewest rounds
_STEPS_AT_ONCE = 1 << 15
_LEAST_STEP = 1e-7


def walk_plan(function: Function, game: Game) -> tuple[int, float]:
    """The rounds for each pair of rows, and rough nanoseconds for them all on one core."""
    others = game.background.shape[0]
    vectors = function.is_product * len(function.weights) * len(function.kernel.terms)
    unit = game.rows.shape[0] * others * pair_cost(game)
    each = unit * (100 + vectors / 4)
    fewest = max(math.ceil(_FEWEST_ROUNDS / others), 2)
    rounds = max(int(min(_SPARE_COST / each, _MOST_ROUNDS / others)), fewest)
    return rounds, unit * vectors + rounds * each


def slopes(inverse: Inverse, starts: Array, ends: Array) -> Array:
    """What a unit of f is worth in the target's units, on the way from each start to its end."""
    least = _LEAST_STEP * np.maximum(np.abs(starts), 1)
    steps = np.where(np.abs(ends - starts) < least, least, ends - starts)
    return np.asarray((inverse(starts + steps) - inverse(starts)) / steps)


def walked_values(
    function: Function,
    steps_of: Callable[[int, slice, Array, Array], Array],
    inverse: Inverse,
    game: Game,
    team: Team,
    meter: Meter,
) -> Shares:
    """`steps_of` is like `PairJob.steps`, but its last argument lists the players of the turns."""
    height, count = game.rows.shape[0], game.background.shape[0]
    rounds = walk_plan(function, game)[0]
    ends, starts = (function(X, team) for X in game[:2])
    values, variances = np.zeros((2, height, game.size))

    def work(row: int) -> None:
        # Each row has a seed of its own, so that errors cancel in means over rows.
        random = np.random.default_rng(zlib.crc32(dense(game.rows[[row]]).tobytes()))
        for others in pieces(count, _STEPS_AT_ONCE / (rounds * min(game.size, game.entries))):
            playing, start = np.arange(game.size), starts[others, None, None]
            if is_sparse(game.rows):
                stored = [0], game.rows[[row]].indices, game.background[others].indices
                playing = np.unique(game.players[np.concatenate(stored)])
            turns = random.permuted(np.tile(range(len(playing)), (len(start), rounds, 1)), axis=2)
            exact, steps = np.split(steps_of(row, others, turns, playing), [1], axis=1)
            turns = np.stack([turns, len(playing) - 1 - turns], axis=2).reshape(steps.shape)
            walks = np.zeros((*steps.shape[:2], len(playing) + 1))
            np.put_along_axis(walks, turns + 1, steps, axis=2)
            gains = np.take_along_axis(np.diff(inverse(start + walks.cumsum(axis=2))), turns, 2)
            slope = slopes(inverse, start, ends[row])
            rest = (gains - slope * steps).reshape(len(start), rounds, 2, -1).mean(axis=2)
            values[row, playing] += (slope * exact + rest).mean(axis=1).sum(axis=0)
            # Its mean is near zero, and two rounds that agree by chance must not hide its size.
            variances[row, playing] += np.square(rest).mean(axis=1).sum(axis=0) / rounds
        meter.advance(1 / height)

    team.each(work, range(height))
    return Shares(values / count, np.sqrt(variances) / count)
