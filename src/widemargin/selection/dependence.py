"""Rows that depend on each other, and so may not be split at random: groups, times and copies."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from widemargin.base.validation import canonical
from widemargin.evaluation.repeats import are_by_chance, equal_rows, observations
from widemargin.evaluation.splitters import Splitter, ranks_within
from widemargin.native.memory import Array
from widemargin.selection.near_copies import originals
from widemargin.selection.possible_groups import codes_of, possible_groups
from widemargin.selection.request import Request
from widemargin.selection.trials import FEWEST_TRIAL_ROWS, TRIAL_ROWS
from widemargin.tables.cells import names
from widemargin.tables.cells.dates import DAY, to_seconds
from widemargin.tables.cells.text import quoted
from widemargin.tables.dataset import Dataset
from widemargin.tables.parsing.columns import Column, Table

_FEWEST_TIMES = 8
_ROWS_OF_A_GROUP = 8  # in a trial, or more where groups are few
_ONE_WAY = 0.6  # the excess of the steps in one direction, as in a file of several series
_LEAST_STAMP = 1e7  # such as 20240131, or seconds since 1970
_MOST_TRIED = 4  # columns of each sort

LeakTrial = Callable[[Array, Splitter, Splitter], float]  # `_leak`, on some of the rows


@dataclass(frozen=True, eq=False)
class Validation:
    """How the rows are split, and why."""

    splitter: Splitter
    group: str | None = None
    time: str | None = None
    detected: tuple[str, ...] = ()  # the columns that the caller did not name
    copies: Array | None = None  # for each row, a number that its copies share

    @property
    def is_random(self) -> bool:
        return self.group is None and self.time is None

    def also_by(self, name: str, own: Splitter) -> "Validation":
        """With a column that was detected, whose `own` splitter has groups or times."""
        other = replace(self, detected=(*self.detected, name))
        if own.times is None:
            return replace(other, splitter=replace(self.splitter, groups=own.groups), group=name)
        return replace(other, splitter=replace(self.splitter, times=own.times), time=name)

    def at_random(self) -> "Validation":
        return Validation(Splitter(self.splitter.strata, self.copies), copies=self.copies)

    def summary(self) -> dict[str, Any]:
        sorts = [sort for sort in ("group", "time") if getattr(self, sort) is not None]
        return {
            "split": " and ".join(sorts) or "random",
            "group": self.group,
            "time": self.time,
            "detected": list(self.detected),
            "copies": self.copies is not None,
        }


def validation_for(
    dataset: Dataset, y: Array, strata: Array, request: Request, trial: LeakTrial
) -> Validation:
    """Obeys a group or a time that was named. For one that was not, it takes the worst leak."""
    found = Validation(Splitter(strata), copies=_copies(dataset, y))
    if isinstance(request.group, str):
        found = _grouped(found, dataset.column(request.group, "--group"))
    if isinstance(request.time, str):
        found = _timed(found, dataset.column(request.time, "--time"), dataset)
    columns = [
        c for c in _columns(dataset) if c.name not in (found.group, found.time, request.weight)
    ]
    suspects: list[tuple[str, Splitter]] = []
    if request.group is None:
        groups = [(c.name, Splitter(strata, codes)) for c, codes in possible_groups(columns, y)]
        suspects += groups[:_MOST_TRIED]
    if request.time is None:
        times = [(c.name, Splitter(strata, None, times_of(c))) for c in columns if says_when(c)]
        suspects += times[:_MOST_TRIED]
    leaks = [_leak(own, Splitter(strata), found.copies, trial) for _, own in suspects]
    for place in np.argsort(leaks)[::-1][: np.count_nonzero(leaks)]:
        name, own = suspects[place]
        if (found.group if own.times is None else found.time) is not None or name in found.detected:
            continue
        more = found.also_by(name, own)
        # The first split may have stopped this leak too, but not that of groups which outlast it.
        is_separate = found.is_random or (own.times is None and more.splitter.has_lasting_groups)
        if is_separate or _leak(more.splitter, found.splitter, found.copies, trial):
            found = more
    # Copies of a dated row share its date, so a split in time keeps them together as it is.
    if found.copies is None or (found.time is not None and found.group is None):
        return found
    groups_ = found.copies if found.group is None else _joined(found.splitter.groups, found.copies)
    return replace(found, splitter=replace(found.splitter, groups=groups_))


def says_when(column: Column) -> bool:
    """Whether it looks like the time at which each row happened."""
    if column.kind == "number":
        if not names.is_time(column.name):
            return False
        # Unless the file runs along it, a year or a day may be a trait of the row, as a car's is.
        steps = np.sign(np.diff(column.values[~column.gaps]))
        is_stamp = np.nanmin(column.values, initial=np.inf) > _LEAST_STAMP
        if not (is_stamp or abs(steps.sum()) > _ONE_WAY * np.count_nonzero(steps)):
            return False
    elif column.kind != "date" or names.is_birth(column.name) or names.is_deadline(column.name):
        return False
    times = np.unique(times_of(column))
    is_time_of_day = column.kind == "date" and times[0] >= 0 and times[-1] <= DAY
    return len(times) >= _FEWEST_TIMES and column.gaps.mean() < 0.5 and not is_time_of_day


def times_of(column: Column) -> Array:
    """A row without a time counts as the earliest, so it is learnt from and never tested."""
    times = to_seconds(column.values) if column.kind == "date" else column.values
    return np.where(column.gaps, times[~column.gaps].min(initial=np.finfo(float).max), times)


def _columns(dataset: Dataset) -> list[Column]:
    inputs = dataset.inputs
    return [dataset.column(name, "") for name in inputs.names] if isinstance(inputs, Table) else []


def _grouped(found: Validation, column: Column) -> Validation:
    codes = codes_of(column)
    if codes.max() < 2:
        raise ValueError(
            f"--group needs at least 3 groups, to learn, to choose and to test, but column "
            f"{quoted(column.name)} has {codes.max() + 1}."
        )
    return replace(found, splitter=replace(found.splitter, groups=codes), group=column.name)


def _timed(found: Validation, column: Column, dataset: Dataset) -> Validation:
    if column.kind not in ("date", "number"):
        raise ValueError(
            f"--time needs dates or numbers, but column {quoted(column.name)} has other values. "
            f"--date {quoted(column.name)} shows the first that is no date."
        )
    times = times_of(column)
    if (count := len(np.unique(times))) < 3:
        raise ValueError(
            f"--time needs at least 3 different times, but column {quoted(column.name)} of "
            f"{dataset.places.source} has {count}."
        )
    return replace(found, splitter=replace(found.splitter, times=times), time=column.name)


def _leak(splitter: Splitter, looser: Splitter, copies: Array | None, trial: LeakTrial) -> float:
    """How much the `looser` splitter flatters, tried on rows that this one would not hold out."""
    rows = splitter.holdout().train
    if copies is not None:  # they leak on their own account
        rows = rows[ranks_within(copies[rows])[0] == 0]
    if splitter.groups is not None:  # several rows of each of some groups
        groups = splitter.groups[rows]
        most = max(_ROWS_OF_A_GROUP, TRIAL_ROWS // len(np.unique(groups)))
        rows = rows[ranks_within(groups)[0] < most]
        lots = np.random.default_rng(0).permutation(splitter.groups.max() + 1)
        rows = rows[np.sort(np.argsort(lots[splitter.groups[rows]], kind="stable")[:TRIAL_ROWS])]
    rows = rows[:TRIAL_ROWS]
    return trial(rows, splitter, looser) if len(rows) >= FEWEST_TRIAL_ROWS else 0.0


def _copies(dataset: Dataset, y: Array) -> Array | None:
    X: Any = dataset.inputs
    if isinstance(X, Table):
        used = [column for column in X.columns if not column.type.left_out]
        if used and (images := used[0].images) is not None:
            used = [replace(used[0], values=originals(images)[used[0].values])]
        # One column of measurements is often enough to show that no two rows are equal.
        if not used or any(len(np.unique(c.values)) == len(y) for c in used[:3]):
            return None
        cells = [to_seconds(c.values) if c.kind == "date" else c.values for c in used]
        X = np.nan_to_num(np.column_stack(cells).astype(np.float64, copy=False), nan=-1e100)
    groups = equal_rows(X := canonical(X))
    if groups.max() + 1 == len(y):
        return None
    firsts, sets = observations(groups, y)
    if len(firsts) == len(y) or are_by_chance(X, firsts, groups[firsts], np.bincount(sets)):
        return None
    return sets


def _joined(groups: Any, copies: Array) -> Array:
    """Groups that share a row become one."""
    links = sp.coo_array((np.ones(len(groups)), (groups, copies)))
    graph = sp.block_array([[None, links], [links.T, None]])
    joined = connected_components(graph, directed=False)[1][groups]
    # Rows that are equal across nearly all the groups are no copies, but a common reading.
    return np.asarray(joined if 2 * len(np.unique(joined)) > groups.max() + 1 else groups)
