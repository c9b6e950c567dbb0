import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import widemargin as wm
from widemargin.formats.model_file.container import read_container, write_container

FROZEN = Path(__file__).parent / "version_1"
VARIED = runpy.run_path(str(FROZEN / "varied.py"))
MAKERS = {
    "table-svm": lambda table: wm.fit(table, target="kind", model="svm"),
    "table-linear-svm": lambda table: wm.fit(table, target="kind", model="linear-svm"),
    "table-regression": lambda table: wm.fit(table, target="size", model="linear"),
    "row-detector": lambda table: wm.outliers(table, rate=0.1).model,
    "series-detector": lambda table: wm.outliers(table, time="day", rate=0.1).model,
}


def table_of_every_kind():
    steps = np.arange(48)
    return pd.DataFrame(
        {
            "day": pd.date_range("2024-01-01", periods=48),
            "size": np.round(np.sin(steps**2) + steps % 2, 3),
            "colour": np.array(["red", "green", "blue"])[steps % 3],
            "note": [f"it was {'very ' * (k % 2)}good on day {k}" for k in steps],
            "kind": np.where((steps % 2 == 0) ^ (steps % 5 == 0), "even", "odd"),
        }
    )


def outputs(model):
    table = table_of_every_kind()
    if not isinstance(model, wm.Model):
        found = model.outliers(table)
        return np.column_stack([found.scores, found.flags])
    if hasattr(model, "classes_"):
        return model.predict_proba(table)
    return model.predict_interval(table)


@pytest.mark.parametrize("name", MAKERS)
def test_a_loaded_model_gives_the_same_outputs_and_bytes(name, tmp_path):
    wm.save(model := MAKERS[name](table_of_every_kind()), tmp_path / "first.wm")
    wm.save(loaded := wm.load(tmp_path / "first.wm"), tmp_path / "second.wm")
    np.testing.assert_array_equal(outputs(loaded), outputs(model))
    assert (tmp_path / "first.wm").read_bytes() == (tmp_path / "second.wm").read_bytes()


@pytest.mark.parametrize("name", MAKERS)
def test_version_1_files_still_load(name):
    """These files stand for users' own. Never write them again; add others beside them."""
    expected = json.loads((FROZEN / "expected_of_tables.json").read_text(encoding="utf-8"))
    found = outputs(wm.load(FROZEN / f"{name}.wm"))[:6]
    np.testing.assert_allclose(found, expected[name], atol=1e-4)


@pytest.mark.parametrize("name", MAKERS)
def test_a_field_of_the_wrong_kind_is_refused(name, tmp_path):
    fields = read_container(FROZEN / f"{name}.wm")[0]["model"]["fitted"].keys() - {"by_vote"}
    for key in fields:
        document, arrays = read_container(FROZEN / f"{name}.wm")
        document["model"]["fitted"][key] = "other"
        write_container(tmp_path / "bad.wm", document, arrays)
        with pytest.raises(ValueError, match=r"bad\.wm"):
            wm.load(tmp_path / "bad.wm")


@pytest.mark.parametrize("name", VARIED["HOW_FITTED"])
def test_varied_version_1_files_keep_their_answers_when_saved_again(name, tmp_path):
    expected = json.loads((FROZEN / "expected_of_varied.json").read_text(encoding="utf-8"))[name]
    rows = VARIED["libsvm_text"](tmp_path) if name == "libsvm" else VARIED["table"]()
    wm.save(old := wm.load(FROZEN / f"varied-{name}.wm"), tmp_path / "new.wm")
    for model in old, wm.load(tmp_path / "new.wm"):
        found = VARIED["answers"](model, rows)
        assert found.keys() == expected.keys()
        for key, values in expected.items():
            np.testing.assert_allclose(np.array(found[key], float), values, atol=1e-8)
