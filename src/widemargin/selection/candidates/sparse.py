"""A linear model that keeps few of the columns, for a table that has many for its rows."""

from typing import Any

import numpy as np

from widemargin.estimators.linear.lasso import Lasso
from widemargin.estimators.linear.logistic import LogisticRegression
from widemargin.estimators.linear.paths import heaviest_l1
from widemargin.native.memory import Array
from widemargin.predictors.heads import ClassScores, Head
from widemargin.selection.candidates.linear import LinearCandidate
from widemargin.selection.examples import Examples, Sample
from widemargin.tables.parsing.columns import Table

_FEWEST_COLUMNS, _MOST_ROWS_A_COLUMN, _FEWEST_ROWS = 50, 2, 20
_MOST_CLASSES, _MOST_WEIGHTS = 20, 400  # unless it was asked for
_DEARER = 4  # than with an L2 penalty, for a logistic fit that may keep any number of columns
_SHARES = 0.7 ** np.arange(-0.5, 20)  # of the penalty that keeps no column
_UNTUNED = 0.1  # the share, if there are no folds to choose by


class Sparse(LinearCandidate):
    """Each fold chooses its own columns, so its score pays for the choice."""

    name, title = "sparse", "Sparse linear model"
    description = (
        "It multiplies each feature of a row by a weight and adds them up. A penalty sets most of "
        "the weights to zero, so it uses only a few of the columns."
    )
    tasks, parameters = ("classification", "regression"), ("class_weight", "tol")
    _patience = 4  # the loss is uneven, as columns come and go

    @classmethod
    def suits(cls, examples: Examples) -> bool:
        inputs, rows = examples.dataset.inputs, examples.count
        # A sparse matrix, such as one of words, is as wide as the values that a row really has.
        columns = len(inputs.columns) if isinstance(inputs, Table) else inputs.nnz / inputs.shape[0]
        is_wide = columns >= _FEWEST_COLUMNS and rows <= _MOST_ROWS_A_COLUMN * columns
        is_usable = rows >= _FEWEST_ROWS and len(examples.classes) <= _MOST_CLASSES
        return is_wide and is_usable and not examples.request.pins_penalty

    @property
    def _row_cost(self) -> float:
        is_dear = self.examples.are_classes and self.request.model != "auto"  # see `_ends_path`
        return super()._row_cost * (_DEARER if is_dear else 1)

    def _estimator(self) -> Any:
        name, [value] = self._penalties(self.sample(self.tuning_rows()), np.array([_UNTUNED]))
        estimator = LogisticRegression(l1_ratio=1) if self.examples.are_classes else Lasso()
        return estimator.set_params(**{name: value})

    def _path(self, sample: Sample) -> tuple[str, list[float]] | None:
        return self._penalties(sample, _SHARES)

    def _ends_path(self, fitted: Any) -> bool:
        """A step costs up to the cube of the weights in play, and so many are no short list."""
        coef = np.atleast_2d(fitted.coef_)
        weights = len(coef) * int(coef.any(axis=0).sum())
        return self.request.model == "auto" and weights > _MOST_WEIGHTS

    def _penalties(self, sample: Sample, shares: Array) -> tuple[str, list[float]]:
        y, are_classes = sample.y[:, None], self.examples.are_classes
        top = heaviest_l1(sample.X, y == sample.classes if are_classes else y, sample.weights) or 1
        values = 1 / (top * shares) if are_classes else top * shares / sample.weights.sum()
        return "C" if are_classes else "alpha", [float(f"{value:.2g}") for value in values]

    def _head_for(self, sample: Sample, rows: Array, values: Array) -> Head:
        return ClassScores(sample.classes, is_softmax=True)
