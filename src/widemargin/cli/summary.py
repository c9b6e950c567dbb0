"""What `fit` tells the user."""

import dataclasses
from pathlib import Path
from typing import Any

from widemargin.cli.choices import Task
from widemargin.cli.training import KERNEL_PARAMETERS
from widemargin.solvers.certificate import Reason
from widemargin.tables.cells import listed, quoted
from widemargin.tables.dataset import Dataset

_VERDICTS: dict[Reason, str] = {
    "optimal": "Reached the optimum",
    "stationary": "Reached a stationary point (this kernel is indefinite, so a better may exist)",
    "max_iter": "Stopped short of the optimum at the limit on steps",
    "time_limit": "Stopped short of the optimum at the time limit",
    "precision": "Stopped short of the optimum because float64 cannot resolve the tolerance",
    "stalled": "Stopped short of the optimum because progress ceased",
    "separated": "Stopped because the classes are separated, so that no finite optimum exists,",
    "diverged": "Stopped short of the optimum because gradient descent diverged",
}


def describe_data(dataset: Dataset, *, target_was_named: bool) -> str:
    rows, features = dataset.X.shape
    text = f"Read {rows:,} rows of {features:,} features"
    if dataset.target is None or dataset.source.target_position is None:
        return f"{text}."
    default = "" if target_was_named else " (the last; --target changes that)"
    return f"{text}. The target is column {quoted(dataset.target.name)}{default}."


def describe_fit(model: Any, output: Path) -> str:
    certificate = model.certificate_
    settings = ", ".join(f"{name} = {value:g}" for name, value in _settings(model).items())
    lines = [f"{type(model).__name__} with the {model.kernel} kernel: {settings}."]
    if hasattr(model, "classes_"):
        lines.append(f"{len(model.classes_)} classes: {listed(model.classes_.tolist())}")
    lines += [
        f"{len(model.support_):,} of the {model.shape_fit_[0]:,} rows are support vectors.",
        f"{_VERDICTS[certificate.reason]} after {certificate.iterations:,} steps.",
        f"  Largest violation {certificate.violation:.2g}, against a tolerance of {model.tol:g}.",
        f"  Objective {certificate.primal:.7g} (primal) and {certificate.dual:.7g} (dual).",
        f"  Relative gap {certificate.gap:.2g}.",
        f"Saved the model to {output}",
    ]
    return "\n".join(lines)


def fit_figures(model: Any, task: Task, output: Path) -> dict[str, Any]:
    certificate = dataclasses.asdict(dataclasses.replace(model.certificate_, parts=()))
    del certificate["parts"]
    return {
        "task": task.value,
        "estimator": type(model).__name__,
        "parameters": {"kernel": model.kernel, **_settings(model)},
        "rows": int(model.shape_fit_[0]),
        "features": int(model.n_features_in_),
        "support_vectors": len(model.support_),
        "certificate": certificate,
        "output": str(output),
    }


def _settings(model: Any) -> dict[str, float]:
    """The numbers that shaped this fit, with gamma as it was worked out."""
    parameters = model.get_params()
    chosen = {name: parameters[name] for name in ("C", "nu", "epsilon") if name in parameters}
    return chosen | {name: getattr(model._kernel, name) for name in KERNEL_PARAMETERS[model.kernel]}
