"""What the text of one cell means."""

import re
import reprlib
import unicodedata
from collections.abc import Iterable
from itertools import islice

_MISSING = frozenset(["", "?", "-", ".", "--", "na", "n/a", "#n/a", "nan", "none", "null"])
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_BRIEF = reprlib.Repr()
_BRIEF.maxstring = 60


def tidy(cell: str) -> str:
    """The text without stray spaces, and with one spelling of each accented letter."""
    return unicodedata.normalize("NFC", " ".join(cell.split()))


def plain(cell: str) -> str:
    """The text with full-width characters and the typeset minus sign as their ASCII twins."""
    return unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def is_number(cell: str) -> bool:
    """Whether the cell is a number, with either decimal mark."""
    return _NUMBER.fullmatch(plain(cell).strip()) is not None


def name_key(name: str) -> str:
    """A column's name without the case and spacing that people vary when they retype it."""
    return re.sub(r"[\s_]+", "", plain(name)).casefold()


def quoted(text: str) -> str:
    """Text from a file, made short and harmless for a message."""
    return _BRIEF.repr(str(text))


def listed(texts: Iterable[str]) -> str:
    """The first few texts, for a message."""
    first = [quoted(text) for text in islice(texts, 7)]
    return ", ".join(first[:6] + ["..."] * (len(first) > 6))
