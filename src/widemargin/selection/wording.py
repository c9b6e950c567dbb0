"""An estimator's messages, put in the words of someone who gave a file and flags."""

import contextlib
import re
import warnings
from collections.abc import Iterator

from widemargin.base.warning import catch_warnings, warn
from widemargin.estimators.svm.hard_margin import NotSeparableError
from widemargin.selection.flags import flag_of
from widemargin.tables.cells.text import quoted
from widemargin.tables.grids.grid import Places

_SETTING = re.compile(r"\b(class_weight|epsilon|nu|tol|C)='?([\w.+-]*\w)'?")
_ADVICE = re.compile(r"\b(?<=[Rr]aise |[Ll]ower )(epsilon|nu|tol)\b")
_PHRASES = {
    ", for example with StandardScaler": " with --scale auto",
    "The specified nu is infeasible: nu must": "--nu is infeasible: it must",
    "nu is too small": "--nu is too small",
    "epsilon covers": "--epsilon covers",
    "size of tol": "size of --tol",
    "finite C": "finite -C",
    "or use SVC": "or drop --nu",
    "Raise max_iter.": "Try a smaller -C.",
    "it reached max_iter": "it reached its limit on steps",
    "time_limit cut": "--time-limit cut",
    ", or scale y": "",
    " of y": " of the target",
    ": y spans": ": the target spans",
    " of X": "",
}


def reworded(message: str) -> str:
    message = _SETTING.sub(lambda found: f"{flag_of(found[1])} {found[2]}", message)
    message = _ADVICE.sub(lambda found: flag_of(found[1]), message)
    for phrase, plain in _PHRASES.items():
        message = message.replace(phrase, plain)
    return message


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
    """For a fit to the rows at `places`. To report that time ran out is left to the caller."""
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
        raise ValueError(reworded(str(error))) from error
    for warning in caught:
        if "reached time_limit" not in str(warning.message):
            warn(reworded(str(warning.message)), warning.category)
