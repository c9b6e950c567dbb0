"""A chunk's cells as columns of given types."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.tables import conventions
from widemargin.tables.arrays import (
    Mask,
    Readings,
    as_text,
    distinct,
    floats,
    mask,
    matches,
    without_gaps,
)
from widemargin.tables.cells import NUMBER_GAPS, WORD_GAPS, identity, quoted
from widemargin.tables.columns import Column, ColumnType
from widemargin.tables.conventions import Parsed
from widemargin.tables.dates import is_temporal, read_dates, seconds_of, to_datetimes
from widemargin.tables.grid import Grid, Places
from widemargin.tables.kinds import is_numeric
from widemargin.tables.numbers import read_numbers, read_plain
from widemargin.tables.options import ReadOptions
from widemargin.tables.terms import Texts

_PERCENT = "[%\N{FULLWIDTH PERCENT SIGN}\N{SMALL PERCENT SIGN}]"
_LARGEST = 1e300  # sums and differences of a column's numbers must not overflow


class Parser:
    """Reads one file's chunks in turn, each as the ones before it."""

    def __init__(self, grid: Grid, options: ReadOptions, *, training: bool) -> None:
        self.missing = frozenset(word.strip().lower() for word in options.missing)
        self._codes = [code for code in map(identity, self.missing) if isinstance(code, float)]
        self._training = training
        self._warned: set[str] = set()  # columns, of their percent signs
        self._points_may_group = grid.points_may_group
        self._conventions = {
            "number": conventions.decimal_mark(options.decimal),
            "date": conventions.date_order(options.day_first),
        }

    def parse(self, wanted: Sequence[tuple[ColumnType, pa.Array]], places: Places) -> list[Column]:
        parsed = {
            i: self._read(column_type, array, places)
            for i, (column_type, array) in enumerate(wanted)
            if column_type.kind in self._conventions
        }
        for kind, convention in self._conventions.items():
            convention.settle([item for item in parsed.values() if item.type.kind == kind], places)
        return [
            self._values(parsed.pop(i), places) if i in parsed else self.words(*pair, WORD_GAPS)
            for i, pair in enumerate(wanted)
        ]

    def words(self, column_type: ColumnType, array: pa.Array, gaps: frozenset[str]) -> Column:
        codes, levels = distinct(without_gaps(as_text(array), gaps | self.missing))
        if self._codes:  # -200 may also be written -200.0
            is_code = np.array([identity(level) in self._codes for level in levels] + [True])
            codes[is_code[codes]] = -1
        return Column(column_type, codes, Texts(levels))

    def has_words(self, array: pa.Array) -> bool:
        """Whether any cell is neither a number nor a gap."""
        texts = without_gaps(as_text(array), NUMBER_GAPS | self.missing)
        return bool((mask(texts.is_valid()) & ~read_numbers(texts)[0].fit_either()).any())

    def _read(self, column_type: ColumnType, array: pa.Array, places: Places) -> Parsed:
        if (readings := _read_directly(column_type, array)) is not None:
            unsigned = np.zeros(len(array), bool)
            return self._with_percent(Parsed(column_type, array, readings), unsigned, places)
        texts = without_gaps(as_text(array), NUMBER_GAPS | self.missing)
        units = None
        if column_type.kind == "date":
            readings = read_dates(texts, bare_numbers=True)
        else:
            readings, units = read_numbers(texts)
        is_stray = mask(texts.is_valid()) & ~readings.fit_either()
        if units is not None:
            if self._training:
                column_type = replace(column_type, unit=_usual_unit(units, texts))
            is_stray |= mask(pc.not_equal(units, column_type.unit))
        if is_stray.any():
            row = int(np.argmax(is_stray))
            raise self._stray(column_type, texts[row].as_py(), row, places)
        parsed = Parsed(column_type, texts, readings)
        return self._with_percent(parsed, matches(texts, _PERCENT), places)

    def _with_percent(self, column: Parsed, signed: Mask, places: Places) -> Parsed:
        """12% is 0.12, so a 12 among percentages, or in their place later, is likely a slip."""
        name, trained = column.type.name, column.type.percent
        if column.type.kind != "number":
            return column
        has_signs = bool(signed.any())
        if (has_signs or trained) and name not in self._warned:
            sizes = np.abs(np.fmax(column.readings.usual, column.readings.other))
            is_percent = has_signs if trained is None else trained
            telling = (sizes > 0) & ~np.isin(column.readings.usual, self._codes)
            if (odd := telling & (signed != is_percent)).any():
                self._warned.add(name)
                others = (
                    "other cells of the column" if trained is None else "the column in training"
                )
                fault = (
                    f"has {'no' if is_percent else 'a'} percent sign, unlike {others}. "
                    "12% is read as 0.12, and 12 as 12"
                )
                row = int(np.argmax(odd))
                doubt = places.error(row, name, column.cells[row].as_py(), fault)
                warnings.warn(str(doubt), stacklevel=2)
        if self._training:
            return replace(column, type=replace(column.type, percent=has_signs))
        return column

    def _stray(self, column_type: ColumnType, cell: str, row: int, places: Places) -> ValueError:
        noun = "date" if column_type.kind == "date" else "finite number"
        noun += f" in {quoted(column_type.unit)}" if column_type.unit else ""
        cure = f"Mend it, or pass --missing {quoted(cell)} if it marks a gap"
        if not self._training:
            fault = f"is not a {noun}, as the column was in training. {cure}"
        elif column_type.declared:
            fault = f"is not a {noun}. {cure}"
        else:
            other = f"--category {quoted(column_type.name)} if the column holds names or codes"
            fault = f"is not a {noun}, unlike most of the column. {cure}, or {other}"
        return places.error(row, column_type.name, cell, fault)

    def _values(self, column: Parsed, places: Places) -> Column:
        kind, default = column.type.kind, None
        if kind == "number" and not self._points_may_group:
            # Nearly everywhere 1.234 is a fraction, whereas 1,234 could well be either.
            readings = column.readings
            default = None if (np.abs(readings.usual) > np.abs(readings.other)).any() else False
        flipped = self._conventions[kind].choose(column, places, default)
        values = column.readings.under(bool(flipped))
        if kind == "date":
            return Column(replace(column.type, flipped=flipped), to_datetimes(values))
        if self._codes:
            values = np.where(np.isin(values, self._codes), np.nan, values)
        if (is_huge := np.abs(values) > _LARGEST).any():
            row = int(np.argmax(is_huge))
            fault = f"is past the limit of {_LARGEST:g}"
            raise places.error(row, column.type.name, column.cells[row].as_py(), fault)
        return Column(replace(column.type, flipped=flipped), values)


def _read_directly(column_type: ColumnType, array: pa.Array) -> Readings | None:
    """For a source with types of its own, and for text that is all plain numbers."""
    if column_type.kind == "date":
        return Readings(*[seconds_of(array)] * 2) if is_temporal(array) else None
    if pa.types.is_string(array.type):
        readings = read_plain(array)
        return None if readings is None or np.isnan(readings.usual).any() else readings
    if pa.types.is_duration(array.type):
        values = seconds_of(array)
    elif is_numeric(array) or pa.types.is_boolean(array.type):
        values = floats(array)
    else:
        return None
    return None if np.isinf(values).any() else Readings(values, values)


def _usual_unit(units: pa.Array, texts: pa.Array) -> str:
    """The commonest unit, unless it is a letter or two on a few cells, such as the k of 2k."""
    codes, levels = distinct(units)
    counts = np.bincount(codes[codes >= 0])
    unit = levels[int(np.argmax(counts))]
    return "" if unit.isalpha() and counts.max() <= (len(texts) - texts.null_count) / 2 else unit
