"""The lasso and the elastic net, against scikit-learn and against the optimality conditions."""

import signal
import tracemalloc

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from samples import needs_new_scikit_learn
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import widemargin as wm
from widemargin.estimators.linear.paths import fit_path
from widemargin.solvers.lasso import descent, support

SHAPES = {"tall": (200, 12, 1.0), "wide": (40, 150, 1.0), "sparse": (80, 200, 0.08)}


def data(rows, columns, density=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(1, size=(rows, columns)) + rng.normal(size=(rows, 1))
    X *= rng.random(X.shape) < density
    Y = 5 + X[:, :8] @ rng.normal(size=(8, 2)) + 0.5 * rng.normal(size=(rows, 2))
    return X, Y, rng.integers(0, 4, rows).astype(float)


def objective(model, X, y, weights=None):
    w, errors = model.coef_, y - X @ model.coef_ - model.intercept_
    penalty = model.l1_ratio * np.abs(w).sum() + (1 - model.l1_ratio) * (w @ w) / 2
    return np.average(errors**2, weights=weights) / 2 + model.alpha * penalty


def lower_bound(model, X, y):
    """The dual objective of the lasso on rows that stand for the L2 penalty too."""
    X, y = X - X.mean(axis=0), y - y.mean()
    l1, l2 = len(y) * model.alpha * model.l1_ratio, len(y) * model.alpha * (1 - model.l1_ratio)
    r, w = y - X @ model.coef_, model.coef_
    scale = min(1, l1 / np.abs(X.T @ r - l2 * w).max())
    return (scale * r @ y - scale**2 * (r @ r + l2 * w @ w) / 2) / len(y)


@pytest.mark.parametrize("form", [np.asarray, sp.csc_array])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "options",
    [{}, {"l1_ratio": 1}, {"l1_ratio": 1, "positive": True}, {"fit_intercept": False}],
    ids=str,
)
def test_it_has_scikit_learns_optimum(options, shape, form):
    X, Y, weights = data(*SHAPES[shape])
    ours = wm.ElasticNet(0.03, **options).fit(form(X), Y, weights)
    theirs = linear_model.ElasticNet(0.03, tol=1e-13, max_iter=10**6, **options).fit(X, Y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    assert_allclose(ours.predict(form(X)), theirs.predict(X), atol=1e-6)
    assert_array_equal(ours.sparse_coef_.toarray(), ours.coef_)
    alone = clone(ours).fit(form(X), Y[:, 1], weights)
    assert_allclose(ours.certificate_.parts[1].primal, objective(alone, X, Y[:, 1], weights))


@pytest.mark.parametrize("y_shape", [(-1,), (-1, 1), (-1, 2)])
@pytest.mark.parametrize("intercept", [True, False])
def test_fitted_attributes_have_scikit_learns_shapes(intercept, y_shape):
    X, Y, _ = data(30, 9)
    y = Y if y_shape == (-1, 2) else Y[:, 0].reshape(y_shape)
    ours, theirs = (m.Lasso(0.1, fit_intercept=intercept).fit(X, y) for m in (wm, linear_model))
    for name in "coef_", "intercept_", "dual_gap_", "n_iter_", "sparse_coef_":
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))
    assert ours.predict(X).shape == theirs.predict(X).shape


@pytest.mark.parametrize("largest", [0, 10, 4000], ids="a factor of at most {} columns".format)
@pytest.mark.parametrize("l1_ratio", [1, 0.7])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_fit_of_a_path_is_proved(shape, l1_ratio, largest, monkeypatch):
    monkeypatch.setattr(support, "_LARGEST", largest)
    monkeypatch.setattr(descent, "_CHEAP", 0)
    X, Y, _ = data(*SHAPES[shape])
    X[:, 5], X[:, 6], X[:, 7] = X[:, 0], -2 * X[:, 1], 3.0  # copies, and a constant
    y, alphas = Y[:, 0], np.geomspace(3, 1e-2, 10)
    for model in fit_path(wm.ElasticNet(l1_ratio=l1_ratio, tol=1e-7), X, y, alphas.tolist()):
        proof = model.certificate_
        assert proof.converged
        assert_allclose(proof.primal, objective(model, X, y), rtol=1e-10)
        assert lower_bound(model, X, y) > proof.primal * (1 - 1e-3 if l1_ratio < 1 else 1 - 2e-7)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("shape", SHAPES)
def test_raw_columns_and_offsets_change_nothing(shape, form):
    X, Y, _ = data(*SHAPES[shape])
    X, y, shift = np.round(64 * X) / 64, Y[:, 0], np.zeros(X.shape[1])
    shift[:3] = 2020, 1.7e9, -40
    plain, moved = wm.Lasso(0.02).fit(X, y), wm.Lasso(0.02).fit(form(X + shift), y + 1e6)
    assert_allclose(moved.coef_, plain.coef_, atol=1e-6)
    assert_allclose(moved.predict(X + shift) - 1e6, plain.predict(X), atol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_without_l1_it_is_a_ridge(shape):
    X, Y, weights = data(*SHAPES[shape])
    ours = wm.ElasticNet(0.2, l1_ratio=0).fit(X, Y[:, 0], weights)
    ridge = linear_model.Ridge(0.2 * weights.sum()).fit(X, Y[:, 0], weights)
    assert_allclose(ours.coef_, ridge.coef_, atol=1e-9)
    assert_allclose(ours.certificate_.primal, objective(ours, X, Y[:, 0], weights))


@pytest.mark.parametrize("alpha", [0, 1e-14])
def test_with_no_penalty_to_speak_of_it_is_least_squares(alpha):
    X, Y, _ = data(*SHAPES["tall"])
    model = wm.Lasso(alpha).fit(X, Y)
    assert_allclose(model.coef_, linear_model.LinearRegression().fit(X, Y).coef_, atol=1e-9)


@pytest.mark.parametrize("limit", [{"max_iter": 1}, {"time_limit": 1e-9}])
def test_a_limit_stops_the_fit_with_a_true_certificate(limit):
    X, Y, _ = data(100, 400)
    with pytest.warns(ConvergenceWarning, match=f"Lasso did not.*reached {next(iter(limit))}"):
        short = wm.Lasso(0.003, **limit).fit(X, Y[:, 0])
    proof = short.certificate_
    assert proof.dual <= wm.Lasso(0.003).fit(X, Y[:, 0]).certificate_.primal < proof.primal
    assert_allclose(proof.primal, objective(short, X, Y[:, 0]))
    assert_allclose(short.dual_gap_, proof.primal - proof.dual)


def test_a_warm_start_saves_steps_and_obeys_new_parameters():
    X, Y, _ = data(100, 400)
    model = wm.Lasso(0.003, warm_start=True).fit(X, Y[:, 0])
    assert model.certificate_.iterations > 1
    assert model.fit(X, Y[:, 0]).certificate_.iterations == 0
    model.set_params(positive=True).fit(X, Y[:, 0])
    assert_allclose(model.coef_, clone(model).fit(X, Y[:, 0]).coef_, atol=1e-8)


def test_tall_rows_are_not_copied():
    X, Y, _ = data(40_000, 100)
    model = wm.Lasso(0.01).fit(X, Y[:, 0])
    tracemalloc.start()
    model.fit(X, Y[:, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


def test_ctrl_c_leaves_the_last_model(monkeypatch):
    X, Y, _ = data(40, 60)
    model = wm.Lasso(0.1).fit(X, Y)
    monkeypatch.setattr(descent, "sweep", lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:, :30], Y)
    assert model.coef_.shape == (2, 60)


@pytest.mark.parametrize("model", [wm.Lasso(0.05), wm.ElasticNet(0.05), wm.RidgeClassifier()])
def test_rows_in_blocks_give_the_same_model(model):
    X, Y, weights = data(300, 10)
    y = np.digitize(Y[:, 0], np.percentile(Y[:, 0], [30, 70]))
    blocks = (da.from_array(each, chunks=(100, *each.shape[1:])) for each in (X, y, weights))
    assert_allclose(clone(model).fit(*blocks).coef_, model.fit(X, y, weights).coef_, atol=1e-8)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("options", [{}, {"class_weight": {"a": 3}, "fit_intercept": False}])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_ridge_classifier_is_scikit_learns(shape, options, classes, form):
    X, Y, weights = data(*SHAPES[shape])
    y = np.array(list("abcd"))[Y[:, 0].argsort().argsort() * classes // len(Y)]
    ours = wm.RidgeClassifier(2.0, **options).fit(form(X), y, weights)
    theirs = linear_model.RidgeClassifier(2.0, **options).fit(X, y, weights)
    assert ours.certificate_.converged
    assert_allclose(ours.coef_.ravel(), theirs.coef_.ravel(), atol=1e-9)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-8, strict=True)
    assert_array_equal(ours.predict(form(X)), theirs.predict(X))


@pytest.mark.parametrize("form", [np.asarray, sp.csc_array])
@pytest.mark.parametrize("shape", SHAPES)
@needs_new_scikit_learn
def test_the_public_path_is_scikit_learns(shape, form):
    X, Y, _ = data(*SHAPES[shape])
    options = {"alphas": 8, "eps": 0.01}
    for ours, theirs in (
        (wm.Lasso, linear_model.lasso_path),
        (wm.ElasticNet, linear_model.enet_path),
    ):
        alphas, coefs, gaps = ours.path(form(X), Y[:, 0], **options)
        expected = theirs(X, Y[:, 0], **options, tol=1e-13, max_iter=10**6)
        assert_allclose(alphas, expected[0])
        assert_allclose(coefs, expected[1], atol=1e-7)
        assert gaps.max() < 1e-8


def test_a_path_refuses_what_it_cannot_do_and_warns_if_it_falls_short():
    X, Y, _ = data(100, 400)
    with pytest.raises(ValueError, match="one target, but y has 2"):
        wm.Lasso.path(X, Y)
    with pytest.raises(ValueError, match="The 'eps' parameter of path"):
        wm.Lasso.path(X, Y[:, 0], eps=0)
    with pytest.warns(ConvergenceWarning, match="reached max_iter"):
        wm.Lasso.path(X, Y[:, 0], alphas=2, max_iter=1)


def test_a_path_passes_over_empty_columns():
    X, Y, _ = data(*SHAPES["sparse"])
    few = sp.csr_array(X)
    spread = sp.csr_array((few.data, few.indices << 9, few.indptr), (len(X), X.shape[1] << 9))
    narrow, wide = (wm.Lasso.path(rows, Y[:, 0], alphas=3)[1] for rows in (few, spread))
    assert_allclose(wide[:: 1 << 9], narrow, atol=1e-9)
    assert np.count_nonzero(wide) == np.count_nonzero(narrow)
