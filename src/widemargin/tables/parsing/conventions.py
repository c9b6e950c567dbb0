"""Settles what one cell cannot tell: the decimal mark, and whether the day comes first."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from widemargin.tables.cells.arrays import Readings
from widemargin.tables.cells.text import quoted
from widemargin.tables.grids.grid import Places
from widemargin.tables.parsing.columns import ColumnType


@dataclass(frozen=True)
class Parsed:
    type: ColumnType
    cells: pa.Array
    readings: Readings
    qualifiers: NDArray[np.object_] | None = None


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
        choice, reason = self._settled.setdefault(column.type.name, found)
        if choice != flipped:
            fault = f"has {self.names[flipped]}, but {reason} {self.names[choice]}"
            cure = f"Write them all one way, or check {self.flags}"
            raise places.error(row, column.type.name, cell, f"{fault}. {cure}")

    def choose(
        self,
        column: Parsed,
        places: Places,
        default: bool | None,
        thousands: tuple[bool, bool] | None = None,
    ) -> bool | None:
        """Whether the column has the other reading; None if it makes no difference.

        `thousands` is what `thousands_in` made of the column.
        """
        name = column.type.name
        if name in self._settled:
            return self._settled[name][0]
        if not (doubtful := column.readings.in_doubt()).any():
            return None
        shown = {choice for choice, _ in self._settled.values()}
        in_file = shown.pop() if len(shown) == 1 else None
        choices = [self.given, in_file, column.type.flipped, default]
        if thousands is not None and column.type.flipped is None:
            flipped, is_sure = thousands
            is_agreed = in_file == flipped or (is_sure and in_file is None)
            choices = [self.given, flipped if is_agreed else None]
        for choice in choices:
            if choice is not None:
                self._settled[name] = choice, "earlier rows were read with"
                return choice
        row = int(np.argmax(doubtful))
        fault = f"could have {self.names[0]} or {self.names[1]}. Say which with {self.flags}"
        raise places.error(row, name, column.cells[row].as_py(), fault)


def thousands_in(readings: Readings) -> tuple[bool, bool] | None:
    """If marks seem to part thousands, as in 642 beside 2.395: that reading, and whether surely.

    Fractions either have three decimals in every cell, or have fewer in some.
    """
    doubtful = readings.in_doubt()
    if not doubtful.any():
        return None
    usual, other = np.abs(readings.usual), np.abs(readings.other)
    wholes = np.unique(usual[~doubtful & (usual > 0)])
    wholes = wholes[~np.isin(wholes, (99, 999))]  # which may be codes for a gap
    if not len(wholes) or wholes[-1] >= 1000 or (wholes % 1 != 0).any():
        return None
    grouped = np.unique(np.fmax(usual, other)[doubtful])
    are_larger = np.median(wholes) > max(50, 10 * np.median(grouped) / 1000)
    keep_zeros = (grouped % 10 == 0).any() or len(grouped) >= 50
    flipped = bool((other > usual).any())
    if len(wholes) >= 3 and (are_larger or keep_zeros):
        return flipped, bool(are_larger or np.median(wholes) > 100)
    is_lone_code = len(wholes) == 1 and len(grouped) > 10
    return (flipped, False) if (are_larger and not is_lone_code) or len(wholes) > 10 else None
