"""A sheet of a workbook as records."""

import datetime as dt
import io
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from widemargin.tables.cells.text import listed, name_key, quoted
from widemargin.tables.grids import limits
from widemargin.tables.grids.layout import Record
from widemargin.tables.grids.options import ReadOptions
from widemargin.tables.readers.archives import ZIP_MARK, is_about_the_data

OLD_EXCEL_MARK = b"\xd0\xcf\x11\xe0"
_CORNER = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,9})"')
_FILLED_CELL = re.compile(
    rb'<(?:\w+:)?c\s[^<>]*?\br="([A-Z]{1,3})(\d{1,9})"[^<>]*+(?<!/)>(?!\s*</)'
)


def read_sheet(name: str, content: bytes, options: ReadOptions) -> tuple[str, Iterator[Record]]:
    """The chosen sheet's name, and its rows that the user did not skip."""
    try:
        if content.startswith(ZIP_MARK):
            _check_sizes(name, content)
        sheet = _choose(name, CalamineWorkbook.from_filelike(io.BytesIO(content)), options.sheet)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(
            f"{name} cannot be read as a workbook: it is damaged, cut short, locked by a password "
            f"or another kind of file ({error})."
        ) from error
    return sheet.name, _records(sheet, options)


def _check_sizes(name: str, content: bytes) -> None:
    """The library unpacks a sheet whole, and holds every cell between its corners."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        limits.check_size(name, sum(member.file_size for member in archive.infolist()))
        for member in archive.namelist():
            if not member.startswith("xl/worksheets/"):
                continue
            try:
                with archive.open(member) as stream:
                    corner = _CORNER.search(stream.read(4096))
            except ValueError as error:  # as for an offset that lies outside the file
                raise zipfile.BadZipFile(error) from error
            if corner is None or _cells_to(corner[1], int(corner[2])) <= limits.LIMITS.sheet_cells:
                continue
            # That corner counts cells that have only a style, which the library passes over.
            column, row = b"A", 1
            for cell in _FILLED_CELL.finditer(archive.read(member)):
                column = max(column, cell[1], key=lambda letters: (len(letters), letters))
                row = max(row, int(cell[2]))
            if _cells_to(column, row) > limits.LIMITS.sheet_cells:
                raise ValueError(
                    f"{name} has a sheet that reaches cell {column.decode()}{row}, "
                    f"past the limit of {limits.LIMITS.sheet_cells:,} cells. Delete the unused "
                    "rows and columns, or save the table as CSV."
                )


def _cells_to(column: bytes, row: int) -> int:
    return row * sum((letter - 64) * int(26**i) for i, letter in enumerate(column[::-1]))


def _choose(name: str, book: CalamineWorkbook, wanted: str | int | None) -> CalamineSheet:
    def load(sheet: str) -> CalamineSheet:
        try:
            return book.get_sheet_by_name(sheet, load_merged_cells=True)
        except MergedCellsNotSupported:
            return book.get_sheet_by_name(sheet, load_merged_cells=False)

    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if wanted is not None:
        keys = {str(number): sheet for number, sheet in enumerate(names, 1)}
        if isinstance(wanted, str):
            keys |= {name_key(sheet): sheet for sheet in names} | {sheet: sheet for sheet in names}
        if (found := keys.get(str(wanted)) or keys.get(name_key(str(wanted)))) is None:
            raise ValueError(f"{name} has no sheet {quoted(str(wanted))}, only {listed(names)}.")
        return load(found)
    visible = (sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible)
    filled = [sheet for sheet in map(load, visible) if sheet.height]
    # A cover sheet or a page of remarks is no table.
    tables = [sheet for sheet in filled if min(sheet.height, sheet.width) > 1] or filled
    tables = [sheet for sheet in tables if not is_about_the_data(sheet.name)] or tables
    if not tables:
        raise ValueError(f"{name} has no rows.")
    if len(tables) > 1:
        found = listed(sheet.name for sheet in tables)
        raise ValueError(f"{name} has tables on the sheets {found}. Choose one with --sheet.")
    return tables[0]


def _records(sheet: CalamineSheet, options: ReadOptions) -> Iterator[Record]:
    if not sheet.height:
        return
    merged, above = _merged_downwards(sheet), dict[int, tuple[int, str]]()
    # The iterator starts at the sheet's first row, even if that is empty.
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = [_text(value, options.decimal or ".") for value in row]
        above = {column: held for column, held in above.items() if held[0] >= number}
        for column, (_, text) in above.items() if any(cells) else ():
            cells[column] = text
        for column, last in merged.get(number, ()):
            above[column] = last, cells[column]
        if not options.skips(number):
            yield number, cells


def _merged_downwards(sheet: CalamineSheet) -> dict[int, list[tuple[int, int]]]:
    """For a row's number, the column and last row of each cell that spans the rows below.

    A row that also has a cell merged sideways is a title, or the top of a header.
    """
    ranges, left = sheet.merged_cell_ranges or [], (sheet.start or (0, 0))[1]
    headings = {top for (top, first), (_, last) in ranges if last > first}
    found = defaultdict(list)
    for (top, column), (bottom, _) in ranges:
        if top not in headings and 0 <= column - left < sheet.width:
            found[top + 1].append((column - left, bottom + 1))
    return found


def _text(value: object, decimal: str) -> str:
    """As CSV would hold it, since one column of a sheet can mix numbers, dates and text."""
    if isinstance(value, dt.timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal)
    return str(value)
