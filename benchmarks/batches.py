"""How far `partial_fit` ends from one fit to all the rows."""

import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import workloads
from measure import header, row
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_classification, make_friedman1

import widemargin as wm
from widemargin.estimators.linear import history

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from linear_oracles import objective
from samples import documents

_BATCHES = 12


def _cases():
    """Each with the entries that may be kept. Less room makes small data stand for large data."""
    room, logistic = history.MOST_ENTRIES, wm.LogisticRegression
    cover = workloads.cover_raw_logistic()
    yield "Forest cover, logistic", logistic(), cover.X, cover.y, room
    X, y = make_classification(300_000, 30, n_informative=15, n_classes=4, random_state=0)
    yield "Four generated classes, logistic", logistic(), X, y, room
    yield "Two generated classes, hinge", wm.LinearSVC(loss="hinge"), X, y % 2, room
    X, y = make_friedman1(300_000, 20, noise=1, random_state=0)
    yield "Friedman's curve, `LinearSVR`", wm.LinearSVR(), X, y, room
    X, y = documents(250_000, 100_000)
    yield "Generated text, squared hinge", wm.LinearSVC(C=0.1), X, y, room
    text, digits = workloads.reviews_linear(), workloads.mnist_logistic()
    yield "Reviews, squared hinge, in 1/64 of the room", wm.LinearSVC(), text.X, text.y, room // 64
    yield "MNIST, logistic, in 1/16 of the room", logistic(C=0.1), digits.X, digits.y, room // 16


def _learnt(model, X, y, order, fitted):
    """The first `fitted` batches go to one `fit`."""
    model, batches = clone(model), np.array_split(order, _BATCHES)
    options = {"classes": np.unique(y)} if is_classifier(model) else {}
    if fitted:
        rows = np.concatenate(batches[:fitted])
        model.fit(X[rows], y[rows])
    for rows in batches[fitted:]:
        model.partial_fit(X[rows], y[rows], **options)
    return model


def excesses():
    header("Data and loss", "Shape", "Shuffled", "Sorted by y", "After `fit` on 3/4", "A batch, s")
    for name, model, X, targets, room in _cases():
        y = np.unique(targets, return_inverse=True)[1] if is_classifier(model) else targets
        best, started = clone(model).fit(X, y).certificate_.dual, time.process_time()
        shuffled = np.random.default_rng(0).permutation(len(y))
        ways = (shuffled, 0), (np.argsort(y, kind="stable"), 0), (shuffled, 3 * _BATCHES // 4)
        with mock.patch.object(history, "MOST_ENTRIES", room):
            found = [_learnt(model, X, y, *way) for way in ways]
        seconds = (time.process_time() - started) / (2.25 * _BATCHES + 1)
        above = [f"{objective(each, X, y, np.ones(len(y))) / best - 1:.3%}" for each in found]
        row(name, "{:,} x {:,}".format(*X.shape), *above, seconds)
