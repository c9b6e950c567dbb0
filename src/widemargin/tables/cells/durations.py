"""Lengths of time as people and programs write them, read as seconds."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.tables.cells import names
from widemargin.tables.cells.arrays import Floats, mask, matches, number_in, where

_NUMBER = r"\d+(?:[.,]\d+)?"
_UNITS = {  # from the longest
    "y(?:rs?|ears?)?": 31_557_600,
    "mo(?:s|nths?)?": 2_629_800,
    "w(?:ks?|eeks?)?": 604_800,
    "d(?:ays?)?": 86_400,
    "h(?:rs?|ours?)?": 3600,
    "m(?:ins?|inutes?)?": 60,
    "s(?:ecs?|econds?)?": 1,
    "ms": 0.001,
}
_FEW_VALUES = 10
_SIXTY = r"[0-5]\d(?:[.,]\d+)?"
_DURATION = (
    r"(?i)^(?P<minus>-)?"
    + "".join(rf"(?:(?P<u{k}>{_NUMBER}) ?{unit},? ?)?" for k, unit in enumerate(_UNITS))
    + rf"(?:\+?(?:(?P<hours>\d+):(?P<within>[0-5]\d)|(?P<minutes>\d+)):(?P<seconds>{_SIXTY}))?$"
)
_ISO = r"^(-?)P(\d+[WD])?(?:T(\d.*))?$"  # without months, whose M would be taken for minutes
_CLOCK = r"^(([01]?\d|2[0-3]):\d\d(:\d\d([.,]\d+)?)?|24:00(:00)?)$"


def read_durations(texts: pa.Array) -> Floats:
    """31:07:45, 42:05, 1h 30m, PT90M or 2 days 03:00:00, with NaN for any other cell."""
    texts = pc.replace_substring_regex(texts, _ISO, r"\1\2\3")
    parts = pc.extract_regex(where(matches(texts, r"\d"), texts), _DURATION)

    number = partial(number_in, parts)

    units = sum(number(f"u{k}") * size for k, size in enumerate(_UNITS.values()))
    clock = 3600 * number("hours") + 60 * (number("within") + number("minutes")) + number("seconds")
    # Python and pandas write minus an hour as "-1 days +23:00:00".
    negative = np.where(matches(texts, r"^-\d+ days?,? "), clock - units, -units - clock)
    seconds = np.where(matches(texts, "^-"), negative, units + clock)
    return np.where(mask(parts.is_valid()), seconds, np.nan)


def are_durations(name: str, sample: pa.Array) -> bool:
    """As against times of day, a short list of choices, and numbers that all have one unit."""
    if matches(sample, r"^-?(P|\d.*[:A-Za-z])").sum() <= len(sample) / 2:
        return False
    is_named = names.is_duration(name)
    if not is_named and len(sample.unique()) <= min(_FEW_VALUES, len(sample) / 4):
        return False
    fits = ~np.isnan(read_durations(sample))
    if fits.mean() <= 0.5 or (fits | matches(sample, rf"^{_NUMBER}$")).mean() < 0.9:
        return False
    cells = sample.filter(fits)
    if not matches(cells, ":").any():
        units = pc.replace_substring_regex(cells, r"[\d., -]", "").unique()
        has_long, has_short = (matches(units, f"(?i){u}").any() for u in ("^[ywd]", "(^|d)h|^m?s"))
        if has_long and not has_short and matches(units, "(?i)m$").any():  # which may be months
            return False
        lengths = read_durations(pc.binary_join_element_wise("1", units, ""))
        # Alone, 5m and 3s may be metres or sizes; a compound or an ISO form has no one length.
        is_worded = matches(units, r"^[hwd]|[A-Za-z]{3}").any() or is_named
        return bool(np.isnan(lengths).any() or (len(np.unique(lengths)) > 1 and is_worded))
    if is_named or not matches(cells, _CLOCK).all():
        return True
    # A clock shows two parts or three throughout, and does not stay in the small hours.
    has_both = (
        0.1 < matches(cells, ":.*:").mean() < 0.9 and matches(cells, r"^\d:.*:|^\d+:\d+$").all()
    )
    return bool(has_both or (len(cells.unique()) > 10 and matches(cells, "^[0-7]:").all()))
