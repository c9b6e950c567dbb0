"""What the caller asks of a fit, checked against the task."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from widemargin.estimators.common.rules import POSITIVE
from widemargin.features.scaling import Scaling
from widemargin.kernels.registry import KERNELS
from widemargin.native.memory import Array
from widemargin.selection.flags import check_choice, check_flag, check_share
from widemargin.tables.cells.text import listed, quoted, tidy
from widemargin.tables.parsing.inference import Override
from widemargin.tables.targets import places_among

TASKS = "classification", "regression", "one-class"
SHAPING = "C", "epsilon", "kernel", "gamma", "degree", "coef0", "nu"  # each implies a model
_PARAMETERS = (*SHAPING, "class_weight", "tol", "cache_size")


@dataclass(frozen=True, kw_only=True)
class Request:
    """Messages name the command line's flags, as those about reading do."""

    model: str = "auto"
    task: str | None = None
    time_limit: float = 60.0
    scale: Scaling | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    n_jobs: int | None = None
    # Columns by name. False says that the rows are independent, and None that this is to be tested.
    group: str | Literal[False] | None = None
    time: str | Literal[False] | None = None
    weight: str | None = None
    metric: Any = None  # a name, or a table of costs
    threshold: float | None = None
    is_frugal: bool = False  # whether the search must fit on a worker of 1 GB

    def __post_init__(self) -> None:
        check_choice("--task", self.task or "regression", TASKS)
        check_choice("--scale", self.scale or "auto", ("auto", "standard", "none"))
        check_flag("time_limit", self.time_limit)
        check_flag("n_jobs", self.n_jobs)
        if self.threshold is not None:
            check_share("--threshold", self.threshold, 0.3)
        for name in "group", "time", "weight":
            if not (isinstance(value := getattr(self, name), str | None) or value is False):
                raise TypeError(
                    f"{name} is a column's name, not a {type(value).__name__}. Put the values in "
                    f'the table, as with X.assign({name}=values), and pass {name}="{name}".'
                )
        for name in "group", "time", "weight", "metric", "threshold":
            value = getattr(self, name)
            if self.task == "one-class" and value is not None and value is not False:
                raise ValueError(f"--{name} does not apply to --task one-class.")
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

    @property
    def pins_penalty(self) -> bool:
        """Then the user's own objective is solved, with its weights and its target as they are."""
        return bool(self.parameters.keys() & {"C", "nu", "epsilon"})

    @property
    def roles(self) -> list[str]:
        """The columns that are named for a purpose, and so are not the target by default."""
        return [name for name in (self.group, self.time, self.weight) if name]

    def kinds(self, given: Mapping[str, Override] | None) -> dict[str, Override]:
        return {**(given or {}), **({self.weight: "number"} if self.weight else {})}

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
