"""Forecasts of windows that have no season: their level, trend and return to the mean.

Each is fitted to its own window alone. Smoothing rates are not chosen but averaged, each by its
likelihood, which is steadier on a short window.
"""

from itertools import product

import numpy as np
import scipy  # it imports scipy.signal, which is slow, on first use

from widemargin.native.memory import Array

METHODS = "level and drift", "damped trend", "autoregression"

_RATES = 0.02, 0.05, 0.1, 0.2, 0.35, 0.55, 0.8, 1.0  # of the level
_TRENDS = (0.02, 1.0), (0.02, 0.95), (0.1, 0.95), (0.1, 0.85), (0.4, 0.9)  # its rate and damping
_ALPHA, _BETA, _PHI = np.array(
    [(rate, rate * share, phi) for (share, phi), rate in product([(0, 0), *_TRENDS], _RATES)]
).T
_MOST_LAGS = 8
_MEMORIES, _DRIFT_MEMORIES = 12, 4  # in a window: of its slow level, and of its drift
_TINY = 1e-30


def level_forecasts(windows: Array, horizon: int) -> Array:
    """A forecast by each of the `METHODS`, along the last axis."""
    length, steps, plain = windows.shape[1], np.arange(1, horizon + 1), len(_RATES)
    levels, slopes, squares = _smoothed(windows)

    def shares(part: slice) -> Array:
        ratios = squares[:, part] / squares[:, part].min(axis=1, keepdims=True)
        likelihoods = ratios ** (-length / 4)
        return np.asarray(likelihoods / likelihoods.sum(axis=1, keepdims=True))

    # Half the long-run slope, as in the theta method, with the steps by which the level lags.
    weights = shares(np.s_[:plain])
    lag = weights @ ((1 - (1 - _ALPHA[:plain]) ** length) / _ALPHA[:plain] - 1)
    level = (weights * levels[:, :plain]).sum(axis=1)
    drift = _slopes(windows, 1 - _DRIFT_MEMORIES / (length + _DRIFT_MEMORIES))
    drifting = level[:, None] + drift[:, None] / 2 * (steps + lag[:, None])

    weights = shares(np.s_[plain:])
    damped_steps = np.cumsum(_PHI[plain:, None] ** steps, axis=1)
    damped = (weights * levels[:, plain:]).sum(axis=1)[:, None]
    damped = damped + (weights * slopes[:, plain:]) @ damped_steps
    return np.stack([drifting, damped, _autoregression(windows, horizon)], axis=-1)


def _slopes(windows: Array, discount: float = 1.0) -> Array:
    """By discounted least squares, and nearer to zero where there are only a few values."""
    ages = np.arange(windows.shape[1])[::-1]
    weights = discount**ages
    times = np.average(ages, weights=weights) - ages
    return np.asarray(windows @ (weights * times) / (weights @ times**2 + 5 * (len(ages) < 6)))


def _smoothed(windows: Array) -> tuple[Array, Array, Array]:
    """Holt's recursion at every rate: the last levels and slopes, and the squared errors."""
    start = windows[:, : max(10, windows.shape[1] // 4)]
    slopes = _slopes(start)[:, None] * (_PHI > 0)
    early = (1 - _ALPHA) ** np.arange(start.shape[1])[:, None]
    early /= early.sum(axis=0)
    levels = start @ early - slopes * (1 + np.arange(start.shape[1]) @ early)
    squares = np.full_like(levels, _TINY)
    for step, values in enumerate(np.ascontiguousarray(windows.T)[:, :, None]):
        slopes *= _PHI
        levels += slopes
        errors = values - levels
        levels += _ALPHA * errors
        slopes += _BETA * errors
        if step:  # the start was fitted to the first value
            squares += errors * errors
    return levels, slopes, squares


def _autoregression(windows: Array, horizon: int) -> Array:
    """Of the distance from a slowly moving level, by Burg's method, which never explodes."""
    length = windows.shape[1]
    order, rate = min(length // 8, _MOST_LAGS), min(_MEMORIES / length, 1)
    start = windows[:, : round(1 / rate)].mean(axis=1, keepdims=True)
    levels = start + scipy.signal.lfilter([0, rate], [1, rate - 1], windows - start)
    forward = backward = centred = windows - levels
    weights = np.zeros((len(windows), 0))  # of the latest value first
    for _ in range(order):
        forward, backward = forward[:, 1:], backward[:, :-1]
        power = (forward**2 + backward**2).sum(axis=1, keepdims=True) + _TINY
        partial = 2 * (forward * backward).sum(axis=1, keepdims=True) / power
        partial *= partial**2 / (partial**2 + 1 / length)  # what chance would give is shrunk
        forward, backward = forward - partial * backward, backward - partial * forward
        weights = np.hstack([weights - partial * weights[:, ::-1], partial])
    path = np.hstack([centred[:, length - order :], np.zeros((len(windows), horizon))])
    for step in range(horizon):
        path[:, order + step] = (path[:, step : order + step] * weights[:, ::-1]).sum(axis=1)
    moves = np.cumsum(np.hstack([centred[:, -1:], path[:, order:-1]]), axis=1)
    return np.asarray(levels[:, -1:] + rate * moves + path[:, order:])
