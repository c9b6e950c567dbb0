"""Runs a graph in ONNX Runtime, and compares its outputs with the model's own."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import onnxruntime
import scipy.sparse as sp

from widemargin.features.unseen import Unseen
from widemargin.formats.onnx.assembly import MATRIX, label_array, scores_in_order
from widemargin.formats.onnx.graph import Port
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix
from widemargin.tables.cells.dates import to_seconds
from widemargin.tables.cells.images import LEVEL
from widemargin.tables.parsing.columns import Column, Table
from widemargin.tasks.table.parts import ModelParts


class Differences(NamedTuple):
    """As `Exported` describes them."""

    difference: float
    relative_difference: float
    probability_difference: float | None = None
    changed_labels: int | None = None


def compare(
    content: bytes, inputs: Mapping[str, Port], parts: ModelParts, rows: Array | Table
) -> Differences:
    """The model gets the rows as they are, so the cost of rounding them is counted."""
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    given = {c.name: _cells(c) for c in rows.columns} if isinstance(rows, Table) else {MATRIX: rows}
    for column in rows.columns if isinstance(rows, Table) else ():
        if column.qualifiers is not None:
            given[f"{column.name} qualifier"] = column.qualifiers[:, None]
    with np.errstate(over="ignore"):
        found = session.run(None, {name: given[name].astype(inputs[name].dtype) for name in given})
    X = parts.features.transform(_for_features(rows), Unseen()) if parts.features else rows
    X = parts.scalers.apply(X) if parts.scalers else X
    if parts.predictor.task == "regression":
        return Differences(*_difference(found[0], parts.predictor.predict(X)))
    labels, scores, probabilities = _own_outputs(parts, X)
    doubt = None if probabilities is None else _difference(found[2], probabilities)[0]
    return Differences(*_difference(found[1], scores), doubt, int((found[0] != labels).sum()))


def cost_of_float32(parts: ModelParts, rows: Array) -> float:
    """How far it moves an estimator's scores, relative to their range."""
    # Votes would hide how far each pair's score moves.
    methods = parts.predictor.scores, parts.predictor.values
    with np.errstate(over="ignore"):
        rounded = rows.astype(np.float32).astype(np.float64)
        if np.isinf(rounded).any():
            return np.inf
        if parts.scalers:
            rounded, rows = parts.scalers.apply(rounded), parts.scalers.apply(rows)
        return max(_difference(f(rounded).astype(np.float32), f(rows))[1] for f in methods)


def _cells(column: Column) -> Array:
    if column.images is not None:
        return np.asarray(column.images[column.values] / LEVEL)
    if column.texts is not None:
        return np.where(column.gaps, "", column.cells())[:, None]
    return (to_seconds(column.values) if column.kind == "date" else column.values)[:, None]


def _for_features(rows: Array | Table) -> Matrix:
    return rows if isinstance(rows, Table) else sp.csr_matrix(rows)


def _own_outputs(parts: ModelParts, X: Matrix) -> tuple[Array, Array, Array | None]:
    if parts.detector:
        scores = parts.detector.score(X)
        return np.where(parts.detector.flags(scores), -1, 1), scores, None
    places, chances = parts.predictor.outputs(X)
    labels, probabilities = label_array(parts.labels)[places], None
    if chances is not None:
        probabilities = chances[:, parts.order]
    (sign, order), scores = scores_in_order(parts), parts.predictor.scores(X)
    return labels, sign * (scores if order is None else scores[:, order]), probabilities


def _difference(found: Array, wanted: Array) -> tuple[float, float]:
    """The largest, and that over the range of `wanted` or, if it has none, over its size."""
    if not (np.isfinite(found).all() and np.isfinite(wanted).all()):
        return np.inf, np.inf
    largest = float(np.abs(found - wanted).max())
    return largest, largest / float(np.ptp(wanted) or np.abs(wanted).max() or 1)
