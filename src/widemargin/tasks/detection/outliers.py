"""`outliers`: the strangest rows of a table, or stretches of a series."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from widemargin.base.warning import warn
from widemargin.features.features import Features
from widemargin.features.numbers import NumberTransform
from widemargin.features.scaling import learn_stray
from widemargin.features.unseen import Unseen
from widemargin.selection.flags import check_flag, check_share
from widemargin.selection.plan import Effort, Plan
from widemargin.tables.cells.text import counted, listed
from widemargin.tables.dataset import Dataset, Inputs, read_for_training
from widemargin.tables.parsing.columns import Table
from widemargin.tables.parsing.inference import Override
from widemargin.tables.readers.sources import Data
from widemargin.tasks.common.background import background_of
from widemargin.tasks.common.reading import Announce, Read, as_table, read_options, silence
from widemargin.tasks.common.timeline import time_column
from widemargin.tasks.detection.detectors import (
    Outliers,
    RowDetector,
    SeriesDetector,
    WindowModel,
    one_class_svm,
    strangest,
    threshold_for,
)
from widemargin.tasks.detection.windows import Series

_FEWEST_ROWS = 10
_MOST_ROWS, _MOST_WINDOWS = 10_000, 4000  # to fit to: more would hardly change the density
_SECONDS, _EFFORT = 30, Effort(0.5, 0.5)  # that the plan allows for, which only very wide rows need
_ROWS_AT_ONCE = 10_000
_LENGTHS, _FEWEST_WINDOWS_APART = (1, 4, 16, 64), 10


def outliers(
    table: Data,
    *,
    time: str | None = None,
    rate: float = 0.02,
    kinds: Mapping[str, Override] | None = None,
    read: Read = None,
    n_jobs: int | None = None,
) -> Outliers:
    """Score each row with a one-class SVM, and flag the strangest.

    Parameters
    ----------
    table : path, or pandas, Polars or Arrow frame
    time : str, optional
        A column of dates or numbers. The table is then a series, judged in windows of several
        lengths.
    rate : float, default=0.02
        The share of rows to flag, and so the false-alarm rate on new rows that are like these.
    kinds, read, n_jobs
        As for `fit`. A column of known answers should be given the kind "ignore".
    """
    return find_outliers(table, time, rate, kinds, read, n_jobs, silence)


def find_outliers(
    table: Data,
    time: str | None,
    rate: float,
    kinds: Mapping[str, Override] | None,
    read: Read,
    n_jobs: int | None,
    announce: Announce,
) -> Outliers:
    check_share("--rate", rate, 0.02)
    check_flag("n_jobs", n_jobs)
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
    if time is None:
        found = _among_rows(dataset, rate, n_jobs, announce)
    else:
        found = _in_series(dataset, time, rate, n_jobs, announce)
    if not found.flags.any():
        warn(f"--rate {rate:g} flags none of these rows: they are too few, or the strangest tie.")
    return found


def _features(inputs: Inputs) -> Features:
    """As for a fit, except that a stray value in a constant column stands out."""
    features = Features.learn(inputs)
    if not isinstance(inputs, Table):
        return features
    strays = {
        each.column: stray
        for each in features.transforms
        if isinstance(each, NumberTransform) and (stray := learn_stray(inputs[each.column], each))
    }
    detail = "constant but for a rare value, standardised"
    return replace(
        features,
        transforms=tuple(strays.get(each.column, each) for each in features.transforms),
        decisions=tuple(
            replace(each, detail=detail) if each.column in strays else each
            for each in features.decisions
        ),
    )


def _among_rows(dataset: Dataset, rate: float, n_jobs: int | None, announce: Announce) -> Outliers:
    features = _features(dataset.inputs)
    for note in features.notes():
        announce(f"  {note}")
    rows = np.random.default_rng(0).permutation(len(dataset))[:_MOST_ROWS]
    X = features.transform(dataset.take(rows).inputs, Unseen())
    plan = Plan.of(X, 2, _SECONDS)
    machine = one_class_svm(
        X[: plan.last_rows(lambda share: plan.kernel_rows(_EFFORT, share), len(rows))], n_jobs
    )
    detector = RowDetector(dataset.schema, 0.0, features, machine)
    blocks = np.array_split(np.arange(len(dataset)), 1 + len(dataset) // _ROWS_AT_ONCE)
    scores = np.concatenate(
        [detector.score(features.transform(dataset.take(b).inputs, Unseen())) for b in blocks]
    )
    machine.n_jobs = None  # it belongs to this run
    background = background_of(dataset, features, scores)
    detector = replace(detector, threshold=threshold_for(scores, rate), background=background)
    found = detector._result(scores, dataset.places.numbers)
    return replace(found, _suspects=strangest(dataset, scores))


def _in_series(
    dataset: Dataset, time: str, rate: float, n_jobs: int | None, announce: Announce
) -> Outliers:
    table = as_table(dataset, "--time")
    time = time_column(table, time).name
    others = [column for column in table.columns if column.name != time]
    columns = tuple(
        column.name
        for column in others
        if column.kind == "number"
        and not column.type.left_out
        and len(np.unique(column.values[~column.gaps])) > 1
    )
    for name in columns:
        table.refuse_qualifiers(name)
    if not columns:
        raise ValueError(f"{table.places.source} has no column of numbers that vary, but the time.")
    series = Series.of(table, time, columns)
    lengths = [n for n in _LENGTHS if n == 1 or n * _FEWEST_WINDOWS_APART <= len(series.rows)]
    announce(f"Judging {listed(columns)} in windows of {', '.join(map(str, lengths))} rows.")
    if unused := [column.name for column in others if column.name not in columns]:
        announce(f"Left out {listed(unused)}: a series uses only readings that vary.")
    models = tuple(WindowModel.learn(series.values, n, _MOST_WINDOWS, n_jobs) for n in lengths)
    detector = SeriesDetector(dataset.schema, 0.0, time, columns, models)
    scores = detector.score(series)
    for model in models:
        model.machine.n_jobs = None
    return replace(detector, threshold=threshold_for(scores, rate)).locate(series, scores)
