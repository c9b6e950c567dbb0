"""Cells in named columns, before they have types: what every format of table is read into."""

import bisect
import difflib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from widemargin.native.once import cached_property
from widemargin.tables.cells.text import listed, name_key, quoted, tidy

if TYPE_CHECKING:  # the LIBSVM commands need only `Places`, and Arrow is slow to import
    import pyarrow as pa


@dataclass(frozen=True)
class Places:
    """Where each row came from, for messages."""

    source: str
    unit: str  # "line", "row", "image" or "text"
    numbers: NDArray[np.int64]  # from 1
    files: tuple[tuple[int, str], ...] = ()  # of a folder: the rows before each, and its name
    is_sample: bool = False
    names: NDArray[np.object_] | None = None  # of each row's file, if it has one of its own

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def are_files(self) -> bool:
        """Whether the rows are images or documents."""
        return self.unit in ("image", "text")

    def check_sizes(self, name: str, values: NDArray[np.float64]) -> None:
        """Refuse numbers whose squares, and the sums of those, would overflow."""
        for row in np.flatnonzero(np.abs(values) > 1e100)[:1].tolist():
            raise self.error(row, name, values[row], "is past the limit of 1e+100")

    def take(self, rows: NDArray[np.intp]) -> "Places":
        names = None if self.names is None else self.names[rows]
        return replace(self, numbers=self.numbers[rows], names=names)

    def at(self, row: int) -> str:
        if self.names is not None:
            return str(self.names[row])
        number = int(self.numbers[row])
        if not self.files:
            return f"{self.unit} {number}"
        before, name = self.files[bisect.bisect_left(self.files, (number, "")) - 1]
        return f"{self.unit} {number - before} of {name}"

    def error(self, row: int, column: str, cell: object, fault: str) -> ValueError:
        where = f"{self.source}, {self.at(row)}, column {quoted(column)}"
        return ValueError(f"{where}: {quoted(str(cell))} {fault}.")


@dataclass(frozen=True)
class Chunk:
    """Some rows. The arrays hold text, unless the source has types of its own."""

    arrays: list["pa.Array"]
    places: Places


@dataclass(frozen=True)
class Grid:
    source: str
    header: list[str] | None  # an unnamed column has ""
    width: int
    chunks: Iterator[Chunk]  # at least one, and none empty
    notes: list[str] = field(default_factory=list)
    is_typed: bool = False  # whether text is text because its author said so
    points_may_group: bool = False  # semicolons come from places that write 1.234 for 1234
    other_names: dict[str, int] = field(default_factory=dict)  # keys, for a header of levels
    row_names: Sequence["pa.Array"] = ()  # a pandas index of words, which is no column

    @cached_property
    def names(self) -> list[str]:
        """The header, in which a column without a name has its number from 1."""
        return [name or str(i + 1) for i, name in enumerate(self.header or [""] * self.width)]

    def is_named(self, column: int) -> bool:
        return bool(self.header and self.header[column])

    @cached_property
    def _by_key(self) -> dict[str, list[int]]:
        columns = defaultdict(list)
        for column, name in enumerate(self.names):
            columns[name_key(name)].append(column)
        return columns

    def find(self, name: str) -> int | None:
        """The column of this name; failing that, of this name in another case or spacing."""
        alike = self._by_key.get(name_key(name), [])
        alike = [column for column in alike if self.is_named(column)] or alike
        found = [column for column in alike if self.names[column] == tidy(name)] or alike
        if len(found) > 1:
            raise ValueError(
                f"{self.source}: columns {found[0] + 1} and {found[1] + 1} are both named "
                f"{quoted(name)}. Rename one."
            )
        return found[0] if found else self.other_names.get(name_key(name))

    def require(self, name: str) -> int:
        if (column := self.find(name)) is not None:
            return column
        if self.header is None:
            hint = (
                f"It seems to have no header, so its columns are numbered from 1 to {self.width}; "
                "--header takes its first row as names"
            )
        else:
            hint = nearest_names(name, self.names)
        raise ValueError(f"{self.source} has no column {quoted(name)}. {hint}.")

    def whole(self) -> Chunk:
        """All the remaining rows as one chunk."""
        import pyarrow as pa

        chunks = list(self.chunks)
        if len(chunks) == 1:
            return chunks[0]
        numbers = np.concatenate([chunk.places.numbers for chunk in chunks])
        places = replace(chunks[0].places, numbers=numbers)
        # Last column first, so that each one's pieces are freed as it is joined.
        arrays = [pa.concat_arrays([c.arrays.pop() for c in chunks]) for _ in range(self.width)]
        return Chunk(arrays[::-1], places)


def nearest_names(name: str, names: Sequence[str]) -> str:
    """A hint for someone who asked for a column that is not among `names`."""
    by_key = {name_key(other): other for other in names}
    if nearest := difflib.get_close_matches(name_key(name), by_key):
        return f"The nearest names are {listed(by_key[key] for key in nearest)}"
    return f"Its columns are {listed(names)}"
