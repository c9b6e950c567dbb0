"""Odd shapes of problem beside scikit-learn, at sizes that it finishes in seconds."""

import warnings

import numpy as np
import scipy.sparse as sp
import sklearn.linear_model
import sklearn.svm
from measure import best_time, header, row
from sklearn import datasets
from sklearn.preprocessing import normalize, scale

import widemargin as wm


def _classes(rows, columns=20, classes=2, **options):
    informative = min(columns, 10)
    X, y = datasets.make_classification(
        rows, columns, n_informative=informative, n_classes=classes, random_state=0, **options
    )
    return scale(X), y


def _curve(rows):
    return map(scale, datasets.make_friedman1(rows, noise=1, random_state=0))


def _words(rows, columns):
    """Counts that follow Zipf's law, as words do."""
    rng = np.random.default_rng(0)
    used = (columns ** rng.random((rows, 80))).astype(np.int32).ravel() - 1
    X = sp.csr_matrix((np.ones(len(used)), used, np.arange(rows + 1) * 80), (rows, columns))
    X.sum_duplicates()
    scores = normalize(X) @ rng.normal(size=columns) + 0.2 * rng.normal(size=rows)
    return normalize(X), scores > np.median(scores)


def cases():
    plain, curve, words = _classes(4000), tuple(_curve(3000)), _words(3000, 20_000)
    tiny, wide = _classes(2000, classes=100), _classes(400, 20_000)
    apart = datasets.make_blobs(20_000, 5, centers=2, random_state=0)
    for C in 0.01, 1, 100, 10_000:
        yield f"C={C:g}", "SVC", {"C": C}, plain
    for gamma in 1e-6, 1e-3, 1, 100:
        yield f"gamma={gamma:g}", "SVC", {"gamma": gamma}, plain
    yield "One thread", "SVC", {"n_jobs": 1}, plain
    yield "Polynomial", "SVC", {"kernel": "poly", "coef0": 1}, plain
    yield "Sigmoid", "SVC", {"kernel": "sigmoid"}, plain
    yield "Linear kernel", "SVC", {"kernel": "linear"}, plain
    yield "100 classes of 20 rows", "SVC", {}, tiny
    yield "The same, with probabilities", "SVC", {"probability": True}, tiny
    yield "30 classes of 10 rows", "SVC", {}, _classes(300, classes=30)
    yield "40 classes of 10 rows, 4,096 columns", "SVC", {}, _classes(400, 4096, classes=40)
    yield "100 classes of 100 rows", "SVC", {}, _classes(10_000, classes=100)
    yield "1 in 1,000 positive", "SVC", {}, _classes(50_000, weights=[0.999], flip_y=0)
    yield "20,000 dense columns", "SVC", {}, wide
    yield "20,000 sparse columns", "SVC", {}, words
    yield "Well apart", "SVC", {}, apart
    yield "Well apart, linear kernel", "SVC", {"kernel": "linear"}, apart
    yield "100 classes of 20 rows", "NuSVC", {}, tiny
    for nu in 0.1, 0.5, 0.9:
        yield f"nu={nu:g}", "NuSVC", {"nu": nu}, plain
    for nu in 0.1, 0.9:
        yield f"nu={nu:g}", "NuSVR", {"nu": nu}, curve
    for C in 0.01, 100:
        yield f"C={C:g}", "SVR", {"C": C}, curve
    for nu in 0.01, 0.5:
        yield f"nu={nu:g}", "OneClassSVM", {"nu": nu}, plain
    for C in 0.01, 10_000:
        yield f"C={C:g}", "LinearSVC", {"C": C}, plain
        yield f"C={C:g}", "LogisticRegression", {"C": C}, plain
    for C in 1, 100:
        yield f"C={C:g}, 20,000 sparse columns", "LinearSVC", {"C": C, "loss": "hinge"}, words
        yield f"C={C:g}, 20,000 sparse columns", "LogisticRegression", {"C": C}, words
    yield "C=0.01, hinge", "LinearSVC", {"C": 0.01, "loss": "hinge"}, plain
    for name in "LinearSVC", "LogisticRegression", "Ridge":
        yield "20,000 dense columns", name, {}, wide
    yield "100 classes", "LinearSVC", {}, _classes(5000, classes=100)
    yield "100 classes", "LogisticRegression", {}, _classes(5000, classes=100)
    yield "L1, 20,000 sparse columns", "LinearSVC", {"penalty": "l1"}, words


def race(chosen=""):
    """Returns whether every fit converged. scikit-learn's may not have."""
    header("Estimator", "Shape", "Fit, s", "scikit-learn, s", "Fit")
    right = True
    for label, name, parameters, (X, y) in cases():
        if chosen not in f"{name} {label}":
            continue
        ours = getattr(wm, name)(**parameters).fit(X, y)  # compiles
        peer = getattr(sklearn.svm, name, None) or getattr(sklearn.linear_model, name)
        theirs = peer(**{key: value for key, value in parameters.items() if key != "n_jobs"})
        with warnings.catch_warnings(action="ignore"):
            times = [
                best_time(lambda m=m, X=X, y=y: m.fit(X, y), 5, 0.1)[0] for m in (ours, theirs)
            ]
        right &= ours.certificate_.converged
        row(name, label, *times, f"{times[1] / times[0]:.1f}x")
    return right
