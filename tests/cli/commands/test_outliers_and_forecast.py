import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import widemargin as wm


@pytest.fixture
def series(iris):
    values = np.sin(np.arange(600) * np.pi / 12) + np.random.default_rng(0).normal(0, 0.1, 600)
    values[100] = 9
    table = pd.DataFrame({"at": pd.date_range("2024-01-01", periods=600, freq="h"), "load": values})
    table.to_csv("series.csv", index=False)


@pytest.mark.parametrize("words", ["iris.csv --ignore species", "series.csv --time at"])
def test_a_saved_model_scores_the_same_rows_the_same(run, series, words):
    data = words.split()[0]
    figures = json.loads(run(f"outliers {words} --rate 0.04 -o s.csv --save m.wm --json").stdout)
    written = pd.read_csv("s.csv")
    assert 0 < figures["flagged"] == written.flag.sum() <= round(0.04 * figures["rows"])
    predicted = pd.read_csv(io.StringIO(run(f"predict m.wm {data}").stdout))
    np.testing.assert_allclose(predicted.score, written.score)
    assert (predicted.prediction == 1 - 2 * written.flag).all()
    assert json.loads(run(f"outliers {data} --using m.wm --json").stdout) == figures
    assert "finds outliers" in run(f"evaluate m.wm {data}", status=1).stderr


def test_outliers_are_listed_with_their_lines_or_times(run, iris, series):
    iris.loc[41, ["a", "c"]] = 30, -9
    iris.to_csv("iris.csv", index=False)
    assert run("outliers iris.csv").stdout.splitlines()[3].split()[:2] == ["42", "43"]
    assert "2024-01-05 0" in run("outliers series.csv --time at").stdout.splitlines()[3]


def test_a_forecast_is_the_librarys(run, series):
    result = run("forecast series.csv --horizon 6 -o f.csv")
    expected, written = wm.forecast("series.csv", horizon=6), pd.read_csv("f.csv")
    assert list(written) == ["time", "forecast", "low", "high", "naive", "seasonal_naive"]
    assert written.time[0] == "2024-01-26 00:00:00"
    np.testing.assert_allclose(written.forecast, expected.values)
    assert result.stdout.endswith("The SVR beats both naive forecasts.\n")
    figures = json.loads(run("forecast series.csv --horizon 6 --json").stdout)
    assert (figures["errors"], figures["low"]) == (expected.errors, expected.low.tolist())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("outliers iris.csv --rate 5", "--rate must be"),
        ("outliers iris.csv --save out.csv", "name the same file"),
        ("outliers iris.csv --save iris.csv", "is an input"),
        ("outliers iris.csv --using iris.csv --rate 0.1", "the saved model decides"),
        ("outliers iris.csv --number a --ignore a", "both name 'a'"),
        ("forecast series.csv --horizon 999", "up to 200"),
        ("forecast iris.csv --target species", "line 2, column 'species'"),
        ("forecast series.csv --time att", "nearest names are 'at'"),
    ],
)
def test_bad_input_is_one_line_and_the_old_output_stays(run, series, words, message):
    is_forecast = words.startswith("forecast")
    old = "time,forecast,low,high,naive,seasonal_naive\n" if is_forecast else "score,flag\n"
    Path("out.csv").write_text(old)
    assert message in run(f"{words} -o out.csv", status=1).stderr.splitlines()[-1]
    assert Path("out.csv").read_text() == old


def test_a_dash_is_never_a_file_name(run, series):
    for words in "fit iris.csv -o", "outliers iris.csv --save", "forecast series.csv -o":
        assert "Name a file" in run(f"{words} -", status=1).stderr
    run("outliers iris.csv --save m.wm")
    assert run("predict m.wm iris.csv -o -").stdout == run("predict m.wm iris.csv").stdout
    assert not Path("-").exists()


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo", "America/Lima"])
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_outliers_keep_the_zone_of_their_times(run, series, zone, kind):
    table = pd.read_csv("series.csv", parse_dates=["at"])[:60]
    getattr(table.assign(at=table["at"].dt.tz_localize(zone)), f"to_{kind}")(
        f"zoned.{kind}", index=False
    )
    run(f"outliers zoned.{kind} --time at -o scores.csv")
    offset = {None: "", "Asia/Tokyo": "+09:00", "America/Lima": "-05:00"}[zone]
    assert pd.read_csv("scores.csv").time[3] == f"2024-01-01 03:00:00{offset}"
