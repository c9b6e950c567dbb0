import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from samples import make, rows_and_targets
from sklearn.model_selection import KFold

import widemargin as wm


def reloaded(model, path):
    wm.save(model, path)
    first, loaded = path.read_bytes(), wm.load(path)
    wm.save(loaded, path)
    assert path.read_bytes() == first
    return loaded


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "TunedSVC"])
def test_probabilities_survive(name, tmp_path):
    X, y = rows_and_targets("SVC", classes=3)
    model = make(name, probability=True).fit(X, y)
    assert_array_equal(reloaded(model, tmp_path / "m").predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("grid", [None, [{"C": [1, 2]}, {"kernel": ("poly",), "degree": [2]}]])
def test_a_search_and_its_intervals_survive(grid, tmp_path):
    X, y = rows_and_targets("SVR")
    model = wm.TunedSVR(param_grid=grid, scoring="r2").fit(X, y)
    loaded = reloaded(model, tmp_path / "m")
    assert (loaded.get_params(), loaded.best_params_) == (model.get_params(), model.best_params_)
    assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))
    pd.testing.assert_frame_equal(pd.DataFrame(loaded.cv_results_), pd.DataFrame(model.cv_results_))


def closeness(model, X, y):
    return -np.abs(model.predict(X) - y).max()


def test_a_scorer_and_a_splitter_become_their_descriptions(tmp_path):
    X, y = rows_and_targets("SVR")
    grid = {"C": np.array([1.0, 2.0]), "degree": range(2)}
    model = wm.TunedSVR(param_grid=grid, cv=KFold(3), scoring=closeness).fit(X, y)
    loaded = reloaded(model, tmp_path / "m")
    assert (loaded.cv, loaded.scoring) == (repr(KFold(3)), "<closeness>")
    with pytest.raises(ValueError, match=r"'cv' parameter.*KFold"):
        loaded.fit(X, y)
    assert loaded.set_params(cv=3, scoring=closeness).fit(X, y).best_score_ == model.best_score_
