import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from samples import NAMES, make, rows_and_targets, scores
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

import widemargin as wm
from widemargin.estimators.compression.objective import Objective
from widemargin.estimators.compression.points import NormedRows, kernel_values
from widemargin.kernels.kernel import Kernel
from widemargin.native.threads import Team

KERNELS = {
    "rbf": {"gamma": 0.3},
    "poly": {"gamma": 0.3, "coef0": 1, "degree": 3},
    "sigmoid": {"gamma": 0.05, "coef0": -0.5},
    "linear": {},
}


def fitted(name, rows=400, columns=3, *, classes=2, density=1.0, **parameters):
    """A model, its training rows, and many new rows."""
    X, y = rows_and_targets(name, rows + 6000, columns, classes=classes, density=density)
    return make(name, **parameters).fit(X[:rows], y[:rows]), X[:rows], X[rows:]


def disagreement(model, small, X):
    before, after = model.predict(X), small.predict(X)
    if before.dtype.kind == "f":
        return np.sqrt(np.mean((before - after) ** 2)) / before.std()
    return np.mean(before != after)


@pytest.mark.parametrize("name", NAMES)
def test_a_few_vectors_give_nearly_the_same_answers(name):
    model, _, new = fitted(name)
    before = pickle.dumps(model)
    small = wm.compress(model, 25)
    assert small.support_vectors_.shape == (25, 3)
    assert len(model.support_vectors_) > 100
    assert disagreement(model, small, new) < (0.1 if name.endswith("SVR") else 0.01)
    assert pickle.dumps(model) == before
    assert_array_equal(scores(pickle.loads(pickle.dumps(small)), new), scores(small, new))


@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_scores_are_those_of_the_stated_terms(kernel, container):
    X, y = rows_and_targets("SVC", 900, 14, classes=3, density=0.2)
    settings = {"kernel": kernel, "decision_function_shape": "ovo", **KERNELS[kernel]}
    model, new = wm.SVC(**settings).fit(container(X[:600]), y[:600]), X[600:]
    small = wm.compress(model, 37)
    assert type(small.support_vectors_) is type(model.support_vectors_)
    K = pairwise_kernels(new, small.support_vectors_, kernel, **KERNELS[kernel])
    for rows in new, sp.csr_array(new):
        found = small.decision_function(rows)
        assert_allclose(found, K @ small.dual_coef_.T + small.intercept_, atol=1e-7)
    assert disagreement(model, small, new) < 0.07
    assert (small.compression_.bound is None) == (kernel != "rbf")


@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid"])
def test_the_gradient_is_that_of_the_objective(kernel):
    rng, function = np.random.default_rng(0), Kernel.of(kernel, gamma=0.3, coef0=0.5, degree=3)
    rows, loads, start = NormedRows.of(rng.normal(size=(40, 3))), *rng.normal(size=(2, 40, 2))
    targets, price = kernel_values(function, rows, rows) @ loads, 0.01 * (kernel != "sigmoid")
    objective = Objective(function, rows, targets, loads, np.full(40, 1 / 40), price, True, Team(1))

    def at(flat):
        return objective.gradient(NormedRows.of(flat.reshape(4, 3)))

    flat = start.ravel()[:12]
    numeric = scipy.optimize.approx_fprime(flat, lambda z: at(z)[0], 1e-6)
    assert_allclose(at(flat)[1].ravel(), numeric, atol=1e-4 * np.abs(numeric).max())


@pytest.mark.parametrize(("name", "classes"), [("SVC", 3), ("SVR", 2), ("OneClassSVM", 2)])
def test_the_bound_is_the_kernel_norm_and_holds_at_the_worst_input(name, classes):
    model, X, _ = fitted(name, 150, 2, classes=classes, gamma=2.0)
    if name == "SVC":
        model.set_params(decision_function_shape="ovo")
    small = wm.compress(model, 6)
    grid = np.mgrid[-6:6:200j, -6:6:200j].reshape(2, -1).T
    everywhere = np.vstack([grid, X, small.support_vectors_, [[1e6, 1e6]]])
    worst = np.abs(scores(model, everywhere) - scores(small, everywhere)).max()
    assert worst <= small.compression_.bound < 10 * worst
    terms = np.hstack([model._predictor.weights.toarray(), -small.dual_coef_])
    K = pairwise_kernels(
        np.vstack([model.support_vectors_, small.support_vectors_]), metric="rbf", gamma=2.0
    )
    norms, shifts = np.sqrt(np.diag(terms @ K @ terms.T)), abs(model.intercept_ - small.intercept_)
    assert small.compression_.bound == pytest.approx((norms + shifts).max(), rel=1e-6)


@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_on_new_rows_the_estimate_is_what_other_new_rows_show(name):
    model, _, new = fitted(name, 600, 6, C=10)
    small = wm.compress(model, 8, X=new[:3000])
    report = small.compression_
    assert (report.measured_on, report.rows) == ("given rows", 1500)
    assert report.disagreement == pytest.approx(disagreement(model, small, new[3000:]), rel=0.25)


@pytest.mark.parametrize("given", [False, True])
def test_training_rows_do_not_flatter_the_estimate(given):
    model, X, new = fitted("SVC", 400, 20, C=100)
    small = wm.compress(model, 20, X=X if given else None)
    truth = disagreement(model, small, new)
    assert disagreement(model, small, X) < truth / 2  # the trap
    assert 0.8 * truth < small.compression_.disagreement < 5 * truth
    assert small.compression_.measured_on.startswith("blends")


@pytest.mark.parametrize(("name", "limit"), [("SVC", 0.02), ("SVR", 0.1), ("OneClassSVM", 0.02)])
@pytest.mark.parametrize("given", [False, True])
def test_a_limit_on_disagreement_is_kept_on_new_rows(name, limit, given):
    model, _, new = fitted(name)
    small = wm.compress(model, max_disagreement=limit, X=new[:2000] if given else None)
    assert small.compression_.disagreement <= limit
    assert disagreement(model, small, new[2000:]) <= 1.2 * limit
    assert len(small.support_vectors_) < len(model.support_vectors_) / 3


def test_a_limit_that_cannot_be_met_is_reported():
    model, _, new = fitted("SVR", 40, 8)
    with pytest.warns(UserWarning, match="above the limit of 1.00%, because at most 2 vectors"):
        assert len(wm.compress(model, 2, max_disagreement=0.01).support_vectors_) == 2
    with pytest.warns(UserWarning, match="No smaller model was found"):
        assert_allclose(wm.compress(model, max_disagreement=0).predict(new), model.predict(new))


def test_asking_for_more_vectors_than_there_are_changes_nothing():
    model, _, new = fitted("SVC", 60, classes=3)
    small = wm.compress(model, 10**6)
    assert_allclose(small.decision_function(new), model.decision_function(new))
    assert small.compression_.agreement == 1


def test_a_linear_kernel_needs_a_vector_for_each_function_or_column():
    model, _, new = fitted("SVC", classes=4, kernel="linear", decision_function_shape="ovo")
    for asked, kept in (50, 6), (3, 3):
        small = wm.compress(model, asked)
        assert len(small.support_vectors_) == kept
        assert_allclose(small.decision_function(new), model.decision_function(new), atol=1e-9)


def test_wide_sparse_vectors_take_less_room_than_before():
    rng = np.random.default_rng(0)
    y = np.arange(500) % 2
    words = rng.zipf(1.3, (500, 30)) % 4000 * 2 + (rng.random((500, 30)) < 0.3 + 0.4 * y[:, None])
    X = sp.csr_array(
        (np.full(words.size, 0.1), words.ravel() * 10**5, np.arange(501) * 30), (500, 10**9)
    )
    model = wm.SVC(gamma=0.5, C=10).fit(X[:300], y[:300])
    small = wm.compress(model, 30)
    assert small.support_vectors_.shape == (30, 10**9)
    assert small.support_vectors_.nnz < 0.7 * model.support_vectors_.nnz
    assert disagreement(model, small, X[300:]) < 0.05


def test_the_origin_and_the_units_do_not_matter():
    X, y = rows_and_targets("SVR", 600, 3)
    X = 1e9 + 1e3 * X
    model = wm.SVR(C=1e7, epsilon=1e6).fit(X[:300], 1e7 * y[:300])
    assert disagreement(model, wm.compress(model, 25), X[300:]) < 0.1


def test_far_away_is_still_an_outlier():
    small = wm.compress(fitted("OneClassSVM", nu=0.05, gamma=2.0)[0], 2)
    assert small.predict([[50, 50, 50]]).tolist() == [-1]


def test_the_result_does_not_depend_on_the_threads():
    model = fitted("SVC")[0]
    one, two = (wm.compress(model.set_params(n_jobs=n), 8) for n in (1, 2))
    assert_array_equal(one.support_vectors_, two.support_vectors_)
    assert one.compression_ == two.compression_


def test_probabilities_labels_and_column_names_carry_over():
    X, y = rows_and_targets("SVC", 300, 3, classes=3)
    frame, labels = pd.DataFrame(X, columns=list("abc")), np.array(["x", "y", "z"])[y]
    model = wm.TunedSVC(param_grid={"C": [1, 3]}, probability=True).fit(frame, labels)
    small = wm.compress(model, 40, X=frame)
    assert np.abs(small.predict_proba(frame) - model.predict_proba(frame)).mean() < 0.01
    assert disagreement(model, small, frame) < 0.02
    with pytest.raises(ValueError, match="feature names"):
        small.predict(frame[list("bac")])
    assert not hasattr(wm.compress(fitted("SVC", 60)[0], 2), "predict_proba")


def test_intervals_widen_to_keep_their_level():
    X, y = rows_and_targets("SVR", 3500, 3)
    model = wm.TunedSVR(param_grid={"C": [10]}).fit(X[:500], y[:500])
    small, new, truth = wm.compress(model, 2), X[500:], y[500:]
    low, high = small.predict_interval(new).T
    assert 0.86 < np.mean((low <= truth) & (truth <= high)) < 0.96
    reach = np.ptp(model.predict_interval(new[:1])) / 2
    assert np.mean(np.abs(small.predict(new) - truth) <= reach) < 0.8
    assert not hasattr(wm.compress(model.best_estimator_, 2), "predict_interval")


def test_a_compressed_model_can_be_compressed_again():
    model, _, new = fitted("SVC")
    smaller = wm.compress(wm.compress(model, 40), 15)
    assert (smaller.compression_.original_vectors, len(smaller.support_vectors_)) == (40, 15)
    assert disagreement(model, smaller, new) < 0.03


@pytest.mark.parametrize("name", ["NuSVC", "SVR", "OneClassSVM"])
def test_fitting_a_clone_fits_the_original_kind_and_compresses_it(name):
    blank = clone(wm.compress(fitted(name, 60, gamma=0.7)[0], 5))
    X, y = rows_and_targets(name, 100, 2, seed=1)
    with pytest.raises(NotFittedError):
        blank.predict(X)
    expected = wm.compress(make(name, gamma=0.7).fit(X, y), 5, X=X)
    assert_array_equal(scores(blank.fit(X, y), X), scores(expected, X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_vectors": 0}, "n_vectors must be a whole number"),
        ({"n_vectors": 0.1}, "n_vectors must be a whole number"),
        ({"max_disagreement": 5}, "such as 0.01"),
        ({"max_disagreement": np.nan}, "such as 0.01"),
        ({"X": np.ones((5, 2))}, "2 features"),
        ({"X": np.full((5, 3), np.nan)}, "NaN at row 0"),
        ({"X": np.ones((0, 3))}, "0 sample"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        wm.compress(fitted("SVC", 30)[0], **options)


def test_what_cannot_be_compressed_is_told_why():
    X, y = rows_and_targets("SVC", 30)
    with pytest.warns(UserWarning, match="constant"):
        constant = wm.SVR(epsilon=5).fit(X, y)
    for model, error, message in [
        (wm.SVC(), NotFittedError, "not fitted"),
        (wm.LinearSVC().fit(X, y), TypeError, "one weight for each feature"),
        (make_pipeline(Normalizer(), wm.SVC()), TypeError, "last step"),
        (wm.SVC(kernel="precomputed").fit(X @ X.T, y), ValueError, "precomputed kernel"),
        (wm.SVC(kernel=lambda a, b: a @ b.T).fit(X, y), ValueError, "callable kernel"),
        (constant, ValueError, "is a constant"),
    ]:
        with pytest.raises(error, match=message):
            wm.compress(model, 3)


def test_an_estimator_is_not_given_a_path():
    with pytest.raises(TypeError, match="X cannot be a path"):
        wm.compress(fitted("SVC", 30)[0], 3, X="rows.csv")


def test_too_many_vectors_are_refused():
    X, y = rows_and_targets("SVR", 4100, 1)
    with pytest.raises(ValueError, match="at most 4,000 vectors"):
        wm.compress(wm.SVR(C=1e-3, epsilon=0).fit(X, y), 4001)


@pytest.mark.parametrize("seed", range(3))
def test_landmarks_do_not_flatter_the_estimate(seed):
    X, y = rows_and_targets("SVR", 3000, 20, seed=seed)
    model = wm.NystroemSVR(n_components=100, C=10).fit(X[:1000], y[:1000])
    small = wm.compress(model, 8)
    assert small.compression_.disagreement > 0.75 * disagreement(model, small, X[1000:])


@pytest.mark.parametrize("name", ["SVC", "SVR", "OneClassSVM"])
def test_dask_rows_are_fitted_and_predicted(name):
    da = pytest.importorskip("dask.array")
    X, y = rows_and_targets(name, 150, 3)
    rows, targets = da.from_array(X, (60, 3)), da.from_array(y, 60)
    model = make(name).fit(X, y)
    small = wm.compress(model, 15)
    assert_allclose(small.predict(rows).compute(), small.predict(X))
    if name != "OneClassSVM":
        assert small.score(rows, targets) == pytest.approx(small.score(X, y))
    assert disagreement(model, clone(small).fit(rows, targets), X) < 0.15


@pytest.mark.parametrize("container", [np.asarray, np.float32, sp.csr_array])
def test_wide_rows_that_are_mostly_zeros_are_scored_and_checked(container):
    X, y = rows_and_targets("SVR", 400, 139, density=0.1)
    small, rows = wm.compress(wm.SVR(gamma=0.1).fit(X[:60], y[:60]), 9), container(X)
    K = pairwise_kernels(rows.astype(float), small.support_vectors_, "rbf", gamma=0.1)
    assert_allclose(small.predict(rows), K @ small.dual_coef_[0] + small.intercept_, atol=1e-9)
    for value, word in (np.nan, "NaN"), (-np.inf, "infinity"):
        X[333, 138] = value
        with pytest.raises(ValueError, match=f"{word} at row 333, column 138"):
            small.predict(container(X))
