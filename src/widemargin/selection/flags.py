"""Checks of what a caller asks for, whose errors name the command line's flags."""

import importlib.util
from collections.abc import Mapping
from typing import Any

from widemargin.estimators.common.rules import RULES, Rule, is_number
from widemargin.tables.cells.text import listed, quoted


def check_choice(flag: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{flag} can be one of {listed(choices)}, not {quoted(str(value))}.")


def check_flag(name: str, value: object, more: Mapping[str, Rule] | None = None) -> None:
    """Refuse a value that the estimators' parameter of this name cannot have."""
    if not (rule := {**RULES, **(more or {})}[name]).holds(value):
        wanted = rule.wanted.removeprefix("None or ")
        raise ValueError(f"{flag_of(name)} must be {wanted}, not {value!r}.")


def check_share(flag: str, value: Any, example: float) -> None:
    if not (is_number(value) and 0 < value < 1):
        raise ValueError(f"{flag} must be between 0 and 1, such as {example}, not {value!r}.")


def flag_of(parameter: str) -> str:
    return {"C": "-C", "n_jobs": "--jobs"}.get(parameter, "--" + parameter.replace("_", "-"))


def check_extra(use: str, extra: str, *packages: str) -> None:
    """Refuse a `use` that needs the packages of an extra that is not installed."""
    for name in packages:
        if importlib.util.find_spec(name) is None:
            raise ModuleNotFoundError(
                f"{use} needs the package {name}. In widemargin's source folder, run: "
                f'pip install ".[{extra}]"',
                name=name,
            )
