"""What the five kernel estimators share: fitting's frame, fitted attributes and scoring."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from widemargin.compute.duplicates import Merged
from widemargin.compute.memory import Array
from widemargin.compute.rows import Matrix, dense, is_sparse
from widemargin.compute.threads import Team, thread_count
from widemargin.estimators.advice import warn_if_unconverged
from widemargin.estimators.kernel_choice import count_rows, take_rows
from widemargin.estimators.progress import progress_bar
from widemargin.estimators.results import Fitted, Machine, Task
from widemargin.estimators.scoring import Scorer
from widemargin.estimators.training import Training
from widemargin.estimators.validation import (
    RULES,
    Rule,
    canonical,
    check_parameters,
    checked_weights,
)
from widemargin.solvers.certificate import Certificate

_PRECISIONS = [np.float64, np.float32]  # anything else becomes the first


class KernelMachine(BaseEstimator):  # type: ignore[misc]
    """A model of the form f(x) = sum of dual_coef_ * k(support vector, x) + intercept_."""

    _rules: ClassVar[dict[str, Rule]] = RULES
    _balanced: ClassVar[bool] = True  # whether each function's coefficients sum to zero

    kernel: Any
    n_jobs: int | None
    verbose: bool | int
    warm_start: bool

    def _solve(self, training: Training, y: Any, weights: Array) -> Fitted:
        raise NotImplementedError

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> Self:
        check_parameters(self, self._rules)
        before = dict(self.__dict__)
        try:
            X = self._checked_rows(X, self.kernel, reset=True)
            y, weights = self._checked_targets(y, X), checked_weights(sample_weight, count_rows(X))
            with (
                progress_bar(f"Fitting {type(self).__name__}", visible=self.verbose > 0) as bar,
                Team(thread_count(self.n_jobs)) as team,
            ):
                training = Training(self, X, weights, team, bar)
                self._keep(training, self._solve(training, y, weights))
        except BaseException:  # a fit that fails or is interrupted leaves the last model whole
            self.__dict__.clear()
            self.__dict__.update(before)
            raise
        warn_if_unconverged(self, X)
        return self

    def _checked_rows(self, X: Any, kernel: Any, *, reset: bool) -> Any:
        if callable(kernel):
            if count_rows(X) == 0:
                raise ValueError("X has no rows.")
            X = validate_data(self, X, reset=reset, skip_check_array=True)
            return X.tocsr() if is_sparse(X) else X
        if self._is_plain(X, reset=reset):
            self.n_features_in_ = X.shape[1]
            return canonical(X)
        if kernel == "precomputed" and is_sparse(X):
            raise TypeError("Sparse precomputed kernels are not supported: pass a dense matrix.")
        if is_sparse(X) and X.format == "csr" and X.ndim == 2:
            X = canonical(X)  # before any conversion trusts its indices
        options = {"accept_sparse": "csr", "order": "C", "ensure_all_finite": False}
        return canonical(validate_data(self, X, reset=reset, dtype=_PRECISIONS, **options))

    def _is_plain(self, X: Any, *, reset: bool) -> bool:
        """Whether scikit-learn's checks, which take longer than a small fit, would find nothing."""
        if type(X) is not np.ndarray or hasattr(self, "feature_names_in_"):
            return False
        usable = X.ndim == 2 and X.size > 0 and X.dtype in _PRECISIONS
        return usable and (reset or X.shape[1] == self.n_features_in_)

    def _checked_targets(self, y: Any, X: Any) -> Any:
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuf"):
            y = column_or_1d(y, warn=True)
        if len(y) != count_rows(X):
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {count_rows(X)} rows in X "
                f"and {len(y)} in y."
            )
        return y

    def _solve_one(
        self, training: Training, y: Array, weights: Array, formulation: Callable[[Task], Machine]
    ) -> Fitted:
        """Fit a model that is a single machine."""
        merged, grams = training.distinct_rows(y, weights, balanced=self._balanced)
        settings, guess = training.settings(training.bar.part(1.0)), self._guess(merged, 1)
        start = None if guess is None else guess[0]
        task = Task(y[merged.first], merged.weights, grams, settings, start)
        return Fitted.of_one(formulation(task), merged, grams.centre)

    def _guess(self, merged: Merged, outputs: int) -> Array | None:
        """For a warm start, the last fit's coefficients on the distinct rows."""
        if not (self.warm_start and hasattr(self, "support_")):
            return None
        if self.dual_coef_.shape[0] != outputs or self.shape_fit_[0] > len(merged.distinct):
            return None
        guess = np.zeros((outputs, len(merged.first) + 1))  # the last is for weightless rows
        np.add.at(guess.T, merged.distinct[self.support_], dense(self.dual_coef_).T)
        return guess[:, :-1]

    def _keep(self, training: Training, fitted: Fitted) -> None:
        X, kernel = training.X, training.kernel
        self._kernel, self.certificate_ = kernel, fitted.certificate
        self.support_ = fitted.support.astype(np.int32)
        self.n_support_ = fitted.n_support.astype(np.int32)
        self.dual_coef_: Matrix = fitted.dual_coef
        self.support_vectors_: Matrix = np.empty((0, 0))
        self.intercept_ = fitted.intercept
        self.fit_status_ = int(not fitted.certificate.converged)
        self.shape_fit_ = tuple(map(int, getattr(X, "shape", (count_rows(X),))))
        self.n_iter_ = self._iterations(fitted.certificate)
        self.__dict__.pop("_support_rows", None)
        if callable(kernel.name):
            self._support_rows = take_rows(X, fitted.support)
        elif kernel.is_built_in:
            self.support_vectors_ = X[fitted.support].astype(np.float64, copy=False)
            if is_sparse(X):
                self.dual_coef_ = type(X)(fitted.dual_coef)
        self._prepare()
        if fitted.centre is not None:
            self.intercept_ = fitted.intercept - self._scorer.along(fitted.centre)

    def _iterations(self, certificate: Certificate) -> Any:
        return certificate.iterations

    def _weights_from(self, dual_coef: Array, n_support: Array) -> Matrix:
        """A sparse matrix with a row for each function and a column for each support vector."""
        return sp.csr_array(dual_coef)

    def _expected_shapes(self) -> dict[str, tuple[int, ...]]:
        return {"dual_coef_": (1, len(self.support_)), "intercept_": (1,), "n_support_": (1,)}

    def _prepare(self) -> None:
        """Check that the fitted attributes agree, as compiled code will trust them."""
        kernel, count = self._kernel, len(self.support_)
        shapes = self._expected_shapes() | {"support_": (count,)}
        if kernel.is_built_in:
            shapes["support_vectors_"] = count, self.n_features_in_
        for name, shape in shapes.items():
            if getattr(self, name).shape != shape:
                raise ValueError(f"{name} has shape {getattr(self, name).shape}, not {shape}.")
        if self.n_support_.sum() != count or self.n_support_.min() < 0:
            raise ValueError(f"n_support_ does not add up to the {count} support vectors.")
        if count and not 0 <= self.support_.min() <= self.support_.max() < self.shape_fit_[0]:
            raise ValueError("support_ points outside the training rows.")
        centres = self._support_rows if callable(kernel.name) else self.support_
        if kernel.is_built_in:
            centres = canonical(self.support_vectors_)
        weigh = functools.partial(self._weights_from, dense(self.dual_coef_), self.n_support_)
        self._scorer = Scorer(kernel, centres, weigh, balanced=self._balanced)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_scorer"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if hasattr(self, "support_"):
            self._prepare()

    def _scores(self, X: Any, finish: Callable[[Array], Array]) -> Array:
        """`finish` applied to blocks of the decision values, which have a column a function."""
        check_is_fitted(self)
        X = self._checked_rows(X, self._kernel.name, reset=False)
        blocks: dict[int, Array] = {}

        def deliver(rows: slice, values: Array) -> None:
            values += self.intercept_
            blocks[rows.start] = finish(values)

        with Team(thread_count(self.n_jobs)) as team:
            self._scorer.evaluate(X, getattr(self, "feature_names_in_", None), team, deliver)
        return np.concatenate([blocks[start] for start in sorted(blocks)])

    @property
    def coef_(self) -> Matrix:
        """The weight of each column in each function. Only the linear kernel has them."""
        if not hasattr(self, "_kernel") or self._kernel.name != "linear":
            raise AttributeError("coef_ is only available after a fit with kernel='linear'.")
        return self._scorer.linear_weights

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_scorer")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags
