"""Weka's and OpenML's ARFF, dense or sparse, as a grid."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import arff
import numpy as np
import pyarrow as pa

from widemargin.tables.cells.text import WHOLE_NUMBER, quoted, tidy
from widemargin.tables.grids import limits
from widemargin.tables.grids.grid import Chunk, Grid, Places
from widemargin.tables.grids.options import ReadOptions

_ATTRIBUTE = re.compile(r"""(?i)\s*@attribute\s+('.*?'|".*?"|[^\s{]+)\s*(\{.*\}|[a-z]+)""")
# The library has no dates, which are read from their text, and it would cut an "integer" of 1.5.
_TYPES = {"date": "string", "integer": "numeric"}


def is_arff(lines: list[str]) -> bool:
    filled = (line for line in map(str.strip, lines) if line and not line.startswith("%"))
    return re.match(r"(?i)@relation\s", next(filled, "")) is not None


def grid_of_arff(
    name: str, lines: Iterator[str], options: ReadOptions, notes: list[str], *, whole: bool
) -> Grid:
    number, line = 0, ""

    def fed() -> Iterator[str]:
        nonlocal number, line
        for number, line in enumerate(lines, 1):
            if not options.skips(number):
                yield _as_the_library_takes(line)

    def read() -> Iterator[Any]:
        """The attributes, and then each row with its line."""
        try:
            content = arff.load(fed(), return_type=arff.DENSE_GEN)
            yield content["attributes"]
            yield from ((number, *row) for row in content["data"])
        except (arff.ArffException, ValueError, LookupError, TypeError) as error:
            if isinstance(error, ValueError) and str(error).startswith(name):  # from decoding
                raise
            raise ValueError(
                f"{name}, line {number}: {quoted(line.strip())} is not valid ARFF here "
                f"({type(error).__name__}). Mend it, or pass --skip-lines {number}."
            ) from error

    rows = read()
    attributes = next(rows)
    limits.check_width(name, width := len(attributes))

    def chunks() -> Iterator[Chunk]:
        count = 0
        while batch := list(islice(rows, max(limits.CHUNK_CELLS // width, 256))):
            if whole:  # a small sparse file can stand for any number of zeros
                limits.check_cells(name, count := count + len(batch) * width)
            numbers, *columns = zip(*batch, strict=True)
            arrays = [_array(c, kind) for c, (_, kind) in zip(columns, attributes, strict=True)]
            yield Chunk(arrays, Places(name, "line", np.array(numbers, np.int64)))

    rest = chunks()
    if (first := next(rest, None)) is None:
        raise ValueError(f"{name} has no rows.")
    header = [tidy(column) for column, _ in attributes]
    return Grid(name, header, width, chain([first], rest), notes, is_typed=True)


def _as_the_library_takes(line: str) -> str:
    if attribute := _ATTRIBUTE.match(line):
        return f"@attribute {attribute[1]} {_TYPES.get(attribute[2].lower(), attribute[2])}"
    return "@relation table" if line.lstrip().lower().startswith("@relation") else line.strip()


def _array(cells: tuple[Any, ...], kind: str | list[str | None]) -> pa.Array:
    if kind in ("NUMERIC", "REAL"):
        return pa.array(cells, pa.float64())
    texts = pa.array(cells, pa.string())
    if isinstance(kind, list) and all(WHOLE_NUMBER.fullmatch(value or "0") for value in kind):
        return texts.cast(pa.int64()).dictionary_encode()  # codes, and no quantities
    return texts
