"""LIBSVM text and models do not record their width, so rows and a model may have to be matched."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.native.rows import Matrix


def widened(X: Matrix, width: int) -> Matrix:
    """LIBSVM rows may have one more column, for the features that training never saw."""
    if X.shape[1] == width:
        return X
    X = sp.csr_matrix(X, copy=True)
    X.resize(X.shape[0], width)
    return X


def is_from_libsvm(estimator: Any) -> bool:
    """Such a file does not record the training rows, their width, or C, nu and epsilon."""
    return getattr(estimator, "_first_index", None) is not None


def wide_enough(estimator: Any, *given: Any) -> Any:
    """A model from a LIBSVM file takes rows of any width, so it grows to the widest of these."""
    if not is_from_libsvm(estimator) or estimator.kernel == "precomputed":
        return estimator
    width = max((np.shape(rows)[1] for rows in given if np.ndim(rows) == 2), default=0)
    return estimator._widened(width) if width > estimator.n_features_in_ else estimator


def matched(estimator: Any, X: Matrix) -> tuple[Any, Matrix]:
    """The two at one width: LIBSVM rows may have a feature that was zero throughout training."""
    width = estimator.n_features_in_
    if X.shape[1] <= width:
        return estimator, X
    if not hasattr(estimator, "support_vectors_"):
        return estimator, X[:, :width]
    if estimator.kernel == "precomputed" and not is_from_libsvm(estimator):
        raise ValueError(f"A precomputed kernel needs exactly {width} columns.")
    return estimator._widened(width + 1), X
