import numpy as np
import pandas as pd
import pytest

import widemargin as wm

quiet = pytest.mark.filterwarnings("ignore:The SVR does not beat")


def demand(rows):
    steps = np.arange(rows)
    values = 500 + 80 * np.sin(2 * np.pi * steps / 7) + steps / 4
    noise = np.random.default_rng(0).normal(0, 10, rows)
    return pd.DataFrame({"day": pd.date_range("2020-01-01", periods=rows), "sold": values + noise})


def test_a_seasonal_series_beats_both_naive_forecasts():
    table = demand(414)
    found, future = wm.forecast(table[:400], target="sold", time="day", horizon=14), table[400:]
    assert (found.beats_naive, found.season) == (True, 7)
    assert found.errors["svr"] < found.errors["seasonal_naive"] < found.errors["naive"]
    np.testing.assert_array_equal(found.times, future.day)
    np.testing.assert_array_equal(found.naive, table.sold[399])
    np.testing.assert_array_equal(found.seasonal_naive, np.tile(table.sold[393:400], 2))
    assert np.abs(found.values - future.sold).mean() < 15
    assert np.mean((found.low <= future.sold) & (future.sold <= found.high)) >= 0.75
    assert (found.high - found.low).max() < 60


@pytest.mark.parametrize("seed", range(3))
def test_a_random_walk_is_not_claimed(seed):
    table = pd.DataFrame({"close": 100 + np.random.default_rng(seed).normal(size=500).cumsum()})
    with pytest.warns(UserWarning, match="does not beat the naive forecast"):
        found = wm.forecast(table, horizon=5)
    assert not found.beats_naive
    assert found.times.tolist() == [501, 502, 503, 504, 505]
    assert (found.high - found.low)[-1] > 1.3 * (found.high - found.low)[0]


@pytest.mark.filterwarnings("ignore")
def test_nothing_comes_from_the_future():
    table = pd.concat(demand(200).assign(shop=k, sold=lambda t, k=k: k * t.sold) for k in (1, 2, 3))
    table["price"] = np.random.default_rng(1).uniform(1, 2, len(table))
    coming = pd.DataFrame({"day": pd.date_range("2020-07-19", periods=10), "price": 1.5})
    other = table.assign(sold=np.where(table.index < 180, table.sold, -table.sold))
    tests = [
        wm.forecast(t, target="sold", series="shop", future=coming)._test for t in (table, other)
    ]
    earlier = tests[0].pairs.positions - tests[0].pairs.steps < tests[0].pairs.positions.max() - 19
    assert 100 < earlier.sum() < len(earlier)
    ours, theirs = (test.forecasts["svr"] for test in tests)
    np.testing.assert_allclose(ours[earlier], theirs[earlier])
    assert not np.allclose(ours[~earlier], theirs[~earlier])


@quiet
def test_unsorted_repeated_and_missing_times_are_reported():
    table = demand(120).drop([30, 31])
    with pytest.warns(UserWarning, match="2 missing steps of 1 day"):
        clean = wm.forecast(table, horizon=3)
    with pytest.warns(UserWarning, match="sorted|repeats|missing") as caught:
        messy = wm.forecast(pd.concat([table, table[5:6]])[::-1], horizon=3)
    said = " ".join(str(warning.message) for warning in caught)
    assert "sorted by time" in said
    assert "repeats in 1 row" in said
    np.testing.assert_array_equal(messy.values, clean.values)


@quiet
def test_blank_rows_for_the_future_are_forecast():
    table = demand(63)
    table.loc[60:, "sold"] = np.nan
    np.testing.assert_array_equal(wm.forecast(table).times, table.day[60:])
    assert len(wm.forecast(table, horizon=5).times) == 5


@quiet
@pytest.mark.parametrize(
    ("step", "season"),
    [("MS", 12), ("ME", 12), ("QS", 4), ("YS", None), ("B", 5), ("h", 24), ("28D", 13)],
)
def test_times_go_on_by_the_calendar(step, season):
    times = pd.date_range("1950-01-01", periods=83, freq=step)
    table = pd.DataFrame({"when": times[:80], "y": np.random.default_rng(0).normal(size=80)})
    found = wm.forecast(table, horizon=3)
    np.testing.assert_array_equal(found.times, times[80:])
    assert found.season == season


@quiet
def test_a_season_is_found_without_a_calendar():
    assert wm.forecast(demand(100)[["sold"]], horizon=2).season == 7


@quiet
@pytest.mark.parametrize("slope", [0, 3])
def test_a_straight_line_goes_on(slope):
    table = pd.DataFrame({"year": np.arange(1990, 2020), "y": 5 + slope * np.arange(30)})
    found = wm.forecast(table, horizon=2)
    assert found.times.tolist() == [2020, 2021]
    np.testing.assert_allclose(found.values, 5 + slope * np.array([30, 31]), atol=0.5)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (5, {"horizon": 1}, "needs at least 12"),
        (30, {"horizon": 24}, "too few to test --horizon 24. It can be up to 10"),
        (30, {"horizon": 0}, "--horizon must be"),
        (30, {"level": 95}, "--level must be"),
        (30, {"target": "sould"}, "nearest names are 'sold'"),
        (30, {"target": "sold", "time": "sold"}, "the same column"),
    ],
)
def test_bad_input(rows, options, message):
    with pytest.raises(ValueError, match=message):
        wm.forecast(demand(rows), **options)


@quiet
def test_a_newest_first_series_is_forecast_forwards():
    table = pd.DataFrame({"year": np.arange(1925, 2021), "v": demand(96).sold})
    with pytest.warns(UserWarning, match="sorted by time"):
        found = wm.forecast(table[::-1].reset_index(drop=True), horizon=2)
    assert found.times.tolist() == [2021, 2022]
    np.testing.assert_array_equal(found.values, wm.forecast(table, horizon=2).values)


@quiet
@pytest.mark.parametrize(
    ("name", "times"), [("t", np.arange(40, 0, -1)), ("Year", np.arange(40) // 4 + 1990)]
)
def test_an_unused_time_is_pointed_out(name, times):
    table = pd.DataFrame({"sold": demand(40).sold, name: times})
    with pytest.warns(UserWarning, match=f"time may be in '{name}'"):
        wm.forecast(table, target="sold", horizon=2)


@quiet
@pytest.mark.parametrize(
    ("step", "spelling", "season"), [("M", "%Y%m", 12), ("Q", "%Y%q", 4), ("D", "%Y%m%d", 7)]
)
def test_dates_packed_into_numbers_follow_the_calendar(step, spelling, season):
    times = pd.period_range(end="2017-12-31", periods=96, freq=step)
    values = np.random.default_rng(0).normal(size=96)
    table = pd.DataFrame({"t": times.strftime(spelling).astype(int), "v": values})
    found = wm.forecast(table, horizon=2)
    assert found.times.tolist() == [int((times[-1] + n).strftime(spelling)) for n in (1, 2)]
    assert found.season == season


@quiet
@pytest.mark.parametrize(("rows", "steps"), [(12, 4), (30, 10), (90, 24)])
def test_the_default_horizon_suits_a_short_series(rows, steps):
    assert len(wm.forecast(demand(rows)).values) == steps


@quiet
def test_the_naive_forecast_is_advised_only_if_its_error_was_lower():
    advised = set()
    for seed in range(8):
        walk = pd.DataFrame({"close": 100 + np.random.default_rng(seed).normal(size=60).cumsum()})
        found = wm.forecast(walk, horizon=3)
        is_worse = found.errors["svr"] >= min(found.errors["naive"], found.errors["seasonal_naive"])
        assert ("prefer" in repr(found)) == is_worse
        advised |= set() if found.beats_naive else {is_worse}
    assert advised == {True, False}
