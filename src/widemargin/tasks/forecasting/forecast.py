"""`forecast`: the next values of a series, beside the naive forecasts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin.base.warning import warn
from widemargin.estimators.common.rules import is_whole
from widemargin.native.memory import Array
from widemargin.selection.flags import check_flag, check_share
from widemargin.tables.cells.text import counted, quoted
from widemargin.tables.dataset import read_for_training
from widemargin.tables.parsing.columns import Column, ColumnType
from widemargin.tables.parsing.inference import Override
from widemargin.tables.readers.sources import Data
from widemargin.tasks.common.reading import (
    Announce,
    Read,
    as_table,
    read_options,
    silence,
)
from widemargin.tasks.common.timeline import Timeline, time_column, timeline_of
from widemargin.tasks.forecasting.backtest import Backtest, Forecaster
from widemargin.tasks.forecasting.lags import LaggedRows, Lags, season_in
from widemargin.tasks.forecasting.series_columns import (
    likely_time,
    target_column,
    warn_of_unused_times,
)

_FEWEST_STEPS, _USUAL_HORIZON = 12, 24
_FEWEST_CYCLES = 3  # of a season, or of the horizon, that the series must span
_TESTED_ONE_IN = 5


@dataclass(frozen=True, eq=False)
class Workings:
    """How a forecast came about, for its picture and its report."""

    target: str
    time: str | None  # None for the order of the rows
    step: str  # in words
    seasons: tuple[int, ...]
    base: int  # the steps back to the value that the SVR corrects
    svr: Any
    test: Backtest


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """What `forecast` returns. Each array has an entry for each step ahead.

    Attributes
    ----------
    times, values, low, high : array
        The forecast, and an interval that holds the truth about a share `level` of the time.
    naive, seasonal_naive : array
        The last value, and the last value at the same point of the season.
    errors : dict
        The mean absolute error of "svr", "naive" and "seasonal_naive" on the latest part of the
        series, to which that SVR was not fitted.
    beats_naive : bool
        Whether the SVR beat both there, by more than chance.
    season : int or None
        In steps. Without a season, the two naive forecasts are the same.
    level : float
    """

    times: Array
    values: Array
    low: Array
    high: Array
    naive: Array
    seasonal_naive: Array
    errors: dict[str, float]
    beats_naive: bool
    season: int | None
    level: float
    _tested: int  # steps at the end of the series
    _past: tuple[Array, Array]  # times and values
    _workings: Workings

    @property
    def _verdict(self) -> str:
        if self.beats_naive:
            return "The SVR beats both naive forecasts."
        best = min(("naive", "seasonal_naive"), key=self.errors.__getitem__)
        chance = " by more than chance" * (self.errors["svr"] < self.errors[best])
        name = best.replace("_", "-")
        return f"The SVR does not beat the {name} forecast{chance}, so prefer that one."

    def __repr__(self) -> str:
        return f"<Forecast of {counted(len(self.values), 'step')}. {self._verdict}>"


def forecast(
    table: Data,
    *,
    target: str | None = None,
    time: str | None = None,
    horizon: int | None = None,
    level: float = 0.9,
    season: int | None = None,
    kinds: Mapping[str, Override] | None = None,
    read: Read = None,
    n_jobs: int | None = None,
) -> Forecast:
    """Forecast a column from its own past, with an SVR on lags and calendar features.

    It warns if the SVR does not beat the naive forecasts on the latest fifth of the series.

    Parameters
    ----------
    table : path, or pandas, Polars or Arrow frame
    target : str, optional
        The column to forecast. By default the last column of numbers.
    time : str, optional
        A column of dates or numbers. By default the one column of dates, a first column that
        rises or falls in even steps, or else the rows' order.
    horizon : int, optional
        The number of steps ahead. By default 24, or a third of the series if that is less.
    level : float, default=0.9
        The share of values that the intervals should hold.
    season : int, optional
        The steps in one cycle. By default from the calendar, or else from the values.
    kinds, read, n_jobs
        As for `fit`.
    """
    settings = {"horizon": horizon, "level": level, "season": season, "n_jobs": n_jobs}
    result = forecast_table(table, target, time, kinds, read, silence, **settings)
    if not result.beats_naive:
        warn(result._verdict)
    return result


def forecast_table(
    data: Data,
    target: str | None,
    time: str | None,
    kinds: Mapping[str, Override] | None,
    read: Read,
    announce: Announce,
    **settings: Any,
) -> Forecast:
    _check(**settings)
    # Declared, a target that only counts upwards is not taken for the row number.
    declared = {**(kinds or {}), **({} if target is None else {str(target): "number"})}
    dataset = read_for_training(
        data,
        needs_target=False,
        options=read_options(read),
        kinds=declared,  # type: ignore[arg-type]
    )
    table = as_table(dataset, "A forecast")
    for note in dataset.notes:
        announce(note)
    clock = likely_time(table, target) if time is None else time_column(table, time)
    column = target_column(table, target, clock)
    table.refuse_qualifiers(column.name)
    if clock is None:
        warn_of_unused_times(table, column)
    table.places.check_sizes(column.name, column.values)
    if column.gaps.any():
        first = table.places.at(int(column.gaps.argmax()))
        count = counted(int(column.gaps.sum()), "row")
        warn(f"{table.places.source}: no {quoted(column.name)} in {count} (first at {first}).")
    # Blank rows at either end are no part of the series, but those within it keep their steps.
    known = ~column.gaps if clock is None else ~column.gaps & ~clock.gaps
    if not known.any():
        raise ValueError(f"{table.places.source}: column {quoted(column.name)} has no values.")
    moments = np.arange(len(table)) if clock is None else clock.values
    table = table.take(~((moments < moments[known].min()) | (moments > moments[known].max())))
    clock, column = clock and table[clock.name], table[column.name]
    repeats, holes = "and their values are averaged", "where the value before stands in"
    counter = Column(ColumnType("row", "number"), np.arange(1.0, len(table) + 1))
    line = timeline_of(table, clock or counter, repeats=repeats, holes=holes)
    settings["last"] = (clock or counter).take(line.rows[-1:])
    by = "the order of the rows" if clock is None else quoted(clock.name)
    announce(f"Forecasting {quoted(column.name)} by {by}, in steps of {line.step}.")
    past = (line.rows + 1 if clock is None else clock.values[line.rows]), column.values[line.rows]
    names = column.name, None if clock is None else clock.name
    return _forecast(line, past, table.places.source, names, **settings)


def _check(horizon: Any, level: Any, season: Any, n_jobs: Any) -> None:
    if not (horizon is None or (is_whole(horizon) and horizon > 0)):
        raise ValueError(f"--horizon must be a whole number of steps above 0, not {horizon!r}.")
    check_share("--level", level, 0.9)
    if not (season is None or (is_whole(season) and season > 1)):
        raise ValueError(f"--season must be a whole number of steps above 1, not {season!r}.")
    check_flag("n_jobs", n_jobs)


def _on_steps(positions: Array, values: Array) -> tuple[Array, Array]:
    """A value for every step, and which were known. A gap is never filled from the future."""
    given = ~np.isnan(values)
    counts = np.bincount(positions[given])
    means = np.bincount(positions[given], values[given]) / np.maximum(counts, 1)
    latest = np.maximum.accumulate(np.where(counts > 0, np.arange(len(counts)), 0))
    return means[latest], counts > 0


def _forecast(
    line: Timeline,
    past: tuple[Array, Array],
    source: str,
    names: tuple[str, str | None],
    *,
    horizon: int | None,
    level: float,
    season: int | None,
    n_jobs: int | None,
    last: Column,
) -> Forecast:
    values, known = _on_steps(line.positions - line.positions[0], past[1])
    count, longest = len(values), len(values) // _FEWEST_CYCLES
    size = f"{source} spans {counted(count, 'step')}"
    if count < _FEWEST_STEPS:
        raise ValueError(f"{size}, and a forecast needs at least {_FEWEST_STEPS}.")
    horizon = horizon or min(_USUAL_HORIZON, longest)
    for flag, steps in ("--horizon", horizon), ("--season", season or 0):
        if steps > longest:
            raise ValueError(f"{size}, too few to test {flag} {steps}. It can be up to {longest}.")
    start = count - max(count // _TESTED_ONE_IN, horizon)
    seasons = (season,) if season else tuple(each for each in line.steps.seasons if each <= longest)
    lags = Lags(values, known, horizon, seasons or season_in(values[:start], longest))

    test = Backtest.run(lags, start, n_jobs)
    ahead = LaggedRows(np.full(horizon, count - 1), np.arange(1, horizon + 1))
    model = Forecaster(lags, count, n_jobs, test.parameters)
    found = model.predict(ahead)
    reach = test.reaches(horizon, level)
    return Forecast(
        line.steps.after(last, horizon).values,
        found,
        found - reach,
        found + reach,
        lags.naive(ahead),
        lags.naive(ahead, test.season or 1),
        {name: float(errors.mean()) for name, errors in test.errors.items()},
        test.beats("naive", horizon) and test.beats("seasonal_naive", horizon),
        test.season,
        level,
        count - start,
        past,
        Workings(*names, line.step, lags.seasons, model.season, model.svr, test),
    )
