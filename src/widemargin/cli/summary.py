"""What `fit` tells the user of its model."""

from collections.abc import Mapping
from typing import Any

from widemargin.cli.tables import aligned, number, percent, score_lines
from widemargin.estimators.common.display import settings_text
from widemargin.evaluation.metrics import METRICS
from widemargin.solvers.certificate import Reason
from widemargin.tables.cells.text import counted, listed
from widemargin.tasks.coefficients.summary import Summary
from widemargin.tasks.table import wording
from widemargin.tasks.table.model import Model

_MOST_NAMED = 30  # columns
_SMALL_GAP = 0.001
_VERDICTS: dict[Reason, str] = {
    "optimal": "Reached the optimum",
    "stationary": "Reached a stationary point (the kernel may be indefinite: a better may exist)",
    "max_iter": "Stopped short of the optimum at the limit on steps",
    "time_limit": "Stopped short of the optimum at the time limit",
    "precision": "Stopped short of the optimum because float64 cannot resolve the tolerance",
    "stalled": "Stopped short of the optimum because progress ceased",
    "separated": "Stopped because the classes are separated, so that no finite optimum exists,",
    "diverged": "Stopped short of the optimum because gradient descent diverged",
}


def describe_fit(model: Model) -> list[str]:
    figures = model.summary_
    parts = _comparison(figures), _held_out(figures), _last_fit(model), _coefficients(figures)
    return [line for part in parts if part for line in (*part, "")][:-1]


def _comparison(figures: Mapping[str, Any]) -> list[str]:
    if not figures.get("comparison"):
        return []
    size, metric = figures["comparison"][0]["rows"], METRICS[figures["metric"]]
    rows = [["Model", metric.title, "95% interval", "", ""]]
    for entry in figures["comparison"]:
        score, remark = entry["score"], settings_text(entry["parameters"])
        shown = "-" if score is None else metric.shown(score)
        if entry["model"] == "baseline":
            remark = wording.baseline_text(figures)
        if score is not None and entry["rows"] != size:
            remark += f" (on {entry['rows']:,} rows)"
        interval = wording.compared_interval(entry, figures)
        is_chosen = entry["model"] == figures["model"]
        rows.append([entry["model"], shown, interval, "chosen" * is_chosen, remark])
    better = "lower" if metric.is_loss else "higher"
    title = f"Cross-validated on the same folds of {size:,} rows ({better} is better):"
    return [title, *aligned(rows, left=(0, 3, 4))]


def _held_out(figures: Mapping[str, Any]) -> list[str]:
    if "held_out" not in figures:
        return []
    if (scores := figures["held_out"]) is None:
        return ["There is no held-out score: that takes more rows, or more time."]
    first, *rest = score_lines(scores, figures)
    trivial = number(scores["baseline"]) if "r2" in scores else percent(scores["baseline"])
    lines = [
        f"Rows were split {wording.split_text(figures)}.",
        "On rows that the search never saw:",
        f"{first}; the baseline has {trivial}",
        *rest,
    ]
    flattering = wording.random_split_text(figures)
    return lines + [f"A random split would give: {flattering}"] * bool(flattering)


def _coefficients(figures: Mapping[str, Any]) -> list[str]:
    if "coefficients" not in figures:
        return []
    if (kept := figures["coefficients"]) is None:
        return ["`widemargin summarize` gives each column's effect, with its standard error."]
    if "fault" in kept:
        return [f"There is no coefficient table. {kept['fault']}"]
    return [str(Summary._of_figures(kept))]


def _last_fit(model: Model) -> list[str]:
    figures = model.summary_
    proof, rows, settings = figures["certificate"], figures["rows_fitted"], figures["parameters"]
    which = f"all {rows:,}" if rows == figures["rows"] else f"{rows:,} of the {figures['rows']:,}"
    shape = f"{which} rows, as {counted(figures['features'], 'feature')}"
    lines = [
        f"Fitted {figures['estimator']} to {shape}{': ' * bool(settings)}{settings_text(settings)}."
    ]
    if figures["task"] == "classification":
        lines.append(f"{len(model.classes_)} classes: {listed(model.classes_.tolist())}")
    lines += [f"{name}: {choice}." for name, choice in wording.choices(figures)]
    lines += wording.selection(figures, _MOST_NAMED)
    if (figures.get("low_rank") or {}).get("chosen"):
        lines.append(
            f"It has low rank: {figures['support_vectors']:,} landmarks stand in for the support "
            "vectors, as an exact fit would take too long."
        )
    elif figures["support_vectors"] is not None:
        lines.append(f"{figures['support_vectors']:,} rows are support vectors.")
    verdict = _VERDICTS[proof["reason"]]
    if proof["reason"] == "optimal" and proof["gap"] > _SMALL_GAP:
        verdict = (
            f"Came within {100 * proof['gap']:.2g}% of the optimum, which meets the tolerance,"
        )
    return [
        *lines,
        f"{verdict} after {counted(proof['iterations'], 'step')}.",
        f"  Objective {proof['primal']:.7g} (primal) and {proof['dual']:.7g} (dual).",
        f"  Relative gap {proof['gap']:.2g}, and largest violation {proof['violation']:.2g}.",
    ]
