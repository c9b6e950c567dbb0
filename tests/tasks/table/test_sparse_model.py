"""`fit` on a table that has many columns for its rows."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.datasets import dump_svmlight_file
from typer.testing import CliRunner

import widemargin as wm
from widemargin.cli.app import app
from widemargin.selection.candidates import linear

WANTED = ["gene7", "gene42", "gene99"]


def genes(rows=100, columns=200, classes=0):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("gene")
    y = 3 * table["gene7"] - 2 * table["gene42"] + table[f"gene{min(99, columns - 1)}"]
    y += 0.1 * rng.normal(size=rows)
    return table.assign(y=pd.qcut(y, classes, list("abc")[:classes]).astype(str) if classes else y)


def tried(model):
    return [entry["model"] for entry in model.summary_["comparison"]]


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_it_is_chosen_for_a_wide_table_and_names_its_columns(classes, tmp_path):
    model = wm.fit(table := genes(classes=classes), target="y")
    summary, found = model.summary_, model.summary_["selected"]
    assert (summary["model"], summary["certificate"]["converged"]) == ("sparse", True)
    assert found["columns"][:2] == WANTED[:2]
    used = table.columns[:-1][np.atleast_2d(model.estimator_.coef_).any(axis=0)]
    assert (set(found["columns"]), found["out_of"]) == (set(used), 200)
    wm.save(model, tmp_path / "m.wm")
    again = wm.load(tmp_path / "m.wm")
    assert again.summary_["selected"] == found
    assert_array_equal(again.predict(table), model.predict(table))


def test_the_command_line_and_the_report_name_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    genes().rename(columns={"gene7": "<b>7"}).to_csv("genes.csv", index=False)
    words = ["fit", "genes.csv", "--model", "sparse"]
    shown = CliRunner().invoke(app, [*words, "--report", "genes.html"]).stdout
    assert "of 200 columns, with the largest weight first: '<b>7', 'gene42', 'gene99'" in shown
    page = (tmp_path / "genes.html").read_text("utf-8")
    kept = page[page.rindex("What it kept") :].split("</section>")[0]
    assert "sparse linear model" in page
    assert "gene42" in kept
    assert "&lt;b&gt;7" in kept
    figures = json.loads(CliRunner().invoke(app, [*words, "--json", "-o", "other.wm"]).stdout)
    assert figures["selected"]["columns"][1:3] == WANTED[1:]


@pytest.mark.filterwarnings("ignore:The model is no better than the baseline")
def test_the_score_pays_for_the_choice_of_columns():
    """Columns that were chosen on all the rows would predict this noise well."""
    table = genes(80, 600).assign(y=np.random.default_rng(1).normal(size=80))
    summary = wm.fit(table, target="y", model="sparse").summary_
    assert summary["comparison"][-1]["score"] < 0.1
    assert summary["held_out"]["r2"] < 0.1


@pytest.mark.parametrize("shape", [(130, 60), (60, 45)])
def test_an_ordinary_table_never_pays_for_it(shape, monkeypatch):
    walked, path = [], linear.fit_path
    monkeypatch.setattr(linear, "fit_path", lambda m, *rest: walked.append(m) or path(m, *rest))
    model = wm.fit(genes(*shape), target="y")
    assert "sparse" not in tried(model)
    assert model.summary_["selected"] is None
    assert walked
    assert not any(isinstance(each, wm.Lasso) for each in walked)


def test_levels_of_a_category_are_named_with_their_column():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"noise": rng.normal(size=200), "city": rng.choice(list("pqrst"), 200)})
    table["y"] = 5 * (table["city"] == "r") + 0.1 * rng.normal(size=200)
    found = wm.fit(table, target="y", model="sparse", task="regression").summary_["selected"]
    assert found["columns"][0] == "city"
    assert found["features"][0] == "city = r"


@pytest.mark.parametrize(("density", "is_wide"), [(1, True), (0.1, False)])
def test_a_libsvm_file_is_as_wide_as_its_rows_are_long(density, is_wide, tmp_path):
    table = genes(classes=2)
    X = table.iloc[:, :-1].to_numpy().copy()
    X[:, 50:] *= np.random.default_rng(0).random((100, 150)) < density
    X[:, 8:42] *= is_wide
    path = str(tmp_path / "genes.libsvm")
    dump_svmlight_file(sp.csr_array(X), table["y"] == "a", path, zero_based=False)
    model = wm.fit(path)
    assert ("sparse" in tried(model)) == is_wide
    if is_wide:
        assert model.summary_["selected"]["columns"][:2] == ["8", "43"]
