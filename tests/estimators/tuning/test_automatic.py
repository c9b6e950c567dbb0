"""The search without a grid, its intervals, and its way in for other callers."""

import time

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from samples import rows_and_targets
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, cross_val_predict

import widemargin as wm
from widemargin.estimators.tuning import automatic
from widemargin.estimators.tuning.data import SearchData
from widemargin.estimators.tuning.search import refit, search
from widemargin.estimators.tuning.space import SearchSpace


def board(rows, squares, seed=0):
    X = np.random.default_rng(seed).uniform(0, squares, (rows, 2))
    return X, np.floor(X).sum(axis=1) % 2


def test_a_tie_goes_to_the_linear_kernel():
    X, y = rows_and_targets("SVC", 200)
    X[:, 0] += 20 * y
    model = wm.TunedSVC().fit(X, y)
    perfect = model.cv_results_["mean_test_score"] == 1
    assert set(model.cv_results_["param_kernel"][perfect]) == {"linear", "rbf", "poly"}
    assert model.best_params_["kernel"] == "linear"


def test_the_range_widens_and_poor_candidates_stay_on_the_subsample():
    X, y = board(4000, 12)
    model = wm.TunedSVC().fit(X, y)
    assert model.best_params_["gamma"] > 16 / (2 * X.var(axis=0).sum()) * 2  # the first range's end
    assert model.score(*board(2000, 12, seed=1)) > 0.85
    assert set(model.cv_results_["param_kernel"]) == {"rbf"}
    assert set(model.screening_results_["param_kernel"]) == {"linear", "rbf", "poly"}
    assert model.screening_results_["n_rows"].max() <= 1000
    assert model.best_score_ == np.nanmax(model.cv_results_["mean_test_score"])


def test_the_choice_follows_the_units_and_not_the_threads():
    X, y = rows_and_targets("SVR", 500, 2)
    one, other = wm.TunedSVR(n_jobs=1).fit(X, y), wm.TunedSVR(n_jobs=3).fit(X, y)
    assert_array_equal(one.cv_results_["mean_test_score"], other.cv_results_["mean_test_score"])
    scaled = wm.TunedSVR().fit(X / 1024, y * 4096)
    assert_allclose(scaled.predict(X / 1024) / 4096, one.predict(X), atol=0.02)


def test_given_parameters_are_kept():
    X, y = rows_and_targets("SVR", 100)
    tried = wm.TunedSVR(kernel="rbf", C=3, epsilon=0.2).fit(X, y).cv_results_["params"]
    assert {(each["kernel"], each["C"], each["epsilon"]) for each in tried} == {("rbf", 3, 0.2)}
    assert len({each["gamma"] for each in tried}) == len(tried) > 5
    assert wm.TunedSVR(kernel="precomputed").fit(X @ X.T, y).best_score_ > 0.3


def test_a_slow_candidate_is_dropped(monkeypatch):
    monkeypatch.setattr(automatic, "_FEWEST_STEPS", 400)
    monkeypatch.setattr(automatic, "_STEPS_PER_ROW", 1)
    model = wm.TunedSVC().fit(*rows_and_targets("SVC", 300))
    assert np.isnan(model.cv_results_["mean_test_score"]).any()
    assert model.best_score_ > 0.85
    assert not model.timed_out_


@pytest.mark.parametrize("limit", [1e-9, 1.0])
def test_time_limit_is_kept_and_reported(limit):
    X, y = rows_and_targets("SVR", 40_000, 8)
    wm.TunedSVR().fit(X[:600], y[:600])  # compiles
    started = time.monotonic()
    with pytest.warns(ConvergenceWarning) as caught:
        model = wm.TunedSVR(time_limit=limit).fit(X, y)
    assert time.monotonic() - started < limit + 5  # the whole search takes minutes
    assert "cut the search of TunedSVR short" in str(caught[0].message)
    assert model.timed_out_
    assert np.isfinite(model.predict(X[:5])).all()


def test_only_verbose_shows_progress(capsys):
    X, y = rows_and_targets("SVC")
    wm.TunedSVC().fit(X, y)
    assert capsys.readouterr() == ("", "")
    wm.TunedSVC(verbose=True).fit(X, y)
    out, err = capsys.readouterr()
    assert (out, "Tuning SVC" in err, "100%" in err) == ("", True, True)


def test_an_outcome_has_out_of_fold_values_within_the_callers_folds():
    X, y = rows_and_targets("SVR", 900, 2)
    model, groups = wm.SVR(), np.arange(900) % 9
    study = SearchData.of(model, X, y)
    outcome = search(model, study, study.folds(GroupKFold(3), groups), most_rows=300)
    assert len(outcome.rows) == 300
    assert not any(set(groups[a]) & set(groups[b]) for a, b in outcome.folds)
    peer = svm.SVR(**outcome.params)
    truth = np.concatenate([peer.fit(X[a], y[a]).predict(X[b]) for a, b in outcome.folds])
    assert_allclose(outcome.values[:, 0], truth, atol=0.05)
    assert refit(model, study, outcome).shape_fit_ == X.shape


def test_intervals_are_a_quantile_of_the_out_of_fold_errors():
    X, y = rows_and_targets("SVR", 199)
    model = wm.TunedSVR(param_grid={"C": [3]}, tol=1e-7).fit(X, y)
    errors = np.sort(np.abs(y - cross_val_predict(svm.SVR(C=3, tol=1e-7), X, y)))
    reach = model.predict_interval(X[:3]) - model.predict(X[:3])[:, None]
    assert_allclose(reach, [[-errors[179], errors[179]]] * 3, atol=1e-4)
    with pytest.warns(UserWarning, match="at most 0.995"):
        model.predict_interval(X, level=0.999)
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.predict_interval(X, level=90)


def test_intervals_cover_new_rows():
    X, y = rows_and_targets("SVR", 6500, 2)
    model = wm.TunedSVR().fit(X[:1500], y[:1500])
    for level in 0.5, 0.9:
        low, high = model.predict_interval(X[1500:], level=level).T
        assert np.mean((low <= y[1500:]) & (y[1500:] <= high)) == pytest.approx(level, abs=0.03)


def test_one_wild_value_does_not_set_the_ranges():
    X, y = board(300, 2)
    X[0] = 99_999
    assert wm.TunedSVC().fit(X, y).best_score_ > 0.9
    X, y = rows_and_targets("SVR", 200)
    y[0] = 1e7
    assert wm.TunedSVR(scoring="neg_median_absolute_error").fit(X, y).best_score_ > -0.3


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("units", [[1e3, 1, 1, 1], [1e8, 1, 1, 1], [1e9, 1e6, 1e3, 1e-3]])
def test_a_wide_column_does_not_hide_the_narrow_ones(units, layout):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    y = X[:, 1:].sum(axis=1) + 0.5 * rng.normal(size=300)
    X[0, 1:] = 1e3 * np.sign(y[0])  # a wild value does not make its column wide
    assert wm.TunedSVC().fit(layout(X * units), y > 0).best_score_ > 0.85
    assert wm.TunedSVR().fit(layout(X * units), y, np.arange(300) > 0).best_score_ > 0.9


def test_rare_categories_and_rounding_do_not_pass_for_narrow_columns():
    X, y = rows_and_targets("SVC", 300)
    more = np.column_stack([X, np.arange(300) == 0, (X[:, 0] + 0.3) - X[:, 0]])
    spaces = (SearchSpace(SearchData.of(wm.SVC(), A, y), {"kernel": "linear"}) for A in (X, more))
    assert next(spaces).first() == next(spaces).first()
