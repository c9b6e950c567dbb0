import numpy as np
import pandas as pd
import pytest

from widemargin.tables.dataset import read_for_training
from widemargin.tasks.common.series import SeriesKeys, columns_that_split
from widemargin.tasks.common.timeline import timeline_of
from widemargin.tasks.common.times import dated_names, given_times, time_column


def read(data):
    return read_for_training(data, needs_target=False).inputs


def time_of(data):
    table = read(data)
    [names] = dated_names(table)
    return table, time_column(table, names)


def following(data, count):
    table, clock = time_of(data)
    line = timeline_of(table, clock, repeats="", holes="")
    return given_times(line.steps.after(clock.take(line.rows[-1:]), count)), line.steps.seasons


MONTHS = pd.date_range("1997-01", periods=60, freq="MS")
QUARTERS = pd.period_range("2010Q1", periods=30, freq="Q")
MONDAYS = pd.date_range("2019-01-07", periods=120, freq="7D")
HOURS = pd.date_range("2024-05-01", periods=100, freq="h")
WEEKS = MONDAYS.isocalendar()


@pytest.mark.parametrize(
    ("columns", "want"),
    [
        *(({"t": MONTHS.strftime(f)}, MONTHS) for f in ["%YM%m", "%Y %b", "%b-%y", "%m-%Y"]),
        *(({"t": QUARTERS.strftime(f)}, QUARTERS.start_time) for f in ["%YQ%q", "Q%q %Y"]),
        ({"t": MONDAYS.strftime("%G-W%V")}, MONDAYS),
        ({"Year": MONTHS.year, "Month": MONTHS.month}, MONTHS),
        ({"Month": MONTHS.strftime("%B"), "Year": MONTHS.year}, MONTHS),
        ({"year": QUARTERS.year, "quarter": QUARTERS.strftime("Q%q")}, QUARTERS.start_time),
        ({"year": WEEKS.year.to_numpy(), "week": WEEKS.week.to_numpy()}, MONDAYS),
        ({"Date": HOURS.strftime("%Y-%m-%d"), "Time": HOURS.strftime("%H:%M:%S")}, HOURS),
        ({"Date": HOURS.strftime("%Y-%m-%d"), "hour": HOURS.hour}, HOURS),
        ({"": MONTHS.strftime("%Y-%m")}, MONTHS),
    ],
)
def test_times_as_people_write_them(columns, want, tmp_path):
    pd.DataFrame(columns).assign(sold=1.5).to_csv(tmp_path / "t.csv", index=False)
    np.testing.assert_array_equal(time_of(tmp_path / "t.csv")[1].values, want)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (pd.date_range("2020-01-01", periods=70).strftime("%b-%d"), "a day without its year"),
        ([float(f"{m.year}.{m.month}") for m in MONTHS], "January or of October"),
    ],
)
def test_an_ambiguous_label_is_refused(labels, cause):
    with pytest.raises(ValueError, match=cause):
        time_column(read({"t": list(labels), "y": [1.0] * len(labels)}), "t")


def every(freq, start="2015-01-01", periods=110, **options):
    return pd.date_range(start, periods=periods, freq=freq, **options)


@pytest.mark.parametrize(
    ("times", "seasons"),
    [
        *((every(freq), (12,)) for freq in ["MS", "ME", "BME", "BMS", "WOM-2TUE", "LWOM-FRI"]),
        *((every(freq), (24,)) for freq in ["SMS", "SME"]),
        (every("BQE"), (4,)),
        (every("14D"), (26,)),
        (
            pd.DatetimeIndex(
                [pd.Timestamp("2015-01-30") + pd.DateOffset(months=k) for k in range(62)]
            ),
            (12,),
        ),
        (every(pd.offsets.CDay(weekmask="1111110")), (6,)),
        (every(pd.offsets.CDay(weekmask="Mon Wed Fri")), (3,)),
        (every("bh", "2024-01-01 09:00", 204), (8, 40)),
        (every("B", tz="Asia/Tokyo"), (5,)),
        (every("D", "2024-01-01", 96, tz="Europe/Berlin"), (7, 364)),
        (every("h", "2024-03-26", 128, tz="Europe/Berlin"), (24, 168, 8736)),
        (every("h", "2024-10-22", 128, tz="Europe/Berlin"), (24, 168, 8736)),
        (every("h", "2024-10-22", 135, tz="Europe/Berlin"), (24, 168, 8736)),
        (every("6h", "2024-03-01", 300, tz="Europe/Berlin"), (4, 28, 1456)),
    ],
)
def test_a_calendar_goes_on_as_pandas_says(times, seasons):
    found = following({"t": times[:-12], "y": np.ones(len(times) - 12)}, 12)
    assert [pd.Timestamp(t).isoformat() for t in found[0]] == [t.isoformat() for t in times[-12:]]
    assert found[1] == seasons


def test_steps_that_are_missing_by_chance_are_not_closed():
    times = every("10min", periods=3000)
    kept = times[np.random.default_rng(0).random(3000) < 0.8]
    with pytest.warns(UserWarning, match="missing steps"):
        assert following({"t": kept, "y": np.ones(len(kept))}, 1)[1][:3] == (6, 144, 1008)


def test_series_are_numbered_as_they_appear():
    table = read({"shop": ["York", "Leeds", "york", "Leeds"], "till": [2, 2, 2, 1]})
    found = SeriesKeys.of(table, ["shop", "till"])
    assert found.codes.tolist() == [0, 1, 0, 2]
    assert found.keys.tolist() == [("York", 2), ("Leeds", 2), ("Leeds", 1)]


def test_the_columns_that_tell_repeated_times_apart_are_found():
    index = pd.MultiIndex.from_product([MONTHS, ["a", "b"], [1, 2, 3]], names=["t", "shop", "item"])
    frame = index.to_frame(index=False).assign(n=np.random.default_rng(0).poisson(900, 360))
    table = read(frame)
    assert set(columns_that_split(table, table["t"])) == {"shop", "item"}
    table = read(frame[["t", "n"]])
    assert columns_that_split(table, table["t"]) == ()
