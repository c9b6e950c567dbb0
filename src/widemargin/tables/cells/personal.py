"""Finds details of people, which a model must not store."""

import pyarrow as pa
import pyarrow.compute as pc

from widemargin.tables.cells import names
from widemargin.tables.cells.arrays import matches

WITHHELD = "(personal)"  # stands for such a cell among categories

# Without the standard's bound of 64, an exported graph would be slow on long runs of letters.
EMAIL = r"[^\s@,;:<>()]{1,64}@([^\s@.,;:<>()]+\.)+[A-Za-z]{2,}"
_BYTE = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_NUMBERS = [
    r"\+[1-9](\d{9,14}|\d{0,2}[ -]?\(?\d+\)?([ -]\d{2,}){2,}|\d{0,2}[ -]\d{7,})",  # telephones
    r"(1[-. ])?(\(\d{3}\) ?|\d{3}[-. ])\d{3}[-. ]\d{4}( ?(x|ext\.?) ?\d+)?",
    r"\(?0\d{2,4}\)?[ /-]\d{3,4} ?\d{3,4}|0\d([ .]\d\d){4}",
    r"\d{3}-\d\d-\d{4}",  # social security
    r"\d{4}([ -]\d{4}){3}|3\d{3}[ -]\d{6}[ -]\d{5}",  # cards
    r"[A-Z]{2}\d\d ?[A-Z\d]{4}( ?\d{4}){2}( ?[A-Z\d]{1,4}){0,5}",  # IBAN
    r"(?i:[\da-f]{2}([:-][\da-f]{2}){5})",  # MAC
    r"(?i:[\da-f]{4}(:[\da-f]{1,4}){7}|[\da-f]{4}(:[\da-f]{1,4})*::[\da-f:]*)",  # IPv6
]
_IP = rf"(2[0-2]\d|1\d\d|[1-9]\d)(\.{_BYTE}){{3}}(:\d+|/\d\d?)?"
_TITLED = r"^([^,]+, )?(Mrs?|Ms|Miss|Dr|Prof)\.? [A-Z]"
_ALSO_A_NUMBER = r"^\d{1,3}(\.\d{3})+$"


def _pattern(name: str) -> str:
    numbers = _NUMBERS + [_IP] * (not names.is_numbering(name))  # 10.0.1.2 may be a version
    return f"{EMAIL}|^({'|'.join(numbers)})$"


def is_personal(name: str, sample: pa.Array, *, is_prose: bool) -> bool:
    """Whether the column is mostly names, addresses, or telephone, card or account numbers."""
    if names.is_personal_text(name):
        return len(sample.unique()) > 2 and bool(matches(sample, r"\D").any())
    if not is_prose and matches(sample, _TITLED).mean() > 0.5:
        return True
    is_long = matches(sample, r"^[^.]*(\d[^.]*){7,}(\.0)?$|\d\.\d+\.\d")
    if names.is_personal_number(name) and not names.is_amount(name) and is_long.mean() > 0.5:
        return True
    if is_long.mean() > 0.5 and matches(sample, r"^[2-6]\d{12,18}$").mean() > 0.5:
        cards = sample.unique().to_pylist()
        return len(cards) > 3 and sum(map(_has_check_digit, cards)) > 0.9 * len(cards)
    found = matches(sample, _pattern(name))
    if is_prose:  # which may mention an address
        found &= ~matches(sample, "@")
    return bool(found.mean() > 0.5 and not matches(sample, _ALSO_A_NUMBER).all())


def _has_check_digit(cell: str) -> bool:
    """Luhn's test, which every card number passes."""
    if not cell.isdecimal():
        return False
    digits = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(cell)))
    return sum(digit // 10 + digit % 10 for digit in digits) % 10 == 0


def withheld(name: str, texts: pa.Array, *, is_prose: bool) -> pa.Array:
    """Prose loses its e-mail addresses. Its long numbers already count only by their length."""
    if is_prose:
        return pc.replace_substring_regex(texts, EMAIL, "@")
    if not matches(texts, r"[@:]|\d.*\d.*\d").any():  # far quicker than the whole pattern
        return texts
    return pc.if_else(matches(texts, _pattern(name)), WITHHELD, texts)
