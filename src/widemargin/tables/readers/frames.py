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

from widemargin.tables.cells.text import quoted, tidy
from widemargin.tables.grids import limits
from widemargin.tables.grids.grid import Chunk, Grid, Places
from widemargin.tables.grids.layout import Expectation
from widemargin.tables.grids.levels import other_names
from widemargin.tables.grids.nested import Flattener, is_nested

FRAME = "The table"
NOTHING_KNOWN = Expectation()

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
            # Spark's INT96 times would be read as nanoseconds, which wrap round after 2262.
            yield pq.ParquetFile(
                stream, buffer_size=1 << 16, pre_buffer=False, coerce_int96_timestamp_unit="us"
            )
    except (pa.ArrowException, OSError) as error:
        fault = f"is a Parquet file that is damaged or cut short: {tidy(str(error))}"
        raise ValueError(f"{name} {fault}") from error


def batches_of(parquet: pq.ParquetFile, groups: range | None = None) -> Iterator[pa.RecordBatch]:
    for batch in parquet.iter_batches(_chunk_rows(_row_cells(parquet.metadata)), groups):
        batch.validate(full=True)  # reading alone does not check that text is UTF-8
        yield batch


def _row_cells(facts: Any) -> int:
    """A list counts by its items, to judge from the first rows."""
    if not facts.num_row_groups:
        return int(facts.num_columns)
    group = facts.row_group(0)
    cells = sum(group.column(k).num_values for k in range(facts.num_columns))
    return int(max(facts.num_columns, cells // max(group.num_rows, 1)))


def grid_of_parquet(name: str, file: Path | bytes, expected: Expectation, *, whole: bool) -> Grid:
    with open_parquet(name, file) as parquet:
        facts, schema = parquet.metadata, parquet.schema_arrow
    limits.check_width(name, facts.num_columns)
    if whole:
        groups = map(facts.row_group, range(facts.num_row_groups))
        limits.check_size(name, sum(group.total_byte_size for group in groups))
        limits.check_cells(name, facts.num_rows * _row_cells(facts))

    def batches() -> Iterator[pa.RecordBatch]:
        with open_parquet(name, file) as parquet:
            yield from batches_of(parquet)

    if not (facts.num_rows and any(map(is_nested, schema.types))):
        return grid_of_batches(name, schema.names, batches(), facts.num_rows)
    if whole:  # so that every row has a say in the columns
        return grid_of_frame(pa.Table.from_batches(batches()), name=name, expected=expected)
    flattener = Flattener(name, expected.names, later=expected.is_later)
    flat = (_flat(batch, flattener) for batch in batches())
    first = next(flat)
    return grid_of_batches(name, first.schema.names, chain([first], flat), facts.num_rows)


def _flat(rows: pa.RecordBatch | pa.Table, flattener: Flattener) -> Any:
    """Of the same class."""
    if not any(is_nested(kind) or pa.types.is_null(kind) for kind in rows.schema.types):
        return rows
    arrays = map(_joined, rows.columns)
    names, flat = zip(*flattener.flat(zip(rows.schema.names, arrays, strict=True)), strict=True)
    return type(rows).from_arrays(list(flat), names=list(names))


def _joined(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def grid_of_frame(
    frame: Any, before: int = 0, *, name: str = FRAME, expected: Expectation = NOTHING_KNOWN
) -> Grid:
    """`before` counts the earlier rows of a table that this frame is part of."""
    table, has_header = _as_arrow(name, frame)
    limits.check_width(name, table.num_columns)
    if has_header:
        table = _flat(table, Flattener(name, expected.names, later=expected.is_later))
    batches = table.combine_chunks().to_batches(_chunk_rows(table.num_columns))
    names, rows = table.column_names, table.num_rows
    grid = grid_of_batches(name, names, batches, rows, has_header=has_header, before=before)
    pandas = sys.modules.get("pandas")
    return _with_labels(grid, frame) if pandas and isinstance(frame, pandas.DataFrame) else grid


def _with_labels(grid: Grid, frame: Any) -> Grid:
    """With what the two indexes of a pandas frame say besides the columns' names."""
    levels = map(frame.index.get_level_values, range(frame.index.nlevels))
    names = [_joined(_array(level)) for level in levels if level.dtype.kind == "O"]
    grid = replace(grid, row_names=names)
    if frame.columns.nlevels == 1 or grid.width < frame.shape[1]:
        return grid
    columns = [tuple(map(str, column)) for column in frame.columns]
    first = grid.width - len(columns)  # an index of dates comes before them
    return replace(grid, other_names={k: first + i for k, i in other_names(columns).items()})


def is_dask_frame(data: Any) -> bool:
    return hasattr(data, "__dask_graph__") and hasattr(data, "columns")


def grid_of_dask_frame(frame: Any, expected: Expectation) -> Grid:
    """Its partitions are computed and fetched one at a time."""

    def grids() -> Iterator[Grid]:
        before = 0
        for partition in frame.to_delayed():
            if len(rows := partition.compute()):
                yield grid_of_frame(rows, before, expected=expected)
                before += len(rows)

    rest = grids()
    if (first := next(rest, None)) is None:
        raise ValueError(f"{FRAME} has no rows.")
    chunks = (chunk for grid in chain([first], rest) for chunk in grid.chunks)
    return replace(first, chunks=chunks, row_names=())


def _as_arrow(source: str, frame: Any) -> tuple[pa.Table, bool]:
    """The frame, and whether its columns have names."""
    pandas = sys.modules.get("pandas")  # a user who has such a frame has imported it
    columns: Iterable[tuple[Any, Any]]
    if hasattr(frame, "to_frame") and hasattr(frame, "dtype"):  # a Series
        is_named = getattr(frame, "name", None) not in (None, "")
        table, _ = _as_arrow(source, frame.to_frame() if is_named else frame.to_frame(name="value"))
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
    elif isinstance(frame, list | tuple) and all(map(_is_row, frame[:1])):
        columns = columns_of_rows(source, frame).items()
    elif isinstance(frame, np.ndarray) and frame.ndim == 2:
        arrays = list(map(_array, frame.T))
        return pa.table(arrays, names=[""] * len(arrays)), False
    elif hasattr(frame, "__arrow_c_stream__") and not hasattr(frame, "dtype"):
        return pa.table(frame), True
    else:
        raise TypeError(
            "Expected a file's path, a pandas, Polars or Arrow frame, or a list of dicts, "
            f"not a {type(frame).__name__}{' of other things' * isinstance(frame, list)}."
        )
    names, arrays = [str(name) for name, _ in columns], [_array(cells) for _, cells in columns]
    if len(set(map(len, arrays))) > 1:
        raise ValueError(f"{source} has columns of different lengths.")
    return pa.table(arrays, names=names), True


def _is_row(value: Any) -> bool:
    """A dict, a named tuple, or what a database gives in their place."""
    return hasattr(value, "keys") or hasattr(value, "_asdict")


def columns_of_rows(source: str, rows: Iterable[Any]) -> dict[Any, list[Any]]:
    """A row has a gap for each name that it lacks."""
    columns: dict[Any, list[Any]] = {}
    count = 0
    for count, row in enumerate(rows, 1):
        if not _is_row(row):
            raise ValueError(f"{source}, row {count}: {quoted(str(row))} has no named cells.")
        for name, cell in (row._asdict() if hasattr(row, "_asdict") else dict(row)).items():
            if name not in columns:
                limits.check_width(source, len(columns) + 1)
                limits.check_cells(source, count * (len(columns) + 1))
                columns[name] = []
            cells = columns[name]
            cells += [None] * (count - 1 - len(cells))
            cells.append(cell)
    if not count:
        raise ValueError(f"{source} has no rows.")
    limits.check_cells(source, count * len(columns))
    return {name: cells + [None] * (count - len(cells)) for name, cells in columns.items()}


def _is_one_cell(value: Any) -> bool:
    """A dict of these is a single row."""
    return isinstance(value, str | bytes) or not isinstance(value, Iterable)


def _array(cells: Any) -> pa.Array:
    if str(getattr(cells, "dtype", "")).startswith("period"):  # Arrow would give only its ordinal
        cells = cells.array.to_timestamp()
    if isinstance(cells, np.ndarray) and cells.ndim == 2:
        cells = list(cells)
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # of mixed types, such as numbers and "?"
        cells = list(cells)
    if cells and all(cell is None or isinstance(cell, Mapping) for cell in cells):
        fields = columns_of_rows(FRAME, (cell or {} for cell in cells))
        return pa.StructArray.from_arrays(
            list(map(_array, fields.values())), list(map(str, fields))
        )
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
