"""Made-up rows that summarise the training rows, for explanations to be measured against.

The rows are blurred, and divided into groups of similar rows. A made-up row takes each column, and
each word of a text, from a row of one group drawn at random. So each column keeps its spread of
values, and columns that go together still do, but no row is kept.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from widemargin.features.features import Features
from widemargin.features.texts import TextTransform
from widemargin.features.unseen import Unseen
from widemargin.native.matrices import row_keys
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, is_sparse
from widemargin.tables.dataset import Dataset
from widemargin.tasks.common.blurring import CROWD, blurred

BACKGROUND_ROWS = 100
_FEWEST_ROWS, _MOST_ENTRIES = 10, 1 << 17  # very wide rows are cut to about a megabyte
_GROUP = 2 * CROWD  # rows, at the least
_DRAWS = 8  # for each made-up row, of which one is chosen
_DIRECTIONS = 32  # in which wide rows are compared


class Background(NamedTuple):
    rows: Matrix  # as features
    is_made_up: bool = True  # older files have real training rows


def evenly(count: int, most: int) -> Array:
    """The middles of at most `most` equal parts of `range(count)`."""
    parts = min(count, most)
    return (2 * np.arange(parts) + 1) * count // (2 * parts)


def background_of(dataset: Dataset, features: Features, ranking: Array | None = None) -> Background:
    """It is spread evenly along `ranking`, such as the target, and comes in that order."""
    order = np.random.default_rng(0).permutation(len(dataset))
    if ranking is not None:
        order = order[np.argsort(ranking[order], kind="stable")]
    glimpse = features.transform(dataset.take(order[evenly(len(order), 50)]).inputs, Unseen())
    rows = order[evenly(len(order), 2 * _GROUP * _affordable(glimpse))]
    X = features.transform(dataset.take(rows).inputs, Unseen())
    return Background(made_up_rows(X, features, None if ranking is None else ranking[rows]))


def made_up_rows(X: Matrix, features: Features | None, ranking: Array | None = None) -> Matrix:
    """At most `BACKGROUND_ROWS`, in the form of `X`."""
    random, rows = np.random.default_rng(0), sp.csr_matrix(X, dtype=np.float64)
    # No array here is as long as the width, which can be a hundred million.
    used, places = np.unique(rows.indices, return_inverse=True)
    rows = sp.csr_matrix((rows.data, places, rows.indptr), shape=(X.shape[0], max(len(used), 1)))
    if X.shape[0] < _GROUP or not len(used):
        found = sp.csr_matrix(_around_the_mean(rows.toarray(), random))
    else:
        columns, players = _owners(used, features)
        safe = blurred(rows, columns[places], random)
        groups = _groups(safe, ranking, random)
        count = min(_affordable(X), X.shape[0])
        groups = [groups[k] for k in (2 * np.arange(count) + 1) * len(groups) // (2 * count)]
        shunned, draws = _rare_rows(rows) | _rare_rows(safe), _drawn(safe, groups, players, random)
        # Chance may have made a real row. A group's mean serves only if all its draws are such.
        allowed = np.reshape([key not in shunned for key in row_keys(draws)], (count, -1))
        allowed[:, -1] = ~allowed[:, :-1].any(axis=1)
        found = _balanced(draws, allowed, np.asarray(rows.mean(axis=0)).ravel())
    parts = found.data, used[found.indices], found.indptr
    found = sp.csr_matrix(parts, shape=(found.shape[0], X.shape[1]))
    return found if is_sparse(X) else found.toarray()


def _affordable(X: Matrix) -> int:
    entries = max(X.nnz if is_sparse(X) else X.size, 1)
    return int(np.clip(X.shape[0] * _MOST_ENTRIES // entries, _FEWEST_ROWS, BACKGROUND_ROWS))


def _around_the_mean(X: Array, random: np.random.Generator) -> Array:
    """Too few rows to make a group are summarised by each feature's mean and spread alone."""
    steps = random.normal(size=(_FEWEST_ROWS // 2, X.shape[1]))
    steps *= X.std(axis=0) / np.sqrt((steps**2).mean(axis=0))
    return np.asarray(X.mean(axis=0) + np.vstack([steps, -steps]))


def _owners(used: Array, features: Features | None) -> tuple[Array, Array]:
    """Each feature's column, and what it is drawn with: that column, unless it is a word.

    Each cell of an image counts as a column, or a made-up image would be a copy of a real one.
    """
    if features and features.image:
        return used // features.image.depth, used // features.image.depth
    if features is None or not features.transforms:
        return np.zeros(len(used), np.intp), used
    columns = features.starts.searchsorted(used, "right") - 1
    players = features.starts[columns]
    for transform, span in zip(features.transforms, features.spans, strict=True):
        if isinstance(transform, TextTransform):
            own = (span.start <= used) & (used < span.stop)
            players[own] = span.start + _rarest_words(transform, used[own] - span.start)
    return columns, players


def _rarest_words(text: TextTransform, places: Array) -> Array:
    """A pair of words is drawn with the rarer of the two, since they say much the same."""
    terms = text.terms.split("\n")
    known = {term: place for place, term in enumerate(terms)}
    words = ([known.get(word, place) for word in terms[place].split(" ")] for place in places)
    return np.array([max(each, key=text.idf.__getitem__) for each in words], np.intp)


def _groups(X: sp.csr_matrix, ranking: Array | None, random: np.random.Generator) -> list[Array]:
    """Of equal size, in the order of their mean ranking."""
    count, width = X.shape
    ranks = np.zeros(count) if ranking is None else np.sort(ranking).searchsorted(ranking)
    X = sp.csr_matrix(X / (abs(X).max() or 1.0))
    X = sp.csr_matrix(X @ sp.diags(_emphasis(X, ranks)))
    points = X @ random.normal(size=(width, _DIRECTIONS)) if width > _DIRECTIONS else X.toarray()
    weight = np.sqrt(points.var(axis=0).sum() / (4 * ranks.var() or 1.0))
    points = np.column_stack([points, weight * ranks])
    groups = _halves(points, np.arange(count), min(count // _GROUP, BACKGROUND_ROWS))
    return sorted(groups, key=lambda group: ranks[group].mean())


def _emphasis(X: sp.csr_matrix, ranks: Array) -> Array:
    """Scales that give half of all the variance to the features that go with the ranking."""
    means, squares = (np.asarray(each.mean(axis=0)).ravel() for each in (X, X.power(2)))
    variances = np.maximum(squares - means**2, 1e-12)
    explained = (X.T @ (ranks - ranks.mean())) ** 2 / variances
    return np.asarray(np.sqrt(1 / variances.sum() + explained / (explained.sum() or 1) / variances))


def _halves(points: Array, rows: Array, parts: int) -> Iterator[Array]:
    """Cuts across the direction in which the rows differ most, again and again."""
    if parts == 1:
        yield rows
        return
    centred = points[rows] - points[rows].mean(axis=0)
    along = centred[:, centred.var(axis=0).argmax()]
    for _ in range(4):  # power iteration, without BLAS, whose rounding depends on its threads
        along = np.einsum("ij,j", centred, np.einsum("i,ij", along, centred))
        along /= np.abs(along).max() or 1.0
    rows, cut = rows[np.argsort(along, kind="stable")], len(rows) * (parts // 2) // parts
    yield from _halves(points, rows[:cut], parts // 2)
    yield from _halves(points, rows[cut:], parts - parts // 2)


def _rare_rows(X: sp.csr_matrix) -> set[bytes]:
    return {key for key, copies in Counter(row_keys(X)).items() if copies < CROWD}


def _drawn(
    X: sp.csr_matrix, groups: list[Array], players: Array, random: np.random.Generator
) -> sp.csr_matrix:
    """For each group in turn, some made-up rows and then its mean."""
    entries, starts = X[np.concatenate(groups)].tocoo(), np.cumsum([0, *map(len, groups)])
    cuts, parts = entries.row.searchsorted(starts), []
    for place, group in enumerate(groups):
        own, first = slice(*cuts[place : place + 2]), place * (_DRAWS + 1)
        values, columns = entries.data[own], entries.col[own]
        present, places = np.unique(players[columns], return_inverse=True)
        donors = starts[place] + random.integers(len(group), size=(_DRAWS, len(present)))
        rows, taken = np.nonzero(donors[:, places] == entries.row[own])
        parts.append((values[taken], first + rows, columns[taken]))
        parts.append((values / len(group), np.full(len(values), first + _DRAWS), columns))
    values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    return sp.csr_matrix((values, (rows, columns)), shape=(len(groups) * (_DRAWS + 1), X.shape[1]))


def _balanced(draws: sp.csr_matrix, allowed: Array, mean: Array) -> sp.csr_matrix:
    """An allowed row of each group, chosen so that together they have nearly this mean."""
    count, size = allowed.shape
    chosen, entries = size * np.arange(count) + allowed.argmax(axis=1), draws.tocoo()
    excess = np.asarray(draws[chosen].sum(axis=0)).ravel() - count * mean
    for group in range(count):
        own = slice(*draws.indptr[[group * size, (group + 1) * size]])
        rows, columns, values = entries.row[own], entries.col[own], entries.data[own]
        excess[columns[rows == chosen[group]]] -= values[rows == chosen[group]]
        growth = np.bincount(rows % size, values * (2 * excess[columns] + values), size)
        chosen[group] = group * size + np.where(allowed[group], growth, np.inf).argmin()
        excess[columns[rows == chosen[group]]] += values[rows == chosen[group]]
    return sp.csr_matrix(draws[chosen])
