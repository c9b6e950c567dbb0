"""Settles what one cell cannot tell: the decimal mark, and whether the day comes first."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from widemargin.tables.arrays import Readings
from widemargin.tables.cells import quoted
from widemargin.tables.columns import ColumnType
from widemargin.tables.grid import Places


@dataclass(frozen=True)
class Parsed:
    type: ColumnType
    cells: pa.Array
    readings: Readings


@dataclass
class Convention:
    """One choice between two readings. For a column, it holds through all of a file's chunks.

    The user's word comes first; then a cell of the column that fits one reading only; then such
    cells in other columns; then the training file.
    """

    names: tuple[str, str]  # of the usual reading and of the other
    flags: str
    given: bool | None
    _settled: dict[str, tuple[bool, str]] = field(default_factory=dict)  # the choice, and why

    def settle(self, columns: Sequence[Parsed], places: Places) -> None:
        """Learn what these rows show. Raises ValueError if they contradict each other."""
        for column in columns:
            for flipped in (False, True):
                if (telling := column.readings.fit_only(flipped)).any():
                    self._note(column, int(np.argmax(telling)), flipped, places)

    def _note(self, column: Parsed, row: int, flipped: bool, places: Places) -> None:
        cell = column.cells[row].as_py()
        found = flipped, f"{quoted(cell)} on {places.at(row)} has"
        if self.given is not None:
            found = self.given, "the flag asks for"
        choice, witness = self._settled.setdefault(column.type.name, found)
        if choice != flipped:
            fault = f"has {self.names[flipped]}, but {witness} {self.names[choice]}"
            cure = f"Write them all one way, or check {self.flags}"
            raise places.error(row, column.type.name, cell, f"{fault}. {cure}")

    def choose(self, column: Parsed, places: Places, default: bool | None) -> bool | None:
        """Whether the column has the other reading; None if it makes no difference."""
        name = column.type.name
        if name in self._settled:
            return self._settled[name][0]
        if not (doubtful := column.readings.in_doubt()).any():
            return None
        shown = {choice for choice, _ in self._settled.values()}
        in_file = shown.pop() if len(shown) == 1 else None
        for choice in (self.given, in_file, column.type.flipped, default):
            if choice is not None:
                self._settled[name] = choice, "earlier rows were read with"
                return choice
        row = int(np.argmax(doubtful))
        fault = f"could have {self.names[0]} or {self.names[1]}. Say which with {self.flags}"
        raise places.error(row, name, column.cells[row].as_py(), fault)


def decimal_mark(given: str | None) -> Convention:
    names = "a decimal point (or commas between thousands)", "a decimal comma"
    return Convention(names, "--decimal . or --decimal ,", None if given is None else given == ",")


def date_order(day_first: bool | None) -> Convention:
    names = "the month first", "the day first"
    return Convention(names, "--day-first or --month-first", day_first)
