"""Refuses Dask collections whose rows may not meet their own targets.

X, y and the weights are paired by position, and each is computed by itself.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd

# The tasks with which Dask's shuffles and joins begin. A persisted result has none of them.
_UNSTABLE = re.compile(
    r"shuffle-partition|(shuffle|hash-join)-transfer|inter-broadcastjoin|groupby-part"
)
_STABLE = re.compile(r"(simple|task)shuffle-")  # these give the same new order every time
_CURE = (
    "so they could meet the wrong targets. Take X, y and the weights from one frame, after you "
    "write it to Parquet and read that, or use frame = frame.persist()."
)
_SHUFFLED = (
    "These rows come from a shuffle, sort, set_index or merge, after which Dask does not keep them "
    f"in one order, {_CURE}"
)
_REORDERED = f"The rows of X, y or the weights come in different orders, {_CURE}"
_MODULUS = 1 << 64


def _has(graph: Mapping[Any, Any], tasks: re.Pattern[str]) -> bool:
    return any(map(tasks.search, {str(k[0] if isinstance(k, tuple) else k) for k in graph}))


def check_order(graph: Mapping[Any, Any]) -> None:
    """Refuse rows that may come in another order each time that they are read."""
    if _has(graph, _UNSTABLE):
        raise ValueError(_SHUFFLED)


class Order(NamedTuple):
    """A checksum of some values, and another that also depends on their order."""

    length: int
    values: int
    places: int

    @classmethod
    def of(cls, values: Any) -> "Order":
        index = values if isinstance(values, pd.Index) else pd.Index(np.ravel(values))
        keys = pd.util.hash_pandas_object(index).to_numpy()
        return cls(len(keys), int(keys.sum()), int(keys @ np.arange(len(keys), dtype=np.uint64)))

    @classmethod
    def of_all(cls, blocks: Iterable["Order"]) -> "Order":
        length = values = places = 0
        for block in blocks:
            values, places = values + block.values, places + block.places + length * block.values
            length += block.length
        return cls(length, values % _MODULUS, places % _MODULUS)

    def check(self, other: "Order") -> None:
        """Refuse the same values in another order."""
        if self != other and self[:2] == other[:2]:
            raise ValueError(_REORDERED)


def check_pairing(*given: Any) -> None:
    """Of X, y and the weights, at least one is a Dask collection.

    Indexes that merely differ say nothing, as each file may number its own rows. But after a
    shuffle, only equal indexes show that the rows are still together.
    """
    given = tuple(each for each in given if each is not None and not np.isscalar(each))
    if len(given) < 2:
        return
    shuffled, indexes = [], []
    for each in given:
        graph = each.__dask_graph__() if dask.is_dask_collection(each) else {}
        check_order(graph)
        shuffled.append(_has(graph, _STABLE))
        if hasattr(each, "loc"):
            indexes.append(each.index)
    if any(shuffled) and not (all(shuffled) and len(indexes) == len(given)):
        raise ValueError(_SHUFFLED)
    if len(indexes) < 2:
        return
    first, *others = map(_order_of, indexes)
    for other in others:
        first.check(other)
        if any(shuffled) and other != first:
            raise ValueError(_SHUFFLED)


def _order_of(index: Any) -> Order:
    if isinstance(index, pd.Index):
        return Order.of_all([Order.of(index)])
    return Order.of_all(dask.compute(*map(dask.delayed(Order.of), index.to_delayed())))
