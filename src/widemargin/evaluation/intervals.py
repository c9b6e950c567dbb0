"""Prediction intervals from out-of-fold residuals."""

from numbers import Real
from typing import Any

import numpy as np
import scipy

from widemargin.base.warning import warn
from widemargin.native.memory import Array

_ROWS_OF_A_BAND, _MOST_BANDS, _BY_CHANCE = 80, 16, 0.01
_TAIL = 0.8, 0.85, 0.9, 0.95  # quantiles, whose mean is steadier than any one of them


def ranked_errors(residuals: Array, weights: Array) -> Array:
    """Two rows: the sizes of the residuals, rising, and the share of new rows that each covers.

    A new row's error is as likely to take any place among n others, so the k-th smallest covers
    k / (n + 1) of them. With weights, k and n are sums of weight and the 1 is their mean.
    """
    sizes, weights = np.abs(residuals[weights > 0]), weights[weights > 0]
    order = np.argsort(sizes, kind="stable")
    total = weights.sum() * (1 + 1 / max(len(weights), 1))
    return np.array([sizes[order], np.cumsum(weights[order]) / total])


def error_scales(predictions: Array, residuals: Array) -> Array | None:
    """Two rows: rising predictions, and the usual size of a large error at each.

    None unless large errors are clearly commoner at some predictions than at others.
    """
    count = min(len(predictions) // _ROWS_OF_A_BAND, _MOST_BANDS)
    if count < 2:
        return None
    sizes, bands = np.abs(residuals), np.array_split(np.argsort(predictions, kind="stable"), count)
    are_large = sizes > np.quantile(sizes, 0.75)
    excess = sum((are_large[band].mean() - 0.25) ** 2 * len(band) for band in bands)
    if scipy.special.chdtrc(count - 1, excess / (0.25 * 0.75)) > _BY_CHANCE:
        return None
    middles, firsts = np.unique([np.median(predictions[b]) for b in bands], return_index=True)
    tails = np.array([np.quantile(sizes[band], _TAIL).mean() for band in bands])[firsts]
    if len(tails) < 2 or not tails.any():
        return None
    logs = np.log(np.maximum(tails, 0.01 * tails.mean()))
    logs[1:-1] = (logs[:-2] + 2 * logs[1:-1] + logs[2:]) / 4
    tails = np.exp(logs)
    # The highest band is wide, and errors go on growing within it.
    half = len(tails) // 2 - 1
    slope = max((tails[-1] - tails[half]) / (middles[-1] - middles[half]), 0)
    step = 4 * (middles[-1] - middles[-2])
    return np.array([[*middles, middles[-1] + step], [*tails, tails[-1] + slope * step]])


def half_width(errors: Array, level: Any) -> float:
    """The least error that covers `level`, given `ranked_errors`."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise ValueError(f"level must be a number between 0 and 1, such as 0.9. Got {level!r}.")
    sizes, covered = errors
    if len(sizes) == 0:
        raise ValueError(
            "This model has no intervals: time_limit ended its search before any row was held "
            "out. Fit it again with more time."
        )
    place = int(covered.searchsorted(float(level) - 1e-12))
    if place == len(sizes):
        warn(
            f"{len(sizes)} held-out rows support a level of at most {covered[-1]:.4g}, so these "
            f"intervals may cover less than {level}."
        )
    return float(sizes[min(place, len(sizes) - 1)])


def widened(errors: Array, changes: Array) -> Array:
    """The `ranked_errors` of a model whose predictions have moved by amounts like `changes`.

    Each error has one of the changes added, either way round, as if the two were independent.
    """
    sizes, covered = errors
    rng, shares = np.random.default_rng(0), np.diff(covered, prepend=0)
    moved = np.abs(sizes + rng.choice(np.append(changes, -changes), len(sizes)))
    order = np.argsort(moved, kind="stable")
    # Drawing is noisy where errors are few, and a change is not to be trusted to cancel them.
    reached = np.cumsum(shares[order])
    before = sizes[np.minimum(covered.searchsorted(reached - 1e-12), len(sizes) - 1)]
    return np.array([np.maximum(moved[order], before), reached])
