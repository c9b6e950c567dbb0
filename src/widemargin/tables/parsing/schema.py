"""What a model remembers of its training data, and how a later file is lined up with it."""

from dataclasses import dataclass

from widemargin.base.plain_data import require
from widemargin.base.warning import warn
from widemargin.tables.cells.arrays import as_text, matches
from widemargin.tables.cells.images import ImageFormat
from widemargin.tables.cells.text import counted, listed
from widemargin.tables.grids import limits
from widemargin.tables.grids.grid import Chunk, Grid
from widemargin.tables.parsing.columns import ColumnType

_TELLING_ROWS = 20  # a column that is empty in so many is padding

LABEL_DTYPES = frozenset(
    [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
    + ["float16", "float32", "float64"]
    + [f"datetime64[{unit}]" for unit in ("s", "ms", "us", "ns")]
)


@dataclass(frozen=True)
class Schema:
    columns: tuple[ColumnType, ...] = ()  # in the file's order, without the target
    has_header: bool = True
    target: ColumnType | None = None
    target_position: int | None = None  # among the file's columns, from 0; None for last
    sparse_width: int | None = None  # of LIBSVM text, which has no `columns`
    first_index: int | None = None  # of its features; None takes it from each file
    missing: tuple[str, ...] = ()  # the user's own marks for a gap
    label_dtype: str | None = None  # of a typed source's target
    # Of LIBSVM text: a few indices, each with how many rows in a thousand had it.
    index_use: tuple[tuple[int, ...], ...] = ()
    reads_files: bool = False  # whether each row was an image or a document
    images: ImageFormat | None = None

    def __post_init__(self) -> None:
        names = [column.name for column in self.columns]
        require(len(set(names)) == len(names), "two columns have one name")
        require(bool(names) == (self.sparse_width is None), "it must have columns or a width")
        require(0 < self.width <= limits.LIMITS.libsvm_index + 1, "its width is out of range")
        require(0 <= (self.target_position or 0) <= self.width, "its target is past its columns")
        require(self.first_index in (None, 0, 1), "its first index is neither 0 nor 1")
        is_sound = all(len(pair) == 2 and 0 <= pair[1] <= 1000 for pair in self.index_use)
        require(is_sound, "its use of indices is out of range")
        require(self.label_dtype in (None, *LABEL_DTYPES), "its labels are of an unknown type")
        kinds = [column.kind for column in self.columns if not column.left_out]
        require(kinds == ["image"] or not self.images, "it has images and other columns")

    @property
    def width(self) -> int:
        return len(self.columns) if self.sparse_width is None else self.sparse_width


def columns_in_use(grid: Grid, chunk: Chunk) -> list[int]:
    """All but the empty ones without a name, and the row names that pandas and R write first."""
    used = [
        column
        for column, array in enumerate(chunk.arrays)
        if grid.is_named(column) or matches(as_text(array), ".").any()
    ]
    if grid.header and any(grid.header) and used[:1] == [0] and not grid.is_named(0):
        return used[1:]
    return used


def line_up(
    grid: Grid, first: Chunk, schema: Schema, wanted: list[ColumnType], target: int | None
) -> tuple[list[int], int | None]:
    """Where the `wanted` columns and the target are in a later file."""
    if grid.header and schema.has_header:
        if target is None and schema.target is not None:
            target = grid.find(schema.target.name)
        return [grid.require(column.name) for column in wanted], target

    columns = columns_in_use(grid, first)
    if not grid.header and len(columns) < grid.width:
        columns = _with_empty_columns(grid, first, schema, columns)
    if target is None and len(columns) == schema.width + 1:
        position = schema.target_position
        target = columns[-1 if position is None else position]
    features = [column for column in columns if column != target]
    if len(features) != schema.width:
        raise ValueError(
            f"{grid.source} has {counted(len(columns), 'column')}, but the model needs "
            f"{schema.width}, with or without the target. They are matched by position, since "
            f"{'the training file' if grid.header else 'it'} has no header."
        )
    names = [column.name for column in schema.columns]
    if schema.has_header:
        message = f"{grid.source} has no header, so its columns are taken to be {listed(names)}"
        warn(f"{message} in that order.")
    elif any(grid.is_named(column) for column in features):
        given = [grid.names[column] for column in features]
        if given != names:
            warn(
                f"{grid.source} has column names, but the model was trained without any, so "
                f"{listed(given)} are matched by position, in that order."
            )
    places = dict(zip(names, features, strict=True))
    return [places[column.name] for column in wanted], target


def _with_empty_columns(grid: Grid, first: Chunk, schema: Schema, filled: list[int]) -> list[int]:
    """An empty column is padding, or one of the model's that has only gaps in these rows."""
    fitting = (schema.width, schema.width + 1)
    end = filled[-1] + 1 if filled else 0
    if len(filled) == schema.width + 1 or not set(fitting) & set(range(end, grid.width + 1)):
        return filled
    is_target_last = schema.target_position in (None, schema.width)
    if (
        end == schema.width < grid.width
        and not is_target_last
        and len(first.places) < _TELLING_ROWS
    ):
        raise ValueError(
            f"{grid.source} has no header and its last column is empty, so it is not clear whether "
            "it includes the target. Add a header, or remove the delimiter that ends each line."
        )
    return list(range(max(end, schema.width)))
