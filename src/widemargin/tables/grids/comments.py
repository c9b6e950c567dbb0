"""Lines that start with #. Most are comments, but a header or a row such as `#12,5` can too."""

import re
from collections import Counter
from collections.abc import Iterator

from widemargin.tables.cells.text import counted, is_missing
from widemargin.tables.grids.layout import Record, holds_values, is_names, is_value

SPACED_MARK = re.compile(r"\s*#+(\s|$)")


def has_mark(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not is_missing(cells[0])  # as #N/A is


class Comments:
    """Tells comments from rows by whether they fit the table that `sample` shows."""

    def __init__(self, unit: str, sample: list[Record], notes: list[str]) -> None:
        self._unit, self._notes = unit, notes
        self._count = 0
        rows = [cells for _, cells in sample]
        rows = [c for c in rows if not has_mark(c) or (len(c) > 1 and not SPACED_MARK.match(c[0]))]
        self._width = Counter(map(len, reversed(rows))).most_common(1)[0][0] if rows else 1
        self._rows = [cells for cells in rows if len(cells) == self._width][-20:]
        self._are_marked = 2 * sum(map(has_mark, self._rows)) >= max(len(self._rows), 1)
        self._values: list[int] | None = None

    def _is_comment(self, cells: list[str]) -> bool:
        if self._are_marked and not SPACED_MARK.match(cells[0]) and len(cells) > 1:
            return False
        is_padded = len(cells) > 1 and not any(map(str.strip, cells[1:]))
        if len(cells) != self._width or (is_padded and SPACED_MARK.match(cells[0])):
            return True
        if self._values is None:
            self._values = [k for k in range(min(self._width, 50)) if holds_values(self._rows, k)]
        return any(not (is_value(cells[k]) or is_missing(cells[k])) for k in self._values)

    def start(self, sample: list[Record], *, may_name: bool) -> list[Record]:
        """The sample without its comments, but for one that names the columns."""
        kept, header = list[Record](), None
        for line, cells in sample:
            if not (has_mark(cells) and self._is_comment(cells)):
                kept.append((line, cells))
                continue
            self._count += 1
            if may_name and (names := self._names(cells)) and not self._has_begun(kept):
                header = line, names
        if header is None:
            return kept
        line = header[0]
        below = [record for record in kept if record[0] > line]
        if below and len(below[0][1]) == self._width and is_names(below[0][1], self._rows):
            return kept  # the table has a header of its own
        self._count -= 1
        return [record for record in kept if record[0] < line] + [header, *below]

    def _has_begun(self, kept: list[Record]) -> bool:
        return any(len(cells) >= self._width - 1 and all(cells[:2]) for _, cells in kept[:20])

    def _names(self, cells: list[str]) -> list[str] | None:
        """As numpy.savetxt writes them, even with commas above rows that have spaces."""
        is_numbered = all(row[0].strip().isdigit() for row in self._rows if row[0] != "#")
        if cells[0] == "#" and len(cells) == self._width and is_numbered:
            return cells  # the name of a column that numbers the rows
        rest = cells[1:] if not cells[0].strip("# ") else cells
        for names in rest, re.split(r", *", " ".join(rest)):
            is_wordy = any(character.isalnum() for character in "".join(names))
            if len(names) == self._width and is_wordy and is_names(names, self._rows):
                if names is rest and len(rest) == len(cells):
                    return [re.sub(r"^#+\s*(?!of\b|\s)", "", names[0]), *names[1:]]
                return [name.rstrip(",") for name in names]
        return None

    def leave_out(self, records: Iterator[Record]) -> Iterator[Record]:
        for record in records:
            if has_mark(record[1]) and self._is_comment(record[1]):
                self._count += 1
            else:
                yield record
        if self._count:
            self._notes.append(f"Skipped {counted(self._count, f'comment {self._unit}')}.")
