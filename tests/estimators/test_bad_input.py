import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from samples import NAMES, make, rows_and_targets

import widemargin as wm

X, Y = rows_and_targets("SVC", 20)


def spoilt(values, place, value):
    values = np.array(values, dtype=type(value) if isinstance(value, float) else object)
    values[place] = value
    return values


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "inf"), (1e200, "large")])
def test_a_bad_value_is_located(name, form, value, word):
    bad, model = form(spoilt(X, (7, 2), value)), make(name)
    with pytest.raises(ValueError, match=f"{word}.* at row 7, column 2"):
        model.fit(bad, Y)
    with pytest.raises(ValueError, match=f"{word}.* at row 7, column 2"):
        model.fit(X, Y).predict(bad)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (wm.SVC(), (pd.DataFrame(spoilt(X, (3, 1), np.nan), columns=list("abcd")), Y), "'b'"),
        (wm.SVC(), (X, np.ones(20)), "at least 2 classes, but y has 1 class"),
        (wm.SVC(), (X, Y, Y), "1 class with any weight"),
        (wm.SVC(), (X[:0], Y[:0]), "0 sample"),
        (wm.SVC(), (X, Y[:-1]), "20 rows in X and 19 in y"),
        (wm.SVC(), (X, spoilt(Y, 4, np.nan)), "NaN at row 4"),
        (wm.SVC(), (X, spoilt(Y.astype(str), 4, None)), "None at row 4"),
        (wm.SVC(), (X, X[:, 0]), "continuous"),
        (wm.SVC(), (np.ones((3000, 1)), np.arange(3000)), "the limit is 1000"),
        (wm.SVR(), (X, spoilt(Y, 4, np.inf)), "infinity at row 4"),
        (wm.SVR(), (X, Y, spoilt(np.ones(20), 5, -1.0)), "sample_weight is negative at row 5"),
        (wm.SVR(), (X, Y, spoilt(np.ones(20), 5, np.nan)), "sample_weight contains NaN at row 5"),
        (wm.SVR(), (X, Y, np.ones(3)), "X has 20 rows"),
        (wm.SVR(), (X, Y, np.zeros(20)), "Every sample_weight is zero"),
        (wm.SVC(class_weight={0: -1}), (X, Y), "class_weight is -1 for class 0"),
        (wm.SVC(class_weight={"0": 2}), (X, Y), "names '0', which is not among the classes"),
        (wm.SVC(kernel="precomputed"), (X, Y), "square matrix, but X is 20x4"),
        (wm.SVC(kernel="precomputed"), (spoilt(X @ X.T, (1, 2), 50.0), Y), "row 1, column 2"),
        (wm.SVC(kernel=lambda a, b: a), (X, Y), r"returned shape \(20, 4\)"),
        (wm.SVC(kernel="poly", gamma=1e80), (X, Y), "the limit is 1e150"),
    ],
)
def test_bad_data_gets_a_message_that_names_the_cause(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*arguments)
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize(
    ("parameter", "value"),
    [
        *[("C", 0), ("C", np.nan), ("C", "1"), ("gamma", -1), ("gamma", "best"), ("degree", 2.5)],
        *[("kernel", "RBF"), ("tol", 0), ("n_jobs", 0), ("time_limit", -1), ("max_iter", -2)],
    ],
)
def test_a_bad_parameter_is_named(parameter, value):
    with pytest.raises(ValueError, match=f"The '{parameter}' parameter of SVC must be"):
        wm.SVC(**{parameter: value}).fit(X, Y)


def test_sparse_indices_outside_the_shape_are_refused():
    damaged = sp.csr_array(X)
    damaged.indices[-1] = 10**6
    with pytest.raises(ValueError, match="indices lie outside"):
        wm.SVC().fit(damaged, Y)


def test_a_failed_fit_leaves_the_last_model_whole():
    model = wm.SVC().fit(X, Y)
    expected = model.decision_function(X)
    with pytest.raises(ValueError, match="1 class"):
        model.fit(X[:, :2], np.zeros(20))
    assert_array_equal(model.decision_function(X), expected)
