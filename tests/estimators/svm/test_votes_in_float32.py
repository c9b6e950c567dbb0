"""A vote that float32 settles is the one that float64 gives."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from samples import rows_and_targets

import widemargin as wm
from widemargin.backends.cpu import expansion


@pytest.fixture
def rows_by_precision(monkeypatch):
    plain, counts = expansion.expand, {4: 0, 8: 0}

    def counted(kernel, sources, *others):
        counts[sources.rows.values.itemsize] += len(others[-1])
        plain(kernel, sources, *others)

    monkeypatch.setattr(expansion, "expand", counted)
    monkeypatch.setattr(expansion, "_WORTH_SCREENING", 0)
    return counts


def exact_vote(model, X):
    scores = model.decision_function(X)
    return (scores >= 0).astype(int) if scores.ndim == 1 else scores.round().argmax(axis=1)


def on_the_boundary(model, X):
    """Rows on either side of it, too close for float32 to tell apart."""
    left, right = X[:100].copy(), X[100:200].copy()
    first = exact_vote(model, left)
    for _ in range(36):
        middle = (left + right) / 2
        same = exact_vote(model, middle) == first
        left[same], right[~same] = middle[same], middle[~same]
    assert (exact_vote(model, right) != first).sum() > 20
    return np.vstack([left, right])


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "sigmoid"])
@pytest.mark.parametrize(("classes", "density"), [(2, 1), (5, 1), (3, 0.15)])
def test_it_is_the_same_on_the_boundary_and_far_away(kernel, classes, density, rows_by_precision):
    X, y = rows_and_targets("SVC", 500, 20, classes=classes, density=density)
    layout = np.asarray if density == 1 else sp.csr_array
    model = wm.SVC(kernel=kernel, gamma=0.03, coef0=0.1, C=10).fit(layout(X), y)
    rows_by_precision[8] = 0
    model.predict(layout(X))
    assert rows_by_precision[8] < rows_by_precision[4] / 4
    for rows in on_the_boundary(model, X), X * 1e12, X * 1e45, X * 1e-45:
        assert_array_equal(model.predict(layout(rows)), exact_vote(model, layout(rows)))


def test_scores_and_graded_votes_stay_in_float64(rows_by_precision):
    X, y = rows_and_targets("SVC", 500, classes=3)
    model = wm.SVC(break_ties=True).fit(X, y)
    model.predict(X), model.decision_function(X)
    assert rows_by_precision == {4: 0, 8: 1000}
