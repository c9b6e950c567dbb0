"""From an estimator's kernel parameters to a kernel."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from widemargin.compute.memory import Array
from widemargin.compute.rows import Matrix, Rows, Survey, dense, dense_copy, survey
from widemargin.compute.spread import total
from widemargin.compute.threads import Team
from widemargin.estimators.validation import canonical, checked_survey
from widemargin.kernels.functions import KINDS, Kernel

_BLOCK_ENTRIES = 1 << 18


class KernelChoice(NamedTuple):
    """The kernel that a model was fitted with. Later changes of parameters do not reach it."""

    name: str | Callable[[Any, Any], Any]
    gamma: float
    coef0: float
    degree: int

    @property
    def is_built_in(self) -> bool:
        return isinstance(self.name, str) and self.name in KINDS

    def built_in(self) -> Kernel:
        return Kernel(KINDS[str(self.name)], float(self.gamma), float(self.coef0), int(self.degree))

    def call(self, left: Any, right: Any) -> Array:
        """The user's function on two sets of rows, checked."""
        assert callable(self.name)
        values = self.name(left, right)
        values = dense(values).astype(np.float64, copy=False)
        if values.shape != (wanted := (count_rows(left), count_rows(right))):
            raise ValueError(
                f"The kernel function returned shape {values.shape} for {wanted[0]} rows against "
                f"{wanted[1]}. It must return one value for each pair of rows."
            )
        checked: Array = canonical(values)
        checked_survey(checked, Team(1), "from the kernel function")
        return checked


def count_rows(X: Any) -> int:
    """A kernel function's rows may be anything, such as a list of strings."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take_rows(X: Any, rows: Array) -> Any:
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    return X[rows] if hasattr(X, "shape") else [X[row] for row in rows]


def choose_kernel(model: Any, X: Any, facts: Survey | None, weights: Array) -> KernelChoice:
    """The model's kernel on these rows, with gamma as a number. They may be spread."""
    if callable(model.kernel):
        gamma = 0.0
    elif not isinstance(model.gamma, str):
        gamma = float(model.gamma)
    elif model.gamma == "auto" or model.kernel in ("linear", "precomputed"):
        gamma = 1 / X.shape[1]
    else:
        gamma = _scale_gamma(X, facts, weights)
    return KernelChoice(model.kernel, gamma, float(model.coef0), int(model.degree))


def _scale_gamma(X: Matrix, facts: Survey | None, weights: Array) -> float:
    """1 / (columns x the variance of all entries), with rows counted by weight."""
    width, shares = X.shape[1], weights / total(np.sum, weights)
    mean, mean_square = total(_moments, X, facts, shares) / width
    variance = mean_square - mean * mean
    if variance < 1e-4 * mean_square:  # it has cancelled: values such as timestamps
        variance = total(_squared_deviations, X, shares, mean) / width
    constant = variance <= max(1e-30 * mean_square, 1e-300)
    return 1.0 if constant else float(1 / (width * variance))


def _moments(X: Matrix, facts: Survey | None, shares: Array) -> Array:
    facts = facts or survey(Rows.of(X), Team(1))
    return np.array([(shares * facts.sums).sum(), (shares * facts.squared_norms).sum()])


def _squared_deviations(X: Matrix, shares: Array, mean: float) -> float:
    (height, width), rows, squares = X.shape, Rows.of(X), 0.0
    for part in np.array_split(np.arange(height), 1 + height * width // _BLOCK_ENTRIES):
        values = dense_copy(rows, part, np.float64, np.full(width, mean), Team(1))
        squares += np.einsum("i,ij,ij", shares[part], values, values)
    return squares
