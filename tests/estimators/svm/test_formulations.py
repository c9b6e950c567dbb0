"""The corners of each formulation."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose
from samples import rows_and_targets
from sklearn.datasets import load_iris

import widemargin as wm


@pytest.mark.parametrize("rows", [20, 1200])
def test_a_zero_margin_is_an_error_that_names_the_classes(rows):
    X = np.random.default_rng(0).normal(size=(rows, 2))
    with pytest.raises(ValueError, match="the margin is zero between classes a and b"):
        wm.NuSVC(kernel="linear", nu=0.1).fit(X, np.resize(["a", "b"], rows))


def test_the_limit_on_nu_names_the_pair_and_can_be_used():
    X, y = np.arange(12.0)[:, None], np.repeat(["x", "y", "z"], [3, 8, 1])
    with pytest.raises(ValueError, match=r"nu must be at most 0\.2222 for classes y and z"):
        wm.NuSVC().fit(X, y)
    for model in wm.NuSVC(nu=0.2222), wm.NuSVC(nu=2 / 9), wm.NuSVC(class_weight="balanced"):
        assert np.isfinite(model.fit(X, y).decision_function(X)).all()


def test_class_weights_beyond_nu_lean_ever_more_to_the_heavier_class():
    X, y = rows_and_targets("NuSVC", 200)
    shares = []
    for weight in 3.5, 6, 100:
        with pytest.warns(UserWarning, match="nu can be at most"):
            model = wm.NuSVC(class_weight={1: weight}).fit(X, y)
        shares.append(model.predict(X).mean())
    assert 0.5 < shares[0] < shares[1] <= shares[2] == 1


@pytest.mark.parametrize("nu", [1e-9, 1e-4, 0.05, 0.5])
@pytest.mark.parametrize("rows", [30, 1000])
def test_at_most_nu_of_the_training_rows_are_outliers(nu, rows):
    X = np.random.default_rng(0).normal(size=(rows, 3))
    model = wm.OneClassSVM(nu=nu, gamma=0.3).fit(X)
    assert (model.predict(X) < 0).mean() <= nu <= len(model.support_) / rows
    assert model.predict([[9, 9, 9]]) == -1
    assert oracles.violation(model, oracles.kernel_of(model, X, X)) <= 1e-3 * model.offset_[0]


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("rows", [1, 7, 3000])
def test_identical_rows_are_inliers(kernel, rows):
    X = np.full((rows, 3), 0.7)
    assert (wm.OneClassSVM(kernel=kernel, nu=0.3).fit_predict(X) == 1).all()


def test_nu_one_takes_the_lowest_offset():
    X = np.random.default_rng(0).normal(size=(30, 2))
    model = wm.OneClassSVM(nu=1, gamma=1.0).fit(X)
    assert (model.dual_coef_ == 1).all()
    assert_allclose(model.offset_, oracles.kernel_of(model, X, X).sum(axis=1).max())


def test_a_tube_around_all_of_y_gives_its_midpoint_and_a_warning():
    X, y = np.arange(5.0)[:, None], [3, 3.01, 3.02, 3.03, 3.1]
    with pytest.warns(UserWarning, match="epsilon covers the whole range of y") as caught:
        model = wm.SVR().fit(X, y)
    assert caught[0].filename == __file__
    assert_allclose(model.predict(X), 3.05)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("make", [wm.SVR, wm.NuSVR])
def test_a_constant_target_is_predicted(make, kernel):
    X, _ = rows_and_targets("SVR")
    assert_allclose(make(kernel=kernel).fit(X, np.full(len(X), 4.0)).predict(X), 4, atol=1e-3)


def test_tiny_targets_are_fitted_as_exactly_as_any():
    X, y = rows_and_targets("SVR", 600)
    tiny = wm.SVR(C=1e-6, epsilon=1e-7).fit(X, 1e-6 * y)
    assert_allclose(1e6 * tiny.predict(X), wm.SVR().fit(X, y).predict(X), atol=0.02)


def test_an_indefinite_kernel_may_have_a_negative_margin():
    X, y = load_iris(return_X_y=True)
    model = wm.NuSVC(kernel="sigmoid").fit(X, y)
    assert model.certificate_.reason == "stationary"
    assert model.score(X, y) > 0.6


def test_vast_weights_change_no_nu_classifier():
    X, y = load_iris(return_X_y=True)
    heavy = wm.NuSVC().fit(X, y, sample_weight=np.full(150, 1e14))
    assert_allclose(
        heavy.decision_function(X), wm.NuSVC().fit(X, y).decision_function(X), atol=1e-6
    )
