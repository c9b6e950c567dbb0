"""The times at which a series has its steps, learnt from the times that it has had.

Times here are floats: plain numbers, or microseconds since 1970 on the local clock. A step's
position counts from the calendar's own origin, so it means the same in a later table.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import ClassVar, Literal, TypeAlias

import numpy as np

from widemargin.base.plain_data import require
from widemargin.native.memory import Array
from widemargin.tables.cells.text import counted

HOUR = 3600e6
DAY = 24 * HOUR
WEEK, YEAR = 7 * DAY, 365.2425 * DAY
_MONTH = YEAR / 12
_UNITS = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": 60e6, "second": 1e6}
_MOST_IN_A_WEEK = 7 * 24 * 60  # steps, for closed ones to be looked for
_SELDOM = 0.1  # a step of the week that has a row no more often than this is closed
_WEEKMASKS = ("1111111", "1111100", *(f"{1 << day:07b}" for day in range(7)))
_MONTHS_SEEN = 60


@dataclass(frozen=True)
class Even:
    """Steps of one size, of which some in each week may be closed, such as Sundays or nights."""

    TAG: ClassVar[str] = "even"
    origin: float
    step: float
    is_dated: bool
    closed: tuple[int, ...] = ()  # steps after the origin, within a week

    def __post_init__(self) -> None:
        require(self.step > 0, "its calendar has no step")
        if self.closed:
            slots = WEEK / self.step
            require(slots <= _MOST_IN_A_WEEK and len(self._open), "its calendar is never open")

    @property
    def _open(self) -> Array:
        return np.setdiff1d(np.arange(round(WEEK / self.step)), self.closed)

    def positions(self, times: Array) -> Array:
        """A time that is closed has the position of the last open step."""
        ticks = np.floor((times - self.origin) / self.step + 0.5).astype(np.int64)
        if not self.closed:
            return ticks
        weeks, slots = np.divmod(ticks, round(WEEK / self.step))
        return np.asarray(weeks * len(self._open) + self._open.searchsorted(slots, "right") - 1)

    def times(self, positions: Array) -> Array:
        if not self.closed:
            return np.asarray(self.origin + self.step * positions)
        weeks, slots = np.divmod(positions, len(self._open))
        return np.asarray(self.origin + WEEK * weeks + self.step * self._open[slots])

    def is_closed(self, times: Array) -> Array:
        return np.asarray(times - self.times(self.positions(times)) > 0.51 * self.step)

    @property
    def year(self) -> float | None:
        """In steps."""
        if not self.is_dated:
            return None
        return YEAR / WEEK * len(self._open) if self.closed else YEAR / self.step

    @property
    def seasons(self) -> tuple[int, ...]:
        if not self.is_dated:
            return ()
        if self.closed:
            per_day = np.unique(
                self.times(np.arange(len(self._open) * 2)) // DAY, return_counts=True
            )
            sizes = set(per_day[1][1:-1].tolist())
            cycles = [float(*sizes) if len(sizes) == 1 else 1.0, float(len(self._open))]
        else:
            cycles = [period / self.step for period in (HOUR, DAY, WEEK, 364 * DAY)]
        return tuple(sorted({int(cycle) for cycle in cycles if cycle > 1 and cycle.is_integer()}))

    @property
    def words(self) -> str:
        if not self.is_dated:
            return f"{self.step:g}"
        unit = next((name for name, size in _UNITS.items() if self.step % size == 0), None)
        size = counted(int(self.step // _UNITS[unit]), unit) if unit else f"{self.step / 1e6:g} s"
        if not self.closed:
            return size
        days = _days(self.times(np.arange(len(self._open))))
        if self.step == DAY and len(days) == 5 and np.is_busday(days).all():
            return "1 weekday"
        return f"{size} ({len(days):,} a week)"


@dataclass(frozen=True)
class MonthDay:
    """A day of the month, moved to the nearest allowed weekday. 31 is the last of any month."""

    month: int  # of the first step, since 1970
    day: int
    weekmask: str
    roll: Literal["backward", "forward"]

    def __post_init__(self) -> None:
        require(self.weekmask in _WEEKMASKS and 1 <= self.day <= 31, "its calendar has no such day")

    def days(self, months_later: Array) -> Array:
        months = self.month + months_later
        first, after = ((months + k).astype("M8[M]").astype("M8[D]").astype(int) for k in (0, 1))
        day = np.minimum(first + self.day, after) - 1
        return np.asarray(np.busday_offset(day.astype("M8[D]"), 0, self.roll, self.weekmask))


@dataclass(frozen=True)
class Monthly:
    """One or two steps in every so many months."""

    TAG: ClassVar[str] = "monthly"
    origin: float
    months: int
    days: tuple[MonthDay, ...]
    time_of_day: float

    def __post_init__(self) -> None:
        require(self.months > 0 and self.days, "its calendar has no step")

    @property
    def step(self) -> float:
        return self.months * _MONTH / len(self.days)

    def positions(self, times: Array) -> Array:
        return np.round((times - self.origin) / self.step).astype(np.int64)

    def times(self, positions: Array) -> Array:
        cycles, which = np.divmod(positions, len(self.days))
        days = np.choose(which, [day.days(cycles * self.months).astype(int) for day in self.days])
        return np.asarray(days * DAY + self.time_of_day)

    def is_closed(self, times: Array) -> Array:
        return np.zeros(len(times), bool)

    @property
    def year(self) -> float:
        return 12 * len(self.days) / self.months

    @property
    def seasons(self) -> tuple[int, ...]:
        return (int(self.year),) if self.year > 1 and self.year.is_integer() else ()

    @property
    def words(self) -> str:
        if len(self.days) > 1:
            return "half a month"
        years, months = divmod(self.months, 12)
        return counted(self.months, "month") if months else counted(years, "year")


Calendar: TypeAlias = Even | Monthly


def calendar_of(times: Array, gaps: Array, *, is_dated: bool) -> Calendar:
    """`times` are sorted and differ. `gaps` lie between one series' different times."""
    step = float(np.quantile(gaps, 0.5, method="lower"))
    plain = Even(float(times[-1]), step, is_dated)
    if not is_dated:
        return plain
    months, is_even = round(step / _MONTH), np.mean(gaps == step) >= 0.9
    # Months vary in length, unlike four weeks, which would drift through them.
    usual = float(gaps[np.abs(gaps - step) <= 8 * DAY].mean())
    if months and abs(usual - months * _MONTH) < 3 * DAY and not (is_even and months % 12):
        return _monthly(times, months, 1)
    if abs(usual - _MONTH / 2) < 0.6 * DAY and not is_even:
        return _monthly(times, 1, 2)
    # Mondays, Wednesdays and Fridays are steps of a day, though most gaps are of two.
    finest = float(np.gcd.reduce(gaps.astype(np.int64)))
    if finest < step and np.mean(gaps % step > 0) > _SELDOM:
        finer = _with_closed_steps(replace(plain, step=finest), times)
        if finer.closed and len(times) > 0.9 * np.ptp(finer.positions(times)):
            return finer
    return _with_closed_steps(plain, times)


def _with_closed_steps(calendar: Even, times: Array) -> Even:
    per_week, per_day = WEEK / calendar.step, DAY / calendar.step
    if not per_week.is_integer() or not 1 < per_week <= _MOST_IN_A_WEEK:
        return calendar
    ticks, slots = np.unique(calendar.positions(times)), np.arange(int(per_week))
    seen = np.bincount(ticks % len(slots), minlength=len(slots))
    chances = (ticks[-1] - slots) // len(slots) - (ticks[0] - 1 - slots) // len(slots)
    closed = np.zeros(len(slots), bool)
    # Nights and whole days have more rows than single steps, so they are tested first.
    groupings = [(slots, 1.0)]  # each with the steps that come at one go
    if per_day.is_integer() and per_day > 1:
        weekdays = (calendar.times(slots) // DAY % 7).astype(int)
        groupings = [(slots % int(per_day), 1.0), (weekdays, per_day), *groupings]
    for groups, together in groupings:
        rows, could = (np.bincount(groups, each * ~closed) for each in (seen, chances))
        times_come = np.bincount(groups, chances) / together
        is_rare = rows <= _SELDOM * could
        if is_rare.all():
            continue
        missed = 1 - rows[~is_rare].sum() / could[~is_rare].sum()
        by_chance = len(rows) * missed ** (times_come * (1 - 2 * _SELDOM))
        closed |= (is_rare & (times_come >= 2) & (by_chance < 0.2))[groups]
    return replace(calendar, closed=tuple(np.flatnonzero(closed).tolist()))


def _monthly(times: Array, months: int, parts: int) -> Monthly:
    step = months * _MONTH / parts
    positions = np.round((times - times[-1]) / step).astype(np.int64)
    origin = float(np.median(times - positions * step))
    cycles, which = np.divmod(positions, parts)
    days = (
        _month_day(_days(times[rows]), cycles[rows] * months)
        for rows in (np.flatnonzero(which == part)[-_MONTHS_SEEN:] for part in range(parts))
        if len(rows)
    )
    return Monthly(origin, months, tuple(days), float(times[-1] % DAY))


def _month_day(days: Array, months_later: Array) -> MonthDay:
    """The rule that misses the days by least, and of those the simplest."""
    month = int(np.median(days.astype("M8[M]").astype(int) - months_later))
    best, least = MonthDay(month, 1, _WEEKMASKS[0], "backward"), np.inf
    rolls: tuple[Literal["backward", "forward"], ...] = ("backward", "forward")
    for weekmask, roll, day in product(_WEEKMASKS, rolls, (1, *range(31, 1, -1))):
        rule = MonthDay(month, day, weekmask, roll)
        if (miss := np.sqrt(np.abs((rule.days(months_later) - days).astype(int))).sum()) < least:
            best, least = rule, miss
        if not least:
            break
    return best


def _days(times: Array) -> Array:
    return np.asarray((times // DAY).astype(np.int64).astype("M8[D]"))
