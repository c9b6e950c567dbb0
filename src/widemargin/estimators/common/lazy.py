"""`predict` and `score` for Dask arrays and frames. Dask is not imported until one is given."""

import copy
import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from widemargin.estimators.common.callbacks import CALLBACK_STATE
from widemargin.estimators.common.scikit import ClassifierMixin, RegressorMixin
from widemargin.native.memory import Array
from widemargin.predictors.heads import ValueHead

Method = TypeVar("Method", bound=Callable[..., Any])


def is_lazy(X: Any) -> bool:
    """An xarray has a Dask collection's methods even when its values are in memory."""
    dask = sys.modules.get("dask") if hasattr(X, "__dask_graph__") else None
    return dask is not None and bool(dask.is_dask_collection(X))


def unwrapped(X: Any) -> Any:
    """The Dask array inside a lazy xarray. Anything else is itself."""
    return X.data if is_lazy(X) and not hasattr(X, "to_delayed") and hasattr(X, "data") else X


def check_rows_meet(X: Any, y: Any, weights: Any) -> None:
    if is_lazy(X) or is_lazy(y) or is_lazy(weights):
        from widemargin.backends.dask.row_order import check_pairing

        check_pairing(*map(unwrapped, (X, y, weights)))


def outline(X: Any) -> Any:
    """Something small with the columns of a Dask array or frame."""
    from widemargin.backends.dask.cluster import is_array

    if hasattr(type(X), "columns") and X.ndim == 2:
        return X._meta
    if not (is_array(X) and X.ndim == 2 and X.shape[1] > 0):
        found = f"has the shape {X.shape}" if is_array(X) else f"is a {type(X).__name__}"
        raise ValueError(
            "X must be a frame, or an array of two dimensions with a known number of columns, but "
            f"it {found}."
        )
    return np.zeros((0, X.shape[1]))


def for_workers(model: Any) -> Any:
    """A copy that later fits leave alone. It takes plain rows, on one thread."""
    frozen = copy.copy(model)
    frozen.n_jobs, frozen.verbose = 1, False
    for name in "feature_names_in_", "_history", *CALLBACK_STATE:
        vars(frozen).pop(name, None)
    return frozen


class _OnBlock:
    def __init__(self, model: Any, name: str) -> None:
        self._model, self._name = for_workers(model), name
        self.nothing = self(np.zeros((1, model.n_features_in_)))[:0]

    def __call__(self, block: Any) -> Any:
        if block.shape[0] == 0:
            return self.nothing
        rows = block.to_numpy(np.float64, na_value=np.nan) if hasattr(block, "columns") else block
        return getattr(self._model, self._name)(rows)


def by_blocks(method: Method) -> Method:
    """Given a Dask array or frame, the method returns a lazy array."""

    @functools.wraps(method)
    def wrapped(model: Any, X: Any) -> Any:
        return _lazily(model, method.__name__, unwrapped(X)) if is_lazy(X) else method(model, X)

    return cast(Method, wrapped)


def _lazily(model: Any, name: str, X: Any) -> Any:
    import dask
    import dask.array

    from widemargin.backends.dask.cluster import delayed_blocks, is_array

    check_is_fitted(model)
    validate_data(model, outline(X), reset=False, skip_check_array=True)
    blocks = delayed_blocks(X, to_outlive=True)
    heights = X.chunks[0] if is_array(X) else [np.nan] * len(blocks)
    apply = _OnBlock(model, name)
    shared, like = dask.delayed(apply, traverse=False), apply.nothing
    parts = [
        dask.array.from_delayed(shared(block), (height, *like.shape[1:]), meta=like)
        for block, height in zip(blocks, heights, strict=True)
    ]
    return dask.array.concatenate(parts)


def _scored(metric: Callable[..., float], model: Any, X: Any, y: Any, weights: Any) -> float:
    check_rows_meet(X, y, weights)
    columns = unwrapped(y), model.predict(X), unwrapped(weights)
    truth, predicted, weights = (each.compute() if is_lazy(each) else each for each in columns)
    return metric(truth, predicted, sample_weight=weights)


class Classifier(ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. With Dask, y and the predictions are gathered, but not X."""
        from sklearn.metrics import accuracy_score  # slow to import

        return _scored(accuracy_score, self, X, y, sample_weight)


class Regressor(RegressorMixin):
    _errors: Array | None = None  # on held-out rows, from `ranked_errors`

    @property
    def _head(self) -> ValueHead:
        return ValueHead(errors=self._errors)

    @by_blocks
    def predict(self, X: Any) -> Array:
        """The estimated target of each row."""
        return cast(Array, self._apply(X, "predict"))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R squared. With Dask, y and the predictions are gathered, but not X."""
        from sklearn.metrics import r2_score  # slow to import

        return _scored(r2_score, self, X, y, sample_weight)
