"""A CSV file whose columns are numbers, apart from its target."""

import difflib
import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from widemargin.tables.cells import is_missing, is_number, listed, name_key, plain, quoted, tidy
from widemargin.tables.csv_layout import Record, find_layout, records
from widemargin.tables.targets import Column

MAX_COLUMNS = 1_000_000

_GROUPED = re.compile(r"\s*[-+]?[1-9]\d{0,2},\d{3}\s*")  # 1,234 has two readings


class CsvTable:
    """Columns are found by name or position, and parsed only when asked for."""

    def __init__(
        self, path: Path, lines: list[str], header: bool | None, known_names: Collection[str] = ()
    ) -> None:
        self.path, self._lines = path, lines
        self._layout = layout = find_layout(path, lines, header, known_names)
        if layout.width > MAX_COLUMNS:
            raise ValueError(f"{path} has more than the limit of {MAX_COLUMNS:,} columns.")
        self.has_header = layout.header is not None
        self.names = layout.header or [str(i + 1) for i in range(layout.width)]
        self.columns = self._columns_in_use()
        self._by_key = defaultdict(list)
        for column in self.columns:
            self._by_key[name_key(self.names[column])].append(column)

    def find(self, name: str) -> int | None:
        """The column of this name; failing that, of this name in another case or spacing."""
        alike = self._by_key.get(name_key(name), [])
        found = [column for column in alike if self.names[column] == tidy(name)] or alike
        if len(found) > 1:
            raise ValueError(
                f"{self.path}: columns {found[0] + 1} and {found[1] + 1} are both named "
                f"{quoted(name)}. Rename one."
            )
        return found[0] if found else None

    def require(self, name: str) -> int:
        if (column := self.find(name)) is not None:
            return column
        names = [self.names[column] for column in self.columns]
        if not self.has_header:
            hint = f"It has no header, so its columns are numbered from 1 to {names[-1]}"
        elif nearest := difflib.get_close_matches(name, names):
            hint = f"The nearest names are {listed(nearest)}"
        else:
            hint = f"Its columns are {listed(names)}"
        raise ValueError(f"{self.path} has no column {quoted(name)}. {hint}.")

    def read(
        self, features: Sequence[int], target: int | None
    ) -> tuple[NDArray[np.float64], Column | None]:
        """The features as a matrix, and the target's text."""
        marks = _DecimalMarks(self.path)
        rows, labels, line_numbers = [], [], []
        for line, cells in self._rows():
            if self._layout.delimiter != "," or '"' in self._lines[line - 1]:
                marks.to_points(line, cells, features if target is None else [*features, target])
            rows.append(self._numbers(line, cells, features))
            line_numbers.append(line)
            if target is not None:
                labels.append(tidy(cells[target]))
        marks.check()
        if target is None:
            return np.array(rows), None
        return np.array(rows), Column(self.path, self.names[target], labels, line_numbers)

    def _rows(self) -> Iterator[Record]:
        layout = self._layout
        for line, cells in records(self.path, self._lines, layout.delimiter, layout.first_line):
            if len(cells) != layout.width:
                # Only empty cells may be added or lost, as a trailing delimiter does.
                extra = any(map(str.strip, cells[layout.width :]))
                if extra or (len(cells) < layout.width and self._needs(len(cells))):
                    raise ValueError(
                        f"{self.path}, line {line}: expected {layout.width} values, as in the "
                        f"first row, but found {len(cells)}."
                    )
                cells.extend([""] * (layout.width - len(cells)))
            yield line, cells

    def _needs(self, first: int) -> bool:
        return self.has_header and any(self.names[first:])

    def _columns_in_use(self) -> list[int]:
        """All but empty columns, and the unnamed row numbers that pandas and R write first."""
        unused = {i for i, name in enumerate(self.names) if not (name and self.has_header)}
        for _, cells in self._rows():
            unused = {i for i in unused if not cells[i].strip()}
            if not unused:
                break
        if not self.names[0] and 0 not in unused:
            message = f"{self.path}: the first column has no name, so it is left out as row names."
            warnings.warn(message, stacklevel=2)
            unused.add(0)
        self.names = [name or str(i + 1) for i, name in enumerate(self.names)]
        return [i for i in range(len(self.names)) if i not in unused]

    def _numbers(self, line: int, cells: list[str], features: Sequence[int]) -> NDArray[np.float64]:
        if (row := _parse([cells[column] for column in features])) is not None:
            return row
        if (row := _parse([plain(cells[column]) for column in features])) is not None:
            return row
        column = next(column for column in features if _parse([plain(cells[column])]) is None)
        cell = cells[column].strip()
        fault = "is a missing value" if is_missing(cell) else "is not a finite number"
        raise ValueError(
            f"{self.path}, line {line}, column {quoted(self.names[column])}: {quoted(cell)} "
            f"{fault}. Every column but the target (--target) must hold plain numbers."
        )


def _parse(cells: list[str]) -> NDArray[np.float64] | None:
    try:
        row = np.array(cells, np.float64)
    except ValueError:
        return None
    return row if np.isfinite(row).all() else None


class _DecimalMarks:
    """Reads decimal commas, and refuses a file in which a mark might separate thousands."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._comma: tuple[int, str] | None = None  # the first example of each
        self._point: tuple[int, str] | None = None
        self._surely_decimal = False

    def to_points(self, line: int, cells: list[str], columns: Sequence[int]) -> None:
        for column in columns:
            cell = cells[column]
            if "," in cell and is_number(cell):
                self._comma = self._comma or (line, cell)
                self._surely_decimal = self._surely_decimal or not _GROUPED.fullmatch(cell)
                cells[column] = cell.replace(",", ".")
            elif not self._point and "." in cell and is_number(cell):
                self._point = line, cell

    def check(self) -> None:
        if self._comma is None or (self._surely_decimal and self._point is None):
            return
        line, cell = self._comma
        if self._point:
            fault = (
                f"has a comma, but {quoted(self._point[1])} on line {self._point[0]} has a point"
            )
        else:
            fault = "could have a decimal comma or a thousands separator"
        raise ValueError(
            f"{self._path}, line {line}: {quoted(cell)} {fault}. "
            "Save the numbers with decimal points and no thousands separators."
        )
