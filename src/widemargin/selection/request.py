"""What the caller asks of a fit, checked against the task."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from widemargin.base.warning import warn
from widemargin.estimators.common.rules import POSITIVE
from widemargin.features.scaling import Scaling
from widemargin.kernels.registry import KERNELS
from widemargin.native.memory import Array
from widemargin.selection.flags import check_choice, check_flag, flag_of
from widemargin.tables.cells.text import listed, quoted, tidy
from widemargin.tables.targets import places_among

# For each task, its models from the simplest, which wins a tie.
MODELS = {
    "classification": ("logistic", "linear-svm", "svm"),
    "regression": ("linear", "linear-svm", "svm"),
    "one-class": ("svm",),
}
_OF_KERNELS = ("kernel", "gamma", "degree", "coef0", "nu", "cache_size")
_SHAPING = ("C", "epsilon", *_OF_KERNELS[:-1])  # each means nothing until the model is known
_PARAMETERS = (*_SHAPING, "class_weight", "tol", "cache_size")
_FOREIGN = {
    "classification": ("epsilon",),
    "regression": ("class_weight",),
    "one-class": ("C", "epsilon", "class_weight"),
    "linear-svm": _OF_KERNELS,
    "logistic": _OF_KERNELS,
    "linear": (*_OF_KERNELS, "C", "epsilon"),
}


@dataclass(frozen=True, kw_only=True)
class Request:
    """Messages name the command line's flags, as those about reading do."""

    model: str = "auto"
    task: str | None = None
    time_limit: float = 60.0
    scale: Scaling | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    n_jobs: int | None = None
    is_frugal: bool = False  # whether the search must fit on a worker of 1 GB

    def __post_init__(self) -> None:
        check_choice("--model", self.model, ("auto", "svm", "linear-svm", "logistic", "linear"))
        check_choice("--task", self.task or "regression", tuple(MODELS))
        check_choice("--scale", self.scale or "auto", ("auto", "standard", "none"))
        check_flag("time_limit", self.time_limit)
        check_flag("n_jobs", self.n_jobs)
        for name, value in self.parameters.items():
            if name not in _PARAMETERS:
                known = ", ".join(_PARAMETERS)
                raise ValueError(f"There is no parameter {quoted(name)}. There are {known}.")
            if name == "kernel":
                check_choice("--kernel", value, tuple(KERNELS))
            elif (name, value) != ("C", math.inf):
                check_flag(name, value)

    def scaling_for(self, task: str) -> Scaling:
        if self.scale is not None:
            return self.scale
        if self.fixes_units:  # a gamma that is given is in the units of the columns
            return "none"
        # Taming a tail would bend the straight line that was asked for.
        is_line = task == "regression" and self.model in ("linear", "linear-svm")
        return "standard" if is_line else "auto"

    @property
    def fixes_units(self) -> bool:
        return self.parameters.get("gamma", "scale") != "scale" and self.kernel != "linear"

    @property
    def kernel(self) -> str:
        return str(self.parameters.get("kernel", "rbf"))

    @property
    def is_one_svm(self) -> bool:
        """Whether the parameters name one kernel SVM, which leaves nothing to search."""
        given = self.parameters
        has_both = "C" in given and ("gamma" in given or self.kernel == "linear")
        return has_both or "nu" in given or given.get("C") == math.inf

    def models_for(self, task: str) -> tuple[str, ...]:
        """The models to compare. Raises ValueError if the request does not suit the task."""
        model, given = self.model, self.parameters
        if model == "auto" and given.keys() & set(_SHAPING):
            model = "svm"
        if model not in ("auto", *MODELS[task]):
            other = {"logistic": "classification", "linear": "regression"}.get(model)
            raise ValueError(
                f"--model {model} does not do {task}. Choose {' or '.join(MODELS[task])}"
                + (f", or pass --task {other}." if other else ".")
            )
        replaced = ("C" if task == "classification" else "epsilon") if "nu" in given else None
        for name in given:
            for flag, value in ("--task", task), ("--model", model):
                if name in _FOREIGN.get(value, ()):
                    raise ValueError(f"{flag_of(name)} does not apply to {flag} {value}.")
            if name == replaced:
                raise ValueError(
                    f"{flag_of(name)} does not apply with --nu, which takes its place."
                )
            if name in {"gamma", "coef0", "degree"} - set(KERNELS[self.kernel].parameters):
                warn(f"{flag_of(name)} has no effect on the {self.kernel} kernel.")
        if given.get("C") == math.inf and (task == "regression" or model == "linear-svm"):
            raise ValueError(
                "-C inf is the hard margin, for classification with --model svm. "
                "--kernel linear makes it linear."
            )
        return MODELS[task] if model == "auto" else (model,)

    def class_weight(self, classes: Array) -> str | dict[Any, float] | None:
        """The weights by the classes' own labels, however those were typed."""
        given = self.parameters.get("class_weight")
        if not isinstance(given, dict):
            return given
        weights, labels = {}, classes.tolist()
        for label, weight in given.items():
            [place] = places_among(classes, [tidy(str(label))])
            if place < 0:
                raise ValueError(
                    f"--class-weight names {quoted(label)}, but the classes are {listed(labels)}."
                )
            if not POSITIVE.holds(weight):
                raise ValueError(f"--class-weight must be {POSITIVE.wanted}, not {weight!r}.")
            weights[labels[place]] = weight
        return weights
