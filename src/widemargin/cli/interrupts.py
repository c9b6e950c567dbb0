"""Ctrl-C ends a command quietly, whatever the code that it interrupts makes of it."""

import _thread
import contextlib
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any

_RETRY_SECONDS = 0.05


@contextlib.contextmanager
def watching_for_ctrl_c() -> Iterator[None]:
    """After Ctrl-C, the block ends in KeyboardInterrupt and no traceback is printed.

    An import that is cut short may turn the interrupt into another error, or print it.
    """
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield  # a shell's background job ignores the signal
        return
    was_pressed = False

    def interrupt(*_: object) -> None:
        nonlocal was_pressed
        was_pressed = True
        sys.excepthook, sys.unraisablehook = lambda *_: None, _raise_again
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # only Python's own shutdown is left
        if was_pressed:
            raise KeyboardInterrupt


def _raise_again(dropped: Any) -> None:
    """Python drops an exception that is raised in a finalizer or a callback."""
    if dropped.exc_type is KeyboardInterrupt:
        threading.Timer(_RETRY_SECONDS, _thread.interrupt_main).start()
