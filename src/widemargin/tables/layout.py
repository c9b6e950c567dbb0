"""Finds the table among a file's records: where it starts, and whether it has a header."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from widemargin.tables.cells import is_missing, is_number, name_key, plain, tidy

Record = tuple[int, list[str]]  # a line number and its cells

# A loose test for a number, amount, date or time: nothing that would be a column's name.
_VALUE = re.compile(
    r"[-+(]?[$€£¥]? ?\d[-+\d.,:/' TZ]*(\)|%| ?[$€£¥]| ?[AP]M)?"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}([ T][\d:]+)?|[A-Za-z]{3,9} \d\d?,? \d{4}"
)
_COLUMNS_SAMPLED = 2000
_LONGEST_NAME = 12  # words


@dataclass(frozen=True)
class Expectation:
    """What is known of a file beforehand: from the user, or from the training file."""

    header: bool | None = None  # the user's word
    names: Collection[str] = ()
    likely_header: bool = True  # for a table of words in which nothing tells
    one_column: bool = False  # whether one would be enough
    every_row: bool = False  # whether each row gets an answer, which must stay in step with it


@dataclass(frozen=True)
class Layout:
    header: list[str] | None
    width: int
    needed: int  # the width without empty columns at the end
    title_rows: int  # records above the table
    first_row: int  # the first record of data


def find_layout(name: str, unit: str, sample: list[Record], expected: Expectation) -> Layout:
    """`sample` is the file's first records."""
    if not sample:
        raise ValueError(f"{name} has no rows.")
    known = {name_key(name) for name in expected.names if not name.isdigit()}
    start = _start_of_table(sample, known, expected.header)
    line, first = sample[start][0], names_in(sample[start][1])
    rest = [cells for _, cells in sample[start + 1 :] if cells != sample[start][1]]
    header = expected.header
    if header is None:
        header = _is_header(first, rest, known, expected.likely_header)
    if header is None:
        raise ValueError(
            f"{name}, {unit} {line}: this could be the column names or a row of data. "
            "Say which with --header or --no-header."
        )
    if not header:
        return Layout(None, len(first), _extent([first, *rest], len(first)), start, start)
    if not rest:
        raise ValueError(f"{name} has column names on {unit} {line}, but no rows.")
    if _is_second_header(rest[0], rest[1:]):
        second = sample[start + 1][0]
        raise ValueError(
            f"{name}: {unit}s {line} and {second} both look like column names or units. Leave one "
            f"out with --skip-lines {line} or --skip-lines {second}."
        )
    if _lacks_row_names(first, rest):
        first.insert(0, "")
    return Layout(first, len(first), _extent([first], len(first)), start, start + 1)


def names_in(cells: list[str]) -> list[str]:
    names = [tidy(cell) for cell in cells]
    names[0] = names[0].removeprefix("# ")  # as numpy.savetxt writes a header
    if names[0] == "Unnamed: 0":  # row names that have been through pandas twice
        names[0] = ""
    return names


def is_value(cell: str) -> bool:
    return is_number(cell) or _VALUE.fullmatch(plain(cell).strip()) is not None


def _extent(rows: list[list[str]], width: int) -> int:
    while width > 1 and not any(cells[width - 1].strip() for cells in rows if len(cells) >= width):
        width -= 1
    return width


def _start_of_table(sample: list[Record], known: set[str], header: bool | None) -> int:
    """Skips titles, comments and export details."""
    filled = [sum(map(bool, map(str.strip, cells))) for _, cells in sample]
    usual = Counter(reversed(filled)).most_common(1)[0][0]
    start = next(row for row, count in enumerate(filled) if count >= usual)
    # The first full row is the header if it is names above values. What precedes it is a title,
    # but for a header that leaves a column or two unnamed.
    for row in (start, start - 1):
        if header is False or not 0 <= row < len(sample) - 1 or filled[row] <= usual / 2:
            continue
        cells, below = sample[row][1], [cells for _, cells in sample[row + 1 : row + 21]]
        columns = range(min(len(cells), _COLUMNS_SAMPLED))
        is_above_values = any(not is_missing(cells[i]) and holds_values(below, i) for i in columns)
        is_known = not known.isdisjoint(map(name_key, cells))
        if is_known or (_is_names(cells, 1) and is_above_values):
            # Units under the names are as full as any row, and must not pass for the names.
            is_under_names = (
                row and filled[row - 1] > usual / 2 and _is_names(sample[row - 1][1], 3)
            )
            return row - 1 if is_under_names and not is_known else row
    # Otherwise a short row may be data with gaps, so only a lone phrase is skipped.
    for row, (_, cells) in enumerate(sample[:start]):
        is_phrase = filled[row] == 1 and cells[0].strip() and not is_value(cells[0])
        is_title = is_phrase and (usual > 2 or len(cells) == 1)
        if not (is_title or cells[0].startswith("#")):
            return row
    return start


def _is_names(cells: list[str], least: int) -> bool:
    words = [cell for cell in cells[:_COLUMNS_SAMPLED] if cell.strip()]
    return len(words) >= min(least, _COLUMNS_SAMPLED) and not any(map(is_value, words))


def holds_values(rows: list[list[str]], column: int) -> bool:
    cells = [row[column] for row in rows[:20] if column < len(row) and not is_missing(row[column])]
    return sum(map(is_value, cells)) > len(cells) / 2


def _is_header(
    first: list[str], rest: list[list[str]], known: set[str], likely: bool
) -> bool | None:
    """None if the row could as well be names as data."""
    cells = list(enumerate(first))
    cells = cells[:_COLUMNS_SAMPLED] + cells[_COLUMNS_SAMPLED:][-1:]
    values = [cell for _, cell in cells if is_value(cell)]
    words = {i for i, cell in cells if not (is_value(cell) or is_missing(cell))}
    # A word that recurs below is a category, and one above numbers is a name or a slip.
    above_values = {i for i in words if holds_values(rest, i)}
    unique = above_values | {
        i
        for i in words - above_values
        if all(first[i] != tidy(row[i]) for row in rest if i < len(row))
    }
    if len(above_values) > len(values) or any(name_key(first[i]) in known for i in unique):
        return True
    if not values:
        is_prose = any(len(first[i].split()) > _LONGEST_NAME for i in words)
        return likely and unique == words and not (is_prose and len(first) <= 2)
    # pandas names unnamed columns 0, 1, 2...
    counting = len(values) > 2 and all(cell == str(i) for i, cell in enumerate(values[:100]))
    if above_values:
        return True if counting else None
    return None if counting and rest and words == unique else False


def _is_second_header(second: list[str], rest: list[list[str]]) -> bool:
    if not _is_names(second, 1):
        return False
    numeric = [i for i in range(min(len(second), _COLUMNS_SAMPLED)) if holds_values(rest, i)]
    words = sum(not is_missing(second[i]) for i in numeric)
    return words > 0 and len(numeric) > 1


def _lacks_row_names(header: list[str], rest: list[list[str]]) -> bool:
    """R's write.table gives its first column, the row numbers, no place in the header."""
    return len(rest) > 1 and all(
        len(cells) == len(header) + 1 and cells[0] == str(number) and cells[-1].strip()
        for number, cells in enumerate(rest[:20], 1)
    )
