"""`converged` is never a false claim, and hard problems end."""

import numpy as np
import oracles
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from samples import NAMES, make, rows_and_targets, scores
from sklearn.exceptions import ConvergenceWarning

import widemargin as wm
from widemargin.estimators.common import budgets
from widemargin.solvers import limits
from widemargin.solvers.dual import solver as dual


def assert_proved(model, X, y):
    proof = model.certificate_
    assert proof.converged
    true = oracles.violation(model, oracles.kernel_of(model, X, X), y)
    assert true <= proof.violation + 1e-9
    assert proof.violation <= model.tol


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("tol", [1e-2, 1e-3, 1e-8])
def test_large_problems_hold_in_float64(name, tol):
    X, y = rows_and_targets(name, 2500, 5, classes=3)
    assert_proved(make(name, gamma=0.3, tol=tol).fit(X, y), X, y)


@pytest.mark.parametrize(
    ("parameters", "scales"),
    [
        ({"C": 1e7, "gamma": 0.5}, [1, 1, 1]),
        ({"kernel": "linear"}, [1e3, 1, 1e-2]),
        ({"kernel": "linear", "C": 1e5}, [1, 1, 1]),
        ({"kernel": "poly", "gamma": 1.0, "coef0": 1.0, "degree": 2}, [30, 1, 1]),
        ({"kernel": "poly", "gamma": 1.0, "coef0": 1.0, "degree": 6}, [1, 1, 1]),
    ],
)
@pytest.mark.parametrize("name", ["SVC", "SVR"])
@pytest.mark.parametrize("rows", [40, 700])
def test_problems_beyond_float32_converge(name, parameters, scales, rows):
    X, y = rows_and_targets(name, rows, 3)
    assert_proved(make(name, **parameters).fit(X * scales, y), X * scales, y)


def test_a_problem_beyond_float64_says_why():
    X, y = rows_and_targets("SVR", 100, 2)
    with pytest.warns(ConvergenceWarning, match="column 1 reaches .*lower the degree"):
        model = wm.SVR(kernel="poly", gamma=1.0, degree=4).fit(X + np.array([0, 3000]), y)
    assert (model.certificate_.reason, model.fit_status_) == ("precision", 1)
    assert not model.certificate_.converged


@pytest.mark.parametrize("name", NAMES)
def test_an_indefinite_kernel_claims_only_a_stationary_point(name):
    X, y = rows_and_targets(name, 600)
    model = make(name, kernel="sigmoid", gamma=0.1, coef0=-1.0).fit(X, y)
    assert_proved(model, X, y)
    assert model.certificate_.reason == "stationary"
    supplied = make(name, kernel="precomputed").fit(oracles.kernel_of(model, X, X), y)
    assert supplied.certificate_.reason == "stationary"


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("steps", [0, 5])
def test_max_iter_stops_with_a_usable_model(name, steps):
    X, y = rows_and_targets(name, 600)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter") as caught:
        model = make(name, max_iter=steps).fit(X, y)
    assert caught[0].filename == __file__
    assert (model.certificate_.reason, model.certificate_.iterations) == ("max_iter", steps)
    assert model.certificate_.violation > model.tol
    assert np.isfinite(model.predict(X)).all()


def test_time_limit_returns_the_best_model_so_far(monkeypatch):
    X, y = rows_and_targets("SVC", 6000, classes=3)
    ticks = iter(range(10**9))
    for module in limits, budgets:
        monkeypatch.setattr(module, "clock", lambda: next(ticks))
    with pytest.warns(ConvergenceWarning, match="time_limit=25"):
        model = wm.SVC(C=1000, time_limit=25, n_jobs=1).fit(X, y)
    assert model.certificate_.reason == "time_limit"
    assert model.n_iter_.min() > 0
    assert model.score(X, y) > 0.5


def test_the_whole_sums_up_its_parts():
    X, y = rows_and_targets("SVC", 200, classes=4)
    model = wm.SVC(gamma=0.2).fit(X, y)
    whole, K = model.certificate_, oracles.kernel_of(model, X, X)
    for part, (rows, beta, intercept, signs) in zip(
        whole.parts, oracles.machines(model, y, 200), strict=True
    ):
        f = K[np.ix_(rows, rows)] @ beta
        assert_allclose(
            part.primal, beta @ f / 2 + np.maximum(0, 1 - signs * (f + intercept)).sum()
        )
        assert_allclose(part.dual, np.abs(beta).sum() - beta @ f / 2)
    assert_allclose(whole.primal, sum(part.primal for part in whole.parts))
    assert whole.violation == max(part.violation for part in whole.parts)
    assert whole.iterations == model.n_iter_.sum()


@pytest.mark.parametrize("name", ["SVC", "SVR"])
@pytest.mark.parametrize(("columns", "density"), [(4, 1), (60, 0.1)])
def test_a_linear_kernel_solved_in_the_primal_still_meets_tol(name, columns, density):
    X, y = rows_and_targets(name, 4000, columns, classes=3, density=density)
    X = X * np.logspace(0, 2, columns)
    model = make(name, kernel="linear").fit(X, y)
    assert_proved(model, X, y)
    assert model.certificate_.iterations < 20 * len(model.support_)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_a_linear_kernel_on_many_rows_spends_max_iter_on_newton_steps(name):
    X, y = rows_and_targets(name, 4000, 10)
    assert make(name, kernel="linear", max_iter=100).fit(X, y).certificate_.gap < 1e-3


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("C", [1e6, 3e8, 8e8])
@pytest.mark.parametrize("rows", [400, 2000, 3000])
def test_clustered_rows_at_a_huge_C_get_no_false_certificate(rows, C):
    rng = np.random.default_rng(0)
    X, y = (
        rng.integers(3, size=(rows, 2)) + 1e-6 * rng.normal(size=(rows, 2)),
        rng.integers(2, size=rows),
    )
    model = wm.SVC(kernel="linear", C=C).fit(X, y)
    true = oracles.violation(model, X.astype(np.longdouble) @ X.T.astype(np.longdouble), y)
    assert true <= max(model.tol, model.certificate_.violation)
    assert model.certificate_.converged or C > 1e6


@pytest.mark.parametrize("name", ["NuSVC", "NuSVR", "OneClassSVM"])
def test_time_limit_also_cuts_short_a_long_start(name, monkeypatch):
    monkeypatch.setattr(dual, "_LONGEST_START", 1e5)
    X, y = rows_and_targets(name, 3000)
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        model = make(name, time_limit=1e-9).fit(X, y)
    assert (model.certificate_.iterations, model.certificate_.violation) == (0, np.inf)
    assert np.isfinite(model.predict(X)).all()
    if name == "OneClassSVM":
        assert 0.3 < (model.predict(X) > 0).mean() < 0.7


@pytest.mark.parametrize("rows", [2000, 4000])
def test_raw_columns_reach_the_linear_engine_from_any_start(rows):
    X, y = rows_and_targets("SVC", rows, 3)
    X, model = X * [1, 100, 100], wm.SVC(kernel="linear", warm_start=True)
    for C in 1, 10:
        assert_proved(model.set_params(C=C).fit(X, y), X, y)
        assert model.certificate_.iterations < 40 * rows


@pytest.mark.parametrize("name", ["SVC", "SVR"])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("rows", [100, 1000])
def test_a_column_that_drowns_the_others_still_gives_the_best_model(name, form, rows):
    X, y = rows_and_targets(name, rows)
    X, y = X * [1, 1e8, 1e-2, 1e3], y + 7 * (name == "SVR")
    with pytest.warns(ConvergenceWarning, match="look unscaled"):
        model = make(name, kernel="linear").fit(form(X), y)
    options = {"loss": "hinge"} if name == "SVC" else {"epsilon": 0.1}
    linear = make(f"Linear{name}", tol=1e-9, **options).fit(X, y)
    assert_allclose(scores(model, X), scores(linear, X), atol=1e-3)
    proof = model.certificate_
    assert_allclose([proof.primal, proof.dual], linear.certificate_.primal, 1e-5)


@pytest.mark.parametrize(("kernel", "columns"), [("rbf", 2), ("linear", 20)])
def test_a_zero_margin_is_refused_in_few_steps(kernel, columns):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1500, columns)), rng.integers(2, size=1500)
    with pytest.raises(ValueError, match="margin is zero"):
        wm.NuSVC(kernel=kernel, nu=0.1, max_iter=200_000).fit(X, y)
