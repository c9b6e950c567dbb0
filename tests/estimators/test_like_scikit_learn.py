import inspect
import pickle

import joblib
import numpy as np
import oracles
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from samples import NAMES, make, rows_and_targets, scores
from sklearn import svm
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import widemargin as wm

# One check weighs its classes so that no nu above 0.35 is feasible.
ESTIMATORS = [wm.SVC(), wm.NuSVC(nu=0.35), wm.SVR(), wm.NuSVR(), wm.OneClassSVM()]
ESTIMATORS += [wm.SVC(probability=True), wm.NuSVC(nu=0.35, probability=True)]
ESTIMATORS += [wm.TunedSVC(), wm.TunedSVR(), wm.TunedSVC(param_grid={"C": [1, 10]}, cv=3)]
ESTIMATORS += [wm.NystroemSVC(), wm.NystroemSVR()]


def contradicted(model):
    """The most probable class need not have the best raw score. Here that shows in 1 row of 300."""
    if isinstance(model, wm.NuSVC) and model.probability:
        return {"check_classifiers_train": "predict follows predict_proba, not decision_function"}
    return {}


@pytest.mark.filterwarnings("ignore:With these class weights", "ignore:Too few rows to cross")
@pytest.mark.filterwarnings("ignore:cv has . folds")
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=contradicted)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", NAMES)
def test_parameters_and_defaults(name):
    theirs = {k: p.default for k, p in inspect.signature(getattr(svm, name)).parameters.items()}
    if "probability" in theirs:
        theirs["probability"] = False
    assert make(name).get_params() == theirs | {
        "n_jobs": None,
        "time_limit": None,
        "warm_start": False,
        "device": "cpu",
    }


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(("name", "classes"), [(n, 2) for n in NAMES] + [("SVC", 4), ("NuSVC", 3)])
def test_fitted_attributes_have_the_same_shapes_signs_and_values(name, classes, kernel, layout):
    X, y = rows_and_targets(name, 60, 8, classes=classes)
    X = layout(X + 1)
    ours = make(name, kernel=kernel).fit(X, y)
    theirs = getattr(svm, name)(kernel=kernel, tol=1e-9).fit(X, y)
    names = "support_ support_vectors_ n_support_ dual_coef_ intercept_ shape_fit_ fit_status_"
    for attribute in [*names.split(), "coef_", "classes_", "class_weight_", "offset_"]:
        assert hasattr(ours, attribute) == hasattr(theirs, attribute), attribute
        if hasattr(ours, attribute):
            mine, other = getattr(ours, attribute), getattr(theirs, attribute)
            assert sp.issparse(mine) == sp.issparse(other), attribute
            assert_allclose(oracles.dense(mine), oracles.dense(other), atol=2e-4, strict=True)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)
    assert_allclose(scores(ours, X), scores(theirs, X), atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"break_ties": True}, {"decision_function_shape": "ovo"}])
def test_votes_and_scores_for_many_classes(options):
    rng = np.random.default_rng(0)
    X, y, T = rng.normal(size=(80, 2)), rng.choice(list("abcde"), 80), rng.normal(size=(500, 2))
    ours, theirs = wm.SVC(**options).fit(X, y), svm.SVC(tol=1e-9, **options).fit(X, y)
    assert_allclose(ours.decision_function(T), theirs.decision_function(T), atol=1e-4)
    assert_array_equal(ours.predict(T), theirs.predict(T))


def test_a_parallel_search_over_a_pipeline():
    X, y = rows_and_targets("SVC", 150)
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), model), {"svc__C": [0.1, 10]}, n_jobs=-1)
        .fit(X, y)
        .cv_results_["mean_test_score"]
        for model in (wm.SVC(), svm.SVC(tol=1e-8))
    )
    assert_allclose(ours, theirs)


@pytest.mark.parametrize("name", NAMES)
def test_pickle_and_joblib(name, tmp_path):
    X, y = rows_and_targets(name)
    model = make(name).fit(X, y)
    joblib.dump(model, tmp_path / "model")
    for copy in pickle.loads(pickle.dumps(model)), joblib.load(tmp_path / "model", mmap_mode="r"):
        assert_array_equal(scores(copy, X), scores(model, X))
        assert copy.certificate_ == model.certificate_


def test_frames_keep_their_column_names():
    X, y = rows_and_targets("SVC")
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = wm.SVC().fit(frame, pd.Series(y).map({0: "no", 1: "yes"}))
    assert set(model.predict(frame)) == {"no", "yes"}
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[list("dcba")])
    assert not hasattr(model.fit(X, y), "feature_names_in_")
