"""A linear kernel's fit that stops short keeps weights that its support vectors do not sum to."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import textbook_fit
from real_libsvm import dump, needs_tools, their_predictions
from samples import make, rows_and_targets, scores
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

import widemargin as wm
from widemargin.estimators.common import budgets
from widemargin.solvers import limits

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
HUGE = np.array([1e8, 1, 1, 1])
KINDS = [("SVR", 2), ("SVC", 2), ("SVC", 3), ("NuSVR", 2), ("NuSVC", 3)]


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def drowned(name, classes):
    X, y = rows_and_targets(name, 600, classes=classes)
    model = make(name, kernel="linear", **({"nu": 0.7} if name == "NuSVC" else {})).fit(X * HUGE, y)
    assert model.certificate_.reason == "precision"
    assert model.score(X * HUGE, y) > 0.55
    return model, X * HUGE, y


@pytest.mark.parametrize(("name", "classes"), KINDS)
def test_both_kinds_of_file_keep_the_weights(name, classes, caplog):
    model, X, _ = drowned(name, classes)
    wm.export(model, "ours.model")
    assert "training rows" not in caplog.text
    wm.save(model, "ours.wm")
    for path in "ours.wm", "ours.model":
        assert_allclose(wm.load(path).predict(X), model.predict(X), atol=1e-9)


@needs_tools
@pytest.mark.parametrize(("name", "classes"), KINDS)
def test_svm_predict_agrees(name, classes):
    model, X, y = drowned(name, classes)
    dump("test", X, y)
    wm.export(model, "ours.model")
    assert_allclose(their_predictions("ours.model"), model.predict(X), atol=1e-9)


@pytest.mark.parametrize("name", ["NuSVC", "NuSVR", "OneClassSVM"])
@pytest.mark.parametrize("scale", [1e8, 1e12])
def test_a_nu_model_is_the_textbooks_for_a_column_that_is_merely_large(name, scale):
    X, y = rows_and_targets(name, 300)
    X[:, 0] = np.random.default_rng(1).normal(size=300)  # so that its penalty hardly matters
    X[:, 1:] += 3
    weights, large, huge = 1.0 + np.arange(300) % 3, X * [300, 1, 1, 1], X * [scale, 1, 1, 1]
    ours = make(name, kernel="linear", nu=0.7).fit(huge, y, weights)
    beta, intercept, dual = textbook_fit(ours, large @ large.T, y, weights)
    expected = large @ (large.T @ beta) + intercept
    assert_allclose(scores(ours, huge), expected, atol=0.005 * expected.std())
    assert ours.certificate_.gap < 1e-5
    assert ours.certificate_.dual == pytest.approx(dual, rel=0.005)
    wm.export(ours, "ours.model")
    assert_allclose(scores(wm.load("ours.model"), huge), scores(ours, huge), atol=1e-6)


def test_classes_that_truly_have_no_margin_are_still_refused():
    X, y = rows_and_targets("SVC", 600)
    with pytest.raises(ValueError, match="margin is zero"):
        wm.NuSVC(kernel="linear", nu=0.05).fit(X * HUGE, y)


def test_the_largest_nu_and_probabilities():
    X, y = rows_and_targets("SVC", 600)
    X[:, 0] = np.random.default_rng(1).normal(size=600)
    for nu in 0.8, 1.0:
        model = wm.NuSVC(kernel="linear", nu=nu, probability=True)
        losses = [
            log_loss(y, model.fit(A, y).predict_proba(A)) for A in (X * [1e3, 1, 1, 1], X * HUGE)
        ]
        assert losses[1] == pytest.approx(losses[0], abs=0.02)


@pytest.mark.parametrize("scale", [1e4, 1e8])
@pytest.mark.parametrize("seed", range(3))
def test_the_largest_nu_has_the_least_margin_that_is_optimal(scale, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(1000, 4))
    y = (X[:, 1:].sum(axis=1) + random.normal(size=1000)).argsort().argsort() >= 750
    rows = X * [100, 1, 1, 1], X * [scale, 1, 1, 1]
    expected, found = (scores(wm.NuSVC(kernel="linear", tol=1e-5).fit(A, y), A) for A in rows)
    assert_allclose(found, expected, atol=0.02)


def test_a_limit_in_the_linear_engine_is_named():
    X, y = rows_and_targets("SVC", 300)
    X[:, 0] = np.random.default_rng(1).normal(size=300)
    X *= [1e8, 0.01, 0.01, 0.01]
    steps = wm.NuSVC(kernel="linear", nu=0.8).fit(X, y).certificate_.iterations
    for most in range(steps - 150, steps, 30):
        model = wm.NuSVC(kernel="linear", nu=0.8, max_iter=most).fit(X, y)
        assert model.certificate_.reason == "max_iter"


@pytest.mark.parametrize("seed", range(4))
def test_a_constant_is_found_where_it_is_the_optimum(seed):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(300, 4)) * HUGE, random.integers(1, 6, 300)
    assert_allclose(wm.NuSVR(kernel="linear", nu=0.1).fit(X, y).predict(X), 3)
    assert_allclose(wm.NuSVR(kernel="linear").fit(X, 0 * y).predict(X), 0, atol=1e-6)
    assert (wm.OneClassSVM(kernel="linear").fit(X).predict(X) == 1).all()


def test_an_explanation_does_not_blame_the_support_vectors():
    model, X, _ = drowned("SVR", 2)
    with pytest.raises(ValueError, match="do not add up"):
        wm.explain(model, X[:3], background=X[:50]).support_vectors(0)


def test_a_libsvm_file_whose_coefficients_do_not_sum_to_zero():
    head = "svm_type epsilon_svr\nkernel_type linear\nnr_class 2\ntotal_sv 1\nrho 1\nSV\n"
    Path("model").write_text(head + "2 1:3 2:-5\n")
    assert_allclose(wm.load("model").predict([[1.0, 2.0]]), [2 * (3 - 10) - 1])


def test_folds_are_scored_by_their_weights():
    X, y = rows_and_targets("SVC", 600)
    X[:, 0] = np.random.default_rng(1).normal(size=600)  # so that its scale hardly matters
    found = []
    for rows in X, X * HUGE:
        chances = wm.SVC(kernel="linear", probability=True).fit(rows, y).predict_proba(rows)
        tuned = wm.TunedSVC(param_grid={"kernel": ["linear"], "C": [1, 4]}).fit(rows, y)
        found.append([log_loss(y, chances), *tuned.cv_results_["mean_test_score"]])
    assert_allclose(*found, atol=0.02)


@pytest.mark.parametrize("ticks", [14, 25])
def test_time_limit_returns_the_better_of_the_two_solvers_models(ticks, monkeypatch):
    X, y = rows_and_targets("SVC", 4000, 100)
    best = wm.SVC(kernel="linear", probability=True).fit(X, y)
    clock = iter(range(10**9))
    for module in limits, budgets:
        monkeypatch.setattr(module, "clock", lambda: next(clock))
    with pytest.warns(ConvergenceWarning, match="time_limit"), pytest.warns(match="calibration"):
        model = wm.SVC(kernel="linear", probability=True, time_limit=ticks, n_jobs=1).fit(X, y)
    w, margins = model.coef_[0], (2 * y - 1) * model.decision_function(X)
    primal = w @ w / 2 + np.maximum(1 - margins, 0).sum()
    assert model.certificate_.primal == pytest.approx(primal)
    assert primal < 1.5 * best.certificate_.primal
    assert log_loss(y, model.predict_proba(X)) < 1.1 * log_loss(y, best.predict_proba(X))
