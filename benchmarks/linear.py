"""Linear models beside scikit-learn, scikit-learn-intelex and glum."""

import sys
import warnings
from functools import partial
from pathlib import Path

import glum
import numpy as np
import sklearnex.linear_model
from measure import best_time, geometric_mean, header, row
from sklearn import linear_model, svm

import widemargin as wm

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from linear_oracles import objective

_AT_THE_OPTIMUM = 1 + 1e-4


def _peers(work):
    options, two = work.parameters, work.y.max() == 1
    if work.estimator == "LinearRegression":
        yield "intelex", sklearnex.linear_model.LinearRegression()
        yield "scikit-learn, Cholesky", linear_model.Ridge(alpha=1e-10)
    elif options.get("multi_class") == "crammer_singer":
        for tol in 1e-2, 1e-3, 1e-4:  # the fastest that reaches the optimum is the one compared
            yield f"LIBLINEAR, tol {tol:g}", svm.LinearSVC(tol=tol, random_state=0, **options)
    elif work.estimator == "LinearSVC":
        for passes in 1000, 2000:
            yield "scikit-learn", svm.LinearSVC(max_iter=passes, random_state=0, **options)
    else:
        for solver in ["lbfgs", "newton-cg"] + ["newton-cholesky"] * int(two):
            peer = linear_model.LogisticRegression(solver=solver, tol=1e-6, max_iter=300, **options)
            yield f"scikit-learn, {solver}", peer
        if two:
            alpha = 1 / (options["C"] * len(work.y))
            yield (
                "glum",
                glum.GeneralizedLinearRegressor(family="binomial", l1_ratio=0, alpha=alpha),
            )


def _contend(model, work):
    """The time, and the objective of the coefficients with a free intercept."""
    with warnings.catch_warnings(action="ignore"):
        seconds = best_time(partial(model.fit, work.X, work.y))[0]
    judged = getattr(wm, work.estimator)(**work.parameters)
    judged.coef_, judged.intercept_ = model.coef_, model.intercept_
    return seconds, objective(judged, work.X, work.y, np.ones(len(work.y)))


def race(workloads):
    """Returns whether every fit was at the optimum."""
    header("Workload", "Shape", "Fit, s", "Fastest peer", "Its fit, s", "Fit", "Its objective")
    ratios, right = [], True
    for name, work in workloads:
        model = getattr(wm, work.estimator)(**work.parameters).fit(work.X, work.y)  # compiles
        seconds, ours = _contend(model, work)
        peers = [(*_contend(peer, work), label) for label, peer in _peers(work)]
        ceiling = _AT_THE_OPTIMUM * min(ours, *(value for _, value, _ in peers))
        theirs, value, label = min([peer for peer in peers if peer[1] <= ceiling] or peers)
        right &= model.certificate_.converged and ours <= ceiling
        ratios.append(theirs / seconds)
        verdict = "the same" if value <= ceiling else f"{value / ours - 1:.0%} higher"
        shape = "{:,} x {:,}".format(*work.X.shape)
        row(name, shape, seconds, label, theirs, f"{ratios[-1]:.1f}x", verdict)
    if len(ratios) > 1:
        row("Geometric mean", "", "", "", "", f"{geometric_mean(ratios):.1f}x", "")
    return right
