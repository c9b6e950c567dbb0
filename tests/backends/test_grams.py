import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import kernel_matrix

from widemargin.backends.cpu.cache import CachedGram, ClassBlock
from widemargin.backends.precision import grams_of
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.registry import KERNELS
from widemargin.native.memory import aligned_bytes
from widemargin.native.rows import Rows, row_statistics
from widemargin.native.threads import Team

ROWS = 450
EVERYTHING = np.arange(ROWS)


def grams_and_truth(kernel, columns, density=1.0, gamma=None, layout=np.asarray):
    rng = np.random.default_rng(columns)
    X = rng.normal(size=(ROWS, columns)) * (rng.random((ROWS, columns)) < density)
    gamma, rows, team = gamma or 1 / (columns * density), Rows.of(layout(X)), Team(1)
    choice = Kernel.of(kernel, gamma=gamma, coef0=0.5, degree=3)
    grams = grams_of(
        choice, rows, row_statistics(rows, team), EVERYTHING, team, shift_invariant=False
    )
    return grams, kernel_matrix(X, X, kernel, gamma, 0.5, 3)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("columns", "density"), [(3, 1), (50, 1), (1100, 1), (200, 0.05)])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_entries_are_within_their_stated_rounding(kernel, columns, density, layout):
    grams, truth = grams_and_truth(kernel, columns, density, layout=layout)
    assert grams.fast.dtype == np.float32
    for gram in grams.fast, grams.exact:
        block = gram.block(EVERYTHING)[:, :ROWS]
        assert_array_equal(block, block.T)
        # The truth is rounded too, about as much as `exact` is.
        assert (np.abs(block - truth) <= 4 * np.outer(gram.rounding, gram.rounding)).all()


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
@pytest.mark.parametrize("density", [1, 0.05])
def test_a_narrow_kernel_keeps_its_diagonal(kernel, density):
    grams, truth = grams_and_truth(kernel, 200, density, gamma=1e9)
    assert_array_equal(grams.fast.block(EVERYTHING)[:, :ROWS], truth)


@pytest.mark.parametrize("kept_rows", [0, 20, 200, ROWS])
@pytest.mark.parametrize("shared", [False, True])
def test_the_cache_changes_no_value(kept_rows, shared):
    source, rng = grams_and_truth("rbf", 50)[0].fast, np.random.default_rng(0)
    K = source.block(EVERYTHING)[:, :ROWS].copy()
    blocks = tuple(ClassBlock(size, 50_000, source.dtype) for size in (200, 250)) * shared
    for _ in range(2):  # the second cache finds the blocks filled
        cached = CachedGram(source, aligned_bytes(kept_rows * 512 * 4), blocks)
        for _ in range(8):
            rows, columns = (np.sort(rng.choice(ROWS, n, replace=False)) for n in (150, 70))
            weights = rng.normal(size=70)
            assert_allclose(cached.times(rows, columns, weights), K[rows][:, columns] @ weights)
            assert_array_equal(cached.block(rows)[:, :150], K[rows][:, rows])
            subset = cached.restrict(rows).times(np.arange(150), np.arange(70), weights)
            assert_allclose(subset, K[rows][:, rows[:70]] @ weights)


@pytest.mark.parametrize(("columns", "density"), [(3, 1), (600, 1), (200, 0.05)])
def test_a_few_columns_have_the_bits_that_they_have_among_many(columns, density):
    for gram in grams_and_truth("rbf", columns, density)[0][:2]:
        K = gram.block(EVERYTHING).copy()
        for count in 1, 4, 5, 8, 9, 16, 17, 32, 33:  # around half a panel, on any CPU
            out = np.empty_like(K)
            gram.tile(EVERYTHING, EVERYTHING[:count], out)
            assert_array_equal(out[:, :count], K[:, :count])
