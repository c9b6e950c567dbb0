"""Threads, forks and joblib's workers all give the answers of a plain call."""

import multiprocessing
import os
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from numba.core.compiler_lock import global_compiler_lock
from numpy.testing import assert_array_equal
from samples import NAMES, make, rows_and_targets, scores

import widemargin as wm
from widemargin.backends.cpu import expansion
from widemargin.native.jit import clock

MODELS = [*NAMES, "LinearSVC", "LinearSVR", "Ridge", "NystroemSVC", "NystroemSVR"]

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.* may lead to deadlocks")


def data(name):
    return rows_and_targets(name, 900, 30, classes=3)


def fitted(name):
    X, y = data(name)
    small = {"n_components": 30} if name.startswith("Nystroem") else {}
    model = make(name, **small)
    return model.set_params(**dict.fromkeys({"n_jobs"} & set(model.get_params()), 2)).fit(X, y), X


def answers(name):
    return scores(*fitted(name))


@pytest.fixture(scope="module")
def expected():
    return [answers(name) for name in MODELS]


def assert_same(found, expected):
    for one, other in zip(found, expected, strict=True):
        assert_array_equal(one, other)


def in_a_fork(function, arguments):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return pool.map_async(function, arguments).get(timeout=120)


def test_fits_in_threads(expected):
    with ThreadPoolExecutor(8) as pool:
        assert_same(pool.map(answers, MODELS * 2), expected * 2)


def test_threads_share_a_model_from_its_first_prediction(expected):
    for name, wanted in zip(MODELS, expected, strict=True):
        (model, X), start = fitted(name), threading.Barrier(6)

        def predict(_, model=model, X=X, start=start):
            start.wait()
            return scores(model, X)

        with ThreadPoolExecutor(6) as pool:
            assert_same(pool.map(predict, range(6)), [wanted] * 6)


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_fits_inside_joblib(expected, backend):
    models = [fitted(name)[0] for name in MODELS]
    X, targets = data("SVR")[0], [data(name)[1] for name in MODELS]
    # With so low a limit, workers get their arrays as read-only memory maps.
    with joblib.Parallel(2, backend=backend, max_nbytes=1000) as parallel:
        models = parallel(joblib.delayed(m.fit)(X, y) for m, y in zip(models, targets, strict=True))
        methods = (getattr(model, "decision_function", model.predict) for model in models)
        assert_same(parallel(joblib.delayed(method)(X) for method in methods), expected)


@forks
def test_fits_after_a_fork(expected):
    assert_same(in_a_fork(answers, MODELS), expected)


def compile_and_keep_time(_):
    with global_compiler_lock:
        pass
    before = clock()
    time.sleep(0.01)
    return clock() > before


@forks
def test_a_fork_while_another_thread_compiles():
    def compile_for_a_while():
        with global_compiler_lock:
            started.set()
            time.sleep(0.3)

    started = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(compile_for_a_while)
        started.wait()
        assert in_a_fork(compile_and_keep_time, [0]) == [True]


@forks
def test_a_fork_while_another_thread_predicts(expected, monkeypatch):
    def paused(*arguments):
        monkeypatch.undo()
        started.set()
        forked.wait()
        return expansion.row_statistics(*arguments)

    (model, X), started, forked = fitted(MODELS[0]), threading.Event(), threading.Event()
    monkeypatch.setattr(expansion, "row_statistics", paused)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(model.predict, X)
        try:
            assert started.wait(60)
            assert_same(in_a_fork(answers, MODELS[:1]), expected[:1])
        finally:
            forked.set()


def test_tables_and_reports_in_threads_leave_the_process_as_it_was(tmp_path):
    X, y = rows_and_targets("SVC", 80, 2)
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": np.where(y, "yes", "no")})

    def work(number):
        model = wm.fit(table, target="y", model="svm", parameters={"C": 1, "gamma": 0.5})
        wm.report(model, tmp_path / f"{number}.html")
        return model.predict(table)

    alone, settings = work(0), dict(mpl.rcParams)
    with warnings.catch_warnings(record=True, action="always") as caught:
        with ThreadPoolExecutor(3) as pool:
            assert_same(pool.map(work, range(3)), [alone] * 3)
        warnings.warn("still heard", stacklevel=1)
    assert [str(warning.message) for warning in caught][-1:] == ["still heard"]
    assert dict(mpl.rcParams) == settings
