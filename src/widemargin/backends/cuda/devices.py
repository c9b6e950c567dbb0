"""Where arrays live: in this process's memory, or on a GPU through the array API."""

import functools
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from widemargin.native.memory import Array


class Device(NamedTuple):
    """Data crosses between the host and the device only through `put` and `fetch`."""

    xp: Any  # an array API namespace
    place: Any  # that namespace's device
    fetch: Callable[[Any], Array]

    def put(self, values: Array) -> Any:
        return self.xp.asarray(values, device=self.place)

    def zeros(self, *shape: int) -> Any:
        return self.xp.zeros(shape, dtype=self.xp.float64, device=self.place)


HOST = Device(np, "cpu", np.asarray)


def open_device(name: str) -> Device:
    """The device "cpu" or "cuda". Raises RuntimeError if it cannot be used."""
    return HOST if name == "cpu" else _gpu()


@functools.cache
def _gpu() -> Device:
    try:
        cupy = importlib.import_module("cupy")
        xp = importlib.import_module("array_api_compat.cupy")
    except ImportError as error:
        raise RuntimeError(
            "device='cuda' needs an NVIDIA GPU and CuPy, which did not load "
            f"({error}). Install widemargin's cuda extra, or cuda13 for CUDA 13, or use "
            "device='cpu'."
        ) from error
    try:
        cupy.zeros(1)
    except RuntimeError as error:  # which CuPy's errors of the driver and the runtime are
        raise RuntimeError(
            f"device='cuda' needs an NVIDIA GPU, and none can be used ({error}). Use device='cpu'."
        ) from error
    return Device(xp, cupy.cuda.Device(), cupy.asnumpy)
