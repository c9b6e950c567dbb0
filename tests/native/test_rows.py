import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from widemargin.native.duplicates import merge
from widemargin.native.rows import (
    Rows,
    dense_copy,
    row_statistics,
    sparse_copy,
    without_empty_columns,
)
from widemargin.native.threads import Team

LAYOUTS = [np.asarray, np.float32, sp.csr_array]


def small_integers(rows, columns, seed=0):
    return np.random.default_rng(seed).integers(-1, 2, (rows, columns)).astype(float)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("columns", [1, 7, 37])
def test_survey_and_copies_match_numpy(layout, columns):
    X, picked, team = small_integers(50, columns), np.array([3, 49, 3, 0]), Team(1)
    rows = Rows.of(layout(X))
    facts = row_statistics(rows, team)
    assert_array_equal(facts.nonzeros, (X != 0).sum(axis=1))
    assert_array_equal(facts.squared_norms, (X * X).sum(axis=1))
    assert_array_equal(facts.sums, X.sum(axis=1))
    assert_array_equal(dense_copy(rows, picked, np.float64, X[1], team), X[picked] - X[1])
    copy = sparse_copy(rows, picked, np.float64, facts.nonzeros[picked], team)
    rebuilt = sp.csr_array((copy.values, copy.columns, copy.starts), (4, columns))
    assert_array_equal(rebuilt.toarray(), X[picked])


def test_empty_columns_go_only_when_they_are_most():
    wide = sp.csr_array(([1.0, 2.0], [5, 10**9], [0, 1, 2]), (2, 10**9 + 1))
    used, narrow = without_empty_columns(wide)
    assert used.tolist() == [0, 5, 10**9]
    assert narrow.toarray().tolist() == [[0, 1, 0], [0, 0, 2]]
    assert without_empty_columns(narrow)[1] is narrow


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows_merge_when_they_and_their_targets_are_equal(layout):
    X, rng = small_integers(300, 3), np.random.default_rng(1)
    y, weights = rng.integers(2, size=300), rng.integers(3, size=300).astype(float)
    merged = merge(Rows.of(layout(X)), y, weights, Team(1))
    table = np.c_[X, y]
    assert len(merged.first) == len(np.unique(table[weights > 0], axis=0))
    for row, weight in zip(merged.first, merged.weights, strict=True):
        assert weight == weights[(table == table[row]).all(axis=1)].sum()
    assert_array_equal(merged.distinct < 0, weights == 0)


def test_coefficients_are_shared_out_within_each_copys_bound():
    weights = np.array([1.0, 0, 2, 1])
    merged = merge(Rows.of(np.ones((4, 2))), np.zeros(4), weights, Team(1))
    rows, shares = merged.share_out(np.array([[-25.0]]), np.array([[40.0]]))
    assert rows.tolist() == [0, 2]
    assert_allclose(shares, [[-10, -15]])
