import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from numpy.testing import assert_allclose
from samples import rows_and_targets

import widemargin as wm

X, Y = rows_and_targets("SVR", 150, 3)
X = X * [1, 50, 0.01] + [0, 2000, 0]
LABELS = np.digitize(Y + np.random.default_rng(0).normal(size=150), [-0.5, 0.5])


def assert_same(summary, theirs):
    def flat(values):
        return np.ravel(values, order="F")

    assert_allclose(summary.coef, flat(theirs.params), rtol=1e-7)
    assert_allclose(summary.std_error, flat(theirs.bse), rtol=1e-7)
    assert_allclose(summary.statistic, flat(theirs.tvalues), rtol=1e-7)
    assert_allclose(summary.p_value, flat(theirs.pvalues), rtol=1e-5)
    limits = np.reshape(theirs.conf_int(1 - summary.level), (-1, 2))
    assert_allclose(np.c_[summary.low, summary.high], limits, rtol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_least_squares_matches_statsmodels(intercept, form):
    model = wm.LinearRegression(fit_intercept=intercept).fit(X, Y)
    summary = wm.summarize(model, form(X), Y, level=0.9)
    theirs = sm.OLS(Y, sm.add_constant(X) if intercept else X).fit()
    assert_same(summary, theirs)
    assert_allclose([summary.r2, summary.residual_std**2], [theirs.rsquared, theirs.scale])


@pytest.mark.parametrize(("classes", "oracle"), [(2, sm.Logit), (3, sm.MNLogit)])
def test_logistic_regression_matches_statsmodels(classes, oracle):
    y = np.minimum(LABELS, classes - 1)
    summary = wm.summarize(wm.LogisticRegression(C=np.inf).fit(X, y), X, y)
    theirs = oracle(y, sm.add_constant(X)).fit(disp=False, tol=1e-12)
    assert_same(summary, theirs)
    assert_allclose(
        [summary.deviance, summary.null_deviance], [-2 * theirs.llf, -2 * theirs.llnull]
    )
    assert summary.names[-4] == ("intercept" if classes == 2 else "2: intercept")


@pytest.mark.parametrize("model", [wm.LinearRegression(), wm.LogisticRegression(penalty=None)])
def test_a_weight_counts_as_so_many_observations(model):
    weights = np.arange(150) % 3
    rows, y = np.repeat(X, weights, axis=0), np.repeat(LABELS, weights)
    weighted = wm.summarize(model.fit(X, LABELS, weights), X, LABELS, sample_weight=weights)
    assert_allclose(weighted.p_value, wm.summarize(model.fit(rows, y), rows, y).p_value, rtol=1e-6)


def test_several_targets_follow_one_another():
    both = np.c_[Y, LABELS]
    summary = wm.summarize(wm.LinearRegression().fit(X, both), X, both)
    alone = wm.summarize(wm.LinearRegression().fit(X, LABELS), X, LABELS)
    assert_allclose(summary.std_error[4:], alone.std_error)
    assert (summary.names[4], summary.r2[1]) == ("y1: intercept", pytest.approx(alone.r2))


@pytest.mark.parametrize("model", [wm.LinearRegression(), wm.LogisticRegression(penalty=None)])
def test_collinear_columns_are_named_and_the_rest_keep_their_errors(model):
    y, flag = np.minimum(LABELS, 1), np.arange(150) % 2
    frame = pd.DataFrame({"age": X[:, 0], "yes": flag, "no": 1 - flag, "year": X[:, 1]})
    with pytest.warns(UserWarning, match="Collinear or constant columns: intercept, yes, no"):
        summary = wm.summarize(model.fit(frame, y), frame, y)
    fewer = frame.drop(columns="no")
    expected = wm.summarize(model.fit(fewer, y), fewer, y).std_error
    assert_allclose(summary.std_error, [np.nan, expected[1], np.nan, np.nan, expected[3]])
    lines = str(summary).splitlines()
    assert lines[3].split()[:2] == ["age", f"{summary.coef[1]:.6g}"]
    assert "yes, no" in lines[-1]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (wm.Ridge(), Y, "penalised, which biases"),
        (wm.LogisticRegression(), LABELS, "penalised, which biases.*C=np.inf"),
        (wm.LinearSVC(), LABELS, "the SVMs are always penalised"),
        (wm.LinearRegression(positive=True), Y, "positive=True"),
        (wm.LogisticRegression(C=np.inf, class_weight={0: 2}), LABELS, "Class weights"),
        (wm.LogisticRegression(C=np.inf), X[:, 0] > 0, "separated"),
        (wm.LogisticRegression(C=np.inf, max_iter=1), LABELS, "did not converge"),
    ],
)
def test_a_model_without_valid_errors_is_refused_with_the_reason(model, y, message):
    with pytest.raises(ValueError, match=message):
        wm.summarize(model.fit(X, y), X, y)


@pytest.mark.parametrize("model", [wm.LinearRegression(), wm.LogisticRegression(penalty=None)])
def test_other_data_is_refused(model):
    with pytest.raises(ValueError, match="not the fit to these data"):
        wm.summarize(model.fit(X, LABELS), X[:70], LABELS[:70])


def test_a_large_part_of_the_data_is_other_data_too():
    X, y = rows_and_targets("SVR", 40_000)
    with pytest.raises(ValueError, match="not the fit to these data"):
        wm.summarize(wm.LinearRegression().fit(X, y), X[:30_000], y[:30_000])
