"""Equal rows are merged, in the order of their keys."""

import numpy as np
import pytest

from widemargin.native.duplicates import hashes, merge
from widemargin.native.rows import Rows
from widemargin.native.threads import Team


@pytest.mark.parametrize("count", [1, 1000, (1 << 20) + 5])
def test_distinct_rows_come_in_order_of_key(count):
    X = np.tile(np.arange(count), 2)[: count + 7, None] * 1.0
    y = np.zeros(len(X))
    with Team(1) as team:
        merged, keys = merge(Rows.of(X), y, y + 1, team), hashes(Rows.of(X), y, team)
    assert np.array_equal(np.sort(merged.first), np.arange(count))
    assert np.array_equal(X[merged.first[merged.distinct]], X)
    assert (np.diff(keys[merged.first] >> 1) >= 0).all()  # the longest table gives up one bit
