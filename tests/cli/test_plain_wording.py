"""Printed figures and reasons do not contradict themselves."""

import numpy as np
import pandas as pd
import pytest

import widemargin as wm
from widemargin.cli.summary import describe_fit
from widemargin.tasks.detection.reasons import Reason, in_words
from widemargin.tasks.table.wording import span


def test_the_end_of_an_interval_has_no_idle_digits():
    assert span("auc", [0.77, 1 - 1e-9]) == "0.770 to 1.000"
    assert span("auc", [0.77, 0.9997]) == "0.770 to 0.99970"


def test_a_common_value_is_not_set_against_itself():
    usual = "shop", "online"
    assert in_words({"way": Reason("post", usual)}) == "way = post (usually shop, online)"
    assert "usually" not in in_words({"way": Reason("online", usual)})


@pytest.mark.parametrize(
    ("gap", "said"), [(1e-5, "Reached the optimum"), (0.012, "Came within 1.2% of the optimum")]
)
def test_the_verdict_agrees_with_the_gap(gap, said):
    x, noise = np.random.default_rng(0).normal(size=(2, 60))
    model = wm.fit(pd.DataFrame({"x": x, "y": x + noise}), target="y", model="linear")
    model.summary_["certificate"]["gap"] = gap
    assert any(line.startswith(said) for line in describe_fit(model))
