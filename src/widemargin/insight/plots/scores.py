"""How well a classifier does on rows whose answers are known."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from sklearn import metrics

from widemargin.evaluation.metrics import ClassMetrics
from widemargin.insight.plots import canvas
from widemargin.insight.plots.data import PlotData
from widemargin.native.memory import Array
from widemargin.tables.cells.text import listed, quoted

_MOST_COUNTED, _MOST_NAMED = 12, 40  # classes of a confusion matrix
_BINS, _FEWEST_IN_A_BIN = 10, 5

Curve = tuple[str, Array, Array]  # a class's name, which rows are of it, and their scores for it


def confusion(model: Any, X: Any, y: Any = None, ax: Axes | None = None) -> Axes:
    """The count of rows for each actual and predicted class, shaded by its share of the former."""
    data = PlotData.of(model, X, y, "plot.confusion", ("classification",))
    tally = ClassMetrics(data.predictor.classes)
    tally.add(data.answers(), data.outputs(data.X)[0], None)
    counts, names = tally.confusion, tally.classes.tolist()
    if tally.unseen.any():
        counts = np.pad(np.vstack([counts, tally.unseen]), [(0, 0), (0, 1)])
        names = [*names, "(unseen)"]
    return draw_confusion(canvas.axes(ax), counts, names)


def roc(model: Any, X: Any, y: Any = None, ax: Axes | None = None, *, positive: Any = None) -> Axes:
    """The share of a class that is found against the false alarms, at every threshold.

    `positive` is that class. By default it is the second of two, or else each against the rest.
    """
    curves = list(_curves(PlotData.of(model, X, y, "plot.roc", ("classification",)), positive))
    return draw_roc(canvas.axes(ax), curves)


def precision_recall(
    model: Any, X: Any, y: Any = None, ax: Axes | None = None, *, positive: Any = None
) -> Axes:
    """Precision against recall, at every threshold. `positive` is as for `roc`."""
    data = PlotData.of(model, X, y, "plot.precision_recall", ("classification",))
    curves = list(_curves(data, positive))
    return draw_precision_recall(canvas.axes(ax), curves)


def calibration(
    model: Any, X: Any, y: Any = None, ax: Axes | None = None, *, positive: Any = None
) -> Axes:
    """How often a class turns up, against the probability that the model gave it.

    `positive` is that class. By default it is the second of two, or else each row's prediction.
    """
    data = PlotData.of(model, X, y, "plot.calibration", ("classification",))
    truth, (predicted, probabilities) = data.answers(), data.outputs(data.X)
    if probabilities is None:
        raise ValueError("This model gives no probabilities. An SVC needs probability=True.")
    if positive is None and probabilities.shape[1] > 2:
        chances = probabilities[np.arange(len(truth)), predicted]
        return draw_calibration(canvas.axes(ax), truth == predicted, chances, None)
    [k] = _positives(data, positive)
    name = str(data.predictor.classes[k])
    return draw_calibration(canvas.axes(ax), truth == k, probabilities[:, k], name)


def _positives(data: PlotData, positive: Any) -> list[int]:
    classes = data.predictor.classes.tolist()
    if positive is None:
        return [1] if len(classes) == 2 else list(range(len(classes)))
    if found := [k for k, name in enumerate(classes) if positive == name or str(positive) == name]:
        return found[:1]
    raise ValueError(f"positive is {quoted(positive)}, but the classes are {listed(classes)}.")


def _curves(data: PlotData, positive: Any) -> Iterator[Curve]:
    truth, classes = data.answers(), data.predictor.classes
    if len(classes) > 2 and data.has_probabilities:
        scores = np.asarray(data.outputs(data.X)[1])
    else:
        scores = data.scores(data.X)
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    present = [k for k in _positives(data, positive) if 0 < (truth == k).sum() < len(truth)]
    if not present:
        raise ValueError("A curve needs some rows of its class, and some of another.")
    return ((str(classes[k]), truth == k, scores[:, k]) for k in present)


def draw_confusion(ax: Axes, counts: Array, classes: Sequence[Any]) -> Axes:
    shares, size = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1), len(counts)
    # The root lets a few errors show beside a diagonal that is nearly full.
    ax.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1.1, aspect="auto", interpolation="none")
    if size <= _MOST_NAMED:
        names = [canvas.short(name, 16) for name in classes]
        font = {"fontsize": "medium" if size <= _MOST_COUNTED else "x-small"}
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        is_crowded = (longest := max(map(len, names))) > 1 and size * longest > 30
        canvas.name_ticks(ax.xaxis, names, **font, **(slant if is_crowded else {}))
        canvas.name_ticks(ax.yaxis, names, **font)
    for (row, column), count in np.ndenumerate(counts if size <= _MOST_COUNTED else []):
        ink = "white" if shares[row, column] > 0.45 else canvas.INK if count else canvas.GREY
        points = "large" if size <= 4 else "small" if size <= 8 else "x-small"
        ax.text(column, row, f"{count:,}", ha="center", va="center", color=ink, size=points)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    canvas.label(ax, "Predicted", "Actual")
    return ax


def draw_roc(ax: Axes, curves: Sequence[Curve]) -> Axes:
    entries = []
    for k, (name, hits, scores) in enumerate(curves):
        false, true, _ = metrics.roc_curve(hits, scores)
        [line] = ax.plot(false, true, color=canvas.colour(k))
        entries.append((line, f"{canvas.short(name, 20)} (area {metrics.auc(false, true):.3f})"))
    _finish(ax, entries, ((0, 1), "guessing"), "lower right")
    canvas.label(ax, "False alarms, as a share of the other rows", "Share found (recall)")
    return ax


def draw_precision_recall(ax: Axes, curves: Sequence[Curve]) -> Axes:
    entries = []
    for k, (name, hits, scores) in enumerate(curves):
        precision, recall, _ = metrics.precision_recall_curve(hits, scores)
        [line] = ax.plot(recall, precision, color=canvas.colour(k), drawstyle="steps-post")
        mean = metrics.average_precision_score(hits, scores)
        entries.append((line, f"{canvas.short(name, 20)} (average {mean:.3f})"))
    share = float(curves[0][1].mean())
    _finish(ax, entries, ((share, share), "guessing") if len(curves) == 1 else None, "center left")
    canvas.label(ax, "Share found (recall)", "Alarms that are right (precision)")
    return ax


def draw_calibration(ax: Axes, hits: Array, chances: Array, name: str | None) -> Axes:
    """Without a `name`, `chances` are those of each row's own prediction."""
    bins = np.minimum((chances * _BINS).astype(np.intp), _BINS - 1)
    counts = np.bincount(bins)
    kept = counts >= min(_FEWEST_IN_A_BIN, counts.max())
    expected, observed = (np.bincount(bins, each)[kept] / counts[kept] for each in (chances, hits))
    # Wilson's interval, at two standard errors.
    n = counts[kept]
    centre = (n * observed + 2) / (n + 4)
    half_width = 2 * np.sqrt(n * observed * (1 - observed) + 1) / (n + 4)
    low, high = centre - half_width, centre + half_width
    ax.vlines(expected, low, high, color=canvas.BLUE, alpha=0.35, linewidth=2)
    [line] = ax.plot(expected, observed, "o-", color=canvas.BLUE, markersize=4)
    _finish(ax, [(line, "the model")], ((0, 1), "perfectly honest"), "best")
    if name is None:
        canvas.label(ax, "Probability given to the prediction", "Share that were right")
    else:
        canvas.label(ax, f"Probability given to {canvas.short(name, 20)}", "Share that really were")
    return ax


def _finish(
    ax: Axes, entries: list[tuple[Any, str]], guide: tuple[Any, str] | None, corner: str
) -> None:
    entries = entries if len(entries) <= canvas.MOST_IN_A_LEGEND else []
    if guide is not None:
        [line] = ax.plot((0, 1), guide[0], color=canvas.GREY, linestyle="dashed", linewidth=1)
        entries = [*entries, (line, guide[1])]
    if entries:
        canvas.legend(ax, entries, loc=corner)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
