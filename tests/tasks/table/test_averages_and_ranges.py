"""Averaged candidates, predictions near zero, and rows beyond the training range."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import widemargin as wm
from widemargin.selection.candidates.learnt_kernel import LearntKernel
from widemargin.selection.learnt import averaging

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


def test_a_learnt_kernel_carries_a_plain_trend_a_little_way_on(tmp_path):
    model = wm.fit(sloping(600, 0, 1, 0), target="y", model="learnt-kernel")
    for low, high in (1, 1.3), (-0.3, 0):
        later = sloping(300, low, high, 1)
        assert model.evaluate(later)["rmse"] < 0.4  # the noise is 0.2; to level off gives 1.7
    found = onnx_outputs(model, later, tmp_path / "m.onnx")["prediction"]
    assert found == pytest.approx(model.predict(later), abs=1e-3)
    far, farther = (model.predict(later.assign(x=x)) for x in (2, 1e6))
    assert far == pytest.approx(farther)


def test_a_compressed_model_widens_its_intervals_only_where_the_original_did(tmp_path):
    model = wm.fit(sloping(400, 0, 1, 0), target="y", model="svm", time_limit=600)
    wm.save(wm.compress(model, 8), tmp_path / "m.wm")
    small, within = wm.load(tmp_path / "m.wm"), sloping(500, 0, 1, 1)
    widths = np.diff(small.predict_interval(within))
    assert widths.max() == pytest.approx(widths.min())
    assert small.evaluate(sloping(500, 1, 1.5, 1))["coverage"] > 0.9


def test_a_report_on_given_rows_has_the_coverage_of_their_intervals(tmp_path):
    model = wm.fit(sloping(300, 0, 1, 0), target="y", model="svm", time_limit=600)
    later = sloping(200, 1, 2, 1)
    low, high = model.predict_interval(later).T
    wm.report(model, tmp_path / "m.html", X=later)
    text = (tmp_path / "m.html").read_text().split("Within the 90% interval")[-1]
    assert f"{later['y'].between(low, high).mean():.1%}" in text[:80]


def rising(days, first, days_a_unit):
    rng, day = np.random.default_rng(first), np.arange(first, first + days)
    x, z = rng.uniform(-1, 1, days), rng.normal(size=days)
    y = day / days_a_unit + 1.5 * np.cos(4 * x) + z + rng.normal(0, 0.3, days) - 20
    date = pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D")
    return pd.DataFrame({"date": date, "x": x, "z": z, "y": y})


def scores_of(model):
    return {entry["model"]: entry["score"] for entry in model.summary_["comparison"]}


def test_no_model_is_credited_with_a_trend_that_it_will_not_carry_on(monkeypatch):
    monkeypatch.setattr(averaging, "_LEAST_GAIN", -1e9)  # so that any average is taken
    monkeypatch.setattr(averaging, "_CLEAR_LEAD", -1e9)
    model = wm.fit(rising(600, 0, 25), target="y", time_limit=600)
    assert model.summary_["model"] in ("linear", "linear-svm")
    assert max(scores_of(model)["svm"], scores_of(model)["learnt-kernel"]) < 0.78
    assert model.evaluate(rising(100, 600, 25))["rmse"] < 1.3


@pytest.mark.parametrize("has_text", [False, True])
def test_intervals_follow_a_held_trend_past_the_last_date(has_text):
    table = pd.concat([rising(500, 0, 50), rising(250, 500, 50)])
    if has_text:  # which makes the features sparse
        words = np.random.default_rng(0).choice(["late", "dry", "busy", "cold", "new"], (750, 8))
        table["note"] = [*map(" ".join, words)]
    model = wm.fit(table[:500], target="y", model="svm", time="date", time_limit=600)
    assert scores_of(model)["svm"] < 0.78
    assert model.summary_["held_out"]["coverage"] > 0.85
    assert model.evaluate(table[650:])["coverage"] > 0.85


@pytest.mark.parametrize("kind", ["classes", "skewed"])
def test_an_average_is_calibrated_explained_and_exported(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(averaging, "_LEAST_GAIN", -1e9)
    monkeypatch.setattr(averaging, "_CLEAR_LEAD", -1e9)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(2400, 6)), columns=[*"abcdef"])
    f = table.a - table.b / 2 + 2 * np.cos(2 * table.c) + rng.normal(0, 0.5, 2400)
    table["y"] = (f > 1) if kind == "classes" else np.exp(f / 2)
    model, later = wm.fit(table[:400], target="y", time_limit=600), table[400:]
    assert model.summary_["averaged_with"]["share"] in (0.25, 0.5)
    exported = onnx_outputs(model, later[:50], tmp_path / "m.onnx")
    if kind == "classes":
        chances = model.predict_proba(later)
        assert log_loss(later["y"], chances) < 0.33
        assert exported["probabilities"] == pytest.approx(chances[:50], abs=1e-5)
    else:
        predictions, found = model.predict(later), wm.explain(model, later[:3])
        assert predictions.mean() == pytest.approx(later["y"].mean(), rel=0.05)
        assert exported["prediction"] == pytest.approx(predictions[:50], abs=1e-4)
        assert found.values.sum(axis=1) + found.base_values == pytest.approx(predictions[:3])


def test_a_target_that_is_never_negative_is_not_predicted_to_be(tmp_path):
    table = sloping(900, 0, 1, 0)
    table["y"] = np.maximum(table["y"] + 2, 0)
    model, later = wm.fit(table[:600], target="y", model="svm"), table[600:]
    assert (model.summary_["target_power"], model.summary_["target_floor"]) == (1, 0)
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
