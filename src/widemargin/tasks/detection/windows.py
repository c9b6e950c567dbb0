"""A series in time order, and its windows as rows of features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from widemargin.base.plain_data import require
from widemargin.base.warning import warn
from widemargin.native.memory import Array
from widemargin.tables.cells.text import counted, quoted
from widemargin.tables.parsing.columns import Table
from widemargin.tasks.common.timeline import time_column, timeline_of

_MOST_PIECES = 16  # a longer window is described by the means of so many pieces


@dataclass(frozen=True)
class Series:
    times: Array  # of every row of the table
    lines: Array
    rows: Array  # those that have a time, in its order
    values: Array  # of those rows, with a column for each reading

    @classmethod
    def of(cls, table: Table, time: str, columns: Sequence[str]) -> Self:
        clock, source = time_column(table, time), table.places.source
        repeats, holes = "each kept as a reading of its own", "which windows pass over"
        rows = timeline_of(table, clock, repeats=repeats, holes=holes).rows
        values = np.column_stack([table[name].values[rows] for name in columns])
        for name, column in zip(columns, values.T, strict=True):
            table.places.take(rows).check_sizes(name, column)
            gaps = np.isnan(column)
            if gaps.all():
                raise ValueError(f"{source}: column {quoted(name)} has no values.")
            if gaps.any():
                column[gaps] = np.interp(np.flatnonzero(gaps), np.flatnonzero(~gaps), column[~gaps])
                count = counted(int(gaps.sum()), "gap")
                warn(f"{source}: filled {count} in {quoted(name)} from the neighbouring rows.")
        return cls(clock.values, table.places.numbers, rows, values)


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
    def learn(cls, values: Array, length: int, starts: Array) -> Self:
        plain = cls(length, np.zeros(1), np.ones(1))
        X = plain.features(values, starts)
        variances = X.var(axis=0).reshape(values.shape[1], -1)
        variances[:, 1:] = variances[:, 1:].sum(axis=1, keepdims=True)
        # What varies only by rounding must not be blown up.
        floors = 1e-12 * np.abs(values).max(axis=0)[:, None]
        scales = np.where(np.sqrt(variances) > floors, np.sqrt(variances), 1e3 * floors + 1e-100)
        return replace(plain, centres=X.mean(axis=0), scales=scales.ravel())

    def features(self, values: Array, starts: Array) -> Array:
        pieces = min(self.length, _MOST_PIECES)
        width = self.length // pieces
        firsts = starts[:, None] + width * np.arange(pieces)
        means = np.mean([values[firsts + k] for k in range(width)], axis=0).transpose(0, 2, 1)
        levels = means.mean(axis=2, keepdims=True)
        parts = [levels, means - levels] if pieces > 1 else [levels]
        X = np.concatenate(parts, axis=2).reshape(len(starts), -1)
        return np.asarray((X - self.centres) / self.scales)
