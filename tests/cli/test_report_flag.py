import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize(
    ("command", "title"),
    [
        ("fit iris.csv --model logistic", "Predicting “species”"),
        ("outliers iris.csv", "Unusual rows"),
        ("outliers sales.csv --time day", "Unusual stretches in “sales”"),
        ("forecast sales.csv --horizon 7", "A forecast of “sales”"),
    ],
)
def test_a_command_writes_its_report_and_keeps_its_output(run, command, title):
    sales = 50 + 9 * (np.arange(90) % 7) + np.random.default_rng(0).normal(size=90)
    days = pd.date_range("2024-01-01", periods=90)
    pd.DataFrame({"day": days, "sales": sales}).to_csv("sales.csv", index=False)
    result = run(f"{command} --report out.html --json")
    assert json.loads(result.stdout)
    assert "Warning" not in result.stderr
    page = Path("out.html").read_text(encoding="utf-8")
    assert f"<h1>{title}</h1>" in page
    assert f"report on {command.split()[1]}" in page


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit iris.csv --report iris.csv", "Choose another file with --report"),
        ("fit iris.csv --report iris.wm", "name the same file"),
        ("outliers iris.csv -o a.csv --report a.csv", "name the same file"),
        ("forecast iris.csv --report missing/a.html", "folder does not exist"),
    ],
)
def test_a_bad_path_is_refused_before_the_work(run, command, message):
    before = Path("iris.csv").read_bytes()
    assert message in run(command, status=1).stderr
    assert [path.read_bytes() for path in Path().iterdir()] == [before]
