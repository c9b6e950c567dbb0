"""Splits a table into its series, such as one for each shop or machine."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from widemargin.native.memory import Array
from widemargin.tables.cells.text import WHOLE_NUMBER
from widemargin.tables.parsing.columns import Column, Table
from widemargin.tasks.common.times import Names, names_in

_MOST_COLUMNS = 4  # that are tried together, to tell rows of one time apart
_FEW_REPEATS = 0.05  # share of the rows; so few are slips, or an hour that the clocks repeat
_TURNOVER = 4  # series in all, for each that has a row at the busiest time


@dataclass(frozen=True)
class SeriesKeys:
    """The series of a table, numbered in order of first appearance.

    Declare the columns as categories when reading, so that no name is hidden as a personal detail.
    """

    names: tuple[str, ...]  # of the columns; none for a table that is one series
    codes: Array  # the series of each row
    keys: Array  # of each series: its value in the one column, or a tuple of those in several

    @classmethod
    def of(cls, table: Table, series: Names | None) -> Self:
        columns = [table[name] for name in names_in(series)]
        codes = _combined([_codes(column) for column in columns], len(table))
        _, firsts = np.unique(codes, return_index=True)
        order = np.argsort(firsts)
        cells = [_cells(column.take(firsts[order])) for column in columns]
        keys: list[Any] = cells[0] if len(cells) == 1 else list(zip(*cells, strict=True)) or [None]
        names = tuple(column.name for column in columns)
        return cls(names, np.argsort(order)[codes], np.fromiter(keys, object, len(keys)))

    def __len__(self) -> int:
        return len(self.keys)

    def places_among(self, keys: Iterable[Any], table: Table) -> Array:
        """Where each of `table`'s series is among the `keys` of an earlier table, or -1."""
        identities = [table[name].type.identity for name in self.names]

        def meaning(key: Any) -> tuple[Any, ...]:
            cells = zip(identities, key if isinstance(key, tuple) else (key,), strict=False)
            return tuple(None if cell is None else same(str(cell)) for same, cell in cells)

        places = {meaning(key): place for place, key in enumerate(keys)}
        return np.array([places.get(meaning(key), -1) for key in self.keys])


def columns_that_split(
    table: Table, clock: Column, others: Collection[str] = (), series: SeriesKeys | None = None
) -> tuple[str, ...]:
    """The columns, if any, that tell apart the rows of one time and series, but for `others`."""
    rows = np.flatnonzero(~clock.gaps)
    times = np.unique(clock.values[rows], return_inverse=True)[1]
    if series is not None:
        times = _combined([times, series.codes[rows]], len(rows))

    def repeats(*codes: Array) -> int:
        return len(rows) - int(_combined([times, *codes], len(rows)).max()) - 1

    at_first = left = repeats()
    if at_first <= _FEW_REPEATS * len(rows):
        return ()
    most = min(_TURNOVER * np.bincount(times).max(), len(rows) // 2)
    # Words come first, since a shop's size tells shops apart as well as its name does.
    columns = sorted(table.columns, key=lambda column: column.kind == "number")
    choices = {
        column.name: _codes(column)[rows]
        for column in columns
        if column.kind != "date" and column.name not in (clock.name, *others)
    }
    chosen: dict[str, Array] = {}
    while left > _FEW_REPEATS * at_first and len(chosen) < _MOST_COLUMNS:
        splits = {name: _combined([*chosen.values(), c], len(rows)) for name, c in choices.items()}
        counts = {name: repeats(codes) for name, codes in splits.items() if codes.max() < most}
        best = min(counts, key=counts.__getitem__, default=None)
        if best is None or counts[best] >= left:
            break
        chosen[best], left = choices.pop(best), counts[best]
    return tuple(chosen) if left <= _FEW_REPEATS * at_first else ()


def _codes(column: Column) -> Array:
    """Equal for cells that mean the same, such as Leeds and leeds. A gap is a value of its own."""
    if column.texts is None:
        return np.unique(column.values, return_inverse=True)[1]
    seen: dict[Any, int] = {}
    merged = [seen.setdefault(key, len(seen)) for key in map(column.type.identity, column.levels)]
    return np.asarray(np.array([*merged, len(seen)])[column.values])


def _combined(codes: list[Array], rows: int) -> Array:
    found = np.zeros(rows, np.int64)
    for each in codes:
        found = np.unique(found * (each.max() + 1) + each, return_inverse=True)[1]
    return found


def _cells(column: Column) -> list[Any]:
    """With whole numbers as `int`, whether the source had them as numbers or as text."""
    cells = [
        None if gap else cell
        for cell, gap in zip(column.cells().tolist(), column.gaps, strict=True)
    ]
    texts = [None if cell is None else str(cell).removesuffix(".0") for cell in cells]
    if all(text is None or WHOLE_NUMBER.fullmatch(text) for text in texts):
        return [text and int(text) for text in texts]
    return cells
