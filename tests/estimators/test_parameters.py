"""What `with_parameters` makes of each estimator's declaration."""

import ast
import inspect
import re

import dask.array as da
import numpy as np
import pytest
from dask.base import tokenize
from sklearn.base import BaseEstimator, clone

import widemargin as wm

PUBLIC = [getattr(wm, name) for name in wm.__all__]
ESTIMATORS = [each for each in PUBLIC if inspect.isclass(each) and issubclass(each, BaseEstimator)]


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_docstring_has_each_parameter_once_and_its_true_default(estimator):
    section = estimator.__doc__.split("Parameters\n----------\n")[1].split("\n\nAttributes")[0]
    parameters, named = inspect.signature(estimator).parameters, []
    for heading in re.findall(r"^\S.*", section, re.MULTILINE):
        names = heading.partition(" : ")[0].split(", ")
        named += names
        if default := heading.partition("default=")[2]:
            found = {parameters[name].default for name in names} - {"warn", "deprecated"}
            assert found <= {ast.literal_eval(default)}, heading
    assert sorted(named) == sorted(parameters)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_subclass_inherits_the_parameters_or_declares_its_own(estimator):
    class Same(estimator):
        pass

    class Narrow(estimator):
        def __init__(self, threads=1):
            super().__init__(n_jobs=threads)
            self.threads = threads

    assert clone(Same(n_jobs=2)).get_params() == estimator(n_jobs=2).get_params()
    assert repr(Same(n_jobs=2)) == "Same(n_jobs=2)"
    assert clone(Narrow(3)).get_params() == {"threads": 3}
    assert vars(Narrow(3)) == vars(estimator(n_jobs=3)) | {"threads": 3}


def preset(estimator, **settings):
    """A subclass that hides the estimator's parameters, and has one of its own."""

    class Preset(estimator):
        def __init__(self, label="mine"):
            super().__init__(**settings)
            self.label = label

    return Preset()


def test_a_subclass_keeps_the_settings_that_it_hides():
    X = np.random.default_rng(0).normal(size=(100, 2))
    y = (X[:, 0] > X[:, 1] ** 2).astype(int)
    spread = preset(wm.SVC, C=3).fit(da.from_array(X, (50, 2)), da.from_array(y, 50))
    assert (spread.C, spread.gamma, spread.warm_start, spread.label) == (3, "scale", False, "mine")
    wanted = wm.SVC(C=3).fit(X, y).decision_function(X)
    np.testing.assert_allclose(spread.decision_function(X), wanted, atol=0.02)
    assert not preset(wm.Ridge).partial_fit(X, y).warm_start
    table = preset(wm.TableRegressor, model="linear-svm").fit(X, X.sum(axis=1))
    assert table.summary_["model"] == "linear-svm"


def test_only_the_leading_parameters_may_be_given_by_position():
    assert wm.LinearSVC("l1", "hinge").get_params()["loss"] == "hinge"
    assert wm.Lasso(0.5).alpha == 0.5
    with pytest.raises(TypeError, match=r"SVC.__init__\(\) takes 1 positional"):
        wm.SVC(1.0)
    with pytest.raises(TypeError, match="l1_ratio"):
        wm.Lasso(l1_ratio=0.5)


def test_dask_tells_apart_two_fits_with_equal_parameters():
    X = np.arange(10.0)[:, None]
    assert tokenize(wm.Ridge().fit(X, X[:, 0])) != tokenize(wm.Ridge().fit(X, -X[:, 0]))
