"""One forecast from many: a weighted mean of the base forecasts, which an SVR corrects."""

import math
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from widemargin.base.plain_data import require
from widemargin.base.warning import catch_warnings
from widemargin.estimators.svm.regressors import SVR
from widemargin.native.memory import Array
from widemargin.tasks.forecasting.bases import CANDIDATES, Bases
from widemargin.tasks.forecasting.panel import Panel

_MOST_FITTED = 3000  # forecasts
_SETTINGS = {"C": 0.5, "gamma": 0.5, "epsilon": 0.2, "tol": 0.01}
_LARGEST_ERROR, _LARGEST_FEATURE = 8.0, 4.0  # in mean errors, and in standard deviations
_MOST_BLOCKS = 20
_PRIOR_STEPS = 4  # a window's own noise counts as much as that of all, at this length


@dataclass(frozen=True)
class OriginPairs:
    """Forecasts to be made, each from an origin to so many steps ahead."""

    origins: Array
    steps: Array
    positions: Array  # of the targets, in the calendar
    truth: Array
    candidates: Array
    naive: Array
    features: Array
    context: Array  # features that have no unit
    scales: Array  # by which errors and features of different series are made alike
    is_intermittent: Array

    @classmethod
    def of(
        cls,
        panel: Panel,
        origins: Array,
        bases: Bases,
        chosen: Array,
        periods: tuple[float, ...],
        known: Array,
        usual_noise: float,
    ) -> Self:
        """`chosen` marks steps of each origin. `known` has the known columns' features by cell."""
        rows, columns = np.nonzero(chosen)
        origins, steps = origins[rows], columns + 1
        targets = origins + steps
        angles = [
            2 * np.pi * panel.positions[targets] / period
            for period in periods
            if panel.has_calendar
        ]
        turns = [turn(angle) for angle in angles for turn in (np.sin, np.cos)]
        context = np.column_stack([*turns, known[targets], known[targets] - known[origins]])
        borrowed = _PRIOR_STEPS**2 / (_PRIOR_STEPS**2 + (bases.lengths - 1) ** 2)
        scales = (1 - borrowed) * bases.noise + borrowed * usual_noise * bases.sizes
        scales = np.maximum(scales, max(usual_noise / 20, 1e-9) * bases.sizes)
        forecasts, naive, features = (each[rows, columns] for each in bases[:3])
        where = origins, steps, panel.positions[targets], panel.values[targets]
        of_origin = scales[rows], bases.is_intermittent[rows]
        return cls(*where, forecasts, naive, features, context, *of_origin)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.steps)

    def take(self, rows: Array) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def sample(self, most: int) -> Self:
        return self.take(np.sort(np.random.default_rng(0).permutation(len(self))[:most]))


def bands_of(steps: Array) -> Array:
    """Steps share their weights in bands: the first, the next three, the next twelve, and so on."""
    return np.ceil(np.log2(steps) / 2).astype(np.intp)


def shares_of(errors: Array, pairs: OriginPairs, horizon: int) -> Array:
    """Weights for the columns of `errors`: equal, but as far as one is shown to be worse.

    Errors of nearby times move together, so their variance is estimated from blocks of time.
    """
    errors = np.abs(errors) / pairs.scales[:, None]
    errors = np.minimum(errors, _LARGEST_ERROR * np.quantile(errors, 0.8) + 1e-9)
    places = pairs.positions - pairs.positions.min()
    count = int(np.clip((places.max() + 1) // max(horizon // 2, 2), 3, _MOST_BLOCKS))
    blocks = places * count // (places.max() + 1)
    excess = errors - errors[:, [errors.mean(axis=0).argmin()]]
    mean = excess.mean(axis=0)
    sums = np.array([(excess[blocks == block] - mean).sum(axis=0) for block in range(count)])
    variance = (sums**2).sum(axis=0) / len(errors) ** 2 * count / (count - 1)
    weights = np.exp(
        -(mean**2) / (4 * (variance + (0.01 * errors.mean(axis=0).min()) ** 2) + 1e-30)
    )
    return np.asarray(weights / weights.sum())


@dataclass(frozen=True)
class Blend:
    """All of a `Correction` but its SVR."""

    horizon: int
    shares: NDArray[np.float64]  # of the candidates, for one band of steps after another
    units: NDArray[np.float64]  # the mean scaled error of their mean, in each band
    centres: NDArray[np.float64]
    spreads: NDArray[np.float64]

    def __post_init__(self) -> None:
        has_steps = self.horizon > 0 and len(self.units) == bands_of(np.array(self.horizon)) + 1
        require(has_steps, "it lacks steps")
        require(len(self.shares) == len(self.units) * len(CANDIDATES), "it lacks base forecasts")
        is_scaled = len(self.centres) == len(self.spreads) and (self.spreads > 0).all()
        require(is_scaled and (self.units > 0).all(), "its features have no scale")

    def bands(self, pairs: OriginPairs) -> Array:
        return bands_of(np.minimum(pairs.steps, self.horizon))

    def base(self, pairs: OriginPairs) -> Array:
        shares = self.shares.reshape(len(self.units), -1)[self.bands(pairs)]
        return np.asarray((pairs.candidates * shares).sum(axis=1))

    def unit(self, pairs: OriginPairs) -> Array:
        return np.asarray(pairs.scales * self.units[self.bands(pairs)])

    def features(self, pairs: OriginPairs) -> Array:
        """Differences only, so that a new level is no surprise."""
        kinds = pairs.candidates.reshape(len(pairs), 2, 2, -1)
        means = [kinds[:, 0].mean(axis=(1, 2)), kinds[:, :, 0].mean(axis=(1, 2))]
        others = np.column_stack([*means, kinds.mean(axis=(1, 2)), pairs.naive])
        sized = np.column_stack([others - self.base(pairs)[:, None], pairs.features])
        steps = np.log(np.minimum(pairs.steps, self.horizon))
        return np.column_stack(
            [np.arcsinh(sized / self.unit(pairs)[:, None]), steps, pairs.context]
        )

    def inputs(self, pairs: OriginPairs) -> Array:
        X = (self.features(pairs) - self.centres) / self.spreads
        return np.asarray(np.clip(X, -_LARGEST_FEATURE, _LARGEST_FEATURE) / math.sqrt(X.shape[1]))


@dataclass(frozen=True)
class Correction:
    blend: Blend
    svr: Any

    @classmethod
    def fit(cls, pairs: OriginPairs, horizon: int, n_jobs: int | None) -> Self:
        bands, shares, units = bands_of(pairs.steps), [], []
        for band in range(bands_of(np.array(horizon)) + 1):
            near = pairs.take(np.abs(bands - band) == np.abs(bands - band).min())
            errors = near.candidates - near.truth[:, None]
            shares.append(shares_of(errors, near, min(4**band, horizon)))
            misses = np.abs(errors @ shares[-1]) / near.scales
            units.append(np.minimum(misses, 3 * np.quantile(misses, 0.9)).mean() + 1e-6)
        parts = horizon, np.concatenate(shares), np.array(units)
        pairs = pairs.sample(_MOST_FITTED)
        X = Blend(*parts, np.zeros(1), np.ones(1)).features(pairs)
        blend = Blend(*parts, X.mean(axis=0), np.maximum(X.std(axis=0), 0.05))
        y = np.clip(
            (pairs.truth - blend.base(pairs)) / blend.unit(pairs), -_LARGEST_ERROR, _LARGEST_ERROR
        )
        with catch_warnings(action="ignore"):  # a perfect base leaves nothing to fit
            return cls(
                blend, SVR(n_jobs=n_jobs).set_params(**_SETTINGS).fit(blend.inputs(pairs), y)
            )

    def parts(self, pairs: OriginPairs) -> tuple[Array, Array]:
        """The base forecast, and what the SVR would add to it.

        Its loss aims at the median, which for intermittent sales is far below their mean.
        """
        change = self.blend.unit(pairs) * self.svr.predict(self.blend.inputs(pairs))
        return self.blend.base(pairs), np.where(pairs.is_intermittent, 0, change)
