"""Columns of a file that are carried into its predictions, as they were typed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from widemargin.tables.cells.arrays import as_text
from widemargin.tables.files.datasets import later_files
from widemargin.tables.grids.grid import Chunk, Grid
from widemargin.tables.grids.layout import Expectation
from widemargin.tables.grids.options import ReadOptions
from widemargin.tables.parsing.schema import Schema
from widemargin.tables.readers.sources import Data, open_source


class KeptColumns:
    """Copies cells as a model reads `grid`, so that a pipe, which is read once, will do too."""

    def __init__(
        self, data: Data, schema: Schema, options: ReadOptions, names: Sequence[str]
    ) -> None:
        if later_files(data, schema, None, labels=False):
            raise ValueError(
                f"{data} has no columns for --keep. Each answer names its file anyway."
            )
        known = [column.name for column in (*schema.columns, schema.target) if column]
        one_column = [column.kind for column in schema.columns if not column.left_out] == ["text"]
        expected = Expectation(
            options.header, [*known, *names], schema.has_header, one_column, True, is_later=True
        )
        options = replace(options, missing=(*schema.missing, *options.missing))
        file = open_source(data, options, expected, whole=False)
        if not isinstance(file, Grid):
            raise ValueError(f"{file.source} is LIBSVM text, which has no columns for --keep.")
        self._places = {file.names[place]: place for place in map(file.require, names)}
        self._waiting = {name: np.empty(0, object) for name in self._places}
        self.grid = replace(file, chunks=self._copying(file.chunks))

    def _copying(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        for chunk in chunks:
            for name, place in self._places.items():
                cells = as_text(chunk.arrays[place], trim=False).to_numpy(zero_copy_only=False)
                self._waiting[name] = np.concatenate([self._waiting[name], cells])
            yield chunk

    def before(self, columns: dict[str, Any]) -> dict[str, Any]:
        """The next block of results, with its rows' kept cells in front."""
        count, kept = len(next(iter(columns.values()))), {}
        for name, cells in self._waiting.items():
            heading = name
            while heading in columns or (heading != name and heading in self._waiting):
                heading = f"input_{heading}"
            kept[heading], self._waiting[name] = cells[:count], cells[count:]
        return kept | columns
