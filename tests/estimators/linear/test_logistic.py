import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import rows_and_targets
from scipy.special import expit
from sklearn import linear_model, metrics
from sklearn.exceptions import ConvergenceWarning

import widemargin as wm

X, Y = rows_and_targets("SVC", 200)


@pytest.mark.parametrize("classes", [2, 4])
def test_it_is_scikit_learns_model(classes):
    X, y = rows_and_targets("SVC", 200, classes=classes)
    options = {"C": 3.0, "class_weight": {0: 2}}
    ours = wm.LogisticRegression(**options).fit(X, y)
    theirs = linear_model.LogisticRegression(solver="newton-cg", tol=1e-12, **options).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-7, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-7, strict=True)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"penalty": None}, {"C": np.inf}),
        ({"penalty": "l1"}, {"l1_ratio": 1}),
        ({"penalty": "l2", "l1_ratio": None, "solver": "liblinear"}, {}),
        ({"penalty": "elasticnet", "l1_ratio": 0.3}, {"l1_ratio": 0.3}),
    ],
)
def test_both_spellings_of_a_penalty(old, new):
    first, second = (wm.LogisticRegression(**options).fit(X, Y) for options in (old, new))
    assert_array_equal(first.coef_, second.coef_)


@pytest.mark.parametrize("options", [{"penalty": None, "C": 5}, {"penalty": "l2", "l1_ratio": 0.5}])
def test_an_ignored_setting_is_pointed_out(options):
    with pytest.warns(UserWarning, match="ignores") as caught:
        wm.LogisticRegression(**options).fit(X, Y)
    assert caught[0].filename == __file__


def test_l1_leaves_exact_zeros():
    noise = np.random.default_rng(0).normal(size=(200, 30))
    model = wm.LogisticRegression(C=0.05, l1_ratio=1).fit(np.c_[X, noise], Y)
    assert 0 < np.count_nonzero(model.coef_) < 10


@pytest.mark.parametrize("case", ["complete", "by one flag", "one class of three", "wide"])
def test_separated_classes_warn_that_no_estimate_exists(case):
    flag = (Y == 1) & (np.arange(200) % 9 == 0)
    rows, y = {
        "complete": (X, X[:, 0] > 0.2),
        "by one flag": (np.c_[X, flag], Y),
        "one class of three": (X, np.where(X[:, 0] > 1, 2, Y)),
        "wide": (np.random.default_rng(0).normal(size=(200, 3500)), Y),
    }[case]
    with pytest.warns(ConvergenceWarning, match="separated, so no finite estimate exists"):
        model = wm.LogisticRegression(C=np.inf).fit(rows, y)
    assert (model.certificate_.reason, model.certificate_.converged) == ("separated", False)
    assert model.score(rows, y) >= (0.75 if case in ("by one flag", "one class of three") else 1)


def test_classes_that_barely_overlap_have_an_estimate():
    x = np.r_[np.linspace(-5, -1e-3, 500), 1e-6, -1e-6, np.linspace(1e-3, 5, 500)]
    model = wm.LogisticRegression(C=np.inf).fit(x[:, None], np.arange(1002) > 500)
    assert model.certificate_.converged


def test_gradient_descent_takes_the_textbook_steps():
    w, b, curve = np.zeros(4), 0.0, []
    for _ in range(20):
        errors = expit((X + 1) @ w + b) - Y
        w, b = w - 0.5 * errors @ (X + 1) / 200, b - 0.5 * errors.mean()
        curve.append(metrics.log_loss(Y, expit((X + 1) @ w + b)))
    model = wm.LogisticRegression(C=np.inf, solver="gd", learning_rate=0.5, max_iter=20)
    with pytest.warns(ConvergenceWarning, match="raise learning_rate or max_iter"):
        model.fit(X + 1, Y)
    assert_allclose(model.loss_curve_, curve)
    assert_allclose([*model.coef_[0], *model.intercept_], [*w, b])


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("classes", [2, 3])
def test_gradient_descent_reaches_newtons_optimum(classes, l1_ratio):
    X, y = rows_and_targets("SVC", 200, classes=classes)
    options = {"C": 0.2, "l1_ratio": l1_ratio, "tol": 1e-9, "max_iter": 5000}
    descent, newton = (
        wm.LogisticRegression(solver="gd", **options),
        wm.LogisticRegression(**options),
    )
    assert_allclose(
        descent.fit(X, y).predict_proba(X), newton.fit(X, y).predict_proba(X), atol=1e-3
    )
    assert (np.diff(descent.loss_curve_) < 0).all()
    assert_allclose(descent.loss_curve_[-1], newton.certificate_.primal / (0.2 * 200))


@pytest.mark.parametrize("rate", [100.0, 1e6])
def test_gradient_descent_warns_if_it_diverges(rate):
    with pytest.warns(ConvergenceWarning, match="diverged. Lower learning_rate"):
        model = wm.LogisticRegression(solver="gd", learning_rate=rate).fit(X, Y)
    assert np.isfinite(model.coef_).all()


@pytest.mark.parametrize("options", [{}, {"C": np.inf}, {"l1_ratio": 1}])
@pytest.mark.parametrize("size", [1e6, 1e10, 1e14])
def test_one_outlying_cell_on_the_right_side_changes_nothing(size, options):
    expected = wm.LogisticRegression(**options).fit(X[1:], Y[1:])
    rows = X.copy()
    rows[0, 2] = size * np.sign(expected.coef_[0, 2]) * (2 * Y[0] - 1)
    assert_allclose(wm.LogisticRegression(**options).fit(rows, Y).coef_, expected.coef_, rtol=1e-4)


@pytest.mark.parametrize(
    "rows", [np.c_[X + 2000, (X + 2000).sum(1)], np.float32(np.c_[X, X.sum(1)])]
)
def test_collinear_columns_get_the_least_norm(rows):
    plain, model = (wm.LogisticRegression(C=np.inf).fit(each, Y) for each in (X, rows))
    assert_allclose(model.predict_proba(rows), plain.predict_proba(X), atol=1e-5)
    assert_allclose(model.coef_[0, :4].sum(), model.coef_[0, 4], atol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_raw_powers_of_a_year_fit_as_well_as_centred_ones(classes):
    rng = np.random.default_rng(0)
    years = rng.integers(1950, 2025, (1000, 1)).astype(float)
    y = np.digitize(np.sin(years[:, 0] / 8) + rng.normal(size=1000), [0, 1][: classes - 1])
    raw, centred = (
        wm.LogisticRegression(C=np.inf, warm_start=True).fit(base ** np.arange(1, 5), y)
        for base in (years, years - 1990)
    )
    assert_allclose(raw.certificate_.primal, centred.certificate_.primal, rtol=1e-7)
    assert raw.fit(years ** np.arange(1, 5), y).n_iter_[0] <= 2
