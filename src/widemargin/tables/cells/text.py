"""What the text of one cell means."""

import datetime as dt
import math
import re
import reprlib
import unicodedata
from collections.abc import Callable, Collection, Iterable
from itertools import islice
from numbers import Real

# In lower case. Each set adds to the one before: "NA" can be a class, and "none" a category.
LABEL_GAPS = frozenset(
    [
        "",
        "?",
        "nan",
        "<na>",
        "\\n",
        "#n/a",
        "#div/0!",
        "#name?",
        "#null!",
        "#num!",
        "#ref!",
        "#value!",
    ]
)
WORD_GAPS = LABEL_GAPS | {"na", "n/a", "null"}
NUMBER_GAPS = WORD_GAPS | {
    "-",
    "--",
    ".",
    "..",
    "\N{EN DASH}",
    "\N{EM DASH}",
    "n.a.",
    "nat",
    "none",
}
TRUTHS = dict.fromkeys(["true", "t", "yes", "y"], 1.0) | dict.fromkeys(
    ["false", "f", "no", "n"], 0.0
)
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
DECIMAL = r"[-+]?+(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?\d++)?+"
_DECIMAL = re.compile(DECIMAL, re.ASCII)
WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d{0,17}", re.ASCII)  # as an int64 is written
_EXACT_WHOLE = 2**53
_BRIEF = reprlib.Repr()
_BRIEF.maxstring = 60


def tidy(cell: str) -> str:
    """The text without stray spaces, and with one spelling of each accented letter."""
    return unicodedata.normalize("NFC", " ".join(cell.replace("\0", " ").split()))


def plain(cell: str) -> str:
    """The text with full-width characters and the typeset minus sign as their ASCII twins."""
    return unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in NUMBER_GAPS


def is_number(cell: str) -> bool:
    """Whether the cell is a number, with either decimal mark."""
    return _NUMBER.fullmatch(plain(cell).strip()) is not None


def decimal(word: str) -> float:
    """A number as programs write one, or NaN for anything else, such as 1,5 or 1_000."""
    return float(word) if _DECIMAL.fullmatch(word) else math.nan


def identity(cell: str, *, keep_case: bool = False) -> str | float:
    """What makes two labels or categories the same: 1, 1.0 and +1 are one, as are Yes and yes."""
    value = float(plain(cell).strip().replace(",", ".")) if is_number(cell) else math.inf
    if abs(value) < _EXACT_WHOLE:
        return value
    return cell if keep_case else plain(cell).casefold()


def identity_in(
    apart: Collection[str], *, keep_case: bool = False, is_flag: bool = False
) -> Callable[[str], str | float]:
    """`identity` for one column. Each spelling in `apart` is like no other; in a flag, Yes is 1."""
    exact = frozenset(apart)

    def key_of(cell: str) -> str | float:
        if cell in exact:
            return f"\0{cell}"  # which no tidied cell has
        key = identity(cell, keep_case=keep_case)
        return TRUTHS.get(key, key) if is_flag and isinstance(key, str) else key

    return key_of


def name_key(name: str) -> str:
    """A column's name without the case and spacing that people vary when they retype it."""
    return re.sub(r"[\s_]+", "", plain(name)).casefold()


def quoted(text: str) -> str:
    """Text from a file, made short and harmless for a message."""
    return _BRIEF.repr(str(text))


def visible(value: object) -> str:
    """With spaces for control characters, some of which would reverse the text around them."""
    text = str(value)
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def cell_text(cell: object, digits: int = 10) -> str:
    """A cell that has been read, as text again."""
    if cell is None or cell != cell:  # NaN
        return "(missing)"
    if isinstance(cell, dt.datetime):
        return str(cell).removesuffix(" 00:00:00")
    if isinstance(cell, Real):
        return f"{cell:.0f}" if 10**digits <= abs(float(cell)) < 1e15 else f"{cell:.{digits}g}"
    return str(cell)


def listed(texts: Iterable[str]) -> str:
    """The first few texts, for a message."""
    first = [quoted(text) for text in islice(texts, 7)]
    return ", ".join(first[:6] + ["..."] * (len(first) > 6))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
