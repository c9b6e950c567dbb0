"""A series' windows as rows of features, and a model of those of one length."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from widemargin.base.plain_data import require
from widemargin.estimators.svm.one_class import Region
from widemargin.native.memory import Array
from widemargin.tasks.detection.detectors import one_class_svm

_MOST_PIECES = 16  # a longer window is described by the means of so many pieces
_FARTHEST = 1e6  # of a feature, so that its square cannot overflow
_LEAST_LIMIT = 10.0  # spreads, within which no reading is clipped
_WINDOWS_AT_ONCE = 1 << 14
_ENOUGH_APART = 100  # windows that do not overlap; with fewer, rarity is cross-validated
_FOLDS, _MOST_IN_FOLD = 8, 600
_KNOTS = 100  # of each part of the map from a window's score to its rarity
_SLOPE_FROM, _TAIL = 0.7, 0.9  # quantiles
_STEEPEST = 0.05  # the least fall in the logarithm of the density that is ten times rarer
_DEEPEST = 20.0  # fall in the logarithm of the density, beyond which it is lost in rounding


class Scaled(NamedTuple):
    """Rows in order of time, with a column for each reading."""

    newest: Array  # as they count in the last place of a window
    earlier: Array  # and in any other
    ages: Array  # how many rows of its own series come before each

    @classmethod
    def of(cls, values: Array, ages: Array) -> Self:
        """Once it is past, a row is the median of itself and its neighbours.

        Otherwise one spike would be flagged again in every window that holds it.
        """
        earlier, inner = values.copy(), np.flatnonzero((ages[:-1] > 0) & (ages[1:] > 0))
        earlier[inner] = np.median([values[inner + k] for k in (-1, 0, 1)], axis=0)
        return cls(values, earlier, ages)

    def clipped(self) -> Self:
        """To fit to. One huge value would otherwise widen the kernel, and hide other outliers."""
        limits = np.maximum(3 * np.quantile(np.abs(self.newest), 0.99, axis=0), _LEAST_LIMIT)
        newest, earlier = (each.clip(-limits, limits) for each in (self.newest, self.earlier))
        return self._replace(newest=newest, earlier=earlier)

    def ends(self, length: int, most: int | None = None) -> Array:
        """The last rows of the windows of this length, or of a sample of them."""
        ends = np.flatnonzero(self.ages >= length - 1)
        return ends if most is None else np.sort(np.random.default_rng(0).permutation(ends)[:most])


@dataclass(frozen=True, eq=False)
class Windows:
    """For each column, a window's level and then its shape about that level.

    The two are scaled to weigh the same. Otherwise the level, which varies most, would hide an
    odd shape at a usual level.
    """

    length: int
    centres: NDArray[np.float64]
    scales: NDArray[np.float64]

    def __post_init__(self) -> None:
        is_whole = self.length > 0 and self.length % min(self.length, _MOST_PIECES) == 0
        is_scaled = len(self.centres) == len(self.scales) and (self.scales > 0).all()
        require(is_whole and is_scaled, "its windows have no length or no scale")

    @classmethod
    def learn(cls, readings: Scaled, length: int, ends: Array) -> Self:
        plain = cls(length, np.zeros(1), np.ones(1))
        X = plain.features(readings, ends)
        variances = X.var(axis=0).reshape(readings.newest.shape[1], -1)
        variances[:, 1:] = variances[:, 1:].sum(axis=1, keepdims=True)
        # The readings have a spread of about 1. What varies only by rounding must not be blown up.
        scales = np.maximum(np.sqrt(variances), 1e-6)
        return replace(plain, centres=X.mean(axis=0), scales=scales.ravel())

    def features(self, readings: Scaled, ends: Array) -> Array:
        pieces = min(self.length, _MOST_PIECES)
        width = self.length // pieces
        firsts = (ends - self.length + 1)[:, None] + width * np.arange(pieces)
        means = np.mean([readings.earlier[firsts + k] for k in range(width)], axis=0)
        means[:, -1] += (readings.newest[ends] - readings.earlier[ends]) / width
        means = means.transpose(0, 2, 1)
        levels = means.mean(axis=2, keepdims=True)
        parts = [levels, means - levels] if pieces > 1 else [levels]
        X = np.concatenate(parts, axis=2).reshape(len(ends), -1)
        return np.asarray(((X - self.centres) / self.scales).clip(-_FARTHEST, _FARTHEST))


@dataclass(frozen=True, eq=False)
class WindowModel:
    """A machine for windows of one length, and how rare each of its scores is."""

    windows: Windows
    machine: Region
    knots: Array  # rising scores
    rarities: Array  # for each, minus the decimal logarithm of the share of windows above it

    @classmethod
    def learn(cls, readings: Scaled, length: int, most: int, n_jobs: int | None) -> "WindowModel":
        clipped = readings.clipped()

        def fitted(ends: Array) -> "WindowModel":
            windows = Windows.learn(clipped, length, ends)
            machine = one_class_svm(windows.features(clipped, ends), n_jobs)
            return cls(windows, machine, np.empty(0), np.empty(0))

        model, ends = fitted(readings.ends(length, most)), readings.ends(length, 5 * most)
        knots, rarities = _rarities(model._strangeness(readings, ends))
        if length > 1 and len(ends) < _ENOUGH_APART * length:
            # Windows that overlap are alike, so a model of few finds its own far less strange
            # than later ones. Each stretch is scored by a model of windows that do not touch it.
            scores = []
            for fold in np.array_split(ends, _FOLDS):
                others = ends[(ends <= fold[0] - length) | (ends >= fold[-1] + length)]
                sample = others[:: 1 + len(others) // _MOST_IN_FOLD]
                scores.append(fitted(sample)._strangeness(readings, fold))
            rarities = np.minimum(rarities, np.interp(knots, *_rarities(np.concatenate(scores))))
        return replace(model, knots=knots, rarities=rarities)

    def _strangeness(self, readings: Scaled, ends: Array) -> Array:
        likeness = [
            self.machine.score_samples(self.windows.features(readings, block))
            for block in np.array_split(ends, 1 + len(ends) // _WINDOWS_AT_ONCE)
        ]
        return np.asarray(1 - np.concatenate(likeness) / self.machine.offset_)

    def rarity(self, readings: Scaled, ends: Array) -> Array:
        return np.interp(self._strangeness(readings, ends), self.knots, self.rarities)


def _rarities(scores: Array) -> tuple[Array, Array]:
    """Counted for common scores, and beyond those taken to grow as the log of the density falls.

    To count there too would make a wild spike no rarer than the oddest of some flawless windows.
    """
    falls = -np.log(np.maximum(1 - scores, np.exp(1 - _DEEPEST)))
    first, last = -np.log10([1 - _SLOPE_FROM, 1 - _TAIL])
    counted = np.linspace(0, last, _KNOTS)
    body = np.quantile(falls, 1 - 10**-counted)
    slope = max((body[-1] - np.quantile(falls, _SLOPE_FROM)) / (last - first), _STEEPEST)
    tail = np.linspace(0, np.sqrt(_DEEPEST - body[-1]), _KNOTS)[1:] ** 2
    knots, places = np.unique(-np.expm1(-np.append(body, body[-1] + tail)), return_index=True)
    return knots, np.append(counted, last + tail / slope)[places]
