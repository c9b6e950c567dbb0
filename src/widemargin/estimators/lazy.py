"""Dask arrays and frames as predictions' input. Nothing here imports Dask until one is given."""

import copy
import functools
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_is_fitted, validate_data

Method = TypeVar("Method", bound=Callable[..., Any])

# The tasks with which Dask's shuffles and joins begin. A persisted result has none of them.
_SHUFFLING = re.compile(r"shuffle-partition|(shuffle|hash-join)-transfer|inter-broadcastjoin")


def is_lazy(X: Any) -> bool:
    return hasattr(X, "__dask_graph__")


def _is_frame(X: Any) -> bool:
    return hasattr(type(X), "columns") and X.ndim == 2


def _is_array(X: Any) -> bool:
    return hasattr(type(X), "chunks")  # a frame may have a column of that name


def blocks_of(collection: Any) -> list[Any]:
    """An array or a frame as delayed blocks of whole rows."""
    if not _is_array(collection):
        return list(collection.to_delayed())
    whole = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    return list(whole.to_delayed().ravel())


def check_order(tasks: Iterable[Any], name: str) -> None:
    """Refuse a collection whose rows may come in another order each time that they are read."""
    if any(map(_SHUFFLING.search, {str(k[0] if isinstance(k, tuple) else k) for k in tasks})):
        raise ValueError(
            f"{name} comes from a shuffle, sort, set_index or merge, after which Dask does not "
            "keep the rows of X and y in one order. Write the frame to Parquet and read that, or "
            "use frame = frame.persist(), before you take X and y from it."
        )


def outline(X: Any) -> Any:
    """Something small with the columns of a Dask array or frame."""
    if _is_frame(X):
        return X._meta
    if not (_is_array(X) and X.ndim == 2 and X.shape[1] > 0):
        found = f"has the shape {X.shape}" if _is_array(X) else "is neither"
        raise ValueError(
            "X must be a frame, or an array of two dimensions with a known number of columns, but "
            f"this {type(X).__name__} {found}."
        )
    return np.zeros((0, X.shape[1]))


def for_workers(model: Any) -> Any:
    """A copy that later fits leave alone. It takes plain rows, on one thread."""
    frozen = copy.copy(model)
    frozen.n_jobs, frozen.verbose = 1, False
    vars(frozen).pop("feature_names_in_", None)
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
        return _lazily(model, method.__name__, X) if is_lazy(X) else method(model, X)

    return cast(Method, wrapped)


def _lazily(model: Any, name: str, X: Any) -> Any:
    import dask
    import dask.array

    check_is_fitted(model)
    validate_data(model, outline(X), reset=False, skip_check_array=True)
    blocks = blocks_of(X)
    heights = X.chunks[0] if _is_array(X) else [np.nan] * len(blocks)
    apply = _OnBlock(model, name)
    shared, like = dask.delayed(apply, traverse=False), apply.nothing
    parts = [
        dask.array.from_delayed(shared(block), (height, *like.shape[1:]), meta=like)
        for block, height in zip(blocks, heights, strict=True)
    ]
    return dask.array.concatenate(parts)


def _scored(metric: Callable[..., float], *columns: Any) -> float:
    if is_lazy(columns[1]):
        check_order(columns[1].dask, "X")
    truth, predicted, weights = (each.compute() if is_lazy(each) else each for each in columns)
    return metric(truth, predicted, sample_weight=weights)


class Classifier(ClassifierMixin):  # type: ignore[misc]
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. With Dask, y and the predictions are gathered, but not X."""
        return _scored(accuracy_score, y, self.predict(X), sample_weight)


class Regressor(RegressorMixin):  # type: ignore[misc]
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R squared. With Dask, y and the predictions are gathered, but not X."""
        return _scored(r2_score, y, self.predict(X), sample_weight)
