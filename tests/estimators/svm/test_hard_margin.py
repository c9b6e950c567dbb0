import pickle

import numpy as np
import oracles
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from samples import rows_and_targets
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

import widemargin as wm


def separable(seed, rows, columns):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    scores = X @ rng.normal(size=columns) / np.sqrt(columns) + 0.3
    return X[np.abs(scores) > 0.05], (scores > 0)[np.abs(scores) > 0.05].astype(int)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize(("rows", "columns"), [(40, 2), (150, 10), (60, 300), (600, 120)])
def test_the_gutter_is_the_widest(kernel, rows, columns):
    X, y = separable(columns, rows, columns)
    model = wm.SVC(C=np.inf, kernel=kernel, gamma=1 / columns, coef0=1.0).fit(X, y)
    K = oracles.kernel_of(model, X, X)
    # Bounds that no coefficient meets leave the optimum as it is.
    beta, intercept, objective = oracles.textbook_fit(
        wm.SVC(C=2 * np.abs(model.dual_coef_).max()), K, y, np.ones(len(y))
    )
    assert_allclose(model.decision_function(X), K @ beta + intercept, atol=1e-4)
    assert_allclose(((2 * y - 1) * model.decision_function(X)).min(), 1, rtol=1e-7)
    assert_allclose(model.margin_, 2 / np.sqrt(2 * objective), rtol=1e-6)
    assert_allclose([model.certificate_.primal, model.certificate_.dual], objective, rtol=1e-6)
    assert model.certificate_.reason == "optimal"


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_gutter_far_narrower_than_the_columns_is_found(form, tmp_path):
    X, y = load_breast_cancer(return_X_y=True)
    model = wm.SVC(C=np.inf, kernel="linear").fit(form(X), y)
    assert model.margin_ < 1e-7 * X.max()
    wm.save(model, tmp_path / "model")
    for each in model, wm.load(tmp_path / "model"):
        margins = (2 * y - 1) * each.decision_function(X)
        assert_allclose([margins.min(), margins[each.support_].max()], 1, rtol=1e-6)
        assert_allclose(each.margin_, 2 / np.linalg.norm(oracles.dense(each.coef_)))


def assert_proves(error, K, y):
    signs = np.where(y[error.rows] == error.classes[0], 1, -1)
    assert set(y[error.rows]) == set(error.classes)
    assert (error.weights > 0).all()
    assert_allclose([error.weights[signs == sign].sum() for sign in (1, -1)], 1)
    mixture = signs * error.weights
    assert abs(mixture @ K[np.ix_(error.rows, error.rows)] @ mixture) <= 1e-12 * np.abs(K).max()
    return mixture


@pytest.mark.parametrize("seed", range(20))
def test_every_linear_proof_verifies(seed):
    rng = np.random.default_rng(seed)
    columns = int(rng.choice([1, 2, 6, 30, 110]))
    X = rng.normal(size=(8 * columns + 20, columns))
    X = (np.round(X) if seed % 3 else X + 50) * 10 ** rng.uniform(-2, 2, columns)
    y, weights = rng.choice(["a", "b", "c"], len(X)), rng.integers(10, size=len(X))
    with pytest.raises(wm.NotSeparableError, match="cannot be separated; use a finite C") as caught:
        wm.SVC(C=np.inf, kernel="linear").fit(sp.csr_array(X) if seed % 2 else X, y, weights)
    error = caught.value
    mixture = assert_proves(error, X @ X.T, y)
    assert np.abs(mixture @ X[error.rows]).max() <= 1e-12 * np.abs(X).max()
    assert len(error.rows) <= columns + 2
    assert weights[error.rows].all()


@pytest.mark.parametrize("kernel", ["poly", "precomputed"])
def test_a_proof_in_feature_space_has_few_rows(kernel):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(700, 2)), rng.integers(2, size=700)
    K = oracles.kernel_matrix(X, X, "poly", 1.0, 1.0, 2)
    model = wm.SVC(C=np.inf, kernel=kernel, gamma=1.0, coef0=1.0, degree=2)
    with pytest.raises(wm.NotSeparableError) as caught:
        model.fit(X if kernel == "poly" else K, y)
    assert_proves(caught.value, K, y)
    assert len(caught.value.rows) <= 8


def test_a_row_in_both_classes_is_the_whole_proof():
    X, y = rows_and_targets("SVC", 2000)
    X[1500], y[1500] = X[7], 1 - y[7]
    with pytest.raises(ValueError, match="rows 7, 1500") as caught:
        wm.SVC(C=np.inf).fit(X, y)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.rows.tolist(), copy.weights.tolist()) == ([7, 1500], [1, 1])


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_limit_gives_a_model_and_no_false_proof(kernel):
    X, y = separable(0, 300, 10)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = wm.SVC(C=np.inf, kernel=kernel, max_iter=3).fit(X, y)
    assert np.isfinite(model.decision_function(X)).all()


@pytest.mark.parametrize("model", [wm.SVC(kernel="linear"), wm.NuSVC(kernel="linear")])
def test_soft_margins_have_a_width_too(model):
    X, y = rows_and_targets("SVC", 200, classes=3)
    assert_allclose(
        model.set_params(tol=1e-8).fit(X, y).margin_, 2 / np.linalg.norm(model.coef_, axis=1)
    )


def test_an_indefinite_kernel_gives_no_false_proof():
    X, y = separable(0, 100, 2)
    with pytest.raises(ValueError, match="indefinite on these rows"):
        wm.SVC(C=np.inf, kernel="sigmoid", gamma=0.5).fit(X, y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(20))
def test_the_dual_is_a_lower_bound_on_columns_far_apart_in_size(seed):
    X, y = separable(seed, 60, 4)
    # The gutter can only widen with a column, so the optimum can only fall.
    mild, wild = (
        wm.SVC(C=np.inf, kernel="linear").fit(X * [size, 1, 1, size], y).certificate_
        for size in (1e6, 1e12)
    )
    assert 0 < wild.dual <= mild.primal * (1 + 1e-9)
