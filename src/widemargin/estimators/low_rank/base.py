"""What the two low-rank estimators share: their landmarks, features and limits."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from widemargin.backends.design import Design
from widemargin.backends.landmarks import choose_landmarks, sample_size
from widemargin.backends.low_rank import Landmarks, LowRankDesign, within_budget
from widemargin.backends.precision import check_range
from widemargin.base.partitioned import each, total
from widemargin.base.progress import ProgressBar
from widemargin.base.validation import checked_statistics
from widemargin.estimators.common.advice import warn_if_gap_remains
from widemargin.estimators.common.budgets import limits_of
from widemargin.estimators.common.kernel_choice import choose_kernel
from widemargin.estimators.common.labels import Labels
from widemargin.estimators.common.lazy import for_workers
from widemargin.estimators.common.parameters import FitOptions, KernelOptions, with_parameters
from widemargin.estimators.common.partitioned_rows import PartitionedRows
from widemargin.estimators.common.rules import LINEAR_RULES, kernel_among, whole
from widemargin.estimators.linear.history import MOST_ENTRIES, Solved
from widemargin.estimators.linear.incremental import Incremental
from widemargin.estimators.svm.base import SharedVectors
from widemargin.evaluation.keyed_samples import KeyedSample, scrambled, seed_of
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.registry import KERNELS
from widemargin.native.duplicates import hashes
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, Rows
from widemargin.native.threads import Team, single_threaded_blas
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.linear.newton import LinearSettings, LinearSolution

MOST_COMPONENTS = 10_000  # their kernel matrix alone takes 800 MB


class LowRankFit(NamedTuple):
    """One fit's rows, features and limits."""

    X: Any
    design: Design
    settings: Callable[[float], LinearSettings]  # for a problem that is this share of the work
    starts: Array | None  # the last fit's functions on these features, a column each
    budget: float  # bytes in which features may be kept
    beta: Array | None  # to be filled with each row's pull on each class, summed over its pairs


@with_parameters
class Nystroem(KernelOptions, FitOptions, Incremental, SharedVectors):
    """A linear SVM on the features of a few landmarks, which become its `support_vectors_`.

    Parameters
    ----------
    n_components : int, default=500
        The most landmarks. More come closer to the exact SVM, and time grows up to their square.
    kernel : str, default="rbf"
        As for the exact SVMs, but not "precomputed".
    cache_size : float, default=200
        Megabytes of features that may be kept. If they need more, each pass computes them anew.
    max_iter : int, default=1000
        The most Newton steps for each problem.
    random_state : int, RandomState or None, default=None
        Draws the rows among which the landmarks are chosen. None is a fixed seed.
    device : {"cpu", "cuda"}, default="cpu"
        As for the exact SVMs.

    Attributes
    ----------
    certificate_ : Certificate
        Of the problem that was solved, with these landmarks. It says nothing of the exact SVM.
    support_vectors_, dual_coef_, intercept_
        The landmarks, which need not be training rows, and a row of coefficients for each function.
    n_iter_ : int
        The most Newton steps that a problem took.
    """

    n_components: int = 500
    C: float = 1.0
    kernel: str = "rbf"
    cache_size: float = 200
    max_iter: int = 1000
    random_state: Any = None
    device: str = "cpu"

    _rules = LINEAR_RULES | {
        "kernel": kernel_among(*KERNELS),
        "n_components": whole(1, MOST_COMPONENTS),
    }

    def _labels(self, y: Any, weights: Array) -> Labels | None:
        """None for a regressor."""
        return None

    def _minimise(self, job: LowRankFit, targets: Any, weights: Array) -> list[LinearSolution]:
        """A solution for each function, with the intercept as it is to be kept."""
        raise NotImplementedError

    def _learn(
        self, X: Any, y: Any, weights: Array, team: Team, bar: ProgressBar, *, is_copy: bool
    ) -> None:
        limits = limits_of(self)
        last = for_workers(self) if self.warm_start and hasattr(self, "_expansion") else None
        facts = None if isinstance(X, PartitionedRows) else self._statistics(X, team)
        self._kernel = choose_kernel(self, X, facts, weights)
        if (labels := self._labels(y, weights)) is None:
            targets, strata, costs = y, each(np.zeros_like, weights, np.intp), weights
        else:
            targets, strata, costs = labels.codes, labels.codes, labels.weights
        with single_threaded_blas():
            landmarks = self._landmarks(X, strata, costs)
            if isinstance(X, PartitionedRows):
                design: Design = X.design(LowRankDesign, landmarks, self.device, team=team)
            else:
                design = LowRankDesign(X, landmarks, self.device, team)
            budget = self.cache_size * 2.0**20
            job = LowRankFit(
                X,
                within_budget(design, budget),
                lambda share: LinearSettings(float(self.tol), limits, bar.part(share)),
                None if last is None else self._carried(last, landmarks),
                budget,
                _room_for_beta(X, labels) if self._keeps_history else None,
            )
            solutions = self._minimise(job, targets, costs)
        W = np.hstack([solution.W for solution in solutions])
        self.support_vectors_, self.intercept_ = landmarks.vectors, W[-1].copy()
        self.dual_coef_ = np.ascontiguousarray((landmarks.basis @ W[:-1]).T)
        self.certificate_ = Certificate._of_all([solution.certificate for solution in solutions])
        if not landmarks.kernel.is_definite:  # only its positive part was solved for
            self.certificate_ = self.certificate_._without_bound()
        self.n_iter_ = max(1, *(solution.certificate.iterations for solution in solutions))
        self._prepare()
        if isinstance(X, PartitionedRows) or not self._keeps_history:
            self._history = None
            return
        beta, pull = cast(Array, solutions[0].beta if len(solutions) == 1 else job.beta), None
        if len(solutions) == 1 and self.certificate_.converged:  # the loss balances the penalty
            pull = np.vstack([W[:-1], [0]])
        design_of = functools.partial(_design_of, landmarks, self.device)
        solved = Solved(
            job.design, Rows.of(X), labels, beta.shape[1], lambda: beta, pull, False, design_of
        )
        self._remember(solved, y, weights)

    def _landmarks(self, X: Any, strata: Array, weights: Array) -> Landmarks:
        classes, seed = len(getattr(self, "classes_", [0])), seed_of(self.random_state)
        return landmarks_among(
            X, strata, weights, classes, self._kernel, int(self.n_components), seed
        )

    def _carried(self, last: Any, landmarks: Landmarks) -> Array | None:
        """The last fit's functions, projected on the new landmarks' span."""
        alike = last.support_vectors_.shape[1] == self.n_features_in_
        if not alike or len(last.intercept_) != self._function_count():
            return None
        values = last._predictor.values(landmarks.vectors) - last.intercept_
        return np.vstack([landmarks.basis.T @ values, last.intercept_])

    def _advise(self, X: Any) -> None:
        warn_if_gap_remains(self)


def _design_of(landmarks: Landmarks, device: str, X: Matrix) -> Design:
    return within_budget(LowRankDesign(X, landmarks, device, Team(1)), 8.0 * MOST_ENTRIES)


def _room_for_beta(X: Any, labels: Labels | None) -> Array | None:
    """Where there would be too many, a column of zeros leaves `partial_fit` a plainer sample."""
    if isinstance(X, PartitionedRows) or labels is None or len(labels.classes) == 2:
        return None
    count = len(labels.classes)
    return np.zeros((X.shape[0], count if X.shape[0] * count <= MOST_ENTRIES else 1))


def landmarks_among(
    X: Any, strata: Array, weights: Array, classes: int, kernel: Kernel, count: int, seed: int
) -> Landmarks:
    """At most `count`, chosen from a sample of rows that may be spread."""
    quota = max(count, sample_size(count) // classes)
    join = functools.partial(KeyedSample.joined, quota=quota)
    choose = functools.partial(_among, kernel=kernel, count=count, seed=seed)
    data = X, strata, weights, kernel, quota, seed
    landmarks: Landmarks = total(_sampled, *data, combine=join, then=choose)
    return landmarks


def _sampled(
    X: Matrix, strata: Array, weights: Array, kernel: Kernel, quota: int, seed: int
) -> KeyedSample:
    """Keyed by their values, so that equal rows merge and the order of the rows has no say."""
    check_range(kernel, float(checked_statistics(X, Team(1)).squared_norms.max()))
    keys = scrambled(hashes(Rows.of(X), strata, Team(1)), seed)
    return KeyedSample(keys, strata, strata, strata, weights, X).least(
        quota, np.flatnonzero(weights)
    )


def _among(sample: KeyedSample, *, kernel: Kernel, count: int, seed: int) -> Landmarks:
    """Every class gets the same say, however rare it is: each pair's boundary has two sides."""
    if len(sample.keys) > (size := sample_size(count)):
        ranks = np.arange(len(sample.keys)) - sample.strata.searchsorted(sample.strata)
        sample = sample.take(np.sort(np.argsort(ranks, kind="stable")[:size]))
    weights = sample.weights / np.bincount(sample.strata, sample.weights)[sample.strata]
    return choose_landmarks(kernel, sample.X.astype(np.float64), weights, count, seed)
