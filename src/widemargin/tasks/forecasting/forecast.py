"""`forecast`: the next values of one series or of many, beside the naive forecasts."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from widemargin.base.warning import warn
from widemargin.estimators.common.rules import is_whole
from widemargin.selection.flags import check_flag
from widemargin.tables.cells.text import counted, listed, quoted
from widemargin.tables.dataset import read_for_training
from widemargin.tables.parsing.columns import Table
from widemargin.tables.parsing.inference import Override
from widemargin.tables.parsing.schema import Schema
from widemargin.tables.readers.sources import Data
from widemargin.tasks.common.calendars import HOUR
from widemargin.tasks.common.reading import Announce, Read, as_table, read_options, silence
from widemargin.tasks.common.series import SeriesKeys
from widemargin.tasks.common.times import Names, names_in, time_names
from widemargin.tasks.forecasting import fitting, series_columns
from widemargin.tasks.forecasting.forecaster import (
    Forecast,
    Forecaster,
    TrackRecord,
    asked_for,
    check_request,
)
from widemargin.tasks.forecasting.history import History, SeriesLayout, read_future, with_index
from widemargin.tasks.forecasting.known import KnownColumn
from widemargin.tasks.forecasting.panel import Panel, interpolated
from widemargin.tasks.forecasting.seasons import season_in, shortest_for

_FEWEST_STEPS, _USUAL_HORIZON = 12, 24
_FEWEST_HORIZONS, _FEWEST_CYCLES = 3, 2  # that the longest series must span
_LONGEST_YEAR, _LONGEST_SEASON = 800, 20_160  # steps
_MOST_KNOWN = 100  # columns
_SERIES_SEARCHED, _STEPS_SEARCHED = 50, 50_000  # for a season that the calendar does not give


def forecast(
    table: Data,
    *,
    target: str | None = None,
    time: Names | None = None,
    series: Names | None = None,
    future: Data | None = None,
    horizon: int | None = None,
    level: float = 0.9,
    season: int | None = None,
    kinds: Mapping[str, Override] | None = None,
    read: Read = None,
    n_jobs: int | None = None,
) -> Forecast:
    """Forecast a column from its level, trend and seasons, with an SVR to correct those.

    It warns if that does not beat the naive forecasts on the latest fifth of the series.

    Parameters
    ----------
    table : path, or pandas, Polars or Arrow frame
    target : str, optional
        The column to forecast. By default the last column of numbers.
    time : str or list of str, optional
        A column of dates, labels or numbers, or the columns of a time's parts. By default the one
        time that the table has, a first column that rises or falls in even steps, or else the
        rows' order.
    series : str or list of str, optional
        The columns that name each row's series, such as its shop. One model learns from all.
    future : path or frame, optional
        A row for each time to forecast, with any columns that are known ahead, such as prices.
        Last rows of `table` with an empty target serve too.
    horizon : int, optional
        The number of steps ahead. By default those of `future`, or else 24, or a third of the
        series if that is less.
    level : float, default=0.9
        The share of values that the intervals should hold.
    season : int, optional
        The steps in one cycle. By default from the calendar and the values.
    kinds, read, n_jobs
        As for `fit`.
    """
    settings = {"horizon": horizon, "level": level, "season": season, "n_jobs": n_jobs}
    result = forecast_table(table, target, time, series, future, kinds, read, silence, **settings)
    if not result.beats_naive:
        warn(result._verdict)
    return result


def forecast_table(
    data: Data,
    target: str | None,
    time: Names | None,
    series: Names | None,
    future: Data | None,
    kinds: Mapping[str, Override] | None,
    read: Read,
    announce: Announce,
    *,
    horizon: Any,
    level: Any,
    season: Any,
    n_jobs: Any,
) -> Forecast:
    check_request(horizon, level)
    if not (season is None or (is_whole(season) and season > 1)):
        raise ValueError(f"--season must be a whole number of steps above 1, not {season!r}.")
    check_flag("n_jobs", n_jobs)
    # Declared, a target that only counts upwards is not taken for the row number.
    declared: dict[str, Override] = dict.fromkeys(names_in(series), "category")
    declared |= kinds or {}
    declared |= {} if target is None else {str(target): "number"}
    data, options = with_index(data), read_options(read)
    dataset = read_for_training(data, needs_target=False, options=options, kinds=declared)
    table = as_table(dataset, "A forecast")
    for note in dataset.notes:
        announce(note)
    history = History.of(
        table, _layout(table, dataset.schema, target, time, series), reads_blanks=future is None
    )
    layout, longest = history.layout, int(history.lengths.max())
    size = f"{table.places.source} spans {counted(longest, 'step')}"
    if longest < _FEWEST_STEPS:
        raise ValueError(f"{size}, and a forecast needs at least {_FEWEST_STEPS}.")
    if season and season > longest // _FEWEST_CYCLES:
        most = longest // _FEWEST_CYCLES
        raise ValueError(f"{size}, too few to test --season {season}. It can be up to {most}.")

    given = history.blanks if future is None else read_future(future, layout, options, announce)
    columns, most = _known_columns(history, given), longest // _FEWEST_HORIZONS
    if future is None and columns and (horizon or 0) * len(history.keys) > len(given):
        names = listed(column.name for column in columns)
        warn(f"{table.places.source}: the last rows end before --horizon, so {names} are not used.")
        columns = ()
    is_binding = bool(columns) or future is not None
    coming = asked_for(
        history, given, horizon, min(_USUAL_HORIZON, most), most, is_binding=is_binding
    )
    by = listed(layout.time) if layout.time else "the order of the rows"
    count = f"{len(history.keys):,} series of " * bool(layout.series)
    step = history.steps.calendar.words if layout.time else "1 row"
    announce(f"Forecasting {count}{quoted(layout.target)} by {by}, in steps of {step}.")
    if columns:
        announce(f"Using the coming values of {listed(column.name for column in columns)}.")

    panel, numbers = history.panel(coming, columns)
    seasons, periods = ((season,), (float(season),)) if season else _seasons(history, panel)
    learnt, correction, test = fitting.fit(panel, periods, seasons, columns, numbers, n_jobs)
    errors = (float(test.errors(name).mean()) for name in ("svr", "naive", "seasonal_naive"))
    beats = all(test.beats(rival, panel.horizon) for rival in ("naive", "seasonal_naive"))
    record = TrackRecord(next(errors), next(errors), next(errors), beats, test.season, test.span)
    model = Forecaster(layout, learnt, correction, record)
    return model._forecast(history, coming, panel, numbers, level, test)


def _layout(
    table: Table, schema: Schema, target: str | None, time: Names | None, series: Names | None
) -> SeriesLayout:
    keys, target = SeriesKeys.of(table, series), None if target is None else table[str(target)].name
    times = (
        series_columns.likely_time(table, target, keys) if time is None else time_names(table, time)
    )
    target = target or series_columns.last_numbers(table, (*times, *keys.names))
    flags = {"--target": {target}, "--time": set(times), "--series": set(keys.names)}
    for (one, these), (other, those) in combinations(flags.items(), 2):
        if these & those:
            raise ValueError(f"{one} and {other} name the same column.")
    if not times:
        series_columns.warn_of_unused_times(table, target, keys)
    return SeriesLayout(
        schema, target, times, series_columns.series_names(table, times, target, keys)
    )


def _known_columns(history: History, given: Table) -> tuple[KnownColumn, ...]:
    """Those that are filled in most of the coming rows, and that have varied."""
    layout = history.layout
    names = [
        column.name
        for column in given.columns
        if column.name not in (layout.target, *layout.time, *layout.series)
        and column.kind in ("number", "category")
        and not column.type.left_out
        and 2 * column.gaps.sum() < len(given)
    ]
    if len(names) > _MOST_KNOWN:
        raise ValueError(
            f"{given.places.source} has {len(names):,} known columns, and a forecast takes up to "
            f"{_MOST_KNOWN}. Leave some out with --ignore."
        )
    for name in (name for name in names if history.table[name].kind == "number"):
        history.table.places.check_sizes(name, history.table[name].values)
    found = (KnownColumn.learn(history.table[name], history.series) for name in names)
    return tuple(filter(None, found))


def _seasons(history: History, panel: Panel) -> tuple[tuple[int, ...], tuple[float, ...]]:
    """In whole steps for the naive forecast, and as periods, with a year of its true length."""
    longest, steps = int(panel.lengths.max()), history.steps
    year = steps.calendar.year if history.has_calendar else None
    whole = steps.seasons if history.has_calendar else ()
    periods = [float(k) for k in whole if k <= _LONGEST_SEASON and not (year and k > 0.98 * year)]
    if len(periods) > 1 and periods[0] < 12 and periods[0] * steps.calendar.step == HOUR:
        periods = periods[1:]  # the day holds so short a cycle too
    periods += [year] if year and 1.9 < year <= _LONGEST_YEAR else []
    periods = [period for period in periods if longest >= shortest_for(period)]
    seasons = [each for each in whole if each * _FEWEST_CYCLES <= longest]

    samples = []  # without the part that is tested
    for k in np.argsort(-panel.lengths, kind="stable")[:_SERIES_SEARCHED]:
        values = panel.values[panel.firsts[k] : panel.lasts[k] + 1][-_STEPS_SEARCHED:]
        values = values[: len(values) * 4 // 5]
        if (known := ~np.isnan(values)).sum() > _FEWEST_HORIZONS and len(values) > longest // 2:
            samples.append(interpolated(values, known))
    found = season_in(samples, min(longest // _FEWEST_HORIZONS, _LONGEST_SEASON))
    if found and all(abs(found / p - max(round(found / p), 1)) > 0.1 for p in periods):
        seasons, periods = sorted({*seasons, found}), sorted([*periods, float(found)])
    return tuple(seasons), tuple(periods)
