"""A way from one column to features. It is data only, so that it can be saved and exported."""

from dataclasses import dataclass
from typing import ClassVar, TypeAlias

from widemargin.features.unseen import Unseen
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix
from widemargin.tables.parsing.columns import Column, Kind

FEW_ROWS = 20  # too few for anything to count as rare


@dataclass(frozen=True, eq=False)
class Transform:
    """Each subclass is in a file of its own, and is listed in `features.Features`.

    A column may have several. The first of them must be able to `restore` it, and if it
    `marks_gaps`, its last feature is 1 for a gap.
    """

    TAG: ClassVar[str]  # its name in a model file
    KIND: ClassVar[Kind]  # of the column that it reads
    column: str

    @property
    def width(self) -> int:
        return len(self.feature_names())

    def feature_names(self) -> list[str]:
        raise NotImplementedError

    def apply(self, column: Column) -> Matrix:
        """A dense or sparse row of features for each cell."""
        raise NotImplementedError

    def restore(self, block: Matrix) -> Array:
        """The cells that these features came from, as nearly as they tell."""
        raise NotImplementedError

    def count_unseen(self, column: Column, unseen: Unseen) -> None:
        """Add to `unseen` whatever the column has that training had not."""


Learnt: TypeAlias = tuple[Transform | None, str]  # and what it does, or else why there is none
