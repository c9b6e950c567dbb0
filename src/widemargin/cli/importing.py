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

_ONLY_NAMED = "numpy.f2py", "numpy.testing", "scipy.stats", "scipy.special"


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

    def stand_in(self) -> None:
        parent, _, child = self.__name__.rpartition(".")
        names = vars(importlib.import_module(parent)) if parent else {}
        if sys.modules.setdefault(self.__name__, self) is self:
            names[child] = self

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
            parent, _, child = self.__name__.rpartition(".")
            if parent:
                delattr(sys.modules[parent], child)

    def __getattr__(self, name: str) -> Any:
        self.withdraw()
        return getattr(importlib.import_module(self.__name__), name)


def import_scikit_learn() -> None:
    """Import it without the modules that it only names, which are most of its time.

    SciPy imports a subpackage when it is first used. So the LIBSVM tools never load
    `scipy.special` without need, as long as their modules say only `import scipy`.
    """
    with contextlib.ExitStack() as stack:
        for module in map(_Postponed, _ONLY_NAMED):
            module.stand_in()
            stack.callback(module.withdraw)
        importlib.import_module("sklearn")
