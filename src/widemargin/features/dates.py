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
Part = Literal["month", "weekday", "hour"]
PARTS: dict[Cycle, Part] = {"year": "month", "week": "weekday", "day": "hour"}
LEVELS: dict[Part, int] = {"month": 12, "weekday": 7, "hour": 24}
PART_WEIGHT = 0.5  # beside the waves, which say much the same
# Beyond the training rows' dates, a trend that is "held" stays as it was, and "linear" goes on.
Trend = Literal["none", "held", "linear"]
Trends = tuple[tuple[str, Trend], ...]  # by column; any other has "linear"

_ROWS_OF_A_LEVEL = 10
_MARGIN = 0.02  # of the span of the dates, within which a later one is no news


@dataclass(frozen=True)
class DateTransform(Transform):
    """(t - centre) / scale for t in seconds since 1970, then a sine and cosine for each cycle.

    The waves are divided by the root of the number of cycles, so that together they weigh as one
    column. All are 0 for a gap. Without a scale, as for a time of day, only the cycles are given.
    Each of the `parts` of the calendar has a feature for each of its values, from January, from
    Monday and from midnight.
    """

    TAG = KIND = "date"
    centre: float
    scale: float | None
    cycles: tuple[Cycle, ...]
    marks_gaps: bool = False
    parts: tuple[Part, ...] = ()
    span: tuple[float, ...] = ()  # the first and the last t of training, if they are known
    is_held: bool = False  # whether the trend's t is kept within the span

    def __post_init__(self) -> None:
        require(self.width and (self.scale is None or self.scale > 0), "a date has no scale")
        require(len(self.span) == 2 or not (self.span or self.is_held), "a date has no span")

    @property
    def width(self) -> int:
        levels = sum(LEVELS[part] for part in self.parts)
        return (self.scale is not None) + 2 * len(self.cycles) + levels + self.marks_gaps

    def feature_names(self) -> list[str]:
        names = [self.column] * (self.scale is not None)
        names += [f"{self.column}: {f} of {cycle}" for cycle in self.cycles for f in ("sin", "cos")]
        for part in self.parts:
            names += [f"{self.column}: {part} {k + (part != 'hour')}" for k in range(LEVELS[part])]
        return names + [f"{self.column} is missing"] * self.marks_gaps

    def apply(self, column: Column) -> Floats:
        seconds = to_seconds(column.values)
        held = seconds.clip(*self.span) if self.is_held else seconds
        features = [] if self.scale is None else [(held - self.centre) / self.scale]
        for cycle in self.cycles:
            angle = 2 * np.pi * (seconds / PERIODS[cycle] % 1)
            features += [wave(angle) / len(self.cycles) ** 0.5 for wave in (np.sin, np.cos)]
        for part in self.parts:
            months = column.values.astype("M8[M]").astype(np.int64)
            values = {"month": months, "weekday": seconds // DAY + 3, "hour": seconds // 3600}[part]
            is_own = (values % LEVELS[part])[:, None] == np.arange(LEVELS[part])
            features.append(PART_WEIGHT * (is_own & ~column.gaps[:, None]))
        return np.nan_to_num(np.column_stack(features + [column.gaps] * self.marks_gaps))

    def restore(self, block: Matrix) -> Array:
        block = dense(block)
        if self.scale is None:  # the latest time that has this place in the longest cycle
            period, last = PERIODS[self.cycles[0]], self.span[1] if self.span else DAY - 0.5
            seconds = (
                last - (last - np.arctan2(block[:, 0], block[:, 1]) / (2 * np.pi) * period) % period
            )
        else:
            seconds = block[:, 0] * self.scale + self.centre
        times = np.rint(seconds).astype(np.int64).astype("M8[s]")
        return np.where(self.marks_gaps & (block[:, -1] > 0.5), np.datetime64("NaT", "s"), times)

    def count_unseen(self, column: Column, unseen: Unseen) -> None:
        if not self.marks_gaps:
            unseen.gaps[column.name] += int(column.blanks.sum())
        if self.span:
            (first, last), seconds = self.span, to_seconds(column.values)
            margin = _MARGIN * (last - first)
            unseen.add_outside(column.name, (seconds < first - margin) | (seconds > last + margin))


def learn_date(column: Column, trend: Trend = "linear", *, has_target: bool = False) -> Learnt:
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
    if trend == "none" and not cycles:
        return None, "a date with no cycle, whose trend does not help on later rows"
    centre, scale = float(seconds.mean()), float(seconds.std()) or float(DAY)
    gaps, parts = bool(column.gaps.any()), [PARTS[cycle] for cycle in cycles if has_target]
    transform = DateTransform(
        column.name,
        centre,
        None if trend == "none" else scale,
        cycles,
        gaps,
        tuple(part for part in parts if len(seconds) >= _ROWS_OF_A_LEVEL * LEVELS[part]),
        (float(times[0]), float(times[-1])) if has_target else (),
        trend == "held",
    )
    said = ["trend" + " held level after the last date" * (trend == "held")] * (trend != "none")
    return transform, ", ".join(
        [*said, *(f"time of {cycle}" for cycle in cycles), *transform.parts]
    )
