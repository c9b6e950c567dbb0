"""The metric chooses the decision, and a skewed target is fitted on its own scale."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binomtest
from sklearn import metrics

import widemargin as wm

pytestmark = pytest.mark.filterwarnings("ignore:The classes are uneven")


def rare(count, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(count, 2)), columns=["a", "b"])
    return table.assign(y=np.where(rng.random(count) < expit(1.5 * table.a - 3.2), "ill", "well"))


def prices(count, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.uniform(-1, 1, size=(count, 2)), columns=["a", "b"])
    return table.assign(y=100 * np.exp(2 * table.a + table.b + 0.5 * rng.normal(size=count)))


def exported(model, table, path):
    wm.export(model, path)
    session = onnxruntime.InferenceSession(path)
    types = {"tensor(float)": np.float32, "tensor(double)": np.float64}
    given = {k.name: table[[k.name]].to_numpy(types[k.type]) for k in session.get_inputs()}
    return session.run(None, given)[0]


@pytest.mark.parametrize("model", ["logistic", "svm"])
@pytest.mark.parametrize(
    ("metric", "score"),
    [
        ("f1", lambda y, p: metrics.f1_score(y, p, pos_label="ill")),
        ("balanced_accuracy", metrics.balanced_accuracy_score),
        ({"ill": {"well": 20}}, lambda y, p: -np.mean((y != p) * np.where(y == "ill", 20, 1))),
    ],
)
def test_the_threshold_serves_the_metric(model, metric, score):
    table, new = rare(800), rare(5000, 1)
    tuned = wm.fit(table, target="y", model=model, metric=metric)
    chances = tuned.predict_proba(new)[:, 0]
    assert tuned.summary_["threshold"]["class"] == "ill"
    assert ((tuned.predict(new) == "ill") == (chances > tuned.summary_["threshold"]["value"])).all()
    likeliest = np.where(chances > 0.5, "ill", "well")
    assert score(new.y, tuned.predict(new)) > score(new.y, likeliest) + 0.05


def test_a_pinned_threshold_is_saved_and_exported(tmp_path):
    model, new = wm.fit(rare(500), target="y", model="logistic", threshold=0.2), rare(500, 1)
    wanted = np.where(model.predict_proba(new)[:, 0] > 0.2, "ill", "well")
    wm.save(model, tmp_path / "model.wm")
    assert (wm.load(tmp_path / "model.wm").predict(new) == wanted).all()
    assert (exported(model, new, tmp_path / "model.onnx") == wanted).all()


def test_costs_are_one_table_however_they_are_written():
    forms = "ill>well=9, well>ill=2", {"ill": {"well": 9}, "well": {"ill": 2}}, [[0, 9], [2, 0]]
    for form in forms:
        model = wm.fit(rare(300), target="y", model="logistic", metric=form)
        assert model.summary_["costs"] == [[0, 9], [2, 0]]
    new = rare(300, 1)
    wrong = new.y != model.predict(new)
    assert model.evaluate(new)["cost"] == pytest.approx(
        np.mean(wrong * np.where(new.y == "ill", 9, 2))
    )


def test_class_weights_move_the_decision_and_leave_the_probabilities():
    table, new = rare(600), rare(2000, 1)
    plain = wm.fit(table, target="y", model="logistic")
    even = wm.fit(table, target="y", model="logistic", parameters={"class_weight": "balanced"})
    assert even.predict_proba(new) == pytest.approx(plain.predict_proba(new), abs=1e-3)
    assert (even.predict(new) == "ill").sum() > 3 * (plain.predict(new) == "ill").sum()


def test_a_perfect_score_on_few_rows_has_a_wide_interval():
    table = pd.DataFrame({"a": np.r_[0:30, 100:130] + 0.5, "y": ["no"] * 30 + ["yes"] * 30})
    held = wm.fit(table, target="y", model="logistic").summary_["held_out"]
    exact = binomtest(held["rows"], held["rows"]).proportion_ci()
    assert held["accuracy"] == 1
    assert held["intervals"]["accuracy"] == pytest.approx([exact.low, 1], abs=0.05)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"metric": "rmse"}, "For classification, --metric can be log_loss"),
        ({"metric": "sick>well=3"}, "names 'sick'"),
        ({"metric": "ill>well=much"}, "takes costs as"),
        ({"metric": [[1, 0], [0, 1]]}, "none that costs less"),
        ({"threshold": 30}, "between 0 and 1"),
    ],
)
def test_a_metric_that_cannot_serve_is_refused(asked, message):
    with pytest.raises(ValueError, match=message):
        wm.fit(rare(100), target="y", **asked)


@pytest.fixture(scope="module")
def priced():
    return wm.fit(prices(1500), target="y", model="svm")


def test_a_skewed_target_is_predicted_at_its_mean(priced):
    new = prices(20_000, 1)
    assert priced.summary_["target_power"] < 1
    assert priced.predict(new).mean() == pytest.approx(new.y.mean(), rel=0.05)


def test_intervals_follow_the_row_and_start_at_zero_or_above(priced):
    new = prices(20_000, 1)
    low, high = priced.predict_interval(new).T
    inside = ((low <= new.y) & (new.y <= high)).to_numpy()
    assert 0.88 < inside.mean() < 0.93
    assert min(inside[k].mean() for k in np.array_split(np.argsort(priced.predict(new)), 10)) > 0.82
    assert priced.predict_interval(new, 0.999).min() >= 0


def test_a_link_is_saved_exported_and_kept_by_compress(priced, tmp_path):
    new = prices(2000, 1)
    wm.save(priced, tmp_path / "model.wm")
    assert (
        wm.load(tmp_path / "model.wm").predict_interval(new) == priced.predict_interval(new)
    ).all()
    assert exported(priced, new, tmp_path / "m.onnx") == pytest.approx(
        priced.predict(new), rel=1e-4
    )
    assert 0.88 < wm.compress(priced, 30).evaluate(new)["coverage"] < 0.96


def test_the_calendar_of_an_export_is_that_of_the_model(tmp_path):
    rng = np.random.default_rng(0)
    when = pd.to_datetime(rng.integers(-1e9, 1.5e9, 1500), unit="s")
    y = 3.0 * (when.month == 2) + 2 * (when.day_of_week == 0) + (when.hour == 23)
    table = pd.DataFrame({"when": when, "y": y + 0.01 * rng.normal(size=1500)})
    model = wm.fit(table, target="y", model="linear")
    assert model.predict(table) == pytest.approx(y, abs=0.05)
    seconds = table.assign(when=(when - pd.Timestamp(0)).total_seconds())
    assert exported(model, seconds, tmp_path / "model.onnx") == pytest.approx(y, abs=0.05)


@pytest.mark.filterwarnings("ignore:Too few rows")
def test_a_tiny_class_does_not_spoil_an_svms_log_loss():
    table = prices(300).assign(y=lambda t: np.where(t.a * t.b > 0, "even", "odd"))
    table.loc[:2, "y"] = "tiny"
    baseline, svm = wm.fit(table, target="y", model="svm").summary_["comparison"]
    assert svm["score"] < baseline["score"] / 2
