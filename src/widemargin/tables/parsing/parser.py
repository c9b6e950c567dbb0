"""A chunk's cells as columns of given types."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.base.warning import warn
from widemargin.tables.cells import centuries, qualifiers
from widemargin.tables.cells.arrays import (
    Floats,
    Mask,
    Readings,
    as_text,
    distinct,
    floats,
    mask,
    matches,
    without_gaps,
)
from widemargin.tables.cells.dates import is_temporal, read_dates, seconds_of, to_datetimes
from widemargin.tables.cells.durations import read_durations
from widemargin.tables.cells.numbers import read_numbers, read_plain
from widemargin.tables.cells.personal import withheld
from widemargin.tables.cells.terms import Texts
from widemargin.tables.cells.text import NUMBER_GAPS, TRUTHS, WORD_GAPS, identity, quoted
from widemargin.tables.cells.zones import Zone
from widemargin.tables.grids.grid import Grid, Places
from widemargin.tables.grids.options import ReadOptions
from widemargin.tables.parsing.columns import Column, ColumnType
from widemargin.tables.parsing.conventions import Convention, Parsed, thousands_in
from widemargin.tables.parsing.kinds import is_numeric

_PERCENT = "[%\N{FULLWIDTH PERCENT SIGN}\N{SMALL PERCENT SIGN}]"
_MARKS = "a decimal point (or commas between thousands)", "a decimal comma"
_ORDERS = "the month first", "the day first"
_LARGEST = 1e300  # sums and differences of a column's numbers must not overflow


class Parser:
    """Reads one file's chunks in turn, each as the ones before it."""

    def __init__(self, grid: Grid, options: ReadOptions, *, training: bool) -> None:
        self.missing = frozenset(word.strip().lower() for word in options.missing)
        self._codes = [code for code in map(identity, self.missing) if isinstance(code, float)]
        self._training, self._takes_codes = training, options.gap_codes
        self._warned: set[str] = set()  # columns, of their percent signs
        self._points_may_group = grid.points_may_group
        has_commas = None if options.decimal is None else options.decimal == ","
        self._conventions = {
            "number": Convention(_MARKS, "--decimal . or --decimal ,", has_commas),
            "date": Convention(_ORDERS, "--day-first or --month-first", options.day_first),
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
        cells = as_text(array)
        texts = without_gaps(cells, gaps | self.missing)
        if values := [each for each in column_type.apart if each.lower() in gaps - self.missing]:
            texts = pc.if_else(pc.is_in(cells, pa.array(values)), cells, texts)
        if column_type.withholds:
            texts = withheld(column_type.name, texts, is_prose=column_type.kind == "text")
        codes, levels = distinct(texts)
        if gap_codes := self._codes_of(column_type):  # -200 may also be written -200.0
            is_code = np.array([identity(level) in gap_codes for level in levels] + [True])
            codes[is_code[codes]] = -1
        return Column(column_type, codes, Texts(levels))

    def _codes_of(self, column_type: ColumnType) -> list[float]:
        return [*self._codes, *(column_type.gap_codes if self._takes_codes else ())]

    def has_words(self, array: pa.Array, *, signs: bool = False) -> bool:
        """Whether any cell is neither a number nor a gap. With `signs`, <5 is a number."""
        if is_numeric(array):
            return bool(np.isinf(floats(array)).any())
        texts = without_gaps(as_text(array).unique(), NUMBER_GAPS | self.missing)
        readings, units, *_ = qualifiers.read_qualified(texts) if signs else read_numbers(texts)
        has_two_units = signs and units is not None and len(units.drop_null().unique()) > 1
        return bool(has_two_units or (mask(texts.is_valid()) & ~readings.fit_either()).any())

    def _read(self, column_type: ColumnType, array: pa.Array, places: Places) -> Parsed:
        if (readings := _read_directly(column_type, array)) is not None:
            unsigned = np.zeros(len(array), bool)
            return self._with_percent(Parsed(column_type, array, readings), unsigned, places)
        texts = without_gaps(as_text(array), NUMBER_GAPS | self.missing)
        if column_type.kind == "date":
            parsed = Parsed(column_type, texts, read_dates(texts, bare_numbers=True))
            is_read = parsed.readings.fit_either()
        else:
            parsed, is_read = self._numbers(column_type, texts)
        if (is_stray := mask(texts.is_valid()) & ~is_read).any():
            row = int(np.argmax(is_stray))
            raise self._stray(parsed.type, texts[row].as_py(), row, places)
        return self._with_percent(parsed, matches(texts, _PERCENT), places)

    def _numbers(self, kind: ColumnType, texts: pa.Array) -> tuple[Parsed, Mask]:
        """With the cells that could be read."""
        if kind.is_flag:
            texts = as_digits(texts)
        readings, units, found = qualifiers.read_qualified(texts)
        if kind.is_duration:
            seconds = read_durations(texts)
            # Beside 1:02.5, a bare 58.3 is seconds. Beside 2h, a bare 90 could be anything.
            is_bare = np.isnan(seconds) & ~matches(texts, r"\pL")
            is_bare &= (readings.usual == 0) | ~matches(texts, r"\d ?\pL").any()
            pair = (np.where(is_bare, each, seconds) for each in (readings.usual, readings.other))
            readings, units = Readings(*pair), None
        if units is not None:
            if self._training:
                kind = replace(kind, unit=_usual_unit(units, texts))
            found = qualifiers.with_units(found, units, kind.unit)
        is_number = readings.fit_either()
        is_read = is_number & (found == "")
        if kind.qualifiers is None:
            return Parsed(kind, texts, readings), is_read
        if kind.unit:  # a unit without its number is a gap
            is_unit = ~is_number & (found == kind.unit.lower())
            found[is_unit], is_read = "", is_read | is_unit
        if self._training and is_number.any():
            kind = replace(kind, qualifiers=qualifiers.recurring(found))
        is_signed = np.isin(found, list(qualifiers.SIGNS))
        is_read |= np.where(is_signed, is_number, np.isin(found, kind.qualifiers or ()))
        return Parsed(kind, texts, readings, found if (found != "").any() else None), is_read

    def _with_percent(self, column: Parsed, signed: Mask, places: Places) -> Parsed:
        """12% is 0.12, so a 12 among percentages, or in their place later, is likely a slip."""
        name, trained = column.type.name, column.type.percent
        if column.type.kind != "number":
            return column
        has_signs = bool(signed.any())
        if (has_signs or trained) and name not in self._warned:
            sizes = np.abs(np.fmax(column.readings.usual, column.readings.other))
            is_percent = has_signs if trained is None else trained
            telling = (sizes > 0) & ~np.isin(column.readings.usual, self._codes_of(column.type))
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
                warn(str(places.error(row, name, column.cells[row].as_py(), fault)))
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
        thousands = thousands_in(column.readings) if kind == "number" else None
        flipped = self._conventions[kind].choose(column, places, default, thousands)
        values = column.readings.under(bool(flipped))
        if kind == "date":
            return self._dates(replace(column.type, flipped=flipped), column.cells, values)
        if gap_codes := self._codes_of(column.type):
            values = np.where(np.isin(values, gap_codes), np.nan, values)
        if (is_huge := np.abs(values) > _LARGEST).any():
            row = int(np.argmax(is_huge))
            fault = f"is past the limit of {_LARGEST:g}"
            raise places.error(row, column.type.name, column.cells[row].as_py(), fault)
        return Column(replace(column.type, flipped=flipped), values, qualifiers=column.qualifiers)

    def _dates(self, kind: ColumnType, cells: pa.Array, seconds: Floats) -> Column:
        times, is_short = to_datetimes(seconds), centuries.have_short_years(cells)
        if self._training:
            kind = replace(kind, last_year=centuries.last_year_for(kind.name, times, is_short))
        if kind.last_year is not None:
            times = centuries.in_century(kind.name, times, is_short, kind.last_year)
        return Column(kind, times, zone=Zone.of(cells))


def as_digits(texts: pa.Array) -> pa.Array:
    """With 1 and 0 for the words of a flag, such as True and no."""
    places = pc.index_in(pc.utf8_lower(texts), pa.array(list(TRUTHS)))
    return pc.coalesce(pa.array([f"{value:g}" for value in TRUTHS.values()]).take(places), texts)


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
