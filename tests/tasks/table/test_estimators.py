"""`fit` as a scikit-learn estimator."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import widemargin as wm

EXCEPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": "a row counts once in the folds and in the "
    "scaling, whatever its weight",
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [wm.TableClassifier(model="logistic"), wm.TableRegressor(model="linear")],
    expected_failed_checks=lambda _: EXCEPTIONS,
)
def test_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=200), "y": rng.normal(size=200)})
    X["town"] = rng.choice(["Ayr", "Bath"], 200)
    y = X.a**2 + X.y + (X.town == "Ayr") + 0.3 * rng.normal(size=200)
    X.loc[::17, "y"] = np.nan
    return X, y.to_numpy()


@pytest.mark.parametrize("form", [pd.DataFrame.copy, pl.from_pandas, pa.table, np.array])
def test_it_is_the_model_that_fit_gives(rows, form):
    X, y = rows
    given, labels = form(X), np.where(y > 1, "high", "low")
    ours = wm.TableClassifier(model="logistic", threshold=0.3).fit(given, labels)
    plain = wm.fit(X.assign(label=labels), target="label", model="logistic", threshold=0.3)
    for each in ours, pickle.loads(pickle.dumps(ours)):
        np.testing.assert_allclose(each.predict_proba(given), plain.predict_proba(X))
        assert each.predict(given).tolist() == plain.predict(X).tolist()
    assert given.shape == (200, 3)


def test_in_a_pipeline_and_in_folds(rows):
    pipeline = make_pipeline(FunctionTransformer(), wm.TableRegressor(model="svm"))
    assert cross_val_score(pipeline, *rows, cv=2).min() > 0.6
    assert clone(wm.TableClassifier(metric="f1", threshold=0.2)).threshold == 0.2


@pytest.mark.parametrize("form", [pd.DataFrame.copy, np.array])
def test_every_tool_takes_it(rows, form, tmp_path):
    X, y = form(rows[0]), rows[1]
    weights, groups = 1 + np.arange(200) % 3, np.arange(200) // 4
    with pytest.raises(NotFittedError):
        wm.save(wm.TableRegressor(), tmp_path / "no.wm")
    model = wm.TableRegressor(model="svm").fit(X, y, weights, groups)
    assert model.summary_["validation"]["split"] == "group"
    assert model.summary_["validation"]["weight"] == "sample_weight"
    wm.save(model, tmp_path / "m.wm")
    np.testing.assert_array_equal(wm.load(tmp_path / "m.wm").predict(X), model.predict(X))
    why = wm.explain(model, X[:3])
    assert len(why.feature_names) == 3
    np.testing.assert_allclose(why.outputs, model.predict(X[:3]))
    wm.report(model, tmp_path / "r.html", X=X, y=y)
    assert "the 200 rows given" in (tmp_path / "r.html").read_text("utf-8")
    assert wm.export(model, tmp_path / "m.onnx").path.exists()
    assert wm.compress(model, 20, X=X).support_vectors_.shape[0] == 20


def test_groups_cannot_be_given_twice(rows):
    with pytest.raises(ValueError, match="group='town' or groups"):
        wm.TableRegressor(group="town").fit(*rows, groups=np.arange(200))
