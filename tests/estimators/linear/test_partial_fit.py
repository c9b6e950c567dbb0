"""`partial_fit` against one fit to all the rows, by scikit-learn's solvers or by our own."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from linear_oracles import objective
from numpy.testing import assert_allclose, assert_array_equal
from samples import documents, rows_and_targets, scores
from sklearn import linear_model
from sklearn.base import clone, is_classifier

import widemargin as wm
from widemargin.estimators.linear import history, incremental, incremental_squares
from widemargin.tasks.unwrapping import unwrap

JOINT = wm.LinearSVC(multi_class="crammer_singer")
SQUARES = [
    wm.LinearRegression(),
    wm.Ridge(3.0),
    wm.Lasso(0.05),
    wm.ElasticNet(0.05),
    wm.RidgeClassifier(class_weight={1: 3}),
]
OTHERS = [
    wm.LogisticRegression(),
    wm.LogisticRegression(l1_ratio=1, C=0.1),
    wm.LinearSVC(),
    wm.LinearSVC(loss="hinge"),
    JOINT,
    wm.LinearSVR(epsilon=0.1),
]
LOW_RANK = [wm.NystroemSVC(n_components=15, tol=1e-9), wm.NystroemSVR(n_components=15, tol=1e-9)]
EVERY = SQUARES + OTHERS + LOW_RANK


def data_for(model, rows, columns=4, classes=3, **options):
    name = "SVC" if is_classifier(model) else "SVR"
    X, y = rows_and_targets(name, rows, columns, classes=classes, **options)
    return X, y, np.random.default_rng(1).integers(1, 4, rows).astype(float)


def learnt(model, X, y, weights, batches, *, first="partial_fit"):
    model, options = clone(model), {"classes": np.unique(y)} if is_classifier(model) else {}
    for number, rows in enumerate(batches):
        if number == 0 and first == "fit":
            model.fit(X[rows], y[rows], weights[rows])
        else:
            model.partial_fit(X[rows], y[rows], sample_weight=weights[rows], **options)
    return model


def in_order(order, y, count):
    rows = np.argsort(y, kind="stable") if order == "sorted" else np.arange(len(y))
    return np.array_split(rows, count)


def excess(model, X, y, weights):
    """How far its objective on all the rows is above their optimum."""
    return objective(model, X, y, weights) / clone(model).fit(X, y, weights).certificate_.dual - 1


@pytest.mark.parametrize("model", EVERY, ids=repr)
@pytest.mark.parametrize(("order", "first"), [("sorted", "partial_fit"), ("as given", "fit")])
def test_rows_that_fit_in_memory_give_the_model_of_one_fit(model, order, first):
    X, y, weights = data_for(model, 240)
    found = learnt(model, X, y, weights, in_order(order, y, 5), first=first)
    whole = clone(model).fit(X, y, weights)
    assert_allclose(scores(found, X), scores(whole, X), atol=2e-3)
    assert found.certificate_.converged
    assert_allclose(found.certificate_.primal, whole.certificate_.primal, 1e-8)
    assert found.get_params() == model.get_params()


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LinearRegression", {}),
        ("LinearRegression", {"positive": True}),
        ("Ridge", {"alpha": np.array([0.5, 300])}),
    ],
)
def test_least_squares_is_exact(name, options, fit_intercept, form, first):
    X, y, weights = data_for(wm.Ridge(), 4000, 20, density=0.5)
    X[:, 3] += 2020 * fit_intercept
    Y, options = np.c_[y + 50, X[:, 1] - y], options | {"fit_intercept": fit_intercept}
    batches = np.split(np.argsort(y), [3000, 3001, 3010, 3500])
    found = learnt(getattr(wm, name)(**options), form(X), Y, weights, batches, first=first)
    theirs = getattr(linear_model, name)(**options).fit(X, Y, weights)
    assert_allclose(found.coef_, theirs.coef_, atol=1e-9)
    assert_allclose(found.predict(X), theirs.predict(X), atol=1e-9)
    assert found.certificate_.converged
    squares = weights @ np.square(Y - theirs.predict(X)).sum(axis=1)
    ridge = (getattr(theirs, "alpha", 0) * np.square(theirs.coef_).sum(axis=1)).sum()
    assert_allclose(found.certificate_.primal, squares + ridge, 1e-9)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("first", "start"), [("partial_fit", 1), ("fit", 30_000)])
def test_collinear_columns_stay_collinear_row_after_row(first, start, dtype):
    rng = np.random.default_rng(0)
    numbers, flags = rng.normal(size=(start + 300, 2)), np.eye(3)[rng.integers(0, 3, start + 300)]
    X = np.c_[numbers, numbers @ [0.3, 0.7], flags, np.full(len(flags), 0.1)].astype(dtype)
    y = numbers[:, 0] + flags[:, 1] + rng.normal(size=len(X))
    batches = np.split(np.arange(len(y)), np.arange(start, len(y)))
    found = learnt(wm.LinearRegression(), X, y, np.ones(len(y)), batches, first=first)
    whole = wm.LinearRegression().fit(X, y)
    assert found.rank_ == whole.rank_ == 4
    assert_allclose(found.coef_, whole.coef_, atol=1e-6)


def test_a_ridge_on_collinear_columns_goes_on_from_its_gram_matrix():
    X, y, weights = data_for(wm.Ridge(), 6000, 15)
    X = np.c_[X, X[:, :3], np.zeros(len(y))]
    found = learnt(wm.Ridge(), X, y, weights, in_order("sorted", y, 2), first="fit")
    assert_allclose(found.coef_, linear_model.Ridge().fit(X, y, weights).coef_, atol=1e-9)


def test_powers_of_a_year_keep_their_digits():
    X = np.linspace(1990, 2020, 400)[:, None] ** np.arange(1, 4)
    y = np.sin(X[:, 0] / 5)
    found = learnt(wm.LinearRegression(), X, y, np.ones(400), np.split(np.arange(400), 10))
    assert_allclose(found.predict(X), np.polynomial.Polynomial.fit(X[:, 0], y, 3)(X[:, 0]), 0, 1e-6)


def test_a_ridge_too_wide_to_factorise_is_exact_too(monkeypatch):
    monkeypatch.setattr(incremental_squares, "MOST_COLUMNS", 10)
    monkeypatch.setattr(history, "MOST_ENTRIES", 32**2)
    X, y, weights = data_for(wm.Ridge(), 300, 30)
    found = learnt(wm.Ridge(), X, y, weights, in_order("sorted", y, 20), first="fit")
    assert_allclose(found.coef_, linear_model.Ridge().fit(X, y, weights).coef_, atol=1e-9)
    assert found.certificate_.converged


@pytest.mark.parametrize("model", OTHERS, ids=repr)
@pytest.mark.parametrize(("order", "most"), [("as given", 3e-3), ("sorted", 2e-2)])
def test_a_sample_stays_near_the_optimum_and_claims_nothing(model, order, most, monkeypatch):
    monkeypatch.setattr(history, "_FEWEST_ROWS", 2000)
    classes = 3 if model is JOINT or isinstance(model, wm.LogisticRegression) else 2
    X, y, weights = data_for(model, 16_000, 5, classes)
    X *= [1, 100, 0.1, 1, 1]
    found = learnt(model, X, y, weights, in_order(order, y, 8))
    assert excess(found, X, y, weights) < most
    assert len(pickle.dumps(found)) < X.nbytes / 4
    proof = found.certificate_
    assert (proof.converged, proof.reason) == (False, "approximate")
    assert proof.dual <= objective(found, X, y, weights) <= proof.primal


def test_more_rows_than_are_kept_still_improve_the_model(monkeypatch):
    """A plain sample of 1,000 rows would be about 0.5% above the optimum."""
    monkeypatch.setattr(history, "_FEWEST_ROWS", 1000)
    X, y, weights = data_for(wm.LogisticRegression(), 60_000, 9, 2)
    found = learnt(wm.LogisticRegression(), X, y, weights, in_order("as given", y, 20))
    assert excess(found, X, y, weights) < 5e-5


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("model", OTHERS, ids=repr)
def test_after_a_large_fit_the_earlier_rows_keep_their_weight(model, form):
    X, y, weights = data_for(model, 24_000, 12, 3 if model is JOINT else 2)
    X[:, 5] += 2020
    y[22_000:] = y[22_000:][::-1].copy()  # a model that forgot the others would learn nothing
    found = learnt(model, form(X), y, weights, np.split(np.arange(len(y)), [22_000]), first="fit")
    assert found.certificate_.reason == "approximate"
    assert excess(found, X, y, weights) < 5e-3


@pytest.mark.parametrize("model", LOW_RANK, ids=repr)
@pytest.mark.parametrize("order", ["as given", "sorted"])
def test_landmarks_follow_the_rows(model, order, monkeypatch):
    monkeypatch.setattr(history, "_FEWEST_ROWS", 1500)
    monkeypatch.setattr(history, "_ROWS_A_COEFFICIENT", 10)
    model = clone(model).set_params(n_components=30, tol=1e-4)
    X, y, weights = data_for(model, 9000, 2)
    found = learnt(model, X, y, weights, in_order(order, y, 5))
    assert found.certificate_.reason == "approximate"
    assert found.score(X, y) > clone(model).fit(X, y, weights).score(X, y) - 0.01


@pytest.mark.parametrize("model", [wm.LogisticRegression(), wm.LinearSVC(C=0.1), wm.Ridge(10)])
@pytest.mark.parametrize(
    ("order", "first"),
    [("as given", "partial_fit"), ("sorted", "partial_fit"), ("as given", "fit")],
)
def test_text_that_outgrows_the_memory_is_merged(model, order, first, monkeypatch):
    monkeypatch.setattr(history, "MOST_ENTRIES", 40_000)
    monkeypatch.setattr(history, "_FIT_ENTRIES", (20_000, 20_000))
    (X, y), weights = documents(4000), np.ones(4000)
    found = learnt(model, X, y, weights, in_order(order, y, 6), first=first)
    assert found.certificate_.reason == "approximate"
    assert found._history.kept.X.nnz <= 40_000
    assert excess(found, X, y, weights) < 0.1


@pytest.mark.parametrize("years", [1, 20])
def test_means_of_sparse_rows_keep_a_column_that_the_fit_centred(years, monkeypatch):
    monkeypatch.setattr(history, "_FIT_ENTRIES", (5000, 5000))
    (X, y), weights, model = documents(600, 2000), np.ones(600), wm.LogisticRegression()
    X = sp.hstack([X, 2000.0 + np.arange(600)[:, None] % years], format="csr")
    found = learnt(model, X, y, weights, np.split(np.arange(600), [590]), first="fit")
    assert found.certificate_.reason == "approximate"
    assert excess(found, X, y, weights) < 0.01


@pytest.mark.parametrize("model", [*OTHERS[:5], LOW_RANK[0]], ids=repr)
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_class_is_predicted_only_once_it_has_had_a_row(model, class_weight):
    model = clone(model).set_params(class_weight=class_weight, tol=1e-4)
    X, codes, _ = data_for(model, 90)
    y, seen = np.array(["b", "c", "a"])[codes], set()
    for label in "bca":
        model.partial_fit(X[y == label], y[y == label], classes=["c", "a", "b"])
        seen.add(label)
        assert model.classes_.tolist() == ["a", "b", "c"]
        assert set(model.predict(X)) <= seen
        assert model.certificate_.reason == ("optimal" if label == "a" else "approximate")
    assert_allclose(scores(model, X), scores(clone(model).fit(X, y), X), atol=0.05)


@pytest.mark.parametrize("rows", [300, 40_000])
def test_a_class_that_has_no_weight_may_come_again_after_fit(rows):
    model = wm.LogisticRegression(class_weight={0: 0, 2: 3})
    X, y, weights = data_for(model, rows)
    found = learnt(model, X, y, weights, in_order("as given", y, 2), first="fit")
    assert found.classes_.tolist() == [1, 2]
    assert_allclose(found.predict_proba(X), model.fit(X, y, weights).predict_proba(X), atol=0.02)


def test_a_rare_class_keeps_its_balanced_weight(monkeypatch):
    monkeypatch.setattr(history, "_FEWEST_ROWS", 1000)
    model = wm.LogisticRegression(class_weight="balanced")
    X, y, weights = data_for(model, 20_000, classes=200)
    found = learnt(model, X, y == 199, weights, in_order("as given", y, 10))
    whole = clone(model).fit(X, y == 199, weights)
    assert_allclose(found.class_weight_, whole.class_weight_)
    assert_allclose(found.predict_proba(X), whole.predict_proba(X), atol=0.05)


@pytest.mark.parametrize("model", EVERY, ids=repr)
def test_a_pickle_goes_on_and_a_model_file_refuses(model, tmp_path):
    X, y, weights = data_for(model, 120)
    half = learnt(model, X, y, weights, [np.arange(60)])
    wm.save(half, tmp_path / "model.wm")
    pickled, loaded = pickle.loads(pickle.dumps(half)), wm.load(tmp_path / "model.wm")
    with pytest.raises(ValueError, match=r"cannot go on learning.*model file keeps none"):
        loaded.partial_fit(X[60:], y[60:])
    assert_array_equal(scores(loaded, X), scores(half, X))
    for each in half, pickled:
        each.partial_fit(X[60:], y[60:])
    assert_array_equal(scores(pickled, X), scores(half, X))


@pytest.mark.parametrize("model", EVERY, ids=repr)
def test_fit_starts_afresh_and_its_pickle_holds_no_rows(model):
    X, y, weights = data_for(model, 3000)
    fitted = learnt(model, -X, y, weights, [np.arange(60)]).fit(X, y)
    assert_array_equal(scores(fitted, X), scores(clone(model).fit(X, y), X))
    assert len(pickle.dumps(fitted)) < 5000
    with pytest.raises(ValueError, match="pickle made straight after fit"):
        pickle.loads(pickle.dumps(fitted)).partial_fit(X, y)
    twice = copy.deepcopy(fitted).partial_fit(X, y).certificate_.primal
    assert_allclose(twice, clone(model).fit(X, y, 2).certificate_.primal, 1e-3)


@pytest.mark.parametrize("model", [SQUARES[0], OTHERS[0], LOW_RANK[1]], ids=repr)
def test_a_bad_batch_is_located_and_changes_nothing(model):
    X, y, _ = data_for(model, 120)
    X, options = pd.DataFrame(X, columns=list("abcd")), {}
    if is_classifier(model):
        options["classes"] = [0, 1, 2]
    found = clone(model).partial_fit(X[:60], y[:60], **options)
    holed = X[60:].copy()
    holed.iloc[2, 1] = np.nan
    for rows, targets, message in [
        (holed, y[60:], r"NaN at row 2, column 1 \('b'\)"),
        (X[60:], np.where(np.arange(60) == 7, np.nan, y[60:]), "y contains NaN at row 7"),
        (X[list("bacd")], y, "same order"),
        (X, y[1:], "inconsistent numbers"),
    ]:
        with pytest.raises(ValueError, match=message):
            found.partial_fit(rows, targets)
    found.partial_fit(X[60:], y[60:])
    assert_allclose(scores(found, X), scores(clone(model).fit(X, y), X), atol=2e-3)


def test_the_classes_and_targets_may_not_change():
    X, y, _ = data_for(JOINT, 60)
    with pytest.raises(ValueError, match="classes must be passed on the first call"):
        wm.LinearSVC().partial_fit(X, y)
    with pytest.raises(ValueError, match="at least 2 classes"):
        wm.LinearSVC().partial_fit(X, 0 * y, [0])
    for model in wm.LinearSVC().partial_fit(X, y, [0, 1, 2]), wm.LinearSVC().fit(X, y):
        with pytest.raises(ValueError, match="is not the same as on the last call"):
            model.partial_fit(X, y, [0, 1, 2, 3])
        with pytest.raises(ValueError, match="label '0', which is not among"):
            model.partial_fit(X, y.astype(str))
    with pytest.raises(ValueError, match="2 targets, but the earlier rows had 1"):
        wm.Ridge().partial_fit(X, y).partial_fit(X, np.c_[y, y])


@pytest.mark.parametrize("model", [SQUARES[1], OTHERS[2], LOW_RANK[0]], ids=repr)
@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_a_buffer_may_be_filled_again_and_parameters_changed(model, first):
    X, y, weights = data_for(model, 120)
    buffers = X[:60].copy(), y[:60].copy(), weights[:60].copy()
    found = learnt(model, *buffers, [slice(None)], first=first)
    for buffer, values in zip(buffers, (X, y, weights), strict=True):
        buffer[:] = values[60:]
    found.set_params(**{"alpha" if model is SQUARES[1] else "C": 20})
    found.partial_fit(sp.csr_array(buffers[0]), buffers[1], sample_weight=buffers[2])
    assert_allclose(scores(found, X), scores(clone(found).fit(X, y, weights), X), atol=2e-3)


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    ("name", "options", "classes"),
    [
        ("Lasso", {"alpha": 0.02, "tol": 1e-13}, 0),
        ("ElasticNet", {"alpha": 0.02, "tol": 1e-13, "positive": True}, 0),
        ("RidgeClassifier", {"class_weight": {0: 5}}, 2),
        ("RidgeClassifier", {"fit_intercept": False}, 4),
    ],
)
def test_the_lasso_and_the_ridge_classifier_are_exact(name, options, classes, form, first):
    model = getattr(wm, name)(**options)
    X, y, weights = data_for(model, 60_000, 6, classes or 3)
    batches = [np.arange(55_000), *np.array_split(55_000 + np.argsort(y[55_000:]), 3)]
    found = learnt(model, form(X), y, weights, batches, first=first)
    theirs = getattr(linear_model, name)(**options).fit(X, y, weights)
    assert_allclose(found.coef_, theirs.coef_, atol=1e-7)
    assert_allclose(found.intercept_, theirs.intercept_, atol=1e-7)
    assert found.certificate_.converged


def test_a_ridge_classifier_cannot_weigh_its_earlier_rows_anew():
    X, y, _ = data_for(JOINT, 60)
    for model in wm.RidgeClassifier(class_weight="balanced"), wm.RidgeClassifier().fit(X, y):
        model.class_weight = model.class_weight or {0: 2}
        with pytest.raises(ValueError, match="same class_weight in every call"):
            model.partial_fit(X, y, [0, 1, 2])


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_large_fit_that_needed_qr_keeps_its_digits(fit_intercept):
    X = np.linspace(1990, 2020, 20_000)[:, None] ** np.arange(int(fit_intercept), 4)
    y, model = np.sin(X[:, -3] / 5), wm.LinearRegression(fit_intercept=fit_intercept)
    found = learnt(model, X, y, np.ones(len(y)), np.split(np.arange(len(y)), 2), first="fit")
    assert_allclose(
        found.predict(X), np.polynomial.Polynomial.fit(X[:, -3], y, 3)(X[:, -3]), 0, 1e-5
    )


@pytest.mark.parametrize("model", [wm.LogisticRegression(l1_ratio=1), wm.Lasso(0.003)], ids=repr)
@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_text_under_an_l1_penalty_is_sampled_and_not_merged(model, first, monkeypatch):
    """A few means would be fitted by as few words."""
    monkeypatch.setattr(history, "MOST_ENTRIES", 100_000)
    monkeypatch.setattr(history, "_FIT_ENTRIES", (20_000, 20_000))
    (X, y), weights = documents(3000), np.ones(3000)
    found = learnt(model, X, y, weights, np.split(np.arange(3000), [2900]), first=first)
    whole = clone(model).fit(X, y)
    assert found.certificate_.reason == "approximate"
    assert found.score(X, y) > whole.score(X, y) - 0.05


def test_a_sample_does_not_fall_into_step_with_the_rows():
    hours = np.eye(24)[np.arange(48_000) % 24]
    y = hours @ np.arange(24) + np.random.default_rng(0).laplace(size=len(hours))
    model = wm.LinearSVR().fit(hours + 1, y).partial_fit(hours[:24] + 1, y[:24])
    assert model.certificate_.reason == "approximate"
    assert_allclose(model.predict(hours[:24] + 1), np.arange(24), atol=0.2)


@pytest.mark.parametrize("model", EVERY, ids=repr)
@pytest.mark.parametrize("rows", [100, 40_000])
def test_a_record_does_not_keep_the_callers_arrays_alive(model, rows):
    X, y, weights = (each.copy() for each in data_for(model, rows, classes=2))
    fitted, watches = (
        clone(model).set_params(tol=1e-3).fit(X, y, weights),
        [*map(weakref.ref, (X, y, weights))],
    )
    del X, y, weights
    gc.collect()
    assert fitted._history is not None
    assert [watch() for watch in watches] == [None] * 3


@pytest.mark.parametrize("name", ["logistic", "linear-svm", "linear", "sparse"])
def test_the_fits_of_a_table_keep_no_record(name, monkeypatch):
    monkeypatch.setattr(incremental, "record_of", None)
    X, y, _ = data_for(wm.Ridge() if name == "linear" else JOINT, 150)
    model = wm.fit(pd.DataFrame(X, columns=list("abcd")).assign(y=y), target="y", model=name)
    assert unwrap(model, "").estimator._history is None


def test_an_approximate_certificate_is_saved(tmp_path):
    model = wm.LogisticRegression().partial_fit([[0.0], [1.0]], [0, 1], [0, 1, 2])
    wm.save(model, tmp_path / "model.wm")
    assert wm.load(tmp_path / "model.wm").certificate_ == model.certificate_
