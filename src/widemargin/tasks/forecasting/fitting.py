"""Fits a forecaster to a panel, and tests it on the latest part, which it has not seen.

Time is cut in three. A model of the first part shows on the second how much its SVR helps.
A model of those two is tested on the third. The model that is kept has learnt from all.
"""

import math

import numpy as np
from scipy.optimize import isotonic_regression

from widemargin.native.memory import Array
from widemargin.tasks.forecasting.backtest import Backtest
from widemargin.tasks.forecasting.bases import bases_of, shared_seasons, window_length
from widemargin.tasks.forecasting.correction import Correction, OriginPairs, shares_of
from widemargin.tasks.forecasting.known import Effects, KnownColumn
from widemargin.tasks.forecasting.learnt import QUANTILES, Learnt, known_features
from widemargin.tasks.forecasting.panel import Panel
from widemargin.tasks.forecasting.seasons import shortest_for

_TESTED_ONE_IN = 5
_MOST_ORIGINS, _FEWEST_ORIGINS = 240, 30  # times from which forecasts are tried
_MOST_WINDOWS, _MOST_CELLS = 5000, 800_000  # over all series
_MOST_PAIRS = 20_000  # in each part
_SVR_SHARES = np.array([0.0, 0.5, 1.0])  # shares of the SVR's correction
_HALVED_AT = 40  # with so few tested values, the best share is halved
_FEWEST_TIMES = 8
_TOO_FEW = "The series has too many missing values to learn from."


def _cuts(panel: Panel, periods: tuple[float, ...]) -> tuple[int, int, int, int]:
    """The positions at which the three parts start, and that after the last."""
    places, counts = np.unique(panel.positions[~np.isnan(panel.values)], return_counts=True)
    if len(places) < _FEWEST_TIMES:
        raise ValueError(_TOO_FEW)
    ahead = min(panel.horizon, len(places) // 3)
    tested = np.cumsum(counts).searchsorted(counts.sum() * (1 - 1 / _TESTED_ONE_IN), "right")
    tested = int(np.clip(tested, _FEWEST_TIMES - 2, len(places) - max(ahead, 2)))
    start = max(2, tested // 5)
    # Forecasts from before a season shows say little about those that use it.
    for period in periods:
        shown = int(places.searchsorted(places[0] + shortest_for(period)))
        if shown < min(tested * 3 // 4, tested - 4):
            start = max(start, shown)
    middle = start + (tested - start) * 2 // 3
    return int(places[start]), int(places[middle]), int(places[tested]), int(places[-1]) + 1


def fit(
    panel: Panel,
    periods: tuple[float, ...],
    seasons: tuple[int, ...],
    columns: tuple[KnownColumn, ...],
    numbers: Array,
    n_jobs: int | None,
) -> tuple[Learnt, Correction, Backtest]:
    horizon, cuts = panel.horizon, _cuts(panel, periods)
    effects = [Effects.fit(columns, numbers, panel, periods, end) for end in cuts[1:]]
    origins, parts, noise = _origins(panel, periods, cuts), [], None
    places = panel.positions[origins]
    for part, fitted in enumerate([effects[0], *effects[:2]]):
        own = origins[(places >= cuts[part] - 1) & (places < cuts[part + 1] - 1)]
        if not len(own):
            raise ValueError(_TOO_FEW)
        each = fitted.each(numbers, panel)
        total, groups = each.sum(axis=1), np.unique(panel.positions[own], return_inverse=True)[1]
        shared = shared_seasons(panel, own, groups, periods, total)
        bases = bases_of(panel, own, periods, total, shared, groups)
        noise = float(np.median(bases.noise / bases.sizes)) if noise is None else noise
        known = known_features(fitted, numbers, each)
        chosen = ~np.isnan(panel.values[panel.ahead(own)])
        parts.append(
            OriginPairs.of(panel, own, bases, chosen, periods, known, noise).sample(_MOST_PAIRS)
        )
    early, middle, late = parts
    everything = OriginPairs.joined(parts)
    early, middle = early.take(early.positions < cuts[1]), middle.take(middle.positions < cuts[2])
    if not (len(early) and len(middle) and len(late)) or noise is None:
        raise ValueError(_TOO_FEW)

    first = Correction.fit(early, horizon, n_jobs).parts(middle)
    seen = everything.take(everything.positions < cuts[2])
    second = Correction.fit(seen, horizon, n_jobs).parts(late)
    svr_share = _svr_share(middle, *first, horizon)
    own_forecasts = {"svr": second[0] + svr_share * second[1], "base": second[0]}
    test = Backtest.of(panel, late, own_forecasts, seasons, cuts[3] - cuts[2])

    unseen, (base, change) = OriginPairs.joined([middle, late]), np.hstack([first, second])
    svr_share = _svr_share(unseen, base, change, horizon)
    forecasts = panel.bounded(base + svr_share * change, unseen.origins)
    errors = np.abs(forecasts - unseen.truth) / unseen.scales
    growth = _growth(errors, unseen.steps, horizon)
    quantiles = np.quantile(errors / growth[unseen.steps - 1], QUANTILES)
    sample_size = len(np.unique(unseen.origins + unseen.steps)) / math.sqrt(horizon)
    total = effects[2].each(numbers, panel).sum(axis=1)
    together = np.zeros(len(panel.lasts), np.intp)
    shared = [each[0] for each in shared_seasons(panel, panel.lasts, together, periods, total)]
    learnt = Learnt(
        periods, tuple(shared), effects[2], noise, svr_share, growth, quantiles, sample_size
    )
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


def _svr_share(pairs: OriginPairs, base: Array, change: Array, horizon: int) -> float:
    errors = (base - pairs.truth)[:, None] + change[:, None] * _SVR_SHARES
    values = len(np.unique(pairs.origins + pairs.steps))
    return float(shares_of(errors, pairs, horizon) @ _SVR_SHARES) * values / (values + _HALVED_AT)


def _growth(errors: Array, steps: Array, horizon: int) -> Array:
    """A smooth, rising curve through the mean errors of steps 1, 2, 3 to 4, 5 to 8 and so on."""
    errors = np.minimum(errors, 3 * np.quantile(errors, 0.9)) + 1e-9
    _, bands, counts = np.unique(np.ceil(np.log2(steps)), return_inverse=True, return_counts=True)
    middles, means = np.bincount(bands, np.log(steps)) / counts, np.bincount(bands, errors) / counts
    logs = np.log(np.arange(1, horizon + 1))
    rising = np.log(isotonic_regression(means, weights=counts).x)
    slope = min((rising[-1] - rising[0]) / max(np.ptp(middles), 1), 0.5)
    curve = np.interp(logs, middles, rising) + slope * np.maximum(logs - middles[-1], 0)
    # Whatever the backtest shows, a series has more time to change before a later step.
    return np.asarray(np.exp(curve + 0.02 * logs))
