"""A category as a feature for each of its common values."""

import zlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from widemargin.base.plain_data import require
from widemargin.features.transform import FEW_ROWS, Learnt, Transform
from widemargin.features.unseen import Unseen
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, dense
from widemargin.tables.cells.personal import WITHHELD
from widemargin.tables.cells.text import counted, identity, identity_in
from widemargin.tables.parsing.columns import Column

COMMON_LEVEL = 5  # rows that earn a level its own feature, in a large table
_MOST_LEVELS = 1000


def fingerprint(key: str | float) -> int:
    """Tells a rare value from an unseen one, without storing the value."""
    return zlib.crc32(ascii(key).encode())


@dataclass(frozen=True)
class CategoryTransform(Transform):
    """A feature for each level that is 1 in its rows, then one for all of the `rare` ones.

    An unseen value counts as rare, and has no feature if nothing was rare. Values match levels by
    `cells.identity_in`.
    """

    TAG = KIND = "category"
    levels: tuple[str, ...]
    rare: tuple[int, ...] = ()  # their fingerprints
    keep_case: bool = False
    marks_gaps: bool = False
    apart: tuple[str, ...] = ()
    is_flag: bool = False

    def __post_init__(self) -> None:
        require(self.width, "a category has no levels")
        require(len(self._places()) == len(self.levels), "a level comes twice")

    @property
    def width(self) -> int:
        return len(self.levels) + bool(self.rare) + self.marks_gaps

    def feature_names(self) -> list[str]:
        names = [f"{self.column} = {level}" for level in self.levels]
        names += [f"{self.column} is rare"] * bool(self.rare)
        return names + [f"{self.column} is missing"] * self.marks_gaps

    @property
    def identity(self) -> Callable[[str], str | float]:
        return identity_in(self.apart, keep_case=self.keep_case, is_flag=self.is_flag)

    def _places(self) -> dict[str | float, int]:
        return {self.identity(level): place for place, level in enumerate(self.levels)}

    def lookup(self, column: Column) -> NDArray[np.intp]:
        """The feature of each of the column's levels, or -1 if it is rare or unseen."""
        places = self._places()
        keys = map(self.identity, column.levels)
        return np.array([places.get(key, -1) for key in keys], np.intp)

    def places(self, column: Column) -> NDArray[np.intp]:
        """The feature of each cell, or -1 if it has none."""
        known = self.lookup(column)
        known[known < 0] = len(self.levels) if self.rare else -1
        return np.asarray(
            np.append(known, self.width - 1 if self.marks_gaps else -1)[column.values]
        )

    def apply(self, column: Column) -> sp.csr_matrix:
        features = self.places(column)
        filled = features >= 0
        parts = np.ones(filled.sum()), features[filled], np.append(0, np.cumsum(filled))
        return sp.csr_matrix(parts, shape=(len(features), self.width))

    def restore(self, block: Matrix) -> Array:
        block, levels = dense(block), np.array([*self.levels, "(rare)", None], object)
        gaps = (self.marks_gaps & (block[:, -1] > 0.5)) | ~block.any(axis=1)
        return np.asarray(levels[np.where(gaps, -1, block.argmax(axis=1))])

    def count_unseen(self, column: Column, unseen: Unseen) -> None:
        if not self.marks_gaps:
            unseen.gaps[column.name] += int(column.blanks.sum())
        rare, codes = set(self.rare), column.values[~column.gaps]
        others = np.intersect1d(np.flatnonzero(self.lookup(column) < 0), codes)
        new = [k for k in others if fingerprint(self.identity(column.levels[k])) not in rare]
        unseen.add(column.name, int(np.isin(codes, new).sum()), (column.levels[k] for k in new))


def ranked_levels(column: Column) -> list[tuple[str, int]]:
    """The commonest first, each under its commonest spelling, with its number of rows."""
    counts = np.bincount(column.values[~column.gaps], minlength=len(column.levels)).tolist()
    spellings, key_of = defaultdict(list), column.type.identity
    for count, level in zip(counts, column.levels, strict=True):
        if count:
            spellings[key_of(level)].append((-count, level))
    # Ties go by spelling, so the order of the rows does not matter.
    ranked = sorted((sum(n for n, _ in group), min(group)[1]) for group in spellings.values())
    return [(level, -n) for n, level in ranked]


def learn_category(column: Column, most: int = _MOST_LEVELS, fewest: int | None = None) -> Learnt:
    """Of the levels with `fewest` rows, the `most` common get a feature. The others are pooled."""
    ranked, key_of, kind = ranked_levels(column), column.type.identity, column.type
    rows, has_gaps = len(column.values), bool(column.gaps.any())
    fewest = fewest or (1 if rows < FEW_ROWS else 2 if rows < 1000 else COMMON_LEVEL)
    # Withheld cells count as rare, and so does the unseen value that an export takes each for.
    ranked.sort(key=lambda entry: entry[0] == WITHHELD)
    common = min(sum(n >= fewest and level != WITHHELD for level, n in ranked), most)
    if len(ranked) == 1 and not has_gaps:
        return None, "constant"
    if not (common or has_gaps):
        return None, f"no value comes {fewest} times"
    levels = tuple(level for level, _ in ranked)
    transform = CategoryTransform(
        column.name,
        levels[:common],
        tuple(sorted(fingerprint(key_of(level)) for level in levels[common:])),
        kind.keep_case,
        has_gaps,
        kind.apart,
        kind.is_flag,
    )
    pooled = f", of which {len(transform.rare):,} rare and pooled" if transform.rare else ""
    numeric = sum(isinstance(identity(level), float) for level in levels)
    mixed = "; it mixes numbers with words" if 0 < numeric < len(levels) else ""
    return transform, counted(len(levels), "value") + pooled + mixed
