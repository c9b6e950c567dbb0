"""Estimated Shapley values, for kernels that have no formula.

A walk goes from a background row to the row, a player at a time in a random order, and credits
each player with its step. A round walks from every background row, in one order and in its
reverse. So each round's values add up exactly, and the spread of the rounds gives the error.
"""

import math

import numpy as np
import scipy.sparse as sp

from widemargin.base.partitioned import same
from widemargin.base.progress import Meter
from widemargin.insight.shapley.game import Function, Game, Inverse, Shares, pieces
from widemargin.kernels.terms import DOT
from widemargin.native.memory import Array
from widemargin.native.rows import dense, is_sparse
from widemargin.native.threads import Team, single_threaded_blas

_WALKS, _FEWEST_ROUNDS = 2048, 10  # for each row
_BLOCK_ENTRIES = 1 << 18


def round_count(game: Game) -> int:
    return max(_FEWEST_ROUNDS, math.ceil(_WALKS / (2 * game.background.shape[0])))


def sampled_values(
    function: Function, game: Game, team: Team, meter: Meter, inverse: Inverse = same
) -> Shares:
    """Every row's walks start from the same seed."""
    height, others, rounds = game.rows.shape[0], game.background.shape[0], round_count(game)
    values, errors = np.zeros((2, height, game.size))

    def work(row: int) -> None:
        random, x = np.random.default_rng(0), dense(game.rows[[row]])[0]
        variances = np.zeros(game.size)
        for other in range(others):
            z = dense(game.background[[other]])[0]
            if (x != z).any():
                playing, found = _rounds(function, inverse, game, x, z, rounds, random, team)
                values[row, playing] += found.mean(axis=0) / others
                variances[playing] += found.var(axis=0, ddof=1) / rounds
            meter.advance(1 / (height * others))
        errors[row] = np.sqrt(variances) / others

    with single_threaded_blas():
        # A user's function may not be safe to call from several threads.
        team.each(work, range(height), limit=int(function.kernel.function is not None))
    return Shares(values, errors)


def _rounds(
    function: Function,
    inverse: Inverse,
    game: Game,
    x: Array,
    z: Array,
    rounds: int,
    random: np.random.Generator,
    team: Team,
) -> tuple[Array, Array]:
    """The players that differ, and a row of their steps for each round."""
    differing = np.flatnonzero(x != z)
    playing, owners = np.unique(game.players[differing], return_inverse=True)
    turns = random.permuted(np.tile(np.arange(len(playing)), (rounds, 1)), axis=1)
    turns = np.vstack([turns, len(playing) - 1 - turns])
    term = function.kernel.plain_term
    walk = _along_dot_products if term and term.inner == DOT else _along_rows
    worths = walk(function, x, z, owners, turns, is_sparse(game.rows), team)
    steps = np.take_along_axis(np.diff(inverse(worths), axis=1), turns, axis=1)
    return playing, (steps[:rounds] + steps[rounds:]) / 2


def _along_rows(
    function: Function, x: Array, z: Array, owners: Array, turns: Array, sparse: bool, team: Team
) -> Array:
    """f at the start of each walk, and after each of its steps."""
    differing, stops = np.flatnonzero(x != z), turns.shape[1] + 1
    stored = np.flatnonzero((x != 0) | (z != 0)) if sparse else np.arange(len(x))
    column_turns = np.zeros((len(turns), len(stored)), np.intp)
    column_turns[:, stored.searchsorted(differing)] = turns[:, owners]
    worths = np.empty(len(turns) * stops)
    for part in pieces(len(worths), _BLOCK_ENTRIES / len(stored)):
        team.checkpoint()
        walks, taken = np.divmod(np.arange(part.start, part.stop), stops)
        mixed = np.where(column_turns[walks] < taken[:, None], x[stored], z[stored])
        if sparse:
            narrow = sp.csr_matrix(mixed)
            parts = narrow.data, stored[narrow.indices], narrow.indptr
            worths[part] = function(sp.csr_matrix(parts, (len(mixed), len(x))), team)
        else:
            worths[part] = function(mixed, team)
    return worths.reshape(len(turns), stops)


def _along_dot_products(
    function: Function, x: Array, z: Array, owners: Array, turns: Array, sparse: bool, team: Team
) -> Array:
    """The same for a kernel of dot products, where a step only adds to each dot product."""
    [term], differing = function.kernel.terms, np.flatnonzero(x != z)
    shape, moves = (turns.shape[1], len(x)), term.gamma * (x - z)[differing]
    changes = sp.csr_array((moves, (owners, differing)), shape)
    worths, orders = np.zeros((len(turns), shape[0] + 1)), np.argsort(turns, axis=1)
    for part in pieces(len(function.weights), _BLOCK_ENTRIES / worths.size):
        team.checkpoint()
        vectors = function.vectors[part]
        dots = np.empty((worths.shape[1], len(turns), vectors.shape[0]))
        dots[0] = term.gamma * (vectors @ z)
        steps = dense(changes @ vectors.T)
        for turn, players in enumerate(orders.T):
            np.add(dots[turn], steps[players], out=dots[turn + 1])
        worths += (term.profile(np, dots) @ function.weights[part]).T
    return worths + function.intercept
