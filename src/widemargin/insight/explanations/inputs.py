"""How an explanation reads rows, and which of their features play as one."""

import os
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_array

from widemargin.base.validation import checked_statistics
from widemargin.estimators.common.estimator import rows_for
from widemargin.features.features import side_by_side
from widemargin.features.texts import TextTransform
from widemargin.insight.shapley.values import as_floats
from widemargin.native.matrices import with_width
from widemargin.native.memory import Array
from widemargin.native.once import cached_property
from widemargin.native.rows import Matrix, dense, is_sparse
from widemargin.native.threads import Team
from widemargin.tables.cells.images import eight_bits
from widemargin.tables.parsing.columns import Table
from widemargin.tasks.common.reading import Announce, Read
from widemargin.tasks.unwrapping import unwrap

_MOST_VALUES = 1 << 28  # 2 GB
_MOST_FEATURES = 1 << 24


class ReadRows(NamedTuple):
    """Rows as the estimator takes them, and as the user knows them."""

    X: Matrix
    cells: Array | None = None  # None if they are X itself
    files: Array | None = None  # their names
    images: Array | None = None

    def picked(self, numbers: list[int]) -> "ReadRows":
        count = self.X.shape[0]
        for number in numbers:
            if not 1 <= number <= count:
                raise ValueError(f"--row must be from 1 to {count:,}, not {number}.")
        rows = np.array(numbers) - 1
        return ReadRows._make(None if each is None else each[rows] for each in self)


class Inputs:
    """A model's inputs as the user knows them."""

    def __init__(self, model: Any) -> None:
        self.parts = unwrap(model, "explain")
        self.predictor, self.features = self.parts.predictor, self.parts.features
        self.image = self.features.image if self.features else None
        if self.predictor.kernel and self.predictor.kernel.name == "precomputed":
            raise ValueError(
                "A precomputed kernel has no features to explain. Fit with a named kernel or a "
                "kernel function, on the rows themselves."
            )

    @cached_property
    def columns(self) -> dict[str, slice]:
        """A table's columns, or an image's cells, with their features. Or else each plays alone."""
        if image := self.image:
            starts = range(0, image.width + 1, image.depth)
            return dict(zip(image.cell_names(), map(slice, starts, starts[1:]), strict=True))
        return self.features.slices if self.features else {}

    @property
    def texts(self) -> list[TextTransform]:
        transforms = self.features.transforms if self.features else ()
        return [each for each in transforms if isinstance(each, TextTransform)]

    def names(self, width: int) -> list[str]:
        if self.columns:
            return list(self.columns)
        known, given, schema = self.predictor.width, self.predictor.feature_names, self.parts.schema
        if schema is None:
            return [f"x{k}" for k in range(width)] if given is None else list(map(str, given))
        first = 1 if schema.first_index is None else schema.first_index
        names = [column.name for column in schema.columns]
        names = names or [str(k + first) for k in range(known)]
        return names + ["unseen features"] * (width - known)

    def players(self, width: int, *, by_word: bool = False) -> Array:
        """Of each feature."""
        begins = np.full(width, not self.columns)
        for place in self.columns.values():
            begins[place.start] = True
        for text in self.texts if by_word else ():
            begins[self.columns[text.column]] = True
        return np.asarray(np.cumsum(begins) - 1)

    def cells(self, X: Matrix) -> Array:
        """What the user's cells were, as far as these features tell."""
        if self.parts.scalers:
            return self.parts.scalers.restore(X)
        return dense(X) if self.features is None else self.features.restore(X)

    def check_size(self, rows: int) -> None:
        features = len(self.columns) or self.predictor.width
        if features > _MOST_FEATURES:
            raise ValueError(
                f"This model has {features:,} features, and the most that can be explained is "
                f"{_MOST_FEATURES:,}. Remove the empty columns before the fit."
            )
        if rows * features > _MOST_VALUES:
            raise ValueError(
                f"With {features:,} features, at most {_MOST_VALUES // features:,} rows can be "
                "explained at once. Give fewer rows."
            )

    def read(self, rows: Any, name: str, read: Read, announce: Announce) -> ReadRows:
        """`name` says which argument they are."""
        if self.parts.schema is None:
            return self._array(rows, name)
        blocks: list[Matrix] = []
        cells: list[Matrix] = []
        files, images = list[Array](), list[Array]()
        for X, block in self.parts.blocks(rows, read, announce=announce):
            blocks.append(X)
            if name != "rows":
                continue
            if block.places.names is not None:
                files.append(block.places.names)
            table = block.inputs
            if isinstance(table, Table) and (first := table.columns[0]).images is not None:
                images.append(eight_bits(first.images[first.values]))
                cells.append(self.cells(X))
            elif isinstance(table, Table):
                names = list(self.columns) or table.names
                cells.append(side_by_side([table[each].cells() for each in names]))
            else:
                cells.append(table)
        if not blocks:
            raise ValueError(f"There is nothing in {name}: it needs at least one row.")
        return ReadRows._make(
            _stacked(each) if each else None for each in (blocks, cells, files, images)
        )

    def _array(self, rows: Any, name: str) -> ReadRows:
        if isinstance(rows, str | os.PathLike):
            raise TypeError(
                f"{type(self.parts.estimator).__name__} takes arrays, so {name} cannot be a path. "
                "Read the file first, or use `widemargin explain`."
            )
        scalers = self.parts.scalers
        try:
            cells = scalers.checked(rows).copy() if scalers else None
            X = scalers.apply(cells) if scalers else rows_for(self.parts.estimator, rows)
            if self.predictor.kernel and self.predictor.kernel.function:
                X = check_array(X, accept_sparse="csr", dtype=np.float64)
        except ValueError as error:
            raise ValueError(f"{name} must be a matrix of the model's features. {error}") from None
        X = as_floats(X, sparse=is_sparse(X))
        checked_statistics(X, Team(1), name, self.predictor.feature_names)
        return ReadRows(X, cells)


def _stacked(blocks: list[Matrix]) -> Matrix:
    if not is_sparse(blocks[0]):
        return np.concatenate(blocks)
    width = max(block.shape[1] for block in blocks)
    return sp.vstack([with_width(block, width) for block in blocks], format="csr")
