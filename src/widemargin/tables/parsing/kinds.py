"""Guesses what a column of training data holds."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.tables.cells import names
from widemargin.tables.cells.arrays import Floats, Mask, as_text, floats, matches, without_gaps
from widemargin.tables.cells.dates import is_temporal, read_dates
from widemargin.tables.cells.durations import are_durations
from widemargin.tables.cells.numbers import read_numbers
from widemargin.tables.cells.personal import is_personal
from widemargin.tables.cells.qualifiers import are_qualified_numbers
from widemargin.tables.cells.terms import UNSPACED
from widemargin.tables.cells.text import NUMBER_GAPS, WORD_GAPS
from widemargin.tables.grids.grid import Places
from widemargin.tables.parsing.codes import are_spelt_as_codes
from widemargin.tables.parsing.columns import Column, ColumnType, Kind
from widemargin.tables.parsing.spellings import is_flag

IDENTIFIER = "an identifier"
PERSONAL = "personal details, which a model does not store"

_UNSPACED = re.compile(f"[{UNSPACED}]")
_CELLS_SAMPLED = 1000
_FEW_VALUES = 10
_ENOUGH_ROWS = 20  # fewer rows may all differ by chance
_KEY_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid))$|[a-z](Id|ID)$|^(?i:id)[\W_]")
_DATE_NAME = re.compile(
    r"(?i:(^|[\W_])(date|datum|fecha|when|datetime)($|[\W_])|stamp$|^(day|week|month)$)|Date$"
)
_QUANTITY_NAME = re.compile(r"(?i)[xtn]\d*|(time|step|period|age|hour|day|week|month|year)s?")
_COUNTER_NAME = re.compile(r"(?i)(row|s|sl|sr|serial)?[\W_]*(index|idx|no\.?|nr\.?|number|#)|row")


def is_numeric(array: pa.Array) -> bool:
    kind = array.type
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def guess_type(name: str, array: pa.Array, missing: frozenset[str]) -> ColumnType:
    kind = guess_kind(name, array, missing)
    if kind == "date" or (kind == "number" and _are_below_a_million(array)):
        return ColumnType(name, kind)
    sample = _sample(array, missing)
    if len(sample) and is_personal(name, sample, is_prose=kind == "text"):
        return ColumnType(name, "category", PERSONAL)
    is_duration = kind == "number" and holds_durations(name, array, missing)
    return ColumnType(name, kind, is_duration=is_duration, withholds=kind != "number")


def _are_below_a_million(array: pa.Array) -> bool:
    """A quick test that settles most columns of a wide file: they are not personal or timed."""
    values = _plain_numbers(array[:_CELLS_SAMPLED])
    return values is not None and not (values >= 1e6).any()


def _plain_numbers(array: pa.Array) -> Floats | None:
    try:
        if len(array) > _CELLS_SAMPLED:
            floats(array[:_FEW_VALUES])  # Arrow would go on to the end, and a failure is slow
        return floats(array)
    except pa.ArrowException:
        return None


def holds_durations(name: str, array: pa.Array, missing: frozenset[str]) -> bool:
    if pa.types.is_duration(array.type):
        return True
    return not is_numeric(array) and are_durations(name, _sample(array, missing))


def holds_amounts(array: pa.Array, missing: frozenset[str]) -> bool:
    return are_qualified_numbers(_sample(array, missing))


def _sample(array: pa.Array, missing: frozenset[str]) -> pa.Array:
    """Cells from all through the column, as text and without gaps."""
    filled = without_gaps(as_text(array), NUMBER_GAPS | missing).drop_null()
    count = min(len(filled), _CELLS_SAMPLED)
    return filled.take(np.linspace(0, len(filled) - 1, count, dtype=int))


def guess_kind(name: str, array: pa.Array, missing: frozenset[str]) -> Kind:
    """A few words among numbers or dates do not change the kind: reading will point them out."""
    if is_temporal(array) or (_DATE_NAME.search(name) and _are_counted_dates(array)):
        return "date"
    if pa.types.is_duration(array.type):
        return "number"
    if pa.types.is_dictionary(array.type) and is_numeric(array.dictionary):
        return "category"
    if is_numeric(array) or _are_short_numbers(array):
        if _is_code_name(name) and _are_whole(array):
            return "category"
        # A quick test first, since a wide file has thousands of columns of numbers.
        may_be_codes = not is_numeric(array) and matches(array, r"^0\d|\.\d\d?0$").any()
        is_code = may_be_codes and are_spelt_as_codes(name, _sample(array, missing))
        return "category" if is_code else "number"
    if not len(sample := _sample(array, missing)):
        return "category"
    if names.is_postcode(name) or _is_worded_flag(sample):
        return "category"
    if matches(sample, r"\pN").any() and (kind := _kind_with_digits(name, sample)):
        return kind
    return "text" if _is_prose(without_gaps(as_text(array), WORD_GAPS), sample) else "category"


def _kind_with_digits(name: str, sample: pa.Array) -> Kind | None:
    if are_durations(name, sample):
        return "number"
    readings, units = read_numbers(sample)
    fits = readings.fit_either()
    if units is not None and not _share_one_unit(units, fits):
        fits &= units.is_null().to_numpy(zero_copy_only=False)
    if _mostly(fits, sample) or (_are_varied(fits, sample) and not _are_serials(fits, sample)):
        is_code = _are_codes(name, sample) or are_spelt_as_codes(name, sample)
        return "category" if is_code or _are_sections(name, sample) else "number"
    if not _is_code_name(name) and are_qualified_numbers(sample):
        return "category" if _are_codes(name, sample.filter(matches(sample, r"\d"))) else "number"
    if matches(sample, r"\d").mean() > 0.5:
        fits = read_dates(sample).fit_either()
        if _mostly(fits, sample) or _are_varied(fits, sample):
            return "date"
        # A spreadsheet gives its count of days for the cells that have lost their format.
        if fits.any() and _are_counted_dates(sample.filter(~fits)):
            return "date"
    return None


def _is_code_name(name: str) -> bool:
    return bool(_KEY_NAME.search(name)) or names.is_code(name) or names.is_subject(name)


def _is_worded_flag(sample: pa.Array) -> bool:
    """True and False, even among many of 1 and 0."""
    levels = sample.unique()
    is_short = len(levels) <= _FEW_VALUES and matches(levels, r"(?i)^(true|false)$").any()
    return bool(is_short and is_flag(levels.to_pylist()))


def _are_sections(name: str, sample: pa.Array) -> bool:
    """Such as 1.2.3 or V45.8 among 1.1 and 250.2."""
    if names.is_numbering(name) and matches(sample, r"^\pL\d").any():
        return True
    return bool(matches(sample, r"^\d+\.\d\d?\.\d\d?(\.\d+)*$").sum() > 1)


def _are_short_numbers(array: pa.Array) -> bool:
    """The quick test that settles most columns of a wide file."""
    if not pa.types.is_string(array.type) or (values := _plain_numbers(array)) is None:
        return False
    is_whole = (values == np.floor(values)).all()
    return bool(np.isfinite(values).all() and not (is_whole and _may_be_codes(array)))


def _may_be_codes(texts: pa.Array) -> bool:
    return bool(pc.min(pc.binary_length(texts)).as_py() >= 4)


def _are_counted_dates(array: pa.Array) -> bool:
    texts = without_gaps(as_text(array), NUMBER_GAPS).drop_null()
    if not len(texts) or not matches(texts, r"^\d{5}[\d.]*$").all():
        return False
    return bool(read_dates(texts, bare_numbers=True).fit_either().all())


def _are_whole(array: pa.Array) -> bool:
    values = floats(array)
    return bool((np.isnan(values) | (values == np.floor(values))).all())


def _are_codes(name: str, sample: pa.Array) -> bool:
    """Postcodes and keys are digits, but no quantities. Days and months such as 01 are."""
    if not matches(sample, r"^\d+(\.0)?$").mean() > 0.5:
        return False
    return bool(_is_code_name(name) or (_may_be_codes(sample) and matches(sample, r"^0\d+$").any()))


def _share_one_unit(units: pa.Array, fits: Mask) -> bool:
    """Unlike "1st, 2nd" or "500, 2k". Only a currency sign may be left off some cells."""
    counts = pc.value_counts(units.drop_null())
    commonest = int(np.argmax(counts.field("counts").to_numpy()))
    unit, count = counts[commonest]["values"].as_py(), counts[commonest]["counts"].as_py()
    if not unit.isalpha():
        return True
    return bool(count > 0.9 * fits.sum())


def _mostly(fits: Mask, sample: pa.Array) -> bool:
    """Whether the cells that do not fit are slips, as against values of a mixed category."""
    if fits.all() or fits.mean() <= 0.5:
        return bool(fits.all())
    strays = sample.filter(~fits)
    kinds_of_stray = len(strays.unique())
    if len(sample.filter(fits).unique()) <= _FEW_VALUES and kinds_of_stray < len(strays):
        return False  # such as 0, 1, 2, 3+
    return bool(fits.mean() >= 0.9 or kinds_of_stray <= 3)


def _are_varied(fits: Mask, sample: pa.Array) -> bool:
    """Whether most cells fit and most of those differ, so that they would make no categories."""
    different = len(sample.filter(fits).unique())
    return bool(fits.mean() > 0.5 and different > max(fits.sum() / 2, _FEW_VALUES))


def _are_serials(fits: Mask, sample: pa.Array) -> bool:
    """Tickets and invoices have digits alone, or digits with letters: 113803 and PC 17599."""
    are_digits = matches(sample.filter(fits), r"^\d+$").mean() > 0.9
    return bool(are_digits and matches(sample.filter(~fits), r"\pL.*\d|\d.*\pL").mean() > 0.5)


def _is_prose(texts: pa.Array, sample: pa.Array) -> bool:
    """Several words a cell, and too many different cells to be a list of choices."""
    different, filled = pc.count_distinct(texts).as_py(), len(texts) - texts.null_count
    cells = sample.to_pylist()
    spaced = np.median([len(cell[:500].split()) for cell in cells])
    # Chinese and Japanese have no spaces, and about two characters to a word.
    words = max(spaced, np.median([len(_UNSPACED.findall(cell[:500])) / 2 for cell in cells]))
    return bool(words >= 2.5 and (different > filled / 2 or (words >= 4 and different > 50)))


def why_left_out(column: Column, places: Places, *, is_first: bool, is_named: bool) -> str:
    """Why a column says nothing of new rows, or "" if it may."""
    values = column.values[~column.gaps]
    if not len(values):
        return "empty"
    if column.kind in ("date", "text"):
        return ""
    if column.kind == "category":
        different = len(np.unique(values)) / len(values)
        if _KEY_NAME.search(column.name) and different > 0.5:
            return IDENTIFIER
        return IDENTIFIER if different > 0.9 and len(values) >= _ENOUGH_ROWS else ""
    is_counter_name = _COUNTER_NAME.fullmatch(column.name) is not None
    if not (is_first or is_counter_name) or (values != np.floor(values)).any():
        return ""
    different = len(np.unique(values)) / len(values)
    if is_counter_name and different == 1:
        return IDENTIFIER
    if len(values) < _ENOUGH_ROWS or _QUANTITY_NAME.fullmatch(column.name):
        return ""
    if not is_named and different > 0.9 and values.min() >= 10_000:
        return IDENTIFIER
    rows = places.numbers[~column.gaps] - 1 if places.is_sample else np.arange(len(values))
    return "the row number" if any((values == rows + first).all() for first in (0, 1)) else ""
