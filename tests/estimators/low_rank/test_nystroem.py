import tracemalloc

import numpy as np
import oracles
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import low_rank_objective as objective
from samples import make, rows_and_targets, scores
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

import widemargin as wm

LOW_RANK = ["NystroemSVC", "NystroemSVR"]
STREAMED = 1e-6  # megabytes in which no features fit


@pytest.mark.parametrize("cache_size", [200, STREAMED])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
@pytest.mark.parametrize("name", LOW_RANK)
def test_it_is_the_exact_svm_of_the_projected_kernel(name, kernel, cache_size):
    X, y = rows_and_targets(name, 120)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    options = {"kernel": kernel, "gamma": 0.3, "coef0": 1.0, "C": 3.0}
    model = make(name, n_components=15, tol=1e-9, cache_size=cache_size, **options)
    Z = model.fit(X, y, weights).support_vectors_
    across = oracles.kernel_of(model, X, Z)
    K = across @ np.linalg.solve(oracles.kernel_of(model, Z, Z), across.T)
    beta, intercept, optimum = oracles.textbook_fit(make(name[-3:], **options), K, y, weights)
    assert len(Z) == (4 if kernel == "linear" else 15)
    assert_allclose(scores(model, X), K @ beta + intercept, atol=1e-4)
    proof = model.certificate_
    assert proof.converged
    assert_allclose([proof.primal, proof.dual, objective(model, X, y, weights)], optimum, 1e-7)


def test_with_a_landmark_for_every_row_it_is_the_exact_svm():
    X, y = rows_and_targets("SVC", 90, classes=4)
    options = {"class_weight": {0: 3}, "decision_function_shape": "ovo", "tol": 1e-10}
    low, exact = wm.NystroemSVC(**options).fit(X, y), wm.SVC(**options).fit(X, y)
    assert_allclose(scores(low, X + 0.1), scores(exact, X + 0.1), atol=1e-5)
    assert_allclose(low.margin_, exact.margin_, 1e-5)


def test_the_certificate_holds_on_many_streamed_rows():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 2, (60_000, 2))
    y = (np.floor(X).sum(axis=1) % 2 == 1) ^ (rng.random(len(X)) < 0.1)
    tracemalloc.start()
    model = wm.NystroemSVC(n_components=100, gamma=4.0, cache_size=1).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.75 * 8 * 100 * len(X)
    assert model.certificate_.gap <= 1e-4
    assert_allclose(objective(model, X, y, np.ones(len(y))), model.certificate_.primal, 1e-6)
    assert model.score(X, y) > 0.88


@pytest.mark.parametrize("name", LOW_RANK)
def test_order_copies_layout_and_a_memory_map_change_nothing(name, tmp_path):
    X, y = rows_and_targets(name, 6000, 16, density=0.2)
    counts = np.random.default_rng(0).integers(0, 3, len(y))
    model = make(name, n_components=20, tol=1e-10)
    expected = scores(model.fit(X, y, counts), X)
    copies = np.random.default_rng(0).permutation(np.repeat(np.arange(len(y)), counts))
    np.save(tmp_path / "X.npy", X[copies])
    for rows in np.load(tmp_path / "X.npy", mmap_mode="r"), sp.csr_array(X[copies]):
        assert_allclose(scores(model.fit(rows, y[copies]), X), expected, atol=1e-4)
    other = model.set_params(random_state=1).fit(X, y, counts)
    assert np.abs(scores(other, X) - expected).max() > 0.01


def test_its_landmarks_hold_more_of_the_kernel_than_random_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 5)) * 0.3 + rng.normal(size=(25, 5))[rng.integers(0, 25, 1500)]
    model = wm.NystroemSVR(n_components=30, gamma=0.5).fit(X, X[:, 0])

    def missed(Z):
        across = oracles.kernel_of(model, X, Z)
        held = across * np.linalg.solve(oracles.kernel_of(model, Z, Z), across.T).T
        return 1 - held.sum(axis=1).mean()

    assert missed(model.support_vectors_) < 0.6 * min(missed(X[k : k + 30]) for k in (0, 30, 60))


def test_a_rare_class_gets_landmarks():
    X = np.random.default_rng(0).normal(size=(20_000, 3))
    y = np.arange(len(X)) < 12
    X[y] = X[y] * 0.2 + 6
    assert_array_equal(wm.NystroemSVC(n_components=10, gamma=1.0).fit(X, y).predict(X), y)


@pytest.mark.parametrize(("rows", "classes", "count"), [(400, 2, 200), (300, 3, 30), (1500, 2, 12)])
def test_probabilities_are_about_as_good_as_the_exact_svms(rows, classes, count):
    X, y = rows_and_targets("SVC", rows + 2000, 2, classes=classes)
    y[::9] = np.roll(y[::9], 1)
    losses = []
    for model in wm.NystroemSVC(n_components=count), wm.SVC():
        model.set_params(C=30, probability=True).fit(X[:rows], y[:rows])
        losses.append(log_loss(y[rows:], chances := model.predict_proba(X[rows:])))
        assert_array_equal(model.predict(X[rows:]), chances.argmax(axis=1))
    assert losses[0] < 1.1 * losses[1]


@pytest.mark.parametrize("name", LOW_RANK)
def test_a_warm_start_and_a_limit(name):
    X, y = rows_and_targets(name, 3000)
    model = make(name, n_components=60, warm_start=True, max_iter=2, C=10)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        short = model.fit(X, y).certificate_
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert model.fit(X, y).certificate_.primal < short.primal
    warm = model.set_params(max_iter=1000).fit(X, y).certificate_
    assert short.dual <= warm.primal < short.primal
    assert_allclose(
        model.set_params(warm_start=False).fit(X, y).certificate_.primal, warm.primal, 1e-4
    )


@pytest.mark.parametrize("name", LOW_RANK)
def test_it_saves(name, tmp_path):
    X, y = rows_and_targets(name, 200, classes=3)
    wm.save(model := make(name, n_components=9).fit(X, y), tmp_path / "low.wm")
    assert_array_equal(scores(wm.load(tmp_path / "low.wm"), X), scores(model, X))


@pytest.mark.parametrize("kernel", ["linear", "rbf", "sigmoid"])
def test_rows_that_are_all_alike_give_a_constant(kernel):
    model = wm.NystroemSVC(kernel=kernel, n_components=1).fit(np.zeros((9, 2)), np.arange(9) < 3)
    assert not model.predict(np.zeros((1, 2)))[0]


@pytest.mark.parametrize(
    "wrong",
    [{"n_components": 0}, {"n_components": 10**6}, {"kernel": "precomputed"}, {"C": np.inf}],
)
def test_bad_parameters_are_named(wrong):
    with pytest.raises(ValueError, match=f"'{next(iter(wrong))}' parameter"):
        wm.NystroemSVC(**wrong).fit(*rows_and_targets("SVC"))
