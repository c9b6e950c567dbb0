"""Two weekdays have the same cosine but for rounding, and a warp must not tell them apart by it."""

import numpy as np
import pandas as pd
from exporting import Served, assert_near

import widemargin as wm


def test_onnx_runtime_gives_its_answers(tmp_path):
    random = np.random.default_rng(0)
    numbers = 18_262 + random.integers(700, size=400)
    days = pd.to_datetime(numbers, unit="D")
    table = pd.DataFrame({"day": days, "y": (days.day_of_week == 4) + random.normal(0, 0.1, 400)})
    model = wm.fit(table, target="y", model="learnt-kernel", time=False, group=False)
    found = Served(model, tmp_path)(table.assign(day=86_400.0 * numbers))[0]
    assert_near(found.ravel(), model.predict(table), 1e-8)
