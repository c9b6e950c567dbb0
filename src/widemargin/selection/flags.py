"""Checks of what a caller asks for, whose errors name the command line's flags."""

import contextlib
import importlib.util
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from widemargin.base.messages import flag_of, with_flags
from widemargin.base.warning import catch_warnings, warn
from widemargin.estimators.common.rules import RULES, Rule, is_number
from widemargin.estimators.svm.hard_margin import NotSeparableError
from widemargin.tables.cells.text import listed, quoted
from widemargin.tables.grids.grid import Places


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


def check_extra(use: str, extra: str, *packages: str) -> None:
    """Refuse a `use` that needs the packages of an extra that is not installed."""
    for name in packages:
        if importlib.util.find_spec(name) is None:
            raise ModuleNotFoundError(
                f"{use} needs the package {name}. In widemargin's source folder, run: "
                f'pip install ".[{extra}]"',
                name=name,
            )


class _NotSeparableRowsError(NotSeparableError):
    places: Places

    def __str__(self) -> str:
        numbers = self.places.numbers[self.rows].tolist()
        where = ", ".join(map(str, numbers[:12])) + ", ..." * (len(numbers) > 12)
        first, second = map(quoted, self.classes)
        return (
            f"The classes cannot be separated, so there is no hard margin; use a finite -C. On "
            f"{self.places.unit}s {where}, a mixture of {first} coincides with one of {second}."
        )


@contextlib.contextmanager
def in_users_words(places: Places | None) -> Iterator[None]:
    """For a fit to the rows at `places`. Its errors and warnings name flags."""
    try:
        with catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            yield
    except NotSeparableError as error:
        if places is None:
            raise
        located = _NotSeparableRowsError(error.rows, error.weights, error.classes, error.distance)
        located.places = places
        raise located from None
    except ValueError as error:
        raise ValueError(with_flags(error)) from error
    for warning in caught:
        if message := with_flags(warning.message):
            warn(message, warning.category)
