"""Picks vectors one at a time, each for the most that it takes off the objective."""

import numpy as np

from widemargin.estimators.compression.objective import RIDGE, System
from widemargin.native.memory import Array


def pick(system: System, count: int, given: int = 0) -> Array:
    """The places of up to `count` of the system's vectors, starting with its first `given`.

    This is a pivoted Cholesky factorisation. Once the vectors so far are projected out, another
    would gain |right[j]|**2 / matrix[j, j]. It stops early if the rest add nothing new.
    """
    matrix, right = system.matrix, system.right.copy()
    left = matrix.diagonal().copy()
    floor = 10 * RIDGE * left
    factor = np.zeros((count, len(left)))
    picked: list[int] = []
    for step in range(count):
        is_new = left > floor
        gains = np.einsum("jp,jp->j", right, right) / np.where(is_new, left, np.inf)
        best = step if step < given and is_new[step] else int(gains.argmax())
        if gains[best] <= 0 and step >= given:
            break
        picked.append(best)
        if is_new[best]:
            root = np.sqrt(left[best])
            factor[step] = (matrix[best] - factor[:step, best] @ factor[:step]) / root
            right -= np.outer(factor[step], right[best] / root)
            left -= np.square(factor[step])
            left[best] = 0
    return np.array(picked or [0])
