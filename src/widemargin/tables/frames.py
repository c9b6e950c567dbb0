"""Parquet files, and pandas, Polars and Arrow frames, as a grid."""

import contextlib
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from widemargin.tables import limits
from widemargin.tables.cells import tidy
from widemargin.tables.grid import Chunk, Grid, Places

FRAME = "The table"

_PARQUET_MARK = b"PAR1"
_ROW_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_PANDAS_UNNAMED = re.compile(r"Unnamed: \d+")


def is_parquet(start: bytes) -> bool:
    # A column's name could start with the same letters, but not go on with a control character.
    return start.startswith(_PARQUET_MARK) and start[4:5] < b"\x20" and start[4:5] not in b"\t\r\n"


def is_parquet_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return is_parquet(stream.read(8))


def is_row_index(name: str) -> bool:
    """Whether pandas or Dask wrote this column for its own use."""
    return _ROW_INDEX.fullmatch(name) is not None


@contextlib.contextmanager
def open_parquet(name: str, file: Path | bytes) -> Iterator[pq.ParquetFile]:
    try:
        # Given a path, Arrow would take one that looks like a URL as a place on the network.
        with pa.BufferReader(file) if isinstance(file, bytes) else pa.OSFile(str(file)) as stream:
            yield pq.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)
    except (pa.ArrowException, OSError) as error:
        raise _damaged(name, error) from error


def batches_of(parquet: pq.ParquetFile, groups: range | None = None) -> Iterator[pa.RecordBatch]:
    for batch in parquet.iter_batches(_chunk_rows(parquet.metadata.num_columns), groups):
        batch.validate(full=True)  # reading alone does not check that text is UTF-8
        yield batch


def grid_of_parquet(name: str, file: Path | bytes, *, whole: bool) -> Grid:
    with open_parquet(name, file) as parquet:
        facts, names = parquet.metadata, parquet.schema_arrow.names
    limits.check_width(name, facts.num_columns)
    if whole:
        groups = map(facts.row_group, range(facts.num_row_groups))
        limits.check_size(name, sum(group.total_byte_size for group in groups))
        limits.check_cells(name, facts.num_rows * facts.num_columns)

    def batches() -> Iterator[pa.RecordBatch]:
        with open_parquet(name, file) as parquet:
            yield from batches_of(parquet)

    return grid_of_batches(name, names, batches(), facts.num_rows)


def grid_of_frame(frame: Any, before: int = 0) -> Grid:
    """`before` counts the earlier rows of a table that this frame is part of."""
    table, has_header = _as_arrow(frame)
    limits.check_width(FRAME, table.num_columns)
    batches = table.combine_chunks().to_batches(_chunk_rows(table.num_columns))
    names, rows = table.column_names, table.num_rows
    return grid_of_batches(FRAME, names, batches, rows, has_header=has_header, before=before)


def is_dask_frame(data: Any) -> bool:
    return hasattr(data, "__dask_graph__") and hasattr(data, "columns")


def grid_of_dask_frame(frame: Any) -> Grid:
    """Its partitions are computed and fetched one at a time."""

    def grids() -> Iterator[Grid]:
        before = 0
        for partition in frame.to_delayed():
            if len(rows := partition.compute()):
                yield grid_of_frame(rows, before)
                before += len(rows)

    rest = grids()
    if (first := next(rest, None)) is None:
        raise ValueError(f"{FRAME} has no rows.")
    return replace(first, chunks=(chunk for grid in chain([first], rest) for chunk in grid.chunks))


def _as_arrow(frame: Any) -> tuple[pa.Table, bool]:
    """The frame, and whether its columns have names."""
    pandas = sys.modules.get("pandas")  # a user who has such a frame has imported it
    columns: Iterable[tuple[Any, Any]]
    if hasattr(frame, "to_frame") and hasattr(frame, "dtype"):  # a Series
        is_named = getattr(frame, "name", None) not in (None, "")
        table, _ = _as_arrow(frame.to_frame() if is_named else frame.to_frame(name="value"))
        if is_named or table.num_columns > 1:
            return table, True
        return table.rename_columns([""]), False
    if pandas and isinstance(frame, pandas.DataFrame):
        columns = list(frame.items())
        if isinstance(frame.index, pandas.DatetimeIndex | pandas.PeriodIndex):  # not row names
            label = frame.index.name or "index"
            columns = columns if label in frame.columns else [(label, frame.index), *columns]
    elif isinstance(frame, Mapping):
        columns = [
            (name, [cells] if _is_one_cell(cells) else cells) for name, cells in frame.items()
        ]
    elif isinstance(frame, np.ndarray) and frame.ndim == 2:
        arrays = list(map(_array, frame.T))
        return pa.table(arrays, names=[""] * len(arrays)), False
    elif hasattr(frame, "__arrow_c_stream__") and not hasattr(frame, "dtype"):
        return pa.table(frame), True
    else:
        raise TypeError(
            "Expected a file's path or a pandas, Polars or Arrow frame, "
            f"not a {type(frame).__name__}."
        )
    names, arrays = [str(name) for name, _ in columns], [_array(cells) for _, cells in columns]
    if len(set(map(len, arrays))) > 1:
        raise ValueError(f"{FRAME} has columns of different lengths.")
    return pa.table(arrays, names=names), True


def _is_one_cell(value: Any) -> bool:
    """A dict of these is a single row."""
    return isinstance(value, str | bytes) or not isinstance(value, Iterable)


def _array(cells: Any) -> pa.Array:
    if str(getattr(cells, "dtype", "")).startswith("period"):  # Arrow would give only its ordinal
        cells = cells.array.to_timestamp()
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # of mixed types, such as numbers and "?"
        return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())


def grid_of_batches(
    name: str,
    names: list[str],
    batches: Iterable[pa.RecordBatch],
    rows: int,
    *,
    has_header: bool = True,
    before: int = 0,
    files: tuple[tuple[int, str], ...] = (),
) -> Grid:
    kept = [i for i, column in enumerate(names) if not is_row_index(column)]
    names = [names[i] for i in kept]
    if not (rows and names):
        raise ValueError(f"{name} has no {'rows' if names else 'columns'}.")

    def chunks() -> Iterator[Chunk]:
        first = before + 1
        for batch in filter(len, batches):
            numbers = np.arange(first, first := first + len(batch))
            yield Chunk(batch.select(kept).columns, Places(name, "row", numbers, files))

    header = ["" if _PANDAS_UNNAMED.fullmatch(column) else tidy(column) for column in names]
    return Grid(name, header if has_header else None, len(names), chunks(), is_typed=True)


def _chunk_rows(columns: int) -> int:
    return min(max(limits.CHUNK_CELLS // max(columns, 1), 256), 32_768)


def _damaged(name: str, error: Exception) -> ValueError:
    return ValueError(f"{name} is a Parquet file that is damaged or cut short: {tidy(str(error))}")
