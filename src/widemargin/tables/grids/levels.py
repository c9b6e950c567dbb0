"""Column names of several levels, such as pandas and yfinance write."""

from collections.abc import Sequence

from widemargin.tables.cells.text import name_key


def joined_names(columns: Sequence[tuple[str, ...]]) -> list[str]:
    """A level that is the same throughout, such as the ticker of one share, is left out."""
    full = [column for column in columns if all(column)]
    telling = [len(set(level)) > 1 for level in zip(*full, strict=True)]
    if not any(telling):
        return list(map(_joined, columns))
    return [
        _joined([part for part, tells in zip(column, telling, strict=True) if tells])
        if all(column)
        else _joined(column)
        for column in columns
    ]


def other_names(columns: Sequence[tuple[str, ...]]) -> dict[str, int]:
    """The keys under which each column is found in a frame and in the file saved from it."""
    owners: dict[str, set[int]] = {}
    for place, (column, name) in enumerate(zip(columns, joined_names(columns), strict=True)):
        for each in name, _joined(column), str(column), *column:
            owners.setdefault(name_key(each), set()).add(place)
    return {key: min(places) for key, places in owners.items() if key and len(places) == 1}


def _joined(parts: Sequence[str]) -> str:
    return " ".join(filter(None, parts))
