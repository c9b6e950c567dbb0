import re

import numpy as np
import pandas as pd
import pytest

import widemargin as wm

pytestmark = pytest.mark.filterwarnings("ignore:The SVR does not beat")

WEEK = np.array([0.8, 0.8, 0.9, 1.0, 1.2, 1.6, 0.7])
SHOPS = {"York": 100, "Leeds": 2000, "Hull": 30, "Bath": 500}


def sales(days=127, seed=0):
    """Day by day. An offer adds a half, and `mean` has no noise."""
    rng, dates = np.random.default_rng(seed), pd.date_range("2024-01-01", periods=days)
    table = pd.MultiIndex.from_product([dates, SHOPS], names=["day", "shop"]).to_frame(index=False)
    table["offer"] = rng.choice(["none", "half price"], len(table), p=[0.8, 0.2])
    table["heat"] = rng.normal(15, 5, len(table)).round(1)
    mean = table.shop.map(SHOPS) * WEEK[table.day.dt.day_of_week] * np.exp(0.02 * (table.heat - 15))
    mean *= np.where(table.offer == "none", 1, 1.5)
    return table.assign(sold=mean * rng.normal(1, 0.03, len(table))), mean


def miss(found, table, mean):
    rows = found.to_frame().merge(
        table.assign(mean=mean), left_on=["time", "shop"], right_on=["day", "shop"]
    )
    assert len(rows) == len(found.values)
    return np.abs(rows.forecast / rows["mean"] - 1).mean()


TABLE, MEAN = sales()
PAST, COMING = TABLE[:-28], TABLE[-28:].drop(columns="sold")


@pytest.fixture(scope="module")
def known():
    return wm.forecast(PAST, target="sold", time="day", series="shop", future=COMING)


def test_series_come_in_order_of_first_appearance(known):
    assert known.series.tolist() == np.repeat(list(SHOPS), 7).tolist()
    np.testing.assert_array_equal(known.times, np.tile(COMING.day.unique(), 4))
    assert list(known.to_frame())[:5] == ["shop", "time", "forecast", "low", "high"]


def test_known_columns_explain_what_the_past_cannot(known):
    with pytest.warns(UserWarning, match="once for each 'shop'"):
        blind = wm.forecast(PAST, target="sold", horizon=7)
    assert miss(known, TABLE, MEAN) < 0.025 < 0.1 < miss(blind, TABLE, MEAN)


def test_last_rows_without_a_target_are_the_future(known):
    found = wm.forecast(pd.concat([PAST, COMING]), target="sold", series="shop")
    np.testing.assert_allclose(found.values, known.values)


def test_an_index_of_series_and_time_is_read(known):
    past, future = (table.set_index(["shop", "day"]) for table in (PAST, COMING))
    found = wm.forecast(past, target="sold", series="shop", future=future)
    np.testing.assert_array_equal(found.values, known.values)


def test_a_saved_model_goes_on_from_newer_rows(known, tmp_path):
    wm.save(known.model, tmp_path / "m.wm")
    model = wm.load(tmp_path / "m.wm")
    np.testing.assert_array_equal(model.forecast(PAST, future=COMING).high, known.high)
    table, mean = sales(200, seed=1)
    table, mean = table.assign(sold=3 * table.sold).replace("Hull", "Ely")[37:], 3 * mean[37:]
    found = model.forecast(table[:-28], future=table[-28:].drop(columns="sold"))
    assert miss(found, table, mean) < 0.025
    wm.report(found, tmp_path / "r.html")
    assert "that it learnt from" in (tmp_path / "r.html").read_text()
    with pytest.raises(ValueError, match="needs the coming values of 'offer'"):
        model.forecast(PAST, horizon=3)
    with pytest.raises(ValueError, match="cannot take a forecast model"):
        wm.explain(model, PAST)


def test_a_new_shop_borrows_its_week_from_the_rest(known):
    new = PAST[PAST.shop == "Hull"][-3:]
    found = known.model.forecast(new, future=COMING[COMING.shop == "Hull"])
    assert miss(found, TABLE, MEAN) < 0.05


def test_a_future_without_series_is_for_all_of_them(known):
    found = known.model.forecast(PAST, future=COMING[COMING.shop == "York"].drop(columns="shop"))
    assert len(found.values) == 28
    np.testing.assert_allclose(found.values[:7], known.values[:7])


@pytest.mark.parametrize(
    ("future", "options", "message"),
    [
        (COMING.replace("Hull", "Ely"), {}, "'Ely' is a series that has no past values"),
        (COMING.drop(columns="day"), {}, "no column 'day'"),
        (COMING.drop(columns="shop"), {}, "the time repeats. Add 'shop'"),
        (PAST[-8:], {}, "no step after the last 'sold'"),
        (COMING, {"horizon": 9}, "too few for --horizon 9"),
        (COMING.assign(day=COMING.day + pd.Timedelta(days=900)), {}, "907 steps ahead"),
    ],
)
def test_a_bad_future_is_refused(future, options, message):
    with pytest.raises(ValueError, match=message):
        wm.forecast(PAST, target="sold", series="shop", future=future, **options)


@pytest.mark.filterwarnings("ignore:.*missing steps")
def test_series_with_different_steps_are_refused():
    table = PAST[(PAST.shop != "Hull") | (PAST.day.dt.day_of_week == 0)]
    with pytest.raises(ValueError, match="'Hull' has longer steps than the 1 day"):
        wm.forecast(table, series="shop")


def test_a_series_that_ended_long_ago_is_pointed_out():
    table = PAST.assign(shop=["Yrok", *PAST.shop[1:]])
    with pytest.warns(UserWarning, match="1 of the series ended .* 'Yrok'"):
        wm.forecast(table, series="shop", horizon=2)


def test_the_report_has_the_backtest_the_worst_series_and_the_effects(known, tmp_path):
    wm.report(known, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "The worst of 4 series" in page
    assert "The backtest of “Leeds”" in page
    low, high = (
        float(re.search(rf"([-+][\d.]+)% at {w}", page)[1]) for w in ("none", "half price")
    )
    assert (100 + high) / (100 + low) == pytest.approx(1.5, abs=0.03)
    drawn = wm.plot.series(known, series="Bath").lines[-1].get_ydata()
    np.testing.assert_array_equal(drawn, known.values[known.series == "Bath"])


def wave(steps, season):
    noise = np.random.default_rng(0).normal(size=steps)
    return 100 + 10 * np.sin(2 * np.pi * np.arange(steps) / season) + noise


@pytest.mark.parametrize("place", [-1, -2, -24, 100])
def test_one_glitch_is_not_replayed(place):
    values = wave(224, 24)
    past = values[:200].copy()
    past[place] = 1e5
    found = wm.forecast({"at": pd.date_range("2024", periods=200, freq="h"), "load": past})
    assert np.abs(found.values - values[200:]).max() < 5
    assert (found.high - found.low).max() < 12


def test_two_years_show_a_yearly_peak():
    weeks = pd.date_range("2021-01-03", periods=125, freq="7D")
    values = wave(125, 1) + 80 * (np.arange(125) % 52 == 10)
    found = wm.forecast({"week": weeks[:108], "sold": values[:108]}, horizon=17)
    assert np.abs(found.values - values[108:]).max() < 12


def test_a_season_that_multiplies_keeps_growing():
    values = np.exp(0.02 * np.arange(84)) * wave(84, 12) ** 2
    found = wm.forecast(
        {"month": pd.date_range("2015", periods=72, freq="MS"), "y": values[:72]}, horizon=12
    )
    assert np.abs(found.values / values[72:] - 1).mean() < 0.04
    assert (np.diff(found.high - found.low) > 0).all()


def test_only_what_has_been_negative_is_forecast_so():
    falling = np.linspace(120, 1, 60)
    assert wm.forecast({"y": falling}, horizon=10).low.min() == 0
    assert wm.forecast({"y": falling - 2}, horizon=10).values[-1] < -15


def test_the_forecast_keeps_to_the_local_clock():
    times = pd.date_range("2024-03-01", "2024-04-01 23:00", freq="h", tz="Europe/Berlin")
    busy = np.where((times.hour >= 8) & (times.hour < 18), 150, 50)
    table = pd.DataFrame({"at": times, "load": busy + wave(len(times), 1) - 100})
    found = wm.forecast(table[:-60], horizon=60)
    assert np.abs(found.values - busy[-60:]).max() < 5
    frame = found.to_frame()
    assert (str(frame.time.dt.tz), frame.time.tolist()) == ("Europe/Berlin", times[-60:].tolist())
    in_utc = table.assign(at=times.tz_convert("UTC"))
    again = found.model.forecast(in_utc[:-60], future=in_utc[["at"]][-60:])
    np.testing.assert_allclose(again.values, found.values)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "shape", ["zeros", "constant", "rare", "ragged", "gaps", "hole", "huge", "tiny", "shortest"]
)
def test_awkward_series_give_finite_ordered_intervals(shape):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"t": np.tile(np.arange(40), 3), "id": np.repeat([1, 2, 3], 40)})
    values = {"zeros": 0, "constant": 7, "rare": rng.random(120) < 0.05}.get(shape, wave(120, 5))
    table["y"] = values * {"huge": 1e90, "tiny": 1e-90}.get(shape, 1.0)
    rows = {
        "ragged": np.r_[:40, 60, 117:120],
        "gaps": np.flatnonzero(rng.random(120) < 0.7),
        "hole": np.r_[:17, 33:40],
        "shortest": np.r_[:12],
    }
    table = table.iloc[rows.get(shape, slice(None))]
    found = wm.forecast(table, time="t", series="id", horizon=4)
    assert ((found.low <= found.values) & (found.values <= found.high)).all()
    assert found.high.max() <= 2 * table.y.max() + 1e-50
    assert found.low.min() >= table.y.min() / 2
