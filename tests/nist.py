"""NIST's certified least-squares problems, where their files are at hand."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

FOLDER = Path(__file__).parents[2] / "shared" / "data" / "nist"
NAMES = ["Filip", "Longley", "NoInt1", "NoInt2", "Norris", "Wampler1", "Wampler2", "Wampler3"]


class Certified(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    intercept: bool
    coef: np.ndarray
    errors: np.ndarray
    r2: float


def read(name):
    if not FOLDER.exists():
        pytest.skip("the NIST files are absent")
    text = (FOLDER / f"{name}.dat").read_text()
    first, last = map(int, re.search(r"Data\s+\(lines (\d+) to (\d+)", text).groups())
    data = np.loadtxt(text.splitlines()[first - 1 : last])
    index, coef, errors = np.array(
        re.findall(r"^\s+B(\d+)\s+(\S+)\s+(\S+)\s*$", text, re.MULTILINE), float
    ).T
    X = data[:, 1:] if data.shape[1] > 2 else data[:, 1:] ** np.arange(1, index[-1] + 1)
    r2 = float(re.search(r"R-Squared\s+(\S+)", text)[1])
    return Certified(X, data[:, 0], bool(index[0] == 0), coef, errors, r2)
