"""Warnings that point at the user's line, however deep in the package they arise."""

import contextlib
import inspect
import warnings
from collections.abc import Iterator
from typing import Any

from widemargin.base.terminal import printable
from widemargin.native.threads import SharedHold

_callers_settings = SharedHold(warnings.catch_warnings)


@contextlib.contextmanager
def catch_warnings(**options: Any) -> Iterator[Any]:
    """`warnings.catch_warnings`, which in overlapping threads could silence warnings for good."""
    with _callers_settings(), warnings.catch_warnings(**options) as caught:
        yield caught


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("widemargin."):
        frame, level = frame.f_back, level + 1
    safe = printable(message)
    warnings.warn(message if safe == message else safe, category, stacklevel=level)
