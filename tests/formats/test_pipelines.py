"""A scikit-learn pipeline of scalers and one of our estimators, wherever a model is taken."""

import itertools
import math

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from typer.testing import CliRunner

import widemargin as wm
from widemargin.cli.app import app
from widemargin.insight.plots.data import PlotData

RANDOM = np.random.default_rng(0)
PLAIN = RANDOM.normal(size=(260, 3))
ROWS = pd.DataFrame(PLAIN * [1, 300, 0.01] + [0, 2000, 5], columns=["age", "pay", "ratio"])
ROWS.loc[200:] *= [2, 1.3, 1]  # beyond the range that a scaler may clip to
VALUES = (np.sin(PLAIN[:, 0]) + PLAIN[:, 1] * PLAIN[:, 2] + PLAIN[:, 1])[:200]
GAPPY = ROWS.mask(RANDOM.random(ROWS.shape) < 0.1)

STEPS = {
    "standard": lambda: [StandardScaler(), wm.SVC(probability=True)],
    "uncentred": lambda: [StandardScaler(with_mean=False), wm.Ridge()],
    "unscaled": lambda: [StandardScaler(with_std=False), wm.LinearRegression()],
    "clipped": lambda: [MinMaxScaler((-1, 2), clip=True), wm.SVR()],
    "largest": lambda: ["passthrough", MaxAbsScaler(), wm.LogisticRegression()],
    "robust": lambda: [RobustScaler(unit_variance=True), wm.TunedSVR(param_grid={"C": [1, 4]})],
    "gaps": lambda: [MinMaxScaler(), SimpleImputer(strategy="median"), RobustScaler(), wm.SVC()],
    "frames": lambda: [StandardScaler().set_output(transform="pandas"), wm.KernelRidge()],
    "constant": lambda: [SimpleImputer(strategy="constant", fill_value=3), wm.Ridge()],
    "alone": lambda: [wm.Ridge()],
}


def scores(model, rows):
    return getattr(model, "decision_function", model.predict)(rows)


@pytest.fixture(scope="module", params=STEPS)
def case(request):
    pipeline = make_pipeline(*STEPS[request.param]())
    rows = GAPPY if request.param in ("gaps", "constant") else ROWS
    y = VALUES > 0 if hasattr(pipeline, "decision_function") else VALUES
    return pipeline.fit(rows[:200], y), rows[200:]


def test_it_is_loaded_as_the_same_pipeline(case, tmp_path):
    pipeline, rows = case
    wm.save(pipeline, tmp_path / "first.wm")
    loaded = wm.load(tmp_path / "first.wm")
    assert repr(loaded) == repr(pipeline)
    assert_array_equal(scores(loaded, rows), scores(pipeline, rows))
    wm.save(loaded, tmp_path / "second.wm")
    assert (tmp_path / "second.wm").read_bytes() == (tmp_path / "first.wm").read_bytes()


def test_its_graph_takes_the_callers_own_rows(case, tmp_path):
    pipeline, rows = case
    exported = wm.export(pipeline, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    given = rows.to_numpy(exported.inputs["X"].partition("[")[0])
    found = session.run(None, {"X": given})[hasattr(pipeline, "classes_")]
    assert_allclose(found, expected := scores(pipeline, rows), atol=1e-4 * np.ptp(expected))


def test_shapley_values_are_those_of_the_callers_columns(case):
    pipeline, rows = case
    row, background = rows.iloc[[np.argmax(rows.isna().any(axis=1))]], rows[20:30]

    def worth(columns):
        return scores(pipeline, background.assign(**row[[*columns]].iloc[0])).mean()

    expected = [
        sum(
            (worth([*others, name]) - worth(others)) / (3 * math.comb(2, size))
            for size in range(3)
            for others in itertools.combinations(rows.columns.drop(name), size)
        )
        for name in rows.columns
    ]
    found = wm.explain(pipeline, row, background)
    assert_allclose(found.values[0], expected, atol=1e-6)
    assert found.feature_names == ["age", "pay", "ratio"]
    assert_array_equal(found.data, row)
    with pytest.raises(ValueError, match="same order"):
        wm.explain(pipeline, row[["pay", "age", "ratio"]])


def test_the_commands_scale_a_files_rows(case, tmp_path, monkeypatch):
    pipeline, rows = case
    monkeypatch.chdir(tmp_path)
    wm.save(pipeline, "model.wm")
    rows[["ratio", "pay", "age"]].to_csv("rows.csv", index=False)
    for command in "predict", "explain":
        words = [command, "model.wm", "rows.csv", "-o", f"{command}.csv"]
        assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
    assert_allclose(pd.read_csv("predict.csv").prediction, pipeline.predict(rows), atol=1e-5)
    assert_allclose(pd.read_csv("explain.csv").output, scores(pipeline, rows), atol=1e-5)


def test_support_vectors_compression_and_the_report(tmp_path):
    pipeline = make_pipeline(StandardScaler(), wm.SVC()).fit(ROWS[:200], VALUES > 0)
    [vector] = wm.explain(pipeline, ROWS[:1]).support_vectors(0, 1)
    assert_allclose(vector[-1], ROWS.iloc[vector[-2]])
    small = wm.compress(pipeline, 15, X=ROWS)
    assert (small.predict(ROWS) == pipeline.predict(ROWS)).mean() > 0.95
    wm.save(pipeline, tmp_path / "model.wm")
    words = ["compress", str(tmp_path / "model.wm"), "-n", "15", "-o", str(tmp_path / "small.wm")]
    assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
    assert (wm.load(words[-1]).predict(ROWS[:200]) == pipeline.predict(ROWS[:200])).mean() > 0.95
    wm.report(pipeline, tmp_path / "report.html", X=ROWS[:200], y=VALUES > 0)
    page = (tmp_path / "report.html").read_text()
    order = np.argsort(-wm.explain(pipeline, ROWS[:200]).importance)
    assert "It leans most on “{}”, “{}” and “{}”".format(*ROWS.columns[order]) in page
    assert "StandardScaler" in page


def test_a_report_scores_rows_with_gaps_as_the_pipeline_does(tmp_path):
    rows, y = GAPPY[:200], VALUES > 0
    pipeline = make_pipeline(*STEPS["gaps"]()).fit(rows, y)
    shown = PlotData.of(pipeline, rows, y, "report", ("classification",))
    assert_allclose(shown.scores(shown.X), pipeline.decision_function(rows), atol=1e-6)
    wm.report(pipeline, tmp_path / "report.html", X=rows, y=y)
    assert f"{pipeline.score(rows, y):.1%}" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("first", [StandardScaler(), PCA()])
def test_a_plot_refuses_columns_in_another_order(first):
    pipeline = make_pipeline(first, wm.Ridge()).fit(ROWS[:200], VALUES)
    with pytest.raises(ValueError, match="same order"):
        wm.plot.residuals(pipeline, ROWS[:200][["pay", "age", "ratio"]], VALUES)


def test_sparse_rows():
    X = sp.random(200, 40, density=0.1, format="csr", random_state=0) * 50
    pipeline = make_pipeline(MaxAbsScaler(), wm.SVR()).fit(X, VALUES)
    found = wm.explain(pipeline, X[:5])
    assert_allclose(found.values.sum(axis=1) + found.base_values, pipeline.predict(X[:5]), 1e-5)


@pytest.mark.parametrize(
    ("steps", "error", "message"),
    [
        ([PCA(), wm.Ridge()], TypeError, "step 'pca', a PCA"),
        ([StandardScaler(), Ridge()], TypeError, "not in a Ridge from sklearn"),
        ([SimpleImputer(add_indicator=True), wm.Ridge()], ValueError, "add_indicator=False"),
    ],
)
def test_any_other_pipeline_is_refused(steps, error, message, tmp_path):
    pipeline = make_pipeline(*steps).fit(ROWS[:200], VALUES)
    for use in wm.save, wm.export:
        with pytest.raises(error, match=message):
            use(pipeline, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_it_must_be_fitted_and_has_no_libsvm_form(tmp_path):
    pipeline = make_pipeline(StandardScaler(), wm.SVR())
    with pytest.raises(NotFittedError):
        wm.save(pipeline, tmp_path / "model.wm")
    with pytest.raises(ValueError, match="no place for a pipeline's scalers"):
        wm.export(pipeline.fit(ROWS[:200], VALUES), tmp_path / "svr.model")
