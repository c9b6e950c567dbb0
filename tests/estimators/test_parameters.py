"""What `with_parameters` makes of each estimator's declaration."""

import ast
import inspect
import re

import numpy as np
import pytest
from dask.base import tokenize

import widemargin as wm
from widemargin.estimators.common.parameters import RunOptions

PUBLIC = [getattr(wm, name) for name in wm.__all__]
ESTIMATORS = [each for each in PUBLIC if inspect.isclass(each) and issubclass(each, RunOptions)]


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
