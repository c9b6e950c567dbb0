"""The report of a table model or a bare estimator."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from widemargin.estimators.common.display import fitted_facts, rounded, settings_text
from widemargin.estimators.linear.lasso import ElasticNet
from widemargin.estimators.linear.logistic import LogisticModel
from widemargin.estimators.linear.svm import LinearSVC, LinearSVR
from widemargin.estimators.linear_cv.lasso import ElasticNetCV, LassoCV
from widemargin.estimators.low_rank.base import Nystroem
from widemargin.evaluation.metrics import METRICS
from widemargin.insight.plots.data import PlotData
from widemargin.insight.plots.training import loss_curve, search
from widemargin.insight.reports.page import (
    Block,
    Card,
    Page,
    Picture,
    Section,
    TextTable,
    named,
    percent,
)
from widemargin.insight.reports.sections import classes, drivers, files, quantities, weights
from widemargin.insight.reports.sections.columns import columns_section
from widemargin.insight.reports.sections.proof import proof_card, proof_cautions, proof_section
from widemargin.insight.reports.sections.record import Record, record_on
from widemargin.selection.candidates.registry import CANDIDATES
from widemargin.tables.cells.text import counted
from widemargin.tasks.table import wording
from widemargin.tasks.table.parts import ModelParts
from widemargin.tasks.table.summary import settings_of
from widemargin.tasks.unwrapping import unwrap

_GLOSSES = {"Features": " (the numbers that stand for a row)"}
_JOBS = {
    "classification": "puts each row in a class",
    "regression": "estimates a number for each row",
    "one-class": "spots unusual rows",
}
_MOST_SETTINGS = 200  # characters


def model_page(model: Any, X: Any, y: Any) -> Page:
    parts = unwrap(model, "report")
    estimator, predictor, summary = parts.estimator, parts.predictor, parts.summary
    shown = None if X is None else PlotData.of(model, X, y, "report", tuple(_JOBS))
    record = None
    if shown is not None and shown.truth is not None:
        record = record_on(shown, summary)
    elif summary.get("held_out"):
        record = Record(summary["held_out"], parts.held_out, True, summary, gallery=parts.gallery)
    target = summary.get("target") or getattr(y, "name", None)

    errs: list[Block] = []
    if record is None:
        verdict, cards, good = _unjudged(parts, shown)
    elif predictor.task == "regression":
        verdict, cards = quantities.headline(record)
        good = [*_provenance(record), *quantities.merits(record, predictor.head)]
        errs = list(quantities.faults(record, str(target or "value")))
    else:
        verdict, cards = classes.headline(record)
        good, errs = [*_provenance(record), *classes.merits(record)], list(classes.faults(record))
        errs += files.mistakes(parts, record)
    sections = [
        Section("What was fitted", list(_fitted(parts))),
        Section("How good it is", [*good, *_comparison(summary), *_search(model)]),
        Section("What drives it", list(drivers.of_model(parts, shown, record and record.gallery))),
        Section("Each column's effect", list(weights.coefficients(parts))),
        Section("What it kept", list(weights.selected(summary))),
        Section("What counts as alike", list(weights.of_learnt_kernel(summary))),
        Section("Where it errs", errs),
        columns_section(parts.features, parts.scalers),
        proof_section([estimator]),
    ]
    cautions = [*summary.get("warnings", ()), *proof_cautions([estimator])]
    cards += proof_card([estimator])
    return Page(_title(model, parts, target), verdict, cards, sections, cautions)


def _title(model: Any, parts: ModelParts, target: str | None) -> str:
    if not target:
        return f"A fitted {type(getattr(model, 'estimator_', model)).__name__}"
    if parts.schema and parts.schema.reads_files and parts.predictor.task == "classification":
        noun = "images" if parts.schema.images else "texts"
        return f"Sorting {noun} into {len(parts.labels):,} classes"
    if parts.schema is None or parts.schema.has_header:
        return f"Predicting {named(target)}"
    if len(labels := list(getattr(model, "classes_", []))) == 2:
        return f"Telling {named(labels[0])} from {named(labels[1])}"
    return f"Predicting column {target}"


def _kind(parts: ModelParts) -> str:
    """The candidate that describes it. A bare estimator is known by its kernel or its type."""
    estimator, kernel = parts.estimator, parts.predictor.kernel
    if (kernel and kernel.is_linear) or isinstance(estimator, LinearSVC | LinearSVR):
        return "linear-svm"
    if (name := parts.summary.get("model")) in CANDIDATES:
        return str(name)
    if kernel:
        return "svm"
    if isinstance(estimator, ElasticNet | ElasticNetCV | LassoCV):
        return "sparse"
    return "logistic" if isinstance(estimator, LogisticModel) else "linear"


def _fitted(parts: ModelParts) -> Iterator[Block]:
    estimator, summary, kind = parts.estimator, parts.summary, _kind(parts)
    job = _JOBS[parts.predictor.task]
    name = CANDIDATES[kind].title.lower() + " fit" * (kind == "linear")
    yield f"The model is a {name}, which {job}. {CANDIDATES[kind].description}"
    if isinstance(estimator, Nystroem):
        yield (
            f"It has low rank: its stored examples are {estimator.dual_coef_.shape[1]:,} "
            "landmarks, chosen before training. That lets it learn from far more rows than an "
            "exact fit could in the same time."
        )
    facts = [("Estimator", type(estimator).__name__)]
    if "rows_fitted" in summary:
        rows, total = summary["rows_fitted"], summary["rows"]
        facts.append(("Rows learnt from", f"{rows:,}" + f" of {total:,}" * (rows < total)))
    elif hasattr(estimator, "support_") and parts.predictor.first_index is None:
        facts.append(("Rows learnt from", f"{estimator.shape_fit_[0]:,}"))
    if parts.features and parts.has_columns:
        used, total = len(parts.features.columns), len(parts.features.decisions)
        facts.append(("Columns used", f"{used:,}" + f" of {total:,}" * (used < total)))
    facts += [(name, fact + _GLOSSES.get(name, "")) for name, fact in fitted_facts(estimator)]
    if settings := settings_text(summary.get("parameters") or _settings(parts)):
        facts.append(("Settings", settings[:_MOST_SETTINGS]))
    facts += [(name, text[0].upper() + text[1:]) for name, text in wording.choices(summary, named)]
    yield TextTable(facts)
    if hasattr(estimator, "loss_curve_"):
        caption = "The loss measures the errors on the training rows. It should fall and level off."
        yield Picture.of("How it learnt", caption, functools.partial(loss_curve, estimator))


def _settings(parts: ModelParts) -> dict[str, Any]:
    """Of a model that was not fitted here, only the kernel is known for sure."""
    is_foreign = parts.predictor.first_index is not None or hasattr(parts.estimator, "compression_")
    if not (is_foreign and (kernel := parts.predictor.kernel)):
        return settings_of(parts.estimator)
    return {"kernel": kernel.name, **kernel.parameters}


def _provenance(record: Record) -> Iterator[str]:
    if not record.is_held_out:
        yield (
            f"These figures are for {record.rows} to this report. If the model learnt from those "
            "rows, they flatter it."
        )
        return
    validation = record.summary.get("validation", {})
    sorts = {"group": "new groups", "time": "later rows", "group and time": "new groups, later on"}
    yield (
        f"Before anything was tried, {counted(record.figures['rows'], 'row')} were set aside. The "
        "model was chosen and fitted without them, and then tested on them once. Rows were split "
        f"{wording.split_text(record.summary, named)}. So these figures are what to expect on "
        f"{sorts.get(validation.get('split'), 'new rows like these')}. The final model may have "
        "learnt from the rows that were set aside too."
    )
    told = [
        f"Nobody asked for the split by {named(name)}: a trial showed that it matters."
        for name in validation.get("detected", ())
    ]
    if flattering := wording.random_split_text(record.summary):
        told.append(
            f"A random split would give: {flattering}. Expect that only for rows that are mixed "
            "in among those that the model learnt from."
        )
    if told:
        yield " ".join(told)


def _unjudged(parts: ModelParts, shown: PlotData | None) -> tuple[str, list[Card], list[Block]]:
    predictor, facts = parts.predictor, dict(fitted_facts(parts.estimator))
    cards = [Card(facts["Features"], "Features", "numbers that describe a row")]
    if count := facts.get("Support vectors"):
        cards.append(Card(count, "Support vectors", "examples that it stores"))
    if predictor.task == "one-class":
        why = "It learnt from rows without answers, so it has no score."
        if shown is not None:
            share = percent(float((shown.outputs(shown.X)[0] == 0).mean()))
            cards.insert(0, Card(share, "Unusual", "of the rows given"))
        return "This model has learnt what a usual row looks like.", cards, [why]
    verdict = "This model is fitted, but has not been tested on rows of its own."
    if parts.features and "held_out" not in parts.summary:
        why = "This model was compressed from another, whose test does not speak for it. "
        why += "To judge it, give the report a table, as X."
        if figures := parts.summary.get("original", {}).get("held_out"):
            record = Record(figures, parts.held_out, True, parts.summary)
            told = (quantities if predictor.task == "regression" else classes).headline(record)[0]
            verdict = f"This model was compressed from {facts['Compressed from']}. "
            verdict += f"Only the original was tested. {told}"
    elif parts.features:
        why = "No rows could be set aside to test it: that takes more rows, or more time."
    else:
        why = "An estimator keeps no test rows. To judge it, give the report some, as X and y."
    return verdict, cards, [why]


def _comparison(summary: Mapping[str, Any]) -> Iterator[Block]:
    if not (entries := summary.get("comparison")):
        return
    metric, size = METRICS[wording.metric_name(summary)], entries[0]["rows"]
    trivial = f"Baseline: {wording.baseline_text(summary)}"
    rows, kinds = [], [entry["model"] for entry in entries]
    for entry in entries:
        score, name = entry["score"], getattr(CANDIDATES.get(entry["model"]), "title", trivial)
        name += " (chosen)" * (entry["model"] == summary["model"])
        name += f", on {entry['rows']:,} rows" * (score is not None and entry["rows"] != size)
        shown = "no score" if score is None else metric.shown(score)
        rows.append((name, shown, wording.compared_interval(entry, summary)))
    chosen = kinds.index(summary["model"]) if summary["model"] in kinds else None
    yield TextTable(
        rows, ("Model", metric.title, "95% interval"), (1, 2), "What else was tried", chosen
    )
    yield (
        f"Each was scored on {counted(size, 'training row')} by cross-validation: it learnt from "
        f"some of them and was tested on the rest, in turn. "
        f"{'Lower' if metric.is_loss else 'Higher'} is better. Where scores are "
        "close, a simpler model that can learn from more rows may be chosen."
    )


def _search(model: Any) -> Iterator[Block]:
    if hasattr(model, "best_params_") and np.isfinite(model.best_score_):
        yield (
            "Its settings were chosen by cross-validation, in which they scored "
            f"{rounded(model.best_score_)}."
        )
        caption = (
            "Each cell is one choice of settings. Yellow is better; the chosen one is outlined."
        )
        yield Picture.of("The search", caption, functools.partial(search, model))
