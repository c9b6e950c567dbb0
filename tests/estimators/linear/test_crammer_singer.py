"""LinearSVC(multi_class="crammer_singer"), against a cone program and against LIBLINEAR."""

import numpy as np
import pytest
import scipy.sparse as sp
from linear_oracles import objective, optimum
from numpy.testing import assert_allclose, assert_array_equal
from samples import rows_and_targets
from shapley_oracle import of_arrays
from sklearn import svm
from sklearn.datasets import load_digits, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import widemargin as wm


def joint(**options):
    return wm.LinearSVC(multi_class="crammer_singer", **options)


def check_certificate(model, X, y, weights):
    proof, best = model.fit(X, y, weights).certificate_, optimum(model, X, y, weights)
    assert proof.converged
    assert_allclose(objective(model, X, y, weights), proof.primal, 1e-9)
    assert proof.dual <= best * (1 + 1e-9)
    assert proof.primal <= best * (1 + model.tol)


@parametrize_with_checks([joint()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("C", [1e-3, 1, 100])
@pytest.mark.parametrize(
    ("rows", "columns", "classes", "density"),
    [(150, 4, 2, 1), (150, 4, 3, 1), (90, 5, 9, 1), (40, 50, 5, 1), (45, 340, 9, 0.01)],
)
def test_the_optimum_lies_within_the_certificate(rows, columns, classes, density, C, fit_intercept):
    X, y = rows_and_targets("SVC", rows, columns, classes=classes, density=density)
    weights = np.random.default_rng(0).choice([0, 0.1, 1, 7], rows, p=[0.1, 0.3, 0.3, 0.3])
    X, y = X if density == 1 else sp.csr_array(X), np.unique(y, return_inverse=True)[1]
    check_certificate(joint(C=C, fit_intercept=fit_intercept), X, y, weights)


def test_raw_columns_rows_of_zeros_and_rows_with_two_labels():
    X, y = load_wine(return_X_y=True)
    X, y = np.vstack([X, X[:9], 0 * X[:3]]), np.r_[y, (y[:9] + 1) % 3, 0, 1, 2]
    for fit_intercept in True, False:
        check_certificate(joint(fit_intercept=fit_intercept), X, y, np.ones(len(y)))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("classes", [2, 10])
def test_liblinear_finds_the_same_model(classes, form):
    X, y = load_digits(n_class=classes, return_X_y=True)
    options = {"C": 0.05, "fit_intercept": False, "tol": 1e-9, "class_weight": {1: 3.0}}
    theirs = svm.LinearSVC(multi_class="crammer_singer", max_iter=10**6, **options)
    ours = joint(**options).fit(form(X[:300] / 16), y[:300])
    assert_allclose(ours.coef_, theirs.fit(X[:300] / 16, y[:300]).coef_, atol=1e-4, strict=True)


def test_the_margin_is_that_of_each_pair():
    X, y = np.array([[0.0, 0], [4, 0], [0, 4]]), np.arange(3)
    model = joint(C=1e4).fit(X, y)
    scores = model.decision_function(X)
    leads = (scores.diagonal()[:, None] - scores)[~np.eye(3, dtype=bool)]
    assert_allclose(leads.min(), 1)
    pairs = model.coef_[[0, 0, 1]] - model.coef_[[1, 2, 2]]
    assert_allclose(model.margin_, 2 / np.linalg.norm(pairs, axis=1))


def test_limits_a_warm_start_and_an_ignored_penalty():
    X, y = rows_and_targets("SVC", 200, 5, classes=4)
    best = joint().fit(X, y)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = joint(max_iter=2, warm_start=True).fit(X, y)
    assert model.certificate_.dual <= best.certificate_.primal < model.certificate_.primal
    assert_allclose(model.set_params(max_iter=1000).fit(X, y).coef_, best.coef_, atol=1e-5)
    with pytest.warns(UserWarning, match="ignores penalty='l1'"):
        assert_array_equal(joint(penalty="l1", loss="hinge").fit(X, y).coef_, best.coef_)


@pytest.mark.parametrize("classes", [2, 4])
def test_save_explain_and_export(classes, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    X, y = rows_and_targets("SVC", 120, 5, classes=classes)
    model = joint().fit(X, y)
    wm.save(model, tmp_path / "model.wm")
    loaded = wm.load(tmp_path / "model.wm")
    assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    assert (loaded.multi_class, loaded.certificate_) == ("crammer_singer", model.certificate_)
    found = wm.explain(model, X[:5], X[20:30])
    expected = of_arrays(model.decision_function, X[:5], X[20:30])
    if classes > 2:  # a row is explained by the lead of its class over the runner-up
        second, first = model.decision_function(X[:5]).argsort().T[-2:]
        expected = expected[np.arange(5), :, first] - expected[np.arange(5), :, second]
    assert_allclose(found.values, expected, atol=1e-9)
    wm.export(model, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    [given] = session.get_inputs()
    new = np.random.default_rng(1).normal(size=(200, 5)).astype(np.float32)
    assert_array_equal(session.run(None, {given.name: new})[0], model.predict(new))
