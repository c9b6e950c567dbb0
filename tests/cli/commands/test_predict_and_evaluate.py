import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import r2_score

import widemargin as wm
from widemargin.tables.grids import limits

ROOT = Path(__file__).parents[3]
GUIDE = ROOT.parent / "shared" / "data" / "classification"


def test_predictions_follow_names_and_use_the_users_labels(run, iris):
    run("fit iris.csv")
    iris[["d", "c", "b", "a"]].assign(note="text").to_csv("new.csv", index=False)
    expected = wm.load("iris.wm").predict(iris.drop(columns="species")).tolist()
    result = run("predict iris.wm new.csv")
    found = pd.read_csv(io.StringIO(result.stdout))
    assert list(found) == ["prediction", *(f"probability_{c}" for c in iris.species.unique())]
    np.testing.assert_allclose(found.iloc[:, 1:], wm.load("iris.wm").predict_proba(iris))
    assert "Warning" not in result.stderr
    assert run("predict iris.wm new.csv -o out.csv").stdout == ""
    assert pd.read_csv("out.csv").prediction.tolist() == expected


def test_the_target_is_remembered(run, iris):
    iris.drop(columns="species").to_csv("sizes.csv", index=False)
    run("fit sizes.csv --target b")
    figures = json.loads(run("evaluate sizes.wm iris.csv --json").stdout)
    assert figures["r2"] == pytest.approx(r2_score(iris.b, wm.load("sizes.wm").predict(iris)))
    found = pd.read_csv(io.StringIO(run("predict sizes.wm iris.csv --level 0.5").stdout))
    np.testing.assert_allclose(
        found[["low", "high"]], wm.load("sizes.wm").predict_interval(iris, 0.5)
    )
    assert f"R squared: {figures['r2']:.5g}" in run("evaluate sizes.wm iris.csv").stdout
    iris[:1].to_csv("one.csv", index=False)
    assert json.loads(run("evaluate sizes.wm one.csv --json").stdout)["r2"] is None


@pytest.mark.parametrize(
    "model", [wm.SVC(), wm.SVC(probability=True), wm.TunedSVC(), wm.LogisticRegression()]
)
def test_a_model_saved_from_python(run, iris, model):
    X = iris.drop(columns="species")
    wm.save(model.fit(X, iris.species), "m.wm")
    assert "--target" in run("evaluate m.wm iris.csv", status=1).stderr
    figures = json.loads(run("evaluate m.wm iris.csv --target species --json").stdout)
    assert figures["accuracy"] == model.score(X, iris.species)
    found = pd.read_csv(io.StringIO(run("predict m.wm iris.csv").stdout))
    assert found.prediction.tolist() == model.predict(X).tolist()
    assert found.shape[1] == (4 if hasattr(model, "predict_proba") else 1)


def test_unseen_labels_are_named_and_count_as_errors(run, iris):
    iris[:100].to_csv("two.csv", index=False)
    run("fit two.csv")
    result = run("evaluate two.wm iris.csv --json")
    figures = {"accuracy": 2 / 3, "correct": 100, "rows": 150, "unseen_labels": ["virginica"]}
    assert json.loads(result.stdout).items() >= figures.items()
    assert "50 of 150 rows count as errors" in result.stderr
    iris[100:].to_csv("other.csv", index=False)
    assert "only labels that" in run("evaluate two.wm other.csv", status=1).stderr


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("columns", [2, 6], ids=["narrower", "wider"])
def test_a_libsvm_test_file_of_another_width(run, kernel, columns):
    X = np.random.default_rng(0).normal(size=(40, 6))
    y, training, test = X[:, 0] ** 2, X * (np.arange(6) < 3), X * (np.arange(6) < columns)
    dump_svmlight_file(training, y, "train.txt", zero_based=False)
    dump_svmlight_file(test, y, "test.txt", zero_based=False)
    run(f"fit train.txt --kernel {kernel} -C 1 --gamma 0.3 --tol 1e-8 --scale none")
    found = pd.read_csv(io.StringIO(run("predict train.wm test.txt").stdout)).prediction
    expected = wm.SVR(kernel=kernel, gamma=0.3, tol=1e-8).fit(training, y).predict(test)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_labels_stay_text(run):
    Path("odd.csv").write_text("a,y\n0,=1+1\n9,[red]\x1b[2J\n")
    assert "'=1+1', '[red]\\x1b[2J'" in run("fit odd.csv").stdout
    assert run("predict odd.wm odd.csv").stdout.splitlines()[1].startswith("'=1+1,")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("iris.csv iris.wm -o out.csv", "iris.csv is not a widemargin model file"),
        ("cut.wm iris.csv -o out.csv", "cut.wm is damaged or cut short"),
        ("iris.wm lacking.csv -o out.csv", "no column 'c'"),
        ("iris.wm iris.csv -o out.csv --jobs 0", "--jobs must be"),
        ("iris.wm iris.csv -o iris.csv", "is an input"),
        ("iris.wm iris.csv -o iris.wm", "is an input"),
    ],
)
def test_a_failed_prediction_changes_no_file(run, iris, words, message):
    run("fit iris.csv")
    Path("cut.wm").write_bytes(Path("iris.wm").read_bytes()[:-100])
    Path("out.csv").write_text("prediction\nold\n")
    iris.drop(columns="c").to_csv("lacking.csv", index=False)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    [line] = run(f"predict {words}", status=1).stderr.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_demo_scores_well(run):
    result = run("fit --target species --json", ROOT / "examples" / "penguins.csv")
    assert json.loads(result.stdout)["held_out"]["accuracy"] > 0.95


@pytest.mark.skipif(not GUIDE.is_dir(), reason="needs the svmguide1 data")
def test_libsvms_published_result_on_raw_svmguide1(run):
    run("fit -C 1 --gamma 0.25", GUIDE / "svmguide1")
    result = run("evaluate svmguide1.wm", GUIDE / "svmguide1.t.xz")
    assert result.stdout.startswith("Accuracy: 66.925% (2,677 of 4,000 rows); 95% interval 6")


def test_reading_flags_reach_the_reader(run, iris):
    iris.to_csv("odd.csv", sep=":", decimal=",", encoding="utf-16-be", index=False)
    flags = "--delimiter : --decimal , --encoding utf-16-be --skip-lines 2-11"
    assert "Read 140 rows" in run(f"fit odd.csv {flags}").stderr
    assert json.loads(run(f"evaluate odd.wm odd.csv --json {flags}").stdout)["rows"] == 140
    assert "--decimal takes" in run("predict odd.wm odd.csv --decimal x", status=1).stderr


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_chunks_make_no_difference(run, monkeypatch, command):
    run("fit iris.csv --model svm")
    whole = run(f"{command} iris.wm iris.csv").stdout
    monkeypatch.setattr(limits, "CHUNK_CHARACTERS", 500)
    assert run(f"{command} iris.wm iris.csv").stdout == whole
