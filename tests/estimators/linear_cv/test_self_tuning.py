"""The models that choose their penalty, against scikit-learn's; and what all the new ones share."""

import inspect

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from samples import make, needs_new_scikit_learn, rows_and_targets, scores
from sklearn import linear_model
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut, ShuffleSplit, TimeSeriesSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

import widemargin as wm
from widemargin.estimators.linear_cv import base

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:sklearn")

TUNED = ["LassoCV", "ElasticNetCV", "RidgeCV", "LogisticRegressionCV"]
NAMES = ["Lasso", "ElasticNet", "RidgeClassifier", *TUNED]
QUICK = {"LassoCV": {"alphas": 5}, "ElasticNetCV": {"alphas": 5}, "LogisticRegressionCV": {"Cs": 3}}
QUICK |= {"Lasso": {"alpha": 0.01}, "ElasticNet": {"alpha": 0.01}}
EXACT = {"tol": 1e-12, "max_iter": 10**6}


def quick(name, **parameters):
    return make(name, **QUICK.get(name, {}) | parameters)


def data(name, *shape, **options):
    X, y = rows_and_targets("SVC" if is_classifier(make(name)) else "SVR", *shape, **options)
    return X, y, np.random.default_rng(1).uniform(0.5, 2, len(y))


def assert_same(ours, theirs, *names, **options):
    for name in names:
        own, other = getattr(ours, name), getattr(theirs, name)
        if isinstance(other, dict):
            assert list(own) == list(other)
            own, other = [*own.values()], [*other.values()]
        assert np.shape(own) == np.shape(other), name
        assert_allclose(np.array(own, float), np.array(other, float), err_msg=name, **options)


@parametrize_with_checks([*map(quick, NAMES[:3]), wm.RidgeCV(), *(quick(n, cv=2) for n in TUNED)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", NAMES)
@needs_new_scikit_learn
def test_parameters_and_defaults(name):
    theirs = inspect.signature(getattr(linear_model, name)).parameters
    ours = make(name).get_params()
    assert {key: ours[key] for key in theirs} == {key: p.default for key, p in theirs.items()}


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("shape", [(90, 6), (40, 60)])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LassoCV", {"alphas": 12, "eps": 0.02}),
        ("LassoCV", {"alphas": [0.1, 1, 0.02], "cv": TimeSeriesSplit(3), "fit_intercept": False}),
        ("ElasticNetCV", {"alphas": 6, "eps": 0.02, "l1_ratio": [0.2, 1], "positive": True}),
    ],
)
@needs_new_scikit_learn
def test_the_lasso_chooses_as_scikit_learn_does(name, options, shape, form):
    X, y, weights = data(name, *shape, density=0.5)
    ours = make(name, **options).fit(form(X), y, weights)
    theirs = getattr(linear_model, name)(**options, **EXACT).fit(X, y, weights)
    assert_same(ours, theirs, "alphas_", "alpha_", "mse_path_", "coef_", "intercept_", atol=1e-7)
    assert getattr(ours, "l1_ratio_", None) == getattr(theirs, "l1_ratio_", None)
    assert ours.certificate_.converged


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("shape", [(60, 5), (25, 24), (25, 70)])
@pytest.mark.parametrize("targets", [0, 1, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"store_cv_results": True},
        {"store_cv_results": True, "alpha_per_target": True, "fit_intercept": False},
        {"store_cv_results": True, "scoring": "neg_mean_absolute_error"},
        {"cv": ShuffleSplit(3, test_size=0.3, random_state=0)},
    ],
    ids=",".join,
)
@needs_new_scikit_learn
def test_the_ridge_chooses_as_scikit_learn_does(options, targets, shape, form):
    X, y, weights = data("RidgeCV", *shape, density=0.4)
    y = np.c_[y, 9 + X[:, 0], y**2][:, :targets] if targets else y
    ours = wm.RidgeCV([10, 0.01, 1, 100], **options).fit(form(X), y, weights)
    theirs = linear_model.RidgeCV([10, 0.01, 1, 100], **options).fit(X, y, weights)
    names = ["alpha_", "coef_", "intercept_"] + ["cv_results_"] * ("cv" not in options)
    assert_same(ours, theirs, *names, atol=1e-7)
    assert_allclose(ours.best_score_, theirs.best_score_, rtol=1e-6)


@pytest.mark.parametrize("shape", [(30, 4), (12, 40)])
def test_a_row_left_out_is_predicted_by_a_fit_without_it(shape):
    X, y, weights = data("RidgeCV", *shape)
    X[:, 0], X[:, 1], weights[3] = 1.7e9 + np.round(100 * X[:, 0]), X[:, 2], 0
    model = wm.RidgeCV([0.5], scoring="r2", store_cv_results=True).fit(X, y, weights)
    for row in 0, 5, 11:
        others = wm.Ridge(0.5).fit(X, y, weights * (np.arange(len(y)) != row))
        assert_allclose(model.cv_results_[row], others.predict(X[[row]]), atol=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"l1_ratios": [0], "scoring": "neg_log_loss", "refit": False},
        {"class_weight": "balanced", "use_legacy_attributes": False, "fit_intercept": False},
        {"l1_ratios": [0.3, 1], "solver": "saga", "scoring": "neg_log_loss"},
        {"l1_ratios": [0.3, 1], "solver": "saga", "use_legacy_attributes": False},
    ],
    ids=",".join,
)
@needs_new_scikit_learn
def test_logistic_regression_chooses_as_scikit_learn_does(options, classes):
    X, y, weights = data("LogisticRegressionCV", 90, 4, classes=classes, density=0.6)
    y = np.array(["b", "c", "a"])[y]
    options = {"Cs": [2, 0.3, 1], "cv": 3, "solver": "newton-cg", "random_state": 0} | options
    ours = wm.LogisticRegressionCV(**options).fit(sp.csr_array(X), y, weights)
    theirs = linear_model.LogisticRegressionCV(**options, tol=1e-10, max_iter=10**5)
    theirs.fit(X, y, weights)
    names = "Cs_", "C_", "l1_ratio_", "l1_ratios_", "scores_", "coefs_paths_", "coef_", "intercept_"
    assert_same(ours, theirs, *names, atol=1e-5)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
    assert_allclose(ours.score(X, y), theirs.score(X, y), atol=1e-5)


@pytest.mark.parametrize("name", TUNED)
def test_groups_stay_whole(name):
    X, y, _ = data(name, 100)
    groups = np.arange(100) // 10
    for cv in LeaveOneGroupOut(), GroupKFold(3):
        given, listed = quick(name, cv=cv), quick(name, cv=list(cv.split(X, y, groups)))
        given.fit(X, y, groups=groups), listed.fit(X, y)
        record = next(n for n in ("mse_path_", "scores_", "best_score_") if hasattr(given, n))
        assert_same(given, listed, record, "coef_")
    with pytest.raises(ValueError, match="groups"):
        quick(name, cv=GroupKFold(3)).fit(X, y)


def test_the_default_folds_are_as_many_as_the_rows_allow():
    X, y, _ = data("LogisticRegressionCV", 9, classes=3)
    assert wm.LogisticRegressionCV(Cs=2).fit(X, y).scores_[0].shape == (3, 2)
    assert wm.LassoCV(alphas=3).fit(X, y, groups=np.arange(9) % 4).mse_path_.shape == (3, 4)


def test_groups_replace_the_default_folds():
    """Each group is one row many times over, so that any other split would reward memorising."""
    rng = np.random.default_rng(0)
    groups = rng.permutation(300) % 30
    X, y = rng.normal(size=(30, 40))[groups], rng.normal(size=30)[groups]
    assert wm.RidgeCV([0.01, 1e4]).fit(X, y).alpha_ == 0.01
    assert wm.RidgeCV([0.01, 1e4]).fit(X, y, groups=groups).alpha_ == 1e4
    assert wm.LassoCV(alphas=[0.001, 1]).fit(X, y, groups=groups).alpha_ == 1


@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
def test_a_fold_may_lack_a_class(scoring):
    X, y, _ = data("LogisticRegressionCV", 90, classes=3)
    groups = np.where(y == 2, 0, np.arange(90) % 3)
    model = wm.LogisticRegressionCV(Cs=[1], cv=LeaveOneGroupOut(), scoring=scoring)
    found = model.fit(X, y, groups=groups).scores_[0][:, 0]
    assert np.isfinite(found).all()
    if scoring is None:
        alone = wm.LogisticRegression().fit(X[groups > 0], y[groups > 0])
        assert found[0] == alone.score(X[groups == 0], y[groups == 0])


@pytest.mark.parametrize("name", TUNED)
def test_threads_and_frames_give_the_same_model(name, monkeypatch):
    X, y, _ = data(name)
    model = quick(name, cv=4, n_jobs=1).fit(X, y)
    expected, frame = model.coef_, pd.DataFrame(X, columns=list("abcd"))
    monkeypatch.setattr(base, "_WORTH_THREADS", 0)
    assert_array_equal(model.set_params(n_jobs=2).fit(frame, y).coef_, expected)
    assert model.feature_names_in_.tolist() == list("abcd")
    assert "Chosen" in model._repr_html_()
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_folds_that_stop_short_are_told_of():
    X, y, _ = data("LassoCV", 100, 400)
    with pytest.warns(ConvergenceWarning) as caught:
        wm.LassoCV(alphas=[0.001], max_iter=1).fit(X, y)
    assert "5 of the 5 fits in the folds of LassoCV" in str(caught[0].message)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (wm.Lasso(-1), "The 'alpha' parameter"),
        (wm.ElasticNet(l1_ratio=1.5), "The 'l1_ratio' parameter"),
        (wm.LassoCV(alphas=[]), "The 'alphas' parameter"),
        (wm.LassoCV(alphas=0.1), "a whole number above 0, or a list"),
        (wm.ElasticNetCV(l1_ratio=[0, 1]), "no automatic grid"),
        (wm.RidgeCV([0, 1]), "must be above 0"),
        (wm.RidgeCV(cv=3, store_cv_results=True), "incompatible"),
        (wm.LogisticRegressionCV(Cs=[0]), "The 'Cs' parameter"),
        (wm.LogisticRegressionCV(scoring="best"), "best"),
        (wm.LogisticRegressionCV(penalty="elasticnet"), "l1_ratios must be specified"),
    ],
)
def test_bad_parameters_are_refused_by_name(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*data("RidgeClassifier"))


@pytest.mark.parametrize("name", NAMES)
def test_bad_rows_are_located_and_leave_the_last_model(name):
    X, y, _ = data(name)
    model = quick(name).fit(X, y)
    X[47, 1] = np.nan
    with pytest.raises(ValueError, match="NaN at row 47, column 1"):
        model.fit(X[:, :3], y)
    assert model.n_features_in_ == 4


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", NAMES)
def test_it_is_saved_explained_exported_and_reported(name, classes, tmp_path):
    X, y, _ = data(name, classes=classes)
    model = quick(name, **{"cv": GroupKFold(3)} if name in TUNED else {})
    model.fit(X, y, **{"groups": np.arange(60) % 6} if name in TUNED else {})
    wm.save(model, tmp_path / "m.wm")
    loaded = wm.load(tmp_path / "m.wm")
    assert (type(loaded), loaded.certificate_) == (type(model), model.certificate_)
    numbers = [key for key in vars(model) if key.endswith("_") and key != "certificate_"]
    assert_same(loaded, model, *numbers, rtol=0)
    assert_array_equal(scores(loaded, X), scores(model, X))

    wm.export(model, tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    answers = session.run(None, {session.get_inputs()[0].name: X.astype(np.float32)})[0]
    assert_allclose(answers.ravel(), model.predict(X), atol=1e-5)

    if classes == 2:
        found = wm.explain(model, X[:5], background=X)
        assert_allclose(found.values, (X[:5] - X.mean(axis=0)) * model.coef_, atol=1e-12)
    else:
        wm.report(model, tmp_path / "m.html", X=X, y=y)
        assert name in (tmp_path / "m.html").read_text("utf-8")


@pytest.mark.parametrize(
    "model", [wm.Lasso(0.01), wm.RidgeCV(range(1, 9), alpha_per_target=True, store_cv_results=True)]
)
def test_several_targets_are_saved_explained_and_exported(model, tmp_path):
    X, y, _ = data("Lasso")
    expected = model.fit(X, np.c_[y, X[:, 0] ** 2]).predict(X)
    wm.save(model, tmp_path / "m.wm")
    loaded = wm.load(tmp_path / "m.wm")
    assert_array_equal(loaded.predict(X), expected)
    assert not hasattr(loaded, "cv_results_")  # which tells of single rows
    wm.export(model, tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    answers = session.run(None, {session.get_inputs()[0].name: X.astype(np.float32)})[0]
    assert_allclose(answers, expected, atol=1e-5)
    totals = wm.explain(model, X[:5], background=X).values.sum(axis=1)
    assert_allclose(totals, expected[:5] - expected.mean(axis=0), atol=1e-12)
