"""A precomputed kernel that is a sparse matrix."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import svm
from sklearn.base import is_classifier
from sklearn.model_selection import cross_val_score

import widemargin as wm

RANDOM = np.random.default_rng(0)
X = sp.csr_array(RANDOM.random((460, 200)) * (RANDOM.random((460, 200)) < 0.03))
VALUES = X @ RANDOM.normal(size=200)
LABELS = np.digitize(VALUES, [-0.5, 0.5])[:400]
K, NEW = X[:400] @ X[:400].T, X[400:] @ X[:400].T
SMALL = 1  # megabytes of cache, in which K does not fit with its zeros


def scores(model, rows):
    return getattr(model, "decision_function", model.predict)(rows)


@pytest.mark.parametrize("cache", [200, SMALL])
@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
def test_it_gives_the_model_of_the_dense_matrix(name, cache):
    y, options = LABELS if "SVC" in name else VALUES[:400], {"kernel": "precomputed", "tol": 1e-7}
    ours = getattr(wm, name)(cache_size=cache, **options).fit(K, y)
    # LIBSVM takes minutes over NuSVR at this tol.
    theirs = getattr(wm if name == "NuSVR" else svm, name)(**options).fit(K.toarray(), y)
    assert ours.certificate_.reason == "optimal"
    assert_allclose(scores(ours, NEW), scores(theirs, NEW.toarray()), atol=1e-3)


@pytest.mark.parametrize("form", [sp.csr_matrix, sp.csc_array, sp.coo_array])
@pytest.mark.parametrize("kind", [wm.TunedSVC, wm.TunedSVR, wm.KernelRidge])
def test_searches_and_ridges_take_it_too(kind, form):
    options = {} if kind is wm.KernelRidge else {"param_grid": {"C": [0.1, 1]}, "tol": 1e-7}
    model = kind(kernel="precomputed", cache_size=SMALL, **options)
    y = LABELS if is_classifier(model) else VALUES[:400]
    expected = scores(model.fit(K.toarray(), y), NEW.toarray())
    assert_allclose(scores(model.fit(form(K), y), form(NEW)), expected, atol=1e-4)


def test_probabilities_and_folds():
    model = wm.SVC(kernel="precomputed", probability=True, random_state=0)
    found, expected = (
        cross_val_score(model, each, LABELS, scoring="neg_log_loss") for each in (K, K.toarray())
    )
    assert_allclose(found, expected)


@pytest.mark.parametrize("cache", [200, SMALL])
def test_a_matrix_that_is_no_kernel_is_refused(cache):
    model, uneven = wm.SVC(kernel="precomputed", cache_size=cache), K.tolil()
    uneven[3, 390] = 9
    with pytest.raises(ValueError, match="row 3, column 390"):
        model.fit(uneven, LABELS)
    with pytest.raises(ValueError, match="square"):
        model.fit(K[:, :50], LABELS)


def test_a_large_one_is_never_filled_in():
    size = 20_000  # 3.2 GB with its zeros
    band = sp.diags_array([0.4, 1, 0.4], offsets=[-1, 0, 1], shape=(size, size), format="csr")
    y = np.arange(size) // 50 % 2
    tracemalloc.start()
    try:
        model = wm.SVC(kernel="precomputed").fit(band, y)
        assert (model.predict(band) == y).all()
        assert tracemalloc.get_traced_memory()[1] < 500 << 20
    finally:
        tracemalloc.stop()
