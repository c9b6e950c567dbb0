"""What travels, and what happens when a worker dies or the user gives up."""

import gc
import os
import pickle
import signal
import threading
import time

import dask.array as da
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import widemargin as wm
from widemargin.backends.dask.cluster import Cluster


def generated(rows, blocks=4):
    X = da.random.default_rng(0).normal(size=(rows, 6), chunks=(rows // blocks, -1))
    return X, X[:, 0] + X[:, 1] > 0.5


def after_each_total(monkeypatch, hear):
    plain = Cluster.total

    def total(*arguments):
        hear(result := plain(*arguments))
        return result

    monkeypatch.setattr(Cluster, "total", total)


@pytest.mark.parametrize(
    "model", [wm.Ridge(), wm.LinearSVC(), wm.NystroemSVC(n_components=10), wm.SVC(C=100)], ids=repr
)
def test_the_rows_do_not_travel_to_the_client(model, monkeypatch):
    (X, y), sizes = generated(200_000), []
    after_each_total(monkeypatch, lambda result: sizes.append(len(pickle.dumps(result))))
    assert model.fit(X, y).certificate_.converged
    assert 0 < sum(sizes) < (0.1 if type(model) is wm.SVC else 0.01) * X.nbytes


@pytest.mark.parametrize(
    ("model", "turn"), [(wm.LinearSVC(loss="hinge", tol=1e-3), 25), (wm.SVC(), 8)], ids=repr
)
def test_the_loss_of_a_worker_changes_nothing(client, model, turn, monkeypatch):
    (X, y), heard = generated(8000), []
    expected = clone(model).fit(X, y)
    processes = client.run(os.getpid)

    def kill_at_the_turn(result):
        heard.append(result)
        if len(heard) == turn:
            held = client.has_what()
            os.kill(processes[max(held, key=lambda worker: len(held[worker]))], signal.SIGKILL)

    after_each_total(monkeypatch, kill_at_the_turn)
    model.fit(X, y)
    assert len(heard) > turn
    assert_allclose(model.certificate_.primal, expected.certificate_.primal, 1e-12)
    assert_allclose(model.decision_function(X).compute(), expected.decision_function(X).compute())


def test_a_newton_step_takes_few_round_trips(monkeypatch):
    heard = []
    after_each_total(monkeypatch, heard.append)
    model = wm.LinearSVC(loss="hinge").fit(*generated(20_000))
    assert len(heard) <= 7 * model.n_iter_


@pytest.mark.parametrize("as_frame", [False, True])
def test_persisted_rows(client, as_frame):
    X, y = generated(400)
    X = X.to_dask_dataframe(columns=list("abcdef")) if as_frame else X
    model = wm.Ridge().fit(X.persist(), y.persist())
    assert_allclose(model.coef_, wm.Ridge().fit(X.compute(), y.compute()).coef_)
    lazy = model.predict((2 * X).persist())  # which nothing else refers to
    gc.collect()
    time.sleep(0.1)
    assert_allclose(lazy.compute(), model.predict(2 * X.compute()))


def test_ctrl_c_cancels_the_clusters_work(client, tmp_path):
    def slow(block, block_id=None):
        (tmp_path / str(block_id)).touch()
        time.sleep(0.2)
        return block

    def interrupt_once_started():
        while not any(tmp_path.iterdir()):
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    X, y = generated(2000, blocks=200)
    threading.Thread(target=interrupt_once_started, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        wm.LogisticRegression().fit(X.map_blocks(slow, meta=X._meta), y)
    for _ in range(100):
        if not (tasks := client.cluster.scheduler.tasks):
            break
        time.sleep(0.05)
    assert not tasks
    assert len(list(tmp_path.iterdir())) < 100
