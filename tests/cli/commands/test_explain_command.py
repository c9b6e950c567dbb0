import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import widemargin as wm

FIT = "fit iris.csv --model svm -C 1 --gamma 0.5"


def test_json_and_csv_hold_the_librarys_values(run):
    run(FIT)
    found = wm.explain(wm.load("iris.wm"), "iris.csv")
    figures = json.loads(run("explain iris.wm iris.csv --json -o values.csv").stdout)
    for key in "values", "base_values", "outputs", "importance", "feature_names", "pairs", "exact":
        np.testing.assert_array_equal(figures[key], getattr(found, key))
    written = pd.read_csv("values.csv")
    assert list(written)[:6] == ["row", "winner", "runner_up", "output", "base_value", "value_a"]
    np.testing.assert_allclose(written.filter(like="value").sum(axis=1), found.outputs)


def test_the_text_shows_importance_and_the_rows_asked_for(run, iris):
    run(FIT)
    assert "Importance" in run("explain iris.wm iris.csv").stdout
    iris[:20].to_csv("setosa.csv", index=False)
    text = run("explain iris.wm iris.csv --row 150 --top 2 --background setosa.csv").stdout
    assert "Row 150: 'virginica' against 'versicolor'" in text
    assert "2 others" in text
    total = wm.explain(wm.load("iris.wm"), iris[149:]).outputs[0]
    assert float(text.split()[-1]) == pytest.approx(total, rel=1e-4)


def test_sampled_values_come_with_errors(run):
    run(FIT, "--kernel", "sigmoid")
    text = run("explain iris.wm iris.csv --row 1 -o values.csv").stdout
    assert text.startswith("Sampled")
    assert "+/-" in text
    assert "error_a" in pd.read_csv("values.csv")


def test_a_bare_estimator_with_two_targets(run, iris):
    wm.save(model := wm.Ridge().fit(iris[["a", "b"]], iris[["c", "d"]]), "two.wm")
    assert "target 2" in run("explain two.wm iris.csv -o values.csv").stdout
    outputs = pd.read_csv("values.csv").pivot(index="row", columns="target", values="output")
    np.testing.assert_allclose(outputs, model.predict(iris[["a", "b"]]))


def test_words_are_shown_and_stay_text(run):
    texts = ["=win cash now", "see you soon", "=win a prize", "see you at lunch"] * 6
    pd.DataFrame({"text": texts, "kind": ["spam", "ham"] * 12}).to_csv("sms.csv", index=False)
    run("fit sms.csv --text text --model logistic -C 1")
    assert "Most telling words in 'text'" in run("explain sms.wm sms.csv -o values.csv").stdout
    words = pd.read_csv("values.csv")["words_text"]
    assert "'win' +" in words[0]
    assert not words.str.startswith("=").any()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("iris.csv --row 151", "--row must be from 1 to 150"),
        ("iris.csv --row 0", "--row must be from 1 to 150"),
        ("other.csv", "no column 'a'"),
        ("iris.csv --background absent.csv", "absent.csv"),
        ("iris.csv --background other.csv -o other.csv", "is an input"),
        ("- --background -", "cannot both"),
    ],
)
def test_senseless_requests(run, words, message):
    run(FIT)
    Path("other.csv").write_text("b,c,d\n1,2,3\n")
    assert message in run(f"explain iris.wm {words}", status=1).stderr
