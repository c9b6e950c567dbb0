"""Each column's way to features: data only, so that it can be saved, explained and exported.

A transform gives `width` features, dense or sparse. One that `marks_gaps` ends with a feature
that is 1 for a gap.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.preprocessing import normalize

from widemargin.base.plain_data import ADDED, require
from widemargin.tables.cells.arrays import Floats
from widemargin.tables.cells.dates import DAY, to_seconds
from widemargin.tables.cells.text import identity_in
from widemargin.tables.parsing.columns import Column, Kind

Cycle = Literal["year", "week", "day"]
PERIODS: dict[Cycle, float] = {"year": 365.2425 * DAY, "week": 7 * DAY, "day": DAY}


@dataclass(frozen=True)
class NumberTransform:
    """(tame(x) - centre) / scale, where a gap is first replaced by `fill`.

    tame(x) is asinh((x - pivot) / knee): straight near the pivot, and a logarithm far from it.
    Without a knee it is x. Each of the `qualifiers` then has a feature that is 1 in its rows.
    """

    TAG: ClassVar[Kind] = "number"
    column: str
    fill: float
    centre: float = 0.0
    scale: float = 1.0
    pivot: float = 0.0
    knee: float | None = None
    marks_gaps: bool = False
    qualifiers: tuple[str, ...] = field(default=(), metadata=ADDED)
    gap_codes: tuple[float, ...] = field(default=(), metadata=ADDED)  # as read, for an export

    def __post_init__(self) -> None:
        require(self.scale > 0 and (self.knee is None or self.knee > 0), "a scale is not positive")

    @property
    def width(self) -> int:
        return 1 + len(self.qualifiers) + self.marks_gaps

    @property
    def qualifier_name(self) -> str:
        return f"{self.column} qualifier"

    def feature_names(self) -> list[str]:
        names = [self.column, *(f"{self.qualifier_name} = {each}" for each in self.qualifiers)]
        return names + [f"{self.column} is missing"] * self.marks_gaps

    def apply(self, column: Column) -> Floats:
        values = np.where(column.gaps, self.fill, column.values)
        if self.knee is not None:
            values = np.arcsinh((values - self.pivot) / self.knee)
        found = np.full(len(values), "") if column.qualifiers is None else column.qualifiers
        flags = [found == each for each in self.qualifiers] + [column.blanks] * self.marks_gaps
        return np.column_stack([(values - self.centre) / self.scale, *flags])


@dataclass(frozen=True)
class CategoryTransform:
    """A feature for each level that is 1 in its rows, then one for all of the `rare` ones.

    An unseen value counts as rare, and has no feature if nothing was rare. Values match levels by
    `cells.identity_in`.
    """

    TAG: ClassVar[Kind] = "category"
    column: str
    levels: tuple[str, ...]
    rare: tuple[str, ...] = ()
    keep_case: bool = False
    marks_gaps: bool = False
    apart: tuple[str, ...] = field(default=(), metadata=ADDED)
    is_flag: bool = field(default=False, metadata=ADDED)

    def __post_init__(self) -> None:
        require(self.width, "a category has no levels")
        require(len(self._places()) == len(self.levels) + len(self.rare), "a level comes twice")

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
        keys = map(self.identity, self.levels + self.rare)
        return {key: min(place, len(self.levels)) for place, key in enumerate(keys)}

    def lookup(self, column: Column) -> NDArray[np.intp]:
        """The feature of each of the column's levels, or -1 if it is unseen."""
        places = self._places()
        keys = map(self.identity, column.levels)
        return np.array([places.get(key, -1) for key in keys], np.intp)

    def apply(self, column: Column) -> sp.csr_matrix:
        known = self.lookup(column)
        known[known < 0] = len(self.levels) if self.rare else -1
        features = np.append(known, self.width - 1 if self.marks_gaps else -1)[column.values]
        filled = features >= 0
        parts = np.ones(filled.sum()), features[filled], np.append(0, np.cumsum(filled))
        return sp.csr_matrix(parts, shape=(len(features), self.width))


@dataclass(frozen=True)
class DateTransform:
    """(t - centre) / scale for t in seconds since 1970, then a sine and cosine for each cycle.

    The waves are divided by the root of the number of cycles, so that together they weigh as one
    column. All are 0 for a gap. Without a scale, as for a time of day, only the cycles are given.
    """

    TAG: ClassVar[Kind] = "date"
    column: str
    centre: float
    scale: float | None
    cycles: tuple[Cycle, ...]
    marks_gaps: bool = False

    def __post_init__(self) -> None:
        require(self.width and (self.scale is None or self.scale > 0), "a date has no scale")

    @property
    def width(self) -> int:
        return (self.scale is not None) + 2 * len(self.cycles) + self.marks_gaps

    def feature_names(self) -> list[str]:
        names = [self.column] * (self.scale is not None)
        names += [f"{self.column}: {f} of {cycle}" for cycle in self.cycles for f in ("sin", "cos")]
        return names + [f"{self.column} is missing"] * self.marks_gaps

    def apply(self, column: Column) -> Floats:
        seconds = to_seconds(column.values)
        features = [] if self.scale is None else [(seconds - self.centre) / self.scale]
        for cycle in self.cycles:
            angle = 2 * np.pi * (seconds / PERIODS[cycle] % 1)
            features += [wave(angle) / len(self.cycles) ** 0.5 for wave in (np.sin, np.cos)]
        return np.nan_to_num(np.column_stack(features + [column.gaps] * self.marks_gaps))


@dataclass(frozen=True, eq=False)
class TextTransform:
    """(1 + log count) * idf for each term of `terms.terms_of`; then each row has length 1."""

    TAG: ClassVar[Kind] = "text"
    column: str
    terms: str  # one a line, which is far smaller to save than a list
    idf: NDArray[np.float64]

    def __post_init__(self) -> None:
        require(self.terms.count("\n") + 1 == len(self.idf), "a text's terms and weights differ")

    @property
    def width(self) -> int:
        return len(self.idf)

    def feature_names(self) -> list[str]:
        return [f"{self.column}: {term}" for term in self.terms.split("\n")]

    def apply(self, column: Column) -> sp.csr_matrix:
        assert column.texts is not None
        terms, counts = column.texts.counts
        known = pa.array(self.terms.split("\n"), pa.string())
        features = pc.index_in(terms, known).fill_null(-1).to_numpy()
        rows = counts[column.values].tocoo()
        kept = features[rows.col] >= 0
        places = features[rows.col[kept]]
        weights = (1 + np.log(rows.data[kept])) * self.idf[places]
        shape = len(column.values), self.width
        return sp.csr_matrix(normalize(sp.csr_matrix((weights, (rows.row[kept], places)), shape)))


Transform: TypeAlias = NumberTransform | CategoryTransform | DateTransform | TextTransform
