"""A weighted sample whose loss stands for that of all the rows.

Rows are drawn by their importance and weighted by the inverse of their chance, so the sample's
loss estimates the whole loss at any coefficients, however poor the present ones are. The weights
are then calibrated (Deville and Sarndal 1992) until the sample has the gradient of all the rows
at the present coefficients. Near those, only the curvature is left to chance.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from widemargin.backends.design import Design
from widemargin.native.memory import Array
from widemargin.solvers.linear.hessian import conjugate_gradients, products_per_matrix

_PROBES = 8  # random directions, by which the rows' lengths are estimated
_ROUNDS, _MOST_PRODUCTS, _ACCURACY = 2, 40, 0.03
_MOST_FACTOR = 3.0  # by which a round of calibration may change a weight


def thinned(
    design: Design,
    beta: Array,
    weights: Array,
    classes: Array | None,
    shares: Array,
    *,
    seed: int,
    by_length: bool,
) -> tuple[Array, Array]:
    """The rows to keep, and their new weights. Every class keeps a row.

    `shares` says how much of the memory each row would take. Those of the sample sum to about 1.
    `by_length` favours rows that have rare or large values, for two more passes over the rows.
    """
    random = np.random.default_rng(seed)
    strata = np.zeros(design.height, np.intp) if classes is None else classes
    even, steep = weights, np.sqrt(np.einsum("ik,ik->i", beta, beta))
    totals = wanted = np.bincount(strata, weights)
    if by_length:
        lengths = _lengths(design, weights, random)
        even, steep = even * lengths, steep * lengths
        totals = np.bincount(strata, even)
    # Half of the sample is for the present boundary. The other half is spread over the classes,
    # since the rows that are yet to come may put the boundary anywhere.
    importance = even * (1 / (len(totals) * totals))[strata] + steep * (1 / (steep.sum() or 1.0))
    chances = _chances(importance, shares)
    draws = random.random(design.height)
    rows = np.flatnonzero(draws < chances)
    for lost in np.flatnonzero(np.bincount(strata[rows], minlength=len(wanted)) == 0):
        rows = np.union1d(rows, (chances * (strata == lost)).argmax())
    sample, new, strata = design.take_rows(rows), weights[rows] / chances[rows], strata[rows]
    slopes, pull = beta[rows] / weights[rows, None], design.transposed_times(beta)
    doubt = 1 - chances[rows]  # a row that was sure to be kept stands for no other
    for _ in range(_ROUNDS):
        lacking = wanted - np.bincount(strata, new)
        new *= _bounded(doubt * (lacking / (np.bincount(strata, new * doubt) + 1e-300))[strata])
        missing = pull - sample.transposed_times(new[:, None] * slopes)
        new *= _bounded(doubt * _correction(sample, slopes, new * doubt, missing))
    return rows, new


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
