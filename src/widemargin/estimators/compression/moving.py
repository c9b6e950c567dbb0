"""Moves vectors off the rows that they started as, by L-BFGS."""

import contextlib
import math
from collections.abc import Callable

import numpy as np
import scipy.optimize

from widemargin.estimators.compression.objective import Objective
from widemargin.estimators.compression.points import NormedRows
from widemargin.native.memory import Array

_SETTLED = 1e-5  # a step that gains a smaller share of the objective ends the descent


class _ExactError(Exception):
    """The objective is down to rounding, so that there is nothing left to gain."""


def move(
    objective: Objective, start: Array, stride: float, steps: int, report: Callable[[float], None]
) -> Array:
    """The best vectors found within `steps` gradients, the first step being `stride` long.

    It descends on the objective's logarithm, which has no units.
    """
    best, least = start, math.inf

    def evaluate(offsets: Array) -> tuple[float, Array]:
        nonlocal best, least
        vectors = start + stride * offsets.reshape(start.shape)
        value, gradient = objective.gradient(NormedRows.of(vectors))
        report(1 / steps)
        if value < least:
            best, least = vectors, value
        if not value > 0:
            raise _ExactError
        return math.log(value), gradient.ravel() * (stride / value)

    # A high power can overflow at a trial point.
    with contextlib.suppress(_ExactError, FloatingPointError), np.errstate(over="raise"):
        scipy.optimize.minimize(
            evaluate,
            np.zeros(start.size),
            jac=True,
            method="L-BFGS-B",
            options={"maxfun": steps, "ftol": _SETTLED, "gtol": 0},
        )
    return best
