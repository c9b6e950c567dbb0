"""The lines that say how good some predictions are."""

import numpy as np

from widemargin.native.memory import Array


def regression_scores(predictions: Array, targets: Array) -> dict[str, float]:
    """The squared correlation is NaN if either side is constant."""
    with np.errstate(all="ignore"):
        x, y = predictions - predictions.mean(), targets - targets.mean()
        varies = np.ptp(predictions) > 0 and np.ptp(targets) > 0
        return {
            "Mean squared error": float(np.mean((predictions - targets) ** 2)),
            "Squared correlation coefficient": (x @ y) ** 2 / (x @ x) / (y @ y)
            if varies
            else np.nan,
        }
