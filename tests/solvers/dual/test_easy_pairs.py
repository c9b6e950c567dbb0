import warnings

import numpy as np
import oracles
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from samples import make, rows_and_targets
from sklearn.exceptions import ConvergenceWarning

import widemargin as wm
from widemargin.estimators.svm import pairs
from widemargin.solvers.dual import path


@pytest.fixture
def shortcuts(monkeypatch):
    """How many pairs took the shorter way, in each fit."""
    plain, counts = pairs.solve_easy_pairs, []

    def counted(*arguments):
        counts.append(len(found := plain(*arguments)))
        return found

    monkeypatch.setattr(pairs, "solve_easy_pairs", counted)
    return counts


def dual_solver_only(monkeypatch):
    monkeypatch.setattr(pairs, "solve_easy_pairs", lambda *_: {})
    monkeypatch.setattr(path, "_TINY", 0)


@pytest.mark.parametrize("rows", [600, 1600])  # tiny classes, and rows of K on demand
@pytest.mark.parametrize(
    ("options", "layout"),
    [
        ({"gamma": 0.3}, np.asarray),
        ({"gamma": 0.3, "class_weight": {3: 5}}, sp.csr_array),
        ({"kernel": "poly", "gamma": 0.1, "coef0": 1.0}, np.asarray),
        ({"kernel": "linear", "C": 0.1}, lambda X: X + 100),
        ({"gamma": 0.01, "C": 300}, np.asarray),  # only some pairs are easy
    ],
)
def test_they_are_proved_like_any_other_pair(rows, options, layout, shortcuts, monkeypatch):
    X, y = rows_and_targets("SVC", rows, 14, classes=16, density=0.3)
    X, weights = layout(X), np.random.default_rng(0).integers(0, 4, len(y))
    model = wm.SVC(**options).fit(X, y, weights)
    assert shortcuts[0] > (60 if model.C <= 1 else 0)  # of 120
    K, costs = oracles.kernel_of(model, X, X), weights * model.class_weight_[y]
    found = oracles.violation(model, K, y, costs) - 1e-15 * K.max()  # less the oracle's rounding
    assert found <= model.certificate_.violation <= model.tol
    dual_solver_only(monkeypatch)
    slow = wm.SVC(**options, tol=1e-7).fit(X, y, weights)
    for part, best in zip(model.certificate_.parts, oracles.machines(slow, y, len(y)), strict=True):
        product = K[np.ix_(best.rows, best.rows)] @ best.beta
        optimum = oracles.objectives(slow, best, product, costs[best.rows])[1]
        assert part.dual - 1e-9 <= optimum <= part.primal + 1e-9
    assert_allclose(model.margin_, slow.margin_, 0.01)


@pytest.mark.parametrize("name", ["SVC", "NuSVC"])
@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
def test_few_rows_get_the_dual_solvers_exact_model(name, kernel, shortcuts, monkeypatch):
    X, y = rows_and_targets("SVC", 300, 6, classes=12)
    X[1::7], y[1::7] = X[::7], y[::7]  # copies, which share their coefficient out
    weights, K = (
        np.random.default_rng(0).uniform(0.5, 2, len(y)),
        oracles.kernel_matrix(X, X, gamma=0.2),
    )
    options = {
        "kernel": kernel,
        "gamma": 0.2,
        "probability": True,
        "decision_function_shape": "ovo",
    }
    given = K if kernel == "precomputed" else X
    model = make(name, **options).fit(given, y, weights)
    assert shortcuts[0] >= 60
    assert oracles.violation(model, K, y, weights) < 1e-8
    dual_solver_only(monkeypatch)
    slow = make(name, **options).fit(given, y, weights)
    assert_allclose(model.decision_function(given), slow.decision_function(given), atol=1e-7)
    assert_allclose(model.predict_proba(given), slow.predict_proba(given), atol=0.01)
    assert_allclose(model.margin_, slow.margin_, 1e-7)
    assert_allclose(model.certificate_.primal, slow.certificate_.primal, 1e-7)


def test_a_pair_that_needs_more_than_max_iter_is_left_to_say_so(shortcuts):
    X, y = rows_and_targets("SVC", 600, 6, classes=20)
    limit = int(np.median(wm.SVC().fit(X, y).n_iter_))
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = wm.SVC(max_iter=limit).fit(X, y)
    assert 0 < shortcuts[1] < shortcuts[0] == 190
    assert model.n_iter_.max() == limit


@pytest.mark.parametrize("rows", [300, 1600])
def test_a_time_limit_does_not_send_them_the_slower_way(rows, shortcuts):
    X, y = rows_and_targets("SVC", rows, 6, classes=16)
    assert wm.SVC(time_limit=1e-9).fit(X, y).certificate_.converged
    assert shortcuts == [120]


@pytest.mark.parametrize(("nu", "easy"), [(1e-13, 0), (1e-11, 15)])
@pytest.mark.filterwarnings("ignore:.*float64 rounding hides")  # the gap, at the least nu
def test_a_minute_nu_is_met_by_light_and_heavy_classes_alike(nu, easy, shortcuts):
    X, y = rows_and_targets("SVC", 30, 6, classes=6)
    weights = 100.0 ** (y % 3)
    model = wm.NuSVC(nu=nu, gamma=0.5).fit(X, y, weights)
    assert shortcuts == [easy]
    assert model.certificate_.converged == bool(easy)
    assert oracles.violation(model, oracles.kernel_of(model, X, X), y, weights) < 1e-8


@pytest.mark.parametrize(("rows", "solved"), [(500, 10), (4000, 0)])
def test_after_the_deadline_only_small_pairs_are_solved_to_the_end(rows, solved, shortcuts):
    X, y = rows_and_targets("SVC", rows, 8, classes=5)
    wm.SVC().fit(X, y)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        late = wm.SVC(time_limit=1e-9).fit(X, y)
    assert shortcuts == [10, solved]
    assert late.n_iter_.min() > 0
    assert late.n_iter_.max() < 300
