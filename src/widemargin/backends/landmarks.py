"""Chooses the few vectors whose span holds the most of a kernel on a sample of rows.

Candidates are drawn in proportion to what the span still misses of them (randomly pivoted
Cholesky; Chen, Epperly, Tropp and Webber 2022), and those that would add the most are taken. For
a kernel of distances on dense rows, k-means then moves them, if that helps.
"""

from dataclasses import replace

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from widemargin.backends.low_rank import Landmarks, LowRankDesign, Tiles
from widemargin.backends.tiles.layout import SPARSE_DENSITY
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.rbf import Rbf
from widemargin.kernels.terms import DOT
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, Rows, dense, row_statistics
from widemargin.native.threads import Team

_BATCH, _CANDIDATES_EACH = 32, 4
_EXHAUSTED = 1e-10  # of a row's own kernel value
_LLOYD_STEPS = 5


def sample_size(count: int) -> int:
    """The rows among which to choose so many landmarks; their factor takes about 200 MB at most."""
    return max(2 * count, min(max(10 * count, 5000), 25_000_000 // count))


def choose_landmarks(kernel: Kernel, X: Matrix, weights: Array, count: int, seed: int) -> Landmarks:
    """At most `count` vectors for these distinct rows: fewer, if fewer span them all."""
    if X.shape[0] <= count:
        return Landmarks.at(kernel, X)
    # Sums over blocks differ in their last digits, which must not decide between equal gains.
    weights = (weights / weights.max()).astype(np.float32).astype(np.float64) + 1e-30
    terms = (term if term.has_norm else Rbf(term.gamma) for term in kernel.terms)
    guide = Kernel(tuple(replace(term, gamma=float(f"{term.gamma:.7g}")) for term in terms))
    facts = row_statistics(Rows.of(X), Team(1))
    pivots = _pivots(guide, X, _diagonal(guide, X), weights, count, seed)
    chosen = Landmarks.at(kernel, X[pivots])
    can_move = kernel.is_local and len(kernel.code_features) == 0  # a mean of codes is no code
    if not can_move or facts.nonzeros.mean() < SPARSE_DENSITY * X.shape[1]:
        return chosen
    moved = Landmarks.at(kernel, _cluster_means(dense(X), weights, pivots))
    missed = [_missed(landmarks, X, weights) for landmarks in (chosen, moved)]
    return moved if missed[1] < 0.99 * missed[0] - 1e-8 else chosen


def _diagonal(kernel: Kernel, X: Matrix) -> Array:
    diagonal = np.zeros(X.shape[0])
    for term in kernel.terms:
        s = np.zeros(X.shape[0])
        if term.inner == DOT:
            scaled = X if term.is_plain else term.packing(X.shape[1]).of(dense(X))
            s = term.gamma * row_statistics(Rows.of(scaled), Team(1)).squared_norms
        diagonal += term.weight * term.profile(np, s)
    return diagonal


def _pivots(
    kernel: Kernel, X: Matrix, diagonal: Array, weights: Array, count: int, seed: int
) -> Array:
    everything, random = np.arange(X.shape[0]), np.random.default_rng(seed)
    unit = diagonal.max() or 1.0  # keeps the squares of large kernel values in range
    factor, missed, floor = (
        np.empty((count, X.shape[0])),
        diagonal / unit,
        _EXHAUSTED * diagonal / unit,
    )
    pivots: list[int] = []
    while len(pivots) < count and len(open_rows := np.flatnonzero(missed > floor)):
        wanted, known = min(_BATCH, count - len(pivots)), factor[: len(pivots)]
        race = random.exponential(size=len(missed))[open_rows] / (weights * missed)[open_rows]
        drawn = open_rows[np.argsort(race)[: _CANDIDATES_EACH * wanted]]
        rest = Tiles(kernel, X[drawn], X)(everything) / unit - known[:, drawn].T @ known
        taken, lower = _greediest(rest[:, drawn], (rest * weights) @ rest.T, floor[drawn], wanted)
        if not taken:
            break
        new = scipy.linalg.solve_triangular(lower, rest[taken], lower=True, check_finite=False)
        factor[len(pivots) : len(pivots) + len(taken)] = new
        missed -= np.einsum("ij,ij->j", new, new)
        missed[drawn[taken]] = 0
        pivots += drawn[taken].tolist()
    return np.array(pivots or [0])


def _greediest(among: Array, overlaps: Array, floor: Array, wanted: int) -> tuple[list[int], Array]:
    """Candidates in turn, by the share of the sample that each adds; and their Cholesky factor.

    With R what the span misses of the kernel, `among` is R on the candidates, and `overlaps` the
    weighted products of their rows of R. Candidate j would add overlaps[j, j] / among[j, j].
    """
    taken: list[int] = []
    columns = []
    while len(taken) < wanted and (usable := among.diagonal() > floor).any():
        gains = overlaps.diagonal() / np.where(usable, among.diagonal(), 1)
        best = int(np.where(usable, gains, -np.inf).argmax())
        shares = among[:, best] / among[best, best]
        columns.append(shares * np.sqrt(among[best, best]))
        among = among - np.outer(shares, among[best])
        overlaps = overlaps - np.outer(shares, overlaps[best])
        overlaps -= np.outer(overlaps[:, best], shares)
        taken.append(best)
    return taken, np.array(columns).T[taken]


def _cluster_means(X: Array, weights: Array, starts: Array) -> Array:
    middle = X.mean(axis=0)
    X, everything = X - middle, np.arange(len(X))
    means = X[starts]
    for _ in range(_LLOYD_STEPS):
        nearness = X @ means.T
        nearness -= np.square(means).sum(axis=1) / 2
        cells = nearness.argmax(axis=1), everything
        members = sp.csr_array((weights, cells), (len(means), len(X)))
        sizes = members.sum(axis=1)[:, None]
        np.divide(members @ X, sizes, out=means, where=sizes > 0)
    return np.asarray(means + middle)


def _missed(landmarks: Landmarks, X: Matrix, weights: Array) -> float:
    """The mean squared distance from a row to the landmarks' span, for a kernel of distances."""
    squares = LowRankDesign(X, landmarks, "cpu").transposed_times(weights[:, None], squared=True)
    return float(sum(t.weight for t in landmarks.kernel.terms) - squares[:-1].sum() / weights.sum())
