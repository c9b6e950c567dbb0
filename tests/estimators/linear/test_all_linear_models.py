"""What every linear estimator must do."""

import inspect
import signal
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from samples import make, rows_and_targets, scores
from sklearn import linear_model, svm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import widemargin as wm
from widemargin.backends.cpu import stored_design
from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.estimators.linear.paths import fit_path

NAMES = ["LinearRegression", "Ridge", "LogisticRegression", "LinearSVC", "LinearSVR"]
ITERATIVE = NAMES[2:]


def data(name, *shape, **options):
    return rows_and_targets("SVC" if name in NAMES[2:4] else "SVR", *shape, **options)


@parametrize_with_checks([*map(make, NAMES), wm.LinearSVC(loss="hinge")])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", NAMES)
def test_parameters_and_defaults(name):
    theirs = inspect.signature(getattr(svm, name, None) or getattr(linear_model, name)).parameters
    ours = make(name).get_params()
    for parameter in theirs.values():
        # scikit-learn 1.8 moved the choice of penalty to l1_ratio, whose default had been None.
        moved = parameter.name == "penalty" or (parameter.name, parameter.default) == (
            "l1_ratio",
            None,
        )
        if not (name == "LogisticRegression" and moved) and parameter.default != "deprecated":
            assert ours[parameter.name] == parameter.default


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", ["LinearRegression", "LogisticRegression"])
def test_units_do_not_change_unpenalised_predictions(name, seed, form):
    X, y = data(name, 300, 5, seed=seed, classes=2 + seed % 2)
    rng, X = np.random.default_rng(seed), np.round(64 * X)
    other = (X + np.round(10 ** rng.uniform(0, 9, 5))) * 2.0 ** rng.integers(-30, 30, 5)
    model = make(name, **({"C": np.inf} if name.startswith("Log") else {}))
    expected = scores(model.fit(X, y), X)
    assert_allclose(scores(model.fit(form(other), y), other), expected, atol=1e-6)


@pytest.mark.parametrize("name", NAMES)
def test_the_intercept_is_free(name):
    X, y = data(name, classes=3)
    expected = scores(make(name).fit(X, y), X)
    assert_allclose(scores(make(name).fit(X + 2020, y), X + 2020), expected, atol=1e-6)


@pytest.mark.parametrize("density", [1, 0.1])
@pytest.mark.parametrize("name", NAMES)
def test_forms_of_X_give_one_model(name, density):
    X, y = data(name, 300, 30, classes=3, density=density)
    X = np.round(8 * X) / 8
    expected = scores(make(name).fit(X, y), X)
    spread = sp.csr_array(X)
    wide = sp.csr_array((spread.data, spread.indices << 12, spread.indptr), (300, 30 << 12))
    for rows in X.astype(np.float32), sp.csc_matrix(X), spread.astype(np.float32), wide:
        assert_allclose(scores(make(name).fit(rows, y), rows), expected, atol=1e-6)


def test_each_class_is_fitted_against_the_rest():
    X, y = data("LinearSVC", classes=3)
    model = wm.LinearSVC().fit(X, y)
    for k in range(3):
        alone = wm.LinearSVC().fit(X, y == k)
        assert_allclose(model.decision_function(X)[:, k], alone.decision_function(X))
        assert_allclose(model.margin_[k], 2 / np.linalg.norm(alone.coef_))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (wm.LinearSVC(multi_class="ovo"), "The 'multi_class' parameter"),
        (wm.LinearSVC("l1", "hinge"), "penalty='l1' and loss='hinge' is not supported"),
        (wm.LogisticRegression(solver="adam"), "The 'solver' parameter"),
        (wm.LogisticRegression(l1_ratio=2), "The 'l1_ratio' parameter"),
        (wm.Ridge(-1), "The 'alpha' parameter"),
        (wm.Ridge([1, 2]), "2 penalties, but y has 1 targets"),
    ],
)
def test_what_is_not_offered_is_refused_by_name(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*data("LinearSVC"))


@pytest.mark.parametrize("name", NAMES)
def test_bad_input_is_located(name):
    X, y = data(name)
    with pytest.raises(ValueError, match="sample_weight is negative at row 2"):
        make(name).fit(X, y, np.where(np.arange(60) == 2, -1, 1))
    with pytest.raises(ValueError, match="y contains NaN at row 3"):
        make(name).fit(X, np.where(np.arange(60) == 3, np.nan, y))
    with pytest.raises(ValueError, match="the limit is 536,870,912"):
        make(name).fit(sp.csr_array((60, 1 << 40)), y)
    model, X[7, 1] = make(name).fit(X, y), np.nan
    for call in model.predict, lambda X: model.fit(X, y):
        with pytest.raises(ValueError, match="NaN at row 7, column 1"):
            call(X)


@pytest.mark.parametrize("name", ITERATIVE)
@pytest.mark.parametrize("limit", [{"max_iter": 1}, {"time_limit": 1e-9}])
def test_a_limit_stops_the_fit_with_a_true_certificate(name, limit):
    X, y = data(name, 300)
    with pytest.warns(ConvergenceWarning, match=f"reached {next(iter(limit))}") as caught:
        proof = make(name, C=10.0, **limit).fit(X, y).certificate_
    assert caught[0].filename == __file__
    assert proof.dual <= make(name, C=10.0).fit(X, y).certificate_.primal < proof.primal


@pytest.mark.parametrize("name", ITERATIVE)
def test_a_warm_start_saves_steps(name):
    X, y = data(name, 20_000)
    model = make(name, warm_start=True)
    cold = model.fit(X, y).certificate_
    warm = model.fit(X, y).certificate_
    assert warm.iterations < cold.iterations
    assert_allclose(warm.primal, cold.primal, rtol=model.tol)


@pytest.mark.parametrize("name", NAMES[1:])
def test_a_path_gives_the_separate_fits(name):
    X, y = data(name, classes=3)
    parameter, values = ("alpha", [100, 1, 0.01]) if name == "Ridge" else ("C", [0.01, 1, 100])
    for model, value in zip(list(fit_path(make(name), X, y, values)), values, strict=True):
        assert model.get_params() == make(name, **{parameter: value}).get_params()
        assert_allclose(scores(model, X), scores(clone(model).fit(X, y), X), atol=1e-6)


@pytest.mark.parametrize("name", NAMES)
def test_threads_repeat_their_bits_and_copy_no_dense_X(name):
    X, y = data(name, 40_000, 100)
    first = make(name, n_jobs=3).fit(X, y)
    tracemalloc.start()
    second = make(name, n_jobs=3).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(first.coef_, second.coef_)
    assert peak < X.nbytes / 2


@pytest.mark.parametrize("name", NAMES)
def test_progress_and_ctrl_c(name, capsys, monkeypatch):
    X, y = data(name)
    model = make(name, verbose=True).fit(X, y)
    assert "100%" in capsys.readouterr().err
    monkeypatch.setattr(StoredDesign, "gram", lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:, :2], y)
    assert model.n_features_in_ == 4


def peak_bytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("form", [np.asfortranarray, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "model", [wm.LinearRegression(positive=True), wm.LogisticRegression(C=0.01, l1_ratio=1)]
)
def test_X_is_copied_at_most_once_and_never_changed(model, dtype, form, monkeypatch):
    monkeypatch.setattr(stored_design, "_SMALL_BYTES", 1 << 18)
    X, y = data("LinearSVC", 8000, 150, density=0.9)
    X[:, 3] = 2000 + np.arange(8000) % 25
    rows = form(X.astype(dtype))
    size = rows.data.nbytes + rows.indices.nbytes if sp.issparse(rows) else rows.nbytes
    expected = scores(clone(model).fit(X.astype(dtype), y), X)
    model.set_params(n_jobs=1).fit(rows, y)  # compiles
    if form is sp.csc_array:  # old SciPy copies the indices once more as it converts
        size = max(size, peak_bytes(rows.tocsr))
    assert peak_bytes(lambda: model.fit(rows, y)) < size + (3 << 20)
    assert_array_equal(rows.toarray() if sp.issparse(rows) else rows, X.astype(dtype))
    assert_allclose(scores(model, X), expected, atol=0.02)
