import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import metrics

import widemargin as wm
from widemargin.evaluation.splitters import Splitter
from widemargin.selection.plan import Plan
from widemargin.tables.dataset import read_for_training
from widemargin.tables.grids import limits
from widemargin.tasks.table import checks as cautions
from widemargin.tasks.table import training


@pytest.fixture(scope="module")
def priced(houses):
    return wm.fit(houses[:400], target="price")


@pytest.fixture(scope="module")
def ringed(rings):
    return wm.fit(rings[:300])


def test_a_regression_is_tuned_and_compared_on_the_same_rows(priced, houses):
    summary = priced.summary_
    scores = {row["model"]: row["score"] for row in summary["comparison"]}
    assert list(scores) == ["baseline", "linear", "linear-svm", "svm", "learnt-kernel"]
    assert {row["rows"] for row in summary["comparison"]} == {320}
    assert scores["baseline"] < 0.01 < scores["linear"] < scores["svm"]
    assert summary["model"] == max(scores, key=scores.get)
    assert (summary["rows_fitted"], summary["timed_out"]) == (400, False)
    assert summary["held_out"]["rows"] == 80
    assert summary["columns"][0] == {"column": "id", "kind": None, "detail": "an identifier"}
    assert priced.evaluate(houses[400:])["r2"] > 0.93


def test_intervals_hold_their_share_of_new_rows(priced, houses):
    new = houses[400:]
    for level in 0.5, 0.9:
        low, high = priced.predict_interval(new, level=level).T
        assert np.mean((low <= new.price) & (new.price <= high)) == pytest.approx(level, abs=0.07)
    with pytest.raises(ValueError, match="between 0 and 1"):
        priced.predict_interval(new, level=90)


def test_the_units_of_the_target_make_no_difference(priced, houses):
    small = wm.fit(houses[:400].assign(price=houses.price[:400] / 2**30), target="price")
    np.testing.assert_allclose(small.predict(houses) * 2**30, priced.predict(houses), rtol=0.002)


def test_a_classifier_gives_the_users_labels_and_their_probabilities(ringed, rings):
    new = rings[300:]
    probabilities = ringed.predict_proba(new)
    assert ringed.classes_.tolist() == ["inner", "middle", "outer"]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert (ringed.predict(new) == ringed.classes_[probabilities.argmax(axis=1)]).all()
    assert ringed.evaluate(new)["accuracy"] > 0.95


def test_what_a_task_lacks_is_an_error(ringed, priced, rings, houses):
    with pytest.raises(ValueError, match="no intervals: its task is classification"):
        ringed.predict_interval(rings)
    with pytest.raises(ValueError, match="regression model has no probabilities"):
        priced.predict_proba(houses)
    assert not hasattr(priced, "classes_")


@pytest.mark.parametrize("model", ["logistic", "linear-svm", "svm"])
@pytest.mark.parametrize("classes", [2, 3])
def test_every_classifier_is_calibrated(model, classes):
    random = np.random.default_rng(0)
    y = random.integers(0, classes, 2400)
    X = random.normal(size=(2400, 3)) + 1.5 * np.eye(3)[y]
    table = pd.DataFrame(X, columns=list("abc")).assign(y=y)
    fitted = wm.fit(table[:400], model=model)
    sure = fitted.predict_proba(table[400:]).max(axis=1)
    assert fitted.summary_["model"] == model
    assert sure.mean() == pytest.approx(fitted.evaluate(table[400:])["accuracy"], abs=0.06)


def test_the_linear_model_is_least_squares():
    table = pd.DataFrame({"x": [1, 2, 3, 4, 6, 9], "y": [3, 5, 7, 9, 13, 19]})
    found = wm.fit(table, model="linear").predict(pd.DataFrame({"x": [100]}))
    np.testing.assert_allclose(found, [201])


def test_the_figures_are_scikit_learns_whatever_the_chunks(priced, houses, monkeypatch, tmp_path):
    table = houses.assign(price=houses.price > 1.6e5)
    model = wm.fit(table[:300], model="logistic")
    monkeypatch.setattr(limits, "CHUNK_CHARACTERS", 2000)
    table.to_csv(path := tmp_path / "rows.csv", index=False)
    found, labels, odds = model.evaluate(path), model.predict(table), model.predict_proba(table)
    assert found["confusion"] == metrics.confusion_matrix(table.price, labels).tolist()
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(table.price, odds[:, 1]), abs=1e-4)
    assert found["log_loss"] == pytest.approx(metrics.log_loss(table.price, odds))
    assert found["f1"] == pytest.approx(metrics.f1_score(table.price, labels, average=None))
    houses.to_csv(path, index=False)
    found, values = priced.evaluate(path), priced.predict(houses)
    assert found["r2"] == pytest.approx(metrics.r2_score(houses.price, values))
    assert found["mae"] == pytest.approx(metrics.mean_absolute_error(houses.price, values))


def test_labels_that_end_in_a_full_stop_are_named_and_scored(ringed, rings):
    with pytest.warns(UserWarning, match=r"never saw the labels 'inner\.'"):
        figures = ringed.evaluate(rings.assign(ring=rings.ring + "."))
    assert figures == ringed.evaluate(rings)


def test_every_source_gives_the_same_bytes(ringed, rings, tmp_path):
    part = rings[:300]
    part.to_csv(tmp_path / "rings.csv", index=False)
    wm.save(ringed, tmp_path / "first.wm")
    for table in tmp_path / "rings.csv", pl.from_pandas(part), pa.Table.from_pandas(part):
        again = wm.fit(table)
        assert again.summary_["comparison"] == ringed.summary_["comparison"]
        np.testing.assert_array_equal(again.predict_proba(rings), ringed.predict_proba(rings))
    wm.save(wm.fit(part), tmp_path / "second.wm")
    assert (tmp_path / "first.wm").read_bytes() == (tmp_path / "second.wm").read_bytes()


def test_the_search_never_sees_the_held_out_rows(houses):
    table, (_, held) = houses[:200], Splitter(np.zeros(200, int)).holdout()
    spoilt = table.copy()
    spoilt.loc[held, ["age", "price"]] *= 3
    first, second = (wm.fit(each).summary_ for each in (table, spoilt))
    assert first["comparison"] == second["comparison"]
    assert second["held_out"]["r2"] < 0 < first["held_out"]["r2"]


def test_a_model_that_is_no_better_than_the_baseline_says_so():
    table = pd.DataFrame({"x": np.arange(200) // 4 / 7, "y": np.arange(200) % 4 == 0})
    with pytest.warns(UserWarning, match="no better than the baseline"):
        wm.fit(table, model="logistic")


@pytest.mark.filterwarnings("ignore:The model is no better")
def test_noise_is_not_reported_as_learnt():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(300, 40))).assign(y=np.arange(300) % 2)
    assert wm.fit(table).summary_["held_out"]["accuracy"] < 0.68


def test_a_leak_and_an_imbalance_are_pointed_out(houses):
    with pytest.warns(UserWarning, match="'tax' tells the target.*--ignore 'tax'"):
        wm.fit(houses.assign(tax=np.log(houses.price)), target="price", model="linear")
    rare = houses.assign(price=houses.price > houses.price.quantile(0.95))
    with pytest.warns(UserWarning, match="uneven: 'True' has 45 rows"):
        plain = wm.fit(rare, model="logistic")
    weighed = wm.fit(rare, model="logistic", parameters={"class_weight": "balanced"})
    assert weighed.evaluate(rare)["recall"][1] > plain.evaluate(rare)["recall"][1] + 0.2


@pytest.mark.parametrize("model", ["auto", "svm", "linear-svm", "logistic"])
@pytest.mark.parametrize("labels", ["ab", "aab", "aaabbbc", "a" * 20 + "b" * 9 + "cd"])
@pytest.mark.filterwarnings("ignore:(Too few rows|The classes are uneven)")
def test_tiny_tables_and_classes_of_one_row(model, labels):
    table = pd.DataFrame({"x": [10 * ord(c) + k / 9 for k, c in enumerate(labels)], "y": [*labels]})
    fitted = wm.fit(table, model=model)
    assert fitted.classes_.tolist() == sorted(set(labels))
    assert fitted.predict(table)[0] == "a"
    np.testing.assert_allclose(fitted.predict_proba(table).sum(axis=1), 1)


def test_the_plan_and_not_the_clock_limits_the_rows(houses, monkeypatch):
    monkeypatch.setattr(Plan, "budget", 1e6)
    with pytest.warns(UserWarning, match="learnt from 3.. of the 900 rows"):
        summary = wm.fit(houses, model="svm").summary_
    assert (summary["timed_out"], summary["held_out"]["rows"]) == (False, 180)
    assert summary["held_out"]["r2"] > 0.9


def test_the_clock_is_a_backstop_that_is_reported(houses, monkeypatch):
    monkeypatch.setattr(training, "_SEARCH_ENDS", 0)
    with pytest.warns(UserWarning, match="--time-limit 60 cut the search short"):
        model = wm.fit(houses)
    assert model.summary_["timed_out"]
    assert model.evaluate(houses)["r2"] > 0.6


def test_a_target_too_large_to_square_is_refused_with_its_row(houses):
    with pytest.raises(ValueError, match=r"row 1, column 'price': .* past the limit of 1e\+100"):
        wm.fit(houses.assign(price=houses.price * 1e200))


@pytest.mark.filterwarnings("ignore:Too few rows")
def test_a_model_that_fails_in_a_fold_says_why():
    table = pd.DataFrame({"x": np.arange(10) / 3, "y": [*"aaaaaabbbb"]})
    with pytest.warns(UserWarning, match="has no score in the folds: --nu is infeasible"):
        model = wm.fit(table, parameters={"nu": 0.79})
    assert model.predict(table)[0] == "a"


def test_no_hard_margin_names_the_rows():
    table = pd.DataFrame({"x": [0, 1, 2, 9.5], "y": [*"abab"]})
    with pytest.raises(wm.NotSeparableError, match=r"use a finite -C\. On rows \d") as caught:
        wm.fit(table, parameters={"C": np.inf, "kernel": "linear"})
    assert len(caught.value.rows) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "forest"}, "--model can be one of"),
        ({"model": "logistic"}, "logistic does not do regression"),
        ({"time_limit": 0}, "--time-limit must be a positive"),
        ({"parameters": {"c": 1}}, "no parameter 'c'"),
        ({"parameters": {"C": np.inf}}, "hard margin, for classification"),
        ({"model": "linear", "parameters": {"C": 1}}, "-C does not apply to --model linear"),
        ({"read": {"decimals": ","}}, "no setting 'decimals'"),
        ({"target": "prize"}, "nearest names are 'price'"),
    ],
)
def test_bad_options(houses, options, message):
    with pytest.raises(ValueError, match=message):
        wm.fit(houses, **options)


@pytest.mark.filterwarnings("ignore:Column 'area' tells")
@pytest.mark.parametrize(("model", "given"), [("linear", {}), ("linear-svm", {"epsilon": 1})])
def test_a_linear_regression_is_straight_in_a_skewed_column(model, given):
    size, z, noise = np.random.default_rng(0).normal(size=(3, 400))
    table = pd.DataFrame({"area": 100 * np.exp(1.2 * size), "z": z})
    table["y"] = 3 * table.area + 20 * z + noise
    straight, tamed = (
        wm.fit(table, model=model, parameters=given, scale=s) for s in (None, "auto")
    )
    assert straight.summary_["held_out"]["r2"] > 0.999
    assert tamed.summary_["held_out"]["r2"] < 0.9


@pytest.mark.parametrize(
    ("y", "are_classes"),
    [
        (np.exp(2 * np.random.default_rng(0).normal(size=400)), False),
        (np.r_[np.zeros(392), np.arange(1.0, 9)], False),
        ((np.arange(400) < 8).astype(int), True),
        ((np.arange(60_000) < 8).astype(int), True),
    ],
)
def test_a_copy_of_a_skewed_or_rare_target_is_a_leak(y, are_classes):
    table = pd.DataFrame({"x": np.random.default_rng(1).normal(size=len(y)), "copy": y, "y": y})
    inputs = read_for_training(table).inputs
    said = cautions.leaks(inputs, ["x", "copy"], y, are_classes=are_classes)
    assert said.startswith("Column 'copy' tells")


def test_one_odd_row_at_the_end_of_a_column_is_no_leak():
    x, z = np.random.default_rng(0).normal(size=(2, 400))
    y = (x == x.max()).astype(int)
    inputs = read_for_training(pd.DataFrame({"x": x, "z": z, "y": y})).inputs
    assert cautions.leaks(inputs, ["x", "z"], y, are_classes=True) is None


@pytest.mark.filterwarnings("ignore:The model is no better")
def test_repeated_rows_stay_together_unless_chance_explains_them():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(120, 4))).assign(y=random.integers(2, size=120))
    copied = wm.fit(pd.concat([table] * 3, ignore_index=True), model="logistic")
    assert copied.summary_["validation"]["copies"]
    flags = pd.DataFrame(random.integers(2, size=(360, 4)), columns=list("abcy"))
    assert not wm.fit(flags, model="logistic").summary_["validation"]["copies"]
