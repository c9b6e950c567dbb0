"""Typed columns, and a table of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from widemargin.native.once import cached_property
from widemargin.tables.cells.images import Pixels
from widemargin.tables.cells.terms import Texts
from widemargin.tables.cells.text import identity_in, name_key, quoted
from widemargin.tables.cells.zones import Zone
from widemargin.tables.grids.grid import Places, nearest_names

Kind = Literal["number", "category", "date", "text", "image"]
Rows = NDArray[np.intp] | NDArray[np.bool_] | slice


@dataclass(frozen=True)
class ColumnType:
    """How a column was read in training, so that later files are read the same way."""

    name: str
    kind: Kind
    left_out: str = ""  # why it gives no feature, such as "an identifier"
    declared: bool = False  # whether the user chose the kind
    unit: str = ""  # typed beside each number, such as "kg" or "$"
    flipped: bool | None = None  # decimal commas, or day first; None if no cell showed
    keep_case: bool = False
    percent: bool | None = None  # signs beside numbers, if known
    apart: tuple[str, ...] = ()  # values that match only as typed
    is_flag: bool = False  # whether True and Yes are 1
    is_duration: bool = False  # whether 1:30 is 90 seconds
    withholds: bool = False  # whether personal details are hidden
    gap_codes: tuple[float, ...] = ()  # such as -999
    # Such as "<" or "trace". If None, not even a sign is allowed.
    qualifiers: tuple[str, ...] | None = None
    # The latest year that two digits stand for. If None, it is 2068.
    last_year: int | None = None

    @property
    def identity(self) -> Callable[[str], str | float]:
        return identity_in(self.apart, keep_case=self.keep_case, is_flag=self.is_flag)


@dataclass(frozen=True)
class Column:
    """`values` are float64 with NaN for a gap, datetime64[us] with NaT, or, for categories and
    text, places in `texts` with -1. For images they are places in `images`, so copies are equal.
    """

    type: ColumnType
    values: NDArray[Any]
    texts: Texts | None = None
    qualifiers: NDArray[np.object_] | None = None  # of each number, or ""; None if none has any
    zone: Zone | None = None  # of dates that came with one; their `values` are in UTC
    images: Pixels | None = None

    @property
    def name(self) -> str:
        return self.type.name

    @property
    def kind(self) -> Kind:
        return self.type.kind

    @property
    def levels(self) -> list[str]:
        """The different texts of the column as it was read. `take` does not thin them."""
        return [] if self.texts is None else self.texts.levels

    @property
    def gaps(self) -> NDArray[np.bool_]:
        return np.asarray(np.isnan(self.values) if self.texts is None else self.values < 0)

    @property
    def blanks(self) -> NDArray[np.bool_]:
        """The gaps, but for those where a word such as "trace" stands in place of the number."""
        return self.gaps if self.qualifiers is None else self.gaps & (self.qualifiers == "")

    def take(self, rows: Rows) -> "Column":
        qualifiers = None if self.qualifiers is None else self.qualifiers[rows]
        zone = self.zone and Zone(self.zone.name, self.zone.offsets[rows])
        return replace(self, values=self.values[rows], qualifiers=qualifiers, zone=zone)

    def cells(self) -> NDArray[Any]:
        """The values as a user knows them: texts, with None for a gap, in place of their codes."""
        if self.texts is None:
            return self.values
        return np.take(np.array([*self.levels, None], object), self.values)


@dataclass(frozen=True)
class Table:
    columns: tuple[Column, ...]
    places: Places
    other_names: Mapping[str, str] = field(default_factory=dict)  # keys, for a header of levels

    def __len__(self) -> int:
        return len(self.places)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        alike = {name_key(column.name): column for column in self.columns}
        exact = {column.name: column for column in self.columns}
        others = {key: exact[name] for key, name in self.other_names.items() if name in exact}
        return others | alike | exact

    def __getitem__(self, name: str) -> Column:
        """The column of this name, in any letter case. Failing that, an error with the nearest."""
        if found := self._by_name.get(name) or self._by_name.get(name_key(name)):
            return found
        hint = nearest_names(name, self.names)
        raise ValueError(f"{self.places.source} has no column {quoted(name)}. {hint}.")

    def refuse_qualifiers(self, name: str) -> None:
        """For a series, which has no category in which to keep a sign, a word or another unit."""
        if (found := self[name].qualifiers) is not None:
            row = int(np.argmax(found != ""))
            fault = "has no place in a series, which takes bare numbers in one unit. Mend the cell"
            raise self.places.error(row, name, found[row], fault)

    def take(self, rows: Rows) -> "Table":
        """Some of the rows, as for a fold. Nothing is parsed or split into words again."""
        picked = np.arange(len(self))[rows]
        columns = (column.take(picked) for column in self.columns)
        return Table(tuple(columns), self.places.take(picked), self.other_names)
