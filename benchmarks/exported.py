"""Exported graphs in ONNX Runtime beside their models, on held-out rows."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
import workloads
from measure import best_time, header, row

import widemargin as wm

_ROWS = 2000
_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(string)": object}


def adult_table():
    """The model of the whole file, and the other file's cells as they are, stray spaces and all."""
    folder = workloads.DATA / "classification"
    held_out = pd.read_csv(folder / "adult_test.csv.xz", nrows=_ROWS)
    options = {"model": "svm", "scale": "auto", "parameters": {"C": 1, "gamma": 0.1}}
    return wm.fit(folder / "adult_train.csv.xz", target="income", **options), held_out


WORKLOADS = [
    workloads.a9a,
    workloads.letter,
    workloads.mnist,
    workloads.phishing_poly,
    workloads.reviews_rbf,
    workloads.california,
    workloads.cover_outliers,
    workloads.shuttle_raw_hinge,
    workloads.cover_raw_logistic,
    adult_table,
]


def _fitted(work):
    if not isinstance(work, workloads.Workload):
        return work
    model = getattr(wm, work.estimator)(**work.parameters)
    return model.fit(work.X, work.y), work.held_out[:_ROWS]


def _scores(model, rows):
    if isinstance(model, wm.Model):
        features = np.concatenate([X for X, _ in model._parts.blocks(rows, None)])
        return model.estimator_.decision_function(features)
    return getattr(model, "decision_function", model.predict)(rows)


def _measure(name, model, rows, path):
    import onnxruntime  # only this section needs the extra

    report, session = wm.export(model, path), onnxruntime.InferenceSession(path)
    types = {each.name: _TYPES[each.type] for each in session.get_inputs()}
    if isinstance(rows, pd.DataFrame):
        feed = {column: rows[[column]].to_numpy(dtype) for column, dtype in types.items()}
    else:
        feed = {"X": (rows.toarray() if sp.issparse(rows) else rows).astype(types["X"])}
    ours, predictions = best_time(lambda: model.predict(rows))
    theirs, found = best_time(lambda: session.run(None, feed))
    scores, has_labels = _scores(model, rows), len(found) > 1
    difference = np.abs(found[has_labels] - scores).max() / np.ptp(scores)
    changed = int((found[0] != predictions).sum()) if has_labels else "-"
    dtype = report.outputs["scores" if has_labels else "prediction"].partition("[")[0]
    row(name, dtype, f"{report.size / 2**20:.2g}", f"{difference:.0e}", changed, theirs, ours)


def compare(works):
    header("Workload", "Type", "MB", "Difference", "Labels changed", "ONNX Runtime, s", "Ours, s")
    with tempfile.TemporaryDirectory() as folder:
        for name, work in works:
            _measure(name, *_fitted(work), Path(folder) / "model.onnx")
