"""Scores each row of a series by the windows that end with it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from widemargin.estimators.svm.one_class import Region
from widemargin.features.features import Features
from widemargin.features.unseen import Unseen
from widemargin.native.memory import Array
from widemargin.tables.parsing.columns import Table
from widemargin.tables.readers.sources import Data
from widemargin.tasks.common.reading import Announce, Read, features_of, read_whole
from widemargin.tasks.common.times import given_times
from widemargin.tasks.detection.checks import Checks
from widemargin.tasks.detection.detectors import Detector, Outliers, Stretch, gamma_of, likeliest
from widemargin.tasks.detection.reasons import Reason, Reasons, Usual, cell_at, farthest_columns
from widemargin.tasks.detection.series import Scales, Series, interpolated, warn_of_gaps
from widemargin.tasks.detection.windows import Scaled, WindowModel

_JOINED_WITHIN = 16  # rows between flags of one interval
_ROWS_AT_ONCE = 1 << 14


@dataclass(frozen=True, eq=False)
class OtherColumns:
    """Those that are no readings, but in which a new value would be a surprise."""

    features: Features
    checks: Checks
    usual: tuple[Usual, ...]  # for each check

    def failed(self, table: Table) -> Array:
        unseen, found = Unseen(), []
        for first in range(0, len(table), _ROWS_AT_ONCE):
            block = table.take(slice(first, first + _ROWS_AT_ONCE))
            found.append(
                self.checks.failed(features_of(self.features, block, block.places, unseen))
            )
        return np.concatenate(found)


class Prepared(NamedTuple):
    """A table as a detector sees it. The arrays follow `series.rows`."""

    table: Table
    series: Series
    readings: Scaled
    places: Array  # of each row's series among those of training
    is_blank: Array  # for each reading: whether it has been so for longer than ever in training
    failed: Array  # for each check of the other columns
    previous: tuple[Array, Array]  # as `Series.previous` gives them


@dataclass(frozen=True, eq=False, repr=False)
class SeriesDetector(Detector):
    time_columns: tuple[str, ...]
    series_columns: tuple[str, ...]
    columns: tuple[str, ...]
    models: tuple[WindowModel, ...]
    # None in a file of version 1, whose windows are centred on their rows.
    scales: Scales | None
    others: OtherColumns | None

    @property
    def time(self) -> str:
        return self.time_columns[0]

    @property
    def machines(self) -> list[Region]:
        return [each.machine for each in self.models]

    def read(self, data: Data, read: Read, announce: Announce) -> Prepared:
        names = [*self.time_columns, *self.series_columns, *self.columns]
        names += self.others.features.columns if self.others else []
        table = read_whole(data, self.schema, names, read, announce)
        parts = self.time_columns, self.series_columns, self.columns
        return self.prepare(table, Series.of(table, *parts, is_later=True))

    def prepare(self, table: Table, series: Series) -> Prepared:
        source, count = table.places.source, len(series.rows)
        failed = (
            self.others.failed(table)[series.rows] if self.others else np.zeros((count, 0), bool)
        )
        if self.scales is None:
            values = interpolated(series, self.columns, source)
            warn_of_gaps(series, self.columns, source, "from the neighbouring rows")
            readings = Scaled(values, values, series.ages)
            return Prepared(
                table, series, readings, series.owners, failed, failed, series.previous()
            )
        warn_of_gaps(series, self.columns, source, "with the reading before")
        places = self.scales.places(series, table)
        readings = Scaled.of(self.scales.applied(series, places), series.ages)
        is_blank = series.gap_lengths() > self.scales.longest_gaps
        return Prepared(table, series, readings, places, is_blank, failed, series.previous())

    def _windows(self, model: WindowModel, readings: Scaled) -> Array:
        """For each row, the last row of its window, or -1 if it has none."""
        length, rows = model.windows.length, np.arange(len(readings.ages))
        if self.scales is None and length <= len(rows):
            return np.asarray((rows + (length - 1) // 2).clip(length - 1, len(rows) - 1))
        return np.where(readings.ages >= length - 1, rows, -1)

    def rarities(self, readings: Scaled) -> Array:
        """For each length of window, and each row."""
        found = np.zeros((len(self.models), len(readings.ages)))
        for model, own in zip(self.models, found, strict=True):
            if (has_one := (ends := self._windows(model, readings)) >= 0).any():
                own[has_one] = model.rarity(readings, ends[has_one])
        return found

    def scores(self, prepared: Prepared, rarities: Array) -> Array:
        """A row is as strange as the rarest of its windows, and a failed check outweighs any."""
        penalty = 1 + max(model.rarities[-1] for model in self.models)
        failures = prepared.is_blank.sum(axis=1) + prepared.failed.sum(axis=1)
        scores = np.full(len(prepared.table), np.nan)
        scores[prepared.series.rows] = rarities.max(axis=0) + penalty * failures
        return scores

    def locate(self, prepared: Prepared, rarities: Array) -> Outliers:
        series, scores = prepared.series, self.scores(prepared, rarities)
        rows, owners = series.rows, series.owners
        flagged = np.flatnonzero(self.flags(scores[rows]))
        breaks = (np.diff(flagged) > _JOINED_WITHIN) | (np.diff(owners[flagged]) != 0)
        stretches = [
            Stretch(int(run[0]), int(run[-1]) + 1, int(rows[run[scores[rows[run]].argmax()]]))
            for run in np.split(flagged, np.flatnonzero(breaks) + 1)
            if len(run)
        ]
        ends = np.array([(each.start, each.stop - 1) for each in stretches], np.intp).reshape(-1, 2)
        times = given_times(series.clock.take(rows[ends.ravel()]))
        names = series.keys.keys[owners[ends[:, 0]]].tolist() if self.series_columns else []
        reasons = self._reasons(prepared, rarities, flagged)
        return replace(
            self._result(
                scores,
                series.lines,
                {int(rows[k]): reasons[k] for k in flagged[rows[flagged].argsort()].tolist()},
            ),
            intervals=list(zip(times[::2], times[1::2], strict=True)),
            interval_series=names,
            _series=series,
            _stretches=stretches,
        )

    def _reasons(self, prepared: Prepared, rarities: Array, flagged: Array) -> dict[int, Reasons]:
        found: dict[int, Reasons] = {place: {} for place in flagged.tolist()}
        for place, k in np.argwhere(prepared.is_blank).tolist():
            found[place][self.columns[k]] = self._reason(prepared, place, k, 1)
        for place, k in np.argwhere(prepared.failed).tolist():
            usual = self.others.usual[k]  # type: ignore[union-attr]
            cell = cell_at(prepared.table[usual.column], prepared.series.rows[place])
            found[place][usual.column] = Reason(cell, usual.values)
        # The shortest window that is strange enough says best what is wrong.
        is_strange = self.flags(rarities[:, flagged])
        shortest = np.where(is_strange.any(axis=0), is_strange.argmax(axis=0), -1)
        for number, model in enumerate(self.models):
            if not len(places := flagged[shortest == number]):
                continue
            machine, ends = model.machine, self._windows(model, prepared.readings)
            usual_windows = likeliest(machine, machine.support_vectors_)
            starts = np.arange(0, width := usual_windows.shape[1], width // len(self.columns))
            for block in np.array_split(places, 1 + len(places) // _ROWS_AT_ONCE):
                X = model.windows.features(prepared.readings, ends[block])
                farthest = farthest_columns(X, usual_windows, gamma_of(machine), starts)
                for place, columns in zip(block.tolist(), farthest, strict=True):
                    for k in columns:
                        reason = self._reason(prepared, place, k, model.windows.length)
                        found[place].setdefault(self.columns[k], reason)
        return found

    def _reason(self, prepared: Prepared, place: int, column: int, rows: int) -> Reason:
        cell = cell_at(prepared.table[self.columns[column]], prepared.series.rows[place])
        if (scales := self.scales) is None:
            return Reason(cell, (), rows)
        own = prepared.places[place]
        usual = np.array([scales.of(each, own)[column] for each in (scales.lows, scales.highs)])
        if column in scales.totals:  # the reading before, and the usual rise since
            before, back = (each[place, column] for each in prepared.previous)
            usual = usual[:0] if np.isnan(before) else before + back * usual
        return Reason(cell, tuple(usual.tolist()), rows)

    def find_outliers(self, table: Data, read: Read, announce: Announce) -> Outliers:
        prepared = self.read(table, read, announce)
        return self.locate(prepared, self.rarities(prepared.readings))

    def scores_in_blocks(
        self, table: Data, read: Read, announce: Announce
    ) -> Iterator[tuple[Array, Array]]:
        prepared = self.read(table, read, announce)
        yield self.scores(prepared, self.rarities(prepared.readings)), prepared.series.lines
