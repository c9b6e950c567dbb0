"""A date as a trend and as its place in each cycle."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from widemargin.base.plain_data import require
from widemargin.features.transform import Learnt, Transform
from widemargin.features.unseen import Unseen
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, dense
from widemargin.tables.cells.arrays import Floats
from widemargin.tables.cells.dates import DAY, to_seconds
from widemargin.tables.parsing.columns import Column

Cycle = Literal["year", "week", "day"]
PERIODS: dict[Cycle, float] = {"year": 365.2425 * DAY, "week": 7 * DAY, "day": DAY}


@dataclass(frozen=True)
class DateTransform(Transform):
    """(t - centre) / scale for t in seconds since 1970, then a sine and cosine for each cycle.

    The waves are divided by the root of the number of cycles, so that together they weigh as one
    column. All are 0 for a gap. Without a scale, as for a time of day, only the cycles are given.
    """

    TAG = KIND = "date"
    centre: float
    scale: float | None
    cycles: tuple[Cycle, ...]
    marks_gaps: bool = False

    def __post_init__(self) -> None:
        require(self.width and (self.scale is None or self.scale > 0), "a date has no scale")

    @property
    def width(self) -> int:
        return (self.scale is not None) + 2 * len(self.cycles) + self.marks_gaps

    def feature_names(self) -> list[str]:
        names = [self.column] * (self.scale is not None)
        names += [f"{self.column}: {f} of {cycle}" for cycle in self.cycles for f in ("sin", "cos")]
        return names + [f"{self.column} is missing"] * self.marks_gaps

    def apply(self, column: Column) -> Floats:
        seconds = to_seconds(column.values)
        features = [] if self.scale is None else [(seconds - self.centre) / self.scale]
        for cycle in self.cycles:
            angle = 2 * np.pi * (seconds / PERIODS[cycle] % 1)
            features += [wave(angle) / len(self.cycles) ** 0.5 for wave in (np.sin, np.cos)]
        return np.nan_to_num(np.column_stack(features + [column.gaps] * self.marks_gaps))

    def restore(self, block: Matrix) -> Array:
        block = dense(block)
        if self.scale is None:  # a time of day, which has only its sine and cosine
            seconds = np.arctan2(block[:, 0], block[:, 1]) / (2 * np.pi) % 1 * DAY
        else:
            seconds = block[:, 0] * self.scale + self.centre
        times = np.rint(seconds).astype(np.int64).astype("M8[s]")
        return np.where(self.marks_gaps & (block[:, -1] > 0.5), np.datetime64("NaT", "s"), times)

    def count_unseen(self, column: Column, unseen: Unseen) -> None:
        if not self.marks_gaps:
            unseen.gaps[column.name] += int(column.blanks.sum())


def learn_date(column: Column) -> Learnt:
    seconds = to_seconds(column.values[~column.gaps])
    times, days = np.unique(seconds), np.unique(seconds // DAY)
    span, step = times[-1] - times[0], np.median(np.diff(times)) if len(times) > 1 else np.inf
    is_time_of_day = times[0] >= 0 and times[-1] <= DAY
    # A cycle helps only if the rows go round it more than once, and fall at several points on it.
    is_varied: dict[Cycle, bool] = {
        "year": step < PERIODS["year"] / 2 or len(np.unique(days % 365.2425 // 31)) > 2,
        "week": len(np.unique(days % 7)) > 1 and step < 4 * PERIODS["week"],
        "day": len(np.unique(times % DAY // 3600)) > 2,
    }
    cycles = tuple(c for c, period in PERIODS.items() if is_varied[c] and span >= 1.5 * period)
    if is_time_of_day:
        return DateTransform(
            column.name, 0.0, None, ("day",), bool(column.gaps.any())
        ), "time of day"
    centre, scale = float(seconds.mean()), float(seconds.std()) or float(DAY)
    transform = DateTransform(column.name, centre, scale, cycles, bool(column.gaps.any()))
    return transform, ", ".join(["trend", *(f"time of {cycle}" for cycle in cycles)])
