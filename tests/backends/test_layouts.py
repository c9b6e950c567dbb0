"""Rows in whole numbers, and rows that are sparse about their commonest values."""

import tracemalloc

import numpy as np
import oracles
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import widemargin as wm
from widemargin.backends import precision
from widemargin.backends.precision import grams_of
from widemargin.backends.tiles import layout as layouts
from widemargin.kernels.kernel import Kernel
from widemargin.native.rows import Rows, row_statistics
from widemargin.native.simd import REGISTER_BYTES
from widemargin.native.threads import Team

ROWS = 450
EVERYTHING = np.arange(ROWS)
needs_x86 = pytest.mark.skipif(REGISTER_BYTES < 32, reason="needs AVX2")


def pixels(columns=301, top=255):
    random = np.random.default_rng(0)
    return random.integers(0, top + 1, (ROWS, columns)) * (random.random((ROWS, columns)) < 0.6)


def indicators(rows=ROWS):
    random = np.random.default_rng(0)
    X = (random.random((rows, 70)) < random.uniform(0.05, 0.3, 70)) * random.normal(
        2, 1, (rows, 70)
    )
    return (X - X.mean(axis=0)) / X.std(axis=0), X[:, :9].sum(axis=1) + random.normal(size=rows)


def checked_points(X, kernel="rbf"):
    """Those of the float32 matrix, once both matrices have proved to be within their rounding."""
    values, rows, team = oracles.dense(X).astype(np.float64), Rows.of(X), Team(2)
    gamma = 1 / (values.var(axis=0) if kernel == "rbf" else (values**2).mean(axis=0)).sum()
    choice = Kernel.of(kernel, gamma=gamma, coef0=0.5, degree=3)
    with team:
        facts = row_statistics(rows, team)
        grams = grams_of(choice, rows, facts, EVERYTHING, team, shift_invariant=False)
        values -= values.mean(axis=0) * (kernel == "rbf")
        truth = oracles.kernel_matrix(values, values, kernel, gamma, 0.5, 3)
        for gram, slack in (grams.fast, 2), (grams.exact, 4):  # the truth is rounded too
            block = gram.block(EVERYTHING)[:, :ROWS]
            assert_array_equal(block, block.T)
            assert (np.abs(block - truth) <= slack * np.outer(gram.rounding, gram.rounding)).all()
        return grams.fast.located()[0]


@needs_x86
@pytest.mark.parametrize(
    ("X", "kernel"),
    [
        (pixels() / 255, "rbf"),
        (pixels().astype(np.float32) / np.float32(255), "rbf"),
        (sp.csr_array(pixels() * 1.0), "poly"),
        (pixels() / 127.5 - 1, "linear"),
        ((pixels() - pixels().mean(axis=0)) / 77.7, "rbf"),
        (pixels(2300, top=3) * 1.0, "rbf"),  # more features than one pass takes
        (pixels() * (pixels() < 85) / 255, "rbf"),  # these three stay sparse
        (sp.csr_array(pixels() * (pixels() < 85) * -1.0), "poly"),
        (pixels() * (pixels() < 85) / 127.5 - 1, "rbf"),
    ],
)
def test_whole_multiples_of_a_unit_are_multiplied_as_integers(X, kernel):
    assert checked_points(X, kernel).unit > 0


@needs_x86
def test_sparse_indicators_become_integers_only_if_that_pairs_them():
    X = (pixels() > 170) * 1.0
    assert checked_points(X).unit == 0
    assert checked_points(X.repeat(2, axis=1)).unit > 0


@pytest.mark.parametrize("row", [0, 1, ROWS - 1])  # the first suggests the unit, and 1 does not
@pytest.mark.parametrize("value", [0.5, 0.001, 40_000.0])
def test_one_value_that_integers_cannot_hold_is_not_lost(row, value):
    X = pixels() * 1.0
    X[row, 7] = value
    checked_points(X, "linear")


def test_products_that_would_overflow_stay_in_floats():
    X = pixels(top=20_000) * 1.0
    X[0, 0] = 1
    assert checked_points(X, "poly").unit == 0


def test_a_fit_to_pixels_is_at_the_optimum():
    X = pixels() / 255
    y = (X[:, :40].sum(axis=1) > 12) * 1 + (X[:, 40:60].sum(axis=1) > 6)
    model = wm.SVC(C=10, gamma=0.03).fit(X, y)
    found = oracles.violation(model, oracles.kernel_of(model, X, X), y, np.ones(ROWS))
    assert found <= model.certificate_.violation <= model.tol


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kept_bytes", [1 << 26, 1 << 16])
def test_standardised_indicators_are_read_as_sparse_rows(layout, kept_bytes, monkeypatch):
    monkeypatch.setattr(precision, "_KEPT_COPY_BYTES", kept_bytes)
    points = checked_points(layout(indicators()[0]))
    assert points.rows.is_sparse
    assert len(points.rows.values) < 0.3 * ROWS * 70


@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_such_a_model_is_optimal_and_predicts_any_rows(name):
    X, y = indicators(1200)
    y = y > 3 if name == "SVC" else y
    model = getattr(wm, name)(gamma=0.014).fit(X, y)
    found = oracles.violation(model, oracles.kernel_of(model, X, X), y, np.ones(len(y)))
    assert found <= model.certificate_.violation <= model.tol
    new = np.vstack([X, np.random.default_rng(1).normal(size=(50, 70)), 1e60 * X[:2], 0 * X[:1]])
    truth = oracles.kernel_of(model, new, model.support_vectors_) @ model.dual_coef_[0]
    truth += model.intercept_
    for rows in new, sp.csr_array(new):
        assert_allclose(model.predict(rows), truth > 0 if name == "SVC" else truth, atol=1e-11)


@pytest.mark.parametrize("seed", range(4))
def test_far_rows_that_a_sample_misses_do_not_cancel(seed):
    X, y = indicators(2400)
    X[[seed, 9]] = X[9] + np.random.default_rng(seed).normal(size=(2, 70))
    X[[seed, 9], 3] = 99_999_999  # a code for a missing value
    model = wm.SVR(gamma=0.014, C=5).fit(X, y)
    assert model.certificate_.reason == "optimal"
    K = np.exp(-0.014 * cdist(X[:10], model.support_vectors_, "sqeuclidean"))
    assert_allclose(model.predict(X[:10]), K @ model.dual_coef_[0] + model.intercept_, atol=1e-11)


def test_a_large_float64_matrix_is_read_in_place(monkeypatch):
    monkeypatch.setattr(layouts, "_MOST_SHIFTED", ROWS * 70 - 1)
    X, kernel, team = indicators()[0], Kernel.of("rbf", gamma=0.014), Team(1)
    rows = Rows.of(X)
    facts = row_statistics(rows, team)
    grams = grams_of(kernel, rows, facts, EVERYTHING, team, shift_invariant=False)
    assert grams.fast.located()[0].rows.is_sparse
    assert np.shares_memory(grams.exact.located()[0].rows.values, X)


def test_a_few_wide_rows_are_not_copied_in_search_of_common_values():
    X, y = np.random.default_rng(0).normal(size=(40, 50_000)), np.arange(40) % 2
    wm.SVC().fit(X[:, :100], y)
    tracemalloc.start()
    wm.SVC().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.8 * X.nbytes  # the support vectors are one copy
