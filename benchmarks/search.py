"""Searches beside GridSearchCV, and the quality of choices, probabilities and intervals."""

from functools import partial

import numpy as np
import sklearn.svm
from measure import best_time, header, row
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from workloads import LIBSVM_GRID

import widemargin as wm

_FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)
_DRIFT = 2e-3  # two solvers that stop at tol put a few rows on different sides


def race(workloads):
    """Returns whether the scores were GridSearchCV's."""
    header("Workload", "Candidates", "Search, s", "GridSearchCV, s", "Speed", "Largest difference")
    right = True
    for name, work in workloads:
        ours = wm.TunedSVC(param_grid=work.parameters, cv=_FOLDS)
        theirs = GridSearchCV(sklearn.svm.SVC(), work.parameters, cv=_FOLDS, n_jobs=-1)
        ours.fit(work.X, work.y)  # compiles
        mine, other = (best_time(partial(each.fit, work.X, work.y))[0] for each in (ours, theirs))
        drift = np.abs(ours.cv_results_["mean_test_score"] - theirs.cv_results_["mean_test_score"])
        right &= max(np.quantile(drift, 0.95), abs(ours.best_score_ - theirs.best_score_)) <= _DRIFT
        row(name, len(drift), mine, other, f"{other / mine:.0f}x", f"{drift.max():.4f}")
    return bool(right)


def automatic(workloads):
    header("Data", "No grid, %", "110 points, %", "No grid, s", "110 points, s", "Choice")
    for name, work in workloads:
        models = wm.TunedSVC(), wm.TunedSVC(param_grid=LIBSVM_GRID, cv=_FOLDS)
        models[0].fit(work.X, work.y)  # compiles
        times = [best_time(partial(model.fit, work.X, work.y), 2)[0] for model in models]
        scores = (f"{100 * model.score(work.held_out, work.truth):.2f}" for model in models)
        row(name, *scores, *times, models[0].best_params_)


def probabilities(workloads, peer=True):
    header("Data", "Log loss", "scikit-learn", "Fit, s", "With probabilities, s")
    for name, work in workloads:
        models = [wm.SVC(probability=flag, **work.parameters) for flag in (False, True)]
        times = [best_time(partial(model.fit, work.X, work.y))[0] for model in models]
        losses = [log_loss(work.truth, models[1].predict_proba(work.held_out)), "-"]
        if peer and "probability" in sklearn.svm.SVC().get_params():
            theirs = sklearn.svm.SVC(probability=True, random_state=0, **work.parameters)
            found = theirs.fit(work.X, work.y).predict_proba(work.held_out)
            losses[1] = log_loss(work.truth, found)
        row(name, *losses, *times)


def intervals(workloads):
    header("Data", "Covered at 90%", "R²", "Search, s", "Choice")
    for name, work in workloads:
        seconds, model = best_time(partial(wm.TunedSVR().fit, work.X, work.y), 1)
        low, high = model.predict_interval(work.held_out, level=0.9).T
        covered = np.mean((low <= work.truth) & (work.truth <= high))
        fit = model.score(work.held_out, work.truth)
        row(name, f"{covered:.1%}", fit, seconds, model.best_params_)
