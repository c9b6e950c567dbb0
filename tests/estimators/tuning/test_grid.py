"""A search on a grid, against GridSearchCV around scikit-learn's own SVMs."""

import signal
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from samples import make, rows_and_targets
from sklearn import model_selection as selection
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.metrics import check_scoring, f1_score, make_scorer

import widemargin as wm
from widemargin.backends.cpu import cache
from widemargin.estimators.tuning import machines
from widemargin.solvers.dual import path

GRID = {"C": [10, 0.5, 3], "gamma": [0.05, 0.4]}
MIXED = [
    {"kernel": ["linear"], "C": [0.3, 2]},
    {"kernel": ["poly"], "degree": [2, 3], "coef0": [1.0]},
    {"gamma": ["scale", "auto", 0.1], "C": [1, 5]},
]


def compare(name, X, y, grid=GRID, *, atol=2e-5, fit=None, model=None, **options):
    fit, model = fit or {}, {"tol": 1e-7} | (model or {})
    ours = make(f"Tuned{name}", param_grid=grid, **options, **model).fit(X, y, **fit)
    theirs = selection.GridSearchCV(getattr(svm, name)(**model), grid, **options).fit(X, y, **fit)
    assert list(ours.cv_results_) == [key for key in theirs.cv_results_ if "_time" not in key]
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key, column in ours.cv_results_.items():
        if key.startswith(("split", "mean", "std")):
            assert_allclose(column, theirs.cv_results_[key], atol=atol, err_msg=key)
        elif key.startswith("param_"):
            assert column.tolist() == theirs.cv_results_[key].tolist()
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=atol)
    return ours, theirs


@pytest.mark.parametrize("grid", [GRID, MIXED], ids=["dict", "list"])
@pytest.mark.parametrize(("name", "classes"), [("SVC", 2), ("SVC", 4), ("SVR", 0)])
def test_scores_ranks_and_choice(name, classes, grid):
    X, y = rows_and_targets(name, 160, classes=classes)
    X, y = np.vstack([X, X[:30]]), np.append(y, y[:30])  # copies fall on both sides of a fold
    cv = selection.KFold(5) if name == "SVR" else selection.StratifiedKFold(5)
    ours, theirs = compare(name, X, y, grid, cv=cv)
    assert (ours.best_params_, ours.best_index_) == (theirs.best_params_, theirs.best_index_)
    assert_array_equal(ours.cv_results_["rank_test_score"], theirs.cv_results_["rank_test_score"])
    alone = make(name, tol=1e-7, **ours.best_params_).fit(X, y)
    assert_array_equal(ours.dual_coef_, alone.dual_coef_)
    assert ours.best_estimator_.get_params() == alone.get_params()


@pytest.mark.parametrize("name", ["SVC", "SVR"])
@pytest.mark.parametrize(
    "cv",
    [
        selection.GroupKFold(3),
        selection.TimeSeriesSplit(3, gap=5),
        selection.ShuffleSplit(12, random_state=0),
        [(np.arange(60).repeat(2), np.arange(50, 90))],
    ],
    ids=["groups", "time", "shuffle", "bootstrap"],
)
def test_any_splitter(name, cv):
    X, y = rows_and_targets(name, 120, classes=3)
    groups = {"groups": np.arange(120) % 7} if isinstance(cv, selection.GroupKFold) else {}
    compare(name, X, y, cv=cv, fit=groups)


@pytest.mark.filterwarnings("ignore:cv has 5 folds", "ignore:The least populated")
def test_a_fold_that_lacks_a_class():
    X, y = rows_and_targets("SVC", 100, classes=3)
    y[7] = 3
    compare("SVC", X, y)


def small_models(model, X, y):
    return model.score(X * 1.1, y) - len(model.support_) / 1000


@pytest.mark.parametrize(
    ("name", "classes", "scoring"),
    [
        ("SVC", 2, "roc_auc"),
        ("SVC", 2, make_scorer(f1_score, pos_label="a")),
        ("SVC", 3, "balanced_accuracy"),
        ("SVC", 3, small_models),
        ("SVC", 3, lambda model, X, y: model.decision_function(X)[:, 0].mean()),
        ("SVR", 0, "neg_mean_absolute_error"),
    ],
)
def test_any_scorer_on_a_frame(name, classes, scoring):
    X, y = rows_and_targets(name, 120, classes=classes)
    y = np.array([*"abc"])[y] if classes else y
    ours, _ = compare(name, pd.DataFrame(X, columns=[*"pqrs"]), y, scoring=scoring, cv=3)
    assert ours.feature_names_in_.tolist() == [*"pqrs"]


@pytest.mark.parametrize(("name", "scoring"), [("SVC", None), ("SVC", "f1_macro"), ("SVR", None)])
def test_weights_count_in_fits_and_scores(name, scoring):
    X, y = rows_and_targets(name, 120, classes=3)
    weights = np.random.default_rng(0).uniform(0.2, 3, 120)
    ours = make(f"Tuned{name}", param_grid=GRID, cv=3, scoring=scoring, tol=1e-7).fit(X, y, weights)
    scorer = check_scoring(getattr(svm, name)(), scoring)
    for k, (a, b) in enumerate(selection.check_cv(3, y, classifier=name == "SVC").split(X, y)):
        fits = (getattr(svm, name)(tol=1e-7, **p) for p in ours.cv_results_["params"])
        truth = [
            scorer(fit.fit(X[a], y[a], weights[a]), X[b], y[b], sample_weight=weights[b])
            for fit in fits
        ]
        assert_allclose(ours.cv_results_[f"split{k}_test_score"], truth, atol=2e-5)


def test_class_weights_and_other_parameters_in_the_grid():
    X, y = rows_and_targets("SVC", 150, classes=5)
    grid = {"class_weight": [None, "balanced", {0: 4}], "break_ties": [False, True], "C": [2]}
    compare("SVC", X, np.minimum(y, 2), grid)


def test_kernels_that_the_caller_supplies():
    X, y = rows_and_targets("SVC", 90, classes=3)
    compare("SVC", (X @ X.T + 1) ** 2, y, {"C": [0.1, 1]}, model={"kernel": "precomputed"})
    compare("SVC", X, y, {"kernel": [lambda a, b: a @ b.T, "rbf"]})


@pytest.mark.parametrize(("name", "classes"), [("SVC", 2), ("SVC", 3), ("SVR", 0)])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_large_problems_give_the_same_answer_in_any_memory(monkeypatch, name, classes, layout):
    monkeypatch.setattr(path, "WHOLE", 200)
    monkeypatch.setattr(cache, "_LEAST_LAZY_BYTES", 0)
    X, y = rows_and_targets(name, 700, 200, classes=classes, density=0.3)
    grid, options = {"C": [0.5, 4], "gamma": [0.003, 0.01]}, {"tol": 1e-3}
    ours, _ = compare(name, X, y, grid, cv=3, atol=5e-3, model=options)
    for size in 1.6, 0.3:  # part of the matrix, and none of it
        tiled = make(f"Tuned{name}", param_grid=grid, cv=3, cache_size=size).fit(layout(X), y)
        scores = (each.cv_results_["mean_test_score"] for each in (tiled, ours))
        assert_allclose(*scores, atol=1e-4)


def test_memory_stays_within_the_budget():
    X, y = rows_and_targets("SVC", 4000, 80, classes=8)  # its matrix takes 64 MB
    model = wm.TunedSVC(param_grid={"C": [1], "gamma": [0.01]}, cv=2, cache_size=10, n_jobs=1)
    model.fit(X[:900], y[:900])  # compiles
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 45 << 20


def test_a_linear_kernel_on_unscaled_columns_goes_to_the_linear_engine(monkeypatch):
    X, y = rows_and_targets("SVC", 900, 6)
    X, calls, solve = X * np.geomspace(1, 1e4, 6), [], path.solve_by_fastest
    monkeypatch.setattr(path, "_LINEAR_STEPS_PER_ROW", 0)
    monkeypatch.setattr(path, "solve_by_fastest", lambda *a: calls.append(1) or solve(*a))
    ours = wm.TunedSVC(param_grid={"C": [0.1, 1]}, kernel="linear", cv=2).fit(X, y)
    certified = selection.cross_val_score(wm.SVC(kernel="linear"), X, y, cv=2)
    assert calls
    assert ours.cv_results_["mean_test_score"][1] == pytest.approx(certified.mean(), abs=3e-3)


def test_huge_C_is_solved_in_float64():
    X, y = rows_and_targets("SVR", 900, 2)
    options = {"C": 1e6, "gamma": 1e-5}
    ours = wm.TunedSVR(param_grid={"C": [1.0, 1e3, 1e6]}, gamma=1e-5, cv=2).fit(X, y)
    certified = selection.cross_val_score(wm.SVR(**options), X, y, cv=2)
    assert ours.cv_results_["mean_test_score"][2] == pytest.approx(certified.mean(), abs=3e-4)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("SVC", {"param_grid": {"svc__gama": [1]}}, "'svc__gama'.*Did you mean 'gamma'"),
        ("SVC", {"param_grid": {"epsilon": [1]}}, "'epsilon', which SVC does not have"),
        ("SVC", {"param_grid": {"C": [1, -1]}}, "'C' parameter.*-1"),
        ("SVC", {"param_grid": []}, "empty"),
        ("SVC", {"scoring": "f1"}, "'f1' does not suit.*3 classes"),
        ("SVC", {"scoring": "neg_log_loss"}, "Set probability=True"),
        ("SVC", {"scoring": "acuracy"}, "not a valid scoring"),
        ("SVC", {"scoring": ["f1"]}, "one score"),
        ("SVR", {"scoring": "accuracy"}, "does not suit.*regression"),
        ("SVC", {"cv": 30}, "30 folds, but class 0 has only 20 rows"),
        ("SVC", {"cv": 1}, "'cv' parameter"),
        ("SVC", {"cv": [([0], [1])]}, "Fold 0 of cv has only class"),
        ("SVR", {"cv": [([0, 1], [99])]}, "Fold 0 of cv must name"),
        ("SVC", {"class_weight": {"x": 2}}, "class_weight names 'x'"),
        ("SVR", {"kernel": "precomputed"}, "square"),
    ],
)
def test_bad_input_is_refused_before_any_work(monkeypatch, name, options, message):
    X, y = rows_and_targets(name, classes=3)
    model = make(f"Tuned{name}").fit(X, y)
    before = model.predict(X)
    monkeypatch.delattr(machines, "follow")
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(X, y)
    assert_array_equal(model.predict(X), before)


def test_a_class_with_fewer_rows_than_folds_is_named():
    X, y = rows_and_targets("SVC")
    y[:2] = 7
    with pytest.warns(UserWarning, match="5 folds, but class 7 has only 2 rows"):
        wm.TunedSVC(param_grid=GRID).fit(X, y)


def test_nan_never_wins():
    X, y = rows_and_targets("SVC")
    model = wm.TunedSVC(param_grid={"C": [1, 2, 3]})
    with pytest.warns(FitFailedWarning, match="1 of 3"):
        model.set_params(scoring=lambda m, X, y: np.nan if m.C == 1 else -m.C).fit(X, y)
    assert model.best_params_ == {"C": 2}
    assert model.cv_results_["rank_test_score"].tolist() == [3, 1, 2]
    with pytest.raises(ValueError, match="None of the 3 candidates"):
        model.set_params(scoring=lambda m, X, y: np.nan).fit(X, y)


def test_candidates_that_fail_or_stop_short_are_reported():
    X, y = rows_and_targets("SVC")
    with pytest.warns(FitFailedWarning, match="kernel's values reach"):
        model = wm.TunedSVC(param_grid={"degree": [900, 1]}, kernel="poly").fit(X, y)
    assert model.best_params_ == {"degree": 1}
    with pytest.warns(ConvergenceWarning, match="1 of 2 candidates did not converge"):
        wm.TunedSVC(param_grid={"max_iter": [-1, 1]}).fit(X, y)


def test_ctrl_c_ends_the_search_and_its_threads(monkeypatch):
    X, y = rows_and_targets("SVC", 3000)
    calls, follow, threads = [], machines.follow, threading.active_count()

    def interrupting(*arguments):
        calls.append(1)
        if threading.current_thread() is threading.main_thread():
            signal.raise_signal(signal.SIGINT)
        return follow(*arguments)

    monkeypatch.setattr(machines, "follow", interrupting)
    model = wm.TunedSVC(param_grid={"gamma": np.geomspace(0.01, 1, 30)}, n_jobs=2)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert len(calls) < 30
    assert threading.active_count() == threads
    assert not hasattr(model, "best_params_")


def test_a_fold_that_lacks_a_class_does_not_spoil_the_probabilities():
    X, y = rows_and_targets("SVC", 1400, classes=3)
    groups = np.where(y[:400] == 2, 0, np.arange(400) % 5)
    tuned = wm.TunedSVC(param_grid={"C": [1]}, cv=selection.GroupKFold(5), probability=True)
    with pytest.warns(UserWarning, match="come from random folds"):
        tuned.fit(X[:400], y[:400], groups=groups)
    plain = wm.SVC(probability=True).fit(X[:400], y[:400])
    assert_allclose(tuned.predict_proba(X[400:]), plain.predict_proba(X[400:]), atol=1e-6)


def test_a_hard_margin_that_does_not_exist_cannot_win():
    X, y = rows_and_targets("SVC", 200)
    with pytest.warns(FitFailedWarning, match="cannot be separated"):
        model = wm.TunedSVC(param_grid={"C": [1, np.inf]}, kernel="linear").fit(X, y)
    assert np.isnan(model.cv_results_["mean_test_score"]).tolist() == [False, True]
    separable = wm.TunedSVC(param_grid={"C": [np.inf]}, gamma=1.0).fit(X, y)
    assert separable.score(X, y) == 1


def test_with_probabilities_a_scorer_sees_the_most_probable_class():
    X, y = rows_and_targets("SVC", 600, classes=12)
    options = {"param_grid": {"C": [0.01]}, "scoring": "f1"}
    assert wm.TunedSVC(**options).fit(X, y == 11).best_score_ == 0
    assert wm.TunedSVC(probability=True, **options).fit(X, y == 11).best_score_ > 0.3


def test_a_time_limit_that_is_not_reached_changes_no_score():
    X, y = rows_and_targets("SVC", 1500)
    free, limited = (
        wm.TunedSVC(param_grid={"C": [1, 100, 1e5]}, gamma=0.1, time_limit=limit).fit(X, y)
        for limit in (None, 1000)
    )
    assert_allclose(*(each.cv_results_["mean_test_score"] for each in (free, limited)))
