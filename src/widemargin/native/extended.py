"""Residuals in twice float64's precision, as pairs of a value and its rounding error.

The sums and products are the error-free ones of Ogita, Rump and Oishi (2005).
"""

import numpy as np

from widemargin.native.jit import compiled, helper
from widemargin.native.memory import Array
from widemargin.native.rows import Rows, column_at, span
from widemargin.native.simd import at, product_error


@helper
def two_sum(a: float, b: float) -> tuple[float, float]:
    high = a + b
    from_b = high - a
    return high, (a - (high - from_b)) + (b - from_b)


@helper
def _add_product(high: float, low: float, a: float, b: float) -> tuple[float, float]:
    high, error = two_sum(high, a * b)
    return high, low + (error + product_error(a, b))


@compiled
def exact_residuals(
    rows: Rows, picked: Array, centre: Array, w: Array, y: Array, weights: Array, sums: Array
) -> None:
    """With r = y - X w[:-1] - w[-1], add [X - centre, 1, r]' (weights * r) to `sums`."""
    width, sparse = rows.width, len(rows.starts) > 0
    base, base_low = -w[width], 0.0
    for k in range(width if sparse else 0):  # sparse values are stored centred
        base, base_low = _add_product(base, base_low, centre[k], -w[k])
    for i in range(len(picked)):
        if weights[i] == 0:
            continue
        start, stop = span(rows, picked[i])
        high, low = _add_product(base, base_low, y[i], np.float64(1))
        for entry in range(start, stop):
            value = np.float64(at(rows.values, entry))
            high, low = _add_product(high, low, value, -w[column_at(rows, entry, start)])
        r, low = two_sum(high, low)
        high, low = weights[i] * r, product_error(weights[i], r) + weights[i] * low
        for entry in range(start, stop + 2):
            if entry < stop:
                k = column_at(rows, entry, start)
                shift = 0.0 if sparse else -centre[k]
                centred, rest = two_sum(np.float64(at(rows.values, entry)), shift)
            else:
                k, centred, rest = width + entry - stop, 1.0 if entry == stop else r, 0.0
            small = sums[1, k] + (centred * low + rest * high)
            sums[0, k], sums[1, k] = _add_product(sums[0, k], small, centred, high)
