import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import make, rows_and_targets
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict, cross_val_score

import widemargin as wm
from widemargin.estimators.svm import calibration
from widemargin.evaluation.sigmoids import coupled_probabilities, fit_sigmoid

CLASSIFIERS = ["SVC", "NuSVC", "TunedSVC"]


def platt(values, first, weights):
    counts = first.sum(), (~first).sum()
    aims = np.where(first, (counts[0] + 1) / (counts[0] + 2), 1 / (counts[1] + 2))

    def loss(line):
        z = line[0] * values + line[1]
        return np.average(np.logaddexp(0, z) - aims * z, weights=weights)

    return minimize(loss, [1.0, 0.0], method="Nelder-Mead", tol=1e-10).x


@pytest.mark.parametrize("seed", range(5))
def test_the_sigmoid_minimises_platts_loss(seed):
    rng = np.random.default_rng(seed)
    first, weights = rng.random(200) < 0.3, rng.uniform(0.1, 2, 200)
    values = (rng.normal(size=200) + (1 + 2 * seed) * first) / 3
    found = fit_sigmoid(values, first, weights, (first.sum(), (~first).sum()))
    assert_allclose(found, platt(values, first, weights), atol=1e-4)


def test_a_few_huge_values_do_not_flatten_the_sigmoid():
    rng = np.random.default_rng(0)
    values = np.append(rng.normal(size=2000), [-9000, 9000])
    first = rng.random(2002) < expit(2 * values)
    slope, _ = fit_sigmoid(values, first, np.ones(2002), (first.sum(), (~first).sum()))
    assert slope == pytest.approx(2, rel=0.1)
    assert 1.05 * platt(values, first, None)[0] < slope


def test_coupling_recovers_the_distribution_behind_consistent_pairs():
    truth = np.random.default_rng(0).dirichlet(np.ones(5), 20)
    pairs = itertools.combinations(truth.T, 2)
    scores = np.column_stack([logit(a / (a + b)) for a, b in pairs])
    assert_allclose(
        coupled_probabilities(scores, np.tile([1.0, 0.0], (10, 1)), 5), truth, atol=1e-9
    )


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_they_are_good_and_agree_with_predict(name, classes):
    X, y = rows_and_targets("SVC", 2600, classes=classes)
    (X, T), (y, t) = np.split(X, [600]), np.split(y, [600])
    model = make(name, kernel="rbf", probability=True).fit(X, y)
    found = model.predict_proba(T)
    assert_allclose(found.sum(axis=1), 1)
    assert_allclose(np.exp(model.predict_log_proba(T)), found)
    assert_array_equal(model.predict(T), found.argmax(axis=1))
    assert_array_equal(
        model.decision_function(T), make(name, kernel="rbf").fit(X, y).decision_function(T)
    )
    same = getattr(svm, name.removeprefix("Tuned"))(**getattr(model, "best_params_", {}))
    peer = CalibratedClassifierCV(same, ensemble=False)
    assert log_loss(t, found) < 1.05 * log_loss(t, peer.fit(X, y).predict_proba(T))


@pytest.mark.parametrize("weigh", [np.ones_like, lambda y: 1 + 9 * y, lambda y: 50.5 + 0 * y])
@pytest.mark.parametrize("rows", [300, 1500])
def test_a_model_that_memorises_noise_claims_nothing(weigh, rows):
    X, y = rows_and_targets("SVC", rows, 10)
    y = np.random.default_rng(0).permutation(y)
    model = wm.SVC(C=100, gamma=0.3, probability=True).fit(X, y, weigh(y))
    new = model.predict_proba(rows_and_targets("SVC", 1000, 10, seed=1)[0])
    assert new[:, 1].std() < 0.1  # a sigmoid of the training scores gives over 0.3


@pytest.mark.parametrize("seed", range(6))
def test_the_order_of_scores_is_never_reversed(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(24, 3)), np.arange(24) % 2
    model = wm.SVC(probability=True).fit(X, y)
    assert (np.diff(model.predict_proba(X)[model.decision_function(X).argsort(), 1]) >= 0).all()
    assert model.probA_[0] < 0


def test_tiny_classes_get_a_warning():
    with pytest.warns(UserWarning, match="Too few rows.*classes a, b"):
        model = wm.SVC(probability=True).fit([[0], [10]], ["a", "b"])
    assert model.predict([[0], [10]]).tolist() == ["a", "b"]


def test_a_tuned_model_reuses_the_values_of_its_search(monkeypatch):
    X, y = rows_and_targets("SVC", 200)
    monkeypatch.delattr(calibration, "fold_values")
    model = wm.TunedSVC(param_grid={"C": [1]}, probability=True, tol=1e-7).fit(X, y)
    values = cross_val_predict(svm.SVC(C=1, tol=1e-7), X, y, method="decision_function")
    slope, offset = platt(values, y == 1, None)
    truth = expit(slope * model.decision_function(X) + offset)
    assert_allclose(model.predict_proba(X)[:, 1], truth, atol=1e-4)


def test_a_search_can_score_probabilities():
    X, y = rows_and_targets("SVC", 400, classes=3)
    options = {"scoring": "neg_log_loss", "cv": 5}
    model = wm.TunedSVC(param_grid={"C": [3]}, probability=True, **options).fit(X, y)
    nested = cross_val_score(wm.SVC(C=3, probability=True), X, y, **options).mean()
    assert model.best_score_ == pytest.approx(nested, rel=0.05)


def test_they_exist_only_when_asked_for():
    X, y = rows_and_targets("SVC")
    assert not hasattr(wm.TunedSVC(), "predict_proba")
    model = wm.SVC(probability=True).fit(X, y).set_params(probability=False).fit(X, y)
    assert not hasattr(model, "predict_proba")
    with pytest.raises(NotFittedError, match="probability=False"):
        model.set_params(probability=True).predict_proba(X)
