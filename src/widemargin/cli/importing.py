"""Quicker imports for a command, where they are most of a small job's time.

These change the whole process for a moment, so the library itself never uses them.
"""

import contextlib
import gc
import importlib
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any


@contextlib.contextmanager
def lasting_imports() -> Iterator[None]:
    """Keep the garbage collector from looking through modules, now, later and at exit."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


class _Postponed(ModuleType):
    """Satisfies an `import` statement, and imports the real module if anything is asked of it."""

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]

    def __getattr__(self, name: str) -> Any:
        self.withdraw()
        return getattr(importlib.import_module(self.__name__), name)


@contextlib.contextmanager
def postponing(module: str) -> Iterator[None]:
    """Inside the block, `import module` does nothing until the module is used."""
    sys.modules.setdefault(module, stand_in := _Postponed(module))
    try:
        yield
    finally:
        stand_in.withdraw()
