"""The few training rows that a model keeps, for its explanations to be measured against."""

import numpy as np

from widemargin.compute.memory import Array
from widemargin.compute.rows import Matrix, is_sparse
from widemargin.tables.dataset import Dataset
from widemargin.tables.features import Features
from widemargin.tables.unseen import Unseen

BACKGROUND_ROWS = 100
_FEWEST_ROWS, _MOST_ENTRIES = 10, 1 << 17  # very wide rows are cut to about a megabyte


def evenly(count: int, most: int) -> Array:
    """The middles of at most `most` equal parts of `range(count)`."""
    parts = min(count, most)
    return (2 * np.arange(parts) + 1) * count // (2 * parts)


def background_of(dataset: Dataset, features: Features, ranking: Array | None = None) -> Matrix:
    """The features of rows drawn at random, but evenly along `ranking`, and in its order."""
    order = np.random.default_rng(0).permutation(len(dataset))
    if ranking is not None:
        order = order[np.argsort(ranking[order], kind="stable")]
    rows = order[evenly(len(order), BACKGROUND_ROWS)]
    X = features.transform(dataset.take(rows).inputs, Unseen())
    entries = max(X.nnz if is_sparse(X) else X.size, 1)
    return X[evenly(len(rows), max(_FEWEST_ROWS, len(rows) * _MOST_ENTRIES // entries))]
