"""Keeps Ctrl-C from crashing the process.

Python raises KeyboardInterrupt in whichever Python code runs next. Numba runs some to return an
array or a named tuple, and LLVM runs some to load machine code. Neither survives an exception.
"""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

from numba.core import compiler, pythonapi


class _Results(pythonapi.PythonAPI):  # type: ignore[misc]
    """Makes Python objects of a function's results, and runs no Python code to do so."""

    def __init__(self, api: Any, constants: Any) -> None:
        super().__init__(api.context, api.builder)
        self._constants = constants

    def serialize_object(self, value: object) -> object:
        return value

    def unserialize(self, value: object) -> Any:
        """A class is kept among the function's constants, where Numba would unpickle it."""
        found = self._constants.read_const(self._constants.add_const(value))
        self.incref(found)
        return found

    def call(self, named_tuple: Any, items: Any) -> Any:
        new = self._constants.read_const(self._constants.add_const(tuple.__new__))
        return self.call_function_objargs(new, [named_tuple, items])


class _Interface(pythonapi.PythonAPI):  # type: ignore[misc]
    def from_native_return(self, kind: Any, value: Any, constants: Any) -> Any:
        return _Results(self, constants).from_native_return(kind, value, constants)


class InterruptibleCompiler(compiler.Compiler):  # type: ignore[misc]
    """Compiles a function that returns safely, though Ctrl-C was pressed while it ran."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        context = self.state.targetctx = self.state.targetctx.subtarget()  # a copy
        context.get_python_api = lambda builder: _Interface(context, builder)


@contextlib.contextmanager
def deferred_interrupt() -> Iterator[None]:
    """Ctrl-C takes effect at the end of this block."""
    handler, presses = signal.getsignal(signal.SIGINT), list[Any]()
    if not (callable(handler) and threading.current_thread() is threading.main_thread()):
        yield
        return
    signal.signal(signal.SIGINT, lambda *press: presses.append(press))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if presses:
            handler(*presses[0])
