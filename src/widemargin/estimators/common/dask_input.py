"""Checks a fit's Dask input where it lies, and cuts y and the weights to match X's blocks."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from widemargin.backends.dask.cluster import BlockSource, Cluster
from widemargin.backends.dask.row_order import Order
from widemargin.base.partitioned import Partitioned, each, kept, total
from widemargin.base.validation import (
    NO_WEIGHT,
    PRECISIONS,
    canonical,
    check_finite,
    check_weights,
    checked_statistics,
)
from widemargin.estimators.common.lazy import is_lazy, outline
from widemargin.estimators.common.partitioned_rows import PartitionedRows, SpreadTargets
from widemargin.estimators.common.rules import is_number
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, is_sparse
from widemargin.native.threads import Team

_SAMPLE = 64  # rows of a block that tell its middle


class _Facts(NamedTuple):
    height: int
    entries: int = 0
    size: int = 0  # in bytes
    single: bool = False
    middle: Array | None = None  # of dense rows


@contextlib.contextmanager
def partitioned_input(
    model: Any, X: Any, y: Any, sample_weight: Any
) -> Iterator[tuple[Any, Any, Any]]:
    """X, y and the weights as spread values, which are valid inside the block."""
    validate_data(model, outline(X), skip_check_array=True)
    with Cluster().running() as cluster:
        rows = _rows(cluster, X, getattr(model, "feature_names_in_", None))
        targets = None
        if y is not None:
            check = functools.partial(_checked_targets, several=model._several_targets)
            parts, shape = _aligned(cluster, y, "y", rows.heights, check)
            targets = SpreadTargets(parts, shape if model._several_targets else shape[:1])
        if sample_weight is None or is_number(sample_weight):
            level = _checked_weights(np.array([1.0 if sample_weight is None else sample_weight]))
            weights = each(np.repeat, level, each(len, rows.numbers))
        else:
            weights, _ = _aligned(
                cluster, sample_weight, "sample_weight", rows.heights, _checked_weights
            )
        if not total(np.sum, weights):
            raise ValueError(NO_WEIGHT)
        yield rows, targets, weights


def _in_block(check: Callable[..., Any], block: Any, number: int, *more: Any) -> Any:
    """Messages count rows from the start of their block, so they say which that is."""
    try:
        return check(block, *more)
    except ValueError as error:
        raise ValueError(f"In block {number}: {error}") from None


def _matrix(block: Any) -> Matrix:
    if is_sparse(block) and block.format == "csr":
        block = canonical(block)
    options = {"accept_sparse": "csr", "order": "C", "ensure_all_finite": False}
    return canonical(check_array(block, dtype=PRECISIONS, input_name="X", **options))


def _statistics_of(block: Any, names: Any) -> list[_Facts]:
    if block.shape[0] == 0:
        return [_Facts(0)]
    X = _matrix(block)
    checked_statistics(X, Team(1), "X", names)
    single = X.dtype == np.float32
    if is_sparse(X):
        return [_Facts(X.shape[0], X.nnz, X.data.nbytes + X.indices.nbytes, single)]
    return [_Facts(len(X), X.size, X.nbytes, single, _median(X[:: 1 + len(X) // _SAMPLE]))]


def _median(rows: Any) -> Array:
    """One of the values in each column, so that a constant column becomes exactly zero."""
    return np.asarray(np.quantile(rows, 0.5, axis=0, method="lower"), np.float64)


def _rows(cluster: Cluster, X: Any, names: Any) -> PartitionedRows:
    source, width = BlockSource.of_collection(X), X.shape[1]
    places = cluster.spread(BlockSource.of_values(range(len(source.keys))))
    facts = total(_in_block, _statistics_of, cluster.spread(source), places, names)
    filled = [number for number, block in enumerate(facts) if block.height]
    if not filled:
        raise ValueError("X has no rows.")
    facts = [facts[number] for number in filled]
    heights = np.array([block.height for block in facts])
    parts = each(_matrix, cluster.spread(source.take(filled)))
    if sum(block.size for block in facts) <= cluster.room():
        parts = kept(parts)
    edges = itertools.pairwise([0, *heights.cumsum().tolist()])
    numbers = cluster.spread(BlockSource.of_values([range(*pair) for pair in edges]))
    like = np.zeros((1, width), np.float32 if any(block.single for block in facts) else np.float64)
    if any(block.middle is None for block in facts):
        like[0, : 1 + sum(block.entries for block in facts) // heights.sum()] = 1
        return PartitionedRows(parts, heights, numbers, sp.csr_array(like), np.zeros(width))
    return PartitionedRows(
        parts, heights, numbers, like, _median([block.middle for block in facts])
    )


def _checked_targets(y: Array, *, several: bool) -> Array:
    y = y if several or y.ndim == 1 else column_or_1d(y)
    if y.dtype.kind == "O":  # as text is, and a nullable column that has become an array
        if (missing := pd.isna(y)).any():
            raise ValueError(f"Input y has a missing value at row {missing.nonzero()[0][0]}.")
        if all(isinstance(value, Real | np.bool_) for value in y.flat):
            y = np.array(y.tolist())
    if y.dtype.kind == "f":
        check_finite(y.reshape(len(y), -1).sum(axis=1), "y")
    return y


def _checked_weights(weights: Array) -> Array:
    weights = column_or_1d(weights, dtype=np.float64)
    check_weights(weights)
    return weights


def _listed(block: Any) -> tuple[list[tuple[int, ...]], list[Order]]:
    return [block.shape], [Order.of(np.asarray(block))]


def _joined(slices: list[slice], *blocks: Any) -> Array:
    return np.concatenate([np.asarray(b)[part] for b, part in zip(blocks, slices, strict=True)])


def _aligned(
    cluster: Cluster, values: Any, name: str, heights: Array, check: Callable[[Array], Array]
) -> tuple[Partitioned, tuple[int, ...]]:
    """An array or a Dask collection in blocks of these heights, checked; and its shape."""
    orders = None
    if is_lazy(values):
        source = BlockSource.of_collection(values)
        shapes, orders = total(_listed, cluster.spread(source))
    else:
        blocks = np.split(np.atleast_1d(values), heights.cumsum()[:-1])
        source, shapes = BlockSource.of_values(blocks), [block.shape for block in blocks]
    old, new = np.cumsum([0] + [shape[0] for shape in shapes]), np.cumsum([0, *heights])
    if old[-1] != new[-1]:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: {new[-1]} rows in X and "
            f"{old[-1]} in {name}."
        )
    pieces = [
        [
            (k, slice(max(start - old[k], 0), stop - old[k]))
            for k in range(old.searchsorted(start, "right") - 1, old.searchsorted(stop))
            if shapes[k][0]
        ]
        for start, stop in itertools.pairwise(new.tolist())
    ]
    places = cluster.spread(BlockSource.of_values(range(len(heights))))
    parts = kept(cluster.spread(source.regrouped(_joined, pieces)))
    if orders is not None:  # a function of the caller's may shuffle the rows anew at each reading
        Order.of_all(orders).check(Order.of_all(total(_listed, parts)[1]))
    parts = kept(each(_in_block, check, parts, places))
    return parts, (int(new[-1]), *max(shapes)[1:])
