"""Chooses the way to a function's Shapley values."""

import math
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from widemargin.base.progress import Meter
from widemargin.base.validation import canonical
from widemargin.insight.shapley.coalitions import coalition_cost, coalition_values
from widemargin.insight.shapley.game import Function, Game, Inverse, Shares
from widemargin.insight.shapley.pairwise import PairJob, pair_cost, pairwise_values
from widemargin.insight.shapley.polynomial import HIGHEST_DEGREE
from widemargin.insight.shapley.sampling import round_count, sampled_values
from widemargin.insight.shapley.walks import walk_plan, walked_values
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.terms import Term
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, dense, is_sparse
from widemargin.native.threads import Team

_NARROW = 16  # columns, which are quicker dense however they came
_SCORING = 20  # for each vector and column: to find the base value and outputs, which pairs do not


def has_formula(kernel: Kernel) -> bool:
    degrees = (term.polynomial_degree for term in kernel.terms if not term.is_product)
    return kernel.is_built_in and all(d is not None and d <= HIGHEST_DEGREE for d in degrees)


def as_floats(X: Matrix, *, sparse: bool) -> Matrix:
    if sparse:
        return canonical(sp.csr_matrix(X, dtype=np.float64))
    return np.ascontiguousarray(dense(X), np.float64)


def shapley_values(function: Function, game: Game, team: Team, meter: Meter) -> Shares:
    kernel, shape = function.kernel, (game.rows.shape[0], game.size)
    if not len(function.weights):
        return Shares(np.zeros(shape), None if has_formula(kernel) else np.zeros(shape))
    if kernel.is_linear:
        meter.advance(1.0)
        return Shares(_linear_values(function, game))
    function, game = _in_one_layout(function, game)
    if not has_formula(kernel):
        return sampled_values(function, game, team, meter)
    if kernel.plain_term:
        return _exact_values(function, game, team, meter)
    values = np.zeros(shape)
    for term in kernel.terms:  # values add over terms
        own, narrow, playing = _of_one_term(function, game, term)
        found = _exact_values(own, narrow, team, meter.part(1 / len(kernel.terms)))
        values[:, playing] += found.values
    return Shares(values)


def estimated_values(
    function: Function, inverse: Inverse, game: Game, team: Team, meter: Meter
) -> Shares:
    """Of inverse(f)."""
    if function.kernel.is_linear:
        own, other = (function.parts(X, game) for X in game[:2])

        def of_sum(row: int, others: slice, turns: Array, playing: Array) -> Array:
            steps = dense(own[[row]][:, playing]) - dense(other[others][:, playing])
            return steps[:, None].repeat(1 + 2 * turns.shape[1], axis=1)

        return walked_values(function, of_sum, inverse, game, team, meter)
    function, game = _in_one_layout(function, game)
    if not function.is_product:
        return sampled_values(function, game, team, meter, inverse)
    terms = [(function, game, np.arange(game.size))]
    if not function.kernel.plain_term:
        terms = [_of_one_term(function, game, term) for term in function.kernel.terms]
    jobs = [(PairJob(own, own.vectors, narrow, team), players) for own, narrow, players in terms]

    def of_products(row: int, others: slice, turns: Array, playing: Array) -> Array:
        found = (job.steps(row, others, turns, playing.searchsorted(own)) for job, own in jobs)
        return np.asarray(sum(found))

    return walked_values(function, of_products, inverse, game, team, meter)


def estimation_cost(function: Function, game: Game) -> float:
    """Rough nanoseconds on one core."""
    if function.is_product or function.kernel.is_linear:
        return walk_plan(function, game)[1]
    return 4 * round_count(game) * cost(function, game)


def _in_one_layout(function: Function, game: Game) -> tuple[Function, Game]:
    kernel, sparse = function.kernel, is_sparse(function.vectors)
    if kernel.is_built_in:
        sparse = sparse and len(game.players) > _NARROW and kernel.plain_term is not None
        function = replace(function, vectors=as_floats(function.vectors, sparse=sparse))
    rows, background = (as_floats(X, sparse=sparse) for X in game[:2])
    return function, Game(rows, background, game.players)


def _of_one_term(function: Function, game: Game, term: Term) -> tuple[Function, Game, Array]:
    """On only the columns that the term uses, and the players that those belong to.

    Its weight moves into the function's weights, and the scales of its numbers into the rows.
    """
    packing = term.packing(len(game.players))
    order = np.argsort(packing.columns)  # each player's columns must stay together
    columns, is_code = packing.columns[order], packing.mismatches[order] > 0
    scales = np.where(is_code, term.factors(len(game.players))[columns], 1.0)
    rest = replace(term, weight=1.0, scales=scales, codes=is_code if is_code.any() else None)
    vectors, rows, background = (
        packing.of(X).take(order, axis=1) for X in (function.vectors, *game[:2])
    )
    playing, players = np.unique(game.players[columns], return_inverse=True)
    own = Function(Kernel((rest,)), vectors, term.weight * function.weights, 0.0)
    return own, Game(rows, background, players), playing


def _exact_values(function: Function, game: Game, team: Team, meter: Meter) -> Shares:
    by_pairs, by_coalitions = _costs(function, game)
    method = (
        pairwise_values
        if by_pairs + _SCORING * len(game.players) < by_coalitions
        else coalition_values
    )
    return method(function, game, team, meter)


def cost(function: Function, game: Game) -> float:
    """Rough nanoseconds on one core."""
    if function.kernel.is_linear:
        return 0.0
    repeats = len(function.kernel.terms) if has_formula(function.kernel) else 4 * round_count(game)
    return repeats * len(function.weights) * min(_costs(function, game))


def _costs(function: Function, game: Game) -> tuple[float, float]:
    """For one vector, by pairs of rows and by coalitions."""
    rows, others = game.rows.shape[0], game.background.shape[0]
    each = coalition_cost(game) if function.kernel.is_local else math.inf
    return rows * others * pair_cost(game), (2 * rows + others) * each


def _linear_values(function: Function, game: Game) -> Array:
    """Each column adds its weight times its distance from the background's mean."""
    mean = np.asarray(game.background.mean(axis=0)).reshape(1, -1)
    return np.asarray(dense(function.parts(game.rows, game)) - function.parts(mean, game))
