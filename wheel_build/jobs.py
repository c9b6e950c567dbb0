"""Small everyday jobs, run so that whatever they compile can go into the wheel.

`python jobs.py PROCESSOR` leaves the code in NUMBA_CACHE_DIR. The jobs use only the public
interface, so they follow any change to the compiled functions and their argument types.
"""

import gc
import multiprocessing
import os
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import joblib
import numpy as np
import scipy.sparse as sp

import widemargin as wm
from widemargin.native.processors import FAMILIES

_MOST_WORKERS = 4  # each takes about 400 MB, and more would only compile the same functions


def _rows(count, width, classes=2):
    """Rows, their overlapping classes, and a quantity."""
    random = np.random.default_rng(0)
    X = random.normal(size=(count, width))
    quantity = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * random.normal(size=count)
    return X, quantity.argsort().argsort() * classes // count, quantity


def _fit_table(X, target):
    table = {f"x{k}": column for k, column in enumerate(X.T)}
    table["kind"] = np.where(X[:, 0] > 0, "a", "b")
    wm.fit(table | {"y": target}, target="y").predict(table)


def thousands_of_rows():
    """These take the float32 path."""
    X, labels, quantity = _rows(5000, 8)
    wm.SVC().fit(X, labels).predict(X)
    wm.SVR().fit(X, quantity)
    wm.SVC().fit(*_rows(3000, 8, classes=5)[:2])
    wm.SVC(n_jobs=2).fit(*_rows(3000, 60)[:2])
    wm.SVC().fit(*_rows(6000, 20)[:2])
    X, labels, _ = _rows(3000, 200, classes=3)
    wm.SVC(C=100).fit(X, labels == 1)  # needs float64 for its proof
    wm.SVC().fit(X[:1000].round().repeat(11, axis=1), labels[:1000])  # too wide to come on demand
    wm.SVC().fit(X > 1, labels)
    wm.SVC().fit((X > 1) * X[0] + 1, labels).predict(
        X
    )  # sparse about each column's commonest value
    wm.SVC().fit(X.astype(np.float32), labels).predict(X.astype(np.float32))


def searches():
    """A large C takes the folds to float64, and wide rows share one stored matrix."""
    X, labels, _ = _rows(1500, 4)
    wm.TunedSVC(param_grid={"C": [1.0, 30_000.0], "gamma": [0.001, 1.0]}).fit(X, labels)
    for width in 8, 1100:
        X, labels, _ = _rows(3000, width, classes=10)
        wm.TunedSVC(param_grid={"C": [1.0, 2.0]}).fit(X, labels).predict(X)


def table_of_classes():
    _fit_table(*_rows(300, 5, classes=3)[:2])
    _fit_table(*_rows(300, 5)[:2])


def few_rows():
    for classes in 10, 3, 2:
        X, labels, _ = _rows(200, 8, classes)
        wm.SVC().fit(X, labels).predict(X)
        wm.SVC(probability=True).fit(X, labels).predict_proba(X)


def table_of_quantities():
    X, _, quantity = _rows(300, 5)
    _fit_table(X, quantity)


def explanations():
    X, labels, _ = _rows(200, 8)
    wm.explain(wm.SVC().fit(X, labels), X)


def sparse_rows():
    X, labels = sp.random(500, 2000, 0.01, "csr", random_state=0), np.arange(500) % 2
    for model in wm.LinearSVC(), wm.LogisticRegression(), wm.SVC():
        model.fit(X, labels).predict(X)


# Workers load what the others have compiled, so the first jobs are those that share the least.
JOBS = (
    thousands_of_rows,
    table_of_classes,
    searches,
    few_rows,
    table_of_quantities,
    explanations,
    sparse_rows,
)


def _run(job):
    gc.disable()  # the compiler makes millions of objects, and the process is short-lived
    warnings.simplefilter("ignore")
    job()


def main(processor):
    if processor != "host":
        os.environ.update(NUMBA_CPU_NAME=processor, NUMBA_CPU_FEATURES=FAMILIES[processor])
    workers = min(joblib.cpu_count(), _MOST_WORKERS)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        running = [pool.submit(_run, job) for job in JOBS]
    for each in running:
        each.result()


if __name__ == "__main__":
    main(sys.argv[1])
