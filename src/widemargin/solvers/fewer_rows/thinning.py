"""A weighted sample whose loss stands for that of all the rows.

Rows are drawn by their importance and weighted by the inverse of their chance, so the sample's
loss estimates the whole loss at any coefficients, however poor the present ones are. The weights
are then calibrated (Deville and Sarndal 1992) until the sample has the gradient of all the rows
at the present coefficients. Near those, only the curvature is left to chance.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from widemargin.backends.design import Design
from widemargin.native.jit import compiled, inlined
from widemargin.native.memory import Array
from widemargin.solvers.linear.hessian import conjugate_gradients, products_per_matrix

_PROBES = 8  # random directions, by which the rows' lengths are estimated
_MOST_PRODUCTS, _ACCURACY = 40, 0.03
_MOST_FACTOR = 3.0  # by which a round of calibration may change a weight
_GOLDEN = (5**0.5 - 1) / 2


class RowSample(NamedTuple):
    """Some rows, and the totals of each stratum, such as a class, over all the rows."""

    weights: Array  # raised, so that they stand for all
    chances: Array
    slopes: Array  # each row's beta for a weight of 1
    strata: Array
    total_weights: Array
    total_steepness: Array  # the sum of the lengths of the betas


def thorough_sample(
    design: Design, beta: Array, weights: Array, classes: Array | None, shares: Array, *, seed: int
) -> tuple[Array, RowSample]:
    """The rows to keep. Every class keeps one, and those with rare or large values are favoured.

    `shares` says how much of the memory each row would take. Those of the sample sum to about 1.
    """
    random = np.random.default_rng(seed)
    strata = np.zeros(design.height, np.intp) if classes is None else classes
    lengths, steepness = _lengths(design, weights, random), np.linalg.norm(beta, axis=1)
    even, steep = weights * lengths, steepness * lengths
    totals = np.bincount(strata, even)
    # Half of the sample is for the present boundary. The other half is spread over the classes,
    # since the rows that are yet to come may put the boundary anywhere.
    importance = even * (1 / (len(totals) * totals))[strata] + steep * (1 / (steep.sum() or 1.0))
    chances = _chances(importance, shares)
    rows = np.flatnonzero(random.random(design.height) < chances)
    for lost in np.flatnonzero(np.bincount(strata[rows], minlength=len(totals)) == 0):
        rows = np.union1d(rows, (chances * (strata == lost)).argmax())
    own = weights[rows] / chances[rows], chances[rows], beta[rows] / weights[rows, None]
    wanted = np.bincount(strata, weights), np.bincount(strata, steepness)
    return rows, RowSample(*own, strata[rows], *wanted)


def quick_sample(
    beta: Array, weights: Array, classes: Array | None, kinds: int, count: float
) -> tuple[Array, RowSample]:
    """The same for up to about `count` rows, without a look at their values.

    There are so many `kinds` of classes. Without classes, the two signs of beta take their place.
    """
    strata = (beta[:, 0] > 0).astype(np.intp) if classes is None else classes
    beta, weights = (np.require(each, requirements=["C", "W"]) for each in (beta, weights))
    rows, *parts = _draw(beta, weights, strata, kinds, float(count))
    return rows, RowSample(*parts)


@inlined
def _steepness(beta: Array, row: int) -> float:
    if beta.shape[1] == 1:
        return abs(float(beta[row, 0]))
    square = 0.0
    for k in range(beta.shape[1]):
        square += beta[row, k] ** 2
    return float(np.sqrt(square))


@compiled
def _draw(
    beta: Array, weights: Array, strata: Array, kinds: int, count: float
) -> tuple[Array, Array, Array, Array, Array, Array, Array]:
    """Each stratum's first row, and one from each run of others whose chances sum to 1.

    The place within the run moves on by the golden ratio, so that no cycle in the rows is met in
    step.
    """
    sums = np.zeros((kinds, 8))  # four of each total hide each other's latency
    for i in range(len(weights)):
        kind, lane = np.uint64(strata[i]), np.uint64(i & 3)
        sums[kind, lane] += weights[i]
        sums[kind, lane + np.uint64(4)] += _steepness(beta, i)
    totals, steep, all_steep = np.zeros(kinds), np.zeros(kinds), 1e-290
    even, first = np.zeros(kinds), np.ones(kinds)
    for k in range(kinds):
        for part in range(4):
            totals[k], steep[k] = totals[k] + sums[k, part], steep[k] + sums[k, part + 4]
        even[k] = count / (2 * kinds * totals[k]) if totals[k] > 0 else 0.0
        all_steep += steep[k]
    most = int(count) + kinds + 2
    rows, drawn, chances = np.empty(most, np.intp), np.empty(most, np.intp), np.empty(most)
    new, slopes, size = np.empty(most), np.empty((most, beta.shape[1])), 0
    by_steepness, place, ahead = count / 2 / all_steep, _GOLDEN, _GOLDEN
    for i in range(len(weights)):
        kind, hits = np.uint64(strata[i]), 0
        chance = weights[i] * even[kind] + _steepness(beta, i) * by_steepness
        if chance + first[kind] >= 1:
            if weights[i] > 0:
                chance, hits, first[kind] = 1.0, 1, 0.0
        else:
            ahead -= chance
            while ahead < 0:
                following = place + _GOLDEN - (place + _GOLDEN >= 1)
                ahead, place, hits = ahead + 1 + following - place, following, hits + 1
        if hits and weights[i] > 0 and size < most:
            rows[size], drawn[size], chances[size] = i, strata[i], chance
            new[size] = hits * weights[i] / chance
            for k in range(beta.shape[1]):
                slopes[size, k] = beta[i, k] / weights[i]
            size += 1
    return rows[:size], new[:size], chances[:size], slopes[:size], drawn[:size], totals, steep


def calibrated(design: Design, sample: RowSample, pull: Array, rounds: int) -> Array:
    """New weights for the sample, whose design this is. `pull` is A' beta over all the rows."""
    new, slopes, strata = sample.weights.copy(), sample.slopes, sample.strata
    doubt = 1 - sample.chances  # a row that was sure to be kept stands for no other
    kinds = len(sample.total_weights)
    for _ in range(rounds):
        lacking = sample.total_weights - np.bincount(strata, new, kinds)
        doubtful = np.bincount(strata, new * doubt, kinds) + 1e-300
        new *= _bounded(doubt * (lacking / doubtful)[strata])
        missing = pull - design.transposed_times(new[:, None] * slopes)
        new *= _bounded(doubt * _correction(design, slopes, new * doubt, missing))
    return new


def _lengths(design: Design, weights: Array, random: np.random.Generator) -> Array:
    """Roughly those of the rows, once the columns are of one size."""
    squares = design.transposed_times(weights[:, None] / weights.sum(), squared=True)
    probes = random.choice([-1.0, 1.0], (design.width, _PROBES))
    along = design.times(probes / np.sqrt(np.where(squares > 0, squares, np.inf) * _PROBES))
    return np.asarray(np.sqrt(1 + np.einsum("ik,ik->i", along, along)))


def _chances(importance: Array, shares: Array) -> Array:
    """In proportion to importance but at most 1, such that the expected shares sum to 1."""
    chances = np.minimum(importance / (importance @ shares), 1)
    while (used := chances @ shares) < 0.98:
        open_share = (chances < 1) * chances @ shares
        if not open_share > 1e-300:
            break
        chances = np.minimum(chances * (1 + (1 - used) / open_share), 1)
    return np.asarray(chances)


def _bounded(change: Array) -> Array:
    return np.asarray(np.clip(1 + change, 1 / _MOST_FACTOR, _MOST_FACTOR))


def _correction(design: Design, slopes: Array, weights: Array, missing: Array) -> Array:
    """The least relative changes of these weights that add `missing` to A' (weights * slopes)."""
    squares = weights[:, None] * slopes**2
    if not squares.any():
        return np.zeros(design.height)
    # With few rows for each coefficient, an exact match would need wild weights, or cannot be had.
    ridge = (missing.size / np.count_nonzero(squares.any(axis=1))) ** 2
    diagonal = design.transposed_times(squares, squared=True)
    missing = missing * (diagonal > 0)

    def changes(V: Array) -> Array:
        return np.asarray(np.einsum("ik,ik->i", design.times(V), slopes))

    def times(V: Array) -> Array:
        added = design.transposed_times((weights * changes(V))[:, None] * slopes)
        return np.asarray(added + ridge * diagonal * V)

    precondition = _preconditioner(design, squares, diagonal, ridge)
    V, _ = conjugate_gradients(
        times, precondition, missing, _ACCURACY, lambda steps: steps >= _MOST_PRODUCTS
    )
    return changes(V)


def _preconditioner(
    design: Design, squares: Array, diagonal: Array, ridge: float
) -> Callable[[Array], Array]:
    """The columns' correlations, if they are cheap, are taken to be the same for every output."""
    scales = 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))
    if products_per_matrix(design, 1) > _MOST_PRODUCTS * squares.shape[1] / 2:
        return lambda V: scales**2 * V
    gram = design.gram(squares.sum(axis=1))
    sizes = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    factor = cho_factor(gram / sizes / sizes[:, None] + (ridge + 1e-8) * np.eye(len(gram)))
    return lambda V: scales * cho_solve(factor, scales * V)
