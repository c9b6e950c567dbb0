"""The Laplacian kernel and sums of scaled terms, in each place that takes a kernel."""

import pickle
from typing import get_args

import numpy as np
import pytest
import scipy.sparse as sp
from exporting import Served, assert_near
from numpy.testing import assert_allclose, assert_array_equal
from shapley_oracle import of_arrays
from sklearn.base import clone
from sklearn.metrics.pairwise import laplacian_kernel, polynomial_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV

import widemargin as wm
from widemargin.cli import choices
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.laplacian import Laplacian
from widemargin.kernels.polynomial import Polynomial
from widemargin.kernels.rbf import Rbf
from widemargin.kernels.registry import KERNELS
from widemargin.kernels.terms import DOT, Term

RANDOM = np.random.default_rng(0)
DENSE = RANDOM.normal(size=(700, 6))
SPARSE = sp.csr_array(RANDOM.normal(size=(700, 60)) * (RANDOM.random((700, 60)) < 0.1))
U, V = RANDOM.uniform(0, 0.6, (2, 6))
SUM = Kernel(
    (Laplacian(weight=2, scales=U), Rbf(weight=0.5, scales=V), Polynomial(0.1, 1.0, 2, weight=0.1))
)
# Five numbers, then codes of 3, 12 and 5,000 levels. Each term leaves some of them out.
CODED = np.c_[DENSE[:, :5], RANDOM.integers([3, 12, 5000], size=(700, 3)) * [1, 7, 1]]
IS_CODE = np.arange(8) >= 5
CODED, IS_CODE = CODED[:, [0, 5, 1, 2, 6, 3, 7, 4]], IS_CODE[[0, 5, 1, 2, 6, 3, 7, 4]]
LEARNT = Kernel(
    (
        Laplacian(weight=2, scales=np.array([0.3, 0.5, 0, 0.2, 0, 0, 0.1, 0.1]), codes=IS_CODE),
        Rbf(0.5, scales=np.array([0, 0.4, 0.5, 0.3, 0.6, 0.2, 0, 0]), codes=IS_CODE),
        Laplacian(weight=0.3, scales=np.array([0, 0.5, 0, 0, 0.9, 0, 0, 0]), codes=IS_CODE),
        Rbf(weight=0.2, scales=np.zeros(8)),
    )
)


def learnt(A, B):
    gaps = np.where(IS_CODE, A[:, None] != B, np.abs(A[:, None] - B))
    distances = (t.gamma * ((gaps * t.scales) ** t.inner).sum(axis=2) for t in LEARNT.terms)
    return sum(t.weight * np.exp(-d) for t, d in zip(LEARNT.terms, distances, strict=True))


def laplacian(A, B):
    return laplacian_kernel(A, B, gamma=0.2)


def summed(A, B):
    local = 2 * laplacian_kernel(A * U, B * U, 1) + 0.5 * rbf_kernel(A * V, B * V, 1)
    return local + 0.1 * polynomial_kernel(A, B, 2, 0.1, 1)


CASES = pytest.mark.parametrize(
    ("kernel", "oracle", "X"),
    [
        ("laplacian", laplacian, DENSE),
        ("laplacian", laplacian, SPARSE),
        (SUM, summed, DENSE),
        (LEARNT, learnt, CODED),
    ],
    ids=["dense", "sparse", "sum", "codes"],
)


def full(X):
    return X.toarray() if sp.issparse(X) else X


def targets(estimator, X):
    X = np.where(IS_CODE, X % 3, X) if X is CODED else X
    y = np.abs(full(X)[:, :3]).sum(axis=1) + full(X)[:, 3:].sum(axis=1) / 3
    return y if "SVR" in estimator.__name__ else np.digitize(y, np.quantile(y, [0.3, 0.65]))


def values(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@CASES
@pytest.mark.parametrize("rows", [90, 600])  # the larger is searched in float32
@pytest.mark.parametrize("estimator", [wm.SVC, wm.NuSVC, wm.SVR, wm.NuSVR, wm.OneClassSVM])
def test_it_is_the_model_of_the_precomputed_kernel(estimator, rows, kernel, oracle, X):
    y, known, new = targets(estimator, X)[:rows], full(X)[:rows], full(X)[rows:]
    model = estimator(kernel=kernel, gamma=0.2, tol=1e-8).fit(X[:rows], y)
    other = estimator(kernel="precomputed", tol=1e-8).fit(oracle(known, known), y)
    assert model.certificate_.reason == "optimal"
    assert_allclose(values(model, X[rows:]), values(other, oracle(new, known)), atol=1e-5)
    assert_array_equal(values(pickle.loads(pickle.dumps(model)), new), values(model, new))


@CASES
def test_nystroem_on_every_row_is_the_exact_model(kernel, oracle, X):
    y, known = targets(wm.SVR, X)[:100], full(X)[:100]
    model = wm.NystroemSVR(kernel=kernel, gamma=0.2, tol=1e-9).fit(X[:100], y)
    exact = wm.SVR(kernel="precomputed", tol=1e-8).fit(oracle(known, known), y)
    assert_allclose(model.predict(X), exact.predict(oracle(full(X), known)), atol=1e-3)
    fewer = wm.NystroemSVR(kernel=kernel, gamma=0.2, n_components=200, C=10)
    assert fewer.fit(X, targets(wm.SVR, X)).score(X, targets(wm.SVR, X)) > 0.6


@CASES
def test_a_search_scores_as_scikit_learns_does(kernel, oracle, X):
    y, grid = targets(wm.SVR, X), {"C": [0.1, 10]}
    ours = wm.TunedSVR(kernel=kernel, gamma=0.2, param_grid=grid, cv=3, tol=1e-6).fit(X, y)
    theirs = GridSearchCV(wm.SVR(kernel="precomputed", tol=1e-6), grid, cv=3)
    theirs.fit(oracle(full(X), full(X)), y)
    scores = [each.cv_results_["mean_test_score"] for each in (ours, theirs)]
    assert_allclose(*scores, atol=1e-4)


def test_the_width_is_found_in_any_units():
    y = targets(wm.SVC, DENSE)
    # The units change the order of the rows. At the default tol, that can tip a tie of two scores.
    search = wm.TunedSVC(kernel="laplacian", tol=1e-6)
    plain, large = (clone(search).fit(DENSE * unit, y) for unit in (1, 1024))
    assert plain.best_score_ > 0.75
    assert plain.best_params_["gamma"] == 1024 * large.best_params_["gamma"]
    plain, large = (wm.SVC(kernel="laplacian").fit(DENSE * unit, y) for unit in (1, 1024))
    assert_array_equal(plain.predict(DENSE), large.predict(DENSE * 1024))


@pytest.mark.parametrize("kernel", ["laplacian", SUM])
def test_shapley_values_are_exact(kernel):
    model = wm.SVR(kernel=kernel).fit(DENSE[:100], targets(wm.SVR, DENSE)[:100])
    found = wm.explain(model, DENSE[100:103], DENSE[:7])
    assert_allclose(found.values, of_arrays(model.predict, DENSE[100:103], DENSE[:7]), atol=1e-9)


@pytest.mark.parametrize(("rows", "others"), [(1, 1), (30, 20)])  # by pairs, and by coalitions
def test_shapley_values_of_codes_are_exact(rows, others):
    model = wm.SVR(kernel=LEARNT).fit(CODED[:100], targets(wm.SVR, CODED)[:100])
    found = wm.explain(model, CODED[100 : 100 + rows], CODED[:others])
    wanted = of_arrays(model.predict, CODED[100 : 100 + rows], CODED[:others])
    assert_allclose(found.values, wanted, atol=1e-9)


def test_landmarks_and_compressed_vectors_keep_real_codes():
    y = targets(wm.SVR, CODED)
    low_rank = wm.NystroemSVR(kernel=LEARNT, n_components=40).fit(CODED, y)
    for model in low_rank, wm.compress(wm.SVR(kernel=LEARNT).fit(CODED, y), 200):
        assert np.isin(model.support_vectors_[:, IS_CODE], CODED[:, IS_CODE]).all()


def test_a_term_may_be_longer_than_one_pass_over_a_panel():
    random = np.random.default_rng(1)
    X, codes = random.integers(3, size=(40, 2100)) * 1.0, np.arange(2100) >= 1030
    model = wm.SVR(kernel=Kernel((Rbf(1e-3, codes=codes),))).fit(X, X[:, 0])
    vectors = model.support_vectors_
    K = np.exp(-1e-3 * np.where(codes, X[:, None] != vectors, (X[:, None] - vectors) ** 2).sum(2))
    assert_allclose(model.predict(X), K @ model.dual_coef_[0] + model.intercept_)


@CASES
def test_compression_reports_its_loss(kernel, oracle, X):
    model = wm.SVR(kernel=kernel, gamma=0.1).fit(X[:500], targets(wm.SVR, X)[:500])
    small = wm.compress(model, 150, X=X[500:600])
    errors = small.predict(X[600:]) - model.predict(X[600:])
    assert small.support_vectors_.shape[0] == 150
    assert errors.std() / model.predict(X[600:]).std() < 1.5 * small.compression_.disagreement < 0.6
    assert np.abs(errors).max() <= (small.compression_.bound or np.inf)


@CASES
def test_onnx_gives_the_same_predictions(kernel, oracle, X, tmp_path):
    model = wm.SVR(kernel=kernel, gamma=0.2).fit(X[:300], targets(wm.SVR, X)[:300])
    [found] = Served(model, tmp_path, dtype="float64")(full(X))
    assert_near(found, model.predict(X))


@CASES
def test_the_model_file_keeps_it(kernel, oracle, X, tmp_path):
    model = wm.SVC(kernel=kernel).fit(X[:200], targets(wm.SVC, X)[:200])
    wm.save(model, tmp_path / "model.wm")
    assert_array_equal(values(wm.load(tmp_path / "model.wm"), X), values(model, X))


def test_columns_that_no_vector_uses_count_in_the_distance():
    wide = sp.hstack([SPARSE, sp.csr_array((700, 100_000))], format="csr")
    model = wm.SVR(kernel="laplacian", gamma=0.2).fit(wide, targets(wm.SVR, SPARSE))
    moved = wide[:5] + sp.csr_array(([1.0, -2.0], ([0, 0], [70, 9000])), (5, wide.shape[1]))
    sums = model.predict(wide[:5]) - model.intercept_
    assert_allclose(model.predict(moved) - model.intercept_, sums * np.exp([-0.6, 0, 0, 0, 0]))


def test_what_is_unknown_is_an_error():
    class Stranger(Term):
        name, inner, parameters = "stranger", DOT, ()

    with pytest.raises(ValueError, match="no kernel 'cosine'"):
        Kernel.of("cosine")
    with pytest.raises(TypeError, match="Stranger has no compiled profile"):
        _ = Kernel((Stranger(),)).records
    with pytest.raises(ValueError, match="scales for 6 features, not 60"):
        wm.SVR(kernel=SUM).fit(SPARSE, np.arange(700))
    with pytest.raises(ValueError, match="cannot take codes"):
        Polynomial(codes=IS_CODE)
    with pytest.raises(ValueError, match="LIBSVM has no laplacian kernel"):
        wm.export(wm.SVR(kernel="laplacian").fit(DENSE, DENSE[:, 0]), "x.model", format="libsvm")


def test_the_command_line_offers_every_kernel():
    assert set(get_args(choices.KernelName)) == set(KERNELS)
