"""Opens whatever the user gave, by what it holds and not by its name."""

import os
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

from widemargin.tables import excel, frames, limits
from widemargin.tables.cells import quoted
from widemargin.tables.delimited import read_records
from widemargin.tables.folders import open_folder
from widemargin.tables.grid import Grid
from widemargin.tables.layout import Expectation
from widemargin.tables.libsvm_text import LibsvmFile, is_libsvm
from widemargin.tables.options import ReadOptions
from widemargin.tables.records import grid_of_records
from widemargin.tables.streams import STANDARD_INPUT, read_blocks, read_lines

Data: TypeAlias = Any  # a path, "-" for standard input, a frame, a dict of columns or a 2-D array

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
    if frames.is_dask_frame(data):
        return frames.grid_of_frame(data.compute()) if whole else frames.grid_of_dask_frame(data)
    if not isinstance(data, str | os.PathLike):
        return frames.grid_of_frame(data)
    path = Path(data)
    is_input = str(path) == STANDARD_INPUT
    name = "Standard input" if is_input else str(path)
    if is_folder(data):
        folder = open_folder(path)
        if whole:
            limits.check_size(name, int(len(folder) * folder.text_bytes))
            limits.check_cells(name, len(folder) * len(folder.types))
        return folder.grid()
    if not is_input and frames.is_parquet_file(path):
        return frames.grid_of_parquet(name, path, whole=whole)
    blocks = read_blocks(path, name, whole=whole)
    first = next(blocks, b"")
    blocks = chain([first], blocks)
    if frames.is_parquet(first) or first.startswith((excel.ZIP_MARK, excel.OLD_EXCEL_MARK)):
        content = bytearray()  # both formats keep their index at the end
        for block in blocks:
            content += block
            limits.check_size(name, len(content))
        if frames.is_parquet(first):
            return frames.grid_of_parquet(name, bytes(content), whole=whole)
        sheet, records = excel.read_sheet(name, bytes(content), options)
        return grid_of_records(name, "row", records, expected, [f"Read the sheet {quoted(sheet)}."])

    notes: list[str] = []
    lines = read_lines(name, blocks, options.encoding, notes)
    head, size = [], 0
    for line in lines:
        head.append(line)
        if (size := size + len(line)) > _HEAD_CHARACTERS:
            break
    if not head:
        raise ValueError(f"{name} is empty.")
    if options.delimiter is None and is_libsvm(head):
        return LibsvmFile(name, chain(head, lines), options)
    records, delimiter = read_records(name, head, lines, options, expected)
    grid = grid_of_records(name, "line", records, expected, notes)
    return replace(grid, points_may_group=delimiter == ";")
