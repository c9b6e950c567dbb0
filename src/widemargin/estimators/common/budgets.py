"""What an estimator's parameters let one fit spend: steps, seconds and memory."""

import math
from typing import Any

from widemargin.native.jit import clock
from widemargin.solvers.limits import Limits


def steps_of(model: Any) -> float:
    return math.inf if model.max_iter < 0 else model.max_iter


def deadline_of(model: Any) -> float:
    """For a fit that starts now."""
    return clock() + (model.time_limit or math.inf)


def limits_of(model: Any) -> Limits:
    return Limits(steps_of(model), deadline_of(model))


def cache_bytes_of(model: Any) -> int:
    return int(min(model.cache_size, 2.0**40) * 2**20)
