from fractions import Fraction

import nist
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from samples import rows_and_targets
from sklearn import linear_model

import widemargin as wm

FORMS = [np.asarray, sp.csr_array]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", nist.NAMES)
def test_nist_certified_values(name, form):
    case, rtol = nist.read(name), 1e-7 if name == "Filip" else 1e-12
    model = wm.LinearRegression(fit_intercept=case.intercept).fit(form(case.X), case.y)
    summary = wm.summarize(model, form(case.X), case.y)
    assert_allclose(summary.coef, case.coef, rtol=rtol)
    assert_allclose(summary.std_error, case.errors, rtol=rtol, atol=1e-14 * (case.r2 == 1))
    assert_allclose(summary.r2, case.r2, rtol=rtol)


def rational_solution(A, y):
    """The normal equations, by elimination in exact arithmetic."""
    exact = np.vectorize(Fraction, otypes=[object])(np.c_[A, y])
    system = exact[:, :-1].T @ exact
    for k in range(len(system)):
        system[k] = system[k] / system[k, k]
        others = np.arange(len(system)) != k
        system[others] -= np.outer(system[others, k], system[k])
    return system[:, -1].astype(float)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("degree", [2, 5, 9])
def test_a_polynomial_fit_is_the_exact_answer_rounded(degree, form):
    rng = np.random.default_rng(degree)
    X, y = rng.uniform(3, 9, (40, 1)) ** np.arange(1, degree + 1), rng.normal(size=40)
    model = wm.LinearRegression().fit(form(X), y)
    expected = rational_solution(np.c_[X, np.ones(40)], y)
    assert_allclose(np.append(model.coef_, model.intercept_), expected, rtol=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_one_slope_is_the_covariance_over_the_variance(seed):
    x, y = np.random.default_rng(seed).normal(size=(2, 30)) * 10.0 ** (2 * seed - 4)
    model = wm.LinearRegression().fit(x[:, None], y)
    assert_allclose(model.coef_, np.cov(x, y)[0, 1] / np.var(x, ddof=1), rtol=1e-12)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("rows", [8, 50])
def test_collinear_columns_get_the_least_norm(rows, form):
    X, y = rows_and_targets("SVR", rows, 9)
    X = np.c_[X, 3 * X[:, 0] - X[:, 1], np.full(rows, 0.1), np.eye(3)[np.arange(rows) % 3]]
    model, centred = wm.LinearRegression().fit(form(X), y), X - X.mean(axis=0)
    assert_allclose(model.coef_, np.linalg.pinv(centred, 1e-10) @ y, atol=1e-10)
    assert model.rank_ == min(rows - 1, 11)
    assert_allclose(model.singular_, np.linalg.svd(centred, compute_uv=False), atol=1e-10)


def test_rank_is_judged_after_scaling():
    X, y = rows_and_targets("SVR", 50, 3)
    expected = wm.LinearRegression().fit(X, y).predict(X)
    odd = np.c_[1e12 * X[:, 0], 1e-12 * X[:, 1], X[:, 2], 2e12 * X[:, 0], 0.1 * X[:, 2] + 2000]
    model = wm.LinearRegression().fit(odd, y)
    assert model.rank_ == 3
    assert_allclose(model.predict(odd), expected, atol=1e-9)
    assert_allclose(model.coef_[3], 2 * model.coef_[0])


@pytest.mark.parametrize("form", FORMS)
def test_data_too_wide_to_factorise_gets_the_least_norm(form):
    X, y = rows_and_targets("SVR", 30, 2000, density=0.2)
    model = wm.LinearRegression().fit(form(X), y)
    assert_allclose(model.coef_, np.linalg.pinv(X - X.mean(axis=0), 1e-10) @ y, atol=1e-9)


@pytest.mark.parametrize("shape", [(), (1,), (3,)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
def test_targets_weights_and_shapes_are_scikit_learns(name, intercept, shape):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(40, 4)), rng.normal(size=(40, *shape)), rng.random(40)
    options = {"fit_intercept": intercept} | (
        {"alpha": np.array([1, 5, 0])} if name == "Ridge" and shape == (3,) else {}
    )
    ours = getattr(wm, name)(**options).fit(X, y, weights)
    theirs = getattr(linear_model, name)(**options).fit(X, y, weights)
    assert_allclose(ours.coef_, theirs.coef_, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_, strict=True)
    assert_allclose(ours.predict(X), theirs.predict(X), strict=True)


def test_a_large_matrix_is_solved_in_one_pass_and_still_checked():
    X, y = rows_and_targets("SVR", 50_000, 90)
    model = wm.LinearRegression().fit(X, y)
    assert model.certificate_.iterations == 1
    assert_allclose(model.coef_, np.linalg.lstsq(np.c_[X, np.ones(len(y))], y)[0][:-1], atol=1e-12)
    assert_allclose(model.certificate_.primal, np.square(y - model.predict(X)).sum())
    X[777, 5] = np.inf
    with pytest.raises(ValueError, match="infinity at row 777, column 5"):
        model.fit(X, y)


@pytest.mark.parametrize("form", FORMS)
def test_float32_timestamps_a_few_steps_apart_are_a_real_column(form):
    times = np.float32(1.7e9) + 128 * np.arange(5, dtype=np.float32)[:, None]
    assert_allclose(wm.LinearRegression().fit(form(times), 128 * np.arange(5)).coef_, 1)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("alpha", [0, 1e-9])
def test_far_more_columns_than_rows(alpha, intercept):
    X, y = rows_and_targets("SVR", 20, 400)
    X *= np.logspace(-3, 3, 400)
    centred = X - intercept * X.mean(axis=0)
    model = wm.Ridge(alpha, fit_intercept=intercept).fit(X, y)
    assert_allclose(model.coef_, np.linalg.pinv(centred, 1e-12) @ y, atol=1e-9)


def test_many_targets_are_each_their_own_fit():
    X, Y = np.hsplit(np.random.default_rng(0).normal(size=(30, 45)) + 3, [5])
    assert_allclose(wm.Ridge().fit(X, Y).coef_[37], wm.Ridge().fit(X, Y[:, 37]).coef_)


@pytest.mark.parametrize("weight", [1e12, 1e16, 1e20])
def test_a_row_of_vast_weight_pins_the_plane(weight):
    X, y = rows_and_targets("SVR", 60_000, 3)
    model = wm.LinearRegression().fit(X, y, np.where(np.arange(60_000) == 5, weight, 1))
    assert_allclose(model.coef_, np.linalg.lstsq(X - X[5], y - y[5])[0], rtol=1e-6)
