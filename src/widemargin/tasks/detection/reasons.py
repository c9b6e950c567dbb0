"""Why a row is flagged: the columns that set it apart, and the values that they usually have."""

import calendar
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp
from scipy.special import softmax

from widemargin.features.categories import ranked_levels
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, dense, is_sparse
from widemargin.tables.cells.dates import DAY, to_seconds
from widemargin.tables.cells.text import cell_text
from widemargin.tables.parsing.columns import Column
from widemargin.tasks.common.blurring import CROWD
from widemargin.tasks.common.times import given_times, local_times

MIDDLE = 0.05, 0.95  # the quantiles between which a number is usual
BLANK = "blank"
_MOST_REASONS, _LEAST_SHARE = 3, 0.25  # of the largest distance in any column
_MOST_NAMED, _LONGEST_CELL = 5, 60
_ENTRIES_AT_ONCE = 1 << 21


class Reason(NamedTuple):
    """A cell of a flagged row, or None if it is blank, and what its column usually holds.

    `usual` is the range of the middle 90% of a column of numbers, or else its commonest values.
    In a series, `rows` counts the readings that were scored together.
    """

    value: Any
    usual: tuple[Any, ...]
    rows: int = 1


Reasons: TypeAlias = dict[str, Reason]  # by column, the strangest first


@dataclass(frozen=True)
class Usual:
    column: str
    limits: tuple[float, ...] = ()
    words: tuple[str, ...] = ()

    @property
    def values(self) -> tuple[Any, ...]:
        return self.limits or self.words


def usual_of(column: Column) -> Usual:
    values = column.values[~column.gaps]
    if not len(values):
        return Usual(column.name, words=(BLANK,))
    if column.kind == "number":
        return Usual(column.name, tuple(np.quantile(values, MIDDLE).tolist()))
    if column.kind == "date":
        return Usual(column.name, words=tuple(_usual_times(local_times(column)[~column.gaps])))
    if column.kind == "text":
        return Usual(column.name)
    ranked = ranked_levels(column)
    before = np.cumsum([0] + [count for _, count in ranked])
    common = (
        level
        for (level, count), so_far in zip(ranked[:_MOST_NAMED], before, strict=False)
        if count >= CROWD and so_far < MIDDLE[1] * len(values)
    )
    return Usual(column.name, words=tuple(common))


def _usual_times(times: Array) -> Iterator[str]:
    seconds = to_seconds(times)
    days, clock = np.divmod(seconds, DAY)
    if days.any():
        first = np.datetime64(int(np.quantile(days, MIDDLE[0])), "D")
        yield f"from {first} on"
        shares = np.bincount((days.astype(int) + 3) % 7, minlength=7) / len(days)
        if len(common := np.flatnonzero(shares > MIDDLE[0] / 2)) < 7:
            yield "on " + "/".join(calendar.day_abbr[day] for day in common.tolist())
    start, end = np.quantile(clock, MIDDLE, method="nearest").astype(int) // 60
    if clock.any():
        yield f"at {start // 60:02}:{start % 60:02} to {end // 60:02}:{end % 60:02}"


def farthest_columns(
    X: Matrix, usual: Matrix, gamma: float, starts: Array | None
) -> Iterator[list[int]]:
    """For each row, the columns in which it is farthest from the `usual` rows that are like it.

    The kernel weighs those rows, so a value is compared given the rest of its row. Each
    column's features begin at one of `starts`; without those, each feature is a column.
    """
    used = np.arange(X.shape[1])
    if is_sparse(X):  # no array here is as long as the width, which can be a hundred million
        both = sp.vstack([sp.csr_matrix(each) for each in (X, usual)], format="csr")
        used, places = np.unique(both.indices, return_inverse=True)
        both = sp.csr_matrix((both.data, places, both.indptr), (both.shape[0], len(used)))
        X, usual = both[: X.shape[0]], both[X.shape[0] :]
    owners = used if starts is None else starts.searchsorted(used, "right") - 1
    columns, firsts = np.unique(owners, return_index=True)
    Z, step = dense(usual), max(1, _ENTRIES_AT_ONCE // max(len(used), usual.shape[0]))
    for first in range(0, X.shape[0], step):
        rows = dense(X[first : first + step])
        weights = softmax(gamma * (2 * rows @ Z.T - (Z**2).sum(axis=1)), axis=1)
        parts = np.add.reduceat((rows - weights @ Z) ** 2, firsts, axis=1)
        order = np.argsort(-parts, axis=1, kind="stable")[:, :_MOST_REASONS]
        largest = np.take_along_axis(parts, order, axis=1)
        for own, kept in zip(columns[order], largest >= _LEAST_SHARE * largest[:, :1], strict=True):
            yield own[kept].tolist()


def cell_at(column: Column, row: int) -> Any:
    """As Python's own value, or None for a gap."""
    if column.zone is not None and not np.isnat(column.values[row]):
        return given_times(column.take(np.array([row]))).tolist()[0]
    value = column.values[row].item()
    if column.texts is not None:
        return None if value < 0 else column.levels[value]
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return (column.qualifiers is not None and column.qualifiers[row]) or None
    return value


def in_words(reasons: Mapping[str, Reason]) -> str:
    """Such as "heat = 95 (usually 55 to 65); pressure is blank (usually 4.3 to 5.7)"."""
    text = "; ".join(_described(*each) for each in list(reasons.items())[:_MOST_NAMED])
    text += f"; and {len(reasons) - _MOST_NAMED:,} more" * (len(reasons) > _MOST_NAMED)
    rows = max((reason.rows for reason in reasons.values()), default=1)
    if rows > 1:
        return f"the last {rows} rows, which end with {text}"
    is_joint = len(reasons) > 1 and all(map(_is_usual, reasons.values()))
    return text + ", which seldom come together" * is_joint


def _is_range(usual: tuple[Any, ...]) -> bool:
    return len(usual) == 2 and not isinstance(usual[0], str)


def _is_usual(reason: Reason) -> bool:
    if _is_range(reason.usual) and isinstance(reason.value, float):
        return bool(reason.usual[0] <= reason.value <= reason.usual[1])
    return reason.value in reason.usual


def _described(name: str, reason: Reason) -> str:
    value, usual = reason.value, reason.usual
    cell = value.strftime("%a ") + cell_text(value) if hasattr(value, "year") else None
    cell = cell or cell_text(value, 6)
    cell = cell if len(cell) <= _LONGEST_CELL else cell[: _LONGEST_CELL - 3] + "..."
    text = f"{name} is {BLANK}" if value is None else f"{name} = {cell}"
    if value in usual and not _is_range(usual):
        return f"{text} (common, but not in rows like this)"
    if _is_range(usual):
        return f"{text} (usually {_range_text(*usual)})"
    return f"{text} (usually {', '.join(usual)})" if usual else text


def _range_text(low: float, high: float) -> str:
    """With enough digits to show the width of the range."""
    if low == high:
        return cell_text(low, 6)
    places = 2 - math.floor(math.log10(min(high - low, 1e300)))
    return " to ".join(cell_text(round(each, places) + 0.0, 12) for each in (low, high))
