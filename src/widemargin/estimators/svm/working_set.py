"""The exact kernel SVMs on rows that lie in blocks.

The model is fitted to a working set, with every other row's coefficient held at zero. All blocks
are then scanned for rows that would not stay at zero, and some of those join the set. When none
is left, the set's solution is the whole problem's, with the same objectives and violation.
"""

import copy
import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier

from widemargin.base.partitioned import each, total, widest
from widemargin.base.progress import ProgressBar
from widemargin.base.validation import check_finite
from widemargin.estimators.common.advice import warn_if_tube_covers
from widemargin.estimators.common.budgets import limits_of
from widemargin.estimators.common.kernel_choice import choose_kernel
from widemargin.estimators.common.labels import Labels, Tally, tally_of
from widemargin.estimators.common.lazy import for_workers
from widemargin.estimators.common.parameters import declared_parameters
from widemargin.estimators.common.partitioned_rows import PartitionedRows
from widemargin.estimators.svm.hard_margin import NotSeparableError
from widemargin.estimators.svm.training import KernelFit, WholeData
from widemargin.evaluation.keyed_samples import KeyedSample, scrambled
from widemargin.evaluation.repeats import keys_of
from widemargin.evaluation.sketches import ScoreSketch
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix
from widemargin.native.threads import Team
from widemargin.solvers.certificate import Certificate, Reason

_FEWEST_NEW = 500  # rows that may join in a round; later, as many as the set has
_SCORES_AT_ONCE = 1 << 22


class _WeightedRows(NamedTuple):
    rows: KeyedSample
    weights: Array  # with the classes' multipliers

    @classmethod
    def of(
        cls, X: Matrix, numbers: range, y: Any, given: Array, weights: Array, *, by_class: bool
    ) -> "_WeightedRows":
        places, zeros = np.arange(numbers.start, numbers.stop), np.zeros(len(numbers), np.intp)
        targets = y if by_class else np.asarray(zeros if y is None else y, np.float64)
        check_finite(targets, "y")
        strata = targets if by_class else zeros
        return cls(KeyedSample(scrambled(places), strata, places, targets, given, X), weights)

    def outside(self, members: Array) -> Array:
        return np.flatnonzero((self.weights > 0) & ~np.isin(self.rows.numbers, members))

    def scored(self, model: Any, members: Array) -> Iterator[tuple[Array, Array]]:
        """The rows outside the set, a few at a time, with their decision values."""
        rows = self.outside(members)
        step = 1 + _SCORES_AT_ONCE // max(
            len(model.intercept_), self.rows.X.size // len(self.weights)
        )
        for first in range(0, len(rows), step):
            part = rows[first : first + step]
            yield part, model._predictor.values(self.rows.X[part])


class _Violators(NamedTuple):
    sample: KeyedSample
    number: int
    worst: float

    def joined(self, other: "_Violators", quota: int) -> "_Violators":
        sample = self.sample.joined(other.sample, quota)
        return _Violators(sample, self.number + other.number, max(self.worst, other.worst))


def _scan(block: _WeightedRows, model: Any, tube: float, members: Array, quota: int) -> _Violators:
    """Without a model, every row outside the set is a candidate."""
    excess = np.zeros(len(block.weights))
    if model is None:
        excess[block.outside(members)] = 1
    else:
        for rows, scores in block.scored(model, members):
            excess[rows] = model._excess(scores, block.rows.targets[rows]) - tube
    violators = np.flatnonzero(excess > 0)
    return _Violators(block.rows.least(quota, violators), len(violators), float(excess.max()))


def _extent(block: _WeightedRows) -> tuple[float, float]:
    targets = block.rows.targets[block.weights > 0]
    return targets.min(initial=np.inf), targets.max(initial=-np.inf)


def _sketches(block: _WeightedRows, model: Any, members: Array, keys: Array) -> tuple[Any, ...]:
    """For each pair, the values of its first class and of its second, positive for the first.

    Rows that have one of the sorted `keys` are left out. Last comes their weight for each key.
    """
    own_keys, outside = keys_of(block.rows.X, block.rows.strata), block.outside(members)
    copies = outside[np.isin(own_keys[outside], keys)]
    extra = np.bincount(keys.searchsorted(own_keys[copies]), block.rows.weights[copies], len(keys))
    members = np.append(members, block.rows.numbers[copies])
    pairs = list(itertools.combinations(range(len(model.classes_)), 2))
    sketches = [ScoreSketch.of(np.empty(0), np.empty(0))] * (2 * len(pairs))
    for rows, scores in block.scored(model, members):
        values = scores if len(pairs) > 1 else -scores
        own = [np.flatnonzero(block.rows.strata[rows] == k) for k in range(len(model.classes_))]
        for place, k in enumerate(itertools.chain(*pairs)):
            sketches[place] += ScoreSketch.of(
                values[own[k], place // 2], block.weights[rows[own[k]]]
            )
    return *sketches, extra


def fit_by_working_set(
    model: Any, X: PartitionedRows, y: Any, weights: Any, team: Team, bar: ProgressBar
) -> None:
    """Set the fitted attributes of a kernel estimator."""
    run = _Rounds(model, X, y, weights, team)
    try:
        run.solve(bar)
    except NotSeparableError as error:
        numbers = run.members.numbers[error.rows]
        order = np.argsort(numbers)
        proof = numbers[order], error.weights[order], error.classes, error.distance
        raise NotSeparableError(*proof) from None
    if getattr(model, "probability", False):
        run.calibrate()
    run.hand_over(model, X.shape)


class _Rounds:
    def __init__(self, model: Any, X: PartitionedRows, y: Any, weights: Any, team: Team) -> None:
        self._team, self._limits = team, limits_of(model)
        settled = choose_kernel(model, X, None, weights).parameters
        self._inner = clone(model)
        vars(self._inner).update(settled, warm_start=True)  # a subclass may not take these
        self._classes = None
        if is_classifier(model):
            self._inner.probability, tally = False, tally_of(y, weights)
            labels = Labels.of(y, weights, model.class_weight, tally)
            self._classes, self._multipliers = labels.classes, labels.multipliers
            self._totals, targets, counted = labels.totals, labels.codes, labels.weights
        else:
            self._totals, self._multipliers = np.array([total(np.sum, weights)]), np.ones(1)
            tally, targets, counted = Tally(np.zeros(1), self._totals), y, weights
        by_class, self._whole = self._classes is not None, WholeData(tally)
        self._blocks = each(
            _WeightedRows.of, X, X.numbers, targets, weights, counted, by_class=by_class
        )
        if hasattr(model, "epsilon"):
            extent = total(_extent, self._blocks, combine=widest)
            warn_if_tube_covers(np.array(extent), model.epsilon)
        self._tube = 0.0
        self.members = self._first_set()
        self._steps: Any = 0  # for each problem
        self._cut_short: Reason | None = None
        self._worst = 0.0  # the largest excess that is left, if it is cut short

    def _violators(self, model: Any, members: Array) -> _Violators:
        quota = 1 + max(_FEWEST_NEW, len(members)) // len(self._totals)
        combine = functools.partial(_Violators.joined, quota=quota)
        found: _Violators = total(
            _scan, self._blocks, model, self._tube, members, quota, combine=combine
        )
        return found

    def _first_set(self) -> KeyedSample:
        """Random rows of every class, with weight enough for the sums that nu demands."""
        needed = self._inner._least_support(self._totals * self._multipliers) / self._multipliers
        found = self._violators(None, np.empty(0, np.intp))
        members = found.sample
        while found.number > len(found.sample.keys):
            if (np.bincount(members.strata, members.weights, len(needed)) > needed).all():
                break
            found = self._violators(None, members.numbers)
            members = members.joined(found.sample)
        return members

    def _fit(self) -> None:
        rows, inner = self.members, self._inner
        y = rows.targets if self._classes is None else self._classes[rows.targets]
        X = inner._checked_rows(rows.X, reset=True)
        training = KernelFit(inner, X, rows.weights, self._team, ProgressBar(), self._whole)
        training.limits = self._limits
        inner._keep(training, fitted := inner._solve(training, y, rows.weights))
        self._tube = fitted.tube
        self._steps += np.array([part.iterations for part in inner.certificate_.parts])

    def solve(self, bar: ProgressBar) -> None:
        report, most = bar.part(1.0), 0
        while True:
            self._fit()
            found = self._violators(for_workers(self._inner), self.members.numbers)
            most = max(most, found.number)
            if report is not None:
                report(1 - math.log1p(found.number) / math.log(2 + most))
            if found.number == 0:
                return
            self._cut_short, self._worst = self._limits.reached(int(self._steps.max())), found.worst
            if self._cut_short:
                return
            self.members = self.members.joined(found.sample)

    def calibrate(self) -> None:
        """A row outside the set has no part in the model, so its own value is as if held out.

        A copy of a support vector is no such row. Its weight goes to that vector, for the folds.
        """
        solved, members, steps = copy.copy(self._inner), self.members, self._steps.copy()
        vectors = members.take(solved.support_)
        keys, firsts = np.unique(keys_of(vectors.X, vectors.strata), return_index=True)
        *sketches, extra = total(
            _sketches, self._blocks, for_workers(solved), members.numbers, keys
        )
        weights = members.weights + np.bincount(solved.support_[firsts], extra, len(members.keys))
        self._whole, self._inner.probability = self._whole._replace(sketches=sketches), True
        self.members = members._replace(weights=weights)
        self._fit()
        solved.probability, solved._sigmoids = True, self._inner._sigmoids
        self._inner, self.members, self._steps = solved, members, steps

    def hand_over(self, model: Any, shape: tuple[int, int]) -> None:
        inner, names = self._inner, {"feature_names_in_", *declared_parameters(model)}
        names.update(model.get_params(deep=False))  # a subclass's own
        numbers = self.members.numbers[inner.support_]
        order = np.lexsort((numbers, self.members.strata[inner.support_]))
        inner.support_ = numbers[order].astype(np.int32 if shape[0] < 2**31 else np.int64)
        inner.support_vectors_ = inner.support_vectors_[order]
        inner.dual_coef_, inner.shape_fit_ = inner.dual_coef_[:, order], shape
        parts = zip(inner.certificate_.parts, self._steps.tolist(), strict=True)
        proof = Certificate._of_all([self._for_all_rows(part, steps) for part, steps in parts])
        inner.certificate_, inner.fit_status_ = proof, int(not proof.converged)
        inner.n_iter_ = inner._iterations(proof)
        for name in vars(model).keys() - names:
            delattr(model, name)
        vars(model).update({k: v for k, v in vars(inner).items() if k not in names})
        model._prepare()

    def _for_all_rows(self, part: Certificate, steps: int) -> Certificate:
        if self._cut_short is None:
            return replace(part, iterations=steps)
        violation = part.violation + 2 * self._worst
        return Certificate._of_one(math.inf, part.dual, violation, steps, self._cut_short)
