"""Finds the numbers, such as -999, that instruments and surveys write where they have no value."""

import re
from collections.abc import Collection
from itertools import takewhile

import numpy as np

from widemargin.tables.cells import names
from widemargin.tables.cells.arrays import Floats
from widemargin.tables.parsing.columns import Column

_NINES = re.compile(r"-?(9+[6-9]|99+\.9+|7{2,}|8{2,})|-9\.9+|-999[\d.]+|-1{3,}")
_ROUND = re.compile(r"-[1-9]00+")
_SMALL = frozenset([-1, -7, -8, -9])
_LIMITS = frozenset([-(2**15), 2**15 - 1, 2**16 - 1, -(2**31), 2**31 - 1, 2**32 - 1])
_HUGE = 1e20  # and beyond: the fill values of scientific formats
_USUAL = -99_999.0, -9999.0, -999.0, -99.0, 999.0, 9999.0, 99_999.0
_FEW_VALUES = 10
_MOST_CLASSES = 26
_ENOUGH_ROWS = 20  # to show a column's range


def _is_nines(value: float) -> bool:
    return bool(_NINES.fullmatch(f"{value:.7g}")) or value in _LIMITS or abs(value) >= _HUGE


def _is_round(value: float) -> bool:
    return bool(_ROUND.fullmatch(f"{value:.10g}"))


def looks_like_code(value: float) -> bool:
    return _is_nines(value) or _is_round(value) or value in _SMALL


def find_codes(column: Column, *, is_target: bool = False) -> tuple[list[float], list[float]]:
    """The codes at either end of the column; and those that might as well be real values."""
    values = column.values[~column.gaps]
    if not len(values) or not (looks_like_code(values.min()) or looks_like_code(values.max())):
        return [], []
    different, counts = np.unique(values, return_counts=True)
    low, high = _run(different), len(different) - _run(different[::-1])
    sure, doubtful = list[float](), list[float]()
    lows = [(slice(0, k), slice(k, high), k - 1) for k in range(low, 0, -1)]
    highs = [(slice(k, None), slice(low, k), k) for k in range(high, len(different))]
    for end in lows, highs:
        for outer, inner, nearest in end:  # the 99 below a 999 may be the top of the real values
            code, rest = float(different[nearest]), different[inner]
            if len(rest) < 2 or (is_target and _may_be_class(column.name, code, len(rest))):
                continue
            others = values[(values >= rest[0]) & (values <= rest[-1])]
            is_gap = _is_gap(column.name, code, int(counts[outer].sum()), others)
            if is_gap is not False:
                (sure if is_gap else doubtful).extend(different[outer].tolist())
                break
    return sure, doubtful


def _run(inwards: Floats) -> int:
    """How many values at this end look like codes. Surveys have several, such as 97, 98 and 99."""
    if inwards[0] in (-7, -8):  # which are codes only beside -9
        return 0
    alike = takewhile(lambda v: looks_like_code(v) and (v < 0) == (inwards[0] < 0), inwards[:4])
    return len(list(alike))


def _may_be_class(name: str, code: float, others: int) -> bool:
    """Such as 99 for "other", or -1 for noise."""
    if names.is_class(name):
        return code > -99
    return others <= _FEW_VALUES and -99 < code <= 99 and not names.is_amount(name)


def _is_gap(name: str, code: float, count: int, others: Floats) -> bool | None:
    low, middle, most, high = np.quantile(others, [0, 0.5, 0.9, 1]).tolist()
    # In lengths of the others' range.
    distance, different = max(low - code, code - high) / (high - low), np.unique(others)
    if (code < 0) != (code < low) or (abs(code) >= _HUGE and distance < 1e6):
        return False
    is_long = _is_nines(code) and abs(code) >= 999
    if count < 2 and not (is_long and distance > 5 and len(others) >= _ENOUGH_ROWS):
        return False
    step = float(np.median(np.diff(different)))
    if code > 0:
        are_prices = np.mean([f"{value:g}".endswith("9") for value in different[-50:]]) > 0.5
        has_tail = high - middle > 4 * (most - middle)  # which may well reach so far
        is_likely_real = has_tail or names.is_money(name)
        needed = 10 if is_likely_real else 1 if is_long else 3
        is_off_a_scale = count > 2 and step <= 1  # unlike the 96 of 12, 24, 96
        return bool(distance > needed and not are_prices and (is_long or is_off_a_scale))
    steps = (low - code) / step
    if steps < 4:  # as in -100, 0, 100
        return False
    if names.is_signed(name):
        return bool(is_long and distance > 1)
    if code > -77:
        is_apart = len(different) > _FEW_VALUES and distance > 0.2 and steps > 10
        return bool(low >= 0 and (is_apart or (distance > 1.5 and len(different) > 2)))
    if low <= code / 4:
        return bool(distance > 2)
    return True if _is_nines(code) or distance > 1 else None


def beyond(column: Column, codes: Collection[float], own: Collection[float]) -> list[float]:
    """Those of other columns' `codes` that could be no value of this one."""
    others = column.values[~column.gaps & ~np.isin(column.values, [*codes, *own])]
    return _outside(column.name, others, codes) if len(others) else []


def unseen_codes(column: Column, *, is_target: bool) -> list[float]:
    """The usual codes that could be no value of this column, should a later file have them."""
    values = column.values[~column.gaps]
    if len(values) < _ENOUGH_ROWS or (is_target and len(np.unique(values)) <= _MOST_CLASSES):
        return []
    is_money = names.is_money(column.name)  # 999 is a likely price
    return [code for code in _outside(column.name, values, _USUAL) if code < 0 or not is_money]


def _outside(name: str, values: Floats, codes: Collection[float]) -> list[float]:
    low, size = values.min(), np.abs(values).max()
    found = [c for c in codes if (c <= -99 and low > c / 4) or (c >= 99 and size < c / 8)]
    return [] if names.is_signed(name) else found
