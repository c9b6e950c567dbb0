"""Reads a LIBSVM model file. The sizes that it claims are only compared with what it holds."""

import math
import re
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from widemargin.base.validation import LARGEST_VALUE
from widemargin.estimators.common.rules import NOT_NEGATIVE, RULES
from widemargin.formats.libsvm.contents import (
    CLASSIFIERS,
    DENSITY_MARKS,
    KERNEL_PARAMETERS,
    LARGEST_LABEL,
    PROBABILITY_KEYS,
    SVM_TYPES,
    LibsvmModel,
)
from widemargin.formats.libsvm.lines import NumberedLine, filled_lines
from widemargin.native.memory import Array
from widemargin.tables.cells.text import counted, listed, quoted
from widemargin.tables.grids import limits
from widemargin.tables.readers.libsvm_text import parse_rows
from widemargin.tables.readers.streams import read_blocks

_KEYS = ["svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho"]
_KEYS += ["label", "nr_sv", *PROBABILITY_KEYS]
_START = re.compile(rb"\W*(%b)\s" % "|".join(_KEYS).encode())


def is_libsvm_model(path: Path) -> bool:
    if not path.is_file():  # looking into a pipe would use it up
        return False
    start = next(read_blocks(path, str(path), whole=False), b"")[:200]
    return _START.match(start.replace(b"\0", b"")) is not None  # in whichever Unicode encoding


def parse_model(path: Path) -> LibsvmModel:
    """Raises a ValueError that names the line, if the file is not a whole and valid model."""
    lines = filled_lines(path)
    header = _Header(str(path), lines)
    svm_type = header.choice("svm_type", SVM_TYPES)
    kernel_type = header.choice("kernel_type", KERNEL_PARAMETERS)
    parameters = {key: header.parameter(key) for key in KERNEL_PARAMETERS[kernel_type]}
    classifies = svm_type in CLASSIFIERS
    allowed = (1, limits.LIMITS.classes) if classifies else (2, 2)
    classes = int(header["nr_class"].wholes(1, *allowed)[0])
    total = int(header["total_sv"].wholes(1, 0, LARGEST_LABEL if classes > 1 else 0)[0])
    rho = header["rho"].reals(math.comb(classes, 2))
    labels, counts = _groups(header, classes, total) if classifies else np.empty((2, 0), np.int64)
    probability = _probability(header, svm_type, len(rho))
    coefficients, vectors = _vectors(header, lines, classes - 1, total, kernel_type)
    return LibsvmModel(
        svm_type, kernel_type, parameters, rho, coefficients, vectors, labels, counts, probability
    )


class _Header:
    """What follows each key, up to the line `SV`."""

    def __init__(self, source: str, lines: Iterator[NumberedLine]) -> None:
        self._values: dict[str, NumberedLine] = {}
        self.end = NumberedLine(source, 1, "")
        for line in lines:
            key, *rest = line.text.split(maxsplit=1)
            self.end = line
            if line.text == "SV":
                return
            if key not in _KEYS:
                hint = " (this is a LIBLINEAR model)" if key == "solver_type" else ""
                raise line.error(f"{quoted(key)} is not a key of a LIBSVM model's header{hint}")
            if key in self._values:
                raise line.error(f"{key} was already given on line {self._values[key].number}")
            self._values[key] = line._replace(text="".join(rest), subject=key)
        raise self.end.error("the file ends before the line SV, which starts the support vectors")

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def __getitem__(self, key: str) -> NumberedLine:
        if key not in self:
            raise self.end.error(f"the header ends without {key}")
        return self._values[key]

    def choice(self, key: str, choices: Collection[str]) -> str:
        line = self[key]
        if line.text not in choices:
            raise line.error(f"{key} is {quoted(line.text)}, and not one of {listed(choices)}")
        return line.text

    def parameter(self, key: str) -> float:
        value = float(self[key].reals(1)[0])
        value = int(value) if key == "degree" and value.is_integer() else value
        rule = NOT_NEGATIVE if key == "gamma" else RULES[key]
        if not rule.holds(value):
            raise self[key].error(f"{key} must be {rule.wanted}")
        return value


def _groups(header: _Header, classes: int, total: int) -> tuple[Array, Array]:
    labels = header["label"].wholes(classes, -LARGEST_LABEL - 1, LARGEST_LABEL)
    if len(np.unique(labels)) < classes:
        raise header["label"].error("a label is listed twice")
    counts = header["nr_sv"].wholes(classes, 0, LARGEST_LABEL)
    if counts.sum() != total:
        raise header["nr_sv"].error(f"nr_sv adds up to {counts.sum()}, but total_sv is {total}")
    return labels, counts


def _probability(header: _Header, svm_type: str, pairs: int) -> dict[str, Array]:
    sizes = {"probA": pairs, "probB": pairs} if svm_type in CLASSIFIERS else {"probA": 1}
    sizes = {"prob_density_marks": DENSITY_MARKS} if svm_type == "one_class" else sizes
    if not any(key in header for key in sizes):
        return {}
    return {key: header[key].reals(size) for key, size in sizes.items()}


def _vectors(
    header: _Header, lines: Iterator[NumberedLine], slots: int, total: int, kernel_type: str
) -> tuple[Array, sp.csr_matrix]:
    coefficients, features, last = [], dict[int, str](), header.end
    for last in lines:
        if len(features) == total:
            raise last.error(f"total_sv is {total}, but there are more support vectors")
        words = last.text.split(maxsplit=slots)
        own = last._replace(text=" ".join(words[:slots]), subject="a vector's list of coefficients")
        coefficients.append(own.reals(slots))
        features[last.number] = " ".join(["0", *words[slots:]])  # as a row of data, with a label
    if len(features) < total:
        found = counted(len(features), "support vector")
        raise last.error(f"the file ends after {found}, but total_sv is {total}")
    if not total:
        return np.empty((slots, 0)), sp.csr_matrix((0, 1))
    rows = parse_rows(last.source, features)
    vectors = rows.X
    if kernel_type == "precomputed":
        serials = vectors[:, :1].toarray().ravel()
        wrong = (serials < 1) | (serials > limits.LIMITS.libsvm_index) | (serials % 1 != 0)
        fault = "a precomputed kernel's vector must be 0:serial, a row's number from 1"
    else:
        wrong = abs(vectors).max(axis=1).toarray().ravel() > LARGEST_VALUE
        fault = f"a value is past the limit of {LARGEST_VALUE:g}"
    if wrong.any():
        raise rows.error(int(wrong.argmax()), fault)
    return np.array(coefficients).T, vectors
