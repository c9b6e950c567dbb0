"""Opens whatever the user gave, by what it holds and not by its name."""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

from widemargin.tables.cells.text import quoted, visible
from widemargin.tables.grids import limits
from widemargin.tables.grids.grid import Grid
from widemargin.tables.grids.layout import Expectation
from widemargin.tables.grids.options import ReadOptions
from widemargin.tables.grids.records import grid_of_records
from widemargin.tables.grids.totals import without_totals
from widemargin.tables.readers import archives, excel, frames
from widemargin.tables.readers.arff_text import grid_of_arff, is_arff
from widemargin.tables.readers.delimited import read_records
from widemargin.tables.readers.folders import open_folder
from widemargin.tables.readers.json_text import grid_of_json, is_json
from widemargin.tables.readers.libsvm_text import LibsvmFile, is_libsvm
from widemargin.tables.readers.streams import (
    STANDARD_INPUT,
    read_blocks,
    read_lines,
    read_text,
    within_limit,
)

Data: TypeAlias = Any  # a path, "-" for standard input, a frame, columns, rows or a 2-D array

_HEAD_CHARACTERS = 1 << 20


def is_folder(data: Data) -> bool:
    is_path = isinstance(data, str | os.PathLike) and str(data) not in ("", STANDARD_INPUT)
    return is_path and Path(data).is_dir()


def open_source(
    data: Data, options: ReadOptions, expected: Expectation, *, whole: bool
) -> Grid | LibsvmFile:
    """`whole` says that every row will be held at once, so that the size limits apply."""
    if isinstance(data, Grid):
        return data
    source = _opened(data, options, expected, whole)
    if isinstance(source, LibsvmFile):
        return source
    return without_totals(source, whole=whole, every_row=expected.every_row)


def _opened(
    data: Data, options: ReadOptions, expected: Expectation, whole: bool
) -> Grid | LibsvmFile:
    if frames.is_dask_frame(data):
        if not whole:
            return frames.grid_of_dask_frame(data, expected)
        data = data.compute()
    if not isinstance(data, str | os.PathLike):
        return frames.grid_of_frame(data, expected=expected)
    path = Path(data)
    is_input = str(path) == STANDARD_INPUT
    name = "Standard input" if is_input else str(path)
    if is_folder(data):
        folder = open_folder(path, expected)
        if whole:
            limits.check_size(name, int(len(folder) * folder.text_bytes))
            limits.check_cells(name, len(folder) * len(folder.types))
        return folder.grid()
    if not is_input and frames.is_parquet_file(path):
        return frames.grid_of_parquet(name, path, expected, whole=whole)
    return _of_blocks(name, read_blocks(path, name, whole=whole), options, expected, whole)


def _of_blocks(
    name: str,
    blocks: Iterator[bytes],
    options: ReadOptions,
    expected: Expectation,
    whole: bool,
    *,
    in_archive: bool = False,
) -> Grid | LibsvmFile:
    first = next(blocks, b"")
    blocks = chain([first], blocks)
    marks = archives.ZIP_MARK, excel.OLD_EXCEL_MARK
    is_packed = first.startswith(marks) or archives.is_tar(first)
    if not (is_packed or frames.is_parquet(first)):
        return _of_text(name, first, blocks, options, expected, whole)
    content = b"".join(within_limit(blocks, name))  # such formats keep their index at the end
    if not is_packed:
        return frames.grid_of_parquet(name, content, expected, whole=whole)
    if (members := archives.members_of(name, content)) is None:
        sheet, records = excel.read_sheet(name, content, options)
        return grid_of_records(name, "row", records, expected, [f"Read the sheet {quoted(sheet)}."])
    if in_archive:
        raise ValueError(f"{name} is an archive within an archive. Unpack it first.")
    member, is_named = archives.choose(name, members, options.sheet)
    name = f"{name} ({visible(member)})"
    blocks = archives.blocks_of_member(name, members[member])
    blocks = within_limit(blocks, name) if whole else blocks
    options = replace(options, sheet=None) if is_named else options
    return _of_blocks(name, blocks, options, expected, whole, in_archive=True)


def _of_text(
    name: str,
    start: bytes,
    blocks: Iterator[bytes],
    options: ReadOptions,
    expected: Expectation,
    whole: bool,
) -> Grid | LibsvmFile:
    notes: list[str] = []
    if options.delimiter is None and is_json(start):
        text = read_text(name, blocks, options.encoding, notes)
        return grid_of_json(name, text, options, expected, notes)
    lines = read_lines(name, blocks, options.encoding, notes)
    head, size = [], 0
    for line in lines:
        head.append(line)
        if (size := size + len(line)) > _HEAD_CHARACTERS:
            break
    if not head:
        raise ValueError(f"{name} is empty.")
    if is_arff(head):
        return grid_of_arff(name, chain(head, lines), options, notes, whole=whole)
    if options.delimiter is None and is_libsvm(head):
        return LibsvmFile(name, chain(head, lines), options)
    records, delimiter = read_records(name, head, lines, options, expected)
    grid = grid_of_records(name, "line", records, expected, notes)
    return replace(grid, points_may_group=delimiter == ";")
