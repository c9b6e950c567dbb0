"""Millions of rows: the low-rank SVM beside scikit-learn's, and Dask on Parquet files."""

import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import workloads
from footprint import megabytes
from measure import header, row

_COLUMNS, _ROWS_A_FILE, _FILES = 100, 50_000, 150  # 6 GB of float64


def _fit_board(who, rows):
    from sklearn.kernel_approximation import Nystroem
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    import widemargin as wm

    work, small = workloads.noisy_board(rows), workloads.noisy_board(20_000)
    if who == "widemargin":
        model = wm.NystroemSVC(**work.parameters).fit(small.X, small.y)  # compiles
    else:
        features = {name: work.parameters[name] for name in ("gamma", "n_components")}
        model = make_pipeline(Nystroem(**features, random_state=0), LinearSVC(C=1))
    started = time.perf_counter()
    model.fit(work.X, work.y)
    seconds = time.perf_counter() - started
    return seconds, model.score(work.held_out, work.truth), megabytes("VmHWM")


def low_rank():
    """Each fit has a process of its own, whose peak memory counts the data too. Linux only."""
    header("Contender", "Rows", "Fit, s", "Accuracy", "Peak, MB")
    for who, rows in ("widemargin", 200_000), ("widemargin", 2_000_000), ("scikit-learn", 200_000):
        line = [sys.executable, __file__, who, str(rows)]
        seconds, score, peak = json.loads(subprocess.check_output(line))
        row(who, f"{rows:,}", seconds, f"{score:.2%}", round(peak))


def _write_parquet(folder):
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = np.random.default_rng(0)
    truth = rng.normal(size=_COLUMNS) / 5
    for number in range(_FILES):
        columns = rng.normal(size=(_COLUMNS, _ROWS_A_FILE))
        y = truth @ columns + rng.logistic(size=_ROWS_A_FILE) > 0
        table = pa.table({f"x{k}": column for k, column in enumerate(columns)} | {"y": y})
        pq.write_table(table, folder / f"{number:03}.parquet", use_dictionary=False)
    return truth


def _fit_parquet(folder, workers):
    import dask.dataframe as dd
    from distributed import LocalCluster

    import widemargin as wm

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    local |= {"worker_dashboard_address": "127.0.0.1:0", "silence_logs": logging.ERROR}
    with (
        LocalCluster(
            n_workers=workers, threads_per_worker=1, memory_limit="1GB", **local
        ) as cluster,
        cluster.get_client() as client,
    ):
        table, born = dd.read_parquet(folder), set(client.nthreads())
        few = table.partitions[: 2 * workers]
        wm.LogisticRegression().fit(few.drop(columns="y"), few["y"])  # loads the compiled code
        started = time.perf_counter()
        model = wm.LogisticRegression().fit(table.drop(columns="y"), table["y"])
        seconds = time.perf_counter() - started
        assert set(client.nthreads()) == born, "a worker ran out of memory"
        return model, seconds, max(client.run(_peak).values())


def _peak():
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def on_dask():
    """A logistic regression on workers of one thread and 1 GB. It needs 6 GB of temporary disk."""
    import cloudpickle

    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    with tempfile.TemporaryDirectory() as name:
        truth = _write_parquet(folder := Path(name))
        os.sync()  # or the first fit would share the machine with the writing
        size = sum(file.stat().st_size for file in folder.iterdir()) / 1e9
        header("Workers", "Parquet, GB", "Fit, s", "Gap", "Largest error", "A worker's peak, MB")
        for workers in 2, 1:
            model, seconds, peak = _fit_parquet(folder, workers)
            error = float(np.abs(model.coef_[0] - truth).max())
            row(workers, size, seconds, f"{model.certificate_.gap:.0e}", error, round(peak))
    return model.certificate_.converged


if __name__ == "__main__":
    print(json.dumps(_fit_board(sys.argv[1], int(sys.argv[2]))))
