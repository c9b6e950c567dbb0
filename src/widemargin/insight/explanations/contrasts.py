"""The one function that explains a row: a weighted sum of the model's own."""

from dataclasses import replace

import numpy as np

from widemargin.base.validation import canonical
from widemargin.insight.shapley.game import Function, Inverse
from widemargin.kernels.kernel import Kernel
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, dense
from widemargin.predictors.heads import ClassHead, Contrast, ValueHead
from widemargin.predictors.predictor import Predictor
from widemargin.predictors.supplied import framed_like, take_rows


def function_of(predictor: Predictor, contrast: Contrast) -> Function:
    """A linear one has its weights as its only vector."""
    if predictor.linear_weights is None:
        return expansion_of(predictor, contrast)[0]
    weights = _combined(predictor.linear_weights, contrast)[None]
    return Function(Kernel.of("linear"), weights, np.ones(1), _intercept(predictor, contrast))


def inverse_of(predictor: Predictor) -> Inverse | None:
    """The way from a regressor's function to its prediction, if it has a transform or a floor."""
    if not (isinstance(head := predictor.head, ValueHead) and head.link):
        return None
    return lambda values: head.predict(values.reshape(-1, 1)).reshape(values.shape)


def expansion_of(predictor: Predictor, contrast: Contrast) -> tuple[Function, Array]:
    """With only the vectors that it uses, and their places among the model's."""
    assert predictor.kernel is not None
    weights, vectors = _combined(predictor.weights, contrast), predictor.vectors
    used = np.flatnonzero(weights)
    if predictor.kernel.function:
        vectors = take_rows(vectors, used)
    elif len(used) < len(weights):
        vectors = canonical(vectors[used])
    intercept = _intercept(predictor, contrast)
    return Function(predictor.kernel, vectors, weights[used], intercept), used


def _combined(matrix: Matrix, contrast: Contrast) -> Array:
    rows = matrix if matrix.shape[0] == 1 else matrix[list(contrast.places)]  # slow if sparse
    return np.asarray(np.array(contrast.factors) @ dense(rows))


def _intercept(predictor: Predictor, contrast: Contrast) -> float:
    # A model without an intercept has one zero for all its functions.
    intercepts = np.resize(predictor.intercepts, max(contrast.places) + 1)
    return float(intercepts[list(contrast.places)] @ contrast.factors)


def leading_classes(predictor: Predictor, X: Matrix) -> Array:
    """For each row, the places of the class that is predicted and of the one that comes next."""
    head = predictor.head
    assert isinstance(head, ClassHead)

    def leaders(values: Array) -> Array:
        winners, standing = head.predict(values), head.standing(values)
        standing[np.arange(len(winners)), winners] = -np.inf
        return np.column_stack([winners, standing.argmax(axis=1)])

    return predictor.values(framed_like(predictor.vectors, X), leaders)


def own_term(function: Function, row: Matrix, weight: float) -> Function:
    """The part of a function that one of its vectors gives."""
    return replace(function, vectors=row, weights=np.array([weight]), intercept=0.0)
