"""Messages that name parameters: as Python spells them, or as flags for whoever gave a table."""

from collections.abc import Callable
from typing import Any, Self


def flag_of(parameter: str) -> str:
    return {"C": "-C", "n_jobs": "--jobs"}.get(parameter, "--" + parameter.replace("_", "-"))


class Spelling:
    def __init__(self, *, as_flags: bool) -> None:
        self._as_flags = as_flags

    def __call__(self, parameter: str, value: str | None = None) -> str:
        """Such as `tol=0.1` or `--tol 0.1`."""
        if self._as_flags:
            return flag_of(parameter) + (" " + value.strip("'") if value else "")
        return parameter + (f"={value}" if value else "")

    def either(self, in_python: str, with_flags: str) -> str:
        return with_flags if self._as_flags else in_python


class Message(str):
    """The text for Python, which carries the text with flags. An error or a warning keeps both."""

    __slots__ = ("with_flags",)
    with_flags: str

    @classmethod
    def of(cls, write: Callable[[Spelling], str]) -> Self:
        message = cls(write(Spelling(as_flags=False)))
        message.with_flags = write(Spelling(as_flags=True))
        return message


def with_flags(raised: Any) -> str:
    """The text of an error or a warning, for a user of flags."""
    return str(getattr(raised.args[0] if raised.args else None, "with_flags", raised))
