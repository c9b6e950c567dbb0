"""LIBSVM's data format: a row is `label index:value index:value ...`."""

import io
import math
import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file

from widemargin.tables.cells import quoted
from widemargin.tables.targets import Column

MAX_INDEX = 100_000_000

_LABEL_AND_PAIR = re.compile(r'\s*([^\s;"#]+\s+)?(qid|-?\d+):[^\s,;:]*(\s|$)')
_LINES_SAMPLED = 100


@dataclass(frozen=True)
class LibsvmFile:
    """A file's rows. Column j of `X` holds index j, so column 0 is usually empty."""

    X: sp.csr_matrix
    labels: Column

    @property
    def first_index(self) -> int:
        """LIBSVM counts from 1, but some writers count from 0."""
        return int(self.X.indices.min(initial=1))


def is_libsvm(lines: list[str]) -> bool:
    filled = (line for line in lines if line.partition("#")[0].strip())
    return any(_LABEL_AND_PAIR.match(line) for line in islice(filled, _LINES_SAMPLED))


def read_libsvm(path: Path, lines: list[str]) -> LibsvmFile:
    """Parse the lines, or raise a ValueError that names the first bad one."""
    stripped = (line.partition("#")[0].strip() for line in lines)
    rows = {number: line for number, line in enumerate(stripped, 1) if line}
    try:
        X, y = load_svmlight_file(io.BytesIO("\n".join(rows.values()).encode()), zero_based=True)
        if X.shape[1] > MAX_INDEX + 1 or not (np.isfinite(X.data).all() and np.isfinite(y).all()):
            raise ValueError("a number is out of range")
    except (ValueError, OverflowError) as error:
        # The library's message names no line, so look for it.
        for number, line in rows.items():
            if fault := _fault(line):
                raise ValueError(f"{path}, line {number}: {fault}.") from None
        raise ValueError(f"{path} is not valid LIBSVM text: {error}") from error
    labels = Column(
        path, "label", [repr(label).removesuffix(".0") for label in y.tolist()], list(rows)
    )
    return LibsvmFile(sp.csr_matrix(X), labels)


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
        if not (colon and digits.isascii() and digits.isdigit()):
            return f"expected index:value with a whole index, but found {quoted(pair)}"
        if float(digits) > MAX_INDEX:
            return f"the index {quoted(digits)} is past the limit of {MAX_INDEX:,}"
        index = int(float(digits))
        if index <= previous:
            return f"index {index} follows index {previous}, but indices must increase"
        if not _is_finite(value):
            return f"the value {quoted(value)} at index {index} is not a finite number"
        previous = index
    return None


def _is_finite(text: str) -> bool:
    try:
        return math.isfinite(float(text.encode()))
    except ValueError:
        return False
