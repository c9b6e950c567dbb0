"""From some rows of a table to their features and their kernel. No other row has a say."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from widemargin.evaluation.splitters import Splitter
from widemargin.features.features import Features
from widemargin.features.learnt.design import KernelDesign, Warped
from widemargin.features.learnt.sources import Targets
from widemargin.features.unseen import Unseen
from widemargin.native.memory import Array
from widemargin.selection.examples import Examples
from widemargin.selection.learnt.powers import best_power, first_power, powered
from widemargin.solvers.kernel_learning.learner import Learner, Schedule
from widemargin.solvers.kernel_learning.objectives import (
    ManyClasses,
    Numbers,
    Objective,
    TwoClasses,
    standardised,
)
from widemargin.tables.parsing.columns import Table

_MOST_TAUGHT = 100_000  # rows, among which batches are drawn
_CROSSING_FOLDS = 10


class Lesson(NamedTuple):
    """What some rows have taught."""

    warped: Warped
    ridge: float
    power: float  # of the target

    def matrix(self, table: Table) -> Array:
        """The features, which are cross-fitted in the rows that taught."""
        X = self.warped.features.transform(table, Unseen())
        return np.asarray(self.warped.crossed.put(X, table.places.numbers))


def are_independent(splitter: Splitter) -> bool:
    """Whether to leave one row out tells how a model will do on new rows."""
    return splitter.groups is None and splitter.times is None


class Teacher:
    def __init__(
        self, examples: Examples, rows: Array, splitter: Splitter, *, are_all_vectors: bool
    ) -> None:
        """`splitter` is of these rows."""
        table, y, weights = examples.dataset.take(rows).inputs, examples.y[rows], examples.weights[rows]
        assert isinstance(table, Table)
        self.table, weights, blocks = table, weights / weights.mean(), splitter.blocks()
        if examples.are_classes:  # numbered from the commonest
            _, y, counts = np.unique(y, return_inverse=True, return_counts=True)
            y = np.argsort(np.argsort(-counts, kind="stable"))[y]
            Y = 1.0 * (y[:, None] == np.arange(min(len(counts), 8) if len(counts) > 2 else 1))
        else:
            Y = powered(y, first_power(y))[:, None]
        is_loose = are_independent(splitter)
        folds = blocks % _CROSSING_FOLDS
        targets = Targets(standardised(Y, weights), weights, folds, is_loose, are_all_vectors)
        pool = splitter.shuffled()[:_MOST_TAUGHT]
        pool = pool[weights[pool] > 0]
        recipe = replace(examples.recipe(is_linear=False), scaling="standard")
        self._design = KernelDesign(table, Features.learn(table, recipe), targets, pool)
        self._y, self._weights, self._are_classes = y[pool], weights[pool], examples.are_classes
        self._blocks = None if is_loose or not np.ptp(blocks) else blocks[pool]

    @property
    def width(self) -> int:
        return len(self._design.positions)

    def _objective(self, power: float) -> Objective:
        if not self._are_classes:
            return Numbers(powered(self._y, power)[:, None], self._weights)
        return (ManyClasses if self._y.max() > 1 else TwoClasses)(self._y, self._weights)

    def lesson(self, schedule: Schedule, power: float | None, goes_on: Callable[[], bool]) -> Lesson:
        """`goes_on` is asked after each step. Without a `power`, one is chosen along the way."""
        design, chosen = self._design, first_power(self._y) if power is None else power
        given = design.positions, design.first_lengths, self._objective(chosen)
        learner = Learner(*given, schedule, self._blocks)
        while not learner.is_done:
            learner.step()
            if power is None and learner.steps == schedule.steps // 3:
                chosen = best_power(learner, self._y, self._weights)
                learner.objective = self._objective(chosen)
            if not goes_on():
                break
        kernel = learner.result()
        return Lesson(design.warped(kernel), kernel.ridge, chosen)
