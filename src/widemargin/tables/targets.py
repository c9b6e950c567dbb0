"""The column to predict: as class labels or as numbers."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.base.warning import warn
from widemargin.native.once import cached_property
from widemargin.tables.cells.text import identity, identity_in, is_missing, listed, quoted, tidy
from widemargin.tables.grids import limits
from widemargin.tables.grids.grid import Places
from widemargin.tables.parsing import spellings
from widemargin.tables.parsing.columns import Column, Rows

_USUAL_CLASSES = 26  # a whole-number target with more values than the alphabet is a quantity
_FEW_CLASSES = 10
_GAP_MARKS = "NA", "N/A", "n/a", "null", "NULL"
_CODE = re.compile(r"0\d+")  # such as 007, whose zeros a number would lose
_SECTION = re.compile(r"[\d.]+")  # such as 1.2.3


@dataclass(frozen=True)
class Target:
    """A value for every row: rows without one were left out, with a warning."""

    words: Column  # as typed
    values: NDArray[np.float64] | None  # if they all are numbers
    places: Places
    label_type: type[str] | type[bool] | None = None  # that a frame gave them
    given: Mapping[str, list[str]] = field(default_factory=dict)  # a frame's text, before tidying

    @property
    def name(self) -> str:
        return self.words.name

    def __len__(self) -> int:
        return len(self.places)

    def take(self, rows: Rows) -> "Target":
        picked = np.arange(len(self))[rows]
        words = replace(self.words, values=self.words.values[picked])
        values = None if self.values is None else self.values[picked]
        return replace(self, words=words, values=values, places=self.places.take(picked))

    @cached_property
    def counts(self) -> dict[str, int]:
        """How many rows have each spelling."""
        counts = np.bincount(self.words.values, minlength=len(self.words.levels)).tolist()
        return {level: n for level, n in zip(self.words.levels, counts, strict=True) if n}

    def looks_like_classes(self) -> bool:
        """Whether the values could be classes. Whole numbers that could may still be amounts."""
        if self.values is not None:
            numbers = np.unique(self.values)
            few = len(numbers) <= _USUAL_CLASSES and len(numbers) < len(self)
            return len(numbers) <= 2 or bool(few and (numbers == np.floor(numbers)).all())
        words = list(filter(_is_word, self.counts))
        if any(map(_SECTION.fullmatch, self.words.type.apart)):
            words = [cell for cell in words if not _SECTION.fullmatch(cell)]
        numeric = len(self.counts) - len(words)
        # Numbers with a few words among them must not pass for classes, but 1, 2, 3+ may.
        if words and numeric > len(words) and numeric > min(_FEW_CLASSES, len(self) / 2):
            doubt = "unlike other rows"
        elif len(words) > max(len(self) / 2, _FEW_CLASSES):
            doubt = "and most rows differ"
        else:
            return True
        cure = "Mend it, mark it as a gap with --missing, or pass --task classification"
        raise self._error(
            min(words, key=is_missing), f"is not a number, {doubt}. {cure} if it names a class"
        )

    def numbers(self) -> NDArray[np.float64]:
        if self.values is not None:
            return self.values
        if words := list(filter(_is_word, self.counts)):
            fault = "is not a finite number, which regression needs"
            raise self._error(min(words, key=is_missing), fault)
        return self._for_each_row({cell: identity(cell) for cell in self.counts}, np.float64)

    def labels(self) -> NDArray[Any]:
        """Integers if every label is one; otherwise each class's commonest spelling."""
        classes, key_of = defaultdict(list), self.words.type.identity
        for cell in sorted(self.counts, key=self.counts.__getitem__, reverse=True):
            classes[key_of(cell)].append(cell)
            if len(classes) > limits.LIMITS.classes:
                raise ValueError(
                    f"{self.places.source}: column {quoted(self.name)} has more than the limit of "
                    f"{limits.LIMITS.classes:,} classes. Is it the right --target and --task?"
                )
        if self.label_type is bool:
            return self._for_each_row({cell: cell == "true" for cell in self.counts}, bool)
        are_integers = self.label_type is None and all(map(_is_integer, self.counts))
        if are_integers and not self.words.type.apart:
            if self.values is not None and (self.values == np.floor(self.values)).all():
                return self.values.astype(np.int64)
            return self._for_each_row({cell: identity(cell) for cell in self.counts}, np.int64)
        self._warn_of_doubtful([group for group in classes.values() if _is_word(group[0])])
        usual: dict[str, str] = {}
        for group in classes.values():
            given = [text for cell in group for text in self.given.get(cell, ())] or group[:1]
            usual |= dict.fromkeys(group, given[0])
            if len(given) > (len(group) if _is_word(group[0]) else 1):
                warn(f"{self.places.source}: among the labels, {listed(given)} are one class.")
        return self._for_each_row(usual, object)

    def places_among(self, classes: NDArray[Any]) -> NDArray[np.intp]:
        """Each row's place among a model's classes, or -1 for a label that is not there."""
        if self.values is not None and classes.dtype.kind in "iuf":  # however they were written
            place_of = {label: place for place, label in enumerate(classes.tolist())}
            return np.array([place_of.get(value, -1) for value in self.values.tolist()], np.intp)
        return np.array(places_among(classes, self.words.levels), np.intp).take(self.words.values)

    def _for_each_row(self, value_of: dict[str, Any], dtype: Any) -> NDArray[Any]:
        values: NDArray[Any] = np.array([value_of.get(c, 0) for c in self.words.levels], dtype)
        return values.take(self.words.values)

    def _warn_of_doubtful(self, classes: list[list[str]]) -> None:
        alike = defaultdict(list)
        for label, *_ in classes:
            alike[label.rstrip(".")].append(label)
        merged = [listed(group) for group in classes if len(group) > 1]
        similar = [listed(group) for group in alike.values() if len(group) > 1]
        marks = [quoted(label) for label, *_ in classes if label in _GAP_MARKS]
        doubts = [f"{each} are one class; --keep-case parts them" for each in merged]
        doubts += [f"{each} are nearly alike, but are different classes" for each in similar]
        doubts += [f"{each} is a class; if it marks a gap, pass --missing {each}" for each in marks]
        for doubt in doubts[:3]:
            warn(f"{self.places.source}: among the labels, {doubt}.")

    def _error(self, cell: str, fault: str) -> ValueError:
        row = int(np.argmax(self.words.values == self.words.levels.index(cell)))
        return self.places.error(row, self.name, cell, fault)


def places_among(classes: NDArray[Any], labels: Iterable[str]) -> list[int]:
    """Where each typed label is in `classes`, or -1. Spelling counts only if it parts two."""
    names = [tidy(str(label)) for label in classes.tolist()]
    keys = Counter(map(identity, names))
    cased = [name for name in names if _is_word(name) and keys[identity(name)] > 1]
    apart = cased + spellings.apart_by_digits(names)
    key_of = identity_in(apart, is_flag=not apart and spellings.is_flag(names))
    exact = {name: place for place, name in enumerate(names)}
    alike = {key_of(name): place for place, name in enumerate(names)}
    return [exact.get(label, alike.get(key_of(label), -1)) for label in labels]


def _is_word(label: str) -> bool:
    return isinstance(identity(label), str)


def _is_integer(label: str) -> bool:
    value = identity(label)
    return isinstance(value, float) and value.is_integer() and not _CODE.fullmatch(label)
