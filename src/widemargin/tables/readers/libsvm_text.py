"""LIBSVM's data format: a row is `label index:value index:value ...`."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from widemargin.tables.cells.text import DECIMAL, counted, decimal, quoted
from widemargin.tables.grids import limits
from widemargin.tables.grids.grid import Places
from widemargin.tables.grids.options import ReadOptions

_LABEL_AND_PAIR = re.compile(r'\s*([^\s;"#]+\s+)?(qid|-?\d+):[^\s,;:]*(\s|$)')
_ROW = re.compile(rf"{DECIMAL}(?:\s++\+?\d++:{DECIMAL})*+", re.ASCII)
_QUERY = re.compile(r"^(\S++)\s++qid:\S*+", re.ASCII)  # SVMlight's, which only ranking needs
_LINES_SAMPLED = 100
_COST_OF_A_ROW = 50  # in characters, so that short lines do not make a chunk of millions


class LineError(ValueError):
    """Takes the file's name, the line's number, and what is wrong there."""

    def __str__(self) -> str:
        return "{}, line {}: {}.".format(*self.args)

    @property
    def line(self) -> int:
        return int(self.args[1])


@dataclass(frozen=True)
class LibsvmRows:
    """Column j of `X` holds index j, so column 0 is usually empty."""

    X: sp.csr_matrix
    labels: NDArray[np.float64]
    places: Places
    notes: tuple[str, ...] = ()  # on the whole file, with its last rows

    @property
    def first_index(self) -> int:
        """LIBSVM counts from 1, but some writers count from 0."""
        return int(self.X.indices.min(initial=1))

    def take(self, rows: NDArray[np.intp]) -> "LibsvmRows":
        return LibsvmRows(self.X[rows], self.labels[rows], self.places.take(rows))

    def error(self, row: int, fault: str) -> LineError:
        return LineError(self.places.source, int(self.places.numbers[row]), fault)

    def aligned(self, first: int, width: int, norm: int = 2) -> sp.csr_matrix:
        """The rows with index `first` as column 0.

        Features outside the `width` columns become one more column: their joint length, in the
        kernel's `norm`. That is all that it needs of them, since they are zero in every vector.
        """
        X = self.X
        extra = (X.indices < first) | (X.indices >= first + width)
        if not extra.any():
            return sp.csr_matrix((X.data, X.indices - first, X.indptr), shape=(X.shape[0], width))
        rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
        columns = np.where(extra, width, X.indices - first)
        values = X.data.copy()
        values[extra] = np.abs(values[extra]) ** norm
        folded = sp.csr_matrix((values, (rows, columns)), shape=(X.shape[0], width + 1))
        folded.sum_duplicates()
        folded.data[folded.indices == width] **= 1 / norm
        return folded


@dataclass(frozen=True)
class LibsvmFile:
    source: str
    lines: Iterator[str]
    options: ReadOptions

    def chunks(self) -> Iterator[LibsvmRows]:
        """Parse the lines, or raise a ValueError that names the first bad one."""
        rows: dict[int, str] = {}
        size, blanks, first_blank = 0, 0, 0
        for number, line in enumerate(self.lines, 1):
            if not line.strip():
                blanks, first_blank = blanks + 1, first_blank or number
            line = line.partition("#")[0].strip()  # noqa: PLW2901
            if line and not (self.options.skip_lines and self.options.skips(number)):
                if size > limits.CHUNK_CHARACTERS // 2:
                    yield parse_rows(self.source, rows)
                    rows, size = {}, 0
                rows[number] = line
                size += len(line) + _COST_OF_A_ROW
        if not rows:
            raise ValueError(f"{self.source} has no rows.")
        note = f"Skipped {counted(blanks, 'empty line')}; the first is line {first_blank}."
        yield replace(parse_rows(self.source, rows), notes=(note,) if blanks else ())

    def whole(self) -> LibsvmRows:
        chunks = list(self.chunks())
        width = max(chunk.X.shape[1] for chunk in chunks)
        return LibsvmRows(
            sp.csr_matrix(sp.vstack([chunk.aligned(0, width) for chunk in chunks], format="csr")),
            np.concatenate([chunk.labels for chunk in chunks]),
            Places(self.source, "line", np.concatenate([chunk.places.numbers for chunk in chunks])),
            chunks[-1].notes,
        )


def is_libsvm(lines: list[str]) -> bool:
    """Whether most lines have pairs. Some only have a label, and prose can have a 10:30."""
    filled = (line for line in lines if line.partition("#")[0].strip())
    sample = [line.partition("#")[0] for line in islice(filled, _LINES_SAMPLED)]
    pairs = sum(_LABEL_AND_PAIR.match(line) is not None for line in sample)
    labels = sum(_is_finite(line.strip()) for line in sample)
    return pairs > 0 and pairs >= (len(sample) - labels) / 2 and not _has_header(sample[0])


def _has_header(line: str) -> bool:
    """A table that is set out with tabs may have times in its second column."""
    return "\t" in line and ":" not in line and not _is_finite(line.strip())


def parse_rows(name: str, rows: dict[int, str]) -> LibsvmRows:
    """`rows` has the text of each row, without spaces around it, under its line number."""
    parsed = _parsed([_QUERY.sub(r"\1", row) if "qid:" in row else row for row in rows.values()])
    if parsed is None:
        number, fault = next((n, fault) for n, row in rows.items() if (fault := _fault(row)))
        raise LineError(name, number, fault)
    return LibsvmRows(*parsed, Places(name, "line", np.array(list(rows), np.int64)))


def _parsed(lines: list[str]) -> tuple[sp.csr_matrix, NDArray[np.float64]] | None:
    """All the lines at once, or None if `_fault` would find one.

    scikit-learn has a reader, but importing it takes several times as long as a small job.
    """
    if not all(map(_ROW.fullmatch, lines)):
        return None
    numbers = np.fromstring(" ".join(lines).replace(":", " "), sep=" ")
    starts = np.cumsum([0, *(line.count(":") for line in lines)])
    labels = 2 * starts[:-1] + np.arange(len(lines))
    indices, values = np.delete(numbers, labels).reshape(-1, 2).T
    largest = indices.max(initial=0)
    if largest > limits.LIMITS.libsvm_index or not np.isfinite(numbers).all():
        return None
    parts = values.copy(), indices.astype(np.int32), starts
    X = sp.csr_matrix(parts, shape=(len(lines), int(largest) + 1))
    return (X, numbers[labels]) if X.has_canonical_format else None


def _fault(line: str) -> str | None:
    label, *pairs = re.split(r"\s+", line, flags=re.ASCII)
    if ":" in label:
        return "the line has no label (for prediction, any number will do)"
    if not _is_finite(label):
        hint = " (a row can have only one label)" if "," in label else ""
        return f"the label {quoted(label)} is not a finite number{hint}"
    if pairs and pairs[0].startswith("qid:"):
        del pairs[0]
    previous = -1
    for pair in pairs:
        digits, colon, value = pair.partition(":")
        if not (colon and digits.isascii() and digits.removeprefix("+").isdigit()):
            return f"expected index:value with a whole index, but found {quoted(pair)}"
        if float(digits) > limits.LIMITS.libsvm_index:
            return f"the index {quoted(digits)} is past the limit of {limits.LIMITS.libsvm_index:,}"
        index = int(float(digits))
        if index <= previous:
            return f"index {index} follows index {previous}, but indices must increase"
        if not _is_finite(value):
            return f"the value {quoted(value)} at index {index} is not a finite number"
        previous = index
    return None


def _is_finite(text: str) -> bool:
    return math.isfinite(decimal(text))
