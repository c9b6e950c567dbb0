"""Each model on blocks against the same model on one array."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import oracles
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from samples import NAMES, make, rows_and_targets, scores
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning

import widemargin as wm


def data_for(model, rows, classes=2, **options):
    """Sorted by y, so that blocks hold one class."""
    name = "SVC" if is_classifier(model) else "SVR"
    X, y = rows_and_targets(name, rows, classes=classes, **options)
    order = np.argsort(y, kind="stable")
    return X[order], y[order], np.random.default_rng(0).integers(0, 3, rows).astype(float)


def awkward(values, shift=0):
    """Blocks of unknown and unequal sizes, one of them empty."""
    cuts = np.array([0, len(values) // 5 + shift, len(values) // 5 + shift, len(values) // 2])
    padded = np.concatenate([values, values[:1]])
    sizes = tuple(np.diff([*cuts, len(padded)]).tolist())
    wanted = da.arange(len(padded), chunks=(sizes,)) < len(values)
    return da.from_array(padded, chunks=(sizes, *values.shape[1:]))[wanted]


def both(model, X, y, weights):
    spread = clone(model).fit(awkward(X), awkward(y, 7), awkward(weights, -5))
    return model.fit(X, y, weights), spread


def assert_same_optimum(local, spread, X):
    assert spread.certificate_.converged
    assert len(spread.certificate_.parts) == len(local.certificate_.parts)
    assert_allclose(spread.certificate_.primal, local.certificate_.primal, 1e-6)
    assert_allclose(spread.certificate_.dual, local.certificate_.dual, 1e-6)
    assert_allclose(scores(spread, X), scores(local, X), atol=5e-3)
    assert vars(spread).keys() == vars(local).keys()


PRIMAL = [
    wm.LinearRegression(),
    wm.Ridge(3.0),
    wm.Lasso(0.05),
    wm.RidgeClassifier(class_weight="balanced"),
    wm.LogisticRegression(class_weight="balanced"),
    wm.LinearSVC(),
    wm.LinearSVC(loss="hinge"),
    wm.LinearSVR(epsilon=0.1),
    wm.NystroemSVC(n_components=12, tol=1e-7),
    wm.NystroemSVR(n_components=12, tol=1e-7, cache_size=1e-6),
]


@pytest.mark.parametrize("model", PRIMAL, ids=repr)
def test_primal_models_on_a_cluster(client, model):
    X, y, weights = data_for(model, 400)
    assert_same_optimum(*both(model, X, y, weights), X)


@pytest.mark.parametrize(("noise", "offset"), [(1e-6, 0), (1, 2020), (1, 1e6)])
@pytest.mark.parametrize("seed", range(3))
def test_positive_least_squares_proves_an_optimum_whose_residuals_are_tiny(noise, offset, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2000, 8)) + offset * np.eye(1, 8)
    y = X @ (rng.uniform(1, 2, 8) * (np.arange(8) < 5)) + noise * rng.normal(size=2000)
    coef, length = scipy.optimize.nnls(X, y)
    for model in both(wm.LinearRegression(positive=True, fit_intercept=False), X, y, np.ones(2000)):
        assert model.certificate_.converged
        assert_allclose(model.certificate_.dual, length**2, 1e-6)
        assert_allclose(model.coef_, coef, atol=1e-7)


def test_crammer_and_singer_on_a_cluster(client):
    model = wm.LinearSVC(multi_class="crammer_singer", tol=1e-7)
    X, y, weights = data_for(model, 200, classes=3)
    local, spread = both(model, X, y, weights)
    assert_same_optimum(local, spread, X)
    with pytest.raises(ValueError, match="cannot go on learning"):
        spread.partial_fit(X, y)


@pytest.mark.parametrize("name", NAMES)
def test_exact_kernel_models_on_a_cluster(client, name):
    model = make(name, gamma=0.2, tol=1e-7, **({"nu": 0.3} if name[0] in "NO" else {}))
    X, y, weights = data_for(model, 2000, classes=3)
    local, spread = both(model, X, y, weights)
    assert_same_optimum(local, spread, X)
    assert oracles.violation(spread, oracles.kernel_of(model, X, X), y, weights) <= 1e-6
    assert_array_equal(spread.support_vectors_, X[spread.support_])
    assert len(np.setxor1d(spread.support_, local.support_)) <= 2


@pytest.mark.parametrize(
    "model",
    [
        wm.LinearRegression(positive=True),
        wm.Ridge(fit_intercept=False),
        wm.LogisticRegression(),
        wm.LogisticRegression(l1_ratio=1, C=0.05, tol=1e-8),
        wm.LogisticRegression(fit_intercept=False, class_weight={0: 2}),
        wm.LinearSVC(penalty="l1", C=0.05),
        wm.LinearSVR(loss="squared_epsilon_insensitive"),
        wm.NystroemSVC(n_components=8, kernel="poly", tol=1e-7),
        wm.SVC(kernel="linear", class_weight="balanced", tol=1e-7),
        wm.SVR(kernel="poly", degree=2, tol=1e-7),
    ],
    ids=repr,
)
def test_options_on_the_local_scheduler(model):
    X, y, weights = data_for(model, 900, classes=3)
    assert_same_optimum(*both(model, X, y, weights), X)


@pytest.mark.parametrize("model", [wm.LinearSVR(), wm.NystroemSVR(n_components=40)], ids=repr)
def test_a_tube_fit_takes_the_same_steps_at_the_default_tol(model):
    local, spread = both(model, *data_for(model, 6000, columns=12))
    assert local.certificate_.gap > 1e-6
    assert spread.n_iter_ == local.n_iter_
    assert_allclose(spread.certificate_.primal, local.certificate_.primal, 1e-8)


def test_gradient_descent_takes_the_same_steps():
    model = wm.LogisticRegression(solver="gd", tol=0.05)
    local, spread = both(model, *data_for(model, 200))
    assert_allclose(spread.loss_curve_, local.loss_curve_, 1e-9)


@pytest.mark.parametrize(
    "model", [wm.LinearRegression(), wm.LogisticRegression(C=np.inf)], ids=repr
)
def test_years_and_collinear_columns(model):
    X, y, weights = data_for(model, 500)
    year = 2000 + np.round(5 * X[:, 0])
    X = np.c_[X, year, year**2, X[:, 1] + X[:, 2], np.full(len(X), 0.1)]
    y[::7] = y[::7][::-1]
    local, spread = both(model, X, y, weights)
    assert_same_optimum(local, spread, X)
    assert_allclose(spread.coef_, local.coef_, rtol=1e-5, atol=1e-8)


def test_several_targets():
    X, y, weights = data_for(wm.Ridge(), 300)
    assert_same_optimum(*both(wm.Ridge([1.0, 9.0]), X, np.c_[y, 1e6 + y * y], weights), X)


@pytest.mark.parametrize(
    ("model", "columns"),
    [(wm.Ridge(), 1600), (wm.LinearSVC(tol=1e-8), 30), (wm.SVC(tol=1e-7), 30), (PRIMAL[-2], 30)],
    ids=repr,
)
def test_sparse_blocks(model, columns):
    X, y, _ = data_for(model, 600, columns=columns, density=0.1)
    blocks = da.from_array(X, chunks=(250, -1)).map_blocks(sp.csr_matrix)
    assert_same_optimum(clone(model).fit(sp.csr_matrix(X), y), clone(model).fit(blocks, y), X)


def test_a_tall_fit_starts_from_one_block():
    X, y, _ = data_for(wm.SVC(), 200_000, columns=20)
    order = np.random.default_rng(0).permutation(len(y))
    blocks, model = da.from_array(X[order], chunks=(70_000, 7)), wm.LogisticRegression(tol=1e-8)
    assert_same_optimum(clone(model).fit(X, y), model.fit(blocks, y[order]), X)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("model", [wm.SVC(), wm.NystroemSVC(n_components=10)], ids=repr)
def test_probabilities(model, classes):
    X, y, _ = data_for(model, 4000, classes=classes)
    y[::40] = y[::40][::-1]
    local, spread = both(clone(model).set_params(probability=True), X, y, np.ones(len(y)))
    assert_allclose(spread.predict_proba(X), local.predict_proba(X), atol=0.02)


def test_frames_and_lazy_predictions(client):
    X, y, _ = data_for(wm.SVC(), 300, classes=3)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(label=np.array(["x", "y", "z"])[y])
    lazy = dd.from_pandas(frame.assign(place=frame.index), npartitions=4)
    lazy, frame = lazy[lazy["place"] >= 80], frame[80:]  # which empties the first partition
    rows, columns = lazy[list("abcd")], frame[list("abcd")]
    for model in wm.LogisticRegression(), wm.SVC(probability=True):
        model.fit(rows, lazy["label"])
        assert model.feature_names_in_.tolist() == list("abcd")
        for name in "predict", "predict_proba", "decision_function":
            found = getattr(model, name)(rows)
            assert isinstance(found, da.Array)
            assert_array_equal(found.compute(), getattr(model, name)(columns), strict=True)
        assert model.score(rows, lazy["label"]) == model.score(columns, frame["label"]) > 0.5
        with pytest.raises(ValueError, match="same order"):
            model.predict(lazy[list("dcba")])


@pytest.mark.parametrize("name", ["SVR", "OneClassSVM", "Ridge", "LinearSVR", "TunedSVR"])
def test_a_lazy_prediction_reads_nothing_and_outlives_a_new_fit(name):
    X, y = rows_and_targets(name)
    model = make(name).fit(X, y)
    expected = model.predict(X)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("it was computed")):
        lazy = model.predict(da.from_array(X, chunks=(25, 3)))
    model.fit(X + 1, -y)
    assert lazy.shape == (len(X),)
    assert_allclose(lazy.compute(), expected)


def test_a_fit_that_is_cut_short_says_so():
    X, y, weights = data_for(wm.SVC(), 5000)
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        proof = wm.SVC(time_limit=1e-9).fit(awkward(X), y, weights).certificate_
    assert not proof.converged
    assert proof.dual <= wm.SVC().fit(X, y, weights).certificate_.dual <= proof.primal


def test_the_proof_that_no_hard_margin_exists_names_rows_of_the_whole():
    X, y, _ = data_for(wm.SVC(), 3000)
    with pytest.raises(wm.NotSeparableError) as caught:
        wm.SVC(kernel="linear", C=np.inf).fit(awkward(X), y)
    rows = caught.value.rows
    assert_allclose((caught.value.weights * (2 * y[rows] - 1)) @ X[rows], 0, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "spoil", "message"),
    [
        (wm.Ridge(), lambda X, y: (da.where(X > 2.5, np.nan, X), y), r"block \d.*NaN at row"),
        (wm.SVR(), lambda X, y: (X, np.where(y, np.inf, 0)), r"block \d.*y contains infinity"),
        (wm.SVC(), lambda X, y: (X, np.where(y, "a", None)), r"block \d.*y has a missing value"),
        (wm.SVC(), lambda X, y: (dask.delayed(X), y), "it is a Delayed"),
        (wm.SVC(), lambda X, y: (X, y[1:]), "300 rows in X and 299 in y"),
        (wm.SVC(), lambda X, y: (X, None), "requires y"),
        (wm.SVC(), lambda X, y: (X, 0 * y), "at least 2 classes"),
        (wm.SVC(), lambda X, y: (X, y, 0 * y), "Every sample_weight is zero"),
        (wm.SVC(), lambda X, y: (X, y, -y), "negative"),
        (wm.SVC(), lambda X, y: (X[:, 0], y), "two dimensions"),
        (wm.SVC(), lambda X, y: (X[X[:, 0] > 99], y), "no rows"),
        (wm.SVC(kernel="precomputed"), lambda X, y: (X, y), "built-in"),
        (wm.TunedSVC(), lambda X, y: (X, y), "needs its rows in memory"),
    ],
)
def test_bad_input_is_named(model, spoil, message):
    X, y = rows_and_targets("SVC", 300)
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(*spoil(da.from_array(X, chunks=(100, -1)), y))
