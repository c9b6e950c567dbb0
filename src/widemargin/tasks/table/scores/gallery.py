"""A few of the files on which a classifier was tested, for a report to show."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from widemargin.native.memory import Array
from widemargin.tables.dataset import Dataset
from widemargin.tables.parsing.columns import Column, Table

_MISTAKES, _EXAMPLES = 12, 6


class TestedFile(NamedTuple):
    name: str
    truth: str
    predicted: str
    chance: float | None  # of the prediction
    image: Column | None  # of one row


@dataclass(frozen=True)
class Gallery:
    """These are real rows with their names, so neither a model file nor a pickle keeps them."""

    mistakes: list[TestedFile]  # from the surest
    examples: list[TestedFile]  # a right answer of each of the first few classes

    @classmethod
    def of(
        cls,
        blocks: Sequence[Dataset],
        classes: Array,
        truth: Array,
        predicted: Array,
        probabilities: Array | None,
    ) -> Self | None:
        """None for the rows of a table, or for amounts. The arrays run through the blocks."""
        if not (blocks and blocks[0].places.are_files and truth.dtype.kind != "f"):
            return None
        starts, rows = np.cumsum([0, *map(len, blocks)]), np.arange(len(truth))
        chances = np.ones(len(rows)) if probabilities is None else probabilities[rows, predicted]

        def tested(row: int) -> TestedFile:
            block = int(starts.searchsorted(row, "right")) - 1
            own = blocks[block].take(np.array([row - starts[block]]))
            assert isinstance(own.inputs, Table)
            column, image = own.inputs.columns[0], None
            if column.images is not None:  # without the folder's other images
                image = replace(column, values=np.array([0]), images=column.images[column.values])
            return TestedFile(
                own.places.at(0).removeprefix(own.places.source + os.sep),
                str(classes[truth[row]]),
                str(classes[predicted[row]]),
                None if probabilities is None else float(chances[row]),
                image,
            )

        wrong, right = rows[(truth != predicted) & (truth >= 0)], rows[truth == predicted]
        wrong = wrong[np.argsort(-chances[wrong], kind="stable")[:_MISTAKES]]
        right = right[np.unique(truth[right], return_index=True)[1][:_EXAMPLES]]
        return cls(list(map(tested, wrong)), list(map(tested, right)))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()
