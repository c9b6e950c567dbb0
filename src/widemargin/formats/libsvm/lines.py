"""The numbered lines of LIBSVM's model and range files, and the numbers on them."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.tables.cells.text import counted, decimal, quoted
from widemargin.tables.readers.libsvm_text import LineError
from widemargin.tables.readers.streams import read_blocks, read_lines


class NumberedLine(NamedTuple):
    source: str
    number: int
    text: str
    subject: str = "this line"  # what messages call it

    def error(self, fault: str) -> LineError:
        return LineError(self.source, self.number, fault)

    def reals(self, count: int) -> NDArray[np.float64]:
        words = self.text.split()
        if len(words) != count:
            raise self.error(f"{self.subject} needs {counted(count, 'number')}, not {len(words):,}")
        values = [decimal(word) for word in words]
        for word, value in zip(words, values, strict=True):
            if not math.isfinite(value):
                raise self.error(f"{self.subject} has {quoted(word)}, which is not a finite number")
        return np.array(values, np.float64)

    def wholes(self, count: int, least: int, most: int) -> NDArray[np.int64]:
        values = self.reals(count)
        for value in values[(values < least) | (values > most) | (values % 1 != 0)][:1]:
            wanted = least if least == most else f"a whole number from {least:,} to {most:,}"
            raise self.error(f"{self.subject} has {value:.15g}, where it needs {wanted}")
        return values.astype(np.int64)


def text_lines(path: Path) -> Iterator[str]:
    return read_lines(str(path), read_blocks(path, str(path), whole=False), None, [])


def filled_lines(path: Path) -> Iterator[NumberedLine]:
    """All but the blank ones, without the spaces around them."""
    for number, line in enumerate(text_lines(path), 1):
        if text := line.strip():
            yield NumberedLine(str(path), number, text)
