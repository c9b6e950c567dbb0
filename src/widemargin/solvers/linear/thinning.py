"""A weighted sample whose loss stands for that of all the rows.

Rows are drawn by their importance and weighted by the inverse of their chance, so the sample's
loss estimates the whole loss at any coefficients, however poor the present ones are. The weights
are then calibrated (Deville and Sarndal 1992) until the sample has the gradient of all the rows
at the present coefficients. Near those, only the curvature is left to chance.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from widemargin.backends.design import Design
from widemargin.native.memory import Array
from widemargin.solvers.linear.hessian import conjugate_gradients, products_per_matrix

# From the scores of some rows, and which rows they are, to minus their losses' derivatives.
Slopes = Callable[[Array, Array], Array]

_BLOCK_ENTRIES = 1 << 17
_PROBES = 7  # random directions, by which the rows' lengths are estimated
_ROUNDS, _MOST_PRODUCTS, _ACCURACY = 2, 40, 0.03
_MOST_FACTOR = 3.0  # by which a round of calibration may change a weight


def thinned(
    design: Design,
    W: Array,
    slopes: Slopes,
    weights: Array,
    classes: Array | None,
    shares: Array,
    seed: int,
) -> tuple[Array, Array]:
    """The rows to keep, and their new weights. Every class keeps a row.

    `shares` says how much of the memory each row would take. Those of the sample sum to about 1.
    """
    random = np.random.default_rng(seed)
    strata = np.zeros(design.height, np.intp) if classes is None else classes
    pull, lengths, steepness = _survey(design, W, slopes, weights, classes is not None, random)
    # Half of the sample is for the present boundary. The other half is spread over the classes,
    # since the rows that are yet to come may put the boundary anywhere.
    even, steep = weights * lengths, weights * lengths * steepness
    totals = np.bincount(strata, even)
    importance = even / (len(totals) * totals[strata]) + steep / (steep.sum() or 1.0)
    chances = _chances(importance, shares)
    counted, anchors = np.flatnonzero(weights), np.zeros(len(totals), np.intp)
    anchors[strata[counted]] = counted
    chances[anchors] = 1
    rows = np.flatnonzero(random.random(design.height) < chances)
    sample, new, strata = design.take_rows(rows), weights[rows] / chances[rows], strata[rows]
    own = np.vstack([slopes(f, rows[part]) for part, f in _scored(sample, W)])
    wanted = np.bincount(classes, weights) if classes is not None else weights.sum(keepdims=True)
    doubt = 1 - chances[rows]  # a row that was sure to be kept stands for no other
    for _ in range(_ROUNDS):
        lacking = wanted - np.bincount(strata, new)
        new *= _bounded(doubt * (lacking / (np.bincount(strata, new * doubt) + 1e-300))[strata])
        missing = pull - sample.transposed_times(new[:, None] * own)
        new *= _bounded(doubt * _correction(sample, own, new * doubt, missing))
    return rows, new


def _scored(design: Design, W: Array) -> Iterator[tuple[Array, Array]]:
    """Blocks of rows with their scores, which for many classes would not all fit in memory."""
    step = max(_BLOCK_ENTRIES, 4 * W.size) // W.shape[1]
    for first in range(0, design.height, step):
        rows = np.arange(first, min(first + step, design.height))
        yield rows, design.take_rows(rows).times(W)


def _survey(
    design: Design,
    W: Array,
    slopes: Slopes,
    weights: Array,
    has_margins: bool,
    random: np.random.Generator,
) -> tuple[Array, Array, Array]:
    """Minus the gradient; and each row's length on columns of one size, and its loss's slope."""
    squares = design.transposed_times(weights[:, None] / weights.sum(), squared=True)
    probes = random.choice([-1.0, 1.0], (design.width, _PROBES))
    probes /= np.sqrt(np.where(squares > 0, squares, np.inf) * _PROBES)
    pull, lengths, steepness = 0, np.empty(design.height), np.empty(design.height)
    for rows, both in _scored(design, np.hstack([W, probes])):
        f, along = np.ascontiguousarray(both[:, :-_PROBES]), both[:, -_PROBES:]
        own = slopes(f, rows)
        pull = pull + design.take_rows(rows).transposed_times(weights[rows, None] * own)
        if has_margins:  # a row that is just beyond the margin may soon be inside it
            own = slopes(f / 2, rows)
        lengths[rows] = np.sqrt(1 + np.einsum("ik,ik->i", along, along))
        steepness[rows] = np.sqrt(np.einsum("ik,ik->i", own, own))
    return np.asarray(pull), lengths, steepness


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
