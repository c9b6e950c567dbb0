"""`wm.outliers` on labelled data, beside scikit-learn's detectors and the released package.

    python benchmarks/outliers.py [--released SRC]

SRC is the `src` folder of a checkout of the release. The status is 1 if our mean AUC is below a
peer's, or if we find fewer of the series' labelled windows than the release.
"""

import argparse
import json
import multiprocessing
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from measure import header, row
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale

_LABELS = {"mammography": "class", "creditcard_sample": "Class", "forest_cover": "outlier"}
_SEEDS, _NEIGHBOURS = 3, (5, 20)


def aucs(path, label):
    """Ours, then the mean over some forests, then each distance to a neighbour."""
    import widemargin as wm

    table = pd.read_csv(path, quotechar="'")
    truth, X = table.pop(label) == 1, scale(table.to_numpy(float))
    ours = wm.outliers(path, kinds={label: "ignore"}).scores
    forests = (IsolationForest(random_state=seed).fit(X) for seed in range(_SEEDS))
    distances = NearestNeighbors(n_neighbors=max(_NEIGHBOURS)).fit(X).kneighbors()[0]
    return [
        roc_auc_score(truth, ours),
        np.mean([roc_auc_score(truth, -forest.score_samples(X)) for forest in forests]),
        *(roc_auc_score(truth, distances[:, k - 1]) for k in _NEIGHBOURS),
    ]


def windows_found(folder, source=None):
    """For each series: its labelled windows, those with a flag, and the share of flags in one."""
    sys.path[:0] = [source] if source else []
    import widemargin as wm

    found = {}
    for name, windows in json.loads((folder / "nab_windows.json").read_text()).items():
        path = next(folder.glob(f"{name}.csv*"))
        with warnings.catch_warnings(action="ignore"):  # of repeated and missing times
            flags = wm.outliers(path, time="timestamp").flags
        times = pd.to_datetime(pd.read_csv(path).timestamp)[flags]
        within = np.array([times.between(start, end) for start, end in windows])
        found[name] = len(windows), int(within.any(axis=1).sum()), within.any(axis=0).mean()
    return found


def main(released):
    from workloads import DATA

    folder, scores = DATA / "outliers", []
    header("AUC", "widemargin", "IsolationForest", *(f"{k}th neighbour" for k in _NEIGHBOURS))
    for name, label in _LABELS.items():
        scores.append(aucs(folder / f"{name}.csv.xz", label))
        row(name, *(f"{auc:.3f}" for auc in scores[-1]))
    means = np.mean(scores, axis=0)
    row("Mean", *(f"{auc:.3f}" for auc in means))

    runs = {"widemargin": windows_found(folder)}
    if released:  # in a new process, which has not imported this checkout
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            runs["The release"] = pool.submit(windows_found, folder, released).result()
    header("Series", "Windows", *(f"{name}: found, and flags inside one" for name in runs))
    for name, (count, _, _) in runs["widemargin"].items():
        row(name, count, *(f"{run[name][1]}, {run[name][2]:.0%}" for run in runs.values()))
    totals = [sum(found for _, found, _ in run.values()) for run in runs.values()]
    return 0 if means[0] == means.max() and totals[0] == max(totals) else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--released", metavar="SRC")
    sys.exit(main(parser.parse_args().released))
