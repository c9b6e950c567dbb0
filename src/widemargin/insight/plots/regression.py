"""A regressor's curve with its tube, and its errors."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from widemargin.estimators.common.display import rounded
from widemargin.estimators.linear.svm import LinearSVR
from widemargin.estimators.svm.regressors import NuSVR
from widemargin.insight.explanations.contrasts import inverse_of
from widemargin.insight.plots import canvas
from widemargin.insight.plots.data import PlotData
from widemargin.insight.plots.views import column_names, span, view_of
from widemargin.native.memory import Array
from widemargin.native.rows import dense

_POINTS = 300  # along the curve
_BANDS, _FEWEST_IN_A_BAND = 12, 20
_MOST_COMPARED = 2000  # columns, in choosing the one to draw along


def regression(
    model: Any, X: Any, y: Any = None, ax: Axes | None = None, *, column: str | int | None = None
) -> Axes:
    """The fitted line or curve, with an SVR's epsilon tube and its support vectors ringed.

    Parameters
    ----------
    model : a regressor
    X, y
        As for `boundary`.
    column : name or position, optional
        The horizontal axis: by default, the column most correlated with the prediction. Others
        are held at their median or commonest value. Each row is then drawn at its true distance
        from the curve, so that it is inside the tube just when it really is.
    """
    data = PlotData.of(model, X, y, "plot.regression", ("regression",))
    rows = canvas.some_rows(len(data.answers()))
    predicted = data.outputs(data.X[rows])[0]
    column = _closest_column(data, rows, predicted) if column is None else column
    view = view_of(data, rows, [column], 1)

    def curve(x: Array) -> Array:
        return np.concatenate([data.outputs(X)[0] for X in view.rows_at(x[:, None])])

    known = ~np.isnan(view.points[:, 0])
    x, errors = view.points[known, 0], (data.answers()[rows] - predicted)[known]
    heights = curve(x) + errors if view.remark else data.answers()[rows][known]
    along = np.linspace(*span(x, 0.02), _POINTS)
    fitted, ringed = curve(along), data.are_vectors(rows)[known]
    epsilon = float(getattr(data.machine, "epsilon", 0.0))
    # Where the tube is not on record, the rows show it: no support vector is inside.
    is_from_libsvm = data.last_step and data.last_step.first_index is not None
    if data.last_step and inverse_of(data.last_step):
        epsilon = 0.0  # the tube lies on another scale, where the rows have other distances
    elif isinstance(data.machine, NuSVR) or is_from_libsvm:
        epsilon = float(np.abs(errors[ringed]).min()) if ringed.any() else 0.0
    elif isinstance(data.machine, LinearSVR) and epsilon:
        ringed = np.abs(errors) >= epsilon * (1 - 1e-3)

    ax = canvas.axes(ax)
    entries: list[tuple[Any, str]] = [
        (ax.scatter(x, heights, color=canvas.BLUE, **canvas.dots(len(x))), "rows"),
        (ax.plot(along, fitted, color=canvas.ORANGE, linewidth=2)[0], "fit"),
    ]
    if epsilon:
        edges = fitted - epsilon, fitted + epsilon
        tube = ax.fill_between(along, *edges, color=canvas.ORANGE, alpha=0.18, linewidth=0)
        entries.append((tube, f"tube, \N{PLUS-MINUS SIGN}{rounded(epsilon)}"))
    if ringed.any():
        rings = canvas.ring(ax, np.column_stack([x, heights])[ringed], len(x))
        entries.append((rings, data.vectors_name))
    canvas.legend(ax, entries, loc="best")
    adjusted = ", adjusted for the other columns" * bool(view.remark)
    canvas.label(ax, view.names[0], canvas.short(data.target) + adjusted, view.remark)
    canvas.brief_ticks(ax.xaxis, ax.yaxis)
    return ax


def _closest_column(data: PlotData, rows: Array, predicted: Array) -> int:
    if data.features is None:
        X = dense(data.X[rows][:, :_MOST_COMPARED])
    elif names := column_names(data):
        X = np.column_stack([data.X[rows][:, data.features.slices[n].start] for n in names])
    else:
        raise ValueError("plot.regression needs a column of numbers. Try plot.residuals.")
    X = X - X.mean(axis=0)
    sizes = np.linalg.norm(X, axis=0)
    return int(np.argmax(np.abs(predicted @ X) / np.where(sizes > 0, sizes, np.inf)))


def residuals(model: Any, X: Any, y: Any = None, ax: Axes | None = None) -> Axes:
    """Each row's error against its prediction, with the mean error along the way."""
    data = PlotData.of(model, X, y, "plot.residuals", ("regression",))
    truth, predicted = data.answers(), data.outputs(data.X)[0]
    return draw_residuals(canvas.axes(ax), truth, predicted, data.target)


def draw_residuals(ax: Axes, truth: Array, predicted: Array, target: str) -> Axes:
    errors = truth - predicted
    _scatter(ax, predicted, errors)
    ax.axhline(0, color=canvas.INK, linewidth=1)
    if (count := min(_BANDS, len(truth) // _FEWEST_IN_A_BAND)) > 1:
        bands = np.array_split(np.argsort(predicted), count)
        means = [[values[band].mean() for band in bands] for values in (predicted, errors)]
        [trend] = ax.plot(*means, color=canvas.ORANGE, linewidth=2)
        canvas.legend(ax, [(trend, "mean error")], loc="best")
    canvas.label(ax, f"Predicted {canvas.short(target, 30)}", "Actual less predicted")
    canvas.brief_ticks(ax.xaxis, ax.yaxis)
    return ax


def draw_agreement(ax: Axes, truth: Array, predicted: Array, target: str) -> Axes:
    _scatter(ax, predicted, truth)
    ends = span(np.concatenate([truth, predicted]), 0.02)
    [line] = ax.plot(ends, ends, color=canvas.INK, linewidth=1)
    canvas.legend(ax, [(line, "a perfect prediction")], loc="lower right")
    canvas.label(ax, f"Predicted {canvas.short(target, 30)}", "Actual")
    canvas.brief_ticks(ax.xaxis, ax.yaxis)
    return ax


def _scatter(ax: Axes, x: Array, y: Array) -> None:
    rows = canvas.some_rows(len(x))
    ax.scatter(x[rows], y[rows], color=canvas.BLUE, **canvas.dots(len(rows)))
