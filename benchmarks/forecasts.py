"""`wm.forecast` on public series, each cut off at several dates, and its time on many series.

    python benchmarks/forecasts.py [errors] [known] [scale]

`errors` needs statsforecast, whose AutoETS and AutoTheta are told the seasons. The status is 1 if a
section misses its bar.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from measure import geometric_mean, header, row
from workloads import DATA

import widemargin as wm

_LONGEST = 4000  # steps of the past that every contender gets
# The file; its columns of time, values and series; the seasons, the horizon and the cut-off dates.
_SETS = {
    "airline": ("series/airline.csv", 0, 1, None, (12,), 12, 4),
    "beer": ("series/beer.csv", 0, 1, None, (4,), 8, 6),
    "car_sales": ("series/car_sales.csv", 0, 1, None, (12,), 12, 3),
    "bike_daily": ("series/bike_daily.csv.xz", 0, -1, None, (7,), 14, 10),
    "german_power": ("series/german_power.csv.xz", 0, 1, None, (7, 365), 28, 8),
    "nyc_taxi": ("outliers/nyc_taxi.csv.xz", 0, 1, None, (48, 336), 48, 8),
    "vic_electricity": ("series/vic_electricity.csv.xz", 0, 1, None, (48, 336), 48, 8),
    "tourism": ("series/tourism_quarterly.csv.xz", 1, -1, 0, (4,), 8, 1),
    "walmart": ("series/walmart_weekly.csv.xz", 1, 2, 0, (52,), 13, 2),
}
_EVERY = {"tourism": 10, "walmart": 3}  # of their series
_KNOWN = {
    "vic_electricity": ["Temperature", "Holiday"],
    "bike_daily": ["weathersit", "temp", "hum", "windspeed"],
}


def splits(name, known=()):
    """For each cut-off date, the past and the rows that follow."""
    path, when, what, whose, _, horizon, count = _SETS[name]
    file = pd.read_csv(DATA / path)
    times = pd.to_datetime(file.iloc[:, when], format="mixed", utc=True).dt.tz_localize(None)
    ids = 0 if whose is None else file.iloc[:, whose]
    table = file[list(known)].assign(id=ids, time=times, value=file.iloc[:, what])
    table = table[table.id.isin(table.id.unique()[:: _EVERY.get(name, 1)])]
    left = table.groupby("id").cumcount(ascending=False)
    for hidden in range(horizon, horizon * count + 1, horizon):
        past = table[left.between(hidden, hidden + _LONGEST - 1)]
        yield past, table[left.between(hidden - horizon, hidden - 1)]


def ours(name, known=()):
    """The mean absolute error, and the share of values within the intervals."""
    scores = []
    for past, later in splits(name, known):
        found = wm.forecast(past, target="value", series="id", future=later.drop(columns="value"))
        inside = later.value.between(found.low, found.high)
        scores.append([(later.value - found.values).abs().mean(), inside.mean()])
    return np.mean(scores, axis=0)


def peers(name):
    from statsforecast.models import MSTL, AutoETS, AutoTheta

    seasons, horizon = _SETS[name][4:6]
    smoother = MSTL(list(seasons)) if seasons[-1] > 24 else AutoETS(seasons[0])
    for model in smoother, AutoTheta(seasons[0]):
        misses = []
        for past, later in splits(name):
            values = (each.to_numpy(float) for _, each in past.groupby("id", sort=False).value)
            found = np.concatenate([model.forecast(each, horizon)["mean"] for each in values])
            misses.append((later.value - found).abs().mean())
        yield np.mean(misses)


def errors():
    header("Series", "Error", "Over the better peer's", "Within the 90% interval")
    ratios, covered = [], []
    for name in _SETS:
        error, inside = ours(name)
        ratios.append(error / min(peers(name)))
        covered.append(inside)
        row(name, f"{error:,.5g}", f"{ratios[-1]:.2f}", f"{inside:.0%}")
    row("Mean", "", f"{geometric_mean(ratios):.2f}", f"{np.mean(covered):.0%}")
    return (
        geometric_mean(ratios) <= 0.93 and max(ratios) <= 1.1 and 0.85 <= np.mean(covered) <= 0.95
    )


def known():
    header("Series", "Known columns", "Error without", "With", "Cut")
    cuts = []
    for name, columns in _KNOWN.items():
        blind, told = ours(name)[0], ours(name, columns)[0]
        cuts.append(1 - told / blind)
        row(name, ", ".join(columns), f"{blind:,.0f}", f"{told:,.0f}", f"{cuts[-1]:.0%}")
    return min(cuts) >= 0.15


def scale():
    header("Series of 200 days", "Seconds")
    rng, days, seconds = np.random.default_rng(0), pd.date_range("2024", periods=200), []
    for count in 1000, 10_000:
        logs = rng.normal(0, 0.02, (count, 200)).cumsum(axis=1) + rng.normal(0, 0.05, (count, 200))
        sold = np.exp(logs + rng.normal(4, 1, (count, 1)) + 0.3 * (days.day_of_week > 4))
        table = {"id": np.arange(count).repeat(200), "day": np.tile(days, count), "y": sold.ravel()}
        started = time.perf_counter()
        wm.forecast(table, series="id")
        seconds.append(time.perf_counter() - started)
        row(f"{count:,}", seconds[-1])
    return seconds[0] < 60 and seconds[1] < 12 * seconds[0]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sections = {section.__name__: section for section in (errors, known, scale)}
    held = [sections[name]() for name in sys.argv[1:] or sections]
    sys.exit(not all(held))
