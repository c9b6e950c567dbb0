"""Which way a model's output moves when one column is changed and the others are kept."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from widemargin.insight.explanations.inputs import Inputs
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, is_sparse
from widemargin.predictors.heads import Contrast
from widemargin.predictors.supplied import framed_like
from widemargin.tasks.common.background import evenly

_ROWS, _STEPS, _LEVELS = 100, 12, 30
_MOST_CELLS = 1 << 23
_BACKWARD = 0.05  # share of the movement that may go against a direction
_DISSENT = 0.25  # the same, for the rows taken one by one


class Response(NamedTuple):
    cells: list[Any]  # rising numbers, or categories
    # For each cell, each row that was given it, and the row's score and any probability.
    outputs: Array

    @property
    def direction(self) -> int:
        """1 if the outputs rise with the cells, on average and in most rows; -1 if they fall."""
        steps = np.diff(self.outputs, axis=0)
        sign = int(np.sign(steps[..., -1].sum()))
        for moves, allowed in (steps.mean(axis=1, keepdims=True), _BACKWARD), (steps, _DISSENT):
            against = np.maximum(-sign * moves, 0).sum(axis=(0, 1))
            if (against > allowed * np.abs(moves).sum(axis=(0, 1))).any():
                return 0
        return sign


def responses(
    inputs: Inputs, X: Matrix, contrast: Contrast, columns: list[int]
) -> Iterator[tuple[int, Response]]:
    """For those of the `columns` that hold numbers or categories, and vary among the rows `X`.

    Shapley values would not do: they mix a column's effect with that of those that it goes with.
    """
    predictor = inputs.predictor
    X = X[evenly(X.shape[0], max(_MOST_CELLS // X.shape[1], 2))][:, : predictor.width]
    cells, players = inputs.cells(X), inputs.players(X.shape[1])
    rows, texts = sp.csr_array(X), {text.column for text in inputs.texts}
    names, others = inputs.names(X.shape[1]), evenly(X.shape[0], _ROWS)

    def output(values: Array) -> Array:
        head = predictor.head
        if head.has_probabilities:
            values = np.column_stack([values, np.asarray(head.outputs(values)[1])[:, 1]])
        elif head.task == "regression":
            values = head.predict(values)
        return np.asarray(contrast.factors[0] * values)

    for column in columns:
        if column > players[-1] or names[column] in texts:
            continue
        if len(donors := _donors(cells[:, column].tolist())) < 2:
            continue
        own = sp.diags_array((players == column) * 1.0)
        kept = rows[np.tile(others, len(donors))]
        changed = sp.csr_matrix(kept - kept @ own + rows[np.repeat(donors, len(others))] @ own)
        changed.sort_indices()
        tried = framed_like(predictor.vectors, changed if is_sparse(X) else changed.toarray())
        outputs = predictor.values(tried, output).reshape(len(donors), len(others), -1)
        yield column, Response(cells[donors, column].tolist(), outputs)


def _donors(cells: list[Any]) -> Array:
    """Rows with the commonest categories, or with numbers from the least to the greatest."""
    known = np.flatnonzero([cell is not None and cell == cell for cell in cells])  # not NaN
    found = [cells[row] for row in known]
    are_words = all(isinstance(cell, str) for cell in found)
    if not (found and (are_words or all(isinstance(cell, int | float) for cell in found))):
        return known[:0]
    values, firsts, counts = np.unique(found, return_index=True, return_counts=True)
    if are_words:
        return np.asarray(known[firsts[np.argsort(-counts, kind="stable")[:_LEVELS]]])
    # Even steps in rank follow the bulk of the rows, and even steps in size follow a long tail.
    shares = np.linspace(0, 1, _STEPS)
    wanted = np.r_[np.quantile(found, shares), values[0] + shares * np.ptp(values)]
    return np.asarray(known[firsts[np.unique(values[:-1].searchsorted(wanted))]])
