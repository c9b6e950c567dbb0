"""Short ways to read a table in a test, and to compare what was read."""

from widemargin.tables.dataset import read_for_training
from widemargin.tables.grids.options import ReadOptions


def read(data, target=None, kinds=None, needs_target=True, **options):
    return read_for_training(
        data, target=target, kinds=kinds, needs_target=needs_target, options=ReadOptions(**options)
    )


def cells(column):
    """Plain values, with None for a gap and dates as ISO text."""
    values = column.cells()
    values = values.astype("datetime64[s]").astype(str) if column.kind == "date" else values
    return [None if gap else value for value, gap in zip(values.tolist(), column.gaps, strict=True)]


def contents(dataset):
    return {column.name: cells(column) for column in dataset.inputs.columns}
