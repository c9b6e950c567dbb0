"""A classifier's regions, the gutter between them, and the rows that hold it in place."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from widemargin.estimators.linear.svm import LinearSVC
from widemargin.estimators.svm.voting import Voting
from widemargin.insight.plots import canvas
from widemargin.insight.plots.data import PlotData
from widemargin.insight.plots.views import View, span, view_of
from widemargin.native.memory import Array

_COARSEST, _FINEST = 40, 200  # points along each side of the grid
_WORK = 1e10  # multiplications, within which the grid is as fine as it can be
_MOST_CLASSES = 50
_ON_THE_EDGE = 1e-3  # of a linear SVM's gutter


def boundary(
    model: Any,
    X: Any,
    y: Any = None,
    ax: Axes | None = None,
    *,
    columns: Sequence[str | int] | None = None,
) -> Axes:
    """The decision boundary, with an SVM's gutter dashed and its support vectors ringed.

    Parameters
    ----------
    model : a classifier or one-class model
    X, y
        The rows to show, of which at most 2,000 are drawn. A table model takes a table, and finds
        y in it. Without y, an estimator's rows take the colour of their prediction.
    columns : two names or positions, optional
        The axes. Other columns are held at their median or commonest value. By default, rows
        with more than two columns are projected on their first two principal components.
    """
    data = PlotData.of(model, X, y, "plot.boundary", ("classification", "one-class"))
    classes = data.predictor.classes
    if len(classes) > _MOST_CLASSES:
        raise ValueError(
            f"plot.boundary shows at most {_MOST_CLASSES} classes, not {len(classes)}."
        )
    rows = canvas.some_rows(np.shape(data.X)[0])
    view = view_of(data, rows, [columns] if isinstance(columns, str) else columns, 2)
    codes = data.outputs(data.X[rows])[0] if data.truth is None else data.truth[rows]
    vectors = _vectors(data, view, rows, codes)
    limits = [span(values, 0.08) for values in np.vstack([view.points, vectors]).T]
    is_one_class = data.predictor.task == "one-class"
    colours = [canvas.colour(k) for k in ((1, 0) if is_one_class else range(len(classes)))]

    ax = canvas.axes(ax)
    lines = _draw_regions(ax, data, view, limits, colours)
    entries: list[tuple[Any, str]] = []
    for k, name in enumerate(("outlier", "inlier") if is_one_class else classes):
        points = ax.scatter(*view.points[codes == k].T, color=colours[k], **canvas.dots(len(rows)))
        entries += [(points, canvas.short(name, 24))] * (len(classes) <= canvas.MOST_IN_A_LEGEND)
    if (codes < 0).any():
        points = ax.scatter(*view.points[codes < 0].T, color=canvas.GREY, **canvas.dots(len(rows)))
        entries.append((points, "(unseen)"))
    if len(vectors):
        entries.append((canvas.ring(ax, vectors, len(rows)), data.vectors_name))
    canvas.legend(
        ax,
        entries + lines,
        ncols=1 + len(entries) // 8,
        loc="best",
        labelspacing=0.25,
        handlelength=1.4,
    )
    canvas.label(ax, view.names[0], view.names[1], view.remark)
    ax.set(xlim=limits[0], ylim=limits[1])
    canvas.brief_ticks(ax.xaxis, ax.yaxis)
    return ax


def _vectors(data: PlotData, view: View, rows: Array, codes: Array) -> Array:
    """Where the rings go. Vectors that are not among the rows are shown where they lie."""
    machine = data.machine
    if isinstance(machine, LinearSVC) and len(machine.classes_) == 2:
        margins = (2 * codes - 1) * data.scores(data.X[rows])
        return np.asarray(view.points[(margins <= 1 + _ON_THE_EDGE) & (codes >= 0)])
    found = data.are_vectors(rows)
    vectors = data.vectors
    if found.any() or view.place is None or data.is_pipeline or not vectors.shape[0]:
        return np.asarray(view.points[found])
    return view.place(vectors[canvas.some_rows(vectors.shape[0])])


def _draw_regions(
    ax: Axes, data: PlotData, view: View, limits: list[tuple[float, float]], colours: list[str]
) -> list[tuple[Any, str]]:
    vectors = data.vectors
    side = int(np.clip(np.sqrt(_WORK / (50 * view.width + vectors.size)), _COARSEST, _FINEST))
    grid = np.meshgrid(*(np.linspace(*each, side) for each in limits))
    blocks = [_leads(data, X) for X in view.rows_at(np.reshape(grid, (2, -1)).T)]
    leads, margins = (
        np.vstack(each).T.reshape(-1, side, side) for each in zip(*blocks, strict=True)
    )
    is_svm = isinstance(data.machine, Voting) or (
        isinstance(data.machine, LinearSVC) and len(colours) == 2
    )

    def line(values: Array, level: float, **style: Any) -> None:
        if values.min() < level < values.max():
            ax.contour(*grid, values, [level], colors=canvas.INK, **style)

    for k, colour in enumerate(colours):
        for values, level in [(leads[k], 0.0)] + [(margins[k], 1.0)] * is_svm:
            if values.max() > level:
                ax.contourf(*grid, values, [level, values.max()], colors=colour, alpha=0.1)
        if k or len(colours) > 2:
            line(leads[k], 0, linewidths=1.4)
        if is_svm:
            line(margins[k], 1, linewidths=0.8, linestyles="dashed")
    solid = Line2D([], [], color=canvas.INK, linewidth=1.4), "boundary"
    dashed = Line2D([], [], color=canvas.INK, linewidth=0.8, linestyle="dashed"), "gutter"
    return [solid, dashed] if is_svm else [solid]


def _leads(data: PlotData, X: Array) -> tuple[Array, Array]:
    """Each class's lead over its nearest rival: in what decides the prediction, and in score."""
    scores = data.scores(X, by_pair=True).reshape(len(X), -1)
    count = len(data.predictor.classes)
    if count == 2:
        margins = np.hstack([-scores, scores])
    elif isinstance(data.machine, Voting):
        first, second = np.triu_indices(count, 1)
        sides = (np.hstack([scores[:, first == k], -scores[:, second == k]]) for k in range(count))
        margins = np.column_stack([each.min(axis=1) for each in sides])
    else:
        margins = _over_the_rest(scores)
    head = data.last_step and data.last_step.head
    costs = getattr(head, "costs", None)
    if (costs is None and getattr(head, "by_vote", False)) or not data.has_probabilities:
        return margins, margins
    chances = np.asarray(data.outputs(X)[1])
    return _over_the_rest(chances if costs is None else -chances @ costs), margins


def _over_the_rest(values: Array) -> Array:
    second, best = np.sort(values, axis=1)[:, -2:].T[:, :, None]
    return np.asarray(values - np.where(values == best, second, best))
