"""Typed columns, and a table of them."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from widemargin.compute.once import cached_property
from widemargin.tables.cells import name_key, quoted
from widemargin.tables.grid import Places, nearest_names
from widemargin.tables.plain_data import ADDED
from widemargin.tables.terms import Texts

Kind = Literal["number", "category", "date", "text"]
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
    percent: bool | None = field(default=None, metadata=ADDED)  # signs beside numbers, if known


@dataclass(frozen=True)
class Column:
    """`values` are float64 with NaN for a gap, datetime64[us] with NaT, or, for categories and
    text, places in `texts` with -1.
    """

    type: ColumnType
    values: NDArray[Any]
    texts: Texts | None = None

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

    def cells(self) -> NDArray[Any]:
        """The values as a user knows them: texts, with None for a gap, in place of their codes."""
        if self.texts is None:
            return self.values
        return np.take(np.array([*self.levels, None], object), self.values)


@dataclass(frozen=True)
class Table:
    columns: tuple[Column, ...]
    places: Places

    def __len__(self) -> int:
        return len(self.places)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        alike = {name_key(column.name): column for column in self.columns}
        return alike | {column.name: column for column in self.columns}

    def __getitem__(self, name: str) -> Column:
        """The column of this name, in any letter case. Failing that, an error with the nearest."""
        if found := self._by_name.get(name) or self._by_name.get(name_key(name)):
            return found
        hint = nearest_names(name, self.names)
        raise ValueError(f"{self.places.source} has no column {quoted(name)}. {hint}.")

    def take(self, rows: Rows) -> "Table":
        """Some of the rows, as for a fold. Nothing is parsed or split into words again."""
        picked = np.arange(len(self))[rows]
        columns = (replace(column, values=column.values[picked]) for column in self.columns)
        return Table(tuple(columns), self.places.take(picked))
