"""Tells digits that name things from digits that measure them."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa

from widemargin.tables.cells import names
from widemargin.tables.cells.arrays import matches
from widemargin.tables.cells.text import identity
from widemargin.tables.parsing.columns import Column
from widemargin.tables.parsing.contrasts import Groups, measures

_MOST_CODES = 26  # that are taken for codes by their spelling alone
_YEARS = 1500, 2200


def are_spelt_as_codes(name: str, texts: pa.Array) -> bool:
    """Whether they have zeros that a number would not: 004.2, 01 beside 1, or 1.10 beside 1.2."""
    if not matches(texts, r"^0\d|\.\d+0$").any() or not matches(texts, r"^\d+(\.\d+)?$").all():
        return False
    counts = Counter(texts.to_pylist())
    is_named = names.is_numbering(name)
    if not is_named and (len(counts) > len(texts) / 2 or names.is_amount(name)):
        return False
    decimals = {len(cell.partition(".")[2]) for cell in counts}
    if any(re.match(r"0\d+\.", cell) for cell in counts):  # an instrument pads to one width
        are_few = len(counts) <= _MOST_CODES and matches(texts, r"\.\d*[1-9]").any()
        return bool(is_named or len(decimals) > 1 or are_few)
    recurring = {cell for cell, count in counts.items() if count > 1}
    if decimals == {0}:
        has_twins = len(set(map(identity, recurring))) < len(recurring)
        return has_twins and len(counts) <= _MOST_CODES and not names.is_calendar(name)
    padded = {cell for cell in counts if re.search(r"\.\d+0$", cell)}
    short = {cell for cell in counts if re.search(r"\.\d$", cell)}
    if is_named or not (padded & recurring and short):
        return is_named and bool(padded and short)
    if any(re.search(r"\.0\d", cell) for cell in counts):
        return False
    # Had two programs written one set of numbers, each would come in both spellings.
    is_partial = any(f"{cell}0" not in counts for cell in short)
    has_twins = len(counts) <= 10 and all(cell[:-1] in recurring for cell in padded)
    follow_on = all(cell.endswith(".10") or _previous(cell) in counts for cell in padded)
    return (is_partial or len(counts) == 2) and (has_twins or follow_on)


def _previous(version: str) -> str:
    major, minor = version.split(".")
    return f"{major}.{int(minor) - 1}"


def act_as_codes(column: Column, target: Column) -> bool:
    """Whether long whole numbers recur, and the target depends on which but not on their order."""
    rows = ~column.gaps & ~target.gaps
    values = column.values[rows]
    if not len(values) or values.min() < 1000 or (values != np.floor(values)).any():
        return False
    kind, different = column.type, np.unique(values)
    if kind.unit or kind.flipped or kind.is_duration or names.is_amount(kind.name):
        return False
    are_years = _YEARS[0] <= different[0] and different[-1] <= _YEARS[1]
    is_one_length = np.bincount(np.log10(different).astype(int)).max() > 0.8 * len(different)
    are_round = np.mean(different % 10 == 0) > 0.5
    if are_years or are_round or not is_one_length or not 10 <= len(different) <= len(values) / 4:
        return False
    if names.is_calendar(kind.name):
        return False
    return Groups(values, measures(target.take(rows))).are_unrelated()
