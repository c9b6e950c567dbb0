import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import widemargin as wm


def steps(path, *, values=True):
    sheet = openpyxl.load_workbook(path, data_only=values).active
    return {name: value for name, value, *_ in sheet.iter_rows(5, 17, values_only=True)}


def line_of(x, y, rel=1e-9):
    model = wm.LinearRegression().fit(np.reshape(x, (-1, 1)), y)
    return pytest.approx((model.coef_[0], model.intercept_), rel=rel)


def test_the_steps_are_formulas_stored_with_their_values(run, iris):
    printed = json.loads(run("worksheet iris.csv --x c --y d --json").stdout)
    found = steps("fit.xlsx")
    assert (found["Slope"], found["Intercept"]) == line_of(iris.c, iris.d)
    assert (printed["slope"], printed["intercept"]) == line_of(iris.c, iris.d)
    assert all(formula.startswith("=") for formula in steps("fit.xlsx", values=False).values())
    assert len(openpyxl.load_workbook("fit.xlsx").active._charts) == 1


@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_libreoffice_recalculates_the_line_of_least_squares(run, iris, tmp_path):
    # With so large an x, E[x²] - E[x]² has no correct digit.
    iris.assign(c=iris.c + 1.7e9).to_csv("far.csv", index=False)
    run("worksheet far.csv --x c --y d -o far.xlsx")
    run("worksheet iris.csv --x c --y d -o plain.xlsx")
    stored = list(openpyxl.load_workbook("plain.xlsx", data_only=True).active.values)
    # openpyxl saves formulas without their values, so LibreOffice must work them out.
    openpyxl.load_workbook("far.xlsx").save("far.xlsx")
    (book := openpyxl.load_workbook("plain.xlsx")).save("plain.xlsx")
    book.active["F5"], book.active["E6"] = 40, None
    book.save("edited.xlsx")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "xlsx", "--outdir", "done"]
    subprocess.run([*command, "plain.xlsx", "far.xlsx", "edited.xlsx"], check=True, timeout=300)

    edited = iris.assign(d=[40, *iris.d[1:]]).drop(index=1)
    for name, table in ("plain", iris), ("far", pd.read_csv("far.csv")), ("edited", edited):
        found = steps(f"done/{name}.xlsx")
        expected = line_of(table.c, table.d, 1e-6 if name == "far" else 1e-9)
        assert (found["Slope"], found["Intercept"]) == expected
    recalculated = openpyxl.load_workbook("done/plain.xlsx", data_only=True).active.values
    for ours, theirs in zip(stored, recalculated, strict=True):
        assert ours == pytest.approx(theirs, abs=1e-9)


@pytest.mark.parametrize("name", ["=1+1", "<r><t>x</t></r>", "Fit!$A$1", "https://example.com"])
def test_a_columns_name_stays_text(run, iris, name):
    iris.rename(columns={"c": name}).to_csv("named.csv", index=False)
    run("worksheet named.csv --y d --x", name)
    cell = openpyxl.load_workbook("fit.xlsx").active["E3"]
    assert (cell.value, cell.data_type, cell.hyperlink) == (name, "s", None)


def test_rows_with_a_gap_are_left_out_with_a_warning(run, iris):
    iris.assign(c=iris.c.mask(iris.index == 3)).to_csv("gaps.csv", index=False)
    assert (
        "left out 1 row with a gap (first at line 5)"
        in run("worksheet gaps.csv --x c --y d").stderr
    )
    found, kept = steps("fit.xlsx"), iris.drop(index=3)
    assert (found["Slope"], found["Intercept"]) == line_of(kept.c, kept.d)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--x e --y d", "no column 'e'"),
        ("--x species --y d", "'setosa'"),
        ("--x d --y d", "the same column"),
        ("--x same --y d", "does not vary"),
        ("--x c --y d -o more.csv", "is an input"),
        ("--x c --y d -o fit.csv", "must end in .xlsx"),
    ],
)
def test_a_request_that_makes_no_sense_is_refused(run, iris, flags, message):
    iris.assign(same=0.1).to_csv("more.csv", index=False)
    assert message in run(f"worksheet more.csv {flags}", status=1).stderr
    assert not Path("fit.xlsx").exists()
