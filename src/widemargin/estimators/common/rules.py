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


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _is_among(value: Any, *names: str) -> bool:
    return isinstance(value, str) and value in names


def one_of(*names: str) -> Rule:
    quoted = [repr(name) for name in names]
    return Rule(lambda v: _is_among(v, *names), f"{', '.join(quoted[:-1])} or {quoted[-1]}")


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

RULES = {
    "C": POSITIVE,
    "nu": Rule(lambda v: is_number(v) and 0 < v <= 1, "a number above 0 and at most 1"),
    "epsilon": NOT_NEGATIVE,
    "kernel": Rule(
        lambda v: callable(v) or isinstance(v, Kernel) or _is_among(v, *KERNELS, "precomputed"),
        f"{', '.join(map(repr, KERNELS))}, 'precomputed' or a function",
    ),
    "degree": Rule(
        lambda v: is_whole(v) and 0 <= v <= _LARGEST_DEGREE,
        f"a whole number from 0 to {_LARGEST_DEGREE}",
    ),
    "gamma": Rule(
        lambda v: _is_among(v, "scale", "auto") or NOT_NEGATIVE.holds(v),
        "'scale', 'auto' or a finite number, 0 or more",
    ),
    "coef0": Rule(lambda v: is_number(v) and math.isfinite(v), "a finite number"),
    "tol": POSITIVE,
    "cache_size": POSITIVE,
    "max_iter": Rule(lambda v: is_whole(v) and v >= -1, "a whole number, or -1 for no limit"),
    "class_weight": Rule(
        lambda v: v is None or isinstance(v, dict) or _is_among(v, "balanced"),
        "None, 'balanced' or a dict from classes to weights",
    ),
    "decision_function_shape": one_of("ovr", "ovo"),
    "probability": FLAG,
    "n_jobs": Rule(lambda v: v is None or (is_whole(v) and v != 0), "None or a whole number but 0"),
    "time_limit": Rule(
        lambda v: v is None or POSITIVE_OR_INFINITE.holds(v), "None or a positive number of seconds"
    ),
    "verbose": Rule(lambda v: FLAG.holds(v) or is_whole(v), "True, False or a whole number"),
    "device": one_of("cpu", "cuda"),
    "shrinking": FLAG,
    "break_ties": FLAG,
    "warm_start": FLAG,
}
# For the models that the linear engine fits, which include the Nystroem ones.
LINEAR_RULES = RULES | {
    "fit_intercept": FLAG,
    "intercept_scaling": POSITIVE,
    "max_iter": Rule(lambda v: is_whole(v) and v >= 0, "a whole number, 0 or more"),
    "dual": Rule(
        lambda v: FLAG.holds(v) or (isinstance(v, str) and v == "auto"), "'auto', True or False"
    ),
}


def check_parameters(estimator: object, rules: dict[str, Rule], owner: str = "") -> None:
    for name, value in vars(estimator).items():
        if name in rules and not rules[name].holds(value):
            raise ValueError(
                f"The '{name}' parameter of {owner or type(estimator).__name__} must be "
                f"{rules[name].wanted}. Got {value!r} instead."
            )
