"""Quick trials on a few hundred rows, which settle what must be known before any search.

Each fits a small kernel ridge model, f = K (K + ridge I)^-1 y, in the folds that it is given.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from widemargin.evaluation.splitters import Fold, Splitter
from widemargin.features.dates import HELD_FROM, Trend
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, dense
from widemargin.native.threads import single_threaded_blas
from widemargin.predictors.links import PowerLink, powered

TRIAL_ROWS, FEWEST_TRIAL_ROWS = 1000, 30
_RIDGES = 0.01, 0.1, 1.0
_MOST_CLASSES = 20
_MEMORY = 0.05  # share of the rows' time over which a level is taken to last
_BEYOND_CHANCE, _FOR_A_TIME = 3, 2.5  # standard errors; a needless split in time does less harm
_NOTABLE_DROP, _NOTABLE_RATIO = 0.03, 1.5  # in R squared, or else in the squared error
_CLOSE = 1.25  # times the squared error; one period differs from the next by as much
_LEAST_GAIN = 0.01  # of the squared error, for which a model may be less plain


class QuickTrial:
    """Classes become a column of 0 and 1 for each. All targets are scaled to a variance of 1."""

    def __init__(self, X: Matrix, y: Array, *, are_classes: bool) -> None:
        products = dense(X @ X.T)
        means = products.mean(axis=0)
        self._products = products - means - means[:, None] + means.mean()
        self._variance = float(self._products.diagonal().mean()) or 1.0
        Y = y[:, None] == np.argsort(-np.bincount(y))[:_MOST_CLASSES] if are_classes else y[:, None]
        self._y, self._Y = y, (Y - Y.mean(axis=0)) / (np.sqrt(Y.var(axis=0).sum()) or 1.0)

    def _kernel(self, *, is_linear: bool = False, trend: Array | None = None) -> Array:
        products = self._products if trend is None else self._products + np.outer(trend, trend)
        if is_linear:
            return np.asarray(1 + products / self._variance)
        halves = products.diagonal() / 2
        return np.asarray(1 + np.exp((products - halves - halves[:, None]) / self._variance))

    def _losses(self, fits: list[tuple[Array, Fold]], Y: Array) -> Array:
        """Each row's squared error at the best ridge, or NaN if it is never tested."""
        errors = [np.square(found - Y).sum(axis=1) for found in _predictions(fits, Y)]
        return np.asarray(min(errors, key=np.nanmean))

    def leak(self, splitter: Splitter, looser: Splitter) -> float:
        """How much lower R squared is in the splitter's folds than in looser ones, if clearly so.

        The model is given every chance to recognise a group, or to remember a recent level or
        slope. The features must lack the trend of its times.
        """
        kernels, count, extra = [self._kernel()], 5, np.zeros(1)
        if (times := splitter.times) is not None:
            # A kernel fades along a trend, so it takes one only where that helps, as a model does.
            kernels.append(self._kernel(trend=_standardised(times)))
            ranks = np.sort(times).searchsorted(times) / len(times)
            memory = np.exp(-np.abs(ranks - ranks[:, None]) / _MEMORY)
            extra, count = 0.3 * memory, 3
            kernels.append(kernels[0] + extra * self._products / self._variance)  # slopes drift too
        if splitter.groups is not None:
            extra = extra + 0.3 * (splitter.groups == splitter.groups[:, None])
        kernels = [K + extra for K in kernels]
        sides = splitter.folds(), looser.folds(count)
        if not all(sides):
            return 0.0
        Y = self._Y
        if looser.groups is not None and splitter.has_lasting_groups:
            # Neither side can know a new group's level, and that error would drown the time's.
            is_alike = looser.groups == looser.groups[:, None]
            Y = Y - is_alike @ Y / is_alike.sum(axis=1, keepdims=True)
        apart, mixed = (
            min((self._losses([(K, fold) for fold in folds], Y) for K in kernels), key=np.nanmean)
            for folds in sides
        )
        tested = np.isfinite(apart + mixed)
        if tested.sum() < FEWEST_TRIAL_ROWS / 2:
            return 0.0
        # If the further column does not matter, the looser splitter's units are independent.
        drops = (apart - mixed)[tested]
        units = np.arange(len(drops)) if looser.is_random else looser.blocks()[tested]
        error = np.linalg.norm(np.bincount(units, drops - drops.mean())) / len(drops)
        is_clear = drops.mean() > (_BEYOND_CHANCE if times is None else _FOR_A_TIME) * error
        least = min(
            _NOTABLE_DROP, max((_NOTABLE_RATIO - 1) * mixed[tested].mean(), _NOTABLE_DROP / 2)
        )
        return float(drops.mean()) if is_clear and drops.mean() > least else 0.0

    def trend(self, splitter: Splitter, *, is_linear: bool) -> Trend:
        """The form of a date's trend that does best on later rows. The features must lack it."""
        assert splitter.times is not None
        times = _standardised(splitter.times)
        if not (folds := replace(splitter, groups=None).folds()):
            return "held"

        def loss(trend: Trend) -> float:
            ends = [
                np.quantile(times[fold.train], HELD_FROM) if trend == "held" else np.inf
                for fold in folds
            ]
            values = [np.minimum(times, end) * (trend != "none") for end in ends]
            kernels = (self._kernel(is_linear=is_linear, trend=each) for each in values)
            return float(np.nanmean(self._losses(list(zip(kernels, folds, strict=True)), self._Y)))

        # A kernel fades with distance, so it cannot carry a trend on.
        choices: tuple[Trend, ...] = ("none", "held", "linear") if is_linear else ("none", "held")
        losses = {k: loss(k) * (1 + _LEAST_GAIN * place) for place, k in enumerate(choices)}
        best = min(choices, key=losses.__getitem__)
        # A few periods cannot settle a close call. If the level is known to wander, a kernel keeps
        # the latest, or it would answer with a long-past mean that other columns have dated.
        is_close = best == "none" and not is_linear and losses["held"] < _CLOSE * losses["none"]
        return "held" if is_close and self.leak(splitter, Splitter(splitter.strata)) else best

    def power(
        self, folds: list[Fold], powers: tuple[float, ...], *, is_linear: bool
    ) -> tuple[float, float]:
        """The least squared error in the target's own units, and the power that gives it."""
        y, K = self._y, self._kernel(is_linear=is_linear)
        Y, rows = (
            np.column_stack([powered(y, k) for k in powers]),
            np.hstack([f.test for f in folds]),
        )
        found = _predictions([(K, fold) for fold in folds], Y - Y.mean(axis=0)) + Y.mean(axis=0)

        def loss(power: float, values: Array) -> float:
            if power != 1:
                link = PowerLink.to_median(power, y).to_mean(values, y[rows], np.ones(len(rows)))
                values = link(values)
            return float(np.square(values - y[rows]).mean())

        losses = [(loss(p, each[rows, k]), p) for k, p in enumerate(powers) for each in found]
        return min(losses, key=lambda pair: pair[0])


def _standardised(times: Array) -> Array:
    return np.asarray((times - times.mean()) / (times.std() or 1.0))


def _predictions(fits: list[tuple[Array, Fold]], Y: Array) -> Array:
    """By ridge, row and target."""
    found = np.full((len(_RIDGES), *Y.shape), np.nan)
    with single_threaded_blas():  # whose rounding does not depend on the machine's cores
        for K, (train, test) in fits:
            known, new = (K.take(rows, 0).take(train, 1) for rows in (train, test))
            for place, ridge in enumerate(_RIDGES):
                shifted = known.copy().T  # which LAPACK can factor in place
                shifted[np.diag_indices(len(train))] += ridge
                factor = cho_factor(shifted, lower=True, overwrite_a=True, check_finite=False)
                found[place, test] = new @ cho_solve(factor, Y[train], check_finite=False)
    return found
