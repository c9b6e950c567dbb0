"""What other threads do during SMO leaves the proof true and the model repeatable."""

import gc
import threading
import time
import weakref
from collections import deque

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import make, rows_and_targets
from sklearn.exceptions import ConvergenceWarning

from widemargin.backends.cpu import cache
from widemargin.native.threads import Team
from widemargin.solvers.dual import descent, side_work
from widemargin.solvers.dual import solver as dual


@pytest.fixture
def calls(monkeypatch):
    """Makes small problems use side work, and records the rows of each use."""
    found = {"late": [], "early": []}
    late, early = side_work.LateUpdate.tasks, side_work.EarlyProduct.product

    def tasks(update, *others):
        found["late"].append(len(update.rows))
        return late(update, *others)

    def product(self, rows, beta):
        found["early"].append(len(rows))
        return early(self, rows, beta)

    monkeypatch.setattr(side_work.LateUpdate, "tasks", tasks)
    monkeypatch.setattr(side_work.EarlyProduct, "product", product)
    monkeypatch.setattr(side_work, "_TASK", 20_000)
    monkeypatch.setattr(descent, "_WORTH_WAITING", 0)
    monkeypatch.setattr(cache, "ON_DEMAND_ROWS", range(10**6, 10**6))
    return found


def noisy(name):
    X, y = rows_and_targets(name, 3000, 5)
    return X, np.where(np.arange(len(y)) % 5, y, y[::-1])


def true_violation(model, X, y):
    return oracles.violation(model, oracles.kernel_of(model, X, X), y)


@pytest.mark.parametrize("threads", [2, 5])
@pytest.mark.parametrize("name", ["SVC", "SVR", "NuSVR"])
def test_late_updates_and_an_early_proof_give_a_true_certificate(name, threads, calls):
    X, y = noisy(name)
    model = make(name, C=30, gamma=0.5, n_jobs=threads).fit(X, y)
    assert sum(calls["late"]) > 1000
    assert sum(calls["early"]) > 100
    assert true_violation(model, X, y) <= model.certificate_.violation + 1e-9 <= model.tol


def test_the_model_does_not_depend_on_how_much_idle_threads_get_done(calls, monkeypatch):
    X, y = noisy("SVR")
    helped = make("SVR", C=30, gamma=0.5, n_jobs=2).fit(X, y)
    monkeypatch.setattr(Team, "idle", 0)
    alone = make("SVR", C=30, gamma=0.5, n_jobs=2).fit(X, y)
    assert len(calls["early"]) >= 2
    assert_array_equal(alone.dual_coef_, helped.dual_coef_)
    assert alone.certificate_ == helped.certificate_


def test_late_updates_are_the_same_on_any_number_of_threads(calls):
    X, y = noisy("SVC")
    one, four = (make("SVC", C=30, gamma=0.5, n_jobs=threads).fit(X, y) for threads in (1, 4))
    assert sum(calls["late"]) > 1000
    assert_allclose(one.decision_function(X), four.decision_function(X), rtol=0, atol=1e-9)


@pytest.mark.parametrize("steps", [700, 3000])
def test_a_fit_that_is_cut_short_has_made_its_late_update(steps, calls):
    X, y = noisy("SVR")
    with pytest.warns(ConvergenceWarning):
        model = make("SVR", C=30, gamma=0.5, n_jobs=4, max_iter=steps).fit(X, y)
    beta, K = model.dual_coef_[0], oracles.kernel_of(model, X[model.support_], X[model.support_])
    objective = y[model.support_] @ beta - 0.1 * np.abs(beta).sum() - beta @ K @ beta / 2
    assert calls["late"][-1] > 0
    assert model.certificate_.dual == pytest.approx(objective, rel=2e-3)
    assert model.certificate_.violation == pytest.approx(true_violation(model, X, y), abs=0.01)


def test_a_fit_frees_its_memory_without_the_garbage_collector(calls, monkeypatch):
    plain, states = dual._DualRun.finish, []
    monkeypatch.setattr(
        dual._DualRun, "finish", lambda run: states.append(weakref.ref(run.state)) or plain(run)
    )
    make("SVR", C=30, gamma=0.5, n_jobs=2).fit(*noisy("SVR"))  # compiling leaves cycles
    gc.disable()
    try:
        make("SVR", C=30, gamma=0.5, n_jobs=2).fit(*noisy("SVR"))
        assert calls["early"]
        assert states[-1]() is None
    finally:
        gc.enable()


def test_optional_tasks_stop_with_the_main_one():
    has_begun, done = threading.Event(), []
    optional = deque([lambda: has_begun.set() or time.sleep(0.002)] * 5000)
    with Team(2) as team:
        side_work.run_beside(has_begun.wait, [lambda: done.append(1)] * 3, optional, team)
    assert done == [1, 1, 1]
    assert 0 < len(optional) < 5000


def test_the_proof_recomputes_only_rows_that_could_tip_it(monkeypatch):
    plain, counts = dual._DualRun._trust, []
    monkeypatch.setattr(
        dual._DualRun, "_trust", lambda run, *both: counts.append(len(both[0])) or plain(run, *both)
    )
    X, y = noisy("SVR")
    model = make("SVR", C=4, gamma=0.5).fit(X, y)
    assert true_violation(model, X, y) <= model.certificate_.violation + 1e-9 <= model.tol
    assert dual.SPOT_CHECKS < sum(counts) < 0.8 * np.count_nonzero(np.abs(model.dual_coef_) < 4)
