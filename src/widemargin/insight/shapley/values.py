"""Chooses the way to a function's Shapley values."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from widemargin.compute.memory import Array
from widemargin.compute.rows import Matrix, dense, is_sparse
from widemargin.compute.threads import Team
from widemargin.estimators.kernel_choice import KernelChoice
from widemargin.estimators.progress import Meter
from widemargin.estimators.validation import canonical
from widemargin.insight.shapley.game import Function, Game, pieces
from widemargin.insight.shapley.pairwise import pair_cost, pairwise_values
from widemargin.insight.shapley.polynomial import HIGHEST_DEGREE
from widemargin.insight.shapley.sampling import round_count, sampled_values

_BLOCK_ENTRIES = 1 << 20


def has_formula(kernel: KernelChoice) -> bool:
    is_low_power = kernel.name == "poly" and kernel.degree <= HIGHEST_DEGREE
    return is_low_power or kernel.name in ("linear", "rbf")


def as_floats(X: Matrix, *, sparse: bool) -> Matrix:
    if sparse:
        return canonical(sp.csr_matrix(X, dtype=np.float64))
    return np.ascontiguousarray(dense(X), np.float64)


def shapley_values(
    function: Function, game: Game, team: Team, meter: Meter
) -> tuple[Array, Array | None]:
    """A value for each row and player, with standard errors if they are estimates."""
    kernel, shape = function.kernel, (game.rows.shape[0], game.size)
    if not len(function.weights):
        return np.zeros(shape), None if has_formula(kernel) else np.zeros(shape)
    if kernel.name == "linear":
        return _linear_values(function, game, meter), None
    sparse = is_sparse(function.vectors)
    if kernel.is_built_in:
        function = replace(function, vectors=as_floats(function.vectors, sparse=sparse))
    rows, background = (as_floats(X, sparse=sparse) for X in game[:2])
    game = Game(rows, background, game.players)
    if not has_formula(kernel):
        return sampled_values(function, game, team, meter)
    return pairwise_values(function, game, team, meter), None


def cost(function: Function, game: Game) -> float:
    """Rough nanoseconds on one core, for one row against one background row."""
    if function.kernel.name == "linear":
        return 0.0
    repeats = 1 if has_formula(function.kernel) else 4 * round_count(game)
    return repeats * len(function.weights) * pair_cost(game)


def _linear_values(function: Function, game: Game, meter: Meter) -> Array:
    """Each column adds its weight times its distance from the background's mean."""
    weights = np.asarray(function.weights @ function.vectors).ravel()
    mean = np.asarray(game.background.mean(axis=0)).ravel()
    values = np.empty((game.rows.shape[0], game.size))
    for rows in pieces(len(values), _BLOCK_ENTRIES / len(mean)):
        values[rows] = game.by_player((dense(game.rows[rows]) - mean) * weights)
        meter.advance((rows.stop - rows.start) / len(values))
    return values
