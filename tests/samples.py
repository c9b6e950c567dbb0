"""Seeded data for the tests."""

import numpy as np

import widemargin as wm

NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]


def rows_and_targets(name, rows=60, columns=4, *, classes=2, seed=0, density=1.0):
    """Overlapping classes of equal size or, for a regressor, a noisy curve."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < density)
    y = X @ rng.normal(size=columns) / np.sqrt(columns * density) + np.sin(2 * X[:, 0])
    y += 0.2 * rng.normal(size=rows)
    return X, y.argsort().argsort() * classes // rows if name.endswith("SVC") else y


def make(name, **parameters):
    return getattr(wm, name)(**parameters)


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)
