import numpy as np
import pandas as pd
import pytest

import widemargin as wm


def cloud(rows, seed):
    X = np.random.default_rng(seed).normal(size=(rows, 8)) * np.logspace(-2, 5, 8)
    return pd.DataFrame(X, columns=list("abcdefgh"))


@pytest.fixture(scope="module")
def series():
    """A wave with one spike, and one flat stretch at a level that is otherwise usual."""
    values = np.sin(np.arange(2000) / 4) + np.random.default_rng(0).normal(0, 0.05, 2000)
    values[500], values[1400:1440] = 4, 0.1
    return pd.DataFrame({"at": pd.date_range("2024-01-01", periods=2000, freq="h"), "load": values})


def test_planted_rows_are_flagged_whatever_the_units():
    table = cloud(500, 0)
    table.loc[[7, 300], ["a", "b"]] = 0.05, -0.5
    found = wm.outliers(table, rate=0.01)
    assert (found.flags.sum(), found.intervals) == (5, [])
    assert set(np.argsort(found.scores)[-2:]) == {7, 300}


def test_the_rate_is_the_false_alarm_rate_on_new_rows():
    rates = []
    for seed in range(6):
        model = wm.outliers(cloud(100, seed), rate=0.1).model
        rates.append(model.outliers(cloud(2000, 99)).flags.mean())
    assert np.mean(rates) == pytest.approx(0.1, abs=0.04)


def test_a_series_gives_intervals_for_a_spike_and_for_a_shape(series):
    found = wm.outliers(series, time="at")
    assert 30 <= found.flags.sum() <= 40
    for first, last in (500, 500), (1400, 1440):
        assert any(a <= series["at"][last] and b >= series["at"][first] for a, b in found.intervals)
    assert found.flags[np.r_[460:540, 1360:1480]].sum() > 0.7 * found.flags.sum()


def test_scores_keep_the_order_of_the_rows(series):
    order = np.random.default_rng(0).permutation(700)
    with pytest.warns(UserWarning, match="sorted by time"):
        found = wm.outliers(series.iloc[order], time="at")
    np.testing.assert_allclose(found.scores, wm.outliers(series[:700], time="at").scores[order])


def test_faults_in_a_series_are_reported_and_lose_no_row(series):
    table = series[:300].copy()
    table.loc[10, "at"], table.loc[21, "at"], table.loc[30, "load"] = None, table["at"][20], None
    with pytest.warns(UserWarning, match="table|frame") as caught:
        found = wm.outliers(table, time="at")
    said = " ".join(str(warning.message) for warning in caught)
    for fault in "no time (first at row 11)", "repeats in 1 row", "2 missing steps", "filled 1 gap":
        assert fault in said
    assert np.flatnonzero(np.isnan(found.scores)).tolist() == [10]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rate": 2}, "--rate must be between 0 and 1"),
        ({"time": "when"}, "no column 'when'"),
        ({"time": "note"}, "'low' is not a date or a number"),
        ({"time": "at", "kinds": {"load": "ignore"}}, "no column of numbers that vary"),
    ],
)
def test_bad_input(series, options, message):
    with pytest.raises(ValueError, match=message):
        wm.outliers(series[:50].assign(note="low"), **options)


def test_too_few_rows():
    with pytest.raises(ValueError, match="has 3 rows"):
        wm.outliers(cloud(3, 0))


@pytest.mark.parametrize(("usual", "odd"), [(400, 9), (400, 25), (19, 1)])
def test_the_worst_rows_are_flagged_though_they_tie_or_are_few(usual, odd):
    values = np.r_[np.random.default_rng(0).normal(size=usual), [1e4] * odd]
    found = wm.outliers(pd.DataFrame({"x": values}))
    np.testing.assert_array_equal(found.flags, values == 1e4)


def test_a_large_tie_is_not_flagged():
    with pytest.warns(UserWarning, match="flags none"):
        found = wm.outliers(pd.DataFrame({"x": [0, 0, 1] * 40}))
    assert not found.flags.any()


def test_a_stray_value_in_a_constant_column_stands_out():
    table = cloud(120, 0).assign(fee=0.0, flag=0)
    table.loc[17, "fee"], table.loc[18, "flag"] = 1e9, 1
    found = wm.outliers(table)
    assert (found.scores.argmax(), found.flags[17], found.flags[18]) == (17, True, False)
