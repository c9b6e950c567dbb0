import numpy as np
import pandas as pd
import pytest

from widemargin.tables.dataset import read_for_training
from widemargin.tasks.table.checks import leaks

RANDOM = np.random.default_rng(0)
FAILED = RANDOM.random(3000) < 0.05
SOME = FAILED & (RANDOM.random(3000) < 0.3)


def said_of(column):
    table = pd.DataFrame({"x": np.random.default_rng(1).normal(size=3000), "it": column})
    inputs = read_for_training(table.assign(y=FAILED), target="y").inputs
    return leaks(inputs, ["x", "it"], FAILED * 1, are_classes=True)


@pytest.mark.parametrize(
    "column",
    [SOME * 1, ~SOME, SOME * RANDOM.gamma(2, size=3000), np.where(SOME, "worn", None)],
    ids=["flag", "flag that is mostly set", "amount", "reason"],
)
def test_a_column_that_is_set_only_for_failures_is_named(column):
    assert "Column 'it' tells the target on its own" in said_of(column)


@pytest.mark.parametrize(
    "column",
    [
        SOME | (RANDOM.random(3000) < 0.003),
        ~FAILED & (RANDOM.random(3000) < 0.3),
        FAILED & (np.cumsum(FAILED) <= 3),
        3 * FAILED + RANDOM.normal(size=3000),
    ],
    ids=["false alarms", "marks the usual class", "three rows", "a good measurement"],
)
def test_a_strong_but_ordinary_column_is_not(column):
    assert said_of(column) is None
