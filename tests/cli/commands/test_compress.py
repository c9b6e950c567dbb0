import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from real_libsvm import needs_tools, problem, their_predictions, tool
from samples import rows_and_targets

import widemargin as wm


@pytest.fixture
def model(run):
    run("fit iris.csv -C 1 --gamma 0.5")
    return wm.load("iris.wm")


def test_a_table_model_is_compressed_and_used(run, model):
    text = run("compress iris.wm -n 8").stdout
    for words in "Vectors", "Size", "Speed", "Agreement", "At any input", "iris-small.wm":
        assert words in text
    small = wm.load("iris-small.wm")
    assert isinstance(small, wm.Model)
    assert small.support_vectors_.shape == (8, 4)
    assert np.abs(small.predict_proba("iris.csv") - model.predict_proba("iris.csv")).mean() < 0.02
    assert json.loads(run("evaluate iris-small.wm iris.csv --json").stdout)["accuracy"] > 0.95
    assert (small.summary_["support_vectors"], "held_out" in small.summary_) == (8, False)
    assert small.summary_["original"]["held_out"] == model.summary_["held_out"]


def test_each_saved_file_gets_one_note_on_its_rows(run):
    assert run("fit iris.csv -C 1 --gamma 0.5").stderr.count("which are training rows") == 1
    assert run("compress iris.wm -n 8").stderr.count("may be or resemble training rows") == 1
    assert "training rows" not in run("fit iris.csv --model logistic -C 1").stderr


def test_a_table_model_keeps_its_background_but_not_its_held_out_rows(run, model):
    run("compress iris.wm -n 8")
    small = wm.load("iris-small.wm")
    assert (model._parts.held_out is not None, small._parts.held_out) == (True, None)
    before, after = (wm.explain(each, "iris.csv").values for each in (model, small))
    assert np.abs(before - after).mean() < 0.1 * np.abs(before).mean()
    assert wm.export(small, "small.onnx").relative_difference < 1e-9


@needs_tools
def test_a_libsvm_model_stays_one(run):
    rows = problem()[2]
    tool("train -q -c 100 train big.model")
    assert len(wm.load("big.model").support_) < 100
    text = run("compress big.model -n 30 --data train -o s.model").stdout
    assert "blends of training rows" in text
    assert np.mean(their_predictions("s.model") != their_predictions("big.model")) < 0.1
    run("compress big.model -n 30 --data train")
    assert their_predictions("s.model").tolist() == wm.load("big-small.wm").predict(rows).tolist()


def test_json_has_the_figures_of_the_library(run, model):
    words = "compress iris.wm --max-disagreement 0.05 --data iris.csv -o s.wm --json --jobs 1"
    figures = json.loads(run(words).stdout)
    small = wm.compress(model, max_disagreement=0.05, X="iris.csv")
    assert (figures.pop("output"), figures.pop("speedup") > 0) == ("s.wm", True)
    assert figures == {key: getattr(small.compression_, key) for key in figures}
    wm.save(small, "again.wm")
    assert Path("again.wm").read_bytes() == Path("s.wm").read_bytes()


def test_a_bare_estimator_stays_one(run, iris):
    X = iris[["a", "b", "c"]]
    wm.save(wm.TunedSVR(param_grid={"C": [1]}).fit(X, iris["d"]), "bare.wm")
    assert "spread" in run("compress bare.wm -n 5 --data iris.csv").stdout
    small = wm.load("bare-small.wm")
    assert small.feature_names_in_.tolist() == ["a", "b", "c"]
    assert small.predict_interval(X).shape == (150, 2)
    assert run("predict bare-small.wm iris.csv").stdout.startswith("prediction,low,high")


def test_a_regression_keeps_its_intervals(iris):
    X, y = rows_and_targets("SVR", 2300, 2)
    table = pd.DataFrame(X, columns=["a", "b"]).assign(y=y)
    model = wm.fit(table[:300], target="y", parameters={"C": 3, "gamma": 1})
    small = wm.compress(model, 3, X=table[300:1300].drop(columns="y"))
    assert small.compression_.measured_on == "given rows"
    assert 0.85 < small.evaluate(table[1300:])["coverage"] < 0.97


@pytest.mark.parametrize("series", [False, True])
def test_an_outlier_model_flags_the_same_rows(run, series):
    rng, times = np.random.default_rng(0), np.arange(1200)
    table = pd.DataFrame({"t": times, "v": np.sin(times / 5) + 0.2 * rng.normal(size=1200)})
    table = table if series else table.assign(t=rng.normal(size=1200))
    table.loc[[100, 900], "v"] = 6
    table[:600].to_csv("old.csv", index=False)
    run("outliers old.csv --save found.wm" + " --time t" * series)
    assert json.loads(run("compress found.wm -n 90 --data old.csv --json").stdout)["vectors"] <= 90
    before, after = (wm.load(name).outliers(table[600:]) for name in ("found.wm", "found-small.wm"))
    assert after.flags[300]
    assert np.mean(before.flags != after.flags) < 0.02


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("iris.wm -n 0", "--n-vectors must be"),
        ("iris.wm --max-disagreement 2", "--max-disagreement must be a share"),
        ("iris.wm -o small.onnx", "widemargin export"),
        ("iris.wm -o iris.wm", "is an input"),
        ("iris.wm --data iris.csv -o iris.csv", "is an input"),
        ("iris.wm --data absent.csv", "absent.csv"),
        ("iris.csv", "iris.csv"),
        ("linear.wm", "no support vectors"),
    ],
)
def test_bad_input_gets_one_line(run, model, iris, words, message):
    wm.save(wm.Ridge().fit(iris[["a"]], iris["b"]), "linear.wm")
    assert message in run(f"compress {words}", status=1).stderr
    assert not list(Path().glob("*-small.wm"))
