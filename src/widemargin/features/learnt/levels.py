"""A category as one code, however many levels it has, and a few statistics of each level."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from widemargin.base.plain_data import require
from widemargin.features.categories import CategoryTransform, fingerprint
from widemargin.features.transform import Transform
from widemargin.features.unseen import Unseen
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, dense
from widemargin.tables.parsing.columns import Column


@dataclass(frozen=True, eq=False)
class LevelTransform(Transform):
    """Looks up each cell in `values`, whose first array holds codes and the others statistics.

    Each array has an entry for each feature of `category`, and a last one for cells that have none.
    The levels after the first `common` are rare. They have a code, but no statistics of their own.
    """

    TAG, KIND = "level", "category"
    category: CategoryTransform
    common: int
    titles: tuple[str, ...]  # of the statistics
    values: tuple[NDArray[np.float64], ...]

    def __post_init__(self) -> None:
        sizes = [len(each) for each in self.values]
        require(sizes == [self.category.width + 1] * self.width, "a level lacks its values")

    def feature_names(self) -> list[str]:
        return [self.column, *(f"{self.column}: {title}" for title in self.titles)]

    def apply(self, column: Column) -> Array:
        return np.asarray(np.column_stack(self.values)[self.category.places(column)])

    def restore(self, block: Matrix) -> Array:
        category, codes = self.category, self.values[0].tolist()
        cells: dict[float, str | None] = dict(zip(codes, category.levels, strict=False))
        if category.marks_gaps:
            cells[codes[-2]] = None
        return np.array([cells.get(code, "(rare)") for code in dense(block)[:, 0].tolist()], object)

    def count_unseen(self, column: Column, unseen: Unseen) -> None:
        self.category.count_unseen(column, unseen)

    def without_unused_levels(self, codes: Array) -> Self:
        """Without the names of the rare levels that no vector has, given the vectors' codes.

        Such a level differs from every vector's, as an unseen one does.
        """
        category, count = self.category, len(self.category.levels)
        is_kept = np.isin(self.values[0][:count], codes) | (np.arange(count) < self.common)
        if is_kept.all():
            return self
        levels = np.array(category.levels, object)
        rare = (*category.rare, *(fingerprint(category.identity(v)) for v in levels[~is_kept]))
        fewer = replace(category, levels=tuple(levels[is_kept]), rare=tuple(sorted(rare)))
        others = [count if category.rare else -1, *[-2] * category.marks_gaps, -1]
        places = np.append(np.flatnonzero(is_kept), others)
        return replace(self, category=fewer, values=tuple(each[places] for each in self.values))
