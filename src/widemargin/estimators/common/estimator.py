"""The frame of every fit: checks, threads, progress, and a last model that survives failure."""

import functools
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from widemargin.base.progress import ProgressBar, progress_bar
from widemargin.base.validation import PRECISIONS, canonical, checked_statistics, checked_weights
from widemargin.estimators.common.callbacks import Watched, watched_fit
from widemargin.estimators.common.display import Displayed
from widemargin.estimators.common.lazy import check_rows_meet, is_lazy, unwrapped
from widemargin.estimators.common.parameters import RunOptions
from widemargin.estimators.common.rules import RULES, Rule, check_parameters
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, RowStatistics, is_sparse
from widemargin.native.threads import Team, thread_count
from widemargin.predictors.functions import KernelExpansion, LinearFunction
from widemargin.predictors.heads import Head
from widemargin.predictors.predictor import Predictor
from widemargin.predictors.supplied import count_rows


def _is_copy(X: Any, given: Any) -> bool:
    """Whether checking the caller's rows has copied them."""
    if X is given or not (is_sparse(X) and is_sparse(given)):
        return X is not given and not is_sparse(X)
    values = getattr(given, "data", None)
    return not (isinstance(values, np.ndarray) and np.may_share_memory(X.data, values))


class Estimator(Watched, Displayed, RunOptions):
    """The base of every estimator but the tuned ones."""

    _rules: ClassVar[dict[str, Rule]] = RULES
    _several_targets: ClassVar[bool] = False

    _first_index: int | None = None  # see `Predictor`
    _keeps_history = False  # of its rows, for `partial_fit`
    intercept_: Any
    warm_start: bool
    time_limit: float | None
    tol: float

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to rows X and targets y. A row of weight k counts as k copies of it."""
        return self._fit(X, y, sample_weight)

    def _learn(
        self, X: Any, y: Any, weights: Array, team: Team, bar: ProgressBar, *, is_copy: bool
    ) -> None:
        """Set the fitted attributes."""
        raise NotImplementedError

    def _advise(self, X: Any) -> None:
        """Warn if the fit fell short."""
        raise NotImplementedError

    @property
    def _function(self) -> LinearFunction | KernelExpansion:
        raise NotImplementedError

    @property
    def _head(self) -> Head:
        raise NotImplementedError

    @property
    def _predictor(self) -> Predictor:
        """It follows any change to the fitted attributes or the parameters."""
        check_is_fitted(self, "intercept_")
        names, intercepts = getattr(self, "feature_names_in_", None), np.ravel(self.intercept_)
        facts = names, self._first_index, self.n_jobs
        return Predictor(self._function, intercepts, self._head, *facts)

    def _apply(self, X: Any, output: str) -> Array:
        """One of the head's outputs, such as "scores", for the caller's rows."""
        predictor, X = self._predictor, self._checked_rows(X, reset=False)
        if output == "predict":
            return predictor.predict(X)
        return predictor.values(X, getattr(predictor.head, output))

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> Self:
        check_parameters(self, self._rules)
        fit = functools.partial(self._fit_or_restore, X, y, sample_weight)
        watched_fit(self, fit, X, y, sample_weight, self._watched_steps)
        return self

    @property
    def _watched_steps(self) -> int:
        """The most steps that a fit reports to its callbacks."""
        return 0

    @contextmanager
    def _fitting(self) -> Iterator[tuple[Team, ProgressBar]]:
        """A fit that fails or is interrupted leaves the last model whole."""
        before = dict(self.__dict__)
        try:
            with (
                progress_bar(f"Fitting {type(self).__name__}", visible=self.verbose > 0) as bar,
                Team(thread_count(self.n_jobs)) as team,
            ):
                yield team, bar
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    def _fit_or_restore(self, X: Any, y: Any, sample_weight: Any) -> None:
        with (
            self._fitting() as (team, bar),
            self._checked_input(X, y, sample_weight) as (rows, targets, weights),
        ):
            self._learn(rows, targets, weights, team, bar, is_copy=_is_copy(rows, X))
        self._advise(rows)

    def _checked_input(
        self, X: Any, y: Any, sample_weight: Any
    ) -> AbstractContextManager[tuple[Any, Any, Any]]:
        check_rows_meet(X, y if y is None else self._required_targets(y), sample_weight)
        if is_lazy(X):
            from widemargin.estimators.common.dask_input import partitioned_input

            given = X, self._required_targets(y), sample_weight
            return partitioned_input(self, *map(unwrapped, given))
        X = self._checked_rows(X, reset=True)
        y, weights = self._checked_targets(y, X), checked_weights(sample_weight, count_rows(X))
        return nullcontext((X, y, weights))

    def _checked_rows(self, X: Any, *, reset: bool) -> Matrix:
        if is_lazy(X):
            raise TypeError(
                "This needs its rows in memory, and X is a Dask collection. Pass X.compute(), or a "
                "sample of it."
            )
        if self._is_plain(X, reset=reset):
            self.n_features_in_ = X.shape[1]
            return canonical(X)
        if is_sparse(X) and X.format == "csr" and X.ndim == 2:
            X = canonical(X)  # before any conversion trusts its indices
        # Images come as bytes, and float32 holds those exactly in half the memory.
        small = isinstance(X, np.ndarray) and X.dtype.kind in "biu" and X.itemsize <= 2
        options: dict[str, Any] = {"dtype": np.float32 if small else PRECISIONS}
        options |= {"accept_sparse": "csr", "order": "C", "ensure_all_finite": False}
        return canonical(validate_data(self, X, reset=reset, **options))

    def _statistics(self, X: Matrix, team: Team) -> RowStatistics:
        """Of checked rows. A value that is not finite is refused, with its column's name."""
        return checked_statistics(X, team, "X", getattr(self, "feature_names_in_", None))

    def _is_plain(self, X: Any, *, reset: bool) -> bool:
        """Whether scikit-learn's checks, which take longer than a small fit, would find nothing."""
        if type(X) is not np.ndarray or hasattr(self, "feature_names_in_"):
            return False
        usable = X.ndim == 2 and X.size > 0 and X.dtype in PRECISIONS
        return usable and (reset or X.shape[1] == self.n_features_in_)

    def _required_targets(self, y: Any) -> Any:
        """y, or None for a model that has no use for one."""
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        return y

    def _checked_targets(self, y: Any, X: Any) -> Any:
        if (y := self._required_targets(y)) is None:
            return None
        if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuf"):
            if self._several_targets:
                y = check_array(y, ensure_2d=False, ensure_all_finite=False, input_name="y")
            else:
                y = column_or_1d(y, warn=True)
        if len(y) != count_rows(X):
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {count_rows(X)} rows in X "
                f"and {len(y)} in y."
            )
        return y


def fit_once(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
    """A fit that `partial_fit` will never continue, and so keeps no record of its rows."""
    estimator._keeps_history = False
    vars(estimator).pop("_history", None)
    try:
        return estimator.fit(X, y, sample_weight)
    finally:
        vars(estimator).pop("_keeps_history", None)


def predictor_of(estimator: Any, **settings: Any) -> Predictor:
    """Of a fitted estimator or search. `settings` replace fields of its head."""
    predictor: Predictor = estimator._predictor
    return replace(predictor, head=replace(predictor.head, **settings)) if settings else predictor


def rows_for(estimator: Estimator, X: Any) -> Any:
    """A caller's rows, checked as `predict` checks them, for the estimator's predictor."""
    return estimator._checked_rows(X, reset=False)
