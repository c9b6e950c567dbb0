import csv
import io
from pathlib import Path

import pytest
from typer.testing import CliRunner

import widemargin as wm
from widemargin.cli.app import app
from widemargin.tables.grids import limits

CODES = ["007", "1.50", "NA", "", "two  words ", "a,b", "=1+1", "1e5", "01/02/03", "-4"]


@pytest.fixture
def later(iris):
    wm.save(wm.fit(iris, target="species", model="logistic"), "iris.wm")
    table = iris.assign(code=CODES * 15, prediction=range(150))
    table.to_csv("later.csv", index=False)
    return table


def rows_of(text):
    return list(csv.reader(io.StringIO(text)))


def test_cells_are_carried_as_typed_and_formulas_stay_text(run, later):
    plain = rows_of(run("predict iris.wm later.csv").stdout)
    kept = rows_of(run("predict iris.wm later.csv --keep CODE --keep a --keep prediction").stdout)
    assert kept[0][:3] == ["code", "a", "input_prediction"]
    assert [row[3:] for row in kept] == plain
    assert [row[0] for row in kept[1:]] == [code.replace("=", "'=") for code in later.code]
    assert [row[1] for row in kept[1:]] == list(map(str, later.a))


def test_a_long_pipe_stays_in_step(later, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_CELLS", 1000)
    long = later.sample(3000, replace=True, random_state=0).assign(code=range(3000))
    words = ["predict", "iris.wm", "-", "--keep", "code"]
    rows = rows_of(CliRunner().invoke(app, words, input=long.to_csv(index=False)).stdout)[1:]
    assert [int(row[0]) for row in rows] == list(range(3000))
    assert [row[1] for row in rows] == wm.load("iris.wm").predict(long).tolist()


def test_an_outlier_model_keeps_columns_too(run, later, iris):
    wm.save(wm.outliers(iris), "odd.wm")
    rows = rows_of(run("predict odd.wm later.csv --keep code").stdout)
    assert rows[0] == ["code", "prediction", "score"]
    assert [rows[1][0], len(rows)] == ["007", 151]


def test_such_an_output_may_be_replaced_but_a_users_table_may_not(run, later):
    run(predict := "predict iris.wm later.csv --keep code -o out.csv")
    run(predict)
    Path("out.csv").write_text(mine := "code,prediction\n1,2\n")
    run(predict, status=1)
    assert Path("out.csv").read_text() == mine


def test_a_missing_column_is_named(run, later):
    said = run("predict iris.wm later.csv --keep cdoe -o out.csv", status=1).stderr
    assert "has no column 'cdoe'" in said
    assert not Path("out.csv").exists()
