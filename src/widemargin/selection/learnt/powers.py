"""Whether a target is better learnt as it is, by its square root, or by its logarithm."""

import numpy as np

from widemargin.native.memory import Array
from widemargin.solvers.kernel_learning.batches import inverse
from widemargin.solvers.kernel_learning.learner import Learner
from widemargin.solvers.kernel_learning.objectives import standardised

_SKEWED = 0.5
_BATCHES, _TIMES_A_BATCH = 4, 2


def powered(y: Array, power: float) -> Array:
    return y**power if power else np.log(y)


def first_power(y: Array) -> float:
    is_skewed = np.mean(standardised(y[:, None], np.ones(len(y))) ** 3) > _SKEWED
    return 0.5 if y.min() >= 0 and is_skewed else 1.0


def best_power(learner: Learner, y: Array, weights: Array) -> float:
    """By the leave-one-out error of a few large batches, in the target's own units."""
    if y.min() < 0:
        return 1.0
    size, kernel, y = _TIMES_A_BATCH * learner.schedule.batch, learner.kernel, y / (y.max() or 1)
    rows = learner.some_rows(_BATCHES * size)
    batches = np.array_split(rows, -(-len(rows) // size))
    inverses = [inverse(kernel.matrix(learner.positions[:, b]), kernel.ridge) for b in batches]

    def error(power: float) -> float:
        t = powered(y, power)
        pairs = zip(inverses, batches, strict=True)
        misses = np.concatenate([A @ (t[b] - t.mean()) / A.diagonal() for A, b in pairs])
        guesses = t[rows] - misses
        if power != 1:  # undo it a standard error to each side, and make the total right
            undo = np.square if power else np.exp
            guesses = guesses.clip(t.min(), t.max() + 0.1 * t.std())
            guesses = undo(guesses + misses.std()) + undo(guesses - misses.std())
            guesses *= (weights[rows] @ y[rows]) / (weights[rows] @ guesses or 1)
        return float(weights[rows] @ (guesses - y[rows]) ** 2)

    return min((1.0, 0.5, 0.0) if y.min() > 0 else (1.0, 0.5), key=error)
