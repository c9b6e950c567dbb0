"""Dates and times as people write them, read as seconds since 1970."""

import contextlib
import datetime as dt
import re
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from widemargin.tables.cells.arrays import (
    Floats,
    Readings,
    as_text,
    distinct,
    floats,
    mask,
    matches,
    number_in,
    where,
)

DAY = 86_400
_EPOCH = dt.datetime(1970, 1, 1)
_TIME = (
    r"(?i)^(?P<day>.*?)(?:^|,? +(?:at )?|T)(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?P<half>[ap]\.?m\.?)?"
    r" ?(?:Z|UTC|GMT)?(?:(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?$"
)
_ZONE = r"(?i)\d:\d\d.*(Z|UTC|GMT|[-+]\d\d:?(\d\d)?)$"
_CELLS_SEEN = 1000
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +")
_LONG_MONTH = re.compile(
    r"(?<![a-z])(january|february|march|april|june|july|august|sept(ember)?|(octo|novem|decem)ber)"
)
# A spelling's shape, then its format if the month comes first, and if the day does.
_SHAPES = [
    (re.compile(shape), formats if len(formats) == 2 else formats * 2)
    for shape, *formats in [
        (r"\d{4}([-/. ])\d\d?\1\d\d?", "%Y %m %d"),
        (r"\d{4}年\d\d?月\d\d?日", "%Y年%m月%d日"),
        (r"\d{4}[-/]\d\d", "%Y %m"),
        (r"\d\d?/\d{4}|\d\d-(19|20)\d\d", "%m %Y"),
        (r"(19|20)\d\d[-/ ][a-z]{3}", "%Y %b"),
        (r"\d\d?\. ?\d\d?\. ?\d{4}", "%d %m %Y"),  # nobody puts the month first with points
        (r"\d\d\.\d\d\.\d\d", "%d %m %y"),
        (r"\d\d?([-/])\d\d?\1\d{4}", "%m %d %Y", "%d %m %Y"),
        (r"\d\d?([-/])\d\d?\1\d\d", "%m %d %y", "%d %m %y"),
        (r"\d\d?[-/. ]+[a-z]{3}[-/., ]+\d{4}", "%d %b %Y"),
        (r"\d\d?[-/ ][a-z]{3}[-/ ]\d\d", "%d %b %y"),
        (r"[a-z]{3}[-/. ]+\d\d?[-/, ]+\d{4}", "%b %d %Y"),
        (r"\d{4}[-/ ][a-z]{3}[-/ ]\d\d?", "%Y %b %d"),
        (r"[a-z]{3}[-/. ]+\d{4}", "%b %Y"),
    ]
]
# Labels of periods, each of which is read as its first day.
_LABELS = [
    re.compile(shape.replace("YEAR", r"(?P<year>(?:1[89]|20)\d\d)"))
    for shape in [
        r"YEAR[-/: ]*(?P<unit>[qmw])(?P<number>\d\d?)",
        r"(?P<unit>[qw])(?P<number>\d\d?)[-/, ]+YEAR",
        r"(?P<number>\d)(?P<unit>q)[-/ ]*YEAR",
    ]
]
_COMPACT = [(re.compile(r"\d{8}"), ["%Y%m%d"] * 2), (re.compile(r"\d{4}"), ["%Y"] * 2)]
# Counts from an origin: their shape, how many make a second, and how many had passed by 1970.
_COUNTS = [
    (r"^[2-5]\d{4}(\.\d+)?$", 1 / DAY, 25_569),  # a spreadsheet's days, from 1954 to 2064
    (r"^\d{9,10}(\.\d+)?$", 1, 0),
    (r"^\d{12,13}$", 1000, 0),
]


def read_dates(texts: pa.Array, *, bare_numbers: bool = False) -> Readings:
    """The cells with the month first, and with the day first. A bare time is on 1 January 1970.

    `bare_numbers` admits 2024, 20240131, a spreadsheet's 45322 and Unix times.
    """
    with contextlib.suppress(pa.ArrowInvalid):
        seconds = seconds_of(texts.cast(pa.timestamp("us")))
        return Readings(seconds, seconds)
    counted = np.full(len(texts), np.nan)
    for shape, per_second, offset in _COUNTS * bare_numbers:
        seconds = (floats(where(matches(texts, shape), texts)) - offset) / per_second
        counted = np.fmax(counted, np.round(seconds, 3))
    texts = where(np.isnan(counted), texts)
    parts = pc.extract_regex(texts, _TIME)
    has_time = mask(parts.is_valid())
    # A file has few different days, so each is parsed once.
    codes, days = distinct(pc.if_else(has_time, pc.struct_field(parts, "day"), texts))
    shapes = _SHAPES + _COMPACT * bare_numbers
    starts = np.array([*(_read_day(day, shapes) for day in days), (np.nan, np.nan)])[codes]
    time = np.where(has_time, _time_of_day(parts), 0)
    return Readings(*(np.fmax(start + time, counted) for start in starts.T))


def is_temporal(array: pa.Array) -> bool:
    return bool(pa.types.is_timestamp(array.type) or pa.types.is_date(array.type))


def has_zones(cells: pa.Array) -> bool:
    """Whether a column of times has a zone, or an offset in any of its first cells."""
    if is_temporal(cells):
        return getattr(cells.type, "tz", None) is not None
    return bool(matches(as_text(cells[:_CELLS_SEEN]), _ZONE).any())


def offsets_in(texts: pa.Array) -> Floats:
    """The seconds by which each cell's clock is ahead of UTC."""
    return _offsets(pc.extract_regex(texts, _TIME))


def seconds_of(array: pa.Array) -> Floats:
    """Of an array of dates or timestamps. One with a time zone gives UTC."""
    if pa.types.is_date(array.type):
        array = array.cast(pa.timestamp("s"))
    per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[array.type.unit]
    return floats(array.cast(pa.int64())) / per_second


def to_datetimes(seconds: Floats) -> NDArray[np.datetime64]:
    return np.round(seconds * 1e6).astype("datetime64[us]")


def to_seconds(times: NDArray[np.datetime64]) -> Floats:
    return np.asarray((times - np.datetime64(0, "us")) / np.timedelta64(1, "s"))


def _read_day(text: str, shapes: list[tuple[re.Pattern[str], list[str]]]) -> tuple[float, float]:
    if not text:
        return 0, 0
    text = _LONG_MONTH.sub(lambda month: month[0][:3], _WEEKDAY.sub("", text[:50].lower()))
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text)
    if label := next(filter(None, (shape.fullmatch(text) for shape in _LABELS)), None):
        year, unit, number = label["year"], label["unit"], int(label["number"])
        if unit == "w":
            start = _seconds(f"{year} {number} 1", "%G %V %u")
        else:
            start = _seconds(f"{year} {3 * number - 2 if unit == 'q' else number}", "%Y %m")
        return start, start
    for shape, (month_first, day_first) in shapes:
        if shape.fullmatch(text):
            text = re.sub(r"[-/., ]+", " ", text)
            return _seconds(text, month_first), _seconds(text, day_first)
    return np.nan, np.nan


def _seconds(text: str, spelling: str) -> float:
    try:
        return (dt.datetime.strptime(text, spelling) - _EPOCH).total_seconds()
    except ValueError:
        return np.nan


def _time_of_day(parts: pa.Array) -> Floats:
    number = partial(number_in, parts)

    def starts(name: str, prefix: str) -> NDArray[np.bool_]:
        return mask(pc.starts_with(pc.utf8_lower(pc.struct_field(parts, name)), prefix))

    hour, minute, second = number("hour"), number("minute"), number("second")
    before_noon, after_noon = starts("half", "a"), starts("half", "p")
    has_half = before_noon | after_noon
    is_valid = (hour <= np.where(has_half, 12, 24)) & (minute < 60) & (second < 61)
    time = 3600 * np.where(has_half, hour % 12 + 12 * after_noon, hour) + 60 * minute + second
    return np.where(is_valid & (time <= DAY), time - _offsets(parts), np.nan)


def _offsets(parts: pa.Array) -> Floats:
    minutes = 60 * number_in(parts, "hours") + number_in(parts, "minutes")
    return np.where(mask(pc.equal(pc.struct_field(parts, "sign"), "-")), -60, 60) * minutes
