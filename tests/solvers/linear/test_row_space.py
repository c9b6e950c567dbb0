"""Very wide problems, solved through X X', against the same solved on X."""

import linear_oracles
import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import make, rows_and_targets

from widemargin.solvers.linear import row_space
from widemargin.solvers.linear.row_space import RowSpace


@pytest.mark.parametrize(
    ("name", "options", "classes"),
    [
        ("LogisticRegression", {"C": 0.01}, 2),
        ("LogisticRegression", {"fit_intercept": False}, 3),
        ("LinearSVC", {"loss": "hinge", "C": 1e-4}, 2),
        ("LinearSVC", {}, 3),
        ("LinearSVR", {"C": 1e-4}, 0),
    ],
)
def test_it_reaches_the_same_optimum(name, options, classes, monkeypatch):
    X, y = rows_and_targets("SVC" if classes else "SVR", 80, 12_000, classes=classes)
    X[1], weights = X[0], np.random.default_rng(0).integers(0, 3, len(y)) * 1.0
    plain, used = RowSpace.to_columns, []
    monkeypatch.setattr(RowSpace, "to_columns", lambda *both: used.append(1) or plain(*both))
    quick = make(name, **options).fit(X + 5, y, weights)
    assert used
    monkeypatch.setattr(RowSpace, "of", lambda _: None)
    slow = make(name, tol=1e-9, max_iter=1000, **options).fit(X + 5, y, weights)
    for ours, exact in zip(quick.certificate_.parts, slow.certificate_.parts, strict=True):
        assert ours.dual * (1 - 1e-9) <= exact.primal <= ours.primal * (1 + 1e-8)
        assert ours.gap <= quick.tol
    if len(quick.certificate_.parts) == 1:
        value = linear_oracles.objective(quick, X + 5, y, weights)
        assert value == pytest.approx(quick.certificate_.primal, 1e-7)


def test_ridge_keeps_the_closed_forms_digits():
    X, y = rows_and_targets("SVR", 100, 9000)
    model, centred = make("Ridge", alpha=30.0).fit(X, y), X - X.mean(axis=0)
    w = np.linalg.solve(centred @ centred.T + 30 * np.eye(100), y - y.mean()) @ centred
    assert_allclose(model.coef_, w, atol=1e-10 * np.abs(w).max())


@pytest.mark.parametrize("name", ["Ridge", "LinearSVR"])
@pytest.mark.parametrize(("rows", "factor"), [(1, 1e7), (100, 1e8)])
def test_huge_values_take_few_steps(name, rows, factor):
    X, y = rows_and_targets("SVR", 100, 9000)
    X[:rows] *= factor
    assert make(name, max_iter=30).fit(X, y).certificate_.converged


@pytest.mark.parametrize(
    ("factor", "shared", "is_enough"), [(1, 1, True), (1, 1e3, False), (1e20, 0, False)]
)
def test_float32_products_serve_only_where_they_need_no_more_steps(
    factor, shared, is_enough, monkeypatch
):
    X, y = rows_and_targets("SVC", 80, 12_000, classes=3)
    X = factor * (X + shared * X[:, :1])
    plain, used = row_space._factor, []
    monkeypatch.setattr(row_space, "_factor", lambda *both: used.append(1) or plain(*both))
    quick = make("LogisticRegression", C=factor**-2).fit(X, y)
    assert bool(used) != is_enough
    monkeypatch.setattr(row_space, "_quick_factor", lambda _: None)
    slow = make("LogisticRegression", C=factor**-2).fit(X, y)
    assert quick.certificate_.converged
    assert quick.n_iter_ == slow.n_iter_
    assert_allclose(quick.coef_, slow.coef_, atol=1e-4 * np.abs(slow.coef_).max())
