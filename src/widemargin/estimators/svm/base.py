"""What every kernel model shares: its fitted attributes and scoring, and an exact SVM's fit."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, validate_data

from widemargin.backends.cuda.devices import open_device
from widemargin.base.progress import ProgressBar
from widemargin.base.validation import PRECISIONS, canonical
from widemargin.estimators.common.advice import warn_if_unconverged
from widemargin.estimators.common.estimator import Estimator
from widemargin.estimators.common.lazy import is_lazy
from widemargin.estimators.common.partitioned_rows import PartitionedRows
from widemargin.estimators.svm.results import Machine, SolvedMachines, Subproblem
from widemargin.estimators.svm.training import KernelFit
from widemargin.estimators.svm.working_set import fit_by_working_set
from widemargin.kernels.kernel import Kernel
from widemargin.native.duplicates import Merged
from widemargin.native.matrices import with_rows, with_width
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, Rows, dense, dense_copy, is_sparse
from widemargin.native.threads import Team
from widemargin.predictors.functions import KernelExpansion
from widemargin.predictors.supplied import count_rows, take_rows
from widemargin.solvers.certificate import Certificate


class KernelMachine(Estimator):
    """A model of the form f(x) = sum of dual_coef_ * k(support vector, x) + intercept_."""

    _balanced: ClassVar[bool] = True  # whether each function's coefficients sum to zero
    _vector_axis: ClassVar[int] = 1  # of `dual_coef_`

    _kernel: Kernel
    kernel: Any
    cache_size: float
    device: str
    max_iter: int

    def _solve(self, training: KernelFit, y: Any, weights: Array) -> SolvedMachines:
        raise NotImplementedError

    def _excess(self, scores: Array, targets: Array) -> Array:
        """How far each row would violate optimality with no coefficient, and with no tube."""
        raise NotImplementedError

    def _least_support(self, totals: Array) -> Array:
        """Given each class's weight, how much of it must be in support vectors."""
        return np.zeros(len(totals))

    def _learn(
        self, X: Any, y: Any, weights: Array, team: Team, bar: ProgressBar, *, is_copy: bool
    ) -> None:
        if isinstance(X, PartitionedRows):
            if callable(self.kernel) or self.kernel == "precomputed":
                raise ValueError("On Dask data the kernel must be one of the built-in ones.")
            open_device(self.device)
            fit_by_working_set(self, X, y, weights, team, bar)
            return
        training = KernelFit(self, X, weights, team, bar)
        self._keep(training, self._solve(training, y, weights))

    def _advise(self, X: Any) -> None:
        warn_if_unconverged(self, self.support_vectors_ if isinstance(X, PartitionedRows) else X)

    def _checked_rows(self, X: Any, *, reset: bool) -> Any:
        kernel = self.kernel if reset else self._kernel.function or self._kernel.name
        if callable(kernel) and not is_lazy(X):
            if count_rows(X) == 0:
                raise ValueError("X has no rows.")
            X = validate_data(self, X, reset=reset, skip_check_array=True)
            return X.tocsr() if is_sparse(X) else X
        if self._first_index is not None and not reset and not is_lazy(X):
            X = check_array(X, accept_sparse="csr", dtype=PRECISIONS, ensure_all_finite=False)
            if X.shape[1] >= self.n_features_in_:
                return canonical(X)
            if kernel != "precomputed":
                return canonical(with_width(sp.csr_array(X), self.n_features_in_))
        return super()._checked_rows(X, reset=reset)

    def _solve_one(
        self,
        training: KernelFit,
        y: Array,
        weights: Array,
        formulation: Callable[[Subproblem], Machine],
    ) -> SolvedMachines:
        """Fit a model that is a single machine."""
        merged, grams = training.distinct_rows(y, weights, balanced=self._balanced)
        settings, guess = training.settings(training.bar.part(1.0)), self._guess(merged, 1)
        start = None if guess is None else guess[0]
        whole = training.whole and float(training.whole.tally.totals[0])
        task = Subproblem(
            y[merged.first], merged.weights, grams, settings, start, merged.first, (), whole
        )
        return SolvedMachines.of_one(formulation(task), merged, grams.centre)

    def _guess(self, merged: Merged, outputs: int) -> Array | None:
        """For a warm start, the last fit's coefficients on the distinct rows."""
        if not (self.warm_start and hasattr(self, "support_")):
            return None
        if self.dual_coef_.shape[0] != outputs or self.shape_fit_[0] > len(merged.distinct):
            return None
        guess = np.zeros((outputs, len(merged.first) + 1))  # the last is for weightless rows
        np.add.at(guess.T, merged.distinct[self.support_], dense(self.dual_coef_).T)
        return guess[:, :-1]

    def _keep(self, training: KernelFit, fitted: SolvedMachines) -> None:
        X, kernel = training.X, training.kernel
        self._kernel, proof = kernel, fitted.certificate
        self.certificate_ = proof._without_bound() if training.is_unproved else proof
        self.support_ = fitted.support.astype(np.int32)
        self.n_support_ = fitted.n_support.astype(np.int32)
        self.dual_coef_: Matrix = fitted.dual_coef
        self.support_vectors_: Matrix = np.empty((0, 0))
        self.intercept_ = fitted.intercept
        self.fit_status_ = int(not fitted.certificate.converged)
        self.shape_fit_ = tuple(map(int, getattr(X, "shape", (count_rows(X),))))
        self.n_iter_ = self._iterations(fitted.certificate)
        self.__dict__.pop("_support_rows", None)
        self.__dict__.pop("_first_index", None)
        if kernel.function:
            self._support_rows = take_rows(X, fitted.support)
        elif kernel.is_built_in:
            if is_sparse(X):
                self.support_vectors_ = X[fitted.support].astype(np.float64, copy=False)
                self.dual_coef_ = type(X)(fitted.dual_coef)
            else:
                picked = Rows.of(X), fitted.support
                self.support_vectors_ = dense_copy(*picked, np.float64, None, training.team)
        self.__dict__.pop("_linear_weights", None)
        self._prepare()
        if fitted.linear_weights:
            self._linear_weights = with_rows(self.coef_, fitted.linear_weights, training.columns)
            self._prepare()
        if fitted.centre is not None:
            self.intercept_ = fitted.intercept - self._expansion.along(fitted.centre)

    def _iterations(self, certificate: Certificate) -> Any:
        return certificate.iterations

    def _weigher(self) -> Callable[[], Matrix]:
        """Gives a sparse matrix with a row for each function and a column for each vector."""
        return functools.partial(sp.csr_array, dense(self.dual_coef_))

    def _function_count(self) -> int:
        return 1

    def _expected_shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the fitted attributes that do not depend on how the vectors are arranged."""
        return {"intercept_": (self._function_count(),)}

    def _check_shapes(self, shapes: dict[str, tuple[int, ...]]) -> None:
        for name, shape in shapes.items():
            if getattr(self, name).shape != shape:
                raise ValueError(f"{name} has shape {getattr(self, name).shape}, not {shape}.")

    def _check_vectors(self) -> None:
        count, groups = len(self.support_), len(getattr(self, "classes_", [0]))
        coefficients = max(groups - 1, 1), count
        self._check_shapes(
            {"support_": (count,), "n_support_": (groups,), "dual_coef_": coefficients}
        )
        if self.n_support_.sum() != count or self.n_support_.min() < 0:
            raise ValueError(f"n_support_ does not add up to the {count} support vectors.")
        if count and not 0 <= self.support_.min() <= self.support_.max() < self.shape_fit_[0]:
            raise ValueError("support_ points outside the training rows.")

    def _prepare(self) -> None:
        """Check that the fitted attributes agree, as compiled code will trust them."""
        kernel, shapes = self._kernel, self._expected_shapes()
        self._check_vectors()
        if kernel.is_built_in:
            count = self.dual_coef_.shape[self._vector_axis]
            shapes["support_vectors_"] = count, self.n_features_in_
        exact = getattr(self, "_linear_weights", None)
        if exact is not None:
            shapes["_linear_weights"] = len(self.intercept_), self.n_features_in_
        self._check_shapes(shapes)
        if kernel.is_built_in:
            centres = canonical(self.support_vectors_)
        else:
            centres = self._support_rows if kernel.function else self.support_
        self._expansion = KernelExpansion(
            kernel,
            centres,
            self._weigher(),
            getattr(self, "n_features_in_", 0),
            balanced=self._balanced,
        )
        if exact is not None:
            self._expansion.linear_weights = canonical(exact)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in super().__getstate__().items() if name != "_expansion"
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if hasattr(self, "dual_coef_"):
            self._prepare()

    @property
    def _function(self) -> KernelExpansion:
        return self._expansion

    @property
    def _rests_on_weights(self) -> bool:
        """Whether a linear kernel's fit stopped short, and its vectors do not sum to `coef_`."""
        return hasattr(self, "_linear_weights") and not self.certificate_.converged

    @property
    def coef_(self) -> Matrix:
        """The weight of each column in each function. Only the linear kernel has them."""
        if not hasattr(self, "_kernel") or not self._kernel.is_linear:
            raise AttributeError("coef_ is only available after a fit with kernel='linear'.")
        return self._expansion.linear_weights

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_expansion")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = True
        return tags


class SharedVectors(KernelMachine):
    """A kernel machine whose functions all use every vector, which need not be a training row.

    `dual_coef_` has a row for each function. There is no `support_` or `n_support_`.
    """

    _balanced: ClassVar[bool] = False

    def _check_vectors(self) -> None:
        shape = self._function_count(), self.support_vectors_.shape[0]
        self._check_shapes({"dual_coef_": shape})
