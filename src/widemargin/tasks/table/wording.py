"""A model's scores and choices in words, for the terminal, a notebook and the report alike."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from widemargin.estimators.common.display import rounded
from widemargin.evaluation.metrics import METRICS
from widemargin.tables.cells.text import counted, quoted
from widemargin.tasks.table.scores.uncertainty import interval_of

Figures: TypeAlias = Mapping[str, Any]
Quote: TypeAlias = Callable[[str], str]

TITLES = {name: metric.title for name, metric in METRICS.items()} | {
    "auc": "Area under the ROC curve",
    "coverage": "Within the 90% interval",
}
_PERCENTAGES = "accuracy", "balanced_accuracy", "coverage"
_ORDER = ("r2", "rmse", "mae", "coverage", "accuracy", "balanced_accuracy", "auc", "log_loss")


def percent(share: float) -> str:
    """Never 100% or 0% for a share that is only near them."""
    if math.isnan(share):
        return "none"
    if 1e-12 < min(share, 1 - share) < 0.0005:
        return ">99.9%" if share > 0.5 else "<0.1%"
    return f"{share:.1%}"


def shown(name: str, score: float) -> str:
    if math.isnan(score):
        return "undefined"
    if name in _PERCENTAGES:
        return percent(score)
    if name in ("rmse", "mae", "cost") or abs(score) >= 10:
        return rounded(score)
    return f"{score:.5f}" if 0.999 < score < 0.999995 else f"{score:z.3f}"


def span(name: str, interval: list[float] | None) -> str:
    return "" if interval is None else " to ".join(shown(name, end) for end in interval)


def interval_text(figures: Figures, name: str) -> str:
    found = span(name, interval_of(figures, name))
    return found and f"95% interval {found}"


def with_interval(figures: Figures, name: str, score: float) -> str:
    found = interval_text(figures, name)
    return shown(name, score) + (found and f" ({found})")


def metric_name(summary: Figures) -> str:
    return str(summary.get("metric", "")).removeprefix("weighted_")  # as older files have it


def scores_in(figures: Figures, summary: Figures) -> dict[str, float]:
    """The usual ones, and the one by which the model was chosen."""
    names = dict.fromkeys((*_ORDER, metric_name(summary)))
    scores = {name: figures[name] for name in names if name in figures}
    if "f1" in scores:  # which has an entry for each class
        classes, positive = figures["classes"], summary.get("positive_class")
        each = scores["f1"]
        scores["f1"] = each[classes.index(positive)] if positive in classes else np.nanmean(each)
    return scores


def baseline_text(summary: Figures) -> str:
    """What the baseline of the comparison answers."""
    metric = METRICS[metric_name(summary)]
    if metric.task == "regression":
        return "always the mean"
    return "always the same class" if metric.needs_labels else "always the classes' shares"


def split_text(summary: Figures, quote: Quote = quoted) -> str:
    """Completes the words "Rows were split"."""
    found = summary.get("validation", {})
    group, time = found.get("group"), found.get("time")
    ways = [f"by {quote(group)}, so that no group is on both sides"] if group else []
    ways += [f"by {quote(time)}, so that only later rows are tested"] if time else []
    ways = ways or ["at random"]
    ways += ["with the copies of a row kept together"] * found.get("copies", False)
    is_alone = (summary.get("held_out") or {}).get("blocks") == 1
    lone = f" (one {'group' if group else 'time'} was held out, which is too few for an interval)"
    return ", and ".join(ways) + lone * is_alone


def random_split_text(summary: Figures) -> str:
    """What a random split would have claimed, if rows were split otherwise."""
    scores = summary.get("validation", {}).get("random_split") or {}
    names = dict.fromkeys(("accuracy", "r2", metric_name(summary)))
    found = [f"{TITLES[k]} {with_interval(scores, k, scores[k])}" for k in names if k in scores]
    return f"{', '.join(found)}, on {scores['rows']:,} rows" if found else ""


def compared_interval(entry: Figures, summary: Figures) -> str:
    """Of one model's score in the comparison."""
    return " to ".join(map(METRICS[metric_name(summary)].shown, entry.get("interval") or ()))


def selection(summary: Figures, most: int, quote: Quote = quoted) -> Iterator[str]:
    """Sentences that name the columns which a sparse model kept, or the first `most` of them."""

    def some(names: list[str]) -> str:
        more = f" and {len(names) - most:,} more" * (len(names) > most)
        return ", ".join(map(quote, names[:most])) + more

    if not (found := summary.get("selected")):
        return
    columns, features, total = found["columns"], found["features"], found["out_of"]
    if not columns:
        yield f"It kept none of {counted(total, 'column')}, so its answer is always the same."
        return
    share = f"{len(columns):,} of {counted(total, 'column')}"
    yield f"It kept {share}, with the largest weight first: {some(columns)}."
    if features != columns:  # such as a text's words, or a category's levels
        yield f"It uses {counted(len(features), 'feature')} of them: {some(features)}."


def choices(summary: Figures, quote: Quote = quoted) -> Iterator[tuple[str, str]]:
    """Each thing that stands between the fitted function and an answer, with a name for it."""
    if weight := summary.get("validation", {}).get("weight"):
        yield "Weights", f"rows count by {quote(weight)}, in the fit and in the held-out scores"
    if partner := summary.get("averaged_with"):
        share, name = partner["share"], partner["model"]
        parts = f"{1 - share:.0%} of the learnt kernel and {share:.0%} of the {name} model"
        yield "Average", f"it takes {parts}, which clearly beat either alone"
    if threshold := summary.get("threshold"):
        label, value = quote(str(threshold["class"])), threshold["value"]
        yield "Threshold", f"it predicts {label} where that has a probability above {value:.3g}"
    elif summary.get("costs"):
        yield "Decision", "it predicts the class with the least expected cost"
    if (power := summary.get("target_power", 1)) != 1:
        middle = "median" if metric_name(summary) == "mae" else "mean"
        how = f"fitted as its {'square root' if power else 'logarithm'}"
        yield "Target", f"{how}, with predictions brought back to the {middle} in its own units"
    if summary.get("target_floor") is not None:
        yield "Floor", "predictions stop at zero, since no target in the table is negative"
