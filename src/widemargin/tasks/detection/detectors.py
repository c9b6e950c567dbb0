"""A fitted one-class SVM that scores rows, and what it returns. Higher is stranger."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from widemargin.estimators.common.estimator import predictor_of
from widemargin.estimators.compression.report import Compression, combined
from widemargin.estimators.svm.one_class import OneClassSVM, Region
from widemargin.estimators.tuning.space import moments
from widemargin.features.features import Features
from widemargin.native.matrices import row_keys, with_width
from widemargin.native.memory import Array
from widemargin.native.once import cached_property
from widemargin.native.rows import Matrix, dense
from widemargin.tables.dataset import Dataset, Inputs
from widemargin.tables.parsing.columns import Table
from widemargin.tables.parsing.schema import Schema
from widemargin.tables.readers.sources import Data
from widemargin.tasks.common.background import BACKGROUND_ROWS, Background, evenly
from widemargin.tasks.common.reading import Announce, Read, blocks_of, silence
from widemargin.tasks.detection.checks import Checks
from widemargin.tasks.detection.reasons import (
    MIDDLE,
    Reason,
    Reasons,
    Usual,
    cell_at,
    farthest_columns,
)
from widemargin.tasks.detection.series import Series

# With half of the rows as support vectors the score ranks all rows by density, and the rate then
# sets a threshold of its own. A small nu would bend the boundary round the outliers themselves.
_NU = 0.5
_FEW = 0.1  # share of the rows
_APART = 0.5  # share of the way from the median score to the highest, with no score in it
# A threshold is often a training row's own score, which another processor may round differently.
ROUNDING = 1e-12
_SUSPECTS = 10  # rows that a result keeps whole, for its report


class Stretch(NamedTuple):
    """Flags that are close together, by their places in `Series.rows`."""

    start: int
    stop: int
    peak: int  # the strangest row's position in the table


class Suspect(NamedTuple):
    score: float
    row: Dataset
    place: int  # in the table


def strangest(
    rows: Dataset, scores: Array, first: int = 0, so_far: Sequence[Suspect] = ()
) -> list[Suspect]:
    places = np.argsort(-scores, kind="stable")[:_SUSPECTS].tolist()
    found = [Suspect(float(scores[k]), rows.take(slice(k, k + 1)), first + k) for k in places]
    return sorted([*so_far, *found], key=lambda each: -each.score)[:_SUSPECTS]


@dataclass(frozen=True, eq=False, repr=False)
class Outliers:
    """What `outliers` returns.

    Attributes
    ----------
    scores, flags : array
        For each row, in order: how strange it is, and whether that is above `threshold`.
        In a series, a row without a time has NaN and is not flagged.
    reasons : dict
        For the position of each flagged row, a dict of the columns that made it strange, strangest
        first. Each has the row's `value`, and what is `usual`: a range, or the commonest values.
    intervals : list of (start, end)
        In a series, the first and last time of each stretch of flagged rows.
    interval_series : list
        With `series`, the series that each of the intervals is in.
    threshold : float
    model
        Scores new rows with `model.outliers(table)`. `save` takes it.
    """

    scores: Array
    flags: Array
    reasons: dict[int, Reasons]
    threshold: float
    model: "Detector"
    _lines: Array  # of each row in its file
    intervals: list[tuple[Any, Any]] = field(default_factory=list)
    interval_series: list[Any] = field(default_factory=list)
    _stretches: list[Stretch] = field(default_factory=list)  # one for each interval
    _series: Series | None = None
    _suspects: list[Suspect] = field(default_factory=list)  # of a table, the strangest first

    def _strangest_stretches(self) -> list[int]:
        """The places of the intervals, from the strangest."""
        peaks = [self.scores[each.peak] for each in self._stretches]
        return sorted(range(len(peaks)), key=lambda place: -peaks[place])

    def __repr__(self) -> str:
        return f"<Outliers: {self.flags.sum():,} of {len(self.flags):,} rows flagged>"


def one_class_svm(X: Matrix, n_jobs: int | None, least_variance: float = 0.0) -> OneClassSVM:
    variance = max(moments(X, np.full(X.shape[0], 1 / X.shape[0]))[0], least_variance)
    machine = OneClassSVM(nu=_NU, gamma=1 / (variance or 1.0), n_jobs=n_jobs)
    return machine.fit(X)


def threshold_for(scores: Array, rate: float) -> float:
    """The score that this share of the scores exceed, or as near to that share as ties allow.

    Rather than flag nothing, it flags the highest few if they stand well apart from the rest.
    """
    known = np.sort(scores[~np.isnan(scores)])
    if not rate:
        return float(known[-1])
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
        blocks = self.scores_in_blocks(table, read, silence)
        return np.where(self.flags(np.concatenate([scores for scores, _ in blocks])), -1, 1)

    def find_outliers(self, table: Data, read: Read, announce: Announce) -> Outliers:
        raise NotImplementedError

    def scores_in_blocks(
        self, table: Data, read: Read, announce: Announce
    ) -> Iterator[tuple[Array, Array]]:
        """Blocks of scores, with the line of each."""
        raise NotImplementedError

    def flags(self, scores: Array | float) -> Array:
        return np.asarray(scores > self.threshold + ROUNDING)

    def _result(self, scores: Array, lines: Array, reasons: dict[int, Reasons]) -> Outliers:
        return Outliers(scores, self.flags(scores), reasons, self.threshold, self, lines)


@dataclass(frozen=True, eq=False, repr=False)
class RowDetector(Detector):
    features: Features
    machine: Region
    checks: Checks
    penalty: float  # on the score, for each check that a row fails
    usual: tuple[Usual, ...] = ()
    background: Background | None = None  # for `explain`, and to tell what a row differs from

    @property
    def machines(self) -> list[Region]:
        return [self.machine]

    @property
    def support_vectors_(self) -> Matrix:
        return self.machine.support_vectors_

    def score(self, X: Matrix) -> Array:
        """0 on the SVM's boundary, 1 far from every row, and more for a row that fails a check.

        A row that is a support vector is scored without its own term. So the training rows score
        as new rows would, and a threshold set on them keeps its rate.
        """
        values = predictor_of(self.machine).scores(X)
        penalties = self.penalty * self.checks.failed(X).sum(axis=1)
        return np.asarray((self.own_weights(X) - values) / self.machine.offset_ + penalties)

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
        scores, lines, count = [], [], 0
        suspects: list[Suspect] = []
        reasons: dict[int, Reasons] = {}
        for X, block in blocks_of(table, self.schema, self.features, read, announce=announce):
            scores.append(self.score(X))
            lines.append(block.places.numbers)
            suspects = strangest(block, scores[-1], count, suspects)
            if len(flagged := np.flatnonzero(self.flags(scores[-1]))):
                found = self.reasons(X[flagged], block.take(flagged).inputs)
                reasons |= zip((count + flagged).tolist(), found, strict=True)
            count += len(block)
        whole = self._result(np.concatenate(scores), np.concatenate(lines), reasons)
        return replace(whole, _suspects=suspects)

    def reasons(self, X: Matrix, inputs: Inputs) -> Iterator[Reasons]:
        """For rows that are flagged. Failed checks come first, and then what the SVM objects to."""
        features, others = self.features, self._ordinary_rows
        others = with_width(others, X.shape[1])  # LIBSVM text may have new features
        if not isinstance(inputs, Table) or not features.transforms:
            yield from self._reasons_by_index(X, others)
            return
        names, usual = features.columns, {each.column: each.values for each in self.usual}
        checked, failed = self.checks.columns(features), self.checks.failed(X)
        is_far = self.flags(self.score(X) - self.penalty * failed.sum(axis=1))
        gamma = gamma_of(self.machine)
        for row, farthest in enumerate(farthest_columns(X, others, gamma, features.starts)):
            columns = [names[k] for k in checked[failed[row]].tolist()]
            columns += [names[k] for k in farthest] if is_far[row] or not columns else []
            yield {k: Reason(cell_at(inputs[k], row), usual.get(k, ())) for k in columns}

    def _reasons_by_index(self, X: Matrix, others: Matrix) -> Iterator[Reasons]:
        scale, first = self.features.sparse_scale, self.schema.first_index
        assert scale is not None
        divisors = dict(zip(scale.indices.tolist(), scale.divisors.tolist(), strict=True))
        entries = sp.coo_matrix(others)

        @functools.cache
        def usual(k: int) -> tuple[float, ...]:
            stored = entries.data[entries.col == k] * divisors.get(k, 1.0)
            values = np.pad(stored, (0, others.shape[0] - len(stored)))
            return tuple(np.quantile(values, MIDDLE).tolist())

        def name(k: int) -> str:
            return str(k + (1 if first is None else first)) if k < scale.width else "new features"

        for row, farthest in enumerate(farthest_columns(X, others, gamma_of(self.machine), None)):
            yield {
                name(k): Reason(float(X[row, k]) * divisors.get(k, 1), usual(k)) for k in farthest
            }

    @cached_property
    def _ordinary_rows(self) -> Matrix:
        rows = self.background.rows if self.background else self.machine.support_vectors_
        return likeliest(self.machine, rows)


def gamma_of(machine: Region) -> float:
    return float(predictor_of(machine).kernel.terms[0].gamma)  # type: ignore[union-attr]


def likeliest(machine: Region, rows: Matrix) -> Matrix:
    """Some of the rows, but none of the strangest, which could make an outlier look usual."""
    order = np.argsort(-predictor_of(machine).scores(rows), kind="stable")
    kept = order[: math.ceil((1 - _FEW) * len(order))]
    return rows[kept[evenly(len(kept), BACKGROUND_ROWS)]]


def penalty_for(machine: Region) -> float:
    """Enough to lift the lowest score that the SVM can give above the highest, which is 1."""
    return float(dense(machine.dual_coef_).sum() / machine.offset_[0])
