"""The rows behind the files varied-*.wm, and the answers that `expected_of_varied.json` records."""

import numpy as np
import pandas as pd

import widemargin as wm

HOW_FITTED = {
    "logistic": {"target": "grade", "model": "logistic"},
    "linear-svm": {"target": "grade", "model": "linear-svm"},
    "by-vote": {"target": "grade", "parameters": {"C": 2, "gamma": 0.1}, "scale": "auto"},
    "flag": {"target": "is_new", "model": "svm"},
    "share": {"target": "share", "model": "svm"},
    "one-class": {"task": "one-class"},
    "compressed": {"target": "price", "model": "svm"},  # and then compressed to 10 vectors
    "libsvm": {"model": "svm"},  # to `libsvm_text`
}


def table():
    k = np.arange(90)
    wave = np.sin(k**2)
    return pd.DataFrame(
        {
            "when": pd.date_range("2022-01-01", periods=90, freq="221h").where(k % 17 > 0),
            "income": np.where(k % 11 == 3, np.nan, np.round(1 / (1.001 + wave), 3)),
            "town": np.array(["Ely", "ely", "Bath", None, "York"])[k % 5],
            "unit": np.where(k == 8, "rare", np.array(["mW", "MW", "NA"])[k % 3]),
            "share": [f"{50 + 40 * value:.1f}%" for value in wave],
            "is_new": (k % 2 == 0) ^ (k % 7 == 0),
            "grade": np.array([10.0, 2.0, 3.0])[np.digitize(wave + k % 2 / 2, [-0.3, 0.7])],
            "price": np.round(100 + 30 * wave + 9 * (k % 5), 2),
        }
    )


def libsvm_text(folder):
    lines = (f"{k % 3} 1:{k % 3 + np.sin(k):.3f} {2 + k % 4}:{k % 9 + 1}\n" for k in range(60))
    (folder / "rows.txt").write_text("".join(lines))
    return folder / "rows.txt"


def answers(model, rows):
    found = {"predict": model.predict(rows)[:12], "explain": wm.explain(model, rows).values[:4]}
    if hasattr(model, "classes_"):
        found["probabilities"] = model.predict_proba(rows)[:12]
    elif model.summary_["task"] == "regression":
        found["intervals"] = model.predict_interval(rows)[:12]
    return {name: values.tolist() for name, values in found.items()}
