"""What a second core gives a fit, and the share of its work that no more cores can take."""

from functools import partial

from measure import best_time, header, row
from sklearn.model_selection import StratifiedKFold

import widemargin as wm


def _fit(work, threads):
    parameters = work.parameters
    if work.estimator.startswith("Tuned"):
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        parameters = {"param_grid": parameters, "cv": folds}
    getattr(wm, work.estimator)(**parameters, n_jobs=threads).fit(work.X, work.y)


def _serial_share(one, two):
    """Amdahl's law solved for s, as Karp and Flatt do: two = one * (s + (1 - s) / 2).

    So whatever a second core fails to halve counts as serial, be it waiting or the memory's speed.
    """
    return min(max(2 * two / one - 1, 0.0), 1.0)


def scaling(workloads):
    header("Workload", "One core, s", "Two cores, s", "Gain", "Serial share")
    for name, work in workloads:
        _fit(work, 2)  # compiles
        one, two = (best_time(partial(_fit, work, threads))[0] for threads in (1, 2))
        row(name, one, two, f"{one / two:.2f}x", f"{_serial_share(one, two):.0%}")
