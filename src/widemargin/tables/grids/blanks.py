"""Rows with nothing in them: each is kept as a row of gaps, or left out aloud."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from widemargin.base.warning import warn
from widemargin.tables.cells.text import counted
from widemargin.tables.grids.layout import Layout, Record


@dataclass
class _BlankRun:
    first: int
    stop: int
    cells: int  # 0 for an empty line, 1 for "" or spaces, and more if there are delimiters


class BlankRows:
    """Takes them out while the table is being found, and then settles what becomes of them."""

    def __init__(self, name: str, unit: str, notes: list[str]) -> None:
        self._name, self._unit, self._notes = name, unit, notes
        self._runs: deque[_BlankRun] = deque()
        self._left_out, self._first = 0, 0

    def set_aside(self, records: Iterator[Record]) -> Iterator[Record]:
        """The records that hold something."""
        runs, last_filled = self._runs, 0
        for record in records:
            line, cells = record
            if any(map(str.strip, cells)):
                last_filled = line
                yield record
            elif runs and (runs[-1].stop, runs[-1].cells) == (line, len(cells)):
                runs[-1].stop += 1
            else:
                runs.append(_BlankRun(line, line + 1, len(cells)))
        if runs and runs[-1].first > last_filled and not runs[-1].cells:  # as many files end
            end = runs.pop()
            count = counted(end.stop - end.first, "empty line")
            self._notes.append(f"Skipped {count} at the end, from line {end.first}.")

    def settle(
        self, rows: Iterator[Record], layout: Layout, above: int, *, every_row: bool
    ) -> Iterator[Record]:
        """`rows`, with those blank ones that count. The table starts after the line `above`."""
        runs = self._runs
        while runs and runs[0].first < above:
            runs.popleft()
        for record in rows:
            while runs and runs[0].first < record[0]:
                run = runs.popleft()
                # In a single column, an empty line is the only way to write a gap.
                if layout.needed == 1 or (every_row and run.cells > 1):
                    yield from ((line, [""] * layout.width) for line in range(run.first, run.stop))
                else:
                    self._leave_out(run)
            yield record
        while runs:
            self._leave_out(runs.popleft())
        if self._left_out:
            warn(
                f"{self._name}: left out {counted(self._left_out, 'blank row')}; "
                f"the first is {self._unit} {self._first}."
            )

    def _leave_out(self, run: _BlankRun) -> None:
        self._left_out += run.stop - run.first
        self._first = self._first or run.first
