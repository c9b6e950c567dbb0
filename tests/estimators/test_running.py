"""Threads, warm starts, progress and Ctrl-C."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import NAMES, make, rows_and_targets, scores

import widemargin as wm
from widemargin.solvers.dual import descent


@pytest.mark.parametrize(("name", "columns"), [("SVC", 5), ("SVC", 200), ("SVR", 5)])
def test_concurrent_fits_give_the_same_bits(name, columns):
    X, y = rows_and_targets(name, 3000, columns, classes=4)
    with ThreadPoolExecutor(3) as pool:
        models = list(pool.map(lambda _: make(name, n_jobs=3).fit(X, y), range(3)))
    alone = make(name, n_jobs=3).fit(X, y)
    for model in models:
        assert_array_equal(model.dual_coef_, alone.dual_coef_)
        assert model.certificate_ == alone.certificate_
    assert_allclose(make(name, n_jobs=1).fit(X, y).intercept_, alone.intercept_, atol=5e-3)


def test_a_rows_score_does_not_depend_on_its_batch():
    X, y = rows_and_targets("SVR", 3000, 20)
    model = wm.SVR().fit(X[:500], y[:500])
    assert_array_equal(model.predict(X)[[5, 2999]], model.predict(X[[5, 2999]]))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("classes", [2, 3])
def test_a_warm_start_saves_steps_and_reaches_the_same_optimum(name, classes):
    X, y = rows_and_targets(name, 900, classes=classes)
    model = make(name, gamma=0.3, warm_start=True)
    cold = model.fit(X[:880], y[:880]).certificate_.iterations
    assert model.fit(X[:880], y[:880]).certificate_.iterations < cold / 4
    K = oracles.kernel_of(model, X, X)
    for value in 0.7, 0.3:
        model.set_params(**{"nu" if hasattr(model, "nu") else "C": value}).fit(X, y)
        assert oracles.violation(model, K, y) <= model.tol


@pytest.mark.parametrize("name", NAMES)
def test_a_warm_start_on_other_data_does_no_harm(name):
    model = make(name, warm_start=True).fit(*rows_and_targets(name, 80))
    for rows, classes in (80, 2), (40, 2), (90, 3):
        X, y = rows_and_targets(name, rows, 3, classes=classes, seed=rows)
        assert_allclose(scores(model.fit(X, y), X), scores(make(name).fit(X, y), X), atol=1e-5)


def test_only_verbose_shows_progress(capsys):
    X, y = rows_and_targets("SVC", 900, classes=3)
    wm.SVC().fit(X, y)
    assert capsys.readouterr() == ("", "")
    wm.SVC(verbose=True).fit(X, y)
    out, err = capsys.readouterr()
    assert out == ""
    assert "Fitting SVC" in err
    assert "100%" in err


@pytest.mark.parametrize("classes", [2, 5])
def test_ctrl_c_ends_the_fit_and_all_its_threads(monkeypatch, classes):
    X, y = rows_and_targets("SVC", 20_000, classes=classes)
    calls, smo, threads = [], descent.smo, threading.active_count()

    def interrupting(*arguments):
        calls.append(threading.get_ident())
        if calls.count(threading.main_thread().ident) == 3:
            signal.raise_signal(signal.SIGINT)
        return smo(*arguments)

    monkeypatch.setattr(descent, "smo", interrupting)
    model = wm.SVC(C=100, n_jobs=2)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, np.random.default_rng(0).permutation(y))
    assert len(calls) < 40
    assert threading.active_count() == threads
    assert not hasattr(model, "classes_")
