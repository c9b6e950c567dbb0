"""Fits each pair's sigmoid to decision values of rows that the machine was not trained on."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from widemargin.backends.gram import Gram
from widemargin.base.messages import Message
from widemargin.base.warning import warn
from widemargin.estimators.svm.formulations import signed_box
from widemargin.estimators.svm.results import Machine, Subproblem
from widemargin.evaluation.repeats import (
    are_by_chance,
    equal_kernel_rows,
    equal_rows,
    observations,
)
from widemargin.evaluation.sigmoids import fit_sigmoid
from widemargin.evaluation.sketches import ScoreSketch, sigmoid_of
from widemargin.evaluation.splitters import FOLDS
from widemargin.native.duplicates import Merged
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix
from widemargin.solvers.dual.path import fold_values
from widemargin.solvers.dual.problem import DualProblem

_LOOSER = 10  # errors of this many tol are far below what a sigmoid can tell
_LARGEST_COUNT = 1e9
_MOST_LATE = 100  # pairs that get a sigmoid of their own after the deadline


def _copies(merged: Merged, labels: Array, weights: Array) -> Array:
    """How many times each distinct row was given.

    Whole weights that start from 1 are counts, unless they only restate the class. Any others
    say how much a row matters, and to split it among the folds would leak it into all of them.
    """
    used = merged.distinct >= 0
    labels, weights = labels[used], weights[used]
    typical = np.zeros(labels.max() + 1)
    typical[labels] = weights
    whole = weights.min() == 1 and weights.max() < _LARGEST_COUNT and not (weights % 1).any()
    counts = whole and (weights != typical[labels]).any()
    return np.bincount(merged.distinct[used], weights if counts else None).astype(np.int64)


def _deal(copies: Array) -> Array:
    """The share of each row that each fold holds out, when copies are dealt round like cards."""
    ends, fold = np.cumsum(copies), np.arange(FOLDS)[:, None]
    dealt: Array = (ends - 1 - fold) // FOLDS - (ends - copies - 1 - fold) // FOLDS
    return dealt / copies


def _folds(
    X: Matrix | None, gram: Gram, merged: Merged, labels: Array, weights: Array
) -> tuple[Array, Array]:
    """The observations in each class, and the share of each distinct row that each fold holds out.

    X is None for a kernel that the user supplies, whose equal rows have not been merged.
    """
    copies, codes = _copies(merged, labels, weights), labels[merged.first]
    if X is None or copies.max() > 1:
        groups = equal_kernel_rows(gram) if X is None else equal_rows(X[merged.first])
        firsts, sets = observations(groups, codes)
        rows, counts = merged.first[firsts], np.bincount(sets, copies)
        if counts.max() > 1 and not are_by_chance(X, rows, groups[firsts], counts):
            return np.bincount(codes[firsts]), _deal(np.ones(len(firsts), np.int64))[:, sets]
    return np.bincount(codes, copies), _deal(copies)


class Calibrator:
    """Cross-validates each pair as soon as it is solved, starting from its solution.

    The folds need no random numbers: the distinct rows are in order of class, then of hash.
    """

    def __init__(
        self,
        X: Matrix | None,
        gram: Gram,
        merged: Merged,
        labels: Array,
        weights: Array,
        others: Sequence[ScoreSketch] = (),
    ) -> None:
        """`others` has two sketches for each pair, of rows that have no part in the fit."""
        self._counts, self._held = _folds(X, gram, merged, labels, weights)
        self._distinct, self._labels = merged.distinct, labels
        self._sigmoids: dict[tuple[int, int], tuple[float, float]] = {}
        self._out_of_time, self._late = False, 0
        pairs = itertools.combinations(range(len(self._counts)), 2)
        self._others = {pair: others[2 * k : 2 * k + 2] for k, pair in enumerate(pairs) if others}

    @property
    def has_given_up(self) -> bool:
        """Whether the pairs that are left must share one sigmoid, for want of time."""
        return self._late >= _MOST_LATE

    def calibrate(self, task: Subproblem, machine: Machine) -> None:
        self._late += task.settings.limits.reached(1) == "time_limit"
        a, b = self._labels[task.rows[[0, -1]]].tolist()
        counts = self._counts[a], self._counts[b]
        found = None
        if min(counts) >= FOLDS:
            found = self._held_out(
                task, machine, self._held.take(self._distinct[task.rows], axis=1)
            )
        rows, values, weights = found or _in_sample(task, machine)
        first, others = task.targets[rows] > 0, self._others.get((a, b), ())
        self._sigmoids[a, b] = sigmoid_of(
            [ScoreSketch(values[first], weights[first], counts[0]), *others[:1]],
            [ScoreSketch(values[~first], weights[~first], counts[1]), *others[1:]],
        )

    def _held_out(
        self, task: Subproblem, machine: Machine, held: Array
    ) -> tuple[Array, Array, Array] | None:
        # A nu-SVC is the C-SVC with the same bounds, so this one problem serves both.
        problem = DualProblem(task.targets, *signed_box(task.targets, machine.caps))
        settings = replace(task.settings, tol=_LOOSER * task.settings.tol)
        values = fold_values(problem, 1 - held, task.grams, settings, machine.beta)
        if values is None:
            self._out_of_time = True
            return None
        folds, rows = np.nonzero(held)
        return rows, values[folds, rows], task.weights[rows] * held[folds, rows]

    def finish(self, classes: Array) -> Array:
        """Each pair's slope and offset. Warns of those that had to do without held-out rows."""
        is_late = self._out_of_time or self.has_given_up
        warn_of_rough_sigmoids(classes[self._counts < FOLDS], out_of_time=is_late)
        shared = float(np.median([slope for slope, _ in self._sigmoids.values()])), 0.0
        pairs = itertools.combinations(range(len(classes)), 2)
        return np.array([self._sigmoids.get(pair, shared) for pair in pairs])


def warn_of_rough_sigmoids(tiny_classes: Array, *, out_of_time: bool) -> None:
    rough = "come from the training rows' own scores, and may be overconfident."
    if len(tiny := tiny_classes.tolist()):
        names = ", ".join(map(str, tiny[:10])) + ", ..." * (len(tiny) > 10)
        warn(
            f"Too few rows to cross-validate (under {FOLDS}, without copies) in "
            f"class{'es' * (len(tiny) > 1)} {names}. Their probabilities {rough}"
        )
    if out_of_time:
        cut = f"cut the calibration short. Some probabilities {rough}"
        warn(Message.of(lambda say: f"{say('time_limit')} {cut}"))


def _in_sample(task: Subproblem, machine: Machine) -> tuple[Array, Array, Array]:
    values = task.grams.values(machine.beta, machine.w) + machine.intercept
    return np.arange(len(values)), values, task.weights


def sigmoids_from(
    values: Array, labels: Array, weights: Array, fewest: int = FOLDS
) -> Array | None:
    """Each pair's slope and offset from out-of-fold values, or None if a class has too few.

    A row of `values` has the pairs of that row's own class, laid out as in `dual_coef_`.
    """
    members = [np.flatnonzero((labels == k) & (weights > 0)) for k in range(values.shape[1] + 1)]
    if min(map(len, members)) < fewest:
        return None
    sigmoids = []
    for a, b in itertools.combinations(range(len(members)), 2):
        rows = np.concatenate([members[a], members[b]])
        first, counts = labels[rows] == a, (len(members[a]), len(members[b]))
        scores = values[rows, np.where(first, b - 1, a)]
        sigmoids.append(fit_sigmoid(scores, first, weights[rows], counts) if len(rows) else (1, 0))
    return np.array(sigmoids)
