"""A queue between threads whose reader stays awake for a moment before it sleeps.

To wake a thread takes a tenth of a millisecond, and a fit hands out work every millisecond or so.
"""

import os
import queue
from typing import Any, Generic, TypeVar

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from widemargin.native.jit import compiled
from widemargin.native.memory import Array

Item = TypeVar("Item")

_LOOKS = 10_000 if os.name == "posix" else 0  # a few milliseconds


@intrinsic  # type: ignore[untyped-decorator]
def _give_way(_: Any) -> Any:
    """Let any other thread that waits for this core have it."""

    def generate(context: Any, builder: Any, *_: Any) -> None:
        if _LOOKS:
            kind = ir.FunctionType(ir.IntType(32), [])
            builder.call(cgutils.get_or_insert_function(builder.module, kind, "sched_yield"), [])

    return types.none(), generate


@compiled
def _watch(count: Array, seen: int) -> None:
    for _ in range(_LOOKS):
        if count[0] != seen:
            return
        _give_way()


class Mailbox(Generic[Item]):
    def __init__(self) -> None:
        self._items: queue.SimpleQueue[Item] = queue.SimpleQueue()
        self._count = np.zeros(1, np.int64)  # only a hint: the queue decides

    def put(self, item: Item) -> None:
        self._items.put(item)
        self._count[0] += 1

    def get(self) -> Item:
        seen = self._count[0]
        if self._items.empty():
            _watch(self._count, seen)
        return self._items.get()
