"""A certificate claims an optimum only with a small gap, and only for a convex problem."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

import widemargin as wm
from widemargin.estimators.svm import training

GAMMA = 0.2


def noisy(rows, columns=12):
    rng = np.random.default_rng(7)
    X = rng.normal(size=(rows, columns))
    return X, X[:, 1] - X[:, 2] + rng.normal(size=rows)


def gaussian(A, B):
    return np.exp(-GAMMA * cdist(A, B, "sqeuclidean"))


def truncated(A, B):
    """Indefinite, but only on three rows that a sample is likely to miss."""
    K = gaussian(A, B)
    return K - 2 * (A[:, -1:] * B[:, -1] == -1e4)


@pytest.mark.parametrize("rows", [150, 700])
@pytest.mark.parametrize(("name", "C"), [("SVC", 3e3), ("SVC", 1e7), ("SVC", 1e25), ("SVR", 1e6)])
def test_a_huge_C_closes_the_gap_of_the_model_that_is_returned(name, C, rows):
    X, y = noisy(rows)
    y = np.sign(y) if name == "SVC" else y
    model = getattr(wm, name)(C=C, gamma=GAMMA).fit(X, y)
    beta, K = model.dual_coef_[0], gaussian(X, model.support_vectors_)
    f, half = K @ beta + model.intercept_, beta @ K[model.support_] @ beta / 2
    losses, tube = (1 - y * f, 0) if name == "SVC" else (np.abs(y - f) - 0.1, 0.1)
    primal = half + C * np.maximum(losses, 0).sum()
    dual = y[model.support_] @ beta - tube * np.abs(beta).sum() - half
    assert model.certificate_.reason == "optimal"
    assert (primal - dual) / primal <= model.certificate_.gap + 1e-9 <= 0.02


@pytest.mark.parametrize(
    "model",
    [
        wm.NuSVC(nu=1e-4),
        wm.NuSVR(C=1e4),
        wm.OneClassSVM(nu=1e-5),
        wm.OneClassSVM(kernel="linear"),  # its optimum is zero
        wm.SVC(C=1e6, kernel="poly", tol=0.3),
    ],
    ids=repr,
)
def test_so_do_the_other_formulations(model):
    X, y = noisy(600, 20)
    proof = model.fit(X, y > 0).certificate_
    assert proof.converged
    assert proof.gap <= 0.02


@pytest.mark.parametrize("size", [45, 90])
def test_so_does_each_of_many_small_pairs(size):
    X, y = noisy(16 * size)[0], np.arange(16 * size) % 16
    proof = wm.SVC(C=1e4).fit(X, y).certificate_
    assert proof.converged
    assert proof.gap <= 0.02


def test_a_gap_that_float64_cannot_close_is_not_called_optimal():
    with pytest.warns(ConvergenceWarning, match="C=1e.15 is huge"):
        proof = wm.SVR(C=1e15, gamma=GAMMA).fit(*noisy(300)).certificate_
    assert not proof.converged


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_linear_model_with_a_huge_C_reports_its_true_gap():
    X = noisy(200)[0]
    proof = wm.LogisticRegression(C=1e30).fit(X, X[:, 0] > 0).certificate_
    assert proof.gap == pytest.approx((proof.primal - proof.dual) / proof.primal, abs=1e-9)
    assert proof.gap <= 1e-4 or not proof.converged


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "TunedSVC"])
@pytest.mark.parametrize("is_function", [False, True])
def test_only_a_definite_matrix_gets_a_bound(name, is_function):
    X, y = noisy(700)
    X[[1, 3], -1] = 100, -100
    assert np.linalg.eigvalsh(truncated(X, X))[0] < -0.5
    options = {"param_grid": {"C": [1]}, "cv": 2} if name == "TunedSVC" else {}
    for kernel, reason in (gaussian, "optimal"), (truncated, "stationary"):
        model = getattr(wm, name)(kernel=kernel if is_function else "precomputed", **options)
        proof = model.fit(X if is_function else kernel(X, X), y > 0).certificate_
        assert {proof.reason, proof.parts[0].reason} == {reason}


def test_a_matrix_that_is_too_large_to_prove_gets_none(monkeypatch):
    monkeypatch.setattr(training, "MOST_PROVED", 50)
    X, y = noisy(60)
    proof = wm.SVC(kernel="precomputed").fit(gaussian(X, X), y > 0).certificate_
    assert (proof.converged, proof.reason) == (True, "stationary")


@pytest.mark.parametrize("name", ["SVC", "NystroemSVC", "NystroemSVR"])
@pytest.mark.parametrize("kernel", [{"kernel": "sigmoid"}, {"kernel": "poly", "coef0": -1}])
def test_nor_does_an_indefinite_built_in_kernel(name, kernel):
    X, y = noisy(80)
    assert getattr(wm, name)(**kernel).fit(X, y > 0).certificate_.reason == "stationary"
