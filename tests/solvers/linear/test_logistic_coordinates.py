"""Logistic regression on very long rows, which tries coordinate descent before X X'."""

import linear_oracles
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import widemargin as wm
from widemargin.solvers.linear.row_space import RowSpace


@pytest.mark.parametrize(
    ("options", "factors", "is_easy"),
    [
        ({}, 0, True),
        ({"C": 1e-4}, 0, True),
        ({"C": 1e4}, 0, True),
        ({"fit_intercept": False}, 0, True),
        ({}, 5, False),
    ],
)
def test_only_unrelated_rows_are_solved_so_and_all_reach_the_optimum(
    options, factors, is_easy, monkeypatch
):
    rng, rows, columns = np.random.default_rng(0), 251, 16_001
    X = rng.normal(size=(rows, columns)) + 50 * options.get("fit_intercept", True)
    X += rng.normal(size=(rows, factors)) @ rng.normal(size=(factors, columns))
    y, weights = rng.binomial(1, 0.4, rows), rng.choice([0, 1, 2], rows, p=[0.1, 0.6, 0.3])
    plain, used = RowSpace.to_columns, []
    monkeypatch.setattr(RowSpace, "to_columns", lambda *both: used.append(1) or plain(*both))
    model = wm.LogisticRegression(**options).fit(X, y, weights)
    proof = model.certificate_
    assert proof.converged
    assert bool(used) != is_easy
    assert_allclose(linear_oracles.objective(model, X, y, weights), proof.primal, rtol=1e-9)

    # Any matrix with the same products of rows has the same optimum.
    X -= X.mean(axis=0) * model.fit_intercept
    values, vectors = np.linalg.eigh(X @ X.T)
    square = vectors * np.sqrt(np.abs(values))
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-12, **options)
    peer.fit(square, y, weights)
    losses = np.logaddexp(0, np.where(y, -1, 1) * peer.decision_function(square))
    best = peer.C * weights @ losses + np.square(peer.coef_).sum() / 2
    assert proof.dual <= best * (1 + 1e-9)
    assert proof.primal <= best * (1 + model.tol)
