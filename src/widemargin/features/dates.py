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
# A trend that is "held" stays at the level of the latest rows, and one that is "linear" goes on.
HELD_FROM = 0.9  # share of the rows; the level at the very last date would rest on too few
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
    held: tuple[float, ...] = ()  # the least and the most t of a trend that is held

    def __post_init__(self) -> None:
        require(self.width and (self.scale is None or self.scale > 0), "a date has no scale")
        require({len(self.span), len(self.held)} <= {0, 2}, "a date has one bound")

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
        held = seconds.clip(self.held[0], self.held[1]) if self.held else seconds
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
        if self.scale is None:
            seconds = self._by_cycles(block, *(self.span or (0, DAY - 0.5)))
        else:
            seconds = block[:, 0] * self.scale + self.centre
        if self.held:  # all the latest dates have one trend
            latest = seconds > self.held[1] - 1
            seconds[latest] = self._by_cycles(block[latest, 1:], self.held[1], self.span[1])
        gaps = np.isnan(seconds) | (self.marks_gaps & (block[:, -1] > 0.5))
        times = np.rint(np.nan_to_num(seconds)).astype(np.int64).astype("M8[s]")
        return np.where(gaps, np.datetime64("NaT", "s"), times)

    def _by_cycles(self, waves: Array, first: float, last: float) -> Array:
        """The time from `first` to `last` that has these places in the cycles. NaN if many have."""
        if not self.cycles:
            return np.full(len(waves), np.nan)
        periods = [PERIODS[cycle] for cycle in self.cycles]
        turns = [
            np.arctan2(*waves[:, 2 * k : 2 * k + 2].T) / (2 * np.pi) for k in range(len(periods))
        ]
        earliest = first - 0.5 + (turns[0] * periods[0] - first + 0.5) % periods[0]
        if last - first < periods[0]:
            return np.asarray(earliest)
        if self.cycles[0] != "year" or len(periods) == 1:
            return np.full(len(waves), np.nan)
        # A year is no whole number of weeks or days, so their cycle tells the years apart.
        times = earliest[:, None] + np.arange(0, last - first + 1, periods[0])
        nearness = np.cos(2 * np.pi * (times / periods[1] - turns[1][:, None]))
        return np.asarray(times[np.arange(len(times)), nearness.argmax(axis=1)])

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
        (float(times[0]), float(np.quantile(seconds, HELD_FROM))) if trend == "held" else (),
    )
    said = ["trend" + " held at its latest level" * (trend == "held")] * (trend != "none")
    return transform, ", ".join(
        [*said, *(f"time of {cycle}" for cycle in cycles), *transform.parts]
    )
