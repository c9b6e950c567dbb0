"""A column of numbers on a common scale. `scaling` learns the scale."""

from dataclasses import dataclass

import numpy as np

from widemargin.base.plain_data import require
from widemargin.features.transform import Transform
from widemargin.features.unseen import Unseen
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, dense
from widemargin.tables.cells.arrays import Floats
from widemargin.tables.parsing.columns import Column


@dataclass(frozen=True)
class NumberTransform(Transform):
    """(tame(x) - centre) / scale, where a gap is first replaced by `fill`.

    tame(x) is asinh((x - pivot) / knee): straight near the pivot, and a logarithm far from it.
    Without a knee it is x. Each of the `qualifiers` then has a feature that is 1 in its rows.
    """

    TAG = KIND = "number"
    fill: float
    centre: float = 0.0
    scale: float = 1.0
    pivot: float = 0.0
    knee: float | None = None
    marks_gaps: bool = False
    qualifiers: tuple[str, ...] = ()
    gap_codes: tuple[float, ...] = ()  # as read, for an export
    usual: tuple[float, ...] = ()  # bounds that lie a little outside the training rows
    seen: tuple[float, ...] = ()  # the range of the vectors that a compressed model came from

    def __post_init__(self) -> None:
        require(self.scale > 0 and (self.knee is None or self.knee > 0), "a scale is not positive")
        require({len(self.usual), len(self.seen)} <= {0, 2}, "a number has one bound")
        require(not self.seen or self.seen[0] < self.seen[1], "a number's range is empty")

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

    def restore(self, block: Matrix) -> Array:
        block = dense(block)
        values = block[:, 0] * self.scale + self.centre
        if self.knee is not None:
            values = np.sinh(values) * self.knee + self.pivot
        return np.where(self.marks_gaps & (block[:, -1] > 0.5), np.nan, values)

    def count_unseen(self, column: Column, unseen: Unseen) -> None:
        if not self.marks_gaps:
            unseen.gaps[column.name] += int(column.blanks.sum())
        if self.usual:
            low, high = self.usual
            unseen.add_outside(column.name, (column.values < low) | (column.values > high))
        if column.qualifiers is not None:
            new = column.qualifiers[~np.isin(column.qualifiers, ["", *self.qualifiers])]
            unseen.add(column.name, len(new), np.unique(new))
