"""A line or a plane through the space of features, on which a model can be drawn."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.decomposition import PCA

from widemargin.estimators.common.rules import is_whole
from widemargin.insight.plots.canvas import short
from widemargin.insight.plots.data import PlotData
from widemargin.native.memory import Array
from widemargin.native.rows import dense
from widemargin.tables.cells.text import counted, listed, name_key, quoted
from widemargin.tables.parsing.columns import Column, ColumnType

_WIDEST = 250_000  # features, as each point of a view is a dense row
_BLOCK_ENTRIES = 1 << 22


@dataclass(frozen=True)
class View:
    names: list[str]  # of its axes
    points: Array  # where the chosen rows fall on it
    lift: Callable[[Array], Array]  # from its points to rows of features
    place: Callable[[Any], Array] | None  # the way back, if there is one
    remark: str  # on what it leaves out, if anything
    width: int

    def rows_at(self, points: Array) -> Iterator[Array]:
        blocks = min(1 + len(points) * self.width // _BLOCK_ENTRIES, len(points))
        return map(self.lift, np.array_split(points, blocks))


def view_of(data: PlotData, rows: Array, columns: Sequence[Any] | None, axes: int) -> View:
    """Along `columns`. By default along all that there are, or else the principal components."""
    if getattr(data.machine, "kernel", None) == "precomputed" or np.ndim(data.X) != 2:
        raise ValueError("This model's rows are not points, so there is no space to draw it in.")
    if (width := data.X.shape[1]) > _WIDEST:
        raise ValueError(f"A picture takes at most {_WIDEST:,} features, and this has {width:,}.")
    names = column_names(data)
    total = len(data.features.columns) if data.features else width
    if columns is None and len(names) == total == axes:
        columns = range(axes)
    if columns is None:
        return _projection(data, rows, axes)
    places = [_place(column, names) for column in columns]
    if len(set(places)) != axes or len(places) != axes:
        raise ValueError(f"Choose {counted(axes, 'different column')}, not {listed(columns)}.")
    others = counted(total - axes, "other column")
    remark = f"With {others} held at typical values" * (total > axes)
    if data.features is None:
        return _of_features(data, rows, places, [names[k] for k in places], remark)
    return _of_columns(data, rows, [names[k] for k in places], remark)


def column_names(data: PlotData) -> list[str]:
    """Of the columns that can be an axis."""
    if data.features is not None:
        numbers = data.numbers
        return [name for name in data.features.columns if name in numbers]
    given = data.predictor.feature_names
    return [f"x{k}" for k in range(data.X.shape[1])] if given is None else list(map(str, given))


def _place(column: Any, names: list[str]) -> int:
    if is_whole(column) and -len(names) <= column < len(names):
        return int(column) % len(names)
    for spell in str, name_key:
        if (wanted := spell(str(column))) in (known := list(map(spell, names))):
            return known.index(wanted)
    choices = f"It has {listed(names)}" if names else "It has none"
    raise ValueError(f"The model has no column of numbers {quoted(column)}. {choices}.")


def _of_features(
    data: PlotData, rows: Array, places: list[int], names: list[str], remark: str
) -> View:
    base = data.typical_row(rows)

    def lift(points: Array) -> Array:
        X = np.tile(base, (len(points), 1))
        X[:, places] = points
        return X

    def place(X: Any) -> Array:
        return np.asarray(dense(X[:, places]), np.float64)

    return View(list(map(short, names)), place(data.X[rows]), lift, place, remark, len(base))


def _of_columns(data: PlotData, rows: Array, names: list[str], remark: str) -> View:
    base, features = data.typical_row(rows), data.features
    assert features is not None

    def lift(points: Array) -> Array:
        X = np.tile(base, (len(points), 1))
        for name, values in zip(names, points.T, strict=True):
            column = Column(ColumnType(name, "number"), values)
            X[:, features.slices[name]] = dense(features.of_column(name, column))
        return X

    points = np.column_stack([data.numbers[name][rows] for name in names])
    if np.isnan(points).any(axis=1).all():
        raise ValueError(f"No row has a value in each of {listed(names)}.")
    return View(list(map(short, names)), points, lift, None, remark, len(base))


def _projection(data: PlotData, rows: Array, axes: int) -> View:
    X = data.X[rows].astype(np.float64)
    if min(X.shape) <= axes and not (X.shape[1] == axes < X.shape[0]):
        raise ValueError(
            f"This picture needs {counted(axes, 'column')} of numbers and more rows than that, "
            f"but there are {counted(X.shape[1], 'feature')} and {counted(len(rows), 'row')}."
        )
    if (X.max(axis=0) != X.min(axis=0)).sum() == 0:
        raise ValueError("The rows are all the same, so there is no direction to draw along.")
    pca = PCA(axes, random_state=0).set_output(transform="default")  # whatever set_config says
    pca.fit(dense(X) if X.shape[1] == axes else X)
    names = [
        f"Principal component {k} ({share:.0%} of the variance)"
        for k, share in enumerate(pca.explained_variance_ratio_, 1)
    ]
    place = pca.transform if data.features is None else None
    remark = f"A projection of {counted(X.shape[1], 'feature')} on a plane"
    return View(names, pca.transform(X), pca.inverse_transform, place, remark, X.shape[1])


def span(values: Array, padding: float) -> tuple[float, float]:
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    extra = padding * (high - low) or 0.5 * (abs(low) or 1.0)
    return low - extra, high + extra
