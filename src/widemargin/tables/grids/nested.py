"""Structs, maps and lists of numbers as plain columns: `box.width`, `embedding[0]`."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.tables.cells.text import name_key, quoted
from widemargin.tables.grids import limits

_MOST_KEYS = 1000  # a map with more is kept whole


def is_nested(kind: pa.DataType) -> bool:
    return bool(pa.types.is_nested(getattr(kind, "storage_type", kind)))


class Flattener:
    """Settles a column's parts when it first meets it, and gives the same ones from then on.

    A column whose own name is `known` stays whole, so that it can be ignored or read as text. For
    a `later` table those are the model's columns, and they alone settle the parts.
    """

    def __init__(self, source: str, known: Collection[str] = (), *, later: bool = False) -> None:
        self._source, self._known = source, set(map(name_key, known))
        self._later = later and not all(name.isdigit() for name in known)
        self._parts: dict[str, list[Any]] = {}  # a list's places or a map's keys; none if whole
        self._wanted: dict[str, list[str]] = defaultdict(list)  # the ends of the known names
        for name in known if later else ():
            for place in (place for place, mark in enumerate(name) if mark in ".["):
                self._wanted[name_key(name[:place])].append(name[place:])

    def flat(self, columns: Iterable[tuple[str, pa.Array]]) -> list[tuple[str, pa.Array]]:
        groups = [(array, list(self._flat(name, array))) for name, array in columns]
        # The last column is the target by default, and an item of a list would be a strange one.
        if others := [k for k, (array, _) in enumerate(groups) if not _is_list(array.type)]:
            groups.append(groups.pop(others[-1]))
        limits.check_width(self._source, sum(len(group) for _, group in groups))
        return [column for _, group in groups for column in group]

    def _flat(self, name: str, array: pa.Array) -> Iterator[tuple[str, pa.Array]]:
        if not (is_nested(array.type) or pa.types.is_null(array.type)):
            yield name, array
            return
        parts: Iterable[tuple[str, pa.Array]] = ()
        cells, key = getattr(array, "storage", array), name_key(name)
        if key in self._known:
            pass
        elif pa.types.is_struct(cells.type):
            parts = zip((f".{field.name}" for field in cells.type), cells.flatten(), strict=True)
        elif pa.types.is_map(cells.type):
            parts = self._values(key, cells)
        elif _is_list(cells.type) and _holds_numbers(cells.type):
            parts = self._items(name, cells)
        elif pa.types.is_null(cells.type):  # as JSON has for a list or an object that is absent
            yield from [(name + end, array) for end in self._wanted.get(key, [""])]
            return
        columns = [column for end, part in parts for column in self._flat(name + end, part)]
        yield from columns or [(name, array)]

    def _values(self, key: str, maps: pa.Array) -> Iterator[tuple[str, pa.Array]]:
        if not pa.types.is_integer(kind := maps.type.key_type) and "string" not in str(kind):
            return
        maps = maps.cast(pa.map_(pa.string(), maps.type.item_type))
        if key not in self._parts:
            wanted = [end[1:] for end in self._wanted.get(key, ())]
            found = wanted if self._later else maps.keys.unique().to_pylist()
            self._parts[key] = found if len(found) <= _MOST_KEYS else []
        for part in self._parts[key]:
            yield f".{part}", pc.map_lookup(maps, pa.scalar(part), "last")

    def _items(self, name: str, lists: pa.Array) -> Iterator[tuple[str, pa.Array]]:
        key, lengths = name_key(name), pc.list_value_length(lists).fill_null(0).to_numpy()
        found = np.unique(lengths[lengths > 0]).tolist()
        if key not in self._parts:
            width = found[0] if found else 0
            if self._later:
                width = len({end.partition("]")[0] for end in self._wanted.get(key, ())})
            elif len(found) > 1 and not pa.types.is_floating(lists.type.value_type):
                width = 0  # such as the numbers of the products in a basket, which are like words
            limits.check_width(self._source, width)
            self._parts[key] = list(range(width))
        if not (width := len(self._parts[key])):
            return
        if odd := [length for length in found if length != width]:
            cure = "as it did in training" if self._later else f"or pass --ignore {quoted(name)}"
            raise ValueError(
                f"{self._source}: column {quoted(name)} has a list of {odd[0]:,} numbers where "
                f"{width:,} were expected. Each row needs the same count, {cure}."
            )
        items, starts, gaps = lists.flatten(), lengths.cumsum() - lengths, lengths == 0
        for place in range(width):
            yield f"[{place}]", items.take(pa.array(starts + place, mask=gaps))


def _is_list(kind: pa.DataType) -> bool:
    kind = getattr(kind, "storage_type", kind)
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and (
        not pa.types.is_map(kind)
    )


def _holds_numbers(kind: pa.DataType) -> bool:
    if _is_list(kind):
        return _holds_numbers(getattr(kind, "storage_type", kind).value_type)
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return pa.types.is_null(kind) or any(test(kind) for test in tests)
