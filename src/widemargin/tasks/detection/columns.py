"""Learns a detector's features from a table, and which checks to make on them.

A kernel hardly notices a blank cell or a new category, and cannot see a column that was left out
for being constant. So the features are widened to show these, and each has a check of its own.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from widemargin.features.categories import CategoryTransform, ranked_levels
from widemargin.features.dates import PERIODS, DateTransform
from widemargin.features.features import AnyTransform, Features
from widemargin.features.learning import Decision, learn_columns
from widemargin.features.numbers import NumberTransform
from widemargin.features.scaling import learn_stray
from widemargin.features.texts import TextTransform
from widemargin.features.transform import Transform
from widemargin.tables.cells.dates import to_seconds
from widemargin.tables.cells.personal import WITHHELD
from widemargin.tables.cells.terms import Texts
from widemargin.tables.cells.text import counted
from widemargin.tables.dataset import Dataset
from widemargin.tables.parsing.columns import Column, ColumnType, Table
from widemargin.tasks.common.times import packing_of
from widemargin.tasks.detection.checks import Checks

_YEAR = PERIODS["year"]
# In this unit a date moves a row too little for the kernel to see, but a check can read it.
_MILLENNIUM = 1000 * _YEAR
_EARLY, _LATE, _SPREADS = 10 * _YEAR, 50 * _YEAR, 10  # beyond the quartiles, of a mistyped date
_ROUNDED, _ZERO = 1e-6, 1e-12  # by which a constant may differ, and one that is 0
_MOST_LEVELS = 1000
_NO_LIMIT = 1e300
_ANY_RATE = 0.002  # so few false alarms are no bar to a check
_FEW, _FEW_SHARE = 3, 0.02  # rows that may be glitches, and say nothing of those to come
_NEW_VALUES, _NEW_SHARE = 5, 0.05  # in the later half of a file, of a column such as a batch
_FEWEST_COUNTS = 20  # different values of a counter
_PERIODS = "year", "yr", "quarter", "qtr", "month", "mnth", "week", "wk", "day"
_TIMES = frozenset([*_PERIODS, "date", "time", "timestamp", "ts", "epoch", "period"])
_YEARS, _EPOCH = (1900, 2100), (5e8, 4e9)


def with_empty_as_categories(dataset: Dataset) -> Dataset:
    """A column with no value, such as one for a fault's code, may later hold anything."""
    if not isinstance(table := dataset.inputs, Table):
        return dataset
    columns = tuple(
        Column(ColumnType(each.name, "category"), np.full(len(table), -1), Texts([]))
        if each.type.left_out == "empty"
        else each
        for each in table.columns
    )
    schema = replace(dataset.schema, columns=tuple(each.type for each in columns))
    return replace(dataset, inputs=replace(table, columns=columns), schema=schema)


def checked_features(table: Table, rate: float) -> tuple[Features | None, Checks]:
    """None if no column gives a feature. A check is made only where it would seldom fail."""
    learnt, decisions = learn_columns(table, "auto")
    by_column: dict[str, list[Transform]] = {name: [] for name in table.names}
    for each in learnt:
        by_column[each.column].append(each)
    watched, counters = _watched(table, rate), _counters(table)
    transforms: list[Transform] = []
    checks, width = [], 0
    for place, column in enumerate(table.columns):
        own = by_column[column.name]
        first, limits, detail = _widened(column, own[0] if own else None, watched, rate)
        if column.name in counters:
            first, limits, detail = (
                None,
                None,
                "it rises with time, and a later value is not strange",
            )
        if detail:
            decisions[place] = Decision(column.name, column.kind if first else None, detail)
        if first is None:
            continue
        is_filled, span = column.name in watched.filled, 1
        if isinstance(first, CategoryTransform):
            span = first.width - is_filled  # so that a blank fails the check for a new value
        if limits:
            checks.append((width, width + span, *limits))
        if is_filled and column.name not in watched.closed and not isinstance(first, TextTransform):
            first = replace(first, marks_gaps=True)  # type: ignore[call-arg]
            checks.append((width + first.width - 1, width + first.width, 0.0, 0.0))
        own = [first, *own[1:]]
        transforms += own
        width += sum(each.width for each in own)
    kept = cast(tuple[AnyTransform, ...], tuple(transforms))
    return Features(kept, None, tuple(decisions)) if kept else None, Checks.of(checks)


class _Watched(NamedTuple):
    """The columns in which a new value, any change, a far number or a blank would be a surprise."""

    closed: set[str]
    constant: set[str]
    bounded: set[str]
    filled: set[str]


def _watched(table: Table, rate: float) -> _Watched:
    """By Good and Turing, what has never come will come about as often as what has come once.

    So a new shop is no surprise where many shops have one row, and nor is ink in the blank margin
    of a picture, if other pixels there have had it once.
    """
    columns = [column for column in table.columns if not column.type.left_out]
    constant, bounded, lone_changes, lone_leaps = set(), set(), set[int](), set[int]()
    for column in (each for each in columns if each.kind == "number" and not each.gaps.all()):
        rows = np.flatnonzero(~column.gaps)
        rows = rows[np.argsort(column.values[rows])]
        values = column.values[rows]
        if values[0] == values[-1]:
            constant.add(column.name)
            continue
        bounded.add(column.name)
        for row, value, rest in (
            (rows[0], values[0], values[1:]),
            (rows[-1], values[-1], values[:-1]),
        ):
            low, high = _tripled(rest[0], rest[-1])
            if not low <= value <= high:
                (lone_changes if low == high else lone_leaps).add(row)
    lone_blanks = {int(each.blanks.argmax()) for each in columns if each.blanks.sum() == 1}
    filled = {column.name for column in columns if not column.blanks.any()}
    most = max(max(rate, _ANY_RATE) * len(table) / 2, min(_FEW, _FEW_SHARE * len(table)))
    return _Watched(
        _closed_categories(columns, most),
        constant if len(lone_changes) <= most else set(),
        bounded if len(lone_leaps) <= most else set(),
        filled if len(lone_blanks) <= most else set(),
    )


def _tripled(low: float, high: float) -> tuple[float, float]:
    """A range, with its own width again on each side."""
    return 2 * float(low) - float(high), 2 * float(high) - float(low)


def _widened(
    column: Column, usual: Transform | None, watched: _Watched, rate: float
) -> tuple[Transform | None, tuple[float, float] | None, str]:
    """A column's transform, the limits of its value, and what was done if that is not as usual."""
    if column.type.left_out:
        return None, None, ""
    if is_clock(column):
        return None, None, "it counts time, and a later time is not strange"
    if isinstance(usual, DateTransform) and usual.scale is not None:
        cycles = ", ".join(f"time of {cycle}" for cycle in usual.cycles)
        detail = f"{cycles}; " * bool(cycles) + "a later date is not strange"
        if column.type.flipped is not None:
            detail += "; day first" if column.type.flipped else "; month first"
        limits = _date_limits(column, usual.centre, rate * len(column.values) / 2)
        return replace(usual, scale=_MILLENNIUM), limits, detail
    if column.name in watched.closed:
        return _closed(column), (1.0, _NO_LIMIT), _closed_detail(column)
    if column.name in watched.constant:
        value = float(np.nanmax(column.values))
        plain = usual if isinstance(usual, NumberTransform) else NumberTransform(column.name, value)
        slack = _ROUNDED if value else _ZERO
        constant = replace(plain, centre=value, scale=abs(value) or 1.0)
        return constant, (-slack, slack), "constant; a change is flagged"
    if not isinstance(usual, NumberTransform) or column.gaps.all():
        return usual, None, ""
    stray, bounds = learn_stray(column, usual), None
    if column.name in watched.bounded:
        ends = np.array(_tripled(np.nanmin(column.values), np.nanmax(column.values)))
        with np.errstate(over="ignore"):
            low, high = np.nan_to_num((stray or usual).apply(Column(column.type, ends))[:, 0])
        bounds = low, high
    return stray or usual, bounds, "constant but for a rare value, standardised" * bool(stray)


def is_clock(column: Column) -> bool:
    """Whether it has a time's name and values, such as 2024, and moves one way down the file."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", column.name).casefold())
    values = column.values[~column.gaps]
    if column.type.declared or not len(values) or _TIMES.isdisjoint(words):
        return False
    is_period = len(words) == 1 and words[0] in _PERIODS
    if column.kind == "category":
        is_dated = is_period or all(re.search(r"(19|20)\d\d", each) for each in column.levels)
        return is_dated and np.count_nonzero(np.diff(values)) == len(np.unique(values)) - 1
    if column.kind != "number":
        return False
    low, high, steps = values.min(), values.max(), np.diff(values)
    is_year = "year" in words and _YEARS[0] <= low <= high <= _YEARS[1]
    is_epoch = any(_EPOCH[0] <= low / 1e3**k <= high / 1e3**k <= _EPOCH[1] for k in range(4))
    is_dated = is_period or is_year or is_epoch or packing_of(values) is not None
    return bool(is_dated and ((steps >= 0).all() or (steps <= 0).all()))


def _counters(table: Table) -> set[str]:
    """Numbers that rise with the table's time and never fall, such as an invoice's or a meter's.

    Without a time in order, the table may only have been sorted by them. Where it has nothing
    else but times, they are what is to be scored.
    """

    def direction(column: Column) -> int:
        values = column.values[~column.gaps]
        return int((values[1:] > values[:-1]).any()) - int((values[1:] < values[:-1]).any())

    columns = [each for each in table.columns if each.kind in ("date", "number")]
    ways = {direction(each) for each in columns if each.kind == "date" or is_clock(each)} - {0}
    found = {
        each.name
        for each in columns
        if each.kind == "number"
        and not (each.type.declared or each.type.left_out or is_clock(each))
        and direction(each) in ways
        and len(np.unique(each.values[~each.gaps])) >= max(_FEWEST_COUNTS, len(table) / 5)
    }
    rest = (each for each in table.columns if not (each.type.left_out or each.name in found))
    return found if any(each.kind != "date" and not is_clock(each) for each in rest) else set()


def _date_limits(column: Column, centre: float, spare: float) -> tuple[float, float]:
    seconds = to_seconds(column.values[~column.gaps])
    low, high = np.quantile(seconds, [0.25, 0.75])
    margin = _SPREADS * (high - low)
    low, high = low - max(margin, _EARLY), high + max(margin, _LATE)
    if np.count_nonzero((seconds < low) | (seconds > high)) > spare:
        low, high = min(low, seconds.min() - _YEAR), max(high, seconds.max() + _YEAR)
    return (low - centre) / _MILLENNIUM, (high - centre) / _MILLENNIUM


def _closed_categories(columns: list[Column], spare: float) -> set[str]:
    def singles() -> Iterator[tuple[int, str]]:
        for column in columns:
            if column.kind == "category" and WITHHELD not in column.levels:
                counts = [count for _, count in ranked_levels(column)]
                if len(counts) <= _MOST_LEVELS and not _keeps_growing(column):
                    yield counts.count(1), column.name

    closed = set()
    for count, name in sorted(singles()):
        spare -= count
        if spare >= 0:
            closed.add(name)
    return closed


def _keeps_growing(column: Column) -> bool:
    """Whether its values come in runs, as batches do, so that few of them come only once."""
    early, late = np.array_split(column.values, 2)
    new = late[~np.isin(late, early)]
    return len(np.unique(new)) >= _NEW_VALUES and len(new) > _NEW_SHARE * len(late)


def _closed(column: Column) -> CategoryTransform:
    """Rare values are not pooled, since a new one would then pass for one of them."""
    levels, kind = tuple(level for level, _ in ranked_levels(column)), column.type
    return CategoryTransform(
        column.name, levels, (), kind.keep_case, True, kind.apart, kind.is_flag
    )


def _closed_detail(column: Column) -> str:
    count = len(ranked_levels(column))
    seen = f"{count:,} values" if count > 1 else "constant" if count else "empty"
    gaps = int(column.blanks.sum()) if count else 0
    return seen + f"; {counted(gaps, 'gap')} marked" * bool(gaps) + "; a new value is flagged"
