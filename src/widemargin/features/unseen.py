"""Values that the training rows never had."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import islice

import numpy as np

from widemargin.base.warning import warn
from widemargin.native.memory import Array
from widemargin.tables.cells.text import counted, listed, quoted

_EXAMPLES = 7


class Unseen:
    """Gathers them over a file's chunks, so that each column gets one warning."""

    def __init__(self) -> None:
        self.rows: Counter[str] = Counter()  # by column
        self.gaps: Counter[str] = Counter()
        self.outside: Counter[str] = Counter()  # rows beyond the range of the training rows
        self.inverted = 0  # images
        self._outside_rows, self._flags = 0, list[Array]()
        self._examples: defaultdict[str, dict[str, None]] = defaultdict(dict)

    def add(self, column: str, rows: int, values: Iterable[str]) -> None:
        if not rows:
            return
        self.rows[column] += rows
        if len(self._examples[column]) < _EXAMPLES:
            self._examples[column] |= dict.fromkeys(islice(values, _EXAMPLES))

    def add_outside(self, column: str, flags: Array) -> None:
        if count := int(flags.sum()):
            self.outside[column] += count
            self._flags.append(flags)

    def end_block(self) -> None:
        """A row may be outside in several columns, and counts once."""
        self._outside_rows += int(np.any(self._flags, axis=0).sum())
        self._flags.clear()

    def messages(self) -> list[str]:
        messages = [
            f"Column {quoted(column)} has values that training never saw, in "
            f"{counted(rows, 'row')}: {listed(self._examples[column])}."
            for column, rows in self.rows.items()
        ]
        if gaps := +self.gaps:
            messages.append(
                f"Filled {counted(gaps.total(), 'gap')} in {listed(gaps)}, where training had none."
            )
        if self.outside:
            worst = [f"{quoted(name)} ({rows:,})" for name, rows in self.outside.most_common(6)]
            more = f" and {len(self.outside) - 6:,} more" * (len(self.outside) > 6)
            messages.append(
                f"Outside the range of the training rows, and so less certain: "
                f"{counted(self._outside_rows, 'row')}, in {', '.join(worst)}{more}."
            )
        if self.inverted:
            messages.append(
                f"Swapped light and dark in {counted(self.inverted, 'image')}, whose background is "
                "the opposite of that of every training image."
            )
        return messages

    def warn(self) -> None:
        for message in self.messages():
            warn(message)
