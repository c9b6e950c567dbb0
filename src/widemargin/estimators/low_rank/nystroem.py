"""Kernel SVMs of low rank, whose cost grows only in proportion to the rows."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from widemargin.backends.design import Design
from widemargin.backends.low_rank import within_budget
from widemargin.base.partitioned import each, kept, total
from widemargin.estimators.common.labels import Labels, signs_of
from widemargin.estimators.common.lazy import Regressor
from widemargin.estimators.common.parameters import ClassOptions, with_parameters
from widemargin.estimators.linear.incremental import IncrementalClassifier, IncrementalRegressor
from widemargin.estimators.linear.svm import solve_tube
from widemargin.estimators.low_rank.base import LowRankFit, Nystroem
from widemargin.estimators.svm.calibration import warn_of_rough_sigmoids
from widemargin.estimators.svm.voting import Voting
from widemargin.evaluation.keyed_samples import scrambled
from widemargin.evaluation.repeats import copies_by_class, keys_of
from widemargin.evaluation.sketches import ScoreSketch, sigmoid_of
from widemargin.evaluation.splitters import FOLDS
from widemargin.native.memory import Array
from widemargin.solvers.dual.few_rows import solve_if_few
from widemargin.solvers.linear.newton import LinearSettings, LinearSolution, minimise
from widemargin.solvers.linear.problem import LinearProblem, Penalty
from widemargin.solvers.losses.partitioned import loss_of
from widemargin.solvers.losses.tube import Tube

# With so many rows of each class for each feature, a row has next to no pull on its own score.
ROWS_A_FEATURE = 50
_FOLD_GAP = 1e-2
# Fewer pairs are soon solved by Newton's method, whose steps are the same with and without Dask.
_MANY_PAIRS = 10


@with_parameters
class NystroemSVC(ClassOptions, IncrementalClassifier, Voting, Nystroem):
    """`SVC` for millions of rows: each pair's function may use only `n_components` landmarks.

    Among such functions it minimises the same |w|**2 / 2 + C * sum of weight * max(0, 1 - y f(x)).

    Parameters
    ----------
    C : float, default=1.0
        The price of a margin error.

    Attributes
    ----------
    margin_
        As in `SVC`.
    """

    def _labels(self, y: Any, weights: Array) -> Labels:
        labels = Labels.of(y, weights, self.class_weight)
        self.classes_, self.class_weight_ = labels.classes, labels.multipliers
        return labels

    def _minimise(self, job: LowRankFit, targets: Any, weights: Array) -> list[LinearSolution]:
        pairs, team = list(itertools.combinations(range(len(self.classes_)), 2)), job.design.team
        sizes = total(_class_sizes, targets, weights, len(self.classes_))
        solutions, sigmoids, hurried = {}, {}, []
        keys = None
        copies = copies_by_class(job.X, targets, weights, sizes) if self.probability else None
        if copies is not None:
            sizes, keys = sizes / copies, kept(each(keys_of, job.X, targets))

        def work(place: int) -> None:
            pair, design, codes, costs = pairs[place], job.design, targets, self.C * weights
            own_keys = keys
            if len(pairs) > 1:
                rows = kept(each(_rows_of, targets, pair))
                design = within_budget(design.take_rows(rows), job.budget / team.size)
                codes, costs = each(np.take, codes, rows), each(np.take, costs, rows)
                own_keys = None if keys is None else each(np.take, keys, rows)
            # With two classes, scikit-learn's positive side is the second class and not the first.
            signs = each(signs_of, codes, pair[len(pairs) == 1])
            start = None if job.starts is None else job.starts[:, [place]]
            settings = job.settings(1 / len(pairs))
            solve = functools.partial(_solve_hinge, design, signs, many=len(pairs) >= _MANY_PAIRS)
            found = solve(costs, settings, start)
            if len(pairs) > 1:
                if job.beta is not None and job.beta.shape[1] > 1:
                    job.beta[rows, np.where(signs > 0, pair[1], pair[0])] = (
                        -found.beta[:, 0] * signs
                    )
                found = found._replace(beta=np.empty(0))  # or each would keep one for every row
            solutions[place] = found
            if self.probability:
                fewest = sizes[list(pair)].min()
                holds_out = FOLDS <= fewest < ROWS_A_FEATURE * design.width
                if holds_out and settings.limits.reached(1) == "time_limit":
                    holds_out = False
                    hurried.append(pair)
                folds = each(_folds_of, signs, own_keys) if holds_out else None
                sigmoids[place] = _sigmoid(solve, design, signs, costs, settings, found.W, folds)

        team.each(work, range(len(pairs)))
        if job.beta is not None and job.beta.shape[1] > 1:
            job.beta[np.arange(len(targets)), targets] = -job.beta.sum(axis=1)
        self.__dict__.pop("_sigmoids", None)
        if self.probability:
            warn_of_rough_sigmoids(self.classes_[sizes < FOLDS], out_of_time=bool(hurried))
            self._sigmoids = np.array([sigmoids[place] for place in range(len(pairs))])
            self._sigmoids[:, 1] *= 1 if len(pairs) > 1 else -1  # they are of the first class
        ordered = [solutions[place] for place in range(len(pairs))]
        with np.errstate(divide="ignore"):
            margins = 2 / np.array([np.linalg.norm(found.W[:-1]) for found in ordered])
        self.margin_ = margins if len(pairs) > 1 else float(margins[0])
        return ordered


def _class_sizes(codes: Array, weights: Array, count: int) -> Array:
    return np.bincount(codes[weights > 0], minlength=count)


def _rows_of(codes: Array, pair: tuple[int, int]) -> Array:
    return np.flatnonzero((codes == pair[0]) | (codes == pair[1]))


def _solve_hinge(
    design: Design,
    signs: Array,
    costs: Array,
    settings: LinearSettings,
    start: Array | None,
    *,
    many: bool,
) -> LinearSolution:
    loss = loss_of(Tube.hinge, signs, costs, squared=False)
    found = solve_if_few(design, loss, settings) if many else None
    return found or minimise(LinearProblem(design, loss, Penalty(l2=1.0)), settings, start)


def _folds_of(signs: Array, keys: Array | None) -> Array:
    """Each class's rows are dealt round the folds, unless `keys` keep copies together."""
    turns = np.where(signs > 0, np.cumsum(signs > 0), np.cumsum(signs < 0))
    return np.asarray((turns if keys is None else scrambled(keys)) % FOLDS)


def _by_side(scores: Array, signs: Array, weights: Array) -> tuple[ScoreSketch, ...]:
    return tuple(ScoreSketch.of(scores[:, 0], weights * (signs == side)) for side in (1, -1))


def _sigmoid(
    solve: Callable[..., LinearSolution],
    design: Design,
    signs: Array,
    costs: Array,
    settings: LinearSettings,
    W: Array,
    folds: Array | None,
) -> tuple[float, float]:
    """For the positive side: from held-out scores or, with no folds, from W's own."""
    rough, sides = replace(settings, tol=max(settings.tol, _FOLD_GAP), report=None), []
    for fold in range(0 if folds is None else FOLDS):
        held = costs * each(np.equal, folds, fold)
        found = solve(costs - held, rough, W)
        sides.append(total(_by_side, design.times(found.W), signs, held))
    sides = sides or [total(_by_side, design.times(W), signs, costs)]
    return sigmoid_of(*zip(*sides, strict=True))


@with_parameters
class NystroemSVR(IncrementalRegressor, Regressor, Nystroem):
    """`SVR` for millions of rows: the function may use only `n_components` landmarks.

    Among such functions it minimises |w|**2 / 2 + C * sum of weight * max(0, |y - f(x)| - epsilon).

    Parameters
    ----------
    C : float, default=1.0
        The price of an error beyond the tube.
    epsilon : float, default=0.1
        Half the tube's width, in the units of y. Errors inside it cost nothing.
    """

    epsilon: float = 0.1

    def _minimise(self, job: LowRankFit, targets: Any, weights: Array) -> list[LinearSolution]:
        costs, epsilon = self.C * weights, float(self.epsilon)
        return [solve_tube(job.design, targets, costs, epsilon, job.settings(1), job.starts)]
