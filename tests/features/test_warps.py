"""A warp against NumPy's interpolation."""

import numpy as np
import pytest

from widemargin.features.learnt.warps import WarpTransform


@pytest.mark.parametrize("count", [2, 3, 4, 7, 25, 600])
def test_a_warp_joins_its_heights_and_is_level_beyond(count):
    random = np.random.default_rng(count)
    knots, heights = np.sort(random.normal(size=count)), random.normal(size=(2, count))
    x = np.concatenate([knots, 2 * random.normal(size=500), [-np.inf, np.inf]])
    warp = WarpTransform("x", 1, knots, tuple(heights), ("first", "second"))
    expected = np.column_stack([np.interp(x, knots, each) for each in heights])
    assert warp.after(np.column_stack([-x, x])) == pytest.approx(expected, abs=1e-12)
