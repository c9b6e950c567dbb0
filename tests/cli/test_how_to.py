"""The how-to page, run as it is written."""

import re
import runpy
import shutil
from pathlib import Path

import pandas as pd
from sklearn.metrics import r2_score

ROOT = Path(__file__).parents[2]


def test_every_example_runs_and_does_what_the_page_says(run):
    shutil.copytree(ROOT / "examples", "examples")
    runpy.run_path("examples/samples.py")["main"](Path("build"))
    page, printed = (ROOT / "docs" / "how-to.md").read_text(encoding="utf-8"), {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL)[1:]:
        if language == "python":
            exec(code, {})
            continue
        for line in code.splitlines():
            result = run(line.removeprefix("widemargin "))
            assert "Warning" not in result.stderr
            printed[" ".join(line.split()[1:3])] = result.stdout

    for name, least in ("digits", 98), ("tumours", 90), ("fraud", 95):
        assert float(printed[f"evaluate build/{name}.wm"].split()[1].rstrip("%")) > least
    truth, found = pd.read_csv("build/new_messages.csv"), pd.read_csv("build/verdicts.csv")
    assert (truth.label == found.prediction).mean() > 0.95
    truth, found = pd.read_csv("build/new_houses.csv"), pd.read_csv("build/prices.csv")
    assert r2_score(truth.price, found.prediction) > 0.9
    assert "beats both" in printed["forecast build/demand.csv"]
    assert "2024-02-07" in printed["outliers build/demand.csv"].splitlines()[3]
