"""JSON and JSON Lines as a grid."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from widemargin.tables.grids.grid import Grid
from widemargin.tables.grids.layout import Expectation
from widemargin.tables.grids.options import ReadOptions
from widemargin.tables.grids.records import grid_of_records
from widemargin.tables.readers import frames

_REMARKS = r"(?:\s++|(?://|#|```)[^\r\n]*+)*+"  # comments, and the fence around pasted text
_OBJECT = r'\{\s*+(?:"(?:[^"\\\n]|\\.)*+"\s*+:|\})'
_ARRAYS = r'\[\s*+\[|\[[-\d"][^\n]*\]\s*\n\[[-\d"]'  # within an array, or one a line
_START = re.compile(rf"{_REMARKS}(?:(?:\[\s*+)?{_OBJECT}|{_ARRAYS})".encode())
_BETWEEN = re.compile(_REMARKS)


def is_json(start: bytes) -> bool:
    """Whether it opens an object, or an array of objects or arrays, in any Unicode encoding."""
    return (
        _START.match(start[:4096].lstrip(b"\xef\xbb\xbf\xff\xfe\0").replace(b"\0", b"")) is not None
    )


def grid_of_json(
    name: str, text: str, options: ReadOptions, expected: Expectation, notes: list[str]
) -> Grid:
    if options.skip_lines:
        lines = enumerate(text.split("\n"), 1)
        text = "\n".join("" if options.skips(number) else line for number, line in lines)
    values = _values(name, text)
    first = list(islice(values, 2))
    table = _table_in(first[0], expected) if len(first) == 1 else chain(first, values)
    if len(first) > 1 and isinstance(first[0], list):  # an array on each line
        table = list(table)
    if isinstance(table, list) and table and all(isinstance(row, list) for row in table):
        records = ((k, list(map(_text, row))) for k, row in enumerate(table, 1))
        return grid_of_records(name, "row", records, expected, notes)
    columns = table if isinstance(table, dict) else frames.columns_of_rows(name, table)
    try:
        grid = frames.grid_of_frame(columns, name=name, expected=expected)
    except (UnicodeError, RecursionError) as error:
        raise ValueError(f"{name} has a value that cannot be read: {error}") from error
    grid.notes.extend(notes)
    return grid


def _values(name: str, text: str) -> Iterator[Any]:
    """One for a JSON document, and one a line for JSON Lines."""
    decoder, end = json.JSONDecoder(), 0
    while (between := _BETWEEN.match(text, end)) and (start := between.end()) < len(text):
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            line = text.count("\n", 0, getattr(error, "pos", start)) + 1
            raise ValueError(
                f"{name}, line {line}: this is not valid JSON ({getattr(error, 'msg', error)}). "
                "Is the file cut short? If it is not meant to be JSON, pass --delimiter."
            ) from error
        yield value


def _table_in(document: Any, expected: Expectation) -> list[Any] | dict[str, list[Any]]:
    """Its rows or its columns, in any of the forms that pandas writes or a web service gives."""
    if isinstance(document, list):
        return document
    parts = list(document.values())
    names, rows = document.get("columns"), document.get("data")
    if _is_list_of(names, str | int) and _is_list_of(rows, list):
        if all(len(row) == len(names) for row in rows):
            return [dict(zip(names, row, strict=True)) for row in rows]
        return [names, *rows]
    if any(name.startswith((f"{key}[", f"{key}.")) for key in document for name in expected.names):
        return [document]
    if _is_list_of(parts, list) and len(set(map(len, parts))) == 1 and len(parts) > 1:
        return dict(document)
    if len(tables := [part for part in parts if _is_list_of(part, dict)]) == 1:
        return list(tables[0])
    if _is_list_of(parts, dict):  # by column and then by row, or the reverse
        inner = dict.fromkeys(chain.from_iterable(parts))
        numbered = [all(map(str.isdigit, keys)) for keys in (document, inner)]
        if numbered[0] > numbered[1] or (numbered[0] == numbered[1] and len(parts) > len(inner)):
            return parts
        return [{key: part.get(row) for key, part in document.items()} for row in inner]
    return dict(document) if len(parts) == 1 and isinstance(parts[0], list) else [document]


def _is_list_of(value: Any, kind: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, kind) for v in value)


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell).encode(errors="replace").decode()
