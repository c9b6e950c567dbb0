"""What the kernel ridge estimators share: their kernel, their two ways to fit, and their layout."""

import functools
from collections.abc import Callable
from dataclasses import field
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_array

from widemargin.backends.precision import Grams, check_range, grams_of
from widemargin.backends.supplied import CalledGram, looks_definite
from widemargin.base.partitioned import each, total
from widemargin.base.progress import ProgressBar
from widemargin.base.validation import canonical, checked_statistics
from widemargin.estimators.common.advice import warn_if_gap_remains
from widemargin.estimators.common.budgets import cache_bytes_of, deadline_of
from widemargin.estimators.common.estimator import Estimator
from widemargin.estimators.common.lazy import for_workers
from widemargin.estimators.common.parameters import FitOptions, with_parameters
from widemargin.estimators.common.partitioned_rows import PartitionedRows
from widemargin.estimators.common.rules import (
    FUNCTION,
    NONE,
    NOT_NEGATIVE,
    RULES,
    Rule,
    is_whole,
    kernel_among,
    whole,
)
from widemargin.estimators.low_rank.base import MOST_COMPONENTS, landmarks_among
from widemargin.estimators.svm.base import SharedVectors
from widemargin.estimators.svm.definiteness import MOST_PROVED, is_proved_definite
from widemargin.estimators.svm.training import supplied_gram
from widemargin.kernels.kernel import PRECOMPUTED, Kernel
from widemargin.kernels.registry import KERNELS
from widemargin.native.matrices import row_keys
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, Rows, without_empty_columns
from widemargin.native.threads import Team, single_threaded_blas
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.kernel_ridge.exact import solve_exact
from widemargin.solvers.kernel_ridge.losses import SmoothLoss, SquaredLoss
from widemargin.solvers.kernel_ridge.on_landmarks import Span, solve_on_landmarks
from widemargin.solvers.kernel_ridge.problem import RidgeSettings, RidgeSolution
from widemargin.solvers.limits import Limits

_OTHER_KERNELS = "polynomial", "cosine", "chi2", "additive_chi2"
_MATRIX = Rule(lambda v: np.ndim(v) == 2, "a matrix of rows")
_OF_SOME_FITS = "support_", "_support_rows", "loo_values_", "loo_is_exact_"

Solve = Callable[[Any, RidgeSettings, Array], RidgeSolution]  # for these columns of the targets


def _called(metric: Any, /, **settings: Any) -> Kernel:
    from sklearn.metrics.pairwise import pairwise_kernels  # slow to import

    return Kernel.of(functools.partial(pairwise_kernels, metric=metric, **settings))


@with_parameters
class RidgeMachine(FitOptions, SharedVectors):
    """It minimises the weighted loss plus alpha |f|**2 / 2, in the kernel's norm.

    As in scikit-learn's `KernelRidge`, `dual_coef_` has a row for each vector.

    Parameters
    ----------
    alpha : float or array, default=1
        The strength of the penalty, or one for each target.
    kernel, gamma, degree, coef0, kernel_params
        As in scikit-learn's `KernelRidge`. The kernel is linear by default, a gamma of None is
        1 / n_features, and a callable takes two single rows.
    fit_intercept : bool
        The intercept is never penalised.
    landmarks : int, matrix or None, default=None
        The function may use only so many vectors, or only these. Time and memory then grow about in
        proportion to the rows, which may be Dask data. None uses every row.
    cache_size : float, default=1100
        Megabytes of kernel values that may be kept. The others are computed in every pass.
    warm_start : bool, default=False
        Start from the last fit, whatever its rows were. The optimum is the same.

    Attributes
    ----------
    X_fit_, dual_coef_, intercept_
        The training rows or the landmarks, and a row of coefficients for each of them.
    loo_values_, loo_is_exact_
        Each row's prediction or scores in a fit to the other rows, and whether those are exact, as
        they are up to 2,500 rows. A fit on landmarks has neither, and a file keeps neither.
    """

    alpha: Any = field(default=1, kw_only=False)
    kernel: Any = "linear"
    gamma: float | None = None
    degree: float = 3
    coef0: float = 1
    kernel_params: dict[str, Any] | None = None
    fit_intercept: bool = True
    landmarks: Any = None
    tol: float = 1e-8
    cache_size: float = 1100

    _rules = RULES | {
        "kernel": FUNCTION | kernel_among(*KERNELS, PRECOMPUTED, *_OTHER_KERNELS),
        "gamma": NONE | NOT_NEGATIVE,
        "degree": NOT_NEGATIVE,
        "landmarks": NONE | whole(1, MOST_COMPONENTS) | _MATRIX,
    }
    _vector_axis: ClassVar[int] = 0
    _loss: ClassVar[type[SmoothLoss]] = SquaredLoss

    @property
    def X_fit_(self) -> Any:  # noqa: N802
        """The training rows, or the landmarks."""
        return self.support_vectors_ if self._kernel.is_built_in else self._support_rows

    def _encoded(self, y: Any, weights: Any) -> tuple[Any, Any, Any, tuple[int, ...]]:
        """The targets as a matrix, each row's stratum and weight, and the shape of its scores."""
        raise NotImplementedError

    def _checked_rows(self, X: Any, *, reset: bool) -> Any:
        is_called = callable(self.kernel) if reset else self._kernel.function
        check = Estimator._checked_rows if is_called else SharedVectors._checked_rows
        return check(self, X, reset=reset)

    def _chosen_kernel(self) -> Kernel:
        """Those that are not built in are called as scikit-learn calls them."""
        kernel = "poly" if self.kernel == "polynomial" else self.kernel
        if callable(kernel):
            given = self.kernel_params or {}
            return _called(kernel, **given)
        usual = 1.0 if kernel == "chi2" else 1 / self.n_features_in_
        given = {"gamma": usual if self.gamma is None else self.gamma}
        given |= {"degree": self.degree, "coef0": self.coef0}
        is_ours = kernel in KERNELS and (kernel != "poly" or self.degree % 1 == 0)
        if is_ours or isinstance(kernel, Kernel) or kernel == PRECOMPUTED:
            return Kernel.of(kernel, **given)
        return _called(kernel, filter_params=True, **given)

    def _learn(
        self, X: Any, y: Any, weights: Array, team: Team, bar: ProgressBar, *, is_copy: bool
    ) -> None:
        limits, budget = Limits(deadline=deadline_of(self)), cache_bytes_of(self)
        last = for_workers(self) if self.warm_start and hasattr(self, "_expansion") else None
        self._kernel = self._chosen_kernel()
        Y, strata, weights, shape = self._encoded(y, weights)
        outputs, ridges = int(np.prod(shape)), np.ravel(self.alpha).astype(np.float64)
        if len(ridges) not in (1, outputs):
            raise ValueError(f"alpha has {len(ridges)} penalties, but y has {outputs} targets.")
        if not ridges.all() and (self.landmarks is not None or not self._loss.is_quadratic):
            raise ValueError("alpha must be positive with landmarks, or with the logistic loss.")
        if last and (len(last.intercept_), last._function.width) != (outputs, X.shape[1]):
            last = None
        for name in _OF_SOME_FITS:
            self.__dict__.pop(name, None)
        groups = [np.flatnonzero(np.broadcast_to(ridges, outputs) == r) for r in np.unique(ridges)]
        with single_threaded_blas():
            if self.landmarks is None:
                solve = self._on_all_rows(X, weights, team, last)
            else:
                solve = self._on_landmarks(X, strata, weights, team, last)
            found = []
            for ridge, columns in zip(np.unique(ridges).tolist(), groups, strict=True):
                given = bool(self.fit_intercept), float(self.tol), limits, budget
                settings = RidgeSettings(ridge, *given, bar.part(1 / len(groups)))
                found.append(solve(each(np.take, Y, columns, 1), settings, columns))

        def joined(field: str) -> Array:
            parts = np.concatenate([getattr(part, field) for part in found], axis=-1)
            return parts.take(np.argsort(np.concatenate(groups)), axis=-1)

        self.dual_coef_ = joined("alpha").reshape(-1, *shape)
        self.intercept_, self.shape_fit_ = joined("intercepts"), tuple(map(int, X.shape))
        self.certificate_ = Certificate._of_all([part.certificate for part in found])
        self.n_iter_ = max(1, self.certificate_.iterations)
        self._prepare()
        if self.landmarks is None:
            left_out, idle = joined("left_out"), np.flatnonzero(weights == 0)
            if len(idle):  # the fit has left these out already
                left_out[idle] = self._predictor.values(X[idle])
            self.loo_values_ = left_out.reshape(-1, *shape)
            self.loo_is_exact_ = all(part.is_exact for part in found)

    def _on_all_rows(self, X: Any, weights: Array, team: Team, last: Any) -> Solve:
        if isinstance(X, PartitionedRows):
            raise ValueError(
                f"On Dask data {type(self).__name__} needs landmarks, such as landmarks=1000. "
                "Without them the model holds every row."
            )
        kernel, facts, used = self._kernel, self._statistics(X, team), np.flatnonzero(weights)
        self.support_ = np.arange(X.shape[0], dtype=np.int32)
        if kernel.is_built_in:
            self.support_vectors_ = X.astype(np.float64)
            rows = Rows.of(without_empty_columns(X)[1] if kernel.plain_term else X)
            grams = grams_of(kernel, rows, facts, used, team, shift_invariant=False)
            grams, is_convex = grams._replace(definite=kernel.has_norm), kernel.has_norm
        else:
            self.support_vectors_ = np.empty((0, 0))
            self._support_rows = X.copy() if kernel.function else X
            gram = supplied_gram(kernel, X, cache_bytes_of(self), team).restrict(used)
            is_small = len(used) <= MOST_PROVED and not isinstance(gram, CalledGram)
            is_convex = is_small and is_proved_definite(gram, balanced=bool(self.fit_intercept))
            grams = Grams(gram, gram, is_convex if is_small else looks_definite(gram))
        start = None if last is None or not kernel.is_built_in else self._carried(last)[used]

        def solve(Y: Array, settings: RidgeSettings, columns: Array) -> RidgeSolution:
            guess = None if start is None else start[:, columns]
            found = solve_exact(grams, self._loss(Y[used], weights[used]), settings, guess)
            alpha, left_out = np.zeros((2, *Y.shape))
            alpha[used], left_out[used], proof = found.alpha, found.left_out, found.certificate
            proof = proof if is_convex else proof._without_bound()
            return found._replace(alpha=alpha, left_out=left_out, certificate=proof)

        return solve

    def _carried(self, last: Any) -> Array:
        """The last fit's coefficients, on those of its vectors that are among the new rows."""
        keys = list(row_keys(self.support_vectors_))
        places = {key: place for place, key in enumerate(dict.fromkeys(keys))}
        sums = np.zeros((len(places) + 1, len(last.intercept_)))  # the last is for the others
        old = [places.get(key, -1) for key in row_keys(last.support_vectors_)]
        if old:
            np.add.at(sums, old, last.dual_coef_.reshape(len(old), -1))
        new = np.array([places[key] for key in keys])
        return np.asarray(sums[new] / np.bincount(new)[new, None])  # copies of a row share it

    def _on_landmarks(self, X: Any, strata: Any, weights: Any, team: Team, last: Any) -> Solve:
        kernel = self._kernel
        if not (kernel.is_built_in and kernel.has_norm):
            raise ValueError(
                f"Landmarks need a built-in, positive definite kernel, and this {kernel.name} "
                "kernel is not one."
            )
        if not isinstance(X, PartitionedRows):
            self._statistics(X, team)
        check_range(kernel, total(_largest_norm, X, combine=max) if not kernel.is_local else 0.0)
        if is_whole(self.landmarks):
            classes = len(getattr(self, "classes_", [0]))
            count = int(self.landmarks)
            vectors = landmarks_among(X, strata, weights, classes, kernel, count, 0).vectors
        else:
            vectors = self._given_landmarks()
        span = Span.of(kernel, vectors)
        self.support_vectors_, start = span.vectors, None
        if last is not None and last._kernel.is_built_in:
            values = last._predictor.values(span.vectors) - last.intercept_
            start = np.vstack([span.through(values), last.intercept_ * self.fit_intercept])

        def solve(Y: Any, settings: RidgeSettings, columns: Array) -> RidgeSolution:
            guess = None if start is None else start[:, columns]
            return solve_on_landmarks(span, X, self._loss, Y, weights, settings, team, guess)

        return solve

    def _given_landmarks(self) -> Matrix:
        vectors = check_array(
            self.landmarks, accept_sparse="csr", dtype=np.float64, input_name="landmarks"
        )
        (height, width), wanted = vectors.shape, self.n_features_in_
        if width != wanted or height > MOST_COMPONENTS:
            raise ValueError(
                f"landmarks must be at most {MOST_COMPONENTS:,} rows of {wanted} columns, like "
                f"those of X, but they are {height:,} rows of {width}."
            )
        checked_statistics(vectors := canonical(vectors), Team(1), "landmarks")
        return vectors

    def _advise(self, X: Any) -> None:
        warn_if_gap_remains(self)

    def _weigher(self) -> Callable[[], Matrix]:
        return functools.partial(sp.csr_array, self.dual_coef_.reshape(len(self.dual_coef_), -1).T)

    def _check_vectors(self) -> None:
        count, outputs = len(self.dual_coef_), self._function_count()
        is_flat = outputs == 1 and self.dual_coef_.ndim == 1
        self._check_shapes({"dual_coef_": (count,) if is_flat else (count, outputs)})
        if not self._kernel.is_built_in and not np.array_equal(self.support_, np.arange(count)):
            raise ValueError("support_ does not number the training rows.")


def _largest_norm(X: Matrix) -> float:
    return float(checked_statistics(X, Team(1)).squared_norms.max())
