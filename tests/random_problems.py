"""Seeded random problems for every estimator. A seed gives one `Problem`, the same on every run."""

import re
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

import widemargin as wm

TIME_LIMIT = 2.0
_SHAPES = "plain", "units", "rounded", "thin", "offset", "scaled", "repeated", "clustered", "rank"
_KERNEL_MODELS = ["SVC"] * 4 + ["NuSVC", "SVR", "NuSVR", "OneClassSVM"]
_LINEAR_MODELS = ["LinearSVC", "LogisticRegression"] * 2 + [
    "LinearSVR",
    "Ridge",
    "LinearRegression",
]
_MODELS = _KERNEL_MODELS * 2 + _LINEAR_MODELS + ["NystroemSVC", "NystroemSVR"]


class Problem(NamedTuple):
    model: object
    X: np.ndarray
    given: object  # X as the model receives it
    y: np.ndarray  # classes count from 0
    weights: np.ndarray
    shape: str

    def __str__(self):
        model = re.sub(r"(\.\d{3})\d+", r"\1", " ".join(repr(self.model).split()))
        form = type(self.given).__name__
        classes = f", {self.y.max() + 1} classes" * (self.y.dtype.kind == "i")
        return f"{model} on {self.shape} {self.X.shape} {self.given.dtype} {form}{classes}"


def draw(seed, most_rows=3000):
    rng = np.random.default_rng(seed)
    name, shape = _pick(rng, *_MODELS), _pick(rng, *_SHAPES, "plain")
    rows = _pick(rng, 2, 3, 8, 30, 30, 100, 100, 220, 220, 450, 450, 450, 700, 700, 1700, 3000)
    classes = _pick(rng, 2, 2, 2, 3, 5, *([16, 30] if name == "SVC" else [2, 9]))
    rows = min(max(rows, 420 * (classes > 15)), most_rows)
    columns = _pick(rng, 1, 2, 3, 5, 13, 20, 70, 200, *([1100] if rows < 500 else []))
    if seed % 5 == 1 and name in ("SVC", "NuSVC"):  # many tiny pairs, which are solved together
        classes = _pick(rng, 5, 6, 12, 30)
        rows = min(classes * _pick(rng, 1, 2, 7, 20, 62), most_rows)
    elif seed % 5 == 1 and name in _LINEAR_MODELS:  # so wide that X X' stands in for X
        rows, columns = _pick(rng, (20, 40_000), (100, 8000), (250, 3100))
    elif seed % 10 >= 8 and name not in _LINEAR_MODELS:  # rows that have layouts of their own
        shape, columns = _pick(rng, "grid", "indicators"), _pick(rng, 40, 210, 330)
        rows = min(_pick(rng, 450, 700, 1700), most_rows)
    X, signal = _rows(rng, rows, columns, shape)
    y = signal + rng.normal(size=rows) * _pick(rng, 0, 0.1, 1)
    if name.endswith("SVC") or name == "LogisticRegression":
        shares = (y.argsort().argsort() + 0.5) / rows
        y = np.unique(
            (shares ** _pick(rng, 1, 1, 1, 3) * classes).astype(int), return_inverse=True
        )[1]
        y[np.argmax(shares)] += not y.any()
    else:
        y = y * 10.0 ** _pick(rng, 0, 0, 0, rng.integers(-8, 9)) + _pick(rng, 0, 0, 0, 1000)
    X = X.astype(_pick(rng, *[np.float64] * 4, np.float32))
    given, X = _pick(rng, *[np.asarray] * 3, sp.csr_array)(X), X.astype(np.float64)
    model = getattr(wm, name)()
    options = _common(rng) | _kernel(rng, X) | _loss(rng, name, y)
    model.set_params(**{key: options[key] for key in options.keys() & model.get_params()})
    if name == "SVC" and rng.random() < 0.08:
        model.C = np.inf
    return Problem(model, X, given, y, _weights(rng, y), shape)


def _pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def _rows(rng, rows, columns, shape):
    """X, and a smooth function of it. Repeats get other noise, so they contradict each other."""
    X = rng.normal(size=(rows, columns))
    if shape == "rounded":
        X = np.round(X)
    elif shape == "thin":
        X *= rng.random(X.shape) < _pick(rng, 0.0, 0.02, 0.1, 0.1, 0.3, 0.3)
    elif shape in ("repeated", "clustered"):
        X = X[rng.integers(1 + rows // _pick(rng, 2, 10, 1000), size=rows)]
        X += (shape == "clustered") * 10 ** rng.uniform(-9, -2) * rng.normal(size=X.shape)
    elif shape == "rank":
        X = X[:, :2] @ rng.normal(size=(min(columns, 2), columns))
    elif shape == "grid":
        levels = _pick(rng, 1, 3, 40, 1000)
        X = np.round(X * levels) / levels + _pick(rng, 0, 0, 3)
    elif shape == "indicators":
        X = 1.0 * (rng.random(X.shape) < rng.uniform(0, 0.3, columns))
        X = (X - X.mean(axis=0)) / np.maximum(X.std(axis=0), 0.01)
    signal = X @ rng.normal(size=columns) / np.sqrt(columns) + np.sin(2 * X[:, 0]) * rng.random()
    if shape == "units":
        X *= 10 ** (_pick(rng, 2, 4, 8) * rng.uniform(-1, 1, columns))
    elif shape == "offset":
        X += 10 ** rng.uniform(1, 8)
    elif shape == "scaled" or rng.random() < 0.1:
        X *= 10 ** rng.uniform(-8, 8)
    if shape in ("grid", "indicators") and rng.random() < 0.3:  # a sample would miss these
        X[rng.integers(rows, size=2), 0] = X.std() * _pick(rng, 0.123, 100, 1e8)
    return X, signal


def _weights(rng, y):
    size = len(y)
    weights = _pick(
        rng,
        *[np.ones(size)] * 4,
        rng.integers(4, size=size).astype(float),
        10 ** rng.uniform(-2, 2, size),
        10 ** rng.uniform(-8, 4, size),
    )
    firsts = np.unique(y, return_index=True)[1] if y.dtype.kind == "i" else [0]
    weights[firsts] += weights[firsts] == 0  # no class is left without weight
    return weights


def _common(rng):
    options = {
        "C": 10 ** _pick(rng, *[rng.uniform(-2, 3)] * 4, rng.uniform(-8, 8)),
        "nu": _pick(rng, 0.02, 0.2, 0.2, 0.5, 0.7, 1.0),
        "cache_size": _pick(rng, 200, 200, 1, 0.01),
        "n_jobs": _pick(rng, 1, 1, 3),
        "n_components": _pick(rng, 1, 10, 60),
        "fit_intercept": bool(rng.random() < 0.8),
        "time_limit": TIME_LIMIT,
    }
    return options | ({"tol": 10 ** rng.uniform(-9, -1)} if rng.random() < 0.2 else {})


def _kernel(rng, X):
    kernel = _pick(rng, "rbf", "rbf", "rbf", "linear", "linear", "poly", "sigmoid")
    spread = X.var(axis=0).sum() if kernel == "rbf" else (X * X).sum(axis=1).mean()
    reach = 10 ** _pick(rng, *[rng.uniform(-1.5, 1)] * 4, rng.uniform(-8, 4))
    if kernel == "rbf" and len(X) % 3 == 0:
        kernel, spread = "laplacian", X.std(axis=0).sum()
    return {
        "kernel": kernel,
        "gamma": float(reach / (spread or 1)),
        "coef0": _pick(rng, 0.0, 1.0, 1.0, -1.0),
        "degree": _pick(rng, 1, 2, 3, 5),
    }


def _loss(rng, name, y):
    penalties = {
        "LinearSVC": [{}, {"loss": "hinge"}, {"penalty": "l1"}],
        "LinearSVR": [{}, {"loss": "squared_epsilon_insensitive"}],
        "LogisticRegression": [{}, {}, {"l1_ratio": 1.0}, {"l1_ratio": 0.5}, {"C": np.inf}],
    }
    return _pick(rng, *penalties.get(name, [{}])) | {
        "epsilon": float(_pick(rng, 0, 0.1, 0.1, 5) * y.std()),
        "alpha": 10 ** rng.uniform(-6, 4),
        "positive": bool(rng.random() < 0.2),
    }
