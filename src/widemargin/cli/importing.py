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


def import_scikit_learn() -> None:
    """Import it without `scipy.stats`, which is half of its time and which few jobs use.

    Its base only names that module. SciPy imports a subpackage when it is first used.
    """
    sys.modules.setdefault("scipy.stats", stand_in := _Postponed("scipy.stats"))
    try:
        importlib.import_module("sklearn")
    finally:
        stand_in.withdraw()
