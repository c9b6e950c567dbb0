"""The held-out score is the one that new groups and later rows get."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import widemargin as wm
from widemargin.selection.examples import Examples
from widemargin.selection.request import Request
from widemargin.tables.dataset import read_for_training

pytestmark = pytest.mark.filterwarnings("ignore:The model is no better", "ignore:Column")


def visits(people=120, each=5, effect=3.0, name="patient", label="P{:03}".format, seed=0):
    rng = np.random.default_rng(seed)
    who = np.repeat(np.arange(people), each)
    x = rng.normal(size=len(who))
    y = x + effect * rng.normal(size=people)[who] + 0.3 * rng.normal(size=len(who))
    return pd.DataFrame({name: [*map(label, who)], "x": x, "y": y})


def days(count=600, drift=0.0, walk=0.0, seed=0):
    rng = np.random.default_rng(seed)
    when, x = pd.date_range("2020-01-01", periods=count), rng.normal(size=count)
    level = drift * np.arange(count) / count + walk * rng.normal(size=count).cumsum()
    y = x + 2.0 * (when.day_of_week == 5) + level + 0.2 * rng.normal(size=count)
    return pd.DataFrame({"day": when, "x": x, "y": y})


def examples_of(table, task="regression", kinds=None, **asked):
    request = Request(**asked)
    dataset = read_for_training(table, target="y", kinds=request.kinds(kinds))
    return Examples(dataset, task, request, None)


def every_split(examples):
    yield examples.searched, examples.held
    for train, test in examples.splitter.take(examples.searched).folds():
        yield examples.searched[train], examples.searched[test]


@pytest.mark.parametrize(
    ("name", "label", "kinds"),
    [
        ("patient", "P{:03}".format, None),
        ("who", "k-{}".format, None),
        ("subject", int, None),
        ("nr", int, None),
        ("contact", "p{}@example.com".format, None),
        ("patient", "P{:03}".format, {"patient": "ignore"}),
    ],
)
def test_groups_that_matter_are_found_and_never_straddle_a_split(name, label, kinds):
    table = visits(name=name, label=label)
    examples = examples_of(table, kinds=kinds)
    assert examples.validation.detected == (name,)
    for train, test in every_split(examples):
        assert len(test)
        assert not set(table[name][train]) & set(table[name][test])


@pytest.mark.parametrize("seed", range(3))
def test_groups_and_dates_that_do_not_matter_are_left_alone(seed):
    assert examples_of(visits(effect=0, seed=seed)).validation.is_random
    assert examples_of(days(seed=seed)).validation.is_random


def test_a_shuffled_number_with_one_target_for_each_value_is_a_group():
    table = visits(name="tag", label=lambda k: 37 * k % 1009).sample(frac=1, random_state=0)
    table["y"] = np.random.default_rng(0).integers(2, size=1009)[table.tag]
    assert examples_of(table[["x", "tag", "y"]], "classification").validation.group == "tag"


def test_years_that_each_series_runs_through_are_a_time():
    table = visits(40, 15).assign(patient=lambda t: 2000 + t.index % 15)
    table["y"] = table.x + np.random.default_rng(0).normal(size=15).cumsum()[table.index % 15]
    assert examples_of(table.rename(columns={"patient": "year"})).validation.time == "year"


def test_growth_goes_on_past_the_largest_target_of_the_search():
    table = days(1000)
    table["y"] = np.exp(np.arange(1000) / 200 + 0.5 * table.x)
    model = wm.fit(table[:900], target="y", time="day")
    with pytest.warns(UserWarning, match="Outside the range"):
        assert r2_score(table.y[900:], model.predict(table[900:])) > 0.95


def test_an_ordinary_category_is_no_group():
    colours = [
        "red",
        "green",
        "blue",
        "black",
        "white",
        "grey",
        "pink",
        "brown",
        "gold",
        "teal",
        "plum",
        "navy",
    ]
    assert examples_of(
        visits(12, 40, name="colour", label=colours.__getitem__)
    ).validation.is_random


def test_false_says_that_rows_are_independent():
    assert examples_of(visits(), group=False).validation.is_random
    assert examples_of(days(walk=0.2), time=False).validation.is_random


@pytest.mark.parametrize("asked", [{}, {"time": "day"}, {"kinds": {"day": "ignore"}}])
def test_time_folds_only_look_forward(asked):
    table = days(drift=9).sample(frac=1, random_state=0, ignore_index=True)
    examples = examples_of(table, **asked)
    assert examples.validation.time == "day"
    assert all(table.day[a].max() < table.day[b].min() for a, b in every_split(examples))
    assert sorted(examples.first(len(table))) == list(range(len(table)))


def test_a_few_copies_never_straddle_a_split():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(2000, 3)), columns=[*"abc"]).assign(y=0)
    table = pd.concat([table, *[table[:8].assign(y=1, a=table.a[:8] + 1)] * 4], ignore_index=True)
    for train, test in every_split(examples_of(table, "classification")):
        assert not set(table.a[train]) & set(table.a[test])


def test_the_score_holds_for_new_patients_and_the_random_one_stands_beside_it():
    table = visits(400)
    model = wm.fit(table[:600], target="y", model="linear")
    truth = r2_score(table.y[600:], model.predict(table[600:]))
    low, high = model.summary_["held_out"]["intervals"]["r2"]
    assert low < truth < high < 0.7
    assert model.summary_["validation"]["split"] == "group"
    assert model.summary_["validation"]["random_split"]["r2"] > 0.8


def test_the_interval_of_a_later_period_allows_for_how_earlier_ones_went():
    table = days(1000)
    table.loc[450:560, "y"] += np.tile([3, -3, 0], 37)  # a wild spell, which may come again
    held = wm.fit(table, target="y", time="day", model="linear").summary_["held_out"]
    assert held["intervals"]["r2"][0] < 0.3 < 0.7 < held["r2"]


def test_a_steady_trend_goes_on_and_later_rows_are_counted():
    table = days(800, drift=12)
    model = wm.fit(table[:600], target="y", model="linear")
    with pytest.warns(UserWarning, match=r"Outside the range.* 18\d rows, in 'day' \(18\d\)"):
        assert r2_score(table.y[600:], model.predict(table[600:])) > 0.95


def test_a_date_without_a_trend_does_no_harm_years_later(tmp_path):
    table = days(2000)
    model = wm.fit(table[:500], target="y", model="svm")
    wm.save(model, tmp_path / "model.wm")
    with warnings.catch_warnings(action="ignore"):
        predicted = wm.load(tmp_path / "model.wm").predict(table[-400:])
    assert r2_score(table.y[-400:], predicted) > 0.9


def test_weights_count_as_repeats_and_are_no_feature():
    table = visits(effect=0).drop(columns="patient")
    table["n"] = np.random.default_rng(0).integers(0, 4, len(table))
    table["y"] += table.n * table.x
    model = wm.fit(table, target="y", weight="n", model="linear")
    slope, level = np.polyfit(table.x, table.y, 1, w=np.sqrt(table.n))
    assert model.predict(pd.DataFrame({"x": [0.0, 1.0]})) == pytest.approx([level, level + slope])


def test_a_folder_obeys_groups_and_weights(tmp_path):
    table = visits().assign(n=lambda t: 1 + (t.x > 0) * 9.0)
    table.to_parquet(tmp_path / "part.parquet")
    asked = {"target": "y", "group": "patient", "weight": "n", "model": "linear"}
    models = wm.fit(tmp_path, **asked), wm.fit(table, **asked)
    assert models[0].summary_["validation"]["group"] == "patient"
    assert models[0].predict(table) == pytest.approx(models[1].predict(table), abs=1e-3)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"group": "nobody"}, "no column 'nobody'"),
        ({"group": "y"}, "is the target"),
        ({"time": "patient"}, "--time needs dates or numbers"),
        ({"weight": "patient"}, "row 1, column 'patient'"),
        ({"weight": "x"}, "is no weight"),
    ],
)
def test_a_column_that_cannot_serve_is_named(asked, message):
    with pytest.raises(ValueError, match=message):
        wm.fit(visits(), **{"target": "y", **asked})


def test_an_amount_that_is_mostly_zero_is_no_group():
    random = np.random.default_rng(0)
    kinds = np.where(random.random(3000) < 0.85, 0, random.integers(1, 40, 3000))
    table = pd.DataFrame({"x": random.normal(size=3000), "gain": kinds * 137})
    table["y"] = np.where(kinds, kinds % 2, table.x + random.normal(size=3000) > 0)
    assert wm.fit(table, target="y", model="logistic").summary_["validation"]["group"] is None


def panel(own_walks, shops=40, weeks=40):
    rng = np.random.default_rng(0)
    shop, week = np.divmod(np.arange(shops * weeks), weeks)
    x = rng.normal(size=len(shop))
    y = x + 2 * rng.normal(size=shops)[shop] + own_walks * rng.normal(size=weeks).cumsum()[week]
    day = pd.Timestamp("2022-01-03") + pd.to_timedelta(7 * week, "D")
    return pd.DataFrame({"store_id": [f"S{k}" for k in shop], "day": day, "x": x, "y": y})


@pytest.mark.parametrize(("walk", "split"), [(1.0, "group and time"), (0.0, "group")])
def test_a_group_and_a_time_are_both_obeyed_only_if_both_leak(walk, split):
    assert examples_of(panel(walk)).validation.summary()["split"] == split


@pytest.mark.parametrize("named", [{}, {"group": "store_id"}, {"time": "day"}])
def test_a_small_leak_in_time_is_not_hidden_by_a_large_one_of_groups(named):
    found = examples_of(panel(0.3, shops=30, weeks=45), **named).validation
    assert (found.group, found.time) == ("store_id", "day")


def test_a_whole_number_that_settles_the_class_by_its_size_is_no_group():
    rng = np.random.default_rng(0)
    height = rng.integers(0, 60, 3000)
    table = pd.DataFrame({"v": height, "x": rng.normal(size=3000), "y": height // 7 % 2})
    assert examples_of(table, "classification").validation.is_random
    table["y"] = rng.integers(0, 2, 60)[height]
    assert examples_of(table, "classification").validation.group == "v"


def test_the_comparison_and_the_random_split_have_intervals():
    summary = wm.fit(visits(), target="y", model="linear", group="patient").summary_
    for entry in summary["comparison"]:
        low, high = entry["interval"]
        assert low < entry["score"] < high
    at_random = summary["validation"]["random_split"]
    assert at_random["intervals"]["r2"][0] < at_random["r2"] < at_random["intervals"]["r2"][1]
    assert at_random["rows"] == 120


def test_new_groups_are_expected_and_get_no_warning():
    model = wm.fit(visits(), target="y", model="linear", group="patient")
    with warnings.catch_warnings(action="error"):
        assert len(model.predict(visits(people=3, label="new {}".format))) == 15
