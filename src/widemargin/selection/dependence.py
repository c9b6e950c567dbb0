"""Rows that depend on each other, and so may not be split at random: groups, times and copies."""

import re
from collections.abc import Callable, Iterator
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
from widemargin.selection.request import Request
from widemargin.selection.trials import FEWEST_TRIAL_ROWS, TRIAL_ROWS
from widemargin.tables.cells import names
from widemargin.tables.cells.dates import DAY, to_seconds
from widemargin.tables.cells.text import quoted
from widemargin.tables.dataset import Dataset
from widemargin.tables.parsing.columns import Column, Table
from widemargin.tables.parsing.kinds import IDENTIFIER, PERSONAL

_FEWEST_GROUPS, _FEWEST_UNNAMED_GROUPS, _FEWEST_TIMES = 5, 10, 8
_MOST_LEVELS = 16  # of a factor, such as the arms of a trial, all of which later rows will have
_MARKED = 0.05  # share of the other columns' variance that a subject explains, beyond chance
_VAGUE = re.compile(r"(?i)^group|id$")  # says that values are codes, but not of what
_IN_COMPANY = 0.1  # share of the rows that must have another of their group
_LARGEST_GROUP = 0.5  # share of the rows
_ROWS_OF_A_GROUP = 8  # in a trial, or more where groups are few
_ONE_WAY = 0.6  # the excess of the steps in one direction, as in a file of several series
_LEAST_STAMP = 1e7  # such as 20240131, or seconds since 1970
_GLIMPSE, _MOST_EXAMINED = 3000, 200  # rows and columns, in looking for a number that is a key
_ORDERED = 0.6  # of the steps in the target that chance gives between neighbouring values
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
        groups = [(c.name, Splitter(strata, codes)) for c, codes in _possible_groups(columns, y)]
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


def _codes(column: Column) -> Array:
    """Spellings of one value share a code, and each gap is a group of its own."""
    values = column.values
    if levels := column.levels:
        places: dict[object, int] = {}
        keys = map(column.type.identity, levels)
        values = np.array([places.setdefault(key, len(places)) for key in keys])[values]
    codes = np.unique(values, return_inverse=True)[1]
    codes[column.gaps] = codes.max() + 1 + np.arange(column.gaps.sum())
    return np.asarray(np.unique(codes, return_inverse=True)[1])


def _grouped(found: Validation, column: Column) -> Validation:
    codes = _codes(column)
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


def _possible_groups(columns: list[Column], y: Array) -> Iterator[tuple[Column, Array]]:
    """Columns that may name who or what a row belongs to. A colour or a district does not."""
    for place, column in sorted(enumerate(columns), key=lambda e: not names.is_owner(e[1].name)):
        is_private, is_number = (
            column.type.left_out in (IDENTIFIER, PERSONAL),
            column.kind == "number",
        )
        is_named = names.is_owner(column.name) or is_private
        if column.kind in ("date", "text", "image") or names.is_postcode(column.name):
            continue
        if is_number:
            glimpse = column.values[:_GLIMPSE]
            if place >= _MOST_EXAMINED or np.nansum(glimpse % 1):
                continue
            if not (is_named or place == 0 or _has_one_target(glimpse, y[:_GLIMPSE])):
                continue
        codes = _codes(column)
        sizes = np.bincount(codes)
        fewest = _FEWEST_GROUPS if is_named else _FEWEST_UNNAMED_GROUPS
        if (sizes > 1).sum() < fewest or sizes[sizes > 1].sum() < _IN_COMPANY * len(codes):
            continue
        if not is_named and sizes.max() > _LARGEST_GROUP * len(codes):  # such as an amount of 0
            continue
        if is_number:  # a file of measurements lists each subject's rows together
            is_amount = names.is_time(column.name) or names.is_amount(column.name)
            is_code = np.count_nonzero(np.diff(codes)) < len(sizes) and not is_amount
        else:
            has_digits = [any(map(str.isdigit, k)) and " " not in k for k in column.levels[:200]]
            is_code = sum(has_digits) > 0.9 * len(has_digits)
        is_measurement = is_number and _follows_order(codes, y)
        is_suspect = is_named or is_code
        says_whose = is_private or names.is_owner(_VAGUE.sub("", column.name))
        if is_suspect and (sizes > 1).sum() <= _MOST_LEVELS and not says_whose:
            is_label = is_measurement or not (is_number or is_code)
            is_suspect = not is_label and _marks(codes, [c for c in columns if c is not column])
        if is_suspect or (not is_measurement and _has_one_target(codes, y)):
            yield column, codes


def _marks(codes: Array, others: list[Column]) -> bool:
    """Whether rows of one code are alike in the other columns.

    A subject has traits, such as a voice or an age. A treatment is given whatever those are.
    """
    codes, shares = codes[:_GLIMPSE], []
    for other in others[:_MOST_EXAMINED]:
        if other.kind in ("number", "category") and not other.type.left_out:
            ranks = np.unique(other.values[:_GLIMPSE], return_inverse=True)[1]
            shares += [_means(codes, ranks)[codes].var() / ranks.var()] if ranks.any() else []
    by_chance = len(np.unique(codes)) / len(codes)
    return bool(shares and np.mean(shares) > _MARKED + 2 * by_chance)


def _means(codes: Array, values: Array) -> Array:
    return np.asarray(np.bincount(codes, values) / np.maximum(np.bincount(codes), 1))


def _follows_order(codes: Array, y: Array) -> bool:
    """Whether neighbouring values have like targets, which those of a key do not."""
    own = _means(codes, y)
    # By chance a step is the mean difference of all pairs, which sorting gives in one sum.
    count = len(own)
    by_chance = 2 * np.sort(own) @ (2 * np.arange(count) - count + 1) / count
    return bool(np.abs(np.diff(own)).sum() < _ORDERED * by_chance)


def _has_one_target(values: Array, y: Array) -> bool:
    """Whether rows of one value nearly always have one target, and not by chance."""
    codes = np.unique(values, return_inverse=True)[1]
    found, by_chance = (
        len(observations(codes, each)[0]) - codes.max() - 1
        for each in (y, np.random.default_rng(0).permutation(y))
    )
    return bool(found < 0.2 * by_chance)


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
