"""Numbers with another spelling, such as <5, trace, or 17 km/kg among kmpl.

The sign, word or unit is the cell's qualifier, which becomes a category beside the number.
"""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from widemargin.tables.cells.arrays import Mask, Readings, mask, matches, where
from widemargin.tables.cells.numbers import read_numbers, read_plain

SIGNS = frozenset("<>~")

_SIGNED = {
    "<": r"(?i)^(?:<=?|≤|less than|under|below|up to) ?(.*\d.*)$",
    ">": r"(?i)^(?:>=?|≥|(?:more|greater) than|over|above|at least) ?(.*\d.*)$|^(.*\d)\+$",
    "~": r"(?i)^(?:[~≈]|about|approx\.?|ca\.) ?(.*\d.*)$|^(.*\d) ?\*+$",
}
_WORD = r"^[^\p{Nd}@]{1,30}$|^\d{1,3}(\.\d+)?( ?[-\x{2013}] ?| to )\d{1,3}(\.\d+)?$"  # or a range
_INFINITY = r"(?i)^[-+]?(inf|infinity|∞)$"
_MOST = 10  # words and units in a column
_FEW_VALUES = 10


def read_qualified(texts: pa.Array) -> tuple[Readings, pa.Array | None, NDArray[np.object_]]:
    """As `read_numbers`, and then each cell's sign or its word in lower case, or else ""."""
    found = np.full(len(texts), "", object)
    if (plain := read_plain(texts)) and np.isnan(plain.usual).sum() == texts.null_count:
        return plain, None, found
    is_word = matches(texts, _WORD) & ~matches(texts, _INFINITY)
    found[is_word] = pc.utf8_lower(texts.filter(is_word)).to_pylist()
    found[is_word & np.isin(found, list(SIGNS))] = ""  # a sign alone is a slip
    for sign, pattern in _SIGNED.items():
        if (is_signed := matches(texts, pattern)).any():
            found[is_signed] = sign
            number = r"\1" if sign == "<" else r"\1\2"
            texts = pc.replace_substring_regex(texts, pattern, number)
    return *read_numbers(where(~is_word, texts)), found


def with_units(found: NDArray[np.object_], units: pa.Array, usual: str) -> NDArray[np.object_]:
    """A unit other than the column's is a qualifier too, and follows the sign if there is one."""
    is_other = mask(pc.not_equal(units, usual))
    found = found.copy()
    found[is_other] += units.filter(is_other).to_numpy(zero_copy_only=False)
    return found


def recurring(found: NDArray[np.object_]) -> tuple[str, ...]:
    """A word or unit that comes once is more likely a slip. A sign is plain enough."""
    counts = Counter(found[found != ""].tolist())
    kept = [each for each, count in counts.most_common(_MOST) if count > 1]
    return tuple(sorted({*kept, *SIGNS.intersection(counts)}))


def are_qualified_numbers(sample: pa.Array) -> bool:
    """Whether there are too many numbers for a list of choices, and few other spellings."""
    readings, units, found = read_qualified(sample)
    fits = readings.fit_either()
    values = np.fmax(readings.usual, readings.other)[fits & (found == "")]
    if len(np.unique(values)) <= _FEW_VALUES:
        return False
    if units is not None:
        # Seats such as 12A, and 1st or 2nd, have whole numbers and no unit.
        if (values % 1 == 0).all() and matches(units, "^([A-Za-fi-z]|st|nd|rd|th)$").any():
            return False
        found = with_units(found, units, "")
    known = recurring(found)
    is_read: Mask = np.isin(found, known) | (fits & (found == ""))
    return bool(len(set(known) - SIGNS) <= _MOST // 2 and is_read.mean() > 0.98)
