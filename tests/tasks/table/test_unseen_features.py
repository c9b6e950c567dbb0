"""A later LIBSVM file may have features that were zero in every training row."""

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics.pairwise import pairwise_kernels

import widemargin as wm


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_they_count_in_the_kernels_own_distance(kernel, tmp_path):
    X = np.random.default_rng(0).normal(size=(60, 6)).round(3)
    known, later = str(tmp_path / "known.svm"), str(tmp_path / "later.svm")
    dump_svmlight_file(X[:, :3], X[:, 0] * X[:, 1], known, zero_based=False)
    dump_svmlight_file(X, X[:, 0], later, zero_based=False)
    settings = {"kernel": kernel, "gamma": 0.2, "C": 1, "epsilon": 0.1}
    model = wm.fit(known, parameters=settings, scale="none")
    svr = model.estimator_
    vectors = np.pad(svr.support_vectors_.toarray(), [(0, 0), (0, 3)])
    K = pairwise_kernels(X, vectors, kernel, gamma=0.2)
    expected = K @ svr.dual_coef_.toarray()[0] + svr.intercept_
    np.testing.assert_allclose(model.predict(later), expected, atol=1e-9)
