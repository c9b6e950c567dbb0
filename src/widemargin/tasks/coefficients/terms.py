"""A table's columns as the terms of a regression, each in the column's own units."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from widemargin.features.categories import COMMON_LEVEL
from widemargin.features.dates import PERIODS
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix
from widemargin.tables.cells.dates import DAY, to_seconds
from widemargin.tables.cells.terms import Texts
from widemargin.tables.cells.text import cell_text, listed, quoted, tidy
from widemargin.tables.parsing.columns import Column, ColumnType

RARE = "(rare)"  # in place of a value that must not be shown


class Terms(NamedTuple):
    """Those of one column."""

    X: Matrix  # with a column for each
    names: list[str]
    unit: str
    reference: str | None = None  # of a category
    note: str = ""


def unknown(column: Column) -> Array:
    """The gaps, and cells such as "<5" or "trace", which give no exact number."""
    return column.gaps if column.qualifiers is None else column.gaps | (column.qualifiers != "")


def in_own_units(values: Array, kind: ColumnType) -> tuple[Array, str]:
    """As they were typed: a percentage is read as a fraction, and a duration as seconds."""
    if kind.percent:
        return 100 * values, "percentage point"
    return values, "second" if kind.is_duration else kind.unit


def values_of(column: Column) -> tuple[Array, list[str]]:
    """Each row's place among the sorted values, and their names. The column must have no gaps."""
    if not column.levels:  # numbers, dates, or only the codes of personal details
        values, codes = np.unique(column.values, return_inverse=True)
        return codes, list(map(str, values))
    counts, key_of = np.bincount(column.values), column.type.identity
    names: dict[str | float, str] = {}  # the commonest spelling of each value
    for k in sorted(np.flatnonzero(counts), key=lambda k: (-counts[k], column.levels[k])):
        names.setdefault(key_of(column.levels[k]), column.levels[k])
    keys = sorted(names, key=lambda key: (isinstance(key, str), key))
    places = {key: place for place, key in enumerate(keys)}
    codes = np.array([places.get(key_of(level), -1) for level in column.levels])
    return codes[column.values], [names[key] for key in keys]


def as_modelled(column: Column) -> Column:
    """A time of day goes round, so it has no slope. It becomes a category of hours."""
    if column.kind != "date":
        return column
    seconds = to_seconds(column.values)
    if ((seconds < 0) | (seconds > DAY)).any():
        return column
    codes = np.where(column.gaps, -1, np.nan_to_num(seconds) // 3600 % 24).astype(np.intp)
    hours = Texts([f"{hour:02}:00-{hour:02}:59" for hour in range(24)])
    return Column(ColumnType(column.name, "category"), codes, hours)


def number_terms(column: Column) -> Terms:
    values, unit = in_own_units(column.values, column.type)
    return Terms(values[:, None], [column.name], unit and f"per {unit}")


def date_terms(column: Column) -> Terms:
    """A trend, counted from the start of the first year."""
    start = column.values.min().astype("M8[Y]").astype(column.values.dtype)
    seconds = (column.values - start) / np.timedelta64(1, "s")
    unit, length = ("year", PERIODS["year"]) if np.ptp(seconds) >= 365 * DAY else ("day", DAY)
    note = (
        f"{quoted(column.name)} is a straight trend from {cell_text(start.item())}, "
        "with no seasons."
    )
    return Terms(seconds[:, None] / length, [column.name], f"per {unit}", None, note)


def category_terms(
    column: Column, wanted: object, classes: Array | None, shown: Array | None
) -> Terms:
    """`classes` has each row's, if any. `shown` says which of the column's levels may be named."""
    codes, names = values_of(column)
    counts = np.bincount(codes)
    if wanted is not None:
        keys = [column.type.identity(name) for name in names]
        if (key := column.type.identity(tidy(str(wanted)))) not in keys:
            raise ValueError(
                f"Column {quoted(column.name)} has no value {quoted(str(wanted))} in the rows "
                f"used, so that cannot be its reference. It has {listed(names)}."
            )
        reference = keys.index(key)
    else:
        # Every comparison would inherit the faults of a rare reference, or one that lacks a class.
        # So it is the first value that has neither fault, as far as there is one.
        is_whole = np.ones(len(names), bool)
        if classes is not None:
            pairs = np.unique(codes + len(names) * classes)
            is_whole = np.bincount(pairs % len(names)) == classes.max() + 1
        reference = int(np.argmax(np.minimum(counts, COMMON_LEVEL) * (1 + 10 * is_whole)))
    if shown is not None:
        for place in np.unique(codes[~shown[column.values]]):
            names[place] = RARE
    others = np.delete(np.arange(len(names)), reference)
    X = sp.csc_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))[:, others]
    terms = [f"{column.name} = {names[k]}" for k in others]
    return Terms(X, terms, f"against {names[reference]}", names[reference])
