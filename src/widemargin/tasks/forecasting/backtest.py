"""An SVR that corrects a naive forecast, and its errors on the latest part of a series."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.preprocessing import StandardScaler

from widemargin.base.warning import catch_warnings
from widemargin.estimators.svm.regressors import SVR
from widemargin.estimators.tuning.tuned import TunedSVR
from widemargin.native.memory import Array
from widemargin.tasks.forecasting.lags import LaggedRows, Lags

_MOST_FITTED, _MOST_JUDGED, _MOST_TESTED = 4000, 2000, 20_000  # forecasts
_FEWEST_TO_TUNE = 10
_GRID = {"C": [0.0625, 0.25, 1.0, 4.0, 16.0], "gamma": [1 / 64, 1 / 16, 1 / 4, 1.0]}
_EPSILON = 0.05  # of the spread of the base forecast's errors
_FEWEST_ERRORS = 100  # for one step's interval; neighbouring steps make up the number
_MOST_BLOCKS, _FEWEST_BLOCKS = 20, 4
_LEAST_GAIN, _GAIN_BEYOND_DOUBT = 0.02, 0.2  # shares of a naive error


class Forecaster:
    """Is tuned and fitted on the values before `end` only, unless it is given `parameters`."""

    def __init__(
        self, lags: Lags, end: int, n_jobs: int | None, parameters: dict[str, float] | None = None
    ) -> None:
        self._lags, first = lags, min(max(lags.seasons, default=1), end // 2)
        pairs = lags.pairs(first, end, _MOST_FITTED)
        if not len(pairs.steps):
            raise ValueError("The series has too many missing values to learn from.")
        truth = lags.truth(pairs)
        self.season = min(
            (1, *lags.seasons), key=lambda each: np.abs(truth - lags.naive(pairs, each)).mean()
        )
        X, base = self._inputs(pairs)
        self._scaler, self._unit = StandardScaler().fit(X), float(np.abs(truth - base).mean())
        with catch_warnings(action="ignore"):  # a perfect base leaves nothing to fit
            self.parameters = parameters or self._tuned(first, end, n_jobs)
            svr = SVR(epsilon=_EPSILON, n_jobs=n_jobs).set_params(**self.parameters)
            self.svr = svr.fit(*self._problem(pairs))

    def predict(self, pairs: LaggedRows) -> Array:
        X, base = self._inputs(pairs)
        return np.asarray(base + self._unit * self.svr.predict(self._scaled(X)))

    def _inputs(self, pairs: LaggedRows) -> tuple[Array, Array]:
        base = self._lags.naive(pairs, self.season)
        return self._lags.features(pairs, base), base

    def _scaled(self, X: Array) -> Array:
        return np.asarray(self._scaler.transform(X) / math.sqrt(X.shape[1]))

    def _problem(self, pairs: LaggedRows) -> tuple[Array, Array]:
        X, base = self._inputs(pairs)
        return self._scaled(X), (self._lags.truth(pairs) - base) / (self._unit or 1.0)

    def _tuned(self, first: int, end: int, n_jobs: int | None) -> dict[str, float]:
        cut = first + (end - first) * 3 // 4
        early = self._lags.pairs(first, cut, _MOST_FITTED)
        late = self._lags.pairs(cut - 1, end, _MOST_JUDGED)
        if min(len(early.steps), len(late.steps)) < _FEWEST_TO_TUNE:
            return {"C": 1.0, "gamma": 0.25}
        X, y = self._problem(LaggedRows(*np.hstack([early, late])))
        fold = np.split(np.arange(len(y)), [len(early.steps)])
        scoring = "neg_mean_absolute_error"
        search = TunedSVR(
            param_grid=_GRID, cv=[fold], scoring=scoring, epsilon=_EPSILON, tol=0.01, n_jobs=n_jobs
        )
        return dict(search.fit(X, y).best_params_)


@dataclass(frozen=True)
class Backtest:
    """Absolute errors of forecasts from origins that the model never saw."""

    pairs: LaggedRows
    errors: dict[str, Array]
    season: int | None  # of the best seasonal-naive forecast
    parameters: dict[str, float]

    @classmethod
    def run(cls, lags: Lags, start: int, n_jobs: int | None) -> "Backtest":
        model = Forecaster(lags, start, n_jobs)
        pairs = lags.pairs(start - 1, len(lags.values), _MOST_TESTED)
        truth = lags.truth(pairs)
        missed = {each: np.abs(truth - lags.naive(pairs, each)) for each in (1, *lags.seasons)}
        season = min(lags.seasons, key=lambda each: missed[each].mean(), default=None)
        ours = np.abs(truth - model.predict(pairs))
        errors = {"svr": ours, "naive": missed[1], "seasonal_naive": missed[season or 1]}
        return cls(pairs, errors, season, model.parameters)

    def beats(self, rival: str, horizon: int) -> bool:
        """By more than chance. Errors of nearby origins move together, so blocks are compared."""
        theirs = self.errors[rival]
        gains, span = theirs - self.errors["svr"], np.ptp(self.pairs.origins) + 1
        blocks = min(span // horizon, _MOST_BLOCKS, len(gains))
        if blocks < _FEWEST_BLOCKS:
            return bool(gains.mean() > _GAIN_BEYOND_DOUBT * theirs.mean())
        means = [block.mean() for block in np.array_split(gains, blocks)]
        doubt = 2 * np.std(means, ddof=1) / math.sqrt(blocks)
        return bool(gains.mean() > max(doubt, _LEAST_GAIN * theirs.mean()))

    def by_step(self) -> tuple[Array, dict[str, Array]]:
        """The steps ahead that were tested, and each forecast's mean error at them."""
        steps, places, counts = np.unique(self.pairs.steps, return_inverse=True, return_counts=True)
        return steps, {k: np.bincount(places, each) / counts for k, each in self.errors.items()}

    def reaches(self, horizon: int, level: float) -> Array:
        """Half the width of each step's interval. A later step's is never narrower."""
        order = np.argsort(self.pairs.steps, kind="stable")
        steps, errors = self.pairs.steps[order], self.errors["svr"][order]
        reaches: list[Any] = []
        for step in range(1, horizon + 1):
            low, high = steps.searchsorted([step, step + 1])
            low = max(min(low, (low + high - _FEWEST_ERRORS) // 2, len(steps) - _FEWEST_ERRORS), 0)
            near = errors[low : max(high, low + _FEWEST_ERRORS)]
            reaches.append(np.quantile(near, min(level * (1 + 1 / len(near)), 1), method="higher"))
        return np.maximum.accumulate(reaches)
