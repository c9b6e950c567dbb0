import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.native.threads import Team


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("form", [np.asarray, np.float32, sp.csr_array])
@pytest.mark.parametrize(("columns", "density"), [(1, 1), (7, 1), (37, 1), (200, 1), (60, 0.05)])
def test_every_operation_matches_the_written_out_matrix(columns, density, form, intercept):
    rng = np.random.default_rng(columns)
    X = rng.integers(1, 9, (3001, columns)) * (rng.random((3001, columns)) < density) * 1.0
    X[:, 0] += 2000
    picked, weights, extra = np.arange(0, 3001, 2), rng.random(1501), rng.normal(size=(1501, 2))
    with Team(2) as team:
        design = StoredDesign.of(form(X), np.ones(3001), team, intercept=intercept).take_rows(
            picked
        )
        A = np.c_[X - design.centre, np.full(3001, intercept)][picked]
        assert (design.centre[0] > 0) == intercept
        for outputs in 1, 3, 6, 10, 27:
            W, V = rng.normal(size=(columns + 1, outputs)), rng.normal(size=(1501, outputs))
            W[-1] *= intercept
            V[rng.random(1501) < 0.5] = 0
            assert_allclose(design.times(W), A @ W, atol=1e-9)
            assert_allclose(design.transposed_times(V), A.T @ V, atol=1e-8)
            assert_allclose(design.transposed_times(V, squared=True), A.T**2 @ V, atol=1e-8)
        assert not design.transposed_times(0 * V[:, :3]).any()
        B = np.c_[A, extra]
        assert_allclose(design.gram(weights, extra), B.T * weights @ B, atol=1e-8)
        first = design.narrowed(np.array([0])).gram(weights)
        assert_allclose(first, A[:, [0, -1]].T * weights @ A[:, [0, -1]], atol=1e-8)
