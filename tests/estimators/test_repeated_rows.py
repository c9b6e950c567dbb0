"""Copies of a row, and whole weights, must not make a model sure of itself."""

import itertools

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold

import widemargin as wm

ROWS = 300
RNG = np.random.default_rng(3)
X, NEW = np.split(RNG.normal(size=(ROWS + 2000, 8)), [ROWS])
Y, TRUTH = (rows[:, 2] + RNG.normal(size=len(rows)) for rows in (X, NEW))
COUNTS = RNG.integers(2, 9, ROWS) - (np.arange(ROWS) % 7 == 0)
COPIES = RNG.permutation(np.repeat(np.arange(ROWS), COUNTS))
GRID = {"C": [1, 30], "gamma": [0.03, 0.5]}
CLASSIFIERS = [
    wm.SVC(C=10),
    wm.NuSVC(),
    wm.SVC(C=10, kernel=rbf_kernel),
    wm.NystroemSVC(C=10, n_components=200),
    wm.TunedSVC(kernel="rbf"),
    wm.TunedSVC(param_grid=GRID),
    wm.TunedSVC(param_grid=GRID, cv=KFold(3)),
]


def loss(model):
    return log_loss(TRUTH > 0, model.predict_proba(NEW))


@pytest.mark.parametrize("model", CLASSIFIERS, ids=range(len(CLASSIFIERS)))
def test_probabilities_beat_a_guess(model):
    model.set_params(probability=True)
    assert loss(model.fit(X, Y > 0, COUNTS)) < 0.67  # a guess has 0.69, and a leak over 0.9
    assert loss(model.fit(X[COPIES], Y[COPIES] > 0)) < 0.67


def test_weights_and_copies_give_the_same_probabilities():
    model = wm.SVC(probability=True, tol=1e-7)
    weighted = model.fit(X, Y > 0, COUNTS).predict_proba(NEW)
    np.testing.assert_allclose(
        model.fit(X[COPIES], Y[COPIES] > 0).predict_proba(NEW), weighted, 1e-4
    )


def test_copies_in_a_precomputed_kernel():
    model = wm.SVC(C=10, kernel="precomputed", probability=True)
    model.fit(rbf_kernel(X[COPIES]), Y[COPIES] > 0)
    assert log_loss(TRUTH > 0, model.predict_proba(rbf_kernel(NEW, X[COPIES]))) < 0.67


@pytest.mark.parametrize("model", [wm.SVC(C=10), CLASSIFIERS[3]], ids=["exact", "low rank"])
def test_copies_in_different_blocks(model):
    model.set_params(probability=True).fit(da.from_array(X[COPIES], (500, 8)), Y[COPIES] > 0)
    assert loss(model) < 0.67


@pytest.mark.parametrize("options", [{"kernel": "rbf"}, {"param_grid": GRID, "cv": KFold(3)}])
def test_intervals_cover_new_rows(options):
    low, high = wm.TunedSVR(**options).fit(X[COPIES], Y[COPIES]).predict_interval(NEW).T
    assert 0.85 < np.mean((low <= TRUTH) & (high >= TRUTH)) < 0.95


def test_so_do_those_of_a_table():
    table, new = pd.DataFrame(X[COPIES]).add_prefix("x"), pd.DataFrame(NEW).add_prefix("x")
    model = wm.fit(table.assign(y=Y[COPIES]), target="y", model="svm")
    assert 0.85 < model.evaluate(new.assign(y=TRUTH))["coverage"] < 0.95


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("name", ["SVC", "NystroemSVC", "TunedSVC"])
def test_rows_that_repeat_by_chance_are_still_learnt(name, noise):
    """No model could tell the parity of a cell that it had never seen."""
    cells, rng = np.array([*itertools.product([0.0, 1.0], repeat=4)]), np.random.default_rng(0)
    rows = cells[rng.integers(16, size=500)]
    y = (rows.sum(axis=1) + (rng.random(500) < noise)) % 2
    model = getattr(wm, name)(kernel="rbf", C=10, gamma=2, probability=True).fit(rows, y)
    right = model.predict_proba(cells)[np.arange(16), cells.sum(axis=1).astype(int) % 2]
    np.testing.assert_allclose(right, 1 - noise, atol=0.05)
