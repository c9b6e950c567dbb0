"""The layout of a model with a function for each pair of classes, and its vote.

Pairs are in the order (0, 1), (0, 2), ..., (1, 2), ..., and positive means a pair's first class.
As in LIBSVM, the rows of pair (a, b) keep their coefficients in row b - 1 of `dual_coef_` if
they are of class a, and in row a if they are of class b.
"""

import numpy as np
import scipy.sparse as sp

from widemargin.native.jit import compiled
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix


def pair_of(one: Array, other: Array, classes: int) -> Array:
    a, b = np.minimum(one, other), np.maximum(one, other)
    return np.asarray(a * (2 * classes - a - 1) // 2 + b - a - 1)


def reordered_pairs(order: Array) -> tuple[Array, Array]:
    """For classes listed in `order`: each pair's usual place, and -1 if it is turned round."""
    first, second = (order[each] for each in np.triu_indices(len(order), 1))
    return pair_of(first, second, len(order)), np.where(first < second, 1.0, -1.0)


def own_pairs(values: Array, codes: Array, classes: int) -> Array:
    """Each row's values for the pairs of its own class, positive for a pair's first class."""
    others = np.arange(classes - 1) + (np.arange(classes - 1) >= codes[:, None])
    own = np.take_along_axis(values, pair_of(codes[:, None], others, classes), axis=1)
    return -own if classes == 2 else own


def pair_weights(dual_coef: Array, n_support: Array) -> Matrix:
    """`dual_coef_` as a sparse matrix with a row for each pair."""
    classes, (slots, vectors) = len(n_support), np.nonzero(dual_coef)
    own = np.repeat(np.arange(classes), n_support)[vectors]
    other = slots + (slots >= own)
    pairs = pair_of(own, other, classes)
    shape = classes * (classes - 1) // 2, dual_coef.shape[1]
    return sp.csr_array((dual_coef[slots, vectors], (pairs, vectors)), shape)


@compiled
def tally(scores: Array, zero_wins: bool, votes: Array, confidence: Array) -> None:
    """Add up, for each row and class, the pairs that it wins and its signed scores in them."""
    for row in range(len(scores)):
        pair = 0
        for a in range(votes.shape[1]):
            wins, total = 0.0, confidence[row, a]
            for k in range(votes.shape[1] - a - 1):
                score, b = scores[row, np.uint64(pair + k)], np.uint64(a + 1 + k)
                won = np.float64((score > 0) | (zero_wins & (score == 0)))
                wins, total = wins + won, total + score
                votes[row, b] += 1 - won
                confidence[row, b] -= score
            votes[row, a] += wins
            confidence[row, a], pair = total, pair + votes.shape[1] - a - 1
