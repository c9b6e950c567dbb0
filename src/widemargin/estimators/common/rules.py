"""The values that each parameter may take, and the words for them in an error."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from widemargin.kernels.kernel import Kernel
from widemargin.kernels.registry import KERNELS

_LARGEST_DEGREE = 1000


class Rule(NamedTuple):
    holds: Callable[[Any], object]
    wanted: str

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(lambda v: self.holds(v) or other.holds(v), f"{self.wanted} or {other.wanted}")


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _is_dict(value: Any) -> bool:
    return isinstance(value, dict)


def one_of(*names: str) -> Rule:
    wanted = " or ".join(", ".join(map(repr, names)).rsplit(", ", 1))
    return Rule(lambda v: isinstance(v, str) and v in names, wanted)


def whole(least: int, most: float = math.inf) -> Rule:
    span = f", {least} or more" if most == math.inf else f" from {least} to {most:,}"
    return Rule(lambda v: is_whole(v) and least <= v <= most, f"a whole number{span}")


def several(rule: Rule, *, or_count: bool = False) -> Rule:
    """For a list of such values, or one alone. With `or_count`, a whole number says how many."""

    def holds(value: Any) -> bool:
        if or_count and np.ndim(value) == 0:
            return is_whole(value) and value > 0
        values = np.ravel(value).tolist()
        return np.ndim(value) <= 1 and len(values) > 0 and all(map(rule.holds, values))

    count = "a whole number above 0, or " * or_count
    return Rule(holds, f"{count}a list in which each is {rule.wanted}")


POSITIVE = Rule(lambda v: is_number(v) and 0 < v < math.inf, "a positive, finite number")
POSITIVE_OR_INFINITE = Rule(lambda v: is_number(v) and v > 0, "a positive number")
NOT_NEGATIVE = Rule(lambda v: is_number(v) and 0 <= v < math.inf, "a finite number, 0 or more")
SHARE = Rule(lambda v: is_number(v) and 0 <= v <= 1, "a number from 0 to 1")
FLAG = Rule(lambda v: isinstance(v, bool | np.bool_), "True or False")

NONE = Rule(lambda v: v is None, "None")
FUNCTION = Rule(callable, "a function")


def kernel_among(*names: str) -> Rule:
    named = one_of(*names)
    return Rule(lambda v: isinstance(v, Kernel) or named.holds(v), named.wanted)


RULES = dict.fromkeys(["probability", "shrinking", "break_ties", "warm_start"], FLAG) | {
    "C": POSITIVE,
    "nu": Rule(lambda v: is_number(v) and 0 < v <= 1, "a number above 0 and at most 1"),
    "epsilon": NOT_NEGATIVE,
    "alpha": Rule(
        lambda v: np.ndim(v) <= 1 and all(map(NOT_NEGATIVE.holds, np.ravel(v).tolist())),
        f"{NOT_NEGATIVE.wanted}, or one for each target",
    ),
    "kernel": kernel_among(*KERNELS, "precomputed") | FUNCTION,
    "degree": whole(0, _LARGEST_DEGREE),
    "gamma": one_of("scale", "auto") | NOT_NEGATIVE,
    "coef0": Rule(lambda v: is_number(v) and math.isfinite(v), "a finite number"),
    "fit_intercept": FLAG,
    "tol": POSITIVE,
    "cache_size": POSITIVE,
    "max_iter": Rule(whole(-1).holds, "a whole number, or -1 for no limit"),
    "class_weight": NONE | one_of("balanced") | Rule(_is_dict, "a dict from classes to weights"),
    "kernel_params": NONE | Rule(_is_dict, "a dict"),
    "decision_function_shape": one_of("ovr", "ovo"),
    "n_jobs": NONE | Rule(lambda v: is_whole(v) and v != 0, "a whole number but 0"),
    "time_limit": NONE | Rule(POSITIVE_OR_INFINITE.holds, "a positive number of seconds"),
    "verbose": FLAG | Rule(is_whole, "a whole number"),
    "device": one_of("cpu", "cuda"),
}

# For the models that the linear engine fits, which include the Nystroem ones.
LINEAR_RULES = RULES | {
    "intercept_scaling": POSITIVE,
    "max_iter": whole(0),
    "dual": one_of("auto") | FLAG,
    "copy_X": FLAG,
    "positive": FLAG,
}


def check_parameters(estimator: object, rules: dict[str, Rule], owner: str = "") -> None:
    for name, value in vars(estimator).items():
        if name in rules and not rules[name].holds(value):
            raise ValueError(
                f"The '{name}' parameter of {owner or type(estimator).__name__} must be "
                f"{rules[name].wanted}. Got {value!r} instead."
            )
