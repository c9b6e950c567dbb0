"""Every loss and penalty against an independent cone solver."""

import linear_oracles
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from samples import rows_and_targets
from sklearn.base import clone, is_classifier

import widemargin as wm
from widemargin.solvers.least_squares import solver as least_squares
from widemargin.solvers.linear import hessian

MODELS = [
    wm.LinearRegression(),
    wm.LinearRegression(positive=True),
    wm.Ridge(3.0),
    wm.Ridge(3.0, positive=True),
    wm.LogisticRegression(),
    wm.LogisticRegression(C=np.inf),
    wm.LogisticRegression(l1_ratio=1),
    wm.LogisticRegression(l1_ratio=0.4),
    wm.LinearSVC(),
    wm.LinearSVC(loss="hinge"),
    wm.LinearSVC(penalty="l1"),
    wm.LinearSVR(),
    wm.LinearSVR(epsilon=0.3),
    wm.LinearSVR(epsilon=0.3, loss="squared_epsilon_insensitive"),
]


def random_case(model, seed, rows, columns, density=1.0):
    rng, model = np.random.default_rng(seed), clone(model).set_params(fit_intercept=seed % 3 < 2)
    classes = 2 + seed % 2 * isinstance(model, wm.LogisticRegression)
    kind = "SVC" if is_classifier(model) else "SVR"
    X, y = rows_and_targets(kind, rows, columns, classes=classes, seed=seed, density=density)
    y[::4] = rng.permutation(y[::4])  # so that no classes are separated
    if np.isfinite(getattr(model, "C", np.inf)):
        model.C = 10 ** rng.uniform(-1, 1.5)
    return model, X, y, rng.choice([0, 0.5, 1, 3], rows, p=[0.1, 0.3, 0.3, 0.3])


def assert_optimal(model, X, y, weights, rtol):
    best, proof = linear_oracles.optimum(model, X, y, weights), model.certificate_
    assert proof.reason == "optimal"
    assert_allclose(proof.primal, linear_oracles.objective(model, X, y, weights), rtol=1e-8)
    assert proof.primal <= best * (1 + rtol)
    assert proof.dual <= best * (1 + 1e-9)  # Clarabel may leave a coefficient just below zero
    assert 0 <= proof.gap <= model.tol


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("seed", range(6))
def test_small_problems_match(model, seed):
    model, X, y, weights = random_case(model, seed, 120, 6)
    X = X * np.logspace(-1, 2, 6) + seed
    model.fit(sp.csr_array(X) if seed > 2 else X, y, sample_weight=weights)
    assert_optimal(model, X, y, weights, 1e-9)
    assert_allclose(
        model.certificate_.dual, linear_oracles.optimum(model, X, y, weights), rtol=2e-6
    )


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize(("seed", "density"), [(0, 1), (1, 0.1), (2, 0.1), (5, 1)])
def test_the_methods_for_wide_data_match(model, seed, density, monkeypatch):
    monkeypatch.setattr(hessian, "LARGEST_MATRIX", 0)
    monkeypatch.setattr(least_squares, "MOST_COLUMNS", 0)
    model, X, y, weights = random_case(model, seed, 500, 20, density)
    assert_optimal(model.fit(X, y, sample_weight=weights), X, y, weights, model.tol)


@pytest.mark.parametrize("model", [m for m in MODELS if hasattr(m, "C") and np.inf > m.C], ids=repr)
def test_more_columns_than_rows_with_a_large_C(model):
    model, X, y, weights = random_case(model, 0, 40, 90)
    model.C = 300.0
    assert_optimal(model.fit(X, y, sample_weight=weights), X, y, weights, model.tol)
