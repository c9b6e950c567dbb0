"""Finds the table among a file's records: where it starts, and whether it has a header."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

from widemargin.tables.cells.text import is_missing, is_number, name_key, plain, tidy
from widemargin.tables.grids.levels import joined_names

Record = tuple[int, list[str]]  # a line number and its cells

# A loose test for a number, amount, date or time: nothing that would be a column's name.
_VALUE = re.compile(
    r"[-+(]?[$€£¥]? ?\d[-+\d.,:/' TZ]*(\)|%| ?[$€£¥]| ?[AP]M)?"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}([ T][\d:]+)?|[A-Za-z]{3,9} \d\d?,? \d{4}"
)
_YEAR = re.compile(r"(18|19|20)\d\d|2100")
_PERIOD = re.compile(rf"{_YEAR.pattern}|\d{{4}}-\d\d(-\d\d.*)?|\d+/\d+/\d+")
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
    is_later: bool = False  # whether `names` are a model's columns


@dataclass(frozen=True)
class Layout:
    header: list[str] | None
    width: int
    needed: int  # the width without empty columns at the end
    title_rows: int  # records above the table
    first_row: int  # the first record of data
    levels: tuple[tuple[str, ...], ...] = ()  # of each column's name, if it has several


def find_layout(name: str, unit: str, sample: list[Record], expected: Expectation) -> Layout:
    """`sample` is the file's first records."""
    if not sample:
        raise ValueError(f"{name} has no rows.")
    known = {name_key(name) for name in expected.names if not name.isdigit()}
    start = _start_of_table(sample, known, expected.header)
    for top in range(max(start - 2, 0), start + 1) if expected.header is not False else ():
        if layout := _with_levels([cells for _, cells in sample], top):
            return layout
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
    if _lacks_row_names(first, rest, known):
        first.insert(0, "")
    return Layout(first, len(first), _extent([first], len(first)), start, start + 1)


def names_in(cells: list[str]) -> list[str]:
    names = [tidy(cell) for cell in cells]
    if not names[0].startswith("# of "):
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
        if is_known or (is_names(cells, below) and is_above_values):
            # Units under the names are as full as any row, and must not pass for the names.
            is_under_names = (
                row and filled[row - 1] > usual / 2 and is_names(sample[row - 1][1], below, 3)
            )
            return row - 1 if is_under_names and not is_known else row
    # Otherwise a short row may be data with gaps, so only a lone phrase is skipped.
    for row, (_, cells) in enumerate(sample[:start]):
        is_phrase = filled[row] == 1 and cells[0].strip() and not is_value(cells[0])
        is_title = is_phrase and (usual > 2 or len(cells) == 1)
        if not (is_title or cells[0].startswith("#")):
            return row
    return start


def is_names(cells: list[str], below: list[list[str]], least: int = 1) -> bool:
    filled = [cell for cell in cells[:_COLUMNS_SAMPLED] if cell.strip()]
    return len(filled) >= least and (not any(map(is_value, filled)) or _are_periods(cells, below))


def _are_periods(cells: list[str], below: list[list[str]]) -> bool:
    """Whether the row's only values are years or dates that name columns of other numbers."""
    values = {k: c.strip() for k, c in enumerate(cells[:_COLUMNS_SAMPLED]) if is_value(c)}
    if len(set(values.values())) < 2 or not all(map(_PERIOD.fullmatch, values.values())):
        return False
    under = [
        r[k].strip() for r in below[:20] for k in values if k < len(r) and not is_missing(r[k])
    ]
    if not under:
        return False
    pairs = (pair for row in below[:20] if row != cells for pair in zip(cells, row, strict=False))
    if any(a == b and not (is_value(a) or is_missing(a)) for a, b in pairs):  # a category
        return False
    if all(map(_YEAR.fullmatch, values.values())):
        steps = [abs(int(second) - int(first)) for first, second in pairwise(values.values())]
        return (
            min(steps) <= 10 and sum(_YEAR.fullmatch(c) is not None for c in under) < len(under) / 2
        )
    are_dates = not any(map(_YEAR.fullmatch, values.values()))
    return are_dates and sum(map(is_number, under)) > len(under) / 2


def holds_values(rows: list[list[str]], column: int) -> bool:
    cells = [row[column] for row in rows[:20] if column < len(row) and not is_missing(row[column])]
    return sum(map(is_value, cells)) > len(cells) / 2


def _is_header(
    first: list[str], rest: list[list[str]], known: set[str], likely: bool
) -> bool | None:
    """None if the row could as well be names as data."""
    cells = list(enumerate(first))
    cells = cells[:_COLUMNS_SAMPLED] + cells[_COLUMNS_SAMPLED:][-1:]
    if _are_periods(first, rest):
        return True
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
    if len(values) == 1 and _YEAR.fullmatch(values[0]) and words and words == unique:
        column = first.index(values[0])
        under = [row[column].strip() for row in rest if column < len(row)]
        if len(under) >= 5 and not any(re.fullmatch(r"\d{3,5}", cell) for cell in under):
            return None  # as in "Country,2020" above figures of another size
    return None if counting and rest and words == unique else False


def _is_second_header(second: list[str], rest: list[list[str]]) -> bool:
    if not is_names(second, []):
        return False
    numeric = [i for i in range(min(len(second), _COLUMNS_SAMPLED)) if holds_values(rest, i)]
    words = sum(not is_missing(second[i]) for i in numeric)
    return words > 0 and len(numeric) > 1


def _with_levels(rows: list[list[str]], top: int) -> Layout | None:
    """A header of several levels, under which pandas gives the index's names a row of their own."""
    width, stop = len(rows[top]), top + 1
    body = rows[top + 4 : top + 24] or rows[-1:]

    def is_level(cells: list[str]) -> bool:
        columns = range(min(len(cells), _COLUMNS_SAMPLED))
        is_above_values = any(not is_missing(cells[k]) and holds_values(body, k) for k in columns)
        return len(cells) == width and is_names(cells, body) and is_above_values

    def index_names(cells: list[str]) -> list[str]:
        names = [tidy(cell) for cell in cells[: _extent([cells], len(cells))]]
        are_new = all(row[0] != cells[0] for row in body) and not any(map(is_value, names))
        is_clear = not any(cell.strip() for cell in rows[top][1 : len(names)])
        return names if are_new and is_clear and len(names) < len(cells) == width else []

    def is_ticker(row: int) -> bool:
        """Such as 7203.T, which only its place above the index's name tells from a row of data."""
        is_named = not is_value(rows[row][0]) and holds_values(body, 0)
        return is_named and len(rows[row]) == width and bool(index_names(rows[row + 1]))

    while stop < min(top + 3, len(rows) - 1) and (is_level(rows[stop]) or is_ticker(stop)):
        if index_names(rows[stop]):
            break
        stop += 1
    if stop == top + 1 or not is_level(rows[top]):
        return None
    index = index_names(rows[stop]) if stop < len(rows) - 1 else []
    levels = [[tidy(cell) for cell in cells] for cells in rows[top:stop]]
    upper, lowest = ([cell for cell in levels[k] if cell] for k in (0, -1))
    repeats = len(set(upper)) < len(upper) or len(set(lowest)) < len(lowest)
    # Otherwise the rows may be a title above the names, or the names above their units.
    if len(upper) < 2 or not (index or repeats):
        return None
    if not (index or len(set(upper)) < len(upper) or len(upper) < len(lowest)):
        return None
    for cells in levels[:-1]:  # a sheet has a merged cell's text only in its first column
        for k in range(1, width):
            cells[k] = cells[k] or (cells[k - 1] if levels[-1][k] else "")
    columns = list(zip(*levels, strict=True))
    columns[: len(index)] = [(name, *[""] * (len(levels) - 1)) for name in index]
    header = joined_names(columns)
    needed, first_row = _extent([header], width), stop + bool(index)
    return Layout(header, width, needed, top, first_row, tuple(columns))


def _lacks_row_names(header: list[str], rest: list[list[str]], known: set[str]) -> bool:
    """R's write.table gives its first column, the row names, no place in the header."""
    rows = rest[:20]
    if any(len(cells) != len(header) + 1 for cells in rows) or not any(c[-1].strip() for c in rows):
        return False
    names = [cells[0].strip() for cells in rows]
    is_known = known.issuperset(map(name_key, header))
    # A few rows with other numbers there are more likely to have a cell too many.
    are_counted = names == [str(number + 1) for number in range(len(names))]
    are_numbers = all(map(str.isdigit, names)) and (are_counted or is_known or len(rows) >= 10)
    are_names = are_numbers or not any(map(is_number, names))
    return (len(rows) > 1 or is_known) and are_names and len(set(names)) == len(names)
