"""`explain` on estimators, against enumeration of their own public outputs."""

import _thread
import itertools
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from shapley_oracle import of_arrays
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

import widemargin as wm
from widemargin.base import progress
from widemargin.insight.explanations import inputs as subjects

RANDOM = np.random.default_rng(0)
X = np.where(RANDOM.random((80, 5)) < 0.3, 0, RANDOM.normal(size=(80, 5)))
VALUE = X[:, 0] + X[:, 1] * X[:, 2] + 0.3 * RANDOM.normal(size=80)
TWO, MANY = VALUE > 0, np.array(list("abcd"))[np.digitize(VALUE, [-0.6, 0, 0.6])]
ROWS, BACKGROUND = X[:8], X[20:26]
KERNELS = [{"kernel": "rbf"}, {"kernel": "linear"}, {"kernel": "poly", "coef0": 1.0}]


def assert_explains(found, f, rows=ROWS, background=BACKGROUND):
    assert found.exact
    np.testing.assert_allclose(found.values, of_arrays(f, rows, background), rtol=0, atol=1e-9)
    np.testing.assert_allclose(found.outputs, f(rows), atol=1e-9)
    np.testing.assert_allclose(found.base_values + found.values.sum(axis=1), f(rows), atol=1e-9)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("kind", [wm.SVC, wm.NuSVC, wm.SVR, wm.NuSVR, wm.OneClassSVM])
def test_kernel_machines(kind, kernel, layout):
    kernel = kernel | {"nu": 0.7} if kind is wm.NuSVC else kernel  # the classes overlap
    model = kind(**kernel).fit(layout(X), TWO if "SVC" in kind.__name__ else VALUE)
    found = wm.explain(model, layout(ROWS), BACKGROUND)
    assert_explains(found, getattr(model, "decision_function", model.predict))
    assert found.pairs is None
    np.testing.assert_array_equal(found.data, ROWS)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (wm.LinearSVC(), TWO),
        (wm.LogisticRegression(), TWO),
        (wm.LinearSVR(), VALUE),
        (wm.Ridge(), VALUE),
        (wm.LinearRegression(), np.column_stack([VALUE, X[:, 3] + 1])),
        (wm.Ridge(fit_intercept=False), np.column_stack([VALUE, X[:, 3], -VALUE])),
        (wm.SVR(kernel="poly", degree=0), VALUE),
        (wm.TunedSVC(param_grid={"C": [1, 10]}, cv=2), TWO),
        (wm.TunedSVR(param_grid={"C": [1, 10]}, cv=2), VALUE),
    ],
)
def test_other_models(model, y):
    f = getattr(model.fit(X, y), "decision_function", model.predict)
    assert_explains(wm.explain(model, ROWS, sp.csr_array(BACKGROUND)), f)


@pytest.mark.parametrize("kernel", [*KERNELS, {"probability": True}])
def test_many_classes_explain_the_pair_of_the_first_two(kernel):
    model = wm.SVC(**kernel).fit(X, MANY)
    found = wm.explain(model, ROWS, BACKGROUND)
    standing = getattr(model, "predict_proba", model.decision_function)(ROWS)
    model.decision_function_shape = "ovo"
    pairs = list(itertools.combinations("abcd", 2))
    expected = of_arrays(model.decision_function, ROWS, BACKGROUND)
    assert [winner for winner, _ in found.pairs] == model.predict(ROWS).tolist()
    for row, (winner, second) in enumerate(found.pairs):
        assert second == next(c for c in model.classes_[np.argsort(-standing[row])] if c != winner)
        values = expected[row, :, pairs.index(tuple(sorted((winner, second))))]
        np.testing.assert_allclose(found.values[row], values * (1, -1)[winner > second], atol=1e-9)
    np.testing.assert_allclose(found.base_values + found.values.sum(axis=1), found.outputs)


@pytest.mark.parametrize("model", [wm.LinearSVC(), wm.LogisticRegression()])
def test_many_linear_classes_explain_the_lead_of_the_winner(model):
    scores = model.fit(X, MANY).decision_function(ROWS)
    expected = of_arrays(model.decision_function, ROWS, BACKGROUND)
    found, rows = wm.explain(model.sparsify(), ROWS, BACKGROUND), np.arange(len(ROWS))
    first, second = np.argsort(-scores).T[:2]
    assert found.pairs == list(zip(model.classes_[first], model.classes_[second], strict=True))
    np.testing.assert_allclose(found.values, expected[rows, :, first] - expected[rows, :, second])
    np.testing.assert_allclose(found.outputs, scores[rows, first] - scores[rows, second])


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize(
    "kernel",
    [
        {"kernel": "sigmoid", "gamma": 0.1},
        {"kernel": rbf_kernel},
        {"kernel": "poly", "degree": 13, "gamma": 0.02, "coef0": 1},
    ],
)
def test_other_kernels_are_sampled_and_say_so(kernel, layout):
    model = wm.SVR(**kernel).fit(layout(X), VALUE)
    found = wm.explain(model, layout(ROWS[:2]), BACKGROUND)
    misses = abs(found.values - of_arrays(model.predict, ROWS[:2], BACKGROUND))
    assert not found.exact
    assert "sampled" in repr(found)
    assert (misses <= 5 * found.errors + 1e-9).all()
    assert 0 < found.errors.max() < 0.05 * abs(found.values).max()
    np.testing.assert_allclose(found.base_values + found.values.sum(1), model.predict(ROWS[:2]))


def test_a_kernel_function_gets_the_frames_that_it_was_fitted_to():
    frame, used = pd.DataFrame(X, columns=list("vwxyz")), ["v", "x"]
    model = wm.SVC(kernel=lambda a, b: laplacian_kernel(a[used], b[used])).fit(frame, MANY)
    found = wm.explain(model, frame[:1])
    assert found.feature_names == list("vwxyz")
    np.testing.assert_array_equal(abs(found.values[0]) > 1e-12, [True, False, True, False, False])
    assert len(found.support_vectors(0, 2)) == 2


def test_wide_sparse_rows_equal_their_few_columns():
    places = [3, 700, 20_000, 31_234, 49_999]
    spread = sp.csr_matrix((np.ones(5), (range(5), places)), (5, 50_000))
    wide, narrow = sp.csr_matrix(X) @ spread, wm.SVC(gamma=0.3).fit(X, TWO)
    found = wm.explain(wm.SVC(gamma=0.3).fit(wide, TWO), wide[:8], wide[20:26])
    expected = of_arrays(narrow.decision_function, ROWS, BACKGROUND)
    np.testing.assert_allclose(found.values, expected @ spread, atol=1e-6)


@pytest.mark.parametrize("kernel", KERNELS)
def test_machines_whose_vectors_are_not_support_vectors(kernel):
    low_rank = wm.NystroemSVR(n_components=9, **kernel).fit(X, VALUE)
    small = wm.compress(wm.SVC(**kernel).fit(X, TWO), 4)
    for model, f in (low_rank, low_rank.predict), (small, small.decision_function):
        assert_explains(found := wm.explain(model, ROWS, BACKGROUND), f)
        assert found.support_vectors(0)[0].training_row is None


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("widths", [(3, 5), (7, 7), (7, 4), (5, 6)])
def test_a_model_from_a_libsvm_file_takes_rows_of_any_width(kernel, widths, tmp_path):
    wm.export(wm.SVR(**kernel).fit(X, VALUE), tmp_path / "svr.model", format="libsvm")
    model, more = wm.load(tmp_path / "svr.model"), np.hstack([X, X[::-1, :2]])
    rows, background = more[:8, : widths[0]], more[20:26, : widths[1]]
    found = wm.explain(model, rows, background)
    padded = (np.pad(M, ((0, 0), (0, max(widths) - M.shape[1]))) for M in (rows, background))
    assert_explains(found, model.predict, *padded)
    assert len(found.feature_names) == max(widths)
    assert found.support_vectors(0)[0].training_row is None
    assert model.n_features_in_ == 5


def test_the_default_backgrounds():
    kernel, linear = wm.SVR().fit(X, VALUE), wm.Ridge().fit(X, VALUE)
    assert_explains(wm.explain(kernel, ROWS), kernel.predict, ROWS, kernel.support_vectors_)
    assert_explains(wm.explain(linear, ROWS), linear.predict, ROWS, ROWS)
    assert_explains(wm.explain(linear, X[:1]), linear.predict, X[:1], np.zeros((1, 5)))


def test_a_model_without_support_vectors_has_nothing_to_share():
    with pytest.warns(UserWarning, match="epsilon covers"):
        model = wm.SVR(epsilon=100).fit(X, VALUE)
    found = wm.explain(model, ROWS)
    assert not found.values.any()
    assert found.support_vectors(0) == []
    np.testing.assert_array_equal(found.base_values, model.predict(ROWS))


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_support_vectors_add_up_to_the_output(kernel):
    model = wm.SVR(**kernel).fit(X, VALUE)
    vectors = wm.explain(model, ROWS).support_vectors(3, count=1000)
    terms = [each.contribution for each in vectors]
    assert sum(terms) + model.intercept_[0] == pytest.approx(model.predict(ROWS)[3])
    assert terms == sorted(terms, key=abs, reverse=True)
    for each in vectors:
        np.testing.assert_array_equal(each.data, X[each.training_row])
        np.testing.assert_array_equal(each.data, model.support_vectors_[each.position])


@pytest.mark.filterwarnings("ignore")  # those of shap's own imports
def test_it_converts_to_shap_and_agrees_with_it():
    shap = pytest.importorskip("shap")
    model = wm.SVR().fit(X, VALUE)
    ours = wm.explain(model, ROWS, BACKGROUND).to_shap()
    theirs = shap.KernelExplainer(model.predict, BACKGROUND)(ROWS, silent=True)
    assert isinstance(ours, shap.Explanation)
    for name in "values", "base_values", "data":
        np.testing.assert_allclose(getattr(ours[2], name), getattr(theirs[2], name), atol=1e-8)


@pytest.mark.parametrize(
    ("model", "rows", "background", "error", "message"),
    [
        (wm.SVC(), ROWS, None, NotFittedError, "not fitted"),
        (wm.TunedSVC(), ROWS, None, NotFittedError, "not fitted"),
        (make_pipeline(Normalizer(), wm.SVC()), ROWS, None, TypeError, "a Normalizer.* last step"),
        (Path("model.wm"), ROWS, None, TypeError, "Load a saved model first"),
        ("precomputed", ROWS, None, ValueError, "precomputed kernel has no features"),
        ("rbf", ROWS[:, :4], None, ValueError, "rows must be.*4 features"),
        ("rbf", ROWS[0], None, ValueError, "Reshape"),
        ("rbf", ROWS, ROWS[:0], ValueError, "background must be.*0 sample"),
        ("rbf", ROWS, ROWS * np.nan, ValueError, "background contains NaN"),
        ("rbf", "rows.csv", None, TypeError, "cannot be a path"),
        ("poly", ROWS * 1e120, None, ValueError, "too (far|large)"),
    ],
)
def test_senseless_requests(model, rows, background, error, message):
    if isinstance(model, str):
        model = wm.SVC(kernel=model).fit(X @ X.T if model == "precomputed" else X, TWO)
    with pytest.raises(error, match=message):
        wm.explain(model, rows, background)


def test_senseless_questions_of_a_result(monkeypatch):
    found = wm.explain(model := wm.Ridge().fit(X, VALUE), ROWS)
    with pytest.raises(ValueError, match="Ridge has no support vectors"):
        found.support_vectors(0)
    with pytest.raises(IndexError, match="from 0 to 7"):
        found.support_vectors(8)
    with pytest.raises(ValueError, match="above zero"):
        found.telling_words(0)
    monkeypatch.setattr(subjects, "_MOST_VALUES", 39)
    with pytest.raises(ValueError, match="at most 7 rows"):
        wm.explain(model, ROWS)


def test_progress_shows_only_for_long_work(capsys, monkeypatch):
    model = wm.SVR().fit(X, VALUE)
    wm.explain(model, ROWS)
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    wm.explain(model, ROWS, verbose=False)
    assert capsys.readouterr().err == ""
    wm.explain(model, ROWS)
    assert "100%" in capsys.readouterr().err


def test_a_long_request_can_be_interrupted():
    wide = np.random.default_rng(0).random((400, 3000))
    model = wm.SVR().fit(wide, wide[:, 0])
    wm.explain(model, wide[:1], wide[1:2])  # compiles
    threads, started = threading.active_count(), time.monotonic()
    (timer := threading.Timer(0.3, _thread.interrupt_main)).start()
    with pytest.raises(KeyboardInterrupt):
        wm.explain(model, wide, wide, verbose=False)  # minutes of work
    timer.join()
    assert time.monotonic() - started < 20
    assert threading.active_count() == threads
