"""Exact Shapley values beside shap's KernelExplainer, and their cost on wide rows."""

import subprocess
import sys
from functools import partial

import numpy as np
import workloads
from footprint import megabytes
from measure import best_time, header, row

import widemargin as wm

_BACKGROUND = 100  # the most that KernelExplainer takes without a warning
_SIZES = (1, 100), (3, 100), (10, 100), (3, 10), (10, 10)  # rows and background rows
_LEAST_SPEED, _MOST_MEGABYTES, _LARGEST_DIFFERENCE = 20, 500, 1e-8


def _fitted(work):
    model = getattr(wm, work.estimator)(**work.parameters).fit(work.X, work.y)
    return model, work.X[:_BACKGROUND]


def race(work):
    """Returns whether the values are shap's, and those of several rows come soon enough.

    shap is given widemargin's own `predict`, which is the fastest that it could have.
    """
    import shap

    model, good = _fitted(work)[0], True
    header("Rows", "Background", "Explain, s", "KernelExplainer, s", "Speed", "Largest difference")
    for count, others in _SIZES:
        rows, background = work.held_out[:count], work.X[:others]
        explainer = shap.KernelExplainer(model.predict, background)
        mine, found = best_time(partial(wm.explain, model, rows, background, verbose=False))
        other, values = best_time(partial(explainer.shap_values, rows, silent=True))
        difference = float(np.abs(found.values - values).max())
        is_judged = count >= 10 or (count > 1 and others == _BACKGROUND)
        good &= difference <= _LARGEST_DIFFERENCE and (
            not is_judged or other >= _LEAST_SPEED * mine
        )
        row(count, others, mine, other, f"{other / mine:.0f}x", difference)
    return good


def costs(names):
    """Each in a fresh process, whose whole peak is given. Linux only."""
    header("Workload", "Features", "Support vectors", "Rows", "Seconds", "Peak, MB", "Sum's error")
    return sum(subprocess.call([sys.executable, __file__, name]) != 0 for name in names) == 0


def _cost(name):
    work = getattr(workloads, name)()
    (model, background), rows = _fitted(work), work.held_out[: 1000 if name == "california" else 20]
    wm.explain(model, rows[:2], background[:2])  # compiles
    seconds, found = best_time(partial(wm.explain, model, rows, background, verbose=False), 2)
    outputs = model.predict(rows) if name == "california" else found.outputs
    error = float(np.abs(found.base_values + found.values.sum(axis=1) - outputs).max())
    counts = (f"{count:,}" for count in (rows.shape[1], len(model.support_), rows.shape[0]))
    row(name, *counts, seconds, round(peak := megabytes("VmHWM")), error)
    return error <= _LARGEST_DIFFERENCE and (name != "california" or peak < _MOST_MEGABYTES)


if __name__ == "__main__":
    sys.exit(not _cost(sys.argv[1]))
