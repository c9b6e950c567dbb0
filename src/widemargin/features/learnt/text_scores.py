"""Free text as a few numbers: what a linear model of its words says of the target."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from widemargin.base.plain_data import require
from widemargin.features.texts import TextTransform
from widemargin.features.transform import Transform
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix
from widemargin.tables.parsing.columns import Column


@dataclass(frozen=True, eq=False)
class TextScoreTransform(Transform):
    """The product of the features of `text` with each array of `weights`."""

    TAG, KIND = "text-score", "text"
    text: TextTransform
    weights: tuple[NDArray[np.float64], ...]

    def __post_init__(self) -> None:
        sizes = {len(each) for each in self.weights}
        require(sizes == {self.text.width}, "a text's terms and weights differ")

    def feature_names(self) -> list[str]:
        return [f"{self.column}: score {place + 1}" for place in range(len(self.weights))]

    def apply(self, column: Column) -> Array:
        return np.asarray(self.text.apply(column) @ np.column_stack(self.weights))

    def restore(self, block: Matrix) -> Array:
        """A score does not tell the words."""
        return np.full(block.shape[0], "(text)", object)
