"""Finds a given number of vectors, with their coefficients, for one model."""

import functools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from widemargin.base.progress import Meter
from widemargin.base.validation import canonical
from widemargin.estimators.compression.coordinates import Coordinates
from widemargin.estimators.compression.greedy import pick
from widemargin.estimators.compression.moving import move
from widemargin.estimators.compression.objective import Objective, System
from widemargin.estimators.compression.points import NormedRows, kernel_values, smooth_term
from widemargin.estimators.compression.rows import RowSplit
from widemargin.native.matrices import mixed, stacked
from widemargin.native.memory import Array
from widemargin.native.once import cached_property
from widemargin.native.rows import Matrix, dense, is_sparse
from widemargin.native.threads import Team
from widemargin.predictors.functions import KernelExpansion
from widemargin.predictors.predictor import Predictor

MOST_VECTORS = 4000  # the normal equations grow as its square
_USUAL_CANDIDATES, _FEWEST_REUSED = 1200, 40
_PRICE = 0.25  # in rows: the kernel norm weighs as much as a prior would, and fades as rows grow
_MOST_MOVED = 1 << 21  # coordinates, of which L-BFGS keeps some thirty copies
_MOST_STEPS, _FEWEST_STEPS = 100, 4
# Work is counted in multiplications and not on the clock, so that a result can be repeated.
_WORK, _PER_KERNEL_VALUE, _PER_COORDINATE, _SPARSE_PRICE = 5e11, 250, 3000, 15


class ReducedModel(NamedTuple):
    """f[o](x) = sum over j of coefficients[o, j] k(vectors[j], x) + intercepts[o]."""

    vectors: Matrix
    coefficients: Array
    intercepts: Array

    def like(self, original: Predictor) -> Predictor:
        assert original.kernel is not None
        weigh = functools.partial(sp.csr_array, self.coefficients)
        function = KernelExpansion(original.kernel, canonical(self.vectors), weigh, original.width)
        return replace(original, function=function, intercepts=self.intercepts)


def _unchanged(model: Predictor) -> ReducedModel:
    return ReducedModel(model.vectors.copy(), dense(model.weights), model.intercepts + 0)


class LinearReduction:
    """Each function of a linear kernel is one vector. Fewer are their principal components."""

    def __init__(self, model: Predictor, split: RowSplit) -> None:
        self._model, self._split = model, split
        self.exact_count = min(len(model.intercepts), model.vectors.shape[0])

    def exact(self) -> ReducedModel:
        model = self._model
        if self.exact_count < len(model.intercepts):
            return _unchanged(model)
        return ReducedModel(
            model.function.linear_weights.copy(), np.eye(self.exact_count), model.intercepts + 0
        )

    def reduce(self, count: int, effort: float, meter: Meter) -> ReducedModel:
        model, (counted, given, filling, *_) = self._model, self._split
        rows = stacked(model.vectors[counted], given, filling)
        scores = model.values(rows) - model.intercepts
        mean, weights = scores.mean(axis=0), model.function.linear_weights
        axes = np.linalg.svd(scores - mean, full_matrices=False)[2][:count]
        vectors = mixed(axes, weights)
        meter.advance(1.0)
        return ReducedModel(
            vectors, axes.T.copy(), model.intercepts + mean - axes.T @ (axes @ mean)
        )


class Reduction:
    """Picks vectors among the rows, moves them if the kernel is smooth, and finds their weights."""

    def __init__(self, model: Predictor, split: RowSplit, team: Team, *, shifts: bool) -> None:
        assert model.kernel is not None
        self._model, self._kernel = model, model.kernel
        vectors = model.vectors
        self.exact_count: int = vectors.shape[0]
        self._moved: dict[int, NormedRows] = {}  # by their number
        self._coordinates = Coordinates(vectors, self._kernel)
        rows = stacked(vectors, split.given, split.filling)
        self._rows = self._coordinates.enter(rows)
        targets = model.values(rows) - model.intercepts
        loads, shares = np.zeros_like(targets), np.ones(len(targets))
        loads[: self.exact_count] = dense(model.weights).T
        shares[: self.exact_count] = split.counted
        # Candidates are drawn in this order: support vectors first.
        order = np.random.default_rng(0).permutation(np.flatnonzero(shares))
        self._sample = self._rows.take(order[:500])
        self._order = order[np.argsort(order >= self.exact_count, kind="stable")]
        real_rows = int(split.counted.sum()) + split.given.shape[0]
        self._usual_pool, price = min(real_rows, _USUAL_CANDIDATES), self._price(real_rows)
        self._objective = Objective(
            self._kernel, self._rows, targets, loads, shares / shares.sum(), price, shifts, team
        )

    def _price(self, real_rows: int) -> float:
        """Of the kernel norm, scaled by the rows' variance in the kernel's own space."""
        kernel = self._kernel
        if not kernel.has_norm:
            return 0.0  # an indefinite kernel has no norm
        K = kernel_values(kernel, self._sample, self._sample)
        return _PRICE * max(float(K.diagonal().mean() - K.mean()), 0.0) / real_rows

    def exact(self) -> ReducedModel:
        return _unchanged(self._model)

    def reduce(self, count: int, effort: float, meter: Meter) -> ReducedModel:
        """At most `count` vectors. `effort` is the share of the usual work to spend on moving."""
        movable = self._movable(count)
        steps = self._steps(movable, effort) if smooth_term(self._kernel) else 0
        # In a search each size builds on the last below it, so that more vectors do better.
        below = max((size for size in self._moved if _FEWEST_REUSED <= size <= movable), default=0)
        vectors = self._picked(movable if steps >= _FEWEST_STEPS else count, self._moved.get(below))
        if steps >= _FEWEST_STEPS:
            start = dense(vectors.values)
            vectors = NormedRows.of(
                move(self._objective, start, self._stride, steps, meter.advance)
            )
            self._moved[len(start)] = vectors
            if len(start) == movable < count:
                vectors = self._picked(count, vectors)
        B, shift, _ = self._objective.solve(self._objective.system(vectors))
        found = self._coordinates.leave(vectors.values)
        return ReducedModel(found, np.ascontiguousarray(B.T), self._model.intercepts + shift)

    def _picked(self, count: int, given: NormedRows | None) -> NormedRows:
        """The given vectors, and the best rows to add to them."""
        kept = 0 if given is None else len(given.norms)
        pool = max(3 * (count - kept) // 2, self._usual_pool)
        is_usual = given is None and pool == self._usual_pool
        candidates, system = self._usual if is_usual else self._candidates(pool, given)
        return candidates.take(pick(system, count, kept))

    def _candidates(self, count: int, given: NormedRows | None) -> tuple[NormedRows, System]:
        candidates = NormedRows.of(self._rows.values[self._order[:count]])
        candidates = candidates if given is None else given.joined(candidates)
        return candidates, self._objective.system(candidates)

    @cached_property
    def _usual(self) -> tuple[NormedRows, System]:
        return self._candidates(self._usual_pool, None)

    def _movable(self, count: int) -> int:
        """How many vectors to move. The others stay rows, and so stay sparse.

        A moved vector fills every column, so on wide text a few hundred would outweigh the
        original. They may take half of the entries that dropping vectors has saved.
        """
        vectors, entries = self._model.vectors, _MOST_MOVED
        if is_sparse(vectors):
            entries = min(entries, vectors.nnz * (1 - count / self.exact_count) / 2)
        return min(count, max(int(entries // self._rows.values.shape[1]), 1))

    def _steps(self, count: int, effort: float) -> int:
        values, outputs = self._rows.values, self._objective.targets.shape[1]
        height, width = values.shape
        per_row = _SPARSE_PRICE * values.nnz / height if is_sparse(values) else width
        per_value = 2 * per_row + count / 2 + 3 * outputs + _PER_KERNEL_VALUE
        cost = count * ((height + count) * per_value + _PER_COORDINATE * width)
        return int(effort * min(_MOST_STEPS, _WORK / cost))

    @cached_property
    def _stride(self) -> float:
        """A length over which both the rows and the kernel change a little."""
        values, norms = self._sample
        spread = math.sqrt(max(norms.mean() - np.square(values.mean(axis=0)).sum(), 0.0)) or 1.0
        gamma = self._kernel.terms[0].gamma
        return 0.3 * (gamma**-0.5 if self._kernel.is_local and gamma * spread**2 > 1 else spread)
