"""Work on all of a column's cells at once, in Arrow."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from widemargin.tables.cells.text import tidy

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

_NO_TEXT = pa.scalar(None, pa.string())


@dataclass(frozen=True)
class Readings:
    """A column read under each of two conventions, with NaN where a cell does not fit one.

    The usual ones are decimal points and month first; the others, decimal commas and day first.
    """

    usual: Floats
    other: Floats

    def under(self, other: bool) -> Floats:
        return self.other if other else self.usual

    def fit_either(self) -> Mask:
        return ~(np.isnan(self.usual) & np.isnan(self.other))

    def fit_only(self, other: bool) -> Mask:
        return ~np.isnan(self.under(other)) & np.isnan(self.under(not other))

    def in_doubt(self) -> Mask:
        return (self.usual < self.other) | (self.usual > self.other)


def as_text(array: pa.Array, *, trim: bool = True) -> pa.Array:
    """The cells of any type as text, by default without spaces around them."""
    if not pa.types.is_string(array.type):
        try:
            array = array.cast(pa.string())
        except pa.ArrowException:  # lists, records, and bytes that are not UTF-8
            array = pa.array([c if c is None else str(c) for c in array.to_pylist()], pa.string())
    return pc.utf8_trim_whitespace(array) if trim else array


def common_type(kinds: set[pa.DataType]) -> pa.DataType:
    """The type that holds a column whose parts have these. Failing any other, it is text."""
    if len(kinds) == 1 and not any(map(_is_coded_text, kinds)):
        return next(iter(kinds))
    plain = {kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds}
    if any(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in plain):
        plain.discard(pa.bool_())
    # Arrow would choose a type that the largest whole numbers do not fit.
    has_both = pa.uint64() in plain and any(map(pa.types.is_signed_integer, plain))
    if has_both or any(map(pa.types.is_decimal, plain)):
        plain = {pa.decimal128(20) if pa.types.is_integer(kind) else kind for kind in plain}
    if len({kind.unit for kind in plain if hasattr(kind, "unit")}) > 1:
        plain = set(map(_without_nanoseconds, plain))
    try:
        schemas = [pa.schema([("", kind)]) for kind in sorted(plain, key=str)]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return pa.string()


def _without_nanoseconds(kind: pa.DataType) -> pa.DataType:
    """They span only the years 1677 to 2262, and other times would wrap round."""
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    return pa.duration("us") if pa.types.is_duration(kind) else kind


def _is_coded_text(kind: pa.DataType) -> bool:
    """Each part has its own dictionary, and together those may be too many for its codes."""
    return bool(pa.types.is_dictionary(kind) and "string" in str(kind.value_type))


def converted(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """The cells in a type that `common_type` gave."""
    if kind != pa.string():
        return array.cast(kind, safe=False)
    texts = as_text(array, trim=False)
    if not (pa.types.is_floating(array.type) or pa.types.is_decimal(array.type)):
        return texts
    # Beside text with decimal commas, 1.234 would be read as 1234, and 1.2340 cannot be.
    return pc.replace_substring_regex(texts, r"^-?[1-9]\d{0,2}\.\d{3}$", r"\00")


def without_gaps(texts: pa.Array, gaps: frozenset[str]) -> pa.Array:
    """The texts with a null for each that is one of `gaps`, in any letter case."""
    return pc.if_else(pc.is_in(pc.utf8_lower(texts), _value_set(gaps)), _NO_TEXT, texts)


@lru_cache(maxsize=16)
def _value_set(values: Collection[str]) -> pa.Array:
    return pa.array(list(values), pa.string())


def floats(array: pa.Array) -> Floats:
    """With NaN for null. Raises `pa.ArrowInvalid` for text that is not a plain number."""
    return np.asarray(array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def mask(array: pa.Array) -> Mask:
    return np.asarray(array.fill_null(False).to_numpy(zero_copy_only=False))


def matches(texts: pa.Array, pattern: str) -> Mask:
    return mask(pc.match_substring_regex(texts, pattern))


def where(condition: Mask, texts: pa.Array) -> pa.Array:
    """The texts, with null where the condition fails."""
    return pc.if_else(condition, texts, _NO_TEXT)


def number_in(parts: pa.Array, name: str) -> Floats:
    """A group that `pc.extract_regex` found, with either decimal mark, or 0 if it is empty."""
    digits = pc.replace_substring(pc.struct_field(parts, name), ",", ".")
    return np.nan_to_num(floats(where(mask(pc.not_equal(digits, "")), digits)))


def distinct(texts: pa.Array) -> tuple[NDArray[np.int32], list[str]]:
    """Each cell's place among the different texts, or -1 for null; and those texts, tidied."""
    encoded = texts.dictionary_encode()
    codes, levels = encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()
    if not matches(encoded.dictionary, "[^!-~]").any():  # as with a million different numbers
        return codes.copy(), levels
    places: dict[str, int] = {}
    merged = [places.setdefault(tidy(text), len(places)) for text in levels]
    return np.array([*merged, -1], np.int32)[codes], list(places)
