"""What the user can say about a file, where its content leaves doubt."""

import codecs
import io
import re
from collections.abc import Collection
from dataclasses import dataclass

from widemargin.native.once import cached_property
from widemargin.tables.cells.text import quoted

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_LINE_RANGE = re.compile(r"\s*(\d{1,15})\s*(?:-\s*(\d{1,15})\s*)?")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Each field is the flag of the same name. None leaves the matter to the file's content."""

    header: bool | None = None
    delimiter: str | None = None
    quotes: bool | None = None  # False: quote marks are ordinary text
    decimal: str | None = None  # "." or ","
    day_first: bool | None = None
    encoding: str | None = None
    sheet: str | int | None = None  # a name, or a number from 1
    skip_lines: str = ""  # such as "1-3,170"
    missing: Collection[str] = ()  # more values that mean a gap, such as "-200"
    keep_case: bool = False  # whether "A" and "a" are always different labels and categories
    gap_codes: bool = True  # whether a code far from a column's other numbers, as -999, is a gap

    def __post_init__(self) -> None:
        if self.delimiter is not None:
            delimiter = _DELIMITER_NAMES.get(self.delimiter.lower(), self.delimiter)
            if len(delimiter) != 1 or delimiter in '"\r\n':
                raise _bad("--delimiter takes one character, tab or space", delimiter)
            object.__setattr__(self, "delimiter", delimiter)
        if self.decimal not in (None, ".", ","):
            raise _bad("--decimal takes a point or a comma", self.decimal)
        if self.encoding is not None:
            try:
                io.TextIOWrapper(io.BytesIO(), codecs.lookup(self.encoding).name)
            except LookupError:
                raise _bad("--encoding takes a name such as cp1251", self.encoding) from None
        missing = [self.missing] if isinstance(self.missing, str | int | float) else self.missing
        object.__setattr__(self, "missing", tuple(map(str, missing)))
        self.skips(0)  # refuses a malformed list now

    def skips(self, line: int) -> bool:
        return any(line in lines for lines in self._skipped)

    @cached_property
    def _skipped(self) -> list[range]:
        ranges = []
        for part in filter(None, str(self.skip_lines).split(",")):
            match = _LINE_RANGE.fullmatch(part)
            if not match or not (lines := range(int(match[1]), int(match[2] or match[1]) + 1)):
                raise _bad("--skip-lines takes line numbers such as 1-3,170", part)
            ranges.append(lines)
        return ranges


def _bad(usage: str, given: str) -> ValueError:
    return ValueError(f"{usage}, not {quoted(given)}.")
