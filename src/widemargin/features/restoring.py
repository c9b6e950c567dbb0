"""Features back to the cells that they came from, as nearly as they tell."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from widemargin.features.features import Features
from widemargin.features.transforms import (
    CategoryTransform,
    DateTransform,
    NumberTransform,
    TextTransform,
    Transform,
)
from widemargin.native.rows import Matrix, dense
from widemargin.tables.cells.dates import DAY


def cells_of(features: Features, X: Matrix) -> NDArray[Any]:
    """A column for each of the user's. A text comes back as its known words, in no order."""
    if features.sparse_scale:
        X = dense(X).copy()
        X[:, features.sparse_scale.indices] *= features.sparse_scale.divisors
        return np.asarray(X)
    return side_by_side([_cells(t, X[:, features.slices[t.column]]) for t in features.transforms])


def side_by_side(columns: list[NDArray[Any]]) -> NDArray[Any]:
    """Floats if all the columns are numbers, and otherwise Python's own objects."""
    if all(column.dtype.kind == "f" for column in columns):
        return np.column_stack(columns)
    return np.column_stack([column.astype(object) for column in columns])


def _cells(transform: Transform, block: Matrix) -> NDArray[Any]:
    if isinstance(transform, TextTransform):
        terms, rows = np.array(transform.terms.split("\n"), object), sp.csr_array(block)
        present = np.split(terms[rows.indices], rows.indptr[1:-1])
        return np.array([" ".join(t for t in row if " " not in t) for row in present], object)
    block = dense(block)
    gaps = block[:, -1] > 0.5 if transform.marks_gaps else np.zeros(len(block), bool)
    if isinstance(transform, CategoryTransform):
        levels = np.array([*transform.levels, "(rare)", None], object)
        return np.asarray(levels[np.where(gaps | ~block.any(axis=1), -1, block.argmax(axis=1))])
    if isinstance(transform, NumberTransform):
        values = block[:, 0] * transform.scale + transform.centre
        if transform.knee is not None:
            values = np.sinh(values) * transform.knee + transform.pivot
        return np.where(gaps, np.nan, values)
    return np.where(gaps, np.datetime64("NaT", "s"), _seconds(transform, block).astype("M8[s]"))


def _seconds(transform: DateTransform, block: NDArray[Any]) -> NDArray[np.int64]:
    if transform.scale is None:  # a time of day, which has only its sine and cosine
        seconds = np.arctan2(block[:, 0], block[:, 1]) / (2 * np.pi) % 1 * DAY
    else:
        seconds = block[:, 0] * transform.scale + transform.centre
    return np.asarray(np.rint(seconds), np.int64)
