"""Works out a CSV file's delimiter, where its table starts, and whether it has a header."""

import csv
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, islice, takewhile
from pathlib import Path

from widemargin.tables.cells import is_missing, is_number, name_key, tidy

# In order of preference: a comma may be a decimal mark, and a space may be padding.
_DELIMITERS = "\t;|, "
_ROWS_SAMPLED = 50
_END = "\0"  # never in text; a cell swallows it only if its quote was left open

Record = tuple[int, list[str]]  # a line number and its cells


@dataclass(frozen=True)
class Layout:
    delimiter: str
    header: list[str] | None
    width: int
    first_line: int  # of the data, counting from 1


def records(path: Path, lines: list[str], delimiter: str, first_line: int = 1) -> Iterator[Record]:
    """Each row that is not blank."""
    texts = islice(lines, first_line - 1, None)
    spaced = (line.strip() for line in texts) if delimiter == " " else texts
    ended = chain((line + "\n" for line in spaced), [_END])
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True)
    number = first_line
    try:
        for cells in takewhile([_END].__ne__, reader):
            if cells and cells[-1].endswith(_END):
                raise csv.Error("the file ends inside a value")
            if any(map(str.strip, cells)):
                yield number, cells
            number = first_line + reader.line_num
    except csv.Error as error:
        raise ValueError(f"{path}, line {number}: {error}. Is a quote left open?") from error


def find_layout(
    path: Path, lines: list[str], header: bool | None, known_names: Collection[str]
) -> Layout:
    """`header` settles whether there is one; otherwise `known_names` help to recognise it."""
    delimiter = _find_delimiter(lines)
    sample = list(islice(records(path, lines, delimiter), _ROWS_SAMPLED))
    if not sample:
        raise ValueError(f"{path} has no rows.")
    sample = _without_title(sample)
    (line, first), rest = sample[0], sample[1:]
    first = [tidy(cell) for cell in first]
    first[0] = first[0].removeprefix("# ")  # as numpy.savetxt writes a header
    if header is None:
        header = _is_header(first, [cells for _, cells in rest], known_names)
    if header is None:
        raise ValueError(
            f"{path}, line {line}: this could be the column names or a row of data. "
            "Say which with --header or --no-header."
        )
    if not header:
        return Layout(delimiter, None, len(first), line)
    if not rest:
        raise ValueError(f"{path} has column names on line {line}, but no rows.")
    return Layout(delimiter, first, len(first), rest[0][0])


def _find_delimiter(lines: list[str]) -> str:
    """The first that occurs in most lines."""
    sample = list(islice((line for line in lines if line.strip()), _ROWS_SAMPLED))
    sample = [line for line in sample if not line.startswith("#")] or sample
    shares = {}
    for delimiter in _DELIMITERS:
        # Quoted text is left out, as it may hold any delimiter.
        counts = ("".join(line.strip().split('"')[::2]).count(delimiter) for line in sample)
        shares[delimiter] = sum(count > 0 for count in counts) / max(len(sample), 1)
        if shares[delimiter] > 0.5:
            return delimiter
    return max(",\t;|", key=shares.__getitem__)


def _without_title(sample: list[Record]) -> list[Record]:
    """Drop the title or comments above a table: lines with far fewer cells, and no numbers."""
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in sample]
    usual = Counter(reversed(filled)).most_common(1)[0][0]
    for start, (_, cells) in enumerate(sample):
        comment = cells[0].startswith("#") and filled[start] != usual
        title = filled[start] <= usual / 2 and not any(map(is_number, cells))
        if not (comment or title):
            return sample[start:]
    return sample


def _is_header(first: list[str], rest: list[list[str]], known: Collection[str]) -> bool | None:
    """None if the row could as well be names as data."""
    numbers = [cell for cell in first if is_number(cell)]
    words = {i for i, cell in enumerate(first) if not (is_number(cell) or is_missing(cell))}
    if not numbers:
        return True
    if not rest:
        return False
    # A word that recurs below is a class label, and one above numbers is a name or a slip.
    unique = {i for i in words if all(first[i] != tidy(row[i]) for row in rest if i < len(row))}
    above_numbers = {i for i in words if i < len(rest[0]) and is_number(rest[0][i])}
    known_keys = set(map(name_key, known))
    if len(above_numbers) > len(numbers) or any(name_key(first[i]) in known_keys for i in unique):
        return True
    # pandas names unnamed columns 0, 1, 2...
    counting = len(numbers) > 2 and numbers == [str(i) for i in range(len(numbers))]
    if above_numbers:
        return True if counting else None
    return None if counting and words == unique else False
