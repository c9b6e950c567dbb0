"""Numbers as people write them: either decimal mark, thousands, signs, per cent and units."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.tables.cells.arrays import Floats, Readings, floats, mask, matches, where

_PREFIX = r"^(?P<open>\()?(?P<sign>[-+])? ?(?P<currency>\p{Sc}|[A-Z]{1,2}\$)? ?(?P<inner>[-(])?"
_AMOUNT = _PREFIX + (
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*[\d.,])?(?:[eE][-+]?\d+)?)(?P<minus>-)?(?P<close>\))?"
    r" ?(?P<unit>%|\p{Sc}|[\pL°][\pL/°]{0,7}[23]?)?(?P<end>\))?$"
)


def _pattern(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}' ]\d{{3}})+"
    grouped += rf"|[1-9]\d?(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}"  # as India groups them
    return rf"^(?:(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?$"


def read_plain(texts: pa.Array) -> Readings | None:
    """The quick way, for numbers as a program writes them. None if any cell is otherwise."""
    try:
        values = floats(texts)
    except pa.ArrowInvalid:
        return None
    if not np.isfinite(values).all():
        values = np.where(np.isfinite(values), values, np.nan)
    pointed = mask(pc.match_substring(texts, "."))
    if not pointed.any():
        return Readings(values, values)
    grouped = matches(texts, r"^[-+]?[1-9]\d{0,2}\.\d{3}$")
    other = np.where(pointed, np.nan, values)
    other[grouped] = np.round(values[grouped] * 1000)
    return Readings(values, other)


def read_numbers(texts: pa.Array) -> tuple[Readings, pa.Array | None]:
    """The cells with a decimal point and with a decimal comma; and their units, if any has one."""
    if (plain := read_plain(texts)) is not None:
        return plain, None
    if (swapped := _read_plain_with_commas(texts)) is not None:
        return swapped, None
    texts = pc.utf8_normalize(texts, "NFKC")
    texts = pc.replace_substring_regex(texts, "^[\N{MINUS SIGN}\N{EN DASH}]", "-")
    texts = pc.replace_substring(texts, "\N{RIGHT SINGLE QUOTATION MARK}", "'")
    if not len(likely := texts.filter(matches(texts, _PREFIX + r"[.,]?\d"))):
        return Readings(*np.full((2, len(texts)), np.nan)), None
    # Arrow compiles a pattern at each call, and the letters of every script take it 7 ms.
    is_ascii = mask(pc.string_is_ascii(likely)).all()
    parts = pc.extract_regex(texts, _AMOUNT.replace(r"\pL", "A-Za-z") if is_ascii else _AMOUNT)

    def part(name: str, value: str) -> Floats:
        return mask(pc.equal(pc.struct_field(parts, name), value)).astype(np.float64)

    opened = part("open", "(") + part("inner", "(")
    minuses = opened + part("sign", "-") + part("inner", "-") + part("minus", "-")
    is_sound = (minuses <= 1) & (opened == part("close", ")") + part("end", ")"))
    signs = np.where(is_sound, 1 - 2 * minuses, np.nan)
    divisors = 1 + 99 * part("unit", "%")
    digits = pc.struct_field(parts, "digits")
    point, comma = (signs * _value(digits, *marks) / divisors for marks in (".,", ",."))
    suffix = pc.replace_substring(pc.struct_field(parts, "unit"), "%", "")
    units = pc.binary_join_element_wise(pc.struct_field(parts, "currency"), suffix, "")
    readings = Readings(point, comma)
    has_unit = mask(pc.not_equal(units, "")) & readings.fit_either()
    return readings, where(has_unit, units) if has_unit.any() else None


def _read_plain_with_commas(texts: pa.Array) -> Readings | None:
    if mask(pc.match_substring(texts, ".")).any():
        return None
    swapped = read_plain(pc.replace_substring(texts, ",", "."))
    return swapped and Readings(swapped.other, swapped.usual)


def _value(digits: pa.Array, decimal: str, thousands: str) -> Floats:
    digits = where(matches(digits, _pattern(decimal, thousands)), digits)
    for separator in (thousands, "'", " "):
        digits = pc.replace_substring(digits, separator, "")
    values = floats(pc.replace_substring(digits, decimal, "."))
    return np.where(np.isfinite(values), values, np.nan)
