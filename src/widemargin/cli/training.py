"""From `fit`'s flags to a fitted estimator."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.cli.choices import Task
from widemargin.estimators.classifiers import SVC, NuSVC
from widemargin.estimators.one_class import OneClassSVM
from widemargin.estimators.regressors import SVR, NuSVR
from widemargin.formats.model_file import Source
from widemargin.tables.cells import listed, quoted, tidy
from widemargin.tables.columns import Table
from widemargin.tables.dataset import Dataset
from widemargin.tables.features import numbers_of
from widemargin.tables.streams import DECOMPRESSORS, STANDARD_INPUT
from widemargin.tables.targets import Target, places_among

KERNEL_PARAMETERS = {
    "linear": (),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
    "poly": ("gamma", "coef0", "degree"),
}
# Without --nu, and with it.
_ESTIMATORS: dict[Task, tuple[Any, Any]] = {
    Task.CLASSIFICATION: (SVC, NuSVC),
    Task.REGRESSION: (SVR, NuSVR),
    Task.ONE_CLASS: (OneClassSVM, OneClassSVM),
}


def default_output(data: Path) -> Path:
    """`NAME.wm` in the current folder."""
    if str(data) == STANDARD_INPUT:
        return Path("model.wm")
    plain = Path(data.stem) if data.suffix.lower() in DECOMPRESSORS else data
    return Path(f"{plain.stem}.wm")


def guess_task(dataset: Dataset) -> Task:
    return Task.CLASSIFICATION if _target(dataset).looks_like_classes() else Task.REGRESSION


def train(dataset: Dataset, task: Task, flags: dict[str, Any], *, progress: bool) -> Any:
    """Fit the estimator that the flags ask for. They have its parameters' names, or are None."""
    given = {name: value for name, value in flags.items() if value is not None}
    estimator = _ESTIMATORS[task]["nu" in given]()
    _check_flags_apply(given, estimator, task)
    y: NDArray[Any] | None = None
    if task is Task.CLASSIFICATION:
        y = _target(dataset).labels()
        if "class_weight" in given:
            given["class_weight"] = _class_weight(given["class_weight"], np.unique(y))
    elif task is Task.REGRESSION:
        y = _target(dataset).numbers()
    if given.get("gamma", "scale") not in ("scale", "auto"):
        given["gamma"] = _number(given["gamma"], "--gamma takes a number, scale or auto")
    inputs = dataset.inputs
    X = numbers_of(inputs) if isinstance(inputs, Table) else inputs
    estimator.set_params(**given, verbose=progress).fit(X, y)
    # These belong to this run, not to the model that is saved.
    estimator.set_params(verbose=False, n_jobs=None)
    if isinstance(inputs, Table) and dataset.schema.has_header:
        estimator.feature_names_in_ = np.array(inputs.names, object)
    return estimator


def source_of(dataset: Dataset) -> Source:
    schema = dataset.schema
    name = schema.target.name if schema.target and schema.has_header else None
    return Source(name, schema.target_position, schema.first_index)


def _target(dataset: Dataset) -> Target:
    assert dataset.target is not None, "only one-class data is read without a target"
    return dataset.target


def _check_flags_apply(given: dict[str, Any], estimator: Any, task: Task) -> None:
    kernel, accepted = given.get("kernel", estimator.kernel), estimator.get_params()
    for name in given:
        flag = "-C" if name == "C" else "--" + name.replace("_", "-")
        if name not in accepted:
            replaced_by_nu = name in _ESTIMATORS[task][0]().get_params()
            form = "with --nu, which takes its place" if replaced_by_nu else f"to --task {task}"
            raise ValueError(f"{flag} does not apply {form}.")
        if name in KERNEL_PARAMETERS["poly"] and name not in KERNEL_PARAMETERS[kernel]:
            warnings.warn(f"{flag} has no effect on the {kernel} kernel.", stacklevel=2)


def _class_weight(items: list[str], classes: NDArray[Any]) -> str | dict[Any, float]:
    if items == ["balanced"]:
        return "balanced"
    weights, labels = {}, classes.tolist()
    for item in items:
        label, equals, weight = item.rpartition("=")
        usage = "--class-weight takes LABEL=NUMBER, or balanced on its own"
        if not equals:
            raise ValueError(f"{usage}, not {quoted(item)}.")
        [place] = places_among(classes, [tidy(label)])
        if place < 0:
            raise ValueError(
                f"--class-weight names {quoted(label)}, but the classes are {listed(labels)}."
            )
        weights[labels[place]] = _number(weight, usage)
    return weights


def _number(text: str, usage: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{usage}, not {quoted(text)}.") from None
