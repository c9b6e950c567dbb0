"""Kernel SVMs beside scikit-learn and scikit-learn-intelex."""

import itertools
import math
import sys
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import sklearn.svm
import sklearnex.svm
from measure import best_time, dot_product_time, geometric_mean, header, row
from sklearn import datasets
from sklearn.metrics.pairwise import pairwise_kernels

import widemargin as wm

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import oracles

# scikit-learn takes minutes on these, and is never the faster peer.
_INTELEX_ONLY = {"a9a", "california", "fashion", "reviews_rbf"}


def _violation(model, work):
    """Recomputed in float64 over all rows, by code that shares nothing with the solver."""
    options = {name: getattr(model, name) for name in ("gamma", "coef0", "degree")}

    def product(rows, beta):
        centres, weights = work.X[rows[beta != 0]], beta[beta != 0]
        kernel = partial(pairwise_kernels, Y=centres, metric=model.kernel, filter_params=True)
        parts = np.array_split(rows, 1 + len(rows) // 2000)
        return np.concatenate([kernel(work.X[part], **options) @ weights for part in parts])

    return oracles.violation_of(model, product, work.y, np.ones(len(work.y)))


def _peers(name, work):
    if name not in _INTELEX_ONLY:
        yield "scikit-learn", sklearn.svm, work.X
    if hasattr(sklearnex.svm, work.estimator):
        yield "intelex", sklearnex.svm, work.X
        yield "intelex, float32", sklearnex.svm, work.X.astype(np.float32)


def _fit_and_predict(module, work, X):
    make = partial(getattr(module, work.estimator), **work.parameters)
    fit, model = best_time(lambda: make().fit(X, work.y))
    single = X.dtype == np.float32  # predictions are compared in float64 only
    return fit, np.inf if single else best_time(lambda: model.predict(work.held_out))[0], model


def _needed_entries(model, work):
    """Of K between a support vector and a row of its problem, each once, among distinct rows."""
    probe = np.random.default_rng(0).normal(size=work.X.shape[1])
    by_class = hasattr(model, "classes_")
    codes = model.classes_.searchsorted(work.y) if by_class else np.zeros(len(work.y), int)
    keys = np.c_[np.round(work.X @ probe, 9), codes if by_class else work.y * hasattr(model, "C")]
    _, first, distinct = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    sizes = np.bincount(codes[first])

    def counts(rows):
        return np.bincount(codes[first[np.unique(distinct[rows])]], minlength=len(sizes))

    support = counts(model.support_)
    entries = float(support @ (sizes - support / 2))
    pairs = itertools.combinations(range(len(sizes)), 2)
    for (a, b), machine in zip(pairs, oracles.machines(model, work.y, len(work.y)), strict=False):
        idle = sizes - counts(machine.rows[machine.beta != 0])
        entries += sizes[a] * sizes[b] - idle[a] * idle[b]
    return entries


def _floor(model, work):
    """Seconds for those entries' dot products alone, by BLAS in float32 on every core."""
    depth = math.ceil((work.X != 0).sum() / len(work.y))  # zeros need no arithmetic
    return _needed_entries(model, work) * dot_product_time(depth, np.float32)


def race(workloads):
    """Returns whether every fit was at the optimum."""
    names = "Workload", "Shape", "Fit, s", "Fastest peer", "Its fit, s", "Fit", "Predict"
    header(*names, "Violation", "Over the floor")
    ratios, right = [], True
    for name, work in workloads:
        _fit_and_predict(wm, work._replace(y=work.y[:5000]), work.X[:5000])  # compiles
        fit, predict, model = _fit_and_predict(wm, work, work.X)
        peers = {peer: _fit_and_predict(module, work, X) for peer, module, X in _peers(name, work)}
        best = min(peers, key=lambda peer: peers[peer][0])
        ratios.append((peers[best][0] / fit, min(each[1] for each in peers.values()) / predict))
        violation = _violation(model, work)
        right &= model.certificate_.converged and violation <= model.tol
        shape, gains = "{:,} x {:,}".format(*work.X.shape), (f"{x:.1f}x" for x in ratios[-1])
        over = f"{fit / _floor(model, work):.0f}x"
        row(name, shape, fit, best, peers[best][0], *gains, f"{violation:.1e}", over)
    if len(ratios) > 1:
        means = (f"{geometric_mean(column):.1f}x" for column in zip(*ratios, strict=True))
        row("Geometric mean", "", "", "", "", *means, "", "")
    return right


def _in_turns(calls, repeats):
    """The best time of each. They take turns, so that a slow spell of the machine hits all."""
    times = [[min(timeit.repeat(c, number=1, repeat=repeats)) for c in calls] for _ in range(10)]
    return np.min(times, axis=0).tolist()


def small():
    header("Data", "Fit, ms", "scikit-learn", "One row, µs", "scikit-learn")
    for name in "iris", "breast_cancer", "digits":
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        models = wm.SVC(), sklearn.svm.SVC()
        fits = _in_turns([partial(model.fit, X, y) for model in models], 10)
        rows = _in_turns([partial(model.predict, X[:1]) for model in models], 100)
        row(name, *(1e3 * each for each in fits), *(1e6 * each for each in rows))
