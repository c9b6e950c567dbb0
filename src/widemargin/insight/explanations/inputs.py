"""Any model as it is explained: how it reads rows, who its players are, and what it outputs."""

import os
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_array, check_is_fitted

from widemargin.base.validation import checked_statistics
from widemargin.estimators.linear.base import LinearModel
from widemargin.estimators.svm.base import KernelMachine
from widemargin.estimators.tuning.base import TunedMachine
from widemargin.features.features import Features
from widemargin.features.restoring import cells_of, side_by_side
from widemargin.features.transforms import TextTransform
from widemargin.insight.explanations.contrasts import Contrast
from widemargin.insight.shapley.values import as_floats
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, dense, is_sparse
from widemargin.native.threads import Team
from widemargin.selection.predictor import Predictor
from widemargin.tables.cells.text import quoted
from widemargin.tables.parsing.columns import Table
from widemargin.tables.parsing.schema import Schema
from widemargin.tasks.common.background import Background
from widemargin.tasks.common.reading import Announce, Read, blocks_of
from widemargin.tasks.common.widths import wide_enough, widened
from widemargin.tasks.detection.detectors import Outliers, RowDetector, SeriesDetector
from widemargin.tasks.table.model import Model

_MOST_VALUES = 1 << 28  # 2 GB
_MOST_FEATURES = 1 << 24


class Sheet(NamedTuple):
    """Rows as the estimator takes them, and as the user knows them."""

    X: Matrix
    cells: Array | None = None  # None if they are X itself

    def picked(self, numbers: list[int]) -> "Sheet":
        count = self.X.shape[0]
        for number in numbers:
            if not 1 <= number <= count:
                raise ValueError(f"--row must be from 1 to {count:,}, not {number}.")
        rows = np.array(numbers) - 1
        return Sheet(self.X[rows], None if self.cells is None else self.cells[rows])


@dataclass(frozen=True, eq=False)
class Subject:
    predictor: Predictor
    contrast: Contrast  # the output, unless there are many classes or targets
    output_name: str
    labels: Array | None = None  # the estimator's classes as the user gave them
    schema: Schema | None = None  # None for an estimator that takes arrays
    features: Features | None = None
    background: Background | None = None  # that the model keeps
    detector: RowDetector | None = None

    @property
    def estimator(self) -> Any:
        return self.predictor.estimator

    @property
    def columns(self) -> dict[str, slice]:
        """Each of a table's columns with its features. Empty if every feature is a player."""
        return self.features.slices if self.features else {}

    @property
    def texts(self) -> list[TextTransform]:
        transforms = self.features.transforms if self.features else ()
        return [each for each in transforms if isinstance(each, TextTransform)]

    def names(self, width: int) -> list[str]:
        if self.columns:
            return list(self.columns)
        known = self.estimator.n_features_in_
        if self.schema is None:
            given = getattr(self.estimator, "feature_names_in_", None)
            return [f"x{k}" for k in range(known)] if given is None else list(map(str, given))
        first = 1 if self.schema.first_index is None else self.schema.first_index
        names = [column.name for column in self.schema.columns]
        names = names or [str(k + first) for k in range(known)]
        return names + ["unseen features"] * (width - known)

    def players(self, width: int, *, by_word: bool = False) -> Array:
        """Of each feature."""
        begins = np.full(width, not self.columns)
        for place in self.columns.values():
            begins[place.start] = True
        for text in self.texts if by_word else ():
            begins[self.columns[text.column]] = True
        return np.asarray(np.cumsum(begins) - 1)

    def cells(self, X: Matrix) -> Array:
        """What the user's cells were, as far as these features tell."""
        return dense(X) if self.features is None else cells_of(self.features, X)

    def check_size(self, rows: int) -> None:
        features = len(self.columns) or self.estimator.n_features_in_
        if features > _MOST_FEATURES:
            raise ValueError(
                f"This model has {features:,} features, and the most that can be explained is "
                f"{_MOST_FEATURES:,}. Remove the empty columns before the fit."
            )
        if rows * features > _MOST_VALUES:
            raise ValueError(
                f"With {features:,} features, at most {_MOST_VALUES // features:,} rows can be "
                "explained at once. Give fewer rows."
            )

    def read(self, rows: Any, name: str, read: Read, announce: Announce) -> Sheet:
        """`name` says which argument they are."""
        if self.schema is None:
            return Sheet(self._array(rows, name))
        blocks: list[Matrix] = []
        cells: list[Matrix] = []
        for X, block in blocks_of(rows, self.schema, self.features, read, announce=announce):
            blocks.append(X)
            if name != "rows":
                continue
            if isinstance(table := block.inputs, Table):
                names = list(self.columns) or table.names
                cells.append(side_by_side([table[each].cells() for each in names]))
            else:
                cells.append(table)
        if not blocks:
            raise ValueError(f"There is nothing in {name}: it needs at least one row.")
        return Sheet(_stacked(blocks), _stacked(cells) if cells else None)

    def _array(self, rows: Any, name: str) -> Matrix:
        if isinstance(rows, str | os.PathLike):
            raise TypeError(
                f"{type(self.estimator).__name__} takes arrays, so {name} cannot be a path. "
                "Read the file first, or use `widemargin explain`."
            )
        try:
            X = self.estimator._checked_rows(rows, reset=False)
            if callable(getattr(self.estimator, "kernel", None)):
                X = check_array(X, accept_sparse="csr", dtype=np.float64)
        except ValueError as error:
            raise ValueError(f"{name} must be a matrix of the model's features. {error}") from None
        X = as_floats(X, sparse=is_sparse(X))
        checked_statistics(X, Team(1), name, getattr(self.estimator, "feature_names_in_", None))
        return X


def _stacked(blocks: list[Matrix]) -> Matrix:
    if not is_sparse(blocks[0]):
        return np.concatenate(blocks)
    width = max(block.shape[1] for block in blocks)
    return sp.vstack([widened(block, width) for block in blocks], format="csr")


def subject_of(model: Any, *given: Any) -> Subject:
    """`given` are the sets of rows that it will have to read."""
    model = model.model if isinstance(model, Outliers) else model
    if isinstance(model, SeriesDetector):
        raise ValueError(
            "A series' outlier score cannot be explained by columns: it is the rarity of the "
            "strangest window around a row. To explain single rows, find outliers without a time."
        )
    if isinstance(model, RowDetector):
        # As in `RowDetector.score`, which is 1 - (decision function + offset) / offset.
        contrast = Contrast((0,), (-1 / float(model.machine.offset_[0]),))
        tables = model.schema, model.features, model.background
        return Subject(
            Predictor(model.machine), contrast, "the outlier score", None, *tables, model
        )
    if isinstance(model, Model):
        predictor, target = model._predictor, model._schema.target
        _check_kernel(predictor.estimator)
        labels = model._as_given(predictor.classes)
        is_flipped = predictor.task == "classification" and model._order[0] == 1
        contrast = Contrast((0,), (-1.0 if is_flipped else 1.0,))
        ordered = labels[::-1] if is_flipped else labels
        name = _output_name(predictor.task, ordered, target.name if target else "")
        kept = model._schema, model._features, model._background
        return Subject(predictor, contrast, name, labels, *kept)
    model = estimator_of(model, "explain", "outliers")
    _check_kernel(model)
    predictor = Predictor(wide_enough(model, *given))
    name = _output_name(predictor.task, predictor.classes, "")
    return Subject(predictor, Contrast((0,), (1.0,)), name, predictor.classes)


def estimator_of(model: Any, use: str, results: str) -> Any:
    """A bare estimator, or the best of a search. `use` names the caller in errors."""
    estimator = model._best() if isinstance(model, TunedMachine) else model
    if not isinstance(estimator, KernelMachine | LinearModel):
        hint = " Load a saved model first, with `load`." * isinstance(model, str | os.PathLike)
        hint += " Give its last step, and that step's own rows." * isinstance(model, Pipeline)
        raise TypeError(
            f"{use} takes one of widemargin's fitted models or a result of {results}, not a "
            f"{type(model).__name__}.{hint}"
        )
    check_is_fitted(estimator)
    return estimator


def _check_kernel(estimator: Any) -> None:
    if isinstance(estimator, KernelMachine) and estimator._kernel.name == "precomputed":
        raise ValueError(
            "A precomputed kernel has no features to explain. Fit with a named kernel or a "
            "kernel function, on the rows themselves."
        )


def _output_name(task: str, labels: Array, target: str) -> str:
    if task == "regression":
        return f"the prediction of {quoted(target)}" if target else "the prediction"
    if task == "one-class":
        return "the decision function, which is negative for outliers"
    if len(labels) > 2:
        return "the score of the winner against the runner-up"
    return f"the score of {quoted(str(labels[1]))} against {quoted(str(labels[0]))}"
