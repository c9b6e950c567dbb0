"""Adam's steps on the kernel's parameters, each from one batch, so that rows add no cost.

A batch's loss blends two. With A = (K + noise)^-1 and alpha = A targets, one is minus the log
marginal likelihood, (targets' alpha - log det A) / 2. The other is the objective's own loss for
each row as predicted without its block. With D the part of A within blocks, those predictions have
the means targets - D^-1 alpha and the variances diag(D^-1) - noise.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from widemargin.native.memory import Array
from widemargin.solvers.kernel_learning.batches import distance_slopes, inverse
from widemargin.solvers.kernel_learning.bins import BINS
from widemargin.solvers.kernel_learning.objectives import BatchLoss, TwoClasses
from widemargin.solvers.kernel_learning.parameters import POWERS, TERMS, Parameters, WarpedKernel

_POOL = 20_000  # rows among which a neighbourhood is found
_BROAD_STEPS = 10  # before the kernel can tell what is near
_ROUGH_BATCH = 256
_AVERAGED = 0.25  # the share of the steps, at the end, whose parameters are averaged
_ROWS_TO_PRUNE_BY = _ROWS_AT_ONCE = 2000
_FOCUSING_STEPS = 10, 20, 40, 70  # whose batches predict every row, to find the hard ones
_MOST_FOCUSED = 0.4  # the share of the rows that are then kept


class Schedule(NamedTuple):
    steps: int
    batch: int  # rows
    rate: float
    rough_steps: int = 0  # at the start, whose batches are small

    def size(self, step: int) -> int:
        """Of the batch of this step, counted from 1."""
        return _ROUGH_BATCH if step <= self.rough_steps else self.batch

    def cost(self, rows: int, width: int) -> float:
        """Rough nanoseconds on one core."""
        sizes = (min(rows, self.size(step + 1)) for step in range(self.steps))
        return sum(600_000 + size**2 * (12 + 0.04 * size + 0.5 * width) for size in sizes)


class Learner:
    """Call `step` until `is_done`, or until time is up. Then `result` is the kernel."""

    def __init__(
        self,
        positions: Array,
        first_lengths: Array,
        objective: BatchLoss,
        schedule: Schedule,
        blocks: Array | None = None,
    ) -> None:
        """Rows of one block, such as a patient's or a month's, never predict each other."""
        self.positions, self.objective, self.schedule = positions, objective, schedule
        self._blocks, self._random, self.steps = blocks, np.random.default_rng(0), 0
        self._parameters = Parameters(first_lengths, len(positions))
        self._theta, self._mean, self._square = np.zeros((3, len(self._parameters.speed)))
        self._late: list[Array] = []
        self._chances = objective.chances(schedule.batch)

    @property
    def kernel(self) -> WarpedKernel:
        return self._parameters.kernel(self._theta)

    @property
    def is_done(self) -> bool:
        return self.steps >= self.schedule.steps

    def result(self) -> WarpedKernel:
        kernel = self._parameters.kernel(np.mean(self._late or [self._theta], axis=0))
        kernel = replace(kernel, ridge=self.objective.final_ridge(kernel.ridge))
        positions = self.positions[:, self.some_rows(_ROWS_TO_PRUNE_BY)]
        return kernel.pruned(positions, self.objective.negligible(kernel.ridge))

    def some_rows(self, count: int) -> Array:
        return self._random.choice(len(self._chances), min(count, len(self._chances)), False)

    def step(self) -> None:
        self.steps += 1
        kernel, theta, done = self.kernel, self._theta, self.steps / self.schedule.steps
        rows = self._batch(kernel)
        share = len(rows) / self._chances.sum()
        gradient = self._gradient(kernel, rows) + share * self._parameters.precision * theta
        self._mean = 0.8 * self._mean + 0.2 * gradient
        self._square = 0.95 * self._square + 0.05 * gradient**2
        mean, square = self._mean / (1 - 0.8**self.steps), self._square / (1 - 0.95**self.steps)
        rate = self.schedule.rate * min(1, 2.2 - 2 * done)
        self._theta = theta - rate * self._parameters.speed * mean / (np.sqrt(square) + 1e-2)
        if done > 1 - _AVERAGED:
            self._late.append(self._theta)
        if self.steps in _FOCUSING_STEPS:
            self._focus(kernel, rows)

    def _focus(self, kernel: WarpedKernel, rows: Array) -> None:
        """Not with blocks, since a row's own block would give its class away."""
        chances, objective = self._chances, self.objective
        fills_a_batch = _MOST_FOCUSED * len(chances) >= self.schedule.batch
        if isinstance(objective, TwoClasses) and self._blocks is None and fills_a_batch:
            means = self._means(kernel, rows)
            if objective.finds_hard_rows(means):
                self._chances = objective.focused(min(chances.mean(), _MOST_FOCUSED), means)

    def _means(self, kernel: WarpedKernel, rows: Array) -> Array:
        """Of every row, as this batch predicts them. Its own rows are each left out."""
        own, targets = self.positions.take(rows, axis=1), self.objective.targets[rows, 0]
        A = inverse(kernel.matrix(own), self.objective.noise(rows, kernel.ridge))
        alpha, means = A @ targets, np.empty(len(self._chances))
        for first in range(0, len(means), _ROWS_AT_ONCE):
            some = slice(first, first + _ROWS_AT_ONCE)
            K = kernel.matrix(np.hstack([own, self.positions[:, some]]), height=len(rows))
            means[some] = alpha @ K[:, len(rows) :]
        means[rows] = targets - alpha / A.diagonal()
        return means

    def _batch(self, kernel: WarpedKernel) -> Array:
        """Random rows show the broad shape. Every other batch is a neighbourhood, for detail."""
        size, is_near = self.schedule.size(self.steps), self.steps % 2 and self.steps > _BROAD_STEPS
        rows = self.some_rows(int((_POOL if is_near else 2 * size) / self._chances.mean()))
        rows = rows[self._random.random(len(rows)) < self._chances[rows]]
        if is_near and len(rows) > size:
            likeness = kernel.matrix(self.positions.take(rows, axis=1), height=1)[0]
            rows = rows[np.argpartition(-likeness, size)]
        return rows[:size]

    def _gradient(self, kernel: WarpedKernel, rows: Array) -> Array:
        positions, size, numbers = self.positions.take(rows, axis=1), len(rows), kernel.numbers
        Z = kernel.warped(positions)
        terms = kernel.terms(Z, size)
        G = self._slopes_in_matrix(terms.sum(axis=0)[:, :size] + 1, rows, kernel.ridge)
        terms[:, :, :size] *= G
        terms[:, :, size:] = 0
        by_row = -np.array(
            [distance_slopes(Z[t], numbers, TERMS[t].kind.inner, terms[t]) for t in range(len(Z))]
        )
        # A warped value rises with a bin's length by the share of that bin that lies below it.
        below = np.clip(positions[:numbers, :, None] - np.arange(BINS, dtype=np.float32), 0, 1)
        by_length = (by_row[:, :numbers].transpose(1, 0, 2) @ below).transpose(1, 0, 2)
        by_distance = by_row[:, numbers:].sum(axis=2) * kernel.distances**POWERS / 2
        by_ridge = (G.diagonal() / self.objective.weights[rows]).sum() / 2
        return self._parameters.gradient(
            self._theta,
            by_length * kernel.lengths,
            by_distance,
            terms.sum(axis=(1, 2)) / 2,
            by_ridge * self.objective.learns_ridge,
        )

    def _slopes_in_matrix(self, K: Array, rows: Array, ridge: float) -> Array:
        """Twice the gradient of the batch's loss in K."""
        objective, blend = self.objective, self.objective.blend
        targets, noise = objective.targets[rows], objective.noise(rows, ridge)
        A, weights = inverse(K, noise), blend * objective.weights[rows]
        alpha, d = A @ targets, A.diagonal()[:, None]
        means, variances = targets - alpha / d, np.maximum(1 / d[:, 0] - noise, 1e-3)
        objective.update(rows, means, variances)
        if self._blocks is None:  # then D is diagonal, which spares several products
            by_mean, by_variance = objective.slopes(rows, means, variances)
            u = weights[:, None] * by_mean / d
            inner = (weights * by_variance / d[:, 0] - (u * alpha).sum(axis=1)) / d[:, 0]
            G = (A * (2 * inner).astype(np.float32)) @ A
        else:
            is_within = self._blocks[rows, None] == self._blocks[rows]
            spread = inverse(A * is_within, 0.0)
            errors, variances = spread @ alpha, np.maximum(spread.diagonal() - noise, 1e-3)
            by_mean, by_variance = objective.slopes(rows, targets - errors, variances)
            u = spread @ (weights[:, None] * by_mean).astype(np.float32)
            inner = (spread * (2 * weights * by_variance).astype(np.float32)) @ spread
            G = A @ (inner - (u @ errors.T + errors @ u.T) * is_within) @ A
        pull = A @ u.astype(np.float32) - (1 - blend) / (2 * alpha.shape[1]) * alpha
        G += np.hstack([pull, alpha]) @ np.hstack([alpha, pull]).T
        G += (1 - blend) * A
        return np.asarray(G)
