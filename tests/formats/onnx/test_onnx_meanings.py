"""An exported graph gives values the meanings that `predict` does."""

import numpy as np
import pandas as pd
import pytest
from exporting import Served, assert_near

import widemargin as wm

pytestmark = pytest.mark.filterwarnings("ignore:.*(training never saw|no better than the baseline)")


def test_spellings_flags_and_gap_codes(tmp_path):
    random = np.random.default_rng(0)
    choices = {
        "unit": ["mW", "MW", "kW"],
        "part": ["1.1", "1.10", "1.2", "01", "1"],
        "region": ["NA", "EU", "APAC", ""],
        "member": ["True", "False"],
        "contact": ["post", "none", "visit", "ann@example.org"],
        "age": [-999, *range(20, 30)],
        "balance": [-999, -1500, 3, 2000],
    }
    table = pd.DataFrame({name: random.choice(each, 300) for name, each in choices.items()})
    model = wm.fit(table.assign(y=random.normal(size=300)), model="linear")
    table.loc[:3, "unit"], table.loc[:3, "member"] = (
        ["mw", "KW", " MW", "mW"],
        ["1", "0.0", "y", "2"],
    )
    table.loc[:3, "part"], table.loc[:1, "region"] = ["1.20", "1.0", "001", "+1"], ["na", "eu"]
    served = Served(model, tmp_path)
    assert_near(served(table)[0], model.predict(table))
    assert b"example.org" not in served.report.path.read_bytes()
