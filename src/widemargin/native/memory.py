"""Aligned, reusable buffers. Fresh memory costs up to 2 s a gigabyte on first touch."""

import threading
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from widemargin.native.simd import ALIGNMENT, PANEL_BYTES

Array = NDArray[Any]

HUGE_PAGE = 2 << 20
_ROOM_TO_GROW = 48 << 20


def padded(count: int, dtype: DTypeLike) -> int:
    """`count` rounded up to whole panels, so that vector loops need no remainder."""
    lanes = PANEL_BYTES // np.dtype(dtype).itemsize
    return -(-count // lanes) * lanes


def aligned_bytes(size: int) -> Array:
    """Uninitialised bytes that start on a cache line. They take no memory until touched."""
    # Before its first huge page, a large array would take a fault for every small one.
    alignment = HUGE_PAGE if size > 2 * HUGE_PAGE else ALIGNMENT
    raw = np.empty(size + alignment, np.uint8)
    return raw[-raw.ctypes.data % alignment :][:size]


def aligned_zeros(height: int, width: int) -> Array:
    matrix = aligned_bytes(8 * height * width).view(np.float64).reshape(height, width)
    matrix.fill(0)
    return matrix


class Scratch(threading.local):
    """Named buffers, private to each thread, that are kept from one use to the next."""

    def __init__(self) -> None:
        self._buffers: dict[str, Array] = {}

    def get(self, name: str, count: int, dtype: DTypeLike) -> Array:
        """`count` entries holding anything; valid until this thread asks for `name` again."""
        size = count * np.dtype(dtype).itemsize
        if name not in self._buffers or len(self._buffers[name]) < size:
            has_grown = self._buffers.pop(name, None) is not None
            self._buffers[name] = aligned_bytes(size + has_grown * min(size, _ROOM_TO_GROW))
        return self._buffers[name][:size].view(dtype)
