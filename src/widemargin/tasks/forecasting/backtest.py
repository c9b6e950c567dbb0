"""Fits a forecaster to a panel, and tests it on the latest part, which it has not seen.

Time is cut in three. A model of the first part shows on the second how far its SVR can be trusted.
A model of those two is tested on the third. The model that is kept has learnt from all.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from widemargin.base.plain_data import require
from widemargin.native.memory import Array
from widemargin.tasks.forecasting.bases import bases_of, shared_seasons, window_length
from widemargin.tasks.forecasting.correction import Correction, Pairs, shares_of
from widemargin.tasks.forecasting.known import Effects, Known
from widemargin.tasks.forecasting.panel import Panel
from widemargin.tasks.forecasting.seasons import is_measurable

_TESTED_ONE_IN = 5
_MOST_ORIGINS, _FEWEST_ORIGINS = 240, 30  # times from which forecasts are tried
_MOST_WINDOWS, _MOST_CELLS = 5000, 800_000  # over all series
_MOST_PAIRS = 20_000  # in each part
_TRUSTS = np.array([0.0, 0.5, 1.0])  # shares of the SVR's correction
_HALF_TRUST = 40  # so few tested values earn half the trust that they seem to
_MOST_BLOCKS, _FEWEST_BLOCKS = 20, 4
_LEAST_GAIN, _GAIN_BEYOND_DOUBT = 0.02, 0.2  # shares of a naive error
_QUANTILES = np.linspace(0, 1, 201)
_BLOCK_STEPS = 1 << 17


@dataclass(frozen=True)
class Learnt:
    """What a forecaster keeps beside its `Correction`."""

    periods: tuple[float, ...]
    shared: tuple[NDArray[np.float64], ...]  # the series' mean season, for each period
    effects: Effects
    usual_noise: float  # as a share of a series' size
    trust: float  # the share of the SVR's correction that is applied
    growth: NDArray[np.float64]  # of the scaled error, step by step
    misses: NDArray[np.float64]  # quantiles of the error, in units of that
    evidence: float  # about how many independent errors those come from

    def __post_init__(self) -> None:
        sizes = [round(period) for period in self.periods]
        is_whole = sizes == [len(each) for each in self.shared] and min(sizes, default=2) > 1
        require(is_whole, "its seasons do not suit their periods")
        has_errors = len(self.growth) and len(self.misses) == len(_QUANTILES) and self.evidence > 0
        require(has_errors, "it lacks its errors")

    def reaches(self, steps: Array, level: float) -> Array:
        """Half the width of each step's interval, in scaled units. A later step's is wider."""
        tested = len(self.growth)
        growth = self.growth[np.minimum(steps, tested) - 1] * np.sqrt(np.maximum(steps / tested, 1))
        share = level + (1 - level) * min(level / (1 - level) / self.evidence, 1) / 2
        return np.asarray(growth * np.interp(share, _QUANTILES, self.misses))


def predict(
    learnt: Learnt, correction: Correction, panel: Panel, numbers: Array, chosen: Array
) -> tuple[Array, Array]:
    """The forecasts of the `chosen` steps after each series' last value, and their scales."""
    effects, found = learnt.effects.each(numbers, panel), []
    known, total = _known_features(learnt.effects, numbers, effects), effects.sum(axis=1)
    shared, wanted = [each[None] for each in learnt.shared], np.flatnonzero(chosen.any(axis=1))
    for rows in np.array_split(wanted, min(-(-chosen.size // _BLOCK_STEPS), len(wanted))):
        origins, periods = panel.lasts[rows], learnt.periods
        bases = bases_of(panel, origins, periods, total, shared, np.zeros(len(rows), np.intp))
        pairs = Pairs.of(panel, origins, bases, chosen[rows], periods, known, learnt.usual_noise)
        base, change = correction.parts(pairs)
        found.append((panel.bounded(base + learnt.trust * change, pairs.origins), pairs.scales))
    values, scales = map(np.concatenate, zip(*found, strict=True))
    return values, scales


def _known_features(effects: Effects, numbers: Array, each: Array) -> Array:
    """The whole effect, and each column. A category stands as its effect."""
    if not effects.columns:
        return numbers
    are_numbers = np.array([column.levels is None for column in effects.columns])
    return np.column_stack([10 * each.sum(axis=1), np.where(are_numbers, numbers, 10 * each)])


@dataclass(frozen=True)
class Backtest:
    """Forecasts of the latest part, from a model of what came before."""

    pairs: Pairs
    series: Array
    forecasts: dict[str, Array]  # by "svr", "base", "naive" and "seasonal_naive"
    season: int | None  # of the best seasonal-naive forecast
    span: int  # in steps

    def errors(self, name: str) -> Array:
        return np.asarray(np.abs(self.forecasts[name] - self.pairs.truth))

    def beats(self, rival: str, horizon: int) -> bool:
        """By more than chance. Errors of nearby times move together, so blocks are compared."""
        theirs = self.errors(rival)
        gains = (theirs - self.errors("svr"))[np.argsort(self.pairs.positions, kind="stable")]
        blocks = min(self.span // horizon, _MOST_BLOCKS, len(gains))
        if blocks < _FEWEST_BLOCKS and len(np.unique(self.series)) >= _MOST_BLOCKS:
            gains, blocks = (theirs - self.errors("svr"))[np.argsort(self.series)], _MOST_BLOCKS
        if blocks < _FEWEST_BLOCKS:
            return bool(gains.mean() > _GAIN_BEYOND_DOUBT * theirs.mean())
        means = [block.mean() for block in np.array_split(gains, blocks)]
        doubt = 2 * np.std(means, ddof=1) / math.sqrt(blocks)
        return bool(gains.mean() > max(doubt, _LEAST_GAIN * theirs.mean()))

    def means_by(self, groups: Array) -> tuple[Array, dict[str, Array]]:
        """The groups that were tested, such as steps or series, and the mean errors in each."""
        found, places, counts = np.unique(groups, return_inverse=True, return_counts=True)
        return found, {k: np.bincount(places, self.errors(k)) / counts for k in self.forecasts}

    @classmethod
    def of(
        cls, panel: Panel, pairs: Pairs, own: dict[str, Array], seasons: tuple[int, ...], span: int
    ) -> Self:
        naive = {each: panel.naive(pairs.origins, pairs.steps, each) for each in (1, *seasons)}
        season = min(seasons, key=lambda k: np.abs(naive[k] - pairs.truth).mean(), default=None)
        forecasts = {name: panel.bounded(values, pairs.origins) for name, values in own.items()}
        forecasts |= {"naive": naive[1], "seasonal_naive": naive[season or 1]}
        return cls(pairs, panel.owners[pairs.origins], forecasts, season, span)


def cuts_of(panel: Panel, periods: tuple[float, ...]) -> tuple[int, int, int, int]:
    """The positions at which the three parts start, and that after the last."""
    places = np.sort(panel.positions[~np.isnan(panel.values)])
    end, longest = int(places[-1]) + 1, int(panel.lengths.max())
    tested = int(np.quantile(places, 1 - 1 / _TESTED_ONE_IN, method="higher"))
    tested = min(tested, end - min(panel.horizon, longest // 3))
    earlier = places[places < tested]
    start = int(places[0]) + 2
    # Forecasts from before a season shows say little about those that use it.
    for period in periods:
        wait = next(
            n for n in range(round(period), 2 * round(period) + 4) if is_measurable(period, n)
        )
        if places[0] + wait < start + (tested - start) * 3 // 4:
            start = max(start, int(places[0]) + wait)
    start = max(start, int(earlier[len(earlier) // 5]))
    return start, start + (tested - start) * 2 // 3 + 1, tested, end


def fit(
    panel: Panel,
    periods: tuple[float, ...],
    seasons: tuple[int, ...],
    columns: tuple[Known, ...],
    numbers: Array,
    n_jobs: int | None,
) -> tuple[Learnt, Correction, Backtest]:
    horizon, cuts = panel.horizon, cuts_of(panel, periods)
    effects = [Effects.fit(columns, numbers, panel, periods, end) for end in cuts[1:]]
    origins, parts, noise = _origins(panel, periods, cuts), [], None
    places = panel.positions[origins]
    for part, fitted in enumerate([effects[0], *effects[:2]]):
        own = origins[(places >= cuts[part] - 1) & (places < cuts[part + 1] - 1)]
        if not len(own):
            raise ValueError("The series has too many missing values to learn from.")
        each = fitted.each(numbers, panel)
        total, groups = each.sum(axis=1), np.unique(panel.positions[own], return_inverse=True)[1]
        shared = shared_seasons(panel, own, groups, periods, total)
        bases = bases_of(panel, own, periods, total, shared, groups)
        noise = float(np.median(bases.noise / bases.sizes)) if noise is None else noise
        known, chosen = (
            _known_features(fitted, numbers, each),
            ~np.isnan(panel.values[panel.ahead(own)]),
        )
        parts.append(Pairs.of(panel, own, bases, chosen, periods, known, noise).sample(_MOST_PAIRS))
    early, middle, late = parts
    everything = Pairs.joined(parts)
    early, middle = early.take(early.positions < cuts[1]), middle.take(middle.positions < cuts[2])
    if not (len(early) and len(middle) and len(late)) or noise is None:
        raise ValueError("The series has too many missing values to learn from.")

    first = Correction.fit(early, horizon, n_jobs).parts(middle)
    seen = everything.take(everything.positions < cuts[2])
    second = Correction.fit(seen, horizon, n_jobs).parts(late)
    trust = _trust(middle, *first, horizon)
    own_forecasts = {"svr": second[0] + trust * second[1], "base": second[0]}
    test = Backtest.of(panel, late, own_forecasts, seasons, cuts[3] - cuts[2])

    unseen, (base, change) = Pairs.joined([middle, late]), np.hstack([first, second])
    trust = _trust(unseen, base, change, horizon)
    errors = (
        np.abs(panel.bounded(base + trust * change, unseen.origins) - unseen.truth) / unseen.scales
    )
    growth = _growth(errors, unseen.steps, horizon)
    misses = np.quantile(errors / growth[unseen.steps - 1], _QUANTILES)
    evidence = len(np.unique(unseen.origins + unseen.steps)) / math.sqrt(horizon)
    total, together = effects[2].each(numbers, panel).sum(axis=1), np.zeros(len(panel.lasts), np.intp)
    shared = [each[0] for each in shared_seasons(panel, panel.lasts, together, periods, total)]
    learnt = Learnt(periods, tuple(shared), effects[2], noise, trust, growth, misses, evidence)
    return learnt, Correction.fit(everything, horizon, n_jobs), test


def _origins(panel: Panel, periods: tuple[float, ...], cuts: tuple[int, ...]) -> Array:
    """The same times in every series, or in as many series as the work allows."""
    rng, lengths = np.random.default_rng(0), panel.lengths
    cells = np.minimum(lengths, window_length(periods)).mean() + 4 * panel.horizon
    windows = max(min(_MOST_WINDOWS, int(_MOST_CELLS / cells)), _FEWEST_ORIGINS)
    count = int(np.clip(windows // len(lengths), _FEWEST_ORIGINS, _MOST_ORIGINS))
    is_usable = ~np.isnan(panel.values)
    is_usable[panel.lasts] = False
    found = []
    for part, share in enumerate((0.4, 0.25, 0.35)):
        inside = (panel.positions >= cuts[part] - 1) & (panel.positions < cuts[part + 1] - 1)
        usable = np.flatnonzero(is_usable & inside)
        times = rng.permutation(np.unique(panel.positions[usable]))[: round(share * count)]
        usable = usable[np.isin(panel.positions[usable], times)]
        found.append(rng.permutation(usable)[: round(share * windows)])
    return np.sort(np.concatenate(found))


def _trust(pairs: Pairs, base: Array, change: Array, horizon: int) -> float:
    errors = (base - pairs.truth)[:, None] + change[:, None] * _TRUSTS
    values = len(np.unique(pairs.origins + pairs.steps))
    return float(shares_of(errors, pairs, horizon) @ _TRUSTS) * values / (values + _HALF_TRUST)


def _growth(errors: Array, steps: Array, horizon: int) -> Array:
    """A smooth, rising curve through the mean errors of steps 1, 2, 3 to 4, 5 to 8 and so on."""
    errors = np.minimum(errors, 3 * np.quantile(errors, 0.9)) + 1e-9
    _, bands, counts = np.unique(np.ceil(np.log2(steps)), return_inverse=True, return_counts=True)
    middles, means = np.bincount(bands, np.log(steps)) / counts, np.bincount(bands, errors) / counts
    logs, rising = (
        np.log(np.arange(1, horizon + 1)),
        np.log(isotonic_regression(means, weights=counts).x),
    )
    slope = min((rising[-1] - rising[0]) / max(np.ptp(middles), 1), 0.5)
    curve = np.interp(logs, middles, rising) + slope * np.maximum(logs - middles[-1], 0)
    # Whatever the backtest shows, a series has more time to change before a later step.
    return np.asarray(np.exp(curve + 0.02 * logs))
