"""Intervals, splits, thresholds and transformed targets, wherever a model is shown."""

import numpy as np
import pandas as pd
import pytest
import shapley_oracle
from matplotlib.figure import Figure
from scipy.stats import binomtest
from sklearn.datasets import dump_svmlight_file

import widemargin as wm
from widemargin.cli.summary import describe_fit
from widemargin.insight.reports.writing import page_of


def words_of(page):
    blocks = [block for section in page.sections for block in section.blocks]
    return " ".join(b if isinstance(b, str) else str(getattr(b, "rows", "")) for b in blocks)


def prices(columns, rows=500):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(-1, 1, (rows, columns))).add_prefix("x")
    table["town"] = rng.choice(["Ayr", "Bath", "Cork"], rows)
    logs = 5 + table.x0 + table.x1**2 + (table.town == "Ayr") + 0.1 * rng.normal(size=rows)
    return table.assign(price=np.exp(logs))


@pytest.fixture(scope="module")
def skewed():
    model = wm.fit(table := prices(3), target="price", model="svm")
    assert model.summary_["target_power"] < 1
    return model, table


def test_a_few_right_rows_do_not_claim_perfection():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"x": rng.normal(size=55) + 9 * (np.arange(55) % 2), "y": [0, 1] * 27 + [0]}
    )
    model = wm.fit(table, target="y", model="logistic")
    held = model.summary_["held_out"]
    low = held["intervals"]["accuracy"][0]
    assert held["accuracy"] == 1
    assert 0.6 < low <= binomtest(held["rows"], held["rows"]).proportion_ci(method="wilson").low
    for text in page_of(model).verdict, model._repr_html_(), "\n".join(describe_fit(model)):
        assert f"{low:.1%} to 100.0%" in text
        assert str(held["rows"]) in text


def test_the_intervals_of_evaluate_match_the_textbooks(skewed):
    model, _ = skewed
    later = prices(3, 3000)
    errors = np.abs(later.price - model.predict(later))
    low, high = model.evaluate(later)["intervals"]["mae"]
    assert (low + high) / 2 == pytest.approx(errors.mean())
    assert (high - low) / 2 == pytest.approx(1.96 * errors.sem(), rel=0.35)


def test_the_split_and_the_threshold_are_shown():
    rng, who = np.random.default_rng(0), np.repeat(np.arange(60), 6)
    table = pd.DataFrame(rng.normal(size=(60, 2))[who] + 0.1 * rng.normal(size=(360, 2)))
    table = table.add_prefix("x").assign(patient=[f"P{k}" for k in who])
    table["ill"] = np.where(table.x0 + rng.normal(size=60)[who] > 0, "yes", "no")
    model = wm.fit(table, target="ill", group="patient", metric="f1", threshold=0.2)
    flattering = f"Accuracy {model.summary_['validation']['random_split']['accuracy']:.1%}"
    for text in words_of(page_of(model)), model._repr_html_(), "\n".join(describe_fit(model)):
        for part in "patient", "no group is on both sides", flattering, "probability above 0.2":
            assert part in text
        assert f"{model.summary_['held_out']['score']:.3f}" in text


def test_the_boundary_is_drawn_at_the_threshold():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 2)), columns=["a", "b"])
    table["y"] = 1 * (table.a + table.b + rng.normal(size=300) > 0)
    model = wm.fit(table, target="y", model="logistic", threshold=0.2)
    ax = wm.plot.boundary(model, table, ax=Figure().add_subplot(), columns=["a", "b"])
    [line] = [each for each in ax.collections if getattr(each, "filled", True) is False]
    points = pd.DataFrame(line.get_paths()[0].vertices, columns=["a", "b"])
    np.testing.assert_allclose(model.predict_proba(points)[:, 1], 0.2, atol=0.01)


def test_a_libsvm_file_is_refused_a_threshold(tmp_path):
    X = np.random.default_rng(0).uniform(-1, 1, (100, 2))
    dump_svmlight_file(X, X.sum(axis=1) > 0, str(tmp_path / "rows"))
    model = wm.fit(tmp_path / "rows", model="svm", threshold=0.2)
    with pytest.raises(ValueError, match="no place for a threshold"):
        wm.export(model, tmp_path / "m.model")


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_transformed_target_has_the_shapley_values_of_its_prediction(skewed, kernel):
    model, table = skewed
    if kernel == "linear":
        model = wm.fit(table, target="price", parameters={"kernel": kernel})
        assert model.summary_["target_power"] < 1
    why = wm.explain(model, table[:3], table[3:20])
    expected = shapley_oracle.of_frames(model.predict, table[:3], table[3:20], why.feature_names)
    assert why.exact
    np.testing.assert_allclose(why.values, expected, atol=1e-6)
    np.testing.assert_allclose(why.base_values, model.predict(table[3:20]).mean())


def test_the_report_of_a_transformed_target(skewed):
    words = words_of(page_of(skewed[0]))
    assert "brought back to the mean" in words
    assert "Its width follows the row" in words
    ax = wm.plot.regression(*skewed, ax=Figure().add_subplot())
    assert not any("tube" in text.get_text() for text in ax.get_legend().get_texts())
