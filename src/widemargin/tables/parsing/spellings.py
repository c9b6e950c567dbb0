"""Which spellings in a column of labels or categories mean the same thing."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from widemargin.tables.cells.text import LABEL_GAPS, TRUTHS, WORD_GAPS, identity
from widemargin.tables.parsing.columns import Column
from widemargin.tables.parsing.contrasts import BEYOND_CHANCE, Groups, measures

_WHOLE = re.compile(r"[-+]?(0|[1-9]\d*)([.,]0*)?")
_DOTTED = re.compile(r"\d+(\.\d+){2,}")
# Their case is no style of writing: mW and hId, or the two alleles of Aa.
_SYMBOL = re.compile(r"[a-z][A-Z][A-Za-z]?|([A-Z])(?=[a-z]$)(?i:\1)")
_CAPITALS = re.compile(r"[A-Z]{2,5}")
_LONGEST_SYMBOL = 3
_MOST_COMPARED = 50  # groups of spellings, and columns to compare them by


def is_flag(levels: Iterable[str]) -> bool:
    """Whether these say yes and no, in words or as 1 and 0. A lone F or N may mean anything."""
    keys = set(map(identity, levels))
    if any(isinstance(key, float) for key in keys - {0.0, 1.0}):
        return False
    if {"t", "f", "y", "n"} & keys and not keys <= {*TRUTHS, 0.0, 1.0}:
        return False
    if {"t", "f"} & keys and {"y", "n"} & keys:
        return False
    return {TRUTHS.get(key) if isinstance(key, str) else key for key in keys} >= {0.0, 1.0}


def apart_by_digits(levels: Collection[str]) -> list[str]:
    """The codes to match as typed, in a column that has 1.1 and 1.10, 01 and 1, or 1.2.3.

    1, +1 and 1.0 are always one, since programs write whole numbers in all of those ways.
    """
    numbers = {level: key for level in levels if isinstance(key := identity(level), float)}
    typed = [level for level in numbers if not _WHOLE.fullmatch(level)]
    wholes = {key for level, key in numbers.items() if _WHOLE.fullmatch(level)}
    collide = len(set(numbers.values())) < len(typed) + len(wholes)
    return typed if collide or any(map(_DOTTED.fullmatch, levels)) else []


def apart_by_case(column: Column, compared: Sequence[Column]) -> list[str]:
    """The spellings whose case has a meaning, as their form or the `compared` columns show."""
    counts = np.bincount(column.values[~column.gaps], minlength=len(column.levels))
    by_key = defaultdict(list)
    for code in np.flatnonzero(counts).tolist():
        if isinstance(key := identity(column.levels[code]), str):
            by_key[key].append(code)
    twins = {key: codes for key, codes in by_key.items() if (counts[codes] > 1).sum() > 1}

    def differ(codes: list[int]) -> bool:
        common = [column.levels[c] for c in codes if counts[c] >= max(2, counts[codes].max() / 10)]
        if len(common) > 1 and any(map(_SYMBOL.fullmatch, common)):
            return True
        return _differ(column, [c for c in codes if counts[c] > 1], compared, len(twins))

    symbols = [codes for key, codes in twins.items() if len(key) <= _LONGEST_SYMBOL]
    words = [codes for key, codes in twins.items() if len(key) > _LONGEST_SYMBOL]
    # If a and A differ then so do o and O, even if the rows cannot tell those apart.
    apart = symbols if any(map(differ, symbols[:_MOST_COMPARED])) else []
    # Several words in two styles come from two sources, whose rows may differ for other reasons.
    if len(words) == 1 and _are_mixed(column, words[0]) and differ(words[0]):
        apart = apart + words
    return [column.levels[code] for codes in apart for code in codes]


def apart_from_gaps(column: Column, compared: Sequence[Column]) -> list[str]:
    """The likes of NA that are values, in a column that was read with only blanks for gaps."""
    if not column.gaps.any():  # then NA has a feature of its own either way
        return []
    marks = {k: level for k, level in enumerate(column.levels) if level.lower() in WORD_GAPS}
    others = [level for level in column.levels if level.lower() not in WORD_GAPS]
    are_capitals = len(others) > 1 and all(map(_CAPITALS.fullmatch, others))  # EU, APAC
    return [
        level
        for code, level in marks.items()
        if level.lower() not in LABEL_GAPS
        and (column.values == code).sum() > 1
        and ((are_capitals and level == "NA") or _differ(column, [code, -1], compared, 1))
    ]


def _differ(column: Column, codes: list[int], compared: Sequence[Column], tries: int) -> bool:
    picked, compared = np.isin(column.values, codes), compared[:_MOST_COMPARED]
    for other in compared:
        if (rows := picked & ~other.gaps).any():
            groups = Groups(column.values[rows], measures(other.take(rows)))
            is_telling = groups.telling(BEYOND_CHANCE / tries / len(compared))
            if (is_telling & (groups.explained > 0.01)).any():
                return True
    return False


def _are_mixed(column: Column, codes: list[int]) -> bool:
    """As against one spelling in the first rows, and another in the rest."""
    values = column.values[np.isin(column.values, codes)]
    return bool(np.count_nonzero(np.diff(values)) > len(codes))
