"""The seasons of windows of a series. A window is a row, with its latest value last."""

import numpy as np
import scipy  # it imports ndimage and signal, which are slow, on first use

from widemargin.native.memory import Array

_CLEAR_SEASON = 0.4  # autocorrelation
_GLITCH = 4  # times a large change from one step to the next
_HUBER = 2.5  # mean absolute residuals, past which a value counts for less
_LONG_SEASON = 24  # steps; an event in a longer one may come a step early or late
_TINY = 1e-30


def slots_of(positions: Array, period: float) -> tuple[Array, Array]:
    """The cycle of each position, and its place in that. A year is not a whole number of days."""
    cycles = np.floor((positions + 0.5) / period)
    slots = np.clip(positions - np.round(cycles * period), 0, round(period) - 1)
    return cycles.astype(np.intp), slots.astype(np.intp)


def shortest_for(period: float) -> float:
    """The steps that hold enough of a second cycle to tell the season from noise."""
    return round(period) + max(3, period / 4)


def season_of(windows: Array, known: Array, period: float, discount: float) -> Array:
    """The next cycle of each window: a mean of its cycles, each `discount` times the next.

    Every harmonic is shrunk by the share of it that noise would explain, so a season that is not
    there comes out near zero, and a long one comes out smooth.
    """
    (count, length), size = windows.shape, round(period)
    cycles, slots = slots_of(np.arange(-length, 0), period)
    cycles -= cycles[0]
    table, weights = np.zeros((2, count, cycles[-1] + 1, size))
    table[:, cycles, slots] = windows - _centred_means(windows, size)
    weights[:, cycles, slots] = known * discount ** (cycles[-1] - cycles)

    def residuals() -> tuple[Array, Array]:
        weights[:] /= weights.sum(axis=1, keepdims=True) + _TINY
        means = (weights * table).sum(axis=1, keepdims=True)
        return means[:, 0], table - means

    misses = np.abs(residuals()[1])
    usual = _HUBER * (weights * misses).sum(axis=(1, 2), keepdims=True) / size + _TINY
    weights *= (usual / np.maximum(misses, usual)) ** 2
    means, misses = residuals()

    # A residual is smaller than the noise, since its own value is part of the mean.
    squares = weights**2
    shown = (squares * (1 - 2 * weights + squares.sum(axis=1, keepdims=True))).sum(axis=(1, 2))
    noise = (np.abs(np.fft.rfft(weights * misses)) ** 2).sum(axis=1)
    noise *= (squares.sum(axis=(1, 2)) / (shown + 1e-9))[:, None]
    harmonics = np.fft.rfft(means)
    noise, power = noise[:, 1:], np.abs(harmonics[:, 1:]) ** 2
    noise = scipy.ndimage.uniform_filter1d(noise, 5)
    power = np.maximum(scipy.ndimage.uniform_filter1d(power, 5 if size < 100 else 15), power / 3)
    harmonics[:, 0] = 0
    harmonics[:, 1:] *= np.clip(1 - noise / (power + _TINY), 0, 1)
    return np.fft.irfft(harmonics, size)


def _centred_means(windows: Array, size: int) -> Array:
    """Over one cycle. Past each end, the nearest cycle is repeated with its drift."""
    growth, length = windows[:, size:] - windows[:, :-size], windows.shape[1]
    before = windows[:, :size] - growth[:, :size].mean(axis=1, keepdims=True)
    after = windows[:, -size:] + growth[:, -size:].mean(axis=1, keepdims=True)
    means = scipy.ndimage.uniform_filter1d(np.hstack([before, windows, after]), size)
    later = size + 1 - size % 2  # an even cycle has no middle, so two are averaged
    return np.asarray((means[:, size : size + length] + means[:, later : later + length]) / 2)


def without_glitches(windows: Array, periods: tuple[float, ...] = ()) -> Array:
    """Replaces a value or two that lie far from their neighbours, and in no other cycle."""
    length = windows.shape[1]
    if length < 8:
        return windows
    changes = np.abs(np.diff(windows))
    large, rare = np.quantile(changes, [0.9, 0.97], axis=1, keepdims=True, method="lower")
    limit = _GLITCH * (large + rare * (large == 0))
    rows = np.flatnonzero((changes > limit / 2).any(axis=1))
    if not len(rows):
        return windows
    # SciPy's filter is far faster on one long row than on many.
    padded = np.pad(windows[rows], ((0, 0), (2, 2)), "reflect")
    middle = scipy.ndimage.median_filter(padded.ravel(), 5).reshape(padded.shape)[:, 2:-2]
    jumps = windows[rows] - middle
    low, high = np.zeros((2, *jumps.shape))
    for size in (round(period) for period in periods if round(period) < length):
        width = 3 if size > _LONG_SEASON else 1
        least = scipy.ndimage.minimum_filter1d(jumps, width)
        most = scipy.ndimage.maximum_filter1d(jumps, width)
        for here, there in (np.s_[size:], np.s_[:-size]), (np.s_[:-size], np.s_[size:]):
            low[:, here] = np.minimum(low[:, here], least[:, there])
            high[:, here] = np.maximum(high[:, here], most[:, there])
    expected, cleaned = np.clip(jumps, low, high), windows.copy()
    is_glitch = np.abs(jumps - expected) > np.maximum(limit[rows], np.abs(expected))
    cleaned[rows] = np.where(is_glitch, middle + expected, windows[rows])
    return cleaned


def season_in(series: list[Array], longest: int) -> int | None:
    """The period that the values show, if they clearly have one."""
    total, count = np.zeros(longest + 2), 0
    for values in series:
        level = scipy.signal.detrend(without_glitches(values[None])[0])
        if level.std() > 1e-9 * np.abs(values).max():
            likeness = scipy.signal.correlate(level, level)[len(level) - 1 :][: len(total)] / (
                level @ level
            )
            total[: len(likeness)] += likeness
            count += 1
    peaks, _ = scipy.signal.find_peaks(
        total / max(count, 1), height=_CLEAR_SEASON, prominence=_CLEAR_SEASON
    )
    return int(peaks[total[peaks].argmax()]) if len(peaks) else None
