"""A kernel function that the user supplies, and the rows that it takes."""

from typing import Any

import numpy as np

from widemargin.base.validation import canonical, checked_statistics
from widemargin.kernels.kernel import Kernel
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, dense
from widemargin.native.threads import Team


def call_kernel(kernel: Kernel, left: Any, right: Any) -> Array:
    """The user's function on two sets of rows, checked."""
    assert kernel.function is not None
    values = dense(kernel.function(left, right)).astype(np.float64, copy=False)
    if values.shape != (wanted := (count_rows(left), count_rows(right))):
        raise ValueError(
            f"The kernel function returned shape {values.shape} for {wanted[0]} rows against "
            f"{wanted[1]}. It must return one value for each pair of rows."
        )
    checked: Array = canonical(values)
    checked_statistics(checked, Team(1), "from the kernel function")
    return checked


def count_rows(X: Any) -> int:
    """A kernel function's rows may be anything, such as a list of strings."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take_rows(X: Any, rows: Array) -> Any:
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    return X[rows] if hasattr(X, "shape") else [X[row] for row in rows]


def framed_like(vectors: Any, X: Matrix) -> Any:
    """A kernel function that was fitted to a frame may pick its columns by name."""
    if not hasattr(vectors, "columns"):
        return X
    return type(vectors)(dict(zip(vectors.columns, dense(X).T, strict=True)))
