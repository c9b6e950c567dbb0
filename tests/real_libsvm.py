"""LIBSVM's own tools as an oracle, and small data for every type of SVM and kernel."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

needs_tools = pytest.mark.skipif(not shutil.which("svm-train"), reason="needs libsvm-tools")


def tool(words, status=0):
    """The output of svm-train, svm-predict or svm-scale."""
    result = subprocess.run(f"svm-{words}".split(), capture_output=True, check=False)
    assert result.returncode == status, result.stderr
    return result.stdout.decode()


def their_predictions(model, data="test", flags=""):
    tool(f"predict {flags} {data} {model} theirs.out")
    return np.loadtxt("theirs.out", comments="labels")


def dump(name, X, y, first=1, zeros=False):
    with Path(name).open("w") as stream:
        for label, row in zip(np.asarray(y).tolist(), X.tolist(), strict=True):
            pairs = (f"{i}:{value!r}" for i, value in enumerate(row, first) if value or zeros)
            print(label, *pairs, file=stream)


def problem(svm_type=0, kernel=2, labels=(7, -2, 30, 3)):
    """Write the files train and test, and return their X, y and test rows.

    The labels first appear in the order given, and overlap so much that some votes are tied.
    """
    chance = np.random.default_rng(0)
    codes = np.arange(400) % len(labels)
    X = (chance.normal(size=(400, 5)) + 0.7 * np.eye(5)[codes]) * (chance.random((400, 5)) < 0.8)
    y = np.array(labels)[codes] if svm_type < 3 else X[:, 0] - X[:, 1] ** 2 + 0.3 * codes
    X = X + 0.5 * (svm_type == 2)  # a linear one-class SVM of centred rows is zero
    if kernel == 4:
        X = (1 + X @ X[:100].T / 5) ** 2
    written = np.column_stack([np.arange(1, 401), X]) if kernel == 4 else X
    for name, rows in ("train", slice(100)), ("test", slice(100, None)):
        dump(name, written[rows], y[rows], first=int(kernel != 4), zeros=kernel == 4)
    return X[:100], y[:100], X[100:]
