"""From some rows of a table to their features and their kernel. No other row has a say."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from widemargin.features.features import Features
from widemargin.features.learnt.design import KernelDesign, Warped
from widemargin.features.learnt.sources import MOST_TARGETS, Targets
from widemargin.features.unseen import Unseen
from widemargin.native.memory import Array
from widemargin.predictors.links import PowerLink, powered
from widemargin.selection.dependence import Validation
from widemargin.selection.examples import Examples
from widemargin.solvers.kernel_learning.batches import inverse
from widemargin.solvers.kernel_learning.learner import Learner, Schedule
from widemargin.solvers.kernel_learning.objectives import (
    BatchLoss,
    ManyClasses,
    Numbers,
    TwoClasses,
    standardised,
)
from widemargin.tables.parsing.columns import Table

_MOST_POOLED = 100_000  # rows, among which batches are drawn
_CROSSING_FOLDS = 10
_LEAST_GAIN = 0.01  # of the squared error, for which a power is worth its harder explanations
_POWER_BATCHES = 4  # each of twice the usual size


class LearntParts(NamedTuple):
    """The features and the kernel that were learnt from some rows."""

    warped: Warped
    ridge: float
    power: float  # of the target
    is_whole: bool  # or else the clock ended it

    def matrix(self, examples: Examples, rows: Array) -> Array:
        """The features, which are cross-fitted in the rows that they were learnt from."""
        X = self.warped.features.transform(examples.dataset.take(rows).inputs, Unseen())
        return np.asarray(self.warped.crossed.put(X, rows))


def recognises_groups(validation: Validation, features: Features) -> bool:
    """Whether the kernel is to learn each group's own level, as a random effect.

    Where the groups were only detected, new rows may be of known groups too. A kernel that has the
    group's code serves both kinds.
    """
    codes = {each.column for each in features.transforms if each.KIND == "category"}
    return validation.group in codes.intersection(validation.detected)


class KernelLearning:
    """It makes the rows' features at once. The target's first `power` is for those."""

    def __init__(
        self, examples: Examples, rows: Array, power: float, *, are_all_vectors: bool
    ) -> None:
        table, splitter = examples.dataset.take(rows).inputs, examples.splitter.take(rows)
        assert isinstance(table, Table)
        y, weights = examples.y[rows], examples.weights[rows] / examples.weights[rows].mean()
        if examples.are_classes:  # numbered from the commonest
            _, y, counts = np.unique(y, return_inverse=True, return_counts=True)
            y, count = np.argsort(np.argsort(-counts, kind="stable"))[y], len(counts)
            Y = 1.0 * (y[:, None] == np.arange(min(count, MOST_TARGETS) if count > 2 else 1))
        else:
            Y = powered(y, power)[:, None]
        usual = Features.learn(table, replace(examples.recipe(is_linear=False), scaling="standard"))
        validation = examples.validation
        if recognises_groups(validation, usual):
            copies = None if validation.copies is None else validation.copies[rows]
            validation, splitter = replace(validation, group=None), replace(splitter, groups=copies)
        blocks, pool = splitter.blocks(), splitter.shuffled()[:_MOST_POOLED]
        targets = Targets(
            standardised(Y, weights).astype(np.float64),
            weights,
            blocks % _CROSSING_FOLDS,
            are_independent=validation.is_random,
            are_all_vectors=are_all_vectors,
        )
        self._design, self._power = KernelDesign(table, rows, usual, targets, pool), power
        self._y, self._weights, self._are_classes = y[pool], weights[pool], examples.are_classes
        self._blocks = None if splitter.is_random or not np.ptp(blocks) else blocks[pool]
        self._has_groups = self._blocks is not None and validation.group is not None

    def run(
        self, schedule: Schedule, powers: tuple[float, ...], goes_on: Callable[[], bool]
    ) -> LearntParts:
        """`goes_on` is asked after each step. One of any `powers` is chosen a third of the way."""
        design, power = self._design, self._power
        given = design.positions, design.first_lengths, self._objective(power)
        learner = Learner(*given, schedule, self._blocks)
        while not learner.is_done:
            learner.step()
            if len(powers) > 1 and learner.steps == schedule.steps // 3:
                power = self._best_power(learner, powers)
                learner.objective = self._objective(power)
            if not goes_on():
                break
        kernel = learner.result()
        warped = design.warped(kernel, extrapolates=not self._are_classes)
        return LearntParts(warped, kernel.ridge, power, learner.is_done)

    def _objective(self, power: float) -> BatchLoss:
        objective: BatchLoss
        if self._are_classes:
            objective = (ManyClasses if self._y.max() > 1 else TwoClasses)(self._y, self._weights)
        else:
            objective = Numbers(powered(self._y, power)[:, None], self._weights)
        if self._has_groups:  # the likelihood would reward a kernel for recognising them
            objective.blend = 1.0
        return objective

    def _best_power(self, learner: Learner, powers: tuple[float, ...]) -> float:
        """By the leave-one-out error of a few large batches, in the target's own units."""
        size, kernel, y = 2 * learner.schedule.batch, learner.kernel, self._y / self._y.max()
        rows = learner.some_rows(_POWER_BATCHES * size)
        batches, weights = np.array_split(rows, -(-len(rows) // size)), self._weights[rows]
        inverses = [inverse(kernel.matrix(learner.positions[:, b]), kernel.ridge) for b in batches]

        def error(power: float) -> float:
            t, pairs = powered(y, power), zip(inverses, batches, strict=True)
            values = np.concatenate([t[b] - A @ (t[b] - t.mean()) / A.diagonal() for A, b in pairs])
            if power != 1:
                values = PowerLink.to_median(power, y).to_mean(values, y[rows], weights)(values)
            return float(weights @ (values - y[rows]) ** 2) * (1 + _LEAST_GAIN * (power != 1))

        return min(powers, key=error)
