"""The one compile policy.

Compiled functions release the GIL, keep IEEE arithmetic (no `fastmath`) and compile on first
use. Callers bound the work of each call, because Ctrl-C waits for compiled code to return.
"""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numba.core import event, types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from widemargin.native.code_cache import CodeCache
from widemargin.native.ctrl_c import InterruptibleCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba compiles a callee again for each constant integer passed to it, unless it is cast.
runtime_int = cast(Callable[[int], int], np.int64)

_OPTIONS = {"error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}


def _for_python(function: Function, *, nogil: bool) -> Function:
    dispatcher = njit(nogil=nogil, pipeline_class=InterruptibleCompiler, **_OPTIONS)(function)
    dispatcher._cache = CodeCache(function)
    return cast(Function, dispatcher)


def compiled(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk if possible."""
    return _for_python(function, nogil=True)


def brief(function: Function) -> Function:
    """Like `compiled`, for a single quick pass: to get the GIL back would take longer."""
    return _for_python(function, nogil=False)


def helper(function: Function) -> Function:
    """Compile a function that only compiled code calls. It cannot allocate or return arrays."""
    # Without Numba's runtime, passing and slicing arrays costs no reference counting.
    return cast(Function, njit(_nrt=False, no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Like `helper`, for one called so often that passing its arguments would show."""
    options = {"_nrt": False, "no_cpython_wrapper": True, "forceinline": True}
    return cast(Function, njit(**options, **_OPTIONS)(function))


@intrinsic  # type: ignore[untyped-decorator]
def keep_apart(_: Any) -> Any:
    """Call this in a helper whose loop needs all the registers.

    Inlined in a larger function, such a loop may have to keep some of its sums in memory.
    """

    def generate(_: Any, builder: Any, *__: Any) -> None:
        builder.function.attributes.discard("alwaysinline")  # inherited from an `inlined` caller
        builder.function.attributes.add("noinline")

    return types.none(), generate


class _Stopwatch(event.Listener):  # type: ignore[misc]
    """Adds up the time during which any thread holds or awaits Numba's compiler."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.forget_threads()

    def forget_threads(self) -> None:
        self._since, self._depth, self._lock = time.monotonic(), 0, threading.Lock()

    def on_start(self, _: Any) -> None:
        with self._lock:
            self._since = self._since if self._depth else time.monotonic()
            self._depth += 1

    def on_end(self, _: Any) -> None:
        with self._lock:
            self._depth = max(self._depth - 1, 0)
            self.seconds += 0.0 if self._depth else time.monotonic() - self._since

    def clock(self) -> float:
        """Seconds on a clock that stands still during compilation, which no time limit counts."""
        with self._lock:
            return (self._since if self._depth else time.monotonic()) - self.seconds


_stopwatch = _Stopwatch()
event.register("numba:compiler_lock", _stopwatch)
clock = _stopwatch.clock

# A child that was forked while another thread compiled would wait for that thread for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_stopwatch.forget_threads)
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


@contextlib.contextmanager
def on_first_compile(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` once if anything has to be compiled inside this block."""
    once = functools.cache(notify)

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            once()

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
