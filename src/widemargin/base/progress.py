"""The progress bar of `verbose=True`."""

import contextlib
import copy
import threading
from collections.abc import Callable, Iterator
from typing import Any

from widemargin.native.jit import clock

_PATIENCE = 2.0  # seconds


class ProgressBar:
    """Adds up the progress of several problems. Without a display it costs nothing."""

    def __init__(self, display: Any = None, title: str = "") -> None:
        self._display = display
        self._task = None if display is None else display.add_task(title, total=1.0)

    def part(self, share: float) -> Callable[[float], None] | None:
        """A listener for one problem, which is this share of all the work."""
        if self._display is None:
            return None
        shown = 0.0

        def report(done: float) -> None:
            nonlocal shown
            self._display.advance(self._task, share * max(done - shown, 0))
            shown = max(shown, done)

        return report


class Meter:
    """Adds up work that is divided and divided again, and reports the share that is done."""

    def __init__(self, report: Callable[[float], None] | None) -> None:
        self._report, self._share, self._done = report, 1.0, [0.0]

    def part(self, share: float) -> "Meter":
        """A meter for this share of this one's work."""
        part = copy.copy(self)
        part._share *= share
        return part

    def advance(self, share: float) -> None:
        if self._report is not None:
            self._done[0] += self._share * share
            self._report(min(self._done[0], 1.0))


@contextlib.contextmanager
def progress_bar(title: str, *, visible: bool) -> Iterator[ProgressBar]:
    if not visible:
        yield ProgressBar()
        return
    from rich import console, progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    errors = console.Console(stderr=True)
    with progress.Progress(*columns, console=errors, redirect_stdout=False) as display:
        yield ProgressBar(display, title)


@contextlib.contextmanager
def patient_meter(title: str, *, visible: bool | None) -> Iterator[Meter]:
    """Unless `visible` says otherwise, its bar appears only once the work has proved long."""
    due, lock = clock() + (_PATIENCE if visible is None else 0), threading.Lock()
    shown: list[Any] = []
    with contextlib.ExitStack() as stack:

        def report(done: float) -> None:
            with lock:
                if not shown and clock() >= due:
                    shown.append(stack.enter_context(progress_bar(title, visible=True)).part(1.0))
                for listener in shown:
                    listener(done)

        yield Meter(report if visible is None or visible else None)
        for listener in shown:
            listener(1.0)
