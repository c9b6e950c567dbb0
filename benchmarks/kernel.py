"""Kernel SVMs beside scikit-learn and scikit-learn-intelex."""

import sys
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import sklearn.svm
import sklearnex.svm
from measure import best_time, geometric_mean, header, row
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


def race(workloads):
    """Returns whether every fit was at the optimum."""
    names = "Workload", "Shape", "Fit, s", "Fastest peer", "Its fit, s", "Fit", "Predict"
    header(*names, "Violation")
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
        row(name, shape, fit, best, peers[best][0], *gains, f"{violation:.1e}")
    if len(ratios) > 1:
        means = (f"{geometric_mean(column):.1f}x" for column in zip(*ratios, strict=True))
        row("Geometric mean", "", "", "", "", *means, "")
    return right


def small():
    header("Data", "Fit, ms", "scikit-learn", "One row, µs", "scikit-learn")
    for name in "iris", "breast_cancer", "digits":
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        models = wm.SVC(), sklearn.svm.SVC()
        fits = [min(timeit.repeat(partial(m.fit, X, y), number=1, repeat=50)) for m in models]
        rows = [min(timeit.repeat(partial(m.predict, X[:1]), number=1, repeat=500)) for m in models]
        row(name, *(1e3 * each for each in fits), *(1e6 * each for each in rows))
