"""What a fit reports of itself, as plain data."""

import dataclasses
from typing import Any

from widemargin.estimators.common.kernel_choice import parameters_of
from widemargin.selection.comparison import Contest
from widemargin.selection.out_of_fold import OutOfFold, baseline


def settings_of(estimator: Any) -> dict[str, Any]:
    """The parameters that shape a fit, with gamma as it was worked out once there is a fit."""
    parameters = estimator.get_params()
    names = ("kernel", "C", "nu", "epsilon", "alpha", "n_components")
    chosen = {name: parameters[name] for name in names if name in parameters}
    chosen |= {name: parameters[name] for name in parameters_of(chosen.get("kernel"))}
    return chosen | (estimator._kernel.parameters if hasattr(estimator, "_kernel") else {})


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


def comparison(contest: Contest) -> list[dict[str, Any]]:
    """A row for the baseline and for each model. Without a score, `score` is None."""

    def row(model: str, parameters: dict[str, Any], trial: OutOfFold | None) -> dict[str, Any]:
        score, rows = (None, 0) if trial is None else (trial.score, trial.size)
        return {"model": model, "parameters": parameters, "score": score, "rows": rows}

    if not contest.compared.folds():
        return []
    rows = [row(each.model, settings_of(each.estimator), each.trial) for each in contest.entries]
    return [row("baseline", {}, baseline(contest.compared)), *rows]
