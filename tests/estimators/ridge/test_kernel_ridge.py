"""Kernel ridge and kernel logistic regression, against scikit-learn and plain NumPy."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from exporting import Served, assert_near
from numpy.testing import assert_allclose, assert_array_equal
from samples import IS_OLDEST
from shapley_oracle import of_arrays
from sklearn import kernel_ridge, linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.utils.estimator_checks import parametrize_with_checks

import widemargin as wm
from widemargin.estimators.ridge.models import KernelLogisticRegression
from widemargin.native.threads import single_threaded_blas
from widemargin.solvers.kernel_ridge import exact, on_landmarks

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(3000, 5))
VALUE = 2 + np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * RANDOM.normal(size=len(X))
TWO, THREE = np.c_[VALUE, X[:, 3]], np.digitize(VALUE, [1.5, 2.5])
WEIGHTS, NEW = RANDOM.uniform(0.2, 3, len(X)), RANDOM.normal(size=(50, 5))
RBF = {"kernel": "rbf", "gamma": 0.3}
MODELS = pytest.mark.parametrize(
    ("make", "y"),
    [
        (wm.KernelRidge, VALUE),
        (wm.KernelRidgeClassifier, THREE),
        (KernelLogisticRegression, VALUE > 2.8),
    ],
    ids=["ridge", "classes", "logistic"],
)


@pytest.fixture(autouse=True)
def _one_blas_thread():
    """The oracles' threads would spin against those of tests that run beside these."""
    with single_threaded_blas():
        yield


@pytest.fixture
def iterative(monkeypatch):
    """Conjugate gradients on few rows."""
    monkeypatch.setattr(exact, "MOST_FACTORED", 100)
    monkeypatch.setattr(exact, "_MOST_FACTORED_OFTEN", 100)


def scores(model, rows):
    return getattr(model, "decision_function", model.predict)(rows)


def by_features(model, vectors, rows, y, weights):
    """scikit-learn's linear model on the features that these vectors span: scores and objective."""
    values, directions = np.linalg.eigh(rbf_kernel(vectors, gamma=0.3))
    basis = directions[:, values > 1e-11] / np.sqrt(values[values > 1e-11])
    A, new = (rbf_kernel(each, vectors, gamma=0.3) @ basis for each in (rows, NEW))
    options = {"fit_intercept": model.fit_intercept}
    if isinstance(model, KernelLogisticRegression):
        other = linear_model.LogisticRegression(
            C=1 / model.alpha, solver="newton-cholesky", tol=1e-11, **options
        )
        losses = np.logaddexp(0, -(2 * y - 1) * other.fit(A, y, weights).decision_function(A))
    else:
        is_classes = isinstance(model, wm.KernelRidgeClassifier)
        Y = 2 * np.eye(3)[y] - 1 if is_classes else y
        other = linear_model.Ridge(model.alpha, **options).fit(A, Y, weights)
        losses = np.square(other.predict(A) - Y).reshape(len(A), -1).sum(axis=1) / 2
    return scores(other, new), weights @ losses + model.alpha * np.square(other.coef_).sum() / 2


@parametrize_with_checks(
    [wm.KernelRidge(), wm.KernelRidgeClassifier(kernel="rbf"), KernelLogisticRegression(tol=1e-16)]
)
def test_estimator_checks(estimator, check):
    is_binary = isinstance(estimator, KernelLogisticRegression)
    if IS_OLDEST and is_binary and "sample_weight_equivalence" in check.func.__name__:
        pytest.skip("scikit-learn 1.6 labels the weighted and the repeated rows differently")
    check(estimator)


def test_it_has_scikit_learns_parameters():
    assert kernel_ridge.KernelRidge().get_params().items() <= wm.KernelRidge().get_params().items()


@pytest.mark.filterwarnings("ignore:Singular matrix")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernel": "rbf", "alpha": [0.1, 3]},
        {"kernel": "laplacian", "alpha": 0},
        {"kernel": "polynomial", "degree": 2},
        {"kernel": "poly", "degree": 1.5},
        {"kernel": "sigmoid", "gamma": 1.0, "coef0": -3, "alpha": 0.01},
        {"kernel": "cosine"},
        {
            "kernel": lambda a, b, width: np.minimum(a, b).sum() / width,
            "kernel_params": {"width": 2},
        },
    ],
)
def test_it_is_scikit_learns_model(options):
    rows, weights, new = np.abs(X[:60]), WEIGHTS[:60] * (np.arange(60) != 7), np.abs(NEW)
    weights = weights if options.get("alpha", 1) else None
    ours = wm.KernelRidge(**options).fit(rows, TWO[:60], weights)
    theirs = kernel_ridge.KernelRidge(**options).fit(rows, TWO[:60], weights)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-7, strict=True)
    assert_allclose(ours.predict(new), theirs.predict(new), atol=1e-7, strict=True)
    assert_array_equal(ours.X_fit_, theirs.X_fit_)
    assert ours.certificate_.reason == (
        "stationary" if options.get("coef0") or options.get("degree") == 1.5 else "optimal"
    )


def test_precomputed_sparse_and_singular_matrices(tmp_path):
    rows, K = X[:450], rbf_kernel(X[:450], gamma=0.3)
    wanted = kernel_ridge.KernelRidge(**RBF).fit(rows, VALUE[:450]).predict(NEW)
    wm.save(wm.KernelRidge(kernel="precomputed").fit(K, VALUE[:450]), tmp_path / "model.wm")
    assert_allclose(
        wm.load(tmp_path / "model.wm").predict(rbf_kernel(NEW, rows, gamma=0.3)), wanted
    )
    assert_allclose(wm.KernelRidge(**RBF).fit(sp.csr_array(rows), VALUE[:450]).predict(NEW), wanted)
    plain = wm.KernelRidge(alpha=0).fit(rows, VALUE[:450])
    assert_allclose(plain.predict(NEW), NEW @ np.linalg.lstsq(rows, VALUE[:450])[0])


def test_the_linear_classifier_is_scikit_learns():
    ours = wm.KernelRidgeClassifier(3, class_weight="balanced").fit(X[:200], THREE[:200])
    theirs = linear_model.RidgeClassifier(3, class_weight="balanced").fit(X[:200], THREE[:200])
    assert_allclose(ours.decision_function(NEW), theirs.decision_function(NEW), atol=1e-9)


@pytest.mark.parametrize(("alpha", "cache_size"), [(1, 1100), (0.3, 4), (1e-6, 1100)])
def test_many_rows_give_scikit_learns_model(alpha, cache_size):
    ours = wm.KernelRidge(alpha, cache_size=cache_size, **RBF).fit(X, TWO, WEIGHTS)
    theirs = kernel_ridge.KernelRidge(alpha, **RBF).fit(X, TWO, WEIGHTS)
    assert ours.certificate_.reason == "optimal"
    assert ours.loo_is_exact_ == (alpha < 1e-3)  # float32 cannot resolve so small a ridge
    assert_allclose(ours.predict(NEW), theirs.predict(NEW), atol=3e-4)


@MODELS
@pytest.mark.usefixtures("iterative")
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(
    ("size", "landmarks"),
    [(90, None), (701, None), (3000, X[:15]), (3000, 120)],
    ids=["factored", "iterative", "given", "chosen"],
)
def test_the_certificate_brackets_the_optimum(make, y, intercept, size, landmarks):
    model = make(0.2, fit_intercept=intercept, landmarks=landmarks, cache_size=1, **RBF)
    data = X[:size], y[:size], WEIGHTS[:size]
    wanted, optimum = by_features(model, model.fit(*data).X_fit_, *data)
    assert_allclose(scores(model, NEW), wanted, atol=2e-3)
    for tol in 1e-8, 0.05:
        proof = model.set_params(tol=tol).fit(*data).certificate_
        assert (proof.reason, proof.gap <= tol) == ("optimal", True)
        assert proof.dual * (1 - 1e-10) <= optimum <= proof.primal * (1 + 1e-10)


@MODELS
@pytest.mark.parametrize("intercept", [False, True])
def test_left_out_values_are_those_of_refits(make, y, intercept):
    model, weights = make(fit_intercept=intercept, **RBF), WEIGHTS[:250] * (np.arange(250) != 2)
    model.fit(X[:250], y[:250], weights)
    refits = (clone(model).fit(X[:250], y[:250], weights * (np.arange(250) != k)) for k in range(8))
    wanted = np.array([scores(refit, X[[k]])[0] for k, refit in enumerate(refits)])
    assert model.loo_is_exact_ == (make is not KernelLogisticRegression)
    moved = np.abs(scores(model, X[:8]) - wanted).max()
    assert_allclose(model.loo_values_[:8], wanted, atol=1e-9 if model.loo_is_exact_ else moved / 8)


@pytest.mark.parametrize(
    ("kernel", "oracle"), [("rbf", rbf_kernel), ("laplacian", laplacian_kernel)]
)
def test_left_out_values_of_many_rows_are_close(kernel, oracle):
    model = wm.KernelRidge(0.1, kernel=kernel, gamma=0.3).fit(X, VALUE)
    inverse = np.linalg.inv(oracle(X, gamma=0.3) + 0.1 * np.eye(len(X)))
    errors = inverse @ VALUE / inverse.diagonal()
    assert np.std(VALUE - model.loo_values_) == pytest.approx(errors.std(), rel=0.03)
    assert np.std(VALUE - model.predict(X)) < 0.85 * errors.std()


@pytest.mark.usefixtures("iterative")
@pytest.mark.parametrize("landmarks", [None, X[:100]], ids=["all", "landmarks"])
def test_a_warm_start_from_fewer_rows_saves_steps(landmarks):
    model, y = KernelLogisticRegression(0.05, landmarks=landmarks, tol=1e-5, **RBF), VALUE > 2
    cold = clone(model).fit(X[:1500], y[:1500])
    model.set_params(warm_start=True).fit(X[1499:200:-1], y[1499:200:-1]).fit(X[:1500], y[:1500])
    assert model.n_iter_ < cold.n_iter_
    assert model.certificate_.primal == pytest.approx(cold.certificate_.primal, rel=1e-5)


@MODELS
@pytest.mark.parametrize("landmarks", [None, 50])
def test_threads_change_no_bit_and_the_time_limit_holds(make, y, landmarks):
    one, three = (make(n_jobs=n, landmarks=landmarks, **RBF).fit(X, y) for n in (1, 3))
    assert_array_equal(one.dual_coef_, three.dual_coef_)
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        late = make(time_limit=1e-9, landmarks=landmarks, **RBF).fit(X, y)
    assert late.n_iter_ == 1
    assert late.certificate_.dual <= one.certificate_.primal <= late.certificate_.primal


@MODELS
def test_dask_data_gives_the_same_model(make, y, monkeypatch):
    monkeypatch.setattr(on_landmarks, "_SAMPLE_ROWS", 30)
    model, weights = make(landmarks=30, cache_size=0.3, **RBF), WEIGHTS * (np.arange(3000) >= 700)
    spread = clone(model).fit(da.from_array(X, (700, 5)), da.from_array(y, 1000), weights)
    assert_allclose(scores(spread, NEW), scores(model.fit(X, y, weights), NEW), atol=1e-3)
    with pytest.raises(ValueError, match="needs landmarks"):
        make().fit(da.from_array(X), y)


@MODELS
@pytest.mark.parametrize("landmarks", [None, X[:80]], ids=["all", "landmarks"])
def test_every_use_of_a_model(make, y, landmarks, tmp_path):
    model = make(landmarks=landmarks, **RBF).fit(X[:300], y[:300])
    small = wm.compress(model, 50, X=X[300:700])
    assert np.std(scores(small, NEW) - scores(model, NEW)) < 0.2 * np.std(scores(model, NEW))
    for each in model, small:
        wm.save(each, tmp_path / "model.wm")
        loaded = wm.load(tmp_path / "model.wm")
        assert_array_equal(scores(loaded, NEW), scores(each, NEW))
        assert hasattr(loaded, "predict_proba") == (make is KernelLogisticRegression)
        found = Served(each, tmp_path, dtype="float64")(NEW)[0]
        assert_near(found * 1.0, each.predict(NEW) * 1.0)
    if make is not wm.KernelRidgeClassifier:
        wanted = of_arrays(lambda rows: scores(model, rows), NEW[:2], X[:5])
        assert_allclose(wm.explain(model, NEW[:2], X[:5]).values, wanted, atol=1e-9)
    assert f"{len(model.X_fit_)}</td>" in model._repr_html_()
    wm.report(model, tmp_path / "report.html", X=X[300:400], y=y[300:400])
    page = (tmp_path / "report.html").read_text("utf-8")
    assert make.__name__ in page
    plot = wm.plot.regression if make is wm.KernelRidge else wm.plot.boundary
    assert plot(model, X[:100], y[:100]).has_data()
    if make is wm.KernelRidge:
        wm.export(model, tmp_path / "model.txt", format="libsvm")
        assert_allclose(wm.load(tmp_path / "model.txt").predict(NEW), model.predict(NEW), atol=1e-5)
    else:
        with pytest.raises(ValueError, match="LIBSVM"):
            wm.export(model, tmp_path / "model.txt", format="libsvm")


def test_what_cannot_be_done_is_refused():
    for options, message in [
        ({"alpha": [1, 2, 3]}, "3 penalties, but y has 2"),
        ({"alpha": 0, "cache_size": 1}, "Raise cache_size to 69"),
        ({"alpha": 0, "landmarks": 5}, "must be positive"),
        ({"kernel": "sigmoid", "landmarks": 5}, "positive definite"),
        ({"landmarks": X[:5, :2]}, "rows of 5 columns"),
        ({"landmarks": X[:5] * np.nan}, "landmarks contains NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            wm.KernelRidge(**options).fit(X, TWO)
    with pytest.raises(ValueError, match="single target"):
        wm.compress(wm.KernelRidge(**RBF).fit(X[:50], TWO[:50]), 5)
