"""What a second core gives a fit, and the share of its work that no more cores can take."""

import threading
import time
from functools import partial
from unittest import mock

from measure import best_time, header, row
from sklearn.model_selection import StratifiedKFold

import widemargin as wm
from widemargin.native.threads import Team


def _fit(work, threads):
    parameters = work.parameters
    if work.estimator.startswith("Tuned"):
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        parameters = {"param_grid": parameters, "cv": folds}
    getattr(wm, work.estimator)(**parameters, n_jobs=threads).fit(work.X, work.y)


def _serial_share(work):
    """Of the processor time of a fit on two threads, what is spent outside any divided work."""
    each, caller, divided = Team.each, threading.get_ident(), []

    def timed(team, task, items, limit=0):
        is_nested = threading.get_ident() != caller or None in divided
        if is_nested or len(items) < 2 or limit == 1:
            return each(team, task, items, limit)
        divided.append(None)
        started = time.thread_time()
        each(team, task, items, limit)
        divided[-1] = time.thread_time() - started
        return None

    own, whole = time.thread_time(), time.process_time()
    with mock.patch.object(Team, "each", timed):
        _fit(work, 2)
    return (time.thread_time() - own - sum(divided)) / (time.process_time() - whole)


def scaling(workloads):
    header("Workload", "One core, s", "Two cores, s", "Gain", "Serial share")
    for name, work in workloads:
        _fit(work, 2)  # compiles
        one, two = (best_time(partial(_fit, work, threads))[0] for threads in (1, 2))
        row(name, one, two, f"{one / two:.2f}x", f"{_serial_share(work):.0%}")
