"""Numbers with a sign, a word or another unit, and gap codes, beyond `fit` and `predict`."""

import numpy as np
import pandas as pd
import pytest
from exporting import Served, assert_near

import widemargin as wm


def test_an_export_takes_the_qualifier_as_an_input_of_its_own(tmp_path):
    random = np.random.default_rng(0)
    raw = pd.DataFrame({"z": random.normal(size=200), "lead": random.uniform(5, 50, 200).round(1)})
    raw["lead qualifier"] = random.choice(["", "", "", "<", "trace"], 200)
    raw.loc[::9, ["lead", "lead qualifier"]], raw.loc[::7, "z"] = [np.nan, ""], np.nan
    is_word = raw["lead qualifier"] == "trace"
    raw.loc[is_word, "lead"] = np.nan
    typed = raw["lead qualifier"] + ["" if np.isnan(value) else str(value) for value in raw.lead]
    table = pd.DataFrame({"z": raw.z, "lead": typed, "y": raw.lead.fillna(0) + raw.z.fillna(3) * 9})
    model = wm.fit(table, model="linear")
    served = Served(model, tmp_path)
    assert served.report.relative_difference < 1e-9
    assert_near(served(raw)[0], model.predict(table))


def test_a_series_refuses_two_units():
    days = pd.date_range("2020-01-01", periods=60)
    table = {"day": days, "load": [f"{n}.5 {'kg' if n % 9 else 'lb'}" for n in range(60)]}
    with pytest.raises(ValueError, match="'lb' has no place in a series"):
        wm.forecast(table, horizon=2)
    with pytest.raises(ValueError, match="'lb' has no place in a series"):
        wm.outliers(table, time="day")


def test_a_rare_code_is_an_outlier():
    table = pd.DataFrame(np.random.default_rng(0).normal(20, 1, (300, 2)), columns=["a", "b"])
    table.loc[[5, 6], "a"] = 999
    found = wm.outliers(table)
    assert found.flags[[5, 6]].all()
    assert not found.model.schema.columns[0].gap_codes
