"""Standard errors that rest on the residuals, and not on the model's own idea of the noise."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np
import scipy.sparse as sp

from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix
from widemargin.selection.flags import check_choice

Errors = Literal["classical", "robust", "clustered", "newey-west"]

_BLOCK_ENTRIES = 1 << 22
_LEAST_SUPPORT = 1.5  # blocks; one block's residuals sum to zero, whatever its noise
_ENOUGH_GROUPS = 30


@dataclass(frozen=True)
class Sampling:
    """How the rows were drawn, which decides the kind of standard error."""

    errors: Errors
    weights: Array  # of each row in the fit; their total is the number of observations
    copies: Array  # the observations that each row stands for
    blocks: Array | None = None  # from 0: each row's group, or the rank of its time
    column: str = ""  # that gave the blocks, as a message names it

    def __post_init__(self) -> None:
        check_choice("errors", self.errors, get_args(Errors))
        if self.blocks is not None and self.count < 2:
            raise ValueError(f"These errors need at least two different values of {self.column}.")

    @property
    def rows(self) -> float:
        return float(self.copies.sum())

    @property
    def count(self) -> int:
        """Of the blocks that have any weight."""
        assert self.blocks is not None
        return int(np.count_nonzero(np.bincount(self.blocks, self.weights)))

    @property
    def unit(self) -> str:
        return {"clustered": "group", "newey-west": "time"}.get(self.errors, "row")

    @property
    def lags(self) -> int:
        """Newey and West's (1994) rule of thumb."""
        return int(4 * (self.count / 100) ** (2 / 9)) if self.errors == "newey-west" else 0

    def confines(self, X: Matrix) -> Array:
        """Which columns lie within one block. The fit makes their scores sum to zero there."""
        if self.blocks is None:
            return np.zeros(X.shape[1], bool)
        members = sp.csr_array((self.weights, (self.blocks, np.arange(len(self.blocks)))))
        return np.ravel((members @ (X != 0) != 0).sum(axis=0) == 1)

    def freedom(self, residual: float, *, is_logistic: bool) -> float | None:
        """Of Student's distribution for the tests, or None for the normal."""
        if self.errors == "clustered":
            return self.count - 1
        if self.errors == "newey-west":
            return min(residual, self.count - 1)
        return None if is_logistic else residual

    def note(self, *, is_logistic: bool) -> str:
        if self.errors == "classical":
            same = ", with equal noise" * (not is_logistic)
            return f"Standard errors are classical: they take the rows to be independent{same}."
        if self.errors == "robust":
            kind = "(HC0)" if is_logistic else "to unequal noise (HC3)"
            return f"Standard errors are robust {kind}, and take the rows to be independent."
        if self.errors == "newey-west":
            return (
                f"Standard errors are Newey-West's: rows may be correlated up to {self.lags} steps "
                f"apart, among the {self.count:,} values of {self.column}."
            )
        few = " With so few, they tend to be too small." * (self.count < _ENOUGH_GROUPS)
        return f"Standard errors are clustered by {self.column}, in {self.count:,} groups.{few}"


class ScoreSpread(NamedTuple):
    covariance: Array  # of the total score, for each pair of a basis vector and an output
    # For each coefficient of [X, 1], the number of equal rows or blocks that would give its
    # estimate. It is 0 where the residuals cannot show the error.
    support: Array


def score_spread(
    design: StoredDesign, vectors: Array, pulls: Array, sampling: Sampling, *, is_linear: bool
) -> ScoreSpread:
    """`pulls` are the rows' weighted residuals, and `vectors` an orthonormal basis."""
    given, size = design.to_given(vectors), vectors.shape[1] * pulls.shape[1]
    blocks, count = sampling.blocks, 0 if sampling.blocks is None else sampling.blocks.max() + 1
    covariance, sums = np.zeros((size, size)), np.zeros((count, size))
    shares, squares = np.zeros((count, len(given))), np.zeros(len(given))
    is_blind, lengths = np.zeros(len(given), bool), np.linalg.norm(given, axis=1)
    directions = given.T / np.where(lengths > 0, lengths, 1)
    used = np.flatnonzero(sampling.weights)
    for rows in np.array_split(used, min(len(used), 1 + len(used) * size // _BLOCK_ENTRIES)):
        Z, weights = design.take_rows(rows).times(vectors), sampling.weights[rows, None]
        scores = (Z[:, :, None] * pulls[rows, None, :]).reshape(len(rows), size)
        own = weights * np.square(Z @ directions)  # each row's share of each classical variance
        if blocks is not None:
            places = blocks[rows], np.arange(len(rows))
            members = sp.csr_array((np.ones(len(rows)), places), (count, len(rows)))
            sums += members @ scores
            shares += members @ own
            continue
        copies = sampling.copies[rows, None]
        if is_linear:  # HC3, which uses the residual that a row would have if it were left out
            free = 1 - weights / copies * np.square(Z).sum(axis=1, keepdims=True)
            is_fitted = free[:, 0] < 1e-9
            scores /= np.where(is_fitted[:, None], np.inf, free)
            is_blind |= (own[is_fitted] > 1e-12).any(axis=0)
        covariance += scores.T @ (scores / copies)
        squares += (np.square(own) / copies).sum(axis=0)
    if blocks is None:
        return ScoreSpread(covariance, ~is_blind / np.maximum(squares, 1e-300))
    support = 1 / np.maximum(np.square(shares).sum(axis=0), 1e-300)
    return ScoreSpread(_of_blocks(sums, sampling), support * (support >= _LEAST_SUPPORT))


def _of_blocks(sums: Array, sampling: Sampling) -> Array:
    """With the corrections for small samples that Stata and statsmodels make."""
    covariance, rows, lags = sums.T @ sums, sampling.rows, sampling.lags
    for lag in range(1, lags + 1):
        products = sums[lag:].T @ sums[:-lag]
        covariance += (1 - lag / (lags + 1)) * (products + products.T)
    more = (rows - 1) * sampling.count / (sampling.count - 1) if not lags else rows
    return np.asarray(covariance * more / (rows - sums.shape[1]))
