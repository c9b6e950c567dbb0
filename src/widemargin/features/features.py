"""Columns to features, on a scale that suits a kernel: each column moves a row by about 1."""

import typing
from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate, groupby
from typing import ClassVar, Self, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from widemargin.base.plain_data import require
from widemargin.features.categories import CategoryTransform
from widemargin.features.dates import DateTransform, Trends
from widemargin.features.images import ImageTransform
from widemargin.features.learning import Decision, learn_columns
from widemargin.features.learnt.levels import LevelTransform
from widemargin.features.learnt.text_scores import TextScoreTransform
from widemargin.features.learnt.warps import WarpTransform
from widemargin.features.numbers import NumberTransform
from widemargin.features.scaling import Scaling
from widemargin.features.texts import TextTransform
from widemargin.features.unseen import Unseen
from widemargin.native.memory import Array
from widemargin.native.once import cached_property
from widemargin.native.rows import Matrix, dense
from widemargin.tables.cells.text import listed, quoted
from widemargin.tables.dataset import Inputs
from widemargin.tables.parsing.columns import Column, Table

_WIDEST_DENSE = 256  # features of categories
_LISTED_SINGLY = 30  # columns

# Every transform. A model file can hold only those that are listed here.
AnyTransform: TypeAlias = (
    NumberTransform
    | CategoryTransform
    | DateTransform
    | TextTransform
    | ImageTransform
    | LevelTransform
    | TextScoreTransform
    | WarpTransform
)


@dataclass(frozen=True, eq=False)
class SparseScale:
    """LIBSVM's features, of which those at `indices` are divided by `divisors`."""

    TAG: ClassVar[str] = "sparse"
    width: int
    indices: NDArray[np.int64]  # rising
    divisors: NDArray[np.float64]

    def __post_init__(self) -> None:
        is_rising = (np.diff(self.indices, prepend=-1, append=self.width) > 0).all()
        require(self.width > 0 and is_rising, "its scaled features are out of order")
        is_sound = len(self.divisors) == len(self.indices) and (self.divisors > 0).all()
        require(is_sound, "a scale is missing or not positive")

    def apply(self, X: sp.csr_matrix) -> sp.csr_matrix:
        if not len(self.indices):
            return X
        # No array here is as long as the width, which can be a hundred million.
        places = np.minimum(np.searchsorted(self.indices, X.indices), len(self.indices) - 1)
        values = X.data / np.where(self.indices[places] == X.indices, self.divisors[places], 1)
        return sp.csr_matrix((values, X.indices, X.indptr), shape=X.shape)


@dataclass(frozen=True)
class Recipe:
    """How columns are to become features. Each kind of model asks for its own.

    The scaling "standard" scales each number on its own and tames no tail; "none" leaves numbers
    as they are, but for filling gaps.
    """

    scaling: Scaling = "auto"
    trends: Trends = ()
    # A date then gives its calendar too, and later rows that lie outside the range are counted.
    has_target: bool = False


@dataclass(frozen=True)
class Features:
    """The fitted column handling. The transforms of one column follow each other."""

    transforms: tuple[AnyTransform, ...]  # none for LIBSVM text
    sparse_scale: SparseScale | None  # only for LIBSVM text
    decisions: tuple[Decision, ...]  # one for each of the user's columns

    def __post_init__(self) -> None:
        require(bool(self.transforms) == (self.sparse_scale is None), "it has no features")
        require(self.image is None or len(self.transforms) == 1, "its images are not alone")
        runs = [column for column, _ in groupby(each.column for each in self.transforms)]
        require(len(runs) == len(self.slices), "a column's transforms are apart")
        plain = [(t.column, t.TAG) for t in self.transforms if not isinstance(t, WarpTransform)]
        require(len(set(plain)) == len(plain), "a column has one transform twice")
        for each, span in zip(self.transforms, self.spans, strict=True):
            if isinstance(each, WarpTransform):
                earlier = span.start - self.slices[each.column].start
                require(0 <= each.source < earlier and not self.is_sparse, "a warp has no source")

    @classmethod
    def learn(cls, inputs: Inputs, recipe: Recipe | None = None) -> Self:
        """Learn from these rows only."""
        scaling = (recipe := recipe or Recipe()).scaling
        if scaling not in typing.get_args(Scaling):
            choices = listed(typing.get_args(Scaling))
            raise ValueError(f"The scaling can be one of {choices}, not {quoted(scaling)}.")
        if not isinstance(inputs, Table):
            scale, detail = _learn_sparse(inputs, scaling)
            return cls((), scale, (Decision("All features", "number", detail),))
        transforms, decisions = learn_columns(inputs, scaling, recipe.trends, recipe.has_target)
        if not transforms and inputs.places.are_files:
            reason = decisions[0].detail.replace("constant", "they are all the same")
            source, noun = inputs.places.source, inputs.places.unit
            raise ValueError(f"Nothing can be learnt from the {noun}s in {source}: {reason}.")
        if not transforms:
            reasons = "; ".join(f"{quoted(d.column)} is {d.detail}" for d in decisions[:6])
            raise ValueError(
                f"{inputs.places.source} has no column to learn from: {reasons}. "
                "--number, --category or --text keeps an identifier."
            )
        return cls(typing.cast(tuple[AnyTransform, ...], tuple(transforms)), None, tuple(decisions))

    @cached_property
    def spans(self) -> list[slice]:
        """The features of each transform."""
        ends = list(accumulate((transform.width for transform in self.transforms), initial=0))
        return list(map(slice, ends, ends[1:]))

    @cached_property
    def slices(self) -> dict[str, slice]:
        """The features of each column, which an explanation takes as one."""
        found: dict[str, slice] = {}
        for transform, span in zip(self.transforms, self.spans, strict=True):
            found[transform.column] = slice(found.get(transform.column, span).start, span.stop)
        return found

    @cached_property
    def starts(self) -> Array:
        """The first feature of each column."""
        return np.array([span.start for span in self.slices.values()])

    @cached_property
    def firsts(self) -> list[tuple[AnyTransform, slice]]:
        """Each column's first transform, with its features."""
        pairs = zip(self.transforms, self.spans, strict=True)
        return [
            (each, span) for each, span in pairs if span.start == self.slices[each.column].start
        ]

    @property
    def image(self) -> ImageTransform | None:
        """A model of images has no other transform."""
        return next((each for each in self.transforms if isinstance(each, ImageTransform)), None)

    @property
    def columns(self) -> list[str]:
        """The columns that later files must have."""
        return list(self.slices)

    @property
    def width(self) -> int:
        return (
            self.sparse_scale.width if self.sparse_scale else sum(t.width for t in self.transforms)
        )

    @property
    def is_sparse(self) -> bool:
        levels = sum(t.width for t in self.transforms if isinstance(t, CategoryTransform))
        has_text = any(isinstance(t, TextTransform) for t in self.transforms)
        return bool(self.sparse_scale or has_text or levels > max(_WIDEST_DENSE, self.width / 2))

    def feature_names(self) -> list[str]:
        if self.sparse_scale:
            return [str(index + 1) for index in range(self.width)]
        return [name for transform in self.transforms for name in transform.feature_names()]

    def transform(self, inputs: Inputs, unseen: Unseen | None = None) -> Matrix:
        """The features in float64: a CSR matrix if `is_sparse`, otherwise an array.

        Unseen values are added to `unseen`; without one, they are warned of at once. LIBSVM rows
        keep the extra column that `read_chunks` may have given them.
        """
        if self.sparse_scale:
            if isinstance(inputs, Table):
                inputs = sp.csr_matrix(numbers_of(inputs))
            return self.sparse_scale.apply(inputs)
        if not isinstance(inputs, Table):
            raise ValueError(
                f"The model needs a table with the columns {listed(self.columns)}, not LIBSVM text."
            )
        tally = unseen or Unseen()
        blocks = (self._checked(inputs, name) for name in self.slices)
        X: Matrix
        if self.is_sparse:
            X = sp.hstack([sp.csr_matrix(block) for block in blocks], format="csr")
            X.sort_indices()
        else:
            X = np.empty((len(inputs), self.width))
            for place, block in zip(self.slices.values(), blocks, strict=True):
                X[:, place] = dense(block)
        for transform, _ in self.firsts:
            transform.count_unseen(inputs[transform.column], tally)
        tally.end_block()
        if unseen is None:
            tally.warn()
        return X

    @cached_property
    def _by_column(self) -> dict[str, list[AnyTransform]]:
        return {name: list(run) for name, run in groupby(self.transforms, lambda t: t.column)}

    def of_column(self, name: str, column: Column) -> Matrix:
        """The features that the cells of one column give."""
        first, *later = self._by_column[name]
        block = first.apply(column)
        for each in later:
            more = (
                each.after(dense(block)) if isinstance(each, WarpTransform) else each.apply(column)
            )
            block = np.hstack([dense(block), dense(more)])
        return block

    def _checked(self, table: Table, name: str) -> Matrix:
        column, kind = table[name], self._by_column[name][0].KIND
        if column.kind != kind:
            raise ValueError(
                f"Column {quoted(column.name)} was read as a {column.kind}, not as a {kind}."
            )
        with np.errstate(over="ignore"):
            block = self.of_column(name, column)
        for row in np.flatnonzero(np.isinf(block[:, 0]))[:1].tolist() if kind == "number" else ():
            raise table.places.error(row, column.name, column.values[row], "is too large to scale")
        return block

    def restore(self, X: Matrix) -> Array:
        """The cells that features came from, as nearly as they tell, with a column for each."""
        if self.sparse_scale:
            X = dense(X).copy()
            X[:, self.sparse_scale.indices] *= self.sparse_scale.divisors
            return np.asarray(X)
        return side_by_side([transform.restore(X[:, span]) for transform, span in self.firsts])

    def notes(self) -> list[str]:
        return [f"{names}: {kind}, {detail}" for names, kind, detail in self.treatments()]

    def treatments(self) -> list[tuple[str, str, str]]:
        """Each column's name, kind and handling. A wide table groups those that are alike."""
        groups = defaultdict(list)
        for decision in self.decisions:
            alone = decision.column if len(self.decisions) <= _LISTED_SINGLY else None
            groups[decision.kind or "left out", decision.detail, alone].append(decision.column)
        return [(_several(names), kind, detail) for (kind, detail, _), names in groups.items()]


def side_by_side(columns: list[Array]) -> Array:
    """Floats if all the columns are numbers, and otherwise Python's own objects."""
    if all(column.dtype.kind == "f" for column in columns):
        return np.column_stack(columns)
    return np.column_stack([column.astype(object) for column in columns])


def numbers_of(table: Table, *, allows_gaps: bool = False) -> NDArray[np.float64]:
    """Numeric columns as they are, for a model that has no way to fill a gap."""
    X = np.column_stack([column.values for column in table.columns])
    for row, column in () if allows_gaps else np.argwhere(np.isnan(X))[:1].tolist():
        where = (
            f"{table.places.source}, {table.places.at(row)}, column {quoted(table.names[column])}"
        )
        raise ValueError(f"{where}: the value is missing, and this model needs them all.")
    return X


def _learn_sparse(X: sp.csr_matrix, scaling: Scaling) -> tuple[SparseScale, str]:
    """Dividing by each feature's largest size keeps the zeros, as centring would not."""
    indices, places = np.unique(X.indices, return_inverse=True)
    largest = np.zeros(len(indices))
    np.maximum.at(largest, places, np.abs(X.data))
    # Whoever wrote a file within [-1, 1] has scaled it, perhaps by rows, which this would undo.
    if scaling == "none" or (0.1 <= largest.max(initial=0) <= 1):
        return SparseScale(X.shape[1], np.empty(0, np.int64), np.empty(0)), "left as they are"
    used = largest > 0
    scale = SparseScale(X.shape[1], indices[used].astype(np.int64), largest[used])
    return scale, "each divided by its largest size"


def _several(names: list[str]) -> str:
    if len(names) <= 4:
        return ", ".join(names)
    return f"{names[0]}, {names[1]} ... {names[-1]} ({len(names):,} columns)"
