import json
from pathlib import Path

import numpy as np
import pandas as pd


def test_many_series_are_listed_written_and_reported_with_reasons(run):
    times, rng = pd.date_range("2024-01-01", periods=100, freq="h"), np.random.default_rng(0)
    levels = {"=kiln": 900, "fan": 5}
    parts = [
        pd.DataFrame({"at": times, "unit": name, "heat": rng.normal(level, 1, 100).round(2)})
        for name, level in levels.items()
    ]
    table = pd.concat(parts, ignore_index=True)
    table.loc[30, "heat"] = 5
    table.to_csv("units.csv", index=False)
    words = "outliers units.csv --time at --series unit --rate 0.005 -o s.csv --save m.wm"
    first = run(f"{words} --report r.html").stdout.splitlines()[3]
    assert first.split()[:3] == ["=kiln", "2024-01-02", "06:00:00"]
    assert "heat = 5 (usually 89" in first
    assert "heat = 5 (usually 89" in Path("r.html").read_text(encoding="utf-8")
    figures = json.loads(run(f"{words} --json").stdout)  # it may replace its own outputs
    [reason] = figures["reasons"]
    assert (figures["interval_series"], reason["row"]) == (["=kiln"], 31)
    assert [(each["column"], each["value"]) for each in reason["columns"]] == [("heat", 5)]
    written = pd.read_csv("s.csv")
    assert list(written) == ["series", "time", "score", "flag", "reason"]
    assert (written.series[30], written.reason.dropna().index.tolist()) == ("'=kiln", [30])
