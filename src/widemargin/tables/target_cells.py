"""A target column's cells as answers, in the type and spelling that they were given."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.tables.cells.arrays import as_text
from widemargin.tables.cells.text import LABEL_GAPS, tidy
from widemargin.tables.grids.grid import Chunk, Grid, Places
from widemargin.tables.parsing.columns import Column, ColumnType
from widemargin.tables.parsing.parser import Parser, as_digits
from widemargin.tables.parsing.schema import LABEL_DTYPES
from widemargin.tables.targets import Target


def target_of(
    grid: Grid, parser: Parser, column: Column, cells: pa.Array, places: Places
) -> Target:
    """`column` is the `cells` as they were parsed."""
    codes = () if column.kind == "number" else column.type.gap_codes  # or they are gaps already
    words = parser.words(replace(column.type, kind="category", gap_codes=codes), cells, LABEL_GAPS)
    if column.kind == "number":
        words.values[column.gaps] = -1
    target = Target(words, column.values if column.kind == "number" else None, places)
    if pa.types.is_boolean(_value_type(cells)):
        return replace(target, label_type=bool)
    if grid.is_typed and "string" in str(cells.type):
        return replace(target, label_type=str, given=_spellings(cells))
    return target


def _value_type(cells: pa.Array) -> pa.DataType:
    return cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type


def label_dtype(cells: pa.Array) -> str | None:
    """NumPy's name for the type of numbers or times that a typed source gave its target."""
    kind = _value_type(cells)
    if pa.types.is_timestamp(kind) and kind.tz is None:
        return f"datetime64[{kind.unit}]"
    name = {"halffloat": "float16", "float": "float32", "double": "float64"}.get(
        str(kind), str(kind)
    )
    return name if name in LABEL_DTYPES else None


def _spellings(cells: pa.Array) -> dict[str, list[str]]:
    """For each tidied text, the ways in which it was given, from the commonest."""
    texts = as_text(cells, trim=False).drop_null()
    spellings = defaultdict(list)
    for entry in sorted(pc.value_counts(texts).to_pylist(), key=lambda entry: -entry["counts"]):
        spellings[tidy(entry["values"])].append(entry["values"])
    return dict(spellings)


def later_target(
    grid: Grid, parser: Parser, chunk: Chunk, position: int, trained: ColumnType | None
) -> Target:
    cells, name = chunk.arrays[position], grid.names[position]
    # A word among whole numbers may be a label that the model never saw, which is no error.
    kind = replace(trained or ColumnType(name, "category"), name=name)
    if kind.kind == "number" and kind.is_flag:
        cells = as_digits(as_text(cells))
    signs = kind.qualifiers is not None
    if kind.kind == "number" and (kind.is_duration or not parser.has_words(cells, signs=signs)):
        [column] = parser.parse([(kind, cells)], chunk.places)
    else:
        column = Column(replace(kind, kind="category"), np.empty(0))
    return target_of(grid, parser, column, cells, chunk.places)
