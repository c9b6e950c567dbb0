"""The records of a text file or a sheet as a grid, without the rows that hold no data."""

import re
import warnings
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from widemargin.tables import limits
from widemargin.tables.blanks import BlankRows
from widemargin.tables.cells import counted, is_missing, quoted, tidy
from widemargin.tables.grid import Chunk, Grid, Places
from widemargin.tables.layout import (
    Expectation,
    Layout,
    Record,
    find_layout,
    holds_values,
    is_value,
    names_in,
)

_ROWS_SAMPLED = 300
_FEWEST_ROWS = 256  # in a chunk of a wide table, since each column has a fixed cost
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum|summe|gesamt):?\s*", re.IGNORECASE)


def grid_of_records(
    name: str,
    unit: str,
    records: Iterator[Record],
    expected: Expectation,
    notes: list[str],
) -> Grid:
    blanks = BlankRows(name, unit, notes)
    records = blanks.set_aside(records)
    sample, cells_seen = [], 0
    for record in islice(records, _ROWS_SAMPLED):
        limits.check_width(name, len(record[1]))
        sample.append(record)
        cells_seen += len(record[1])
        if cells_seen > limits.CHUNK_CELLS:
            break
    layout = find_layout(name, unit, sample, expected)
    if layout.title_rows:
        title = quoted(tidy(" ".join(sample[0][1])))
        notes.append(f"Skipped {counted(layout.title_rows, unit)} above the table: {title}.")
    if layout.header is None:
        notes.append("There is no header, so columns are numbered from 1; --header changes that.")
    rows: Iterator[Record] = chain(sample[layout.first_row :], records)
    header_cells = sample[layout.title_rows][1] if layout.header else None
    others = [cells for _, cells in sample[layout.first_row :]] if expected.every_row else None
    rows = _aligned(name, unit, _data_rows(name, unit, rows, header_cells, others), layout)
    above = sample[layout.first_row - 1][0] if layout.first_row else 0
    rows = blanks.settle(rows, layout, above, every_row=expected.every_row)
    chunks = _chunks(name, unit, rows, layout.width)
    return Grid(name, layout.header, layout.width, chunks, notes)


def _data_rows(
    name: str,
    unit: str,
    records: Iterator[Record],
    header: list[str] | None,
    others: list[list[str]] | None,
) -> Iterator[Record]:
    """Leaves out, aloud, the header where it comes again, a title above that, and a last total.

    Given some `others` of the rows, a last total is kept if its label is in a column of words.
    """
    held: Record | None = None  # a row is judged once the next is known
    names = names_in(header) if header else None
    repeats, first_repeat, totals = 0, 0, 0
    for record in records:
        line, cells = record
        if header and cells[0] == header[0] and names_in(cells) == names:
            repeats, first_repeat = repeats + 1, first_repeat or line
            if held and len(header) > 2 and _is_title(held[1]):
                _warn(f"{name}, {unit} {held[0]}: left out the title {quoted(held[1][0])}.")
                held = None
            continue
        if held:
            totals += len(held[1][0]) < 14 and _TOTAL.fullmatch(held[1][0]) is not None
            yield held
        held = record
    if repeats:
        more = f", and {counted(repeats - 1, 'more time')}" if repeats > 1 else ""
        _warn(f"{name}, {unit} {first_repeat}: the header comes again{more}; the parts are joined.")
    if held is None:
        return
    label, *figures = [cell for cell in held[1] if cell.strip()]
    if not totals and _TOTAL.fullmatch(label) and figures and all(map(_is_figure, figures)):
        where = f"{name}, {unit} {held[0]}"
        if others is None or holds_values(others, held[1].index(label)):
            _warn(f"{where}: left out the last row, which is a {quoted(label)} row.")
        else:
            _warn(f"{where}: kept the last row, though it may be a {quoted(label)} of the others.")
            yield held
    elif label.strip() != "```":  # pasted from a page, with the fence around it
        yield held


def _is_title(cells: list[str]) -> bool:
    return not (is_value(cells[0]) or any(map(str.strip, cells[1:])))


def _is_figure(cell: str) -> bool:
    return is_value(cell) or is_missing(cell)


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


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=3)
