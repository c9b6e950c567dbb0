"""Averaged candidates, predictions near zero, and rows beyond the training range."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import widemargin as wm
from widemargin.selection.candidates.learnt_kernel import LearntKernel

pytestmark = pytest.mark.filterwarnings("ignore:Outside the range")


def onnx_outputs(model, table, path):
    wm.export(model, path)
    session = onnxruntime.InferenceSession(path)
    kinds = {"tensor(float)": np.float32, "tensor(double)": np.float64}
    feed = {i.name: table[[i.name]].to_numpy(kinds[i.type]) for i in session.get_inputs()}
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def sloping(rows, low, high, seed):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(low, high, rows), rng.uniform(0, 1, rows)
    return pd.DataFrame(
        {"x": x, "z": z, "y": 10 * x + np.sin(6 * z) + rng.normal(0, 0.2, rows) - 5}
    )


@pytest.mark.parametrize("name", ["learnt-kernel", "svm"])
def test_intervals_hold_beyond_the_training_range_and_stay_narrow_within_it(name):
    model = wm.fit(sloping(600, 0, 1, 0), target="y", model=name)
    for low, high in (1, 1.5), (-2, 0), (0, 1):
        later = sloping(500, low, high, 1)
        bounds = model.predict_interval(later)
        is_inside = (bounds[:, 0] <= later["y"]) & (later["y"] <= bounds[:, 1])
        assert is_inside.mean() > 0.85
        assert model.evaluate(later)["coverage"] == pytest.approx(is_inside.mean())
    assert np.median(np.diff(bounds)) < 0.8


def test_a_target_that_is_never_negative_is_not_predicted_to_be(tmp_path):
    table = sloping(900, 0, 1, 0)
    table["y"] = np.maximum(table["y"] + 2, 0)
    model, later = wm.fit(table[:600], target="y", model="svm"), table[600:]
    assert model.summary_["target_power"] == 1
    assert (predictions := model.predict(later)).min() == 0
    wm.save(model, tmp_path / "m.wm")
    assert np.array_equal(wm.load(tmp_path / "m.wm").predict(later), predictions)
    found = onnx_outputs(model, later, tmp_path / "m.onnx")["prediction"]
    assert found == pytest.approx(predictions, abs=1e-4)


def partly_linear(rows, seed):
    """Many weak linear effects, which a kernel learns badly, and one that only a kernel learns."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 2, (rows, 60))
    logits = (2 * X - 1) @ np.random.default_rng(9).normal(0, 0.7, (60, 3))
    logits[:, 0] += 4 * (X[:, 0] ^ X[:, 1]) - 2
    table = pd.DataFrame(X).add_prefix("f")
    return table.assign(y=(logits + rng.gumbel(size=logits.shape)).argmax(axis=1))


def test_an_average_that_clearly_helps_is_kept_as_one_kernel_model(tmp_path, monkeypatch):
    table, later = partly_linear(1200, 0), partly_linear(3000, 1)
    model = wm.fit(table, target="y")
    assert model.summary_["averaged_with"]["model"] in ("logistic", "linear-svm")
    assert model.summary_["certificate"]["converged"]
    monkeypatch.setattr(LearntKernel, "average_with", lambda *_: None)
    alone = wm.fit(table, target="y")
    chances = model.predict_proba(later)
    assert log_loss(later["y"], chances) < 0.99 * log_loss(later["y"], alone.predict_proba(later))
    wm.save(model, tmp_path / "m.wm")
    assert np.array_equal(wm.load(tmp_path / "m.wm").predict_proba(later), chances)
    found = onnx_outputs(model, later[:50], tmp_path / "m.onnx")["probabilities"]
    assert found == pytest.approx(chances[:50], abs=1e-5)
