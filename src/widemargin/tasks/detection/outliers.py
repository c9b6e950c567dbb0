"""`outliers`: the strangest rows of a table, or stretches of a series."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from widemargin.base.warning import warn
from widemargin.estimators.common.rules import is_number
from widemargin.features.features import Features
from widemargin.features.unseen import Unseen
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix
from widemargin.selection.flags import check_flag
from widemargin.selection.plan import Effort, Plan
from widemargin.tables.cells.text import counted, listed, quoted
from widemargin.tables.dataset import Dataset, Inputs, read_for_training
from widemargin.tables.parsing.columns import Column, Table
from widemargin.tables.parsing.inference import Override
from widemargin.tables.readers.sources import Data
from widemargin.tasks.common.background import background_of
from widemargin.tasks.common.reading import Announce, Read, as_table, read_options, silence
from widemargin.tasks.common.series import columns_that_split
from widemargin.tasks.common.times import Names, names_in, time_column, time_names
from widemargin.tasks.detection.checks import Checks
from widemargin.tasks.detection.columns import (
    checked_features,
    is_clock,
    with_empty_as_categories,
)
from widemargin.tasks.detection.detectors import (
    Outliers,
    RowDetector,
    one_class_svm,
    penalty_for,
    strangest,
    threshold_for,
)
from widemargin.tasks.detection.reasons import usual_of
from widemargin.tasks.detection.series import Scales, Series
from widemargin.tasks.detection.series_detector import OtherColumns, SeriesDetector
from widemargin.tasks.detection.windows import WindowModel

_FEWEST_ROWS = 10
_MOST_ROWS, _MOST_WINDOWS = 10_000, 4000  # to fit to: more would hardly change the density
_SECONDS, _EFFORT = 30, Effort(0.5, 0.5)  # that the plan allows for, which only very wide rows need
_ROWS_AT_ONCE = 10_000
_LEAST_VARIANCE = 1e-3  # of a table's features, lest the kernel narrow until it sees the dates
_LENGTHS, _FEWEST_WINDOWS_APART = (1, 4, 16, 64), 10


def outliers(
    table: Data,
    *,
    time: Names | None = None,
    series: Names | None = None,
    rate: float = 0.02,
    kinds: Mapping[str, Override] | None = None,
    read: Read = None,
    n_jobs: int | None = None,
) -> Outliers:
    """Score each row with a one-class SVM, and flag the strangest.

    Parameters
    ----------
    table : path, or pandas, Polars or Arrow frame
    time : str or list of str, optional
        A column of dates or numbers, or those that make up the time. The table is then a series,
        and each row is scored with the rows before it, in windows of several lengths.
    series : str or list of str, optional
        The columns that tell several series apart, such as a machine's name.
    rate : float, default=0.02
        The share of rows to flag, and so the false-alarm rate on new rows that are like these.
        0 says that all these rows are sound, and flags only later ones that are stranger.
    kinds, read, n_jobs
        As for `fit`. A column of known answers should be given the kind "ignore".
    """
    return find_outliers(table, time, series, rate, kinds, read, n_jobs, silence)


def find_outliers(
    table: Data,
    time: Names | None,
    series: Names | None,
    rate: float,
    kinds: Mapping[str, Override] | None,
    read: Read,
    n_jobs: int | None,
    announce: Announce,
) -> Outliers:
    if not (is_number(rate) and 0 <= rate < 1):
        raise ValueError(f"--rate must be between 0 and 1, such as 0.02, not {rate!r}.")
    if names_in(series) and time is None:
        raise ValueError("--series needs --time, which puts each series in order.")
    check_flag("n_jobs", n_jobs)
    kinds = {**(kinds or {}), **dict.fromkeys(names_in(series), "category")}
    dataset = read_for_training(
        table, needs_target=False, options=read_options(read), kinds=kinds, seeks_outliers=True
    )
    for note in f"Read {counted(len(dataset), 'row')}.", *dataset.notes:
        announce(note)
    if len(dataset) < _FEWEST_ROWS:
        raise ValueError(
            f"{dataset.places.source} has {counted(len(dataset), 'row')}, and it takes at least "
            f"{_FEWEST_ROWS} to tell what is usual."
        )
    dataset = with_empty_as_categories(dataset)
    if time is None:
        found = _among_rows(dataset, rate, n_jobs, announce)
    else:
        found = _in_series(dataset, time, series, rate, n_jobs, announce)
    if rate and not found.flags.any():
        warn(f"--rate {rate:g} flags none of these rows: they are too few, or the strangest tie.")
    return found


def _features(dataset: Dataset, rate: float) -> tuple[Features, Checks]:
    if not isinstance(dataset.inputs, Table):
        return Features.learn(dataset.inputs), Checks.of([])
    features, checks = checked_features(dataset.inputs, rate)
    if features is None:
        raise ValueError(
            f"{dataset.places.source} has no column to learn from: each counts time, or is an "
            "identifier, or is ignored. --number, --category or --text keeps one."
        )
    return features, checks


def _among_rows(dataset: Dataset, rate: float, n_jobs: int | None, announce: Announce) -> Outliers:
    features, checks = _features(dataset, rate)
    for note in features.notes():
        announce(f"  {note}")
    rows = np.random.default_rng(0).permutation(len(dataset))[:_MOST_ROWS]
    X = features.transform(dataset.take(rows).inputs, Unseen())
    plan = Plan.of(X, 2, _SECONDS)
    X = X[: plan.last_rows(lambda share: plan.kernel_rows(_EFFORT, share), len(rows))]
    table = dataset.inputs if isinstance(dataset.inputs, Table) else None
    machine = one_class_svm(X, n_jobs, 0.0 if table is None else _LEAST_VARIANCE)
    usual = () if table is None else tuple(usual_of(table[name]) for name in features.columns)
    penalty = penalty_for(machine)
    detector = RowDetector(dataset.schema, 0.0, features, machine, checks, penalty, usual)

    def blocks(rows: Array) -> Iterator[tuple[Matrix, Inputs]]:
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            inputs = dataset.take(rows[first : first + _ROWS_AT_ONCE]).inputs
            yield features.transform(inputs, Unseen()), inputs

    scores = np.concatenate([detector.score(X) for X, _ in blocks(np.arange(len(dataset)))])
    background = background_of(dataset, features, scores)
    detector = replace(detector, threshold=threshold_for(scores, rate), background=background)
    flagged = np.flatnonzero(detector.flags(scores))
    reasons = (each for block in blocks(flagged) for each in detector.reasons(*block))
    by_row = dict(zip(flagged.tolist(), reasons, strict=True))
    machine.n_jobs = None  # it belongs to this run
    found = detector._result(scores, dataset.places.numbers, by_row)
    return replace(found, _suspects=strangest(dataset, scores))


def _in_series(
    dataset: Dataset,
    time: Names,
    series: Names | None,
    rate: float,
    n_jobs: int | None,
    announce: Announce,
) -> Outliers:
    table = as_table(dataset, "--time")
    times = time_names(table, time)
    keys = tuple(table[name].name for name in names_in(series))
    if both := set(keys) & set(times):
        raise ValueError(f"--time and --series both name {quoted(both.pop())}.")
    if series is None and (keys := columns_that_split(table, time_column(table, times), times)):
        announce(f"The times repeat, so each value of {listed(keys)} is a series of its own.")
    rest = [column for column in table.columns if column.name not in (*times, *keys)]
    columns = tuple(column.name for column in rest if _is_reading(column))
    for name in columns:
        table.refuse_qualifiers(name)
    if not columns:
        raise ValueError(f"{table.places.source} has no column of numbers that vary, but the time.")
    found = Series.of(table, times, keys, columns)
    sizes = np.bincount(found.owners)
    lengths = [
        n for n in _LENGTHS if n == 1 or n * _FEWEST_WINDOWS_APART <= sizes[sizes >= 2 * n].sum()
    ]
    announce(f"Scoring {listed(columns)} in windows of {', '.join(map(str, lengths))} rows.")
    rest = [column for column in rest if column.name not in columns]
    others = _other_columns(table, rest, found, rate)
    if checked := others.features.columns if others else []:
        announce(f"A value that is new to {listed(checked)} will be flagged.")
    if unused := [column.name for column in rest if column.name not in checked]:
        announce(f"Left out {listed(unused)}: a series uses only readings that vary.")
    scales = Scales.learn(found)
    if totals := [columns[k] for k in scales.totals]:
        announce(f"Scoring the rise from row to row of {listed(totals)}, as for a running total.")
    detector = SeriesDetector(dataset.schema, 0.0, times, keys, columns, (), scales, others)
    prepared = detector.prepare(table, found)
    models = tuple(WindowModel.learn(prepared.readings, n, _MOST_WINDOWS, n_jobs) for n in lengths)
    detector = replace(detector, models=models)
    rarities = detector.rarities(prepared.readings)
    detector = replace(detector, threshold=threshold_for(detector.scores(prepared, rarities), rate))
    result = detector.locate(prepared, rarities)
    for model in models:
        model.machine.n_jobs = None
    return result


def _is_reading(column: Column) -> bool:
    is_amount = column.kind == "number" and not (column.type.left_out or is_clock(column))
    return is_amount and len(np.unique(column.values[~column.gaps])) > 1


def _other_columns(
    table: Table, columns: list[Column], series: Series, rate: float
) -> OtherColumns | None:
    """A column that took new values in the later half, as a batch's name does, is left out."""
    rows = series.rows[np.argsort(series.clock.values[series.rows], kind="stable")]
    early, late = np.array_split(rows, 2)
    settled = tuple(
        each
        for each in columns
        if each.kind in ("number", "category")
        and np.isin(each.values[late][~each.gaps[late]], each.values[early]).all()
    )
    features, checks = checked_features(replace(table, columns=settled), rate)
    if features is None or not len(checks):
        return None
    usual = tuple(usual_of(table[features.columns[k]]) for k in checks.columns(features))
    return OtherColumns(features, checks, usual)
