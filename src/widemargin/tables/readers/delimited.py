"""Lines of CSV or TSV as records."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from widemargin.tables.cells.text import is_missing, is_number, name_key
from widemargin.tables.grids import limits
from widemargin.tables.grids.comments import SPACED_MARK
from widemargin.tables.grids.layout import Expectation, Record, is_value
from widemargin.tables.grids.options import ReadOptions

_DELIMITERS = [",", ";", "\t", "|"]
_NO_DELIMITER = "\x1f"  # for a file of one column
_LINES_SAMPLED, _CHARACTERS_SAMPLED = 60, 1 << 15  # detection is slow, so it sees only these
_QUOTED = re.compile(r'(?<!\S)"(?:[^"\\]|\\.|"")*+"(?!\S)')  # with spaces around it
_DECLARED = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)  # Excel's way to name the delimiter


def read_records(
    name: str, head: list[str], rest: Iterator[str], options: ReadOptions, expected: Expectation
) -> tuple[Iterator[Record], str]:
    """The rows that are not skipped, and their delimiter. `head` is the file's first lines."""
    if options.skip_lines:  # blanked before parsing, since a stray quote is a reason to skip one
        lines = ("\n" if options.skips(n) else line for n, line in enumerate(chain(head, rest), 1))
        head, rest = list(islice(lines, len(head))), lines
    if declared := _DECLARED.fullmatch(head[0]):
        head = ["\n", *head[1:]]
    delimiter = options.delimiter or (declared[1] if declared else _find_delimiter(head, expected))
    # The module's own limit of 131,072 is less than a long document. Raising it harms nobody.
    csv.field_size_limit(max(csv.field_size_limit(), limits.LIMITS.line_length))
    quoting = _find_quoting(
        [x for x in head if not SPACED_MARK.match(x)], delimiter, options.quotes
    )
    records = _records(name, chain(head, rest), delimiter, quoting, options)
    return islice(records, 1 if declared else 0, None), delimiter


def _find_delimiter(head: list[str], expected: Expectation) -> str:
    lines = [line for line in head if line.strip()]
    lines = ([line for line in lines if not line.startswith("#")] or lines)[:_LINES_SAMPLED]
    sample = "".join(lines)
    if len(sample) > _CHARACTERS_SAMPLED:
        sample = sample[:_CHARACTERS_SAMPLED]
        sample = sample.rpartition("\n")[0] or sample
    whole_lines = sample.splitlines()
    # Only the delimiter is wanted, and each stray quote or backslash multiplies the work.
    sample = re.sub(r"['~\\\0]", "", sample)
    # One good line and one ragged give no winner, but should get as far as their error.
    in_first = (delimiter for delimiter in _DELIMITERS if delimiter in "".join(lines[:1]))
    found = next(in_first, _NO_DELIMITER)
    if any(delimiter in sample for delimiter in _DELIMITERS if delimiter != found):
        import clevercsv  # slow to import, and most files leave it no choice

        dialect = clevercsv.Detector().detect(sample, delimiters=_DELIMITERS)
        found = (dialect and dialect.delimiter) or found
    if expected.one_column and _is_one_column(sample, found, expected):
        return _NO_DELIMITER
    is_spaced = _is_spaced(sample.splitlines()[-3:], found) or _is_aligned(whole_lines[-20:], found)
    return " " if is_spaced else found


def _is_one_column(sample: str, delimiter: str, expected: Expectation) -> bool:
    """Messages to classify come one a line, and their commas are their own."""
    if expected.likely_header:
        return name_key(sample.partition("\n")[0].strip('" ')) in map(name_key, expected.names)
    rows = csv.reader(io.StringIO(sample), delimiter=delimiter)
    return delimiter != "\t" and len(set(map(len, rows))) > 1


def _is_spaced(lines: list[str], delimiter: str) -> bool:
    """Prose and dates have spaces too, so they separate only a table that is mostly numbers."""
    words = [word for line in lines for word in line.split()]
    numbers = sum(is_number(word) and not word.endswith(",") for word in words)
    least = {_NO_DELIMITER: 0.5, ",": 1}.get(delimiter, math.inf)  # the commas may be decimal marks
    return len(words) > len(lines) and numbers >= least * len(words)


def _is_aligned(lines: list[str], delimiter: str) -> bool:
    """Whether spaces give every row the same cells, once a quoted name counts as one."""
    lines = [_QUOTED.sub('""', line) for line in lines[1:] or lines]  # without the header
    rows = [line.split() for line in lines]
    if len(set(map(len, rows))) != 1 or len(rows[0]) < 2:
        return False
    columns = list(zip(*rows, strict=True))
    are_plain = [all(c == '""' or is_value(c) or is_missing(c) for c in each) for each in columns]
    if delimiter == "\t":  # as in a file that has a tab only before its last column
        is_padded = any(re.search(r"\d  +[-\d.?]", line) for line in lines)
        return is_padded and all(are_plain[:-1])
    marked = [cell for each in columns for cell in each if delimiter in cell]
    if not all(re.fullmatch(r"-?\d+,\d+", cell) for cell in marked):  # with a decimal comma
        return False
    has_quotes = any('""' in each for each in columns)
    return has_quotes or (
        delimiter == _NO_DELIMITER and len(rows) > 2 < len(columns) and any(are_plain)
    )


def _find_quoting(head: list[str], delimiter: str, quotes: bool | None) -> dict[str, Any]:
    """The first convention under which the head parses."""
    literal = {"quoting": csv.QUOTE_NONE}
    if quotes is False:
        return literal
    candidates: list[dict[str, Any]] = [{}]
    if any('\\"' in line for line in head):
        candidates.append({"escapechar": "\\"})
    if delimiter in ("\t", _NO_DELIMITER) and quotes is None:
        candidates.append(literal)  # as the TSV standard has it
    for quoting in candidates:
        reader = _reader(head, delimiter, quoting)
        try:
            for _ in reader:
                pass
        except csv.Error as error:
            if "end of data" not in str(error):  # the head may end inside a value
                continue
        return quoting
    return {}


def _reader(lines: Iterable[str], delimiter: str, quoting: dict[str, Any]) -> Any:
    if delimiter == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    elif "quoting" not in quoting:
        # Strict parsing keeps a stray quote from swallowing rows, but allows no space after one.
        padded = re.compile(f'" +(?=[{re.escape(delimiter)}\n])')
        lines = (padded.sub('"', line) if '" ' in line else line for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True, **quoting)


def _parses(line: str, delimiter: str) -> bool:
    try:
        return bool(list(_reader([line], delimiter, {})))
    except csv.Error:
        return False


def _records(
    name: str, lines: Iterable[str], delimiter: str, quoting: dict[str, Any], options: ReadOptions
) -> Iterator[Record]:
    def guarded() -> Iterator[str]:
        """A quote in a comment must not open a cell. Within a cell, a # starts no comment."""
        for number, text in enumerate(lines, 1):
            is_open = number == line and "#" in text[:9] and SPACED_MARK.match(text)
            yield text.replace('"', "") if is_open and not _parses(text, delimiter) else text

    line, reader = 1, _reader(guarded(), delimiter, quoting)
    try:
        for cells in reader:
            if cells or not options.skips(line):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{name}, line {line}: a quote is left open or misplaced ({error}). Is the file cut "
            "short? If quote marks are ordinary text, pass --no-quotes."
        ) from error
