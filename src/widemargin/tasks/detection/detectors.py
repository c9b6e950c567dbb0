"""Fitted one-class SVMs that score rows, or windows of a series. Higher is stranger."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from widemargin.estimators.common.estimator import predictor_of
from widemargin.estimators.compression.report import Compression, combined
from widemargin.estimators.svm.one_class import OneClassSVM, Region
from widemargin.estimators.tuning.space import moments
from widemargin.features.features import Features
from widemargin.native.matrices import row_keys
from widemargin.native.memory import Array
from widemargin.native.once import cached_property
from widemargin.native.rows import Matrix, dense
from widemargin.tables.dataset import Dataset
from widemargin.tables.parsing.schema import Schema
from widemargin.tables.readers.sources import Data
from widemargin.tasks.common.background import Background
from widemargin.tasks.common.reading import Announce, Read, blocks_of, read_whole, silence
from widemargin.tasks.detection.windows import Series, Windows

# With half of the rows as support vectors the score ranks all rows by density, and the rate then
# sets a threshold of its own. A small nu would bend the boundary round the outliers themselves.
_NU = 0.5
_FEW = 0.1  # share of the rows
_APART = 0.5  # share of the way from the median score to the highest, with no score in it
_KNOTS = 200  # of the map from a window's score to its rarity
_WINDOWS_AT_ONCE = 1 << 14
_JOINED_WITHIN = 16  # rows between flags of one interval
# A threshold is often a training row's own score, which another processor may round differently.
ROUNDING = 1e-12
_SUSPECTS = 10  # rows that a result keeps whole, for its report


class Suspect(NamedTuple):
    score: float
    row: Dataset


def strangest(rows: Dataset, scores: Array, so_far: Sequence[Suspect] = ()) -> list[Suspect]:
    places = np.argsort(-scores, kind="stable")[:_SUSPECTS]
    found = [Suspect(float(scores[k]), rows.take(slice(k, k + 1))) for k in places]
    return sorted([*so_far, *found], key=lambda each: -each.score)[:_SUSPECTS]


@dataclass(frozen=True, eq=False, repr=False)
class Outliers:
    """What `outliers` returns.

    Attributes
    ----------
    scores, flags : array
        For each row, in order: how strange it is, and whether that is above `threshold`.
        In a series, a row without a time has NaN and is not flagged.
    intervals : list of (start, end)
        In a series, the first and last time of each stretch of flagged rows.
    threshold : float
    model
        Scores new rows with `model.outliers(table)`. `save` takes it.
    """

    scores: Array
    flags: Array
    intervals: list[tuple[Any, Any]]
    threshold: float
    model: "Detector"
    _lines: Array  # of each row in its file
    _times: Array | None = None
    _peaks: list[float] = field(default_factory=list)  # the highest score in each interval
    _series: Series | None = None
    _suspects: list[Suspect] = field(default_factory=list)  # of a table, the strangest first

    def __repr__(self) -> str:
        return f"<Outliers: {self.flags.sum():,} of {len(self.flags):,} rows flagged>"


def one_class_svm(X: Matrix, n_jobs: int | None) -> OneClassSVM:
    variance = moments(X, np.full(X.shape[0], 1 / X.shape[0]))[0]
    machine = OneClassSVM(nu=_NU, gamma=1 / (variance or 1.0), n_jobs=n_jobs)
    return machine.fit(X)


def threshold_for(scores: Array, rate: float) -> float:
    """The score that this share of the scores exceed, or as near to that share as ties allow.

    Rather than flag nothing, it flags the highest few if they stand well apart from the rest.
    """
    known = np.sort(scores[~np.isnan(scores)])
    wanted = round(rate * len(known))
    cut = float(known[max(len(known) - 1 - wanted, 0)])
    without_tie, with_tie = np.count_nonzero(known > cut), np.count_nonzero(known >= cut)
    if with_tie == len(known):
        return cut
    below = float(known[-with_tie - 1])
    if with_tie - wanted < wanted - without_tie:
        return below
    is_apart = cut - below >= _APART * (cut - np.median(known))
    if not without_tie and with_tie <= _FEW * len(known) and is_apart:
        return (cut + below) / 2
    return cut


@dataclass(frozen=True, eq=False, repr=False)
class Detector:
    schema: Schema
    threshold: float

    @property
    def machines(self) -> list[Region]:
        raise NotImplementedError

    @property
    def compression_(self) -> Compression:
        """What `compress` measured, if that made this model."""
        return combined([machine.compression_ for machine in self.machines])

    def outliers(self, table: Data, *, read: Read = None) -> Outliers:
        """Score and flag new rows, against the threshold of the rows that it was fitted to."""
        return self.find_outliers(table, read, silence)

    def predict(self, table: Data, *, read: Read = None) -> Array:
        """1 for each usual row, and -1 for each that is flagged."""
        return np.where(self.outliers(table, read=read).flags, -1, 1)

    def find_outliers(self, table: Data, read: Read, announce: Announce) -> Outliers:
        raise NotImplementedError

    def scores_in_blocks(
        self, table: Data, read: Read, announce: Announce
    ) -> Iterator[tuple[Array, Array]]:
        """Blocks of scores, with the line of each."""
        raise NotImplementedError

    def flags(self, scores: Array | float) -> Array:
        return np.asarray(scores > self.threshold + ROUNDING)

    def _result(self, scores: Array, lines: Array) -> Outliers:
        return Outliers(scores, self.flags(scores), [], self.threshold, self, lines)


@dataclass(frozen=True, eq=False, repr=False)
class RowDetector(Detector):
    features: Features
    machine: Region
    background: Background | None = None  # for `explain`

    @property
    def machines(self) -> list[Region]:
        return [self.machine]

    @property
    def support_vectors_(self) -> Matrix:
        return self.machine.support_vectors_

    def score(self, X: Matrix) -> Array:
        """0 on the SVM's boundary, and 1 far from every row.

        A row that is a support vector does not vouch for itself. So the training rows score as
        new rows would, and a threshold set on them keeps its rate.
        """
        values = predictor_of(self.machine).scores(X)
        return np.asarray((self.own_weights(X) - values) / self.machine.offset_)

    def own_places(self, X: Matrix) -> Array:
        """Of each row among the support vectors, or -1."""
        return np.array([self._places.get(key, -1) for key in row_keys(X)])

    def own_weights(self, X: Matrix) -> Array:
        """Of each row as a support vector, or 0."""
        return np.asarray(np.append(dense(self.machine.dual_coef_)[0], 0.0)[self.own_places(X)])

    @cached_property
    def _places(self) -> dict[bytes, int]:
        if not hasattr(self.machine, "support_"):  # compressed: no term is one row's own
            return {}
        return {key: place for place, key in enumerate(row_keys(self.machine.support_vectors_))}

    def scores_in_blocks(
        self, table: Data, read: Read, announce: Announce
    ) -> Iterator[tuple[Array, Array]]:
        for X, block in blocks_of(table, self.schema, self.features, read, announce=announce):
            yield self.score(X), block.places.numbers

    def find_outliers(self, table: Data, read: Read, announce: Announce) -> Outliers:
        scores, lines = [], []
        suspects: list[Suspect] = []
        for X, block in blocks_of(table, self.schema, self.features, read, announce=announce):
            scores.append(self.score(X))
            lines.append(block.places.numbers)
            suspects = strangest(block, scores[-1], suspects)
        found = self._result(np.concatenate(scores), np.concatenate(lines))
        return replace(found, _suspects=suspects)


@dataclass(frozen=True, eq=False)
class WindowModel:
    """A machine for windows of one length, and how rare each of its scores was in training."""

    windows: Windows
    machine: Region
    knots: Array  # rising scores
    rarities: Array  # for each, minus the decimal logarithm of the share of windows above it

    @classmethod
    def learn(cls, values: Array, length: int, most: int, n_jobs: int | None) -> Self:
        count = len(values) - length + 1
        starts = np.sort(np.random.default_rng(0).permutation(count)[:most])
        windows = Windows.learn(values, length, starts)
        machine = one_class_svm(windows.features(values, starts), n_jobs)
        model = cls(windows, machine, np.empty(0), np.empty(0))
        rarities, scores = np.linspace(0, np.log10(count), _KNOTS), model._strangeness(values)
        knots, firsts = np.unique(np.quantile(scores, 1 - 10**-rarities), return_index=True)
        # The last knot is for a window that is like none at all.
        return replace(
            model, knots=np.append(knots, 1), rarities=np.append(rarities[firsts], rarities[-1] + 1)
        )

    def _strangeness(self, values: Array) -> Array:
        starts = np.arange(len(values) - self.windows.length + 1)
        likeness = [
            self.machine.score_samples(self.windows.features(values, block))
            for block in np.array_split(starts, 1 + len(starts) // _WINDOWS_AT_ONCE)
        ]
        return np.asarray(1 - np.concatenate(likeness) / self.machine.offset_)

    def rarity(self, values: Array) -> Array:
        """For each row, of the window that is centred on it or nearest to that."""
        found, length = np.interp(self._strangeness(values), self.knots, self.rarities), len(values)
        before = self.windows.length // 2
        return np.pad(found, (before, length - len(found) - before), "edge")


@dataclass(frozen=True, eq=False, repr=False)
class SeriesDetector(Detector):
    time: str
    columns: tuple[str, ...]
    models: tuple[WindowModel, ...]

    @property
    def machines(self) -> list[Region]:
        return [each.machine for each in self.models]

    def score(self, series: Series) -> Array:
        """A row is as strange as the rarest of its windows."""
        usable = [each for each in self.models if each.windows.length <= len(series.values)]
        scores = np.full(len(series.times), np.nan)
        scores[series.rows] = np.max([each.rarity(series.values) for each in usable], axis=0)
        return scores

    def locate(self, series: Series, scores: Array) -> Outliers:
        flagged = series.rows[(places := np.flatnonzero(self.flags(scores[series.rows])))]
        runs = np.split(flagged, np.flatnonzero(np.diff(places) > _JOINED_WITHIN) + 1)
        runs = [run for run in runs if len(run)]
        return replace(
            self._result(scores, series.lines),
            intervals=[(series.times[run[0]], series.times[run[-1]]) for run in runs],
            _times=series.times,
            _series=series,
            _peaks=[float(scores[run].max()) for run in runs],
        )

    def find_outliers(self, table: Data, read: Read, announce: Announce) -> Outliers:
        names = [self.time, *self.columns]
        whole = read_whole(table, self.schema, names, read, announce)
        series = Series.of(whole, self.time, self.columns)
        return self.locate(series, self.score(series))

    def scores_in_blocks(
        self, table: Data, read: Read, announce: Announce
    ) -> Iterator[tuple[Array, Array]]:
        found = self.find_outliers(table, read, announce)
        yield found.scores, found._lines
