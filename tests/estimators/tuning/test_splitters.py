"""Scores, probabilities and intervals all obey the caller's splitter."""

import numpy as np
import pytest
from sklearn import model_selection as selection
from sklearn.metrics import log_loss

import widemargin as wm

GRID = {"C": [10], "gamma": [0.5]}


def patients(seed, count=60, visits=6):
    """A patient's rows are alike, and the answer belongs to the patient and to nothing else."""
    rng, who = np.random.default_rng(seed), np.repeat(np.arange(count), visits)
    X = rng.normal(size=(count, 4))[who] + 0.02 * rng.normal(size=(len(who), 4))
    return X, rng.normal(size=count)[who], who


SPLITTERS = [
    5,
    selection.GroupKFold(3),
    selection.GroupShuffleSplit(8, train_size=0.35, random_state=0),
    selection.LeaveOneGroupOut(),
]


@pytest.mark.parametrize("cv", SPLITTERS, ids=lambda cv: type(cv).__name__)
def test_new_groups_get_honest_probabilities_and_intervals(cv):
    (X, y, who), (new, truth, _) = patients(0), patients(1, 500, 1)
    classifier = wm.TunedSVC(param_grid=GRID, cv=cv, probability=True).fit(X, y > 0, groups=who)
    assert classifier.best_score_ < 0.7  # random folds give 1
    assert log_loss(truth > 0, classifier.predict_proba(new)) < 0.8  # and over 1
    regressor = wm.TunedSVR(param_grid=GRID, cv=cv).fit(X, y, groups=who)
    low, high = regressor.predict_interval(new).T
    assert np.mean((low <= truth) & (truth <= high)) > 0.8


@pytest.mark.parametrize(
    "cv",
    [selection.TimeSeriesSplit(4, gap=3), selection.ShuffleSplit(6, test_size=0.4, random_state=0)],
    ids=["time", "shuffle"],
)
def test_intervals_are_the_quantiles_of_the_splitters_own_errors(cv):
    X, y, _ = patients(0)
    if isinstance(cv, selection.TimeSeriesSplit):  # copies must not bring in other folds
        X, y = np.vstack([X, X[:100]]), np.r_[y, y[:100]]
    plain = wm.SVR(C=10, gamma=0.5, tol=1e-7)
    errors = np.concatenate([y[b] - plain.fit(X[a], y[a]).predict(X[b]) for a, b in cv.split(X)])
    tuned = wm.TunedSVR(param_grid=GRID, cv=cv, tol=1e-7).fit(X, y)
    reach = np.ptp(tuned.predict_interval(X[:1], 0.8)) / 2
    assert np.mean(np.abs(errors) <= reach) == pytest.approx(0.8, abs=0.02)


def test_a_search_without_a_grid_looks_forward_in_time():
    (X, y, _), (new, truth, _) = patients(0), patients(1, 500, 1)
    tuned = wm.TunedSVC(cv=selection.TimeSeriesSplit(5), probability=True).fit(X, y > 0)
    assert tuned.n_splits_ == 5
    assert log_loss(truth > 0, tuned.predict_proba(new)) < 0.8
