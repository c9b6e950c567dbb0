"""Parquet files, and pandas, Polars and Arrow frames, as a grid."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from widemargin.tables import limits
from widemargin.tables.cells import tidy
from widemargin.tables.grid import Chunk, Grid, Places

PARQUET_MARK = b"PAR1"
_FRAME = "The table"
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_PANDAS_UNNAMED = re.compile(r"Unnamed: \d+")


def grid_of_parquet(name: str, file: Path | bytes, *, whole: bool) -> Grid:
    try:
        # Given a path, Arrow would take one that looks like a URL as a place on the network.
        stream = pa.BufferReader(file) if isinstance(file, bytes) else pa.OSFile(str(file))
        parquet = pq.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)
    except (pa.ArrowException, OSError) as error:
        raise _damaged(name, error) from error
    facts = parquet.metadata
    limits.check_width(name, facts.num_columns)
    if whole:
        groups = map(facts.row_group, range(facts.num_row_groups))
        limits.check_size(name, sum(group.total_byte_size for group in groups))
        if facts.num_rows * facts.num_columns > limits.LIMITS.whole_cells:
            raise ValueError(
                f"{name} holds more than the limit of {limits.LIMITS.whole_cells:,} cells."
            )

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            with stream:
                for batch in parquet.iter_batches(_chunk_rows(facts.num_columns)):
                    batch.validate(full=True)  # reading alone does not check that text is UTF-8
                    yield batch
        except (pa.ArrowException, OSError) as error:
            raise _damaged(name, error) from error

    return _grid(name, parquet.schema_arrow.names, batches(), facts.num_rows)


def grid_of_frame(frame: Any) -> Grid:
    table, has_header = _as_arrow(frame)
    limits.check_width(_FRAME, table.num_columns)
    batches = table.combine_chunks().to_batches(_chunk_rows(table.num_columns))
    return _grid(_FRAME, table.column_names, batches, table.num_rows, has_header=has_header)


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
        raise ValueError(f"{_FRAME} has columns of different lengths.")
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


def _grid(
    name: str,
    names: list[str],
    batches: Iterable[pa.RecordBatch],
    rows: int,
    *,
    has_header: bool = True,
) -> Grid:
    kept = [i for i, column in enumerate(names) if not _PANDAS_INDEX.fullmatch(column)]
    names = [names[i] for i in kept]
    if not (rows and names):
        raise ValueError(f"{name} has no {'rows' if names else 'columns'}.")

    def chunks() -> Iterator[Chunk]:
        first = 1
        for batch in filter(len, batches):
            numbers = np.arange(first, first := first + len(batch))
            yield Chunk(batch.select(kept).columns, Places(name, "row", numbers))

    header = ["" if _PANDAS_UNNAMED.fullmatch(column) else tidy(column) for column in names]
    return Grid(name, header if has_header else None, len(names), chunks(), is_typed=True)


def _chunk_rows(columns: int) -> int:
    return min(max(limits.CHUNK_CELLS // max(columns, 1), 256), 32_768)


def _damaged(name: str, error: Exception) -> ValueError:
    return ValueError(f"{name} is a Parquet file that is damaged or cut short: {tidy(str(error))}")
