"""Values that the training rows never had."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import islice

from widemargin.tables.cells.text import counted, listed, quoted

_EXAMPLES = 7


class Unseen:
    """Gathers them over a file's chunks, so that each column gets one warning."""

    def __init__(self) -> None:
        self.rows: Counter[str] = Counter()  # by column
        self.gaps: Counter[str] = Counter()
        self._examples: defaultdict[str, dict[str, None]] = defaultdict(dict)

    def add(self, column: str, rows: int, values: Iterable[str]) -> None:
        if not rows:
            return
        self.rows[column] += rows
        if len(self._examples[column]) < _EXAMPLES:
            self._examples[column] |= dict.fromkeys(islice(values, _EXAMPLES))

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
        return messages

    def warn(self) -> None:
        for message in self.messages():
            warnings.warn(message, stacklevel=3)
