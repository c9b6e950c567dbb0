"""What the linear estimators share."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.backends.design import Design
from widemargin.base.progress import ProgressBar
from widemargin.estimators.common.advice import warn_if_gap_remains
from widemargin.estimators.common.budgets import deadline_of
from widemargin.estimators.common.estimator import Estimator
from widemargin.estimators.common.labels import Labels
from widemargin.estimators.common.lazy import Classifier, by_blocks
from widemargin.estimators.common.parameters import ClassOptions, LinearOptions
from widemargin.estimators.common.partitioned_rows import PartitionedRows
from widemargin.estimators.common.rules import LINEAR_RULES
from widemargin.estimators.linear.history import Solved
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, Rows, dense, is_sparse, without_empty_columns
from widemargin.native.threads import Team, single_threaded_blas
from widemargin.predictors.functions import LinearFunction
from widemargin.predictors.heads import ClassScores
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.limits import Limits
from widemargin.solvers.linear.newton import LinearSettings, LinearSolution
from widemargin.solvers.linear.problem import Penalty

_MOST_COEFFICIENTS = 1 << 29  # 4 GB


class LinearFit(NamedTuple):
    """One fit's data and limits."""

    design: Design
    settings: Callable[[float], LinearSettings]  # for a problem that is this share of the work
    start: Callable[[int], Array | None]  # for this many outputs, the last fit's [w; b]
    shared: dict[str, Any]  # with other fits to the same data

    def record(
        self, solutions: list[LinearSolution], penalty: Penalty, labels: Labels | None = None
    ) -> None:
        """Each row's part in the solutions, by which `partial_fit` chooses what to keep."""
        betas = [found.beta for found in solutions]
        self.shared["beta"] = lambda: betas[0] if len(betas) == 1 else np.hstack(betas)
        self.shared.update(l2=None if penalty.has_kinks else penalty.l2, labels=labels)


class LinearModel(LinearOptions, Estimator):
    """A model of the form f(x) = coef_ @ x + intercept_."""

    _rules = LINEAR_RULES

    coef_: Matrix
    certificate_: Certificate

    def _solve(self, job: LinearFit, y: Any, weights: Array) -> tuple[Array, list[Certificate]]:
        """[w; b] for X as it was given, with a column for each output."""
        raise NotImplementedError

    def _keep(self, coef: Array, intercept: Array, y: Array) -> None:
        self.coef_, self.intercept_ = coef, intercept

    def _check_finite(self, X: Matrix, weights: Array, team: Team) -> None:
        self._statistics(X, team)

    def _learn(
        self, X: Any, y: Any, weights: Array, team: Team, bar: ProgressBar, *, is_copy: bool
    ) -> None:
        shared: dict[str, Any] = {}
        self._learn_sharing(X, y, weights, team, bar, shared, is_copy=is_copy)
        self._remember_fit(shared, y, weights)

    def _remember_fit(self, shared: dict[str, Any], y: Any, weights: Array) -> None:
        if self._keeps_history:
            is_stored = isinstance(shared["design"], StoredDesign)
            self._remember(self._solved(shared) if is_stored else None, y, weights)

    def _solved(self, shared: dict[str, Any]) -> Solved:
        design, used, l2 = shared["design"], shared["used"], shared["l2"]
        W, pull = self._coefficients(), None
        if l2 is not None and self.certificate_.converged:  # the loss balances the penalty
            pull = W if used is None else W[np.append(used, -1)]
            pull *= l2
            pull[-1] = 0
        return Solved(
            design,
            design.as_rows()[0],
            shared.get("labels"),
            W.shape[1],
            shared["beta"],
            pull,
            can_merge=l2 is not None,
            design_of=functools.partial(_design_of, design.centre, intercept=design.intercept),
            as_given=functools.partial(_as_given, design.centre, used, self.n_features_in_),
        )

    def _remember(self, solved: Solved | None, y: Any, weights: Array) -> None:
        raise NotImplementedError

    def _learn_sharing(
        self,
        X: Any,
        y: Any,
        weights: Array,
        team: Team,
        bar: ProgressBar,
        shared: dict[str, Any],
        *,
        is_copy: bool = False,
    ) -> None:
        max_iter = getattr(self, "max_iter", None)
        limits = Limits(1000 if max_iter is None else max_iter, deadline_of(self))
        _check_size(X.shape[1], 1)
        if isinstance(X, PartitionedRows):
            shared |= {"used": None, "design": X.linear_design(team, intercept=self.fit_intercept)}
        elif "design" not in shared:
            self._check_finite(X, weights, team)
            shared["used"], narrowed = without_empty_columns(X)
            shared["design"] = StoredDesign.of(
                narrowed, weights, team, intercept=bool(self.fit_intercept), is_copy=is_copy
            )
        used = shared["used"]
        places = np.append(np.arange(X.shape[1]) if used is None else used, -1)

        def settings(share: float) -> LinearSettings:
            return LinearSettings(float(self.tol), limits, bar.part(share))

        def start(outputs: int) -> Array | None:
            _check_size(X.shape[1], outputs)
            if not (self.warm_start and hasattr(self, "coef_")):
                return None
            W = self._coefficients()
            return W[places] if W.shape == (X.shape[1] + 1, outputs) else None

        with single_threaded_blas():
            W, certificates = self._solve(
                LinearFit(shared["design"], settings, start, shared), y, weights
            )
        coef = np.zeros((W.shape[1], X.shape[1]))
        coef[:, places[:-1]] = W[:-1].T
        self.certificate_ = Certificate._of_all(certificates)
        self._keep(coef, W[-1].copy(), y)

    def _coefficients(self) -> Array:
        """[w; b], with a column for each output."""
        coef = np.atleast_2d(dense(self.coef_))
        return np.vstack([coef.T, np.broadcast_to(self.intercept_, len(coef))], dtype=np.float64)

    def _prepare(self) -> None:
        """Check that the fitted attributes agree."""
        classes = len(getattr(self, "classes_", ()))
        height, outputs = self._coefficients().shape
        if height != self.n_features_in_ + 1 or (classes and max(outputs, 2) != classes):
            raise ValueError(f"coef_ has the wrong shape, {self.coef_.shape}.")

    @property
    def _function(self) -> LinearFunction:
        return LinearFunction(self.coef_ if is_sparse(self.coef_) else np.atleast_2d(self.coef_))

    def _advise(self, X: Any) -> None:
        warn_if_gap_remains(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _design_of(centre: Array, X: Matrix, *, intercept: bool) -> Design:
    return StoredDesign(Rows.of(X), centre, Team(1), intercept=intercept)


def _as_given(centre: Array, used: Array | None, width: int, X: Matrix) -> Matrix:
    """Copied rows of a design, or means of them, in the caller's columns and not centred."""
    if not is_sparse(X):
        return X
    if centre.any():
        ones = sp.csr_array(np.ones((X.shape[0], 1), X.dtype))
        X = X + ones @ sp.csr_array(centre[None].astype(X.dtype))
    columns = X.indices if used is None else used[X.indices]
    return sp.csr_array((X.data, columns, X.indptr), (X.shape[0], width))


def _check_size(columns: int, outputs: int) -> None:
    if columns * outputs > _MOST_COEFFICIENTS:
        raise ValueError(
            f"The model would have {columns * outputs:,} coefficients, and the limit is "
            f"{_MOST_COEFFICIENTS:,}. Remove the empty columns of X."
        )


class LinearClassifier(ClassOptions, Classifier, LinearModel):
    @by_blocks
    def decision_function(self, X: Any) -> Array:
        """A score for each class; with two classes, one that is positive for the second."""
        return self._apply(X, "scores")

    @by_blocks
    def predict(self, X: Any) -> Array:
        """Each row's class."""
        return self._apply(X, "predict")

    @property
    def _head(self) -> ClassScores:
        return ClassScores(self.classes_)

    def sparsify(self) -> Self:
        """Hold `coef_` as a sparse matrix, which saves memory after an L1 fit."""
        check_is_fitted(self, "coef_")
        self.coef_ = sp.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Hold `coef_` as an array."""
        check_is_fitted(self, "coef_")
        self.coef_ = dense(self.coef_)
        return self

    def _labels(self, y: Array, weights: Array) -> Labels:
        labels = Labels.of(y, weights, self.class_weight)
        self.classes_: Array = labels.classes
        self.class_weight_ = labels.multipliers
        return labels
