"""The records of a text file or a sheet as a grid, without the rows that hold no data."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from widemargin.base.warning import warn
from widemargin.tables.cells.text import counted, quoted, tidy
from widemargin.tables.grids import limits
from widemargin.tables.grids.blanks import BlankRows
from widemargin.tables.grids.comments import Comments, has_mark
from widemargin.tables.grids.grid import Chunk, Grid, Places
from widemargin.tables.grids.layout import (
    Expectation,
    Layout,
    Record,
    find_layout,
    is_value,
    names_in,
)
from widemargin.tables.grids.levels import other_names

_ROWS_SAMPLED = 300
_FEWEST_ROWS = 256  # in a chunk of a wide table, since each column has a fixed cost


def grid_of_records(
    name: str,
    unit: str,
    records: Iterator[Record],
    expected: Expectation,
    notes: list[str],
) -> Grid:
    blanks = BlankRows(name, unit, notes)
    records = blanks.set_aside(records)
    seen = _sample(name, records)
    comments = Comments(unit, seen, notes)
    sample = comments.start(seen, may_name=expected.header is not False)
    layout = find_layout(name, unit, sample, expected)
    if layout.title_rows:
        title = quoted(tidy(" ".join(sample[0][1])))
        notes.append(f"Skipped {counted(layout.title_rows, unit)} above the table: {title}.")
    if layout.header is None:
        notes.append("There is no header, so columns are numbered from 1; --header changes that.")
    rows: Iterator[Record] = chain(sample[layout.first_row :], comments.leave_out(records))
    header_cells = sample[layout.title_rows][1] if layout.header else None
    rows = _aligned(name, unit, _data_rows(name, unit, rows, header_cells), layout)
    # In a sheet, pandas leaves a row empty below a header of several levels.
    first = sample[layout.first_row][0]
    above = first if layout.levels else max((line for line, _ in seen if line < first), default=0)
    rows = blanks.settle(rows, layout, above, every_row=expected.every_row)
    chunks = _chunks(name, unit, rows, layout.width)
    names = other_names(layout.levels)
    return Grid(name, layout.header, layout.width, chunks, notes, other_names=names)


def _sample(name: str, records: Iterator[Record]) -> list[Record]:
    """The first records. Those that may be comments count for little, as there can be pages."""
    sample, rows, cells = [], 0.0, 0
    for record in records:
        limits.check_width(name, len(record[1]))
        sample.append(record)
        rows, cells = rows + (0.02 if has_mark(record[1]) else 1), cells + len(record[1])
        if rows >= _ROWS_SAMPLED or cells > limits.CHUNK_CELLS:
            break
    return sample


def _data_rows(
    name: str, unit: str, records: Iterator[Record], header: list[str] | None
) -> Iterator[Record]:
    """Leaves out, aloud, the header where it comes again, and a title above that."""
    held: Record | None = None  # a row is judged once the next is known
    names = names_in(header) if header else None
    repeats, first_repeat = 0, 0
    for record in records:
        line, cells = record
        if header and cells[0] == header[0] and names_in(cells) == names:
            repeats, first_repeat = repeats + 1, first_repeat or line
            if held and len(header) > 2 and _is_title(held[1]):
                warn(f"{name}, {unit} {held[0]}: left out the title {quoted(held[1][0])}.")
                held = None
            continue
        if held:
            yield held
        held = record
    if repeats:
        more = f", and {counted(repeats - 1, 'more time')}" if repeats > 1 else ""
        warn(f"{name}, {unit} {first_repeat}: the header comes again{more}; the parts are joined.")
    if held and held[1][0].strip() != "```":  # pasted from a page, with the fence around it
        yield held


def _is_title(cells: list[str]) -> bool:
    return not (is_value(cells[0]) or any(map(str.strip, cells[1:])))


def _aligned(name: str, unit: str, records: Iterator[Record], layout: Layout) -> Iterator[Record]:
    """Only empty cells may be added or lost, as a trailing delimiter does."""
    width, needed = layout.width, layout.needed
    for record in records:
        line, cells = record
        if len(cells) != width:
            if len(cells) < needed or any(map(str.strip, cells[width:])):
                raise ValueError(
                    f"{name}, {unit} {line}: expected {counted(needed, 'value')}, as in the first "
                    f"row, but found {len(cells)}. Mend it, or pass --skip-lines {line}; if many "
                    "rows are like it, check --delimiter."
                )
            cells[:] = cells[:width] + [""] * (width - len(cells))
        yield record


def _chunks(name: str, unit: str, records: Iterator[Record], width: int) -> Iterator[Chunk]:
    most_rows = max(limits.CHUNK_CELLS // width, _FEWEST_ROWS)
    is_first = True
    while True:
        cells: list[str] = []
        lines: list[int] = []
        characters = 0
        for line, row in islice(records, most_rows):
            cells += row
            lines.append(line)
            characters += len("".join(row))
            if characters > limits.CHUNK_CHARACTERS:
                break
        if not lines and is_first:
            raise ValueError(f"{name} has no rows of data.")
        if not lines:
            return
        is_first = False
        yield Chunk(_columns_of(cells, width), Places(name, unit, np.array(lines, np.int64)))


def _columns_of(cells: list[str], width: int) -> list[pa.Array]:
    by_row = pa.array(cells, pa.string())
    return [by_row.take(np.arange(column, len(cells), width)) for column in range(width)]
