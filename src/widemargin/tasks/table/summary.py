"""What a fit reports of itself, as plain data."""

import dataclasses
from typing import Any

import numpy as np

from widemargin.estimators.common.estimator import predictor_of
from widemargin.estimators.common.kernel_choice import parameters_of
from widemargin.estimators.common.parameters import declared_parameters
from widemargin.features.features import Features
from widemargin.kernels.kernel import Kernel
from widemargin.selection.candidates.candidate import Fitted
from widemargin.selection.comparison import ModelComparison
from widemargin.selection.decisions import threshold_of
from widemargin.selection.examples import Examples
from widemargin.selection.out_of_fold import OutOfFold
from widemargin.tables.parsing.schema import Schema

_SHUFFLED = 64  # rows


def settings_of(estimator: Any) -> dict[str, Any]:
    """The parameters that shape a fit, with gamma as it was worked out once there is a fit."""
    parameters = declared_parameters(estimator)
    names = ("kernel", "C", "nu", "epsilon", "alpha", "n_components")
    chosen = {name: parameters[name] for name in names if name in parameters}
    chosen |= {name: parameters[name] for name in parameters_of(chosen.get("kernel"))}
    if isinstance(chosen.get("kernel"), Kernel):
        chosen["kernel"] = chosen["kernel"].name
    kernel = predictor_of(estimator).kernel if hasattr(estimator, "intercept_") else None
    return chosen | (kernel.parameters if kernel else {})


def fit_summary(estimator: Any) -> dict[str, Any]:
    certificate = dataclasses.asdict(dataclasses.replace(estimator.certificate_, parts=()))
    del certificate["parts"]
    vectors = getattr(estimator, "support_vectors_", None)
    return {
        "estimator": type(estimator).__name__,
        "parameters": settings_of(estimator),
        "features": int(estimator.n_features_in_),
        "support_vectors": None if vectors is None else vectors.shape[0],
        "certificate": certificate,
    }


def decision(examples: Examples, fitted: Fitted) -> dict[str, Any]:
    """How the function's values become answers. "costs" are those that the caller gave."""
    metric, costs, link = examples.metric, fitted.head.get("costs"), fitted.head.get("link")
    positive = examples.classes.tolist()[metric.positive] if metric.classes == 2 else None
    threshold = None
    if metric.classes == 2 and (
        costs is not None or (metric.needs_labels and not fitted.head.get("by_vote"))
    ):
        value = 0.5 if costs is None else threshold_of(costs, metric.positive)
        threshold = {"class": positive, "value": examples.request.threshold or value}
    return {
        "positive_class": positive,
        "threshold": threshold,
        "costs": None if metric.costs is None else metric.costs.tolist(),
        "target_power": link.power if link else 1,
        "target_floor": link.low if link and link.power == 1 else None,
    }


def kernel_weights(fitted: Fitted) -> dict[str, dict[str, float]] | None:
    """Each column's share of how far the function moves when a column is shuffled, by term.

    The kernel's own scales would mislead, since a broad term can trade them for its amplitude.
    """
    if fitted.kernel_weights is None:
        return None
    predictor, random, moves = fitted.predictor, np.random.default_rng(0), {}
    rows, donors = predictor.vectors[random.integers(len(predictor.vectors), size=(2, _SHUFFLED))]
    before = predictor.values(rows)
    for column, span in fitted.features.slices.items():
        X = rows.copy()
        X[:, span] = donors[:, span]
        moves[column] = float(np.abs(predictor.values(X) - before).mean())
    total = sum(moves.values()) or 1.0
    return {
        column: {
            term: round(moves[column] / total * share / (sum(terms.values()) or 1.0), 6)
            for term, share in terms.items()
        }
        for column, terms in fitted.kernel_weights.items()
    }


def selected(estimator: Any, schema: Schema, features: Features) -> dict[str, Any] | None:
    """The columns and features that an L1 penalty has kept, from the largest weight down."""
    if not getattr(estimator, "l1_ratio", 0):
        return None
    sizes = np.abs(np.atleast_2d(estimator.coef_)).max(axis=0)
    kept = np.flatnonzero(sizes)
    kept = kept[np.argsort(-sizes[kept], kind="stable")]
    if features.sparse_scale:  # its features are its columns, and may be too many to list
        names = columns = [str(index + 1) for index in kept.tolist()]
    else:
        every, ends = features.feature_names(), [span.stop for span in features.slices.values()]
        owners = np.array(features.columns, object)[np.searchsorted(ends, kept, side="right")]
        names, columns = [every[index] for index in kept], list(dict.fromkeys(owners))
    return {"columns": columns, "features": names, "out_of": schema.width}


def comparison(compared: ModelComparison) -> list[dict[str, Any]]:
    """A row for the baseline and for each model. Without a score, `score` is None."""

    def row(model: str, parameters: dict[str, Any], record: OutOfFold | None) -> dict[str, Any]:
        figures = {"model": model, "parameters": parameters}
        if record is None:
            return figures | {"score": None, "rows": 0, "interval": None}
        units = examples.splitter.take(examples.searched[: record.size]).units
        units = min(units, len(record.predictions.truth))  # forward folds test only later rows
        interval = record.metric.interval(record.predictions, units)
        return figures | {"score": record.score, "rows": record.size, "interval": interval}

    examples = compared.candidates[0].examples
    if (trivial := compared.baseline()) is None:
        return []
    rows = (
        row(each.name, settings_of(each.estimator) if each.has_settings else {}, each.out_of_fold)
        for each in compared.candidates
    )
    return [row("baseline", {}, trivial), *rows]
