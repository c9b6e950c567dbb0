"""Seeded data for the tests."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn

import widemargin as wm

IS_OLDEST = sklearn.__version__.startswith("1.6.")
needs_new_scikit_learn = pytest.mark.skipif(IS_OLDEST, reason="scikit-learn 1.6 differs here")
NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]


def rows_and_targets(name, rows=60, columns=4, *, classes=2, seed=0, density=1.0):
    """Overlapping classes of equal size or, for a regressor, a noisy curve."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < density)
    y = X @ rng.normal(size=columns) / np.sqrt(columns * density) + np.sin(2 * X[:, 0])
    y += 0.2 * rng.normal(size=rows)
    return X, y.argsort().argsort() * classes // rows if name.endswith("SVC") else y


def documents(rows, words=6000):
    """Two topics, each of which uses every word a little more or less than the other does."""
    rng = np.random.default_rng(0)
    y, common = rng.integers(0, 2, rows), 1 / np.arange(20, 20 + words)
    topics = common * np.exp(0.35 * rng.normal(size=(2, words)))
    drawn = np.array([rng.choice(words, (rows, 60), p=p / p.sum()) for p in topics])
    places = np.repeat(np.arange(rows), 60), drawn[y, np.arange(rows)].ravel()
    return sp.csr_array((np.full(60 * rows, 0.1), places), (rows, 1 << 18)), y


def make(name, **parameters):
    return getattr(wm, name)(**parameters)


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)
