"""One problem gives one model, in whatever form it comes."""

import itertools
import tracemalloc

import numpy as np
import oracles
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from samples import NAMES, make, rows_and_targets, scores

import widemargin as wm


def csr64(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def unsorted_with_repeats(X):
    half = sp.csr_array(X[:, ::-1] / 2)
    columns = np.repeat(X.shape[1] - 1 - half.indices, 2)
    return sp.csr_array((np.repeat(half.data, 2), columns, 2 * half.indptr), X.shape)


def strided(X):
    return np.repeat(X, 2, axis=1)[:, ::2]


FORMS = [np.float32, np.asfortranarray, strided, np.ndarray.tolist, sp.csr_matrix, sp.csc_array]
FORMS += [csr64, unsorted_with_repeats, lambda X: sp.csr_array(X, dtype=np.float32)]


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("density", [1, 0.1])
def test_forms_mix_freely_between_fit_and_predict(kernel, density):
    X, y = rows_and_targets("SVC", 450, 30, classes=3, density=density)
    X = np.round(8 * X) / 8  # exact in float32
    options = {"kernel": kernel, "gamma": 0.125, "decision_function_shape": "ovo"}
    expected = wm.SVC(**options).fit(X, y).decision_function(X)
    for form in FORMS:
        model = wm.SVC(**options).fit(form(X), y)
        for other in FORMS:
            assert_allclose(model.decision_function(other(X[:40])), expected[:40], atol=1e-9)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_billions_of_empty_columns_cost_nothing(kernel):
    X, y = rows_and_targets("SVC", 100, 20, density=0.3)
    narrow = csr64(X)
    wide = sp.csr_array((narrow.data, narrow.indices << 32, narrow.indptr), (100, 20 << 32))
    model = wm.SVC(kernel=kernel, gamma=0.1)
    expected = model.fit(X, y).decision_function(X)
    assert_allclose(model.fit(wide, y).decision_function(wide), expected, atol=1e-6)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("rows", [50, 700])
def test_weights_equal_repeats_in_any_order(name, rows):
    X, y = rows_and_targets(name, rows, classes=3)
    rng = np.random.default_rng(0)
    weights = rng.integers(4, size=rows)
    copies = rng.permutation(np.repeat(np.arange(rows), weights))
    options = {"class_weight": "balanced"} if name.endswith("SVC") else {}
    weighted = make(name, tol=1e-8, **options).fit(X, y, sample_weight=weights)
    repeated = make(name, tol=1e-8, **options).fit(X[copies], y[copies])
    assert_allclose(scores(weighted, X), scores(repeated, X), atol=1e-6)
    assert weights[weighted.support_].all()
    assert_array_equal(weighted.support_vectors_, X[weighted.support_])


@pytest.mark.parametrize("name", NAMES)
def test_repeated_rows_each_stay_within_their_own_bound(name):
    X, y = rows_and_targets(name, 900, 2, classes=3)
    X, y = np.round(2 * X), np.round(y)
    weights = np.random.default_rng(0).choice([0.5, 1, 2], 900)
    model = make(name, gamma=0.5).fit(X, y, sample_weight=weights)
    assert oracles.violation(model, oracles.kernel_of(model, X, X), y, weights) <= model.tol


@pytest.mark.parametrize("name", ["SVC", "NuSVC"])
def test_class_weights_are_sample_weights(name):
    X, y = rows_and_targets(name, classes=3)
    labels = np.array(["0", "1", "2"], object)[y]
    by_class = make(name, gamma=0.3, class_weight={"1": 1.5}).fit(X, labels)
    by_row = make(name, gamma=0.3).fit(X, labels, sample_weight=np.where(y == 1, 1.5, 1))
    assert_allclose(scores(by_class, X), scores(by_row, X), atol=1e-6)
    assert by_class.class_weight_.tolist() == [1, 1.5, 1]


@pytest.mark.parametrize("absent", range(3))
def test_a_class_without_weight_is_as_if_it_had_no_rows(absent):
    X, y = rows_and_targets("SVC", classes=3)
    kept = y != absent
    model = wm.SVC().fit(X, y, sample_weight=kept)
    assert absent not in model.classes_
    assert_allclose(scores(model, X), scores(wm.SVC().fit(X[kept], y[kept]), X), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "kernel"),
    [*itertools.product(NAMES, ["rbf"]), *itertools.product(NAMES[:4], ["linear"])],
)
@pytest.mark.parametrize(("rows", "columns"), [(40, 2), (600, 30)])
def test_an_offset_such_as_a_timestamp_changes_nothing(name, kernel, rows, columns):
    X, y = rows_and_targets(name, rows, columns)
    X, model = np.round(64 * X) / 64, make(name, kernel=kernel, tol=1e-6)
    if name == "NuSVC":
        model.set_params(nu=0.8)
    expected = scores(model.fit(X, y), X)
    assert_allclose(scores(model.fit(X + 1.7e9, y), X + 1.7e9), expected, atol=1e-4)


def test_a_polynomial_of_huge_values_separates_close_rows():
    X = np.array([[1.0, 50_000], [4, 50_000]])
    model = wm.SVC(kernel="poly", degree=2, gamma=1.0).fit(X, [0, 1])
    assert_allclose(model.decision_function(X), [-1, 1], atol=1e-3)


def test_a_kernel_function_may_compare_strings():
    def shared_letters(left, right):
        return [[len(set(a) & set(b)) for b in right] for a in left]

    model = wm.SVC(kernel=shared_letters).fit(["aab", "abb", "xyy", "xxy"], [0, 0, 1, 1])
    assert model.predict(["ba", "y"]).tolist() == [0, 1]


def test_a_kernel_function_is_called_in_tiles_beyond_the_cache_size():
    X, y = rows_and_targets("SVC", 900, classes=3)
    sizes = []

    def kernel(A, B):
        sizes.append(len(A) * len(B))
        return oracles.kernel_matrix(A, B, gamma=0.3)

    model = wm.SVC(kernel=kernel, cache_size=1).fit(X, y)
    assert max(sizes) < 900 * 900 / 2
    assert oracles.violation(model, kernel(X, X), y) <= model.tol


@pytest.mark.parametrize("cache_size", [0.001, 3, 200])
def test_any_cache_size_reaches_the_optimum(cache_size):
    X, y = rows_and_targets("SVC", 2400, 200, classes=3)
    model = wm.SVC(gamma=0.005, C=3, cache_size=cache_size).fit(X, y)
    assert oracles.violation(model, oracles.kernel_of(model, X, X), y) <= model.tol


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_columns_unseen_in_training_count_in_a_distance(kernel):
    X, y = rows_and_targets("SVC", 100, 20, density=0.3)
    X[:50, 10:] = 0
    narrow = csr64(X)
    wide = sp.csr_array((narrow.data, narrow.indices << 30, narrow.indptr), (100, 20 << 30))
    model = wm.SVC(kernel=kernel, gamma=0.1)
    expected = model.fit(X[:50], y[:50]).decision_function(X)
    assert_allclose(model.fit(wide[:50], y[:50]).decision_function(wide), expected, atol=1e-6)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_sparse_rows_are_never_made_dense_for_a_dense_model(kernel):
    X, y = rows_and_targets("SVC", 10, 5000)
    model, rows = wm.SVC(kernel=kernel, n_jobs=1).fit(X, y), sp.eye_array(5000, format="csr")
    model.predict(rows[:1])
    tracemalloc.start()
    model.predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000 * 5000 * 8 / 10
