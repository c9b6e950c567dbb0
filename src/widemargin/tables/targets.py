"""The column to predict: as class labels or as numbers."""

import math
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.tables.cells import is_number, listed, plain, quoted, tidy

MAX_CLASSES = 1000  # every pair of classes has its own SVM
_USUAL_CLASSES = 26  # a whole-number target with more values than the alphabet is a quantity
_FEW_CLASSES = 10
_EXACT_WHOLE = 2**53
_CODE = re.compile(r"0\d+")  # such as 007, whose zeros a number would lose


@dataclass(frozen=True)
class Column:
    """A column's text, with where each cell came from."""

    path: Path
    name: str
    cells: list[str]
    lines: list[int]

    @cached_property
    def _values(self) -> dict[str, float | None]:
        """Each distinct cell's number, in order of first appearance."""
        return {cell: _number(cell) for cell in dict.fromkeys(self.cells)}

    def looks_like_classes(self) -> bool:
        """Whether to classify, when the user has not said."""
        self._refuse_empty()
        words = [cell for cell, value in self._values.items() if value is None]
        numbers = {value for value in self._values.values() if value is not None}
        # Numbers with units, or with a few words among them, must not pass for classes.
        if words and (numbers or len(words) > max(len(self.cells) / 2, _FEW_CLASSES)):
            doubt = "unlike other rows" if numbers else "and most rows differ"
            cure = "Mend it, or pass --task classification if it names a class"
            raise self._error(words[0], f"is not a number, {doubt}. {cure}")
        if words or len(numbers) <= 2:
            return True
        few = len(numbers) <= _USUAL_CLASSES and len(numbers) < len(self.cells)
        return few and all(number.is_integer() for number in numbers)

    def numbers(self) -> NDArray[np.float64]:
        self._refuse_empty()
        for cell, value in self._values.items():
            if value is None:
                raise self._error(cell, "is not a finite number, which regression needs")
        return np.array([self._values[cell] for cell in self.cells], np.float64)

    def labels(self) -> NDArray[Any]:
        """Integers if every label is one; otherwise the text as it was typed."""
        self._refuse_empty()
        spellings: dict[float | str, str] = {}
        label_of: dict[str, Any] = {
            cell: spellings.setdefault(_identity(cell), cell) for cell in self._values
        }
        if len(spellings) > MAX_CLASSES:
            raise ValueError(
                f"{self.path}: column {quoted(self.name)} has {len(spellings):,} different labels, "
                f"past the limit of {MAX_CLASSES:,} classes. Is it the right --target and --task?"
            )
        if all(map(_is_integer, self._values)):
            return np.array([self._values[cell] for cell in self.cells], np.int64)
        self._warn_of_near_twins(list(spellings.values()))
        return np.array([label_of[cell] for cell in self.cells], object)

    def places_among(self, classes: NDArray[Any]) -> NDArray[np.intp]:
        """Each row's place among a model's classes, or -1 for a label that is not there."""
        self._refuse_empty()
        place_of = dict(zip(self._values, places_among(classes, self._values), strict=True))
        return np.array([place_of[cell] for cell in self.cells], np.intp)

    def _warn_of_near_twins(self, labels: list[str]) -> None:
        groups = defaultdict(list)
        for label in labels:
            groups[plain(label).casefold().rstrip(".")].append(label)
        if twins := next((group for group in groups.values() if len(group) > 1), None):
            message = f"{self.path}: the labels {listed(twins)} are nearly alike, "
            warnings.warn(message + "but are taken as different classes.", stacklevel=2)

    def _refuse_empty(self) -> None:
        for cell in self._values:
            if cell.lower() in ("", "nan"):
                raise self._error(cell, "is a missing value, but every row needs its target")

    def _error(self, cell: str, fault: str) -> ValueError:
        line = self.lines[self.cells.index(cell)]
        where = f"{self.path}, line {line}, column {quoted(self.name)}"
        return ValueError(f"{where}: {quoted(cell)} {fault}.")


def places_among(classes: NDArray[Any], labels: Iterable[str]) -> list[int]:
    """Where each typed label is in `classes`, or -1. Case matters only if it tells two apart."""
    names = [tidy(str(label)) for label in classes.tolist()]
    exact = {name: place for place, name in enumerate(names)}
    alike = {_identity(name.casefold()): place for place, name in enumerate(names)}
    return [exact.get(label, alike.get(_identity(label.casefold()), -1)) for label in labels]


def _number(cell: str) -> float | None:
    value = float(plain(cell).replace(",", ".")) if is_number(cell) else math.nan
    return value if math.isfinite(value) else None


def _identity(label: str) -> float | str:
    """What makes two labels the same class: 1, 1.0 and +1 are one."""
    value = _number(label)
    return label if value is None or abs(value) >= _EXACT_WHOLE else value


def _is_integer(label: str) -> bool:
    value = _identity(label)
    return isinstance(value, float) and value.is_integer() and not _CODE.fullmatch(label)
