"""A factor is no group, a panel is no leak in time, and a level that moves is followed."""

import numpy as np
import pandas as pd
import pytest

import widemargin as wm
from widemargin.selection.examples import Examples
from widemargin.selection.request import Request
from widemargin.tables.dataset import read_for_training

pytestmark = pytest.mark.filterwarnings("ignore:Outside the range", "ignore:Column")


def examples_of(table, **asked):
    request = Request(**asked)
    dataset = read_for_training(table, target="y", kinds=request.kinds(None))
    return Examples(dataset, "regression", request, None)


def coded(name, count, label=int, traits=0.0, *, is_ordered=False):
    """The code moves the target, and by `traits` the other columns too."""
    rng = np.random.default_rng(count)
    code = np.sort(rng.integers(count, size=600))
    effects = np.arange(count) * (1 if is_ordered else (-1) ** np.arange(count))
    X = rng.normal(size=(600, 3)) + traits * rng.normal(size=(count, 3))[code]
    y = X[:, 0] + 3 * effects[code] / effects.std() + 0.3 * rng.normal(size=600)
    table = pd.DataFrame(X, columns=[*"abc"])
    return table.assign(**{name: [*map(label, code)]}, y=y)


@pytest.mark.parametrize(
    "table",
    [
        coded("group", 5, "ABCDE".__getitem__),
        coded("group", 6),
        coded("Group", 12, "arm_{}".format),
        coded("plan_id", 8),
        coded("treatment", 12, "T{}".format),
        coded("group", 5, ["none", "mild", "bad", "worse", "worst"].__getitem__, traits=1),
        coded("PID", 7, traits=1, is_ordered=True),
        coded("category_id", 12, traits=1),
        coded("age", 12, lambda k: f"{5 * k}-{5 * k + 4}", traits=1),
        coded("cover", 9, "K{}".format).sample(frac=1, random_state=0),
    ],
)
def test_a_factor_with_few_levels_is_no_group(table):
    assert examples_of(table).validation.is_random


@pytest.mark.parametrize(
    "table",
    [
        coded("site", 6),
        coded("patient_id", 8, is_ordered=True),
        coded("pid", 8, traits=1),
        coded("group", 12, "g{}".format, traits=1),
        coded("group", 40),
        coded("id", 6),
        coded("ID", 12, is_ordered=True),
        coded("id", 10, "ABCDEFGHIJ".__getitem__),
        coded("rat_id", 8),
        coded("group", 8),
        coded("group", 16, "ABCDEFGHIJKLMNOP".__getitem__),
        coded("cow", 8, "C{}".format),
    ],
)
def test_subjects_are_known_by_their_name_their_traits_or_their_number(table):
    assert examples_of(table).validation.group == table.columns[3]


def test_one_trait_among_many_columns_of_noise_shows_a_few_subjects():
    table = coded("group", 6)
    table[[f"noise {k}" for k in "defghijklmnopqrstuvwxyz"]] = np.random.default_rng(0).normal(
        size=(600, 23)
    )
    assert examples_of(table).validation.is_random
    table["born"] = np.array([1961, 1990, 1948, 1977, 2001, 1955])[table.group]
    assert examples_of(table).validation.group == "group"


def test_a_first_column_that_is_ignored_may_still_name_subjects():
    table = coded("cow", 12, "C{}".format)[["cow", *"abcy"]]
    dataset = read_for_training(table, target="y", kinds={"cow": "ignore"})
    assert Examples(dataset, "regression", Request(), None).validation.group == "cow"


@pytest.mark.parametrize(
    ("name", "label", "kinds", "is_group"),
    [
        ("engine", int, None, False),
        ("machine", "{} kW".format, None, False),
        ("job", int, {"job": "category"}, False),
        ("user", int, None, True),
        ("engine_id", int, None, True),
        ("seller", "s{}".format, None, True),
    ],
)
def test_common_and_rare_numbers_are_sizes_or_kinds_unless_named(name, label, kinds, is_group):
    rng = np.random.default_rng(0)
    values, shares = rng.choice(4000, 100, replace=False) + 800, 1 / np.arange(1, 101)
    code, x = rng.choice(100, 1500, p=shares / shares.sum()), rng.normal(size=1500)
    y = x + 2 * rng.normal(size=100)[code] + 0.3 * rng.normal(size=1500)
    table = pd.DataFrame({"x": x, name: [*map(label, values[code])], "y": y})
    dataset = read_for_training(table, target="y", kinds=kinds)
    found = Examples(dataset, "regression", Request(), None).validation
    assert found.group == (name if is_group else None)


@pytest.mark.parametrize(("drift", "time"), [(0, None), (1, "day")])
def test_a_slope_that_drifts_is_a_leak_in_time(drift, time):
    for seed in range(3):
        table, rng = daily(np.zeros(600), seed), np.random.default_rng(10 + seed)
        table["y"] += drift * table.x * rng.normal(size=600).cumsum() / 8
        table[[*"abcdefgh"]] = rng.normal(size=(600, 8))
        assert examples_of(table).validation.time == time


@pytest.mark.parametrize(("shape", "scaling"), [(lambda a: a, "standard"), (np.log, "auto")])
def test_a_line_keeps_a_heavy_tail_only_if_the_target_follows_it(shape, scaling):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.lognormal(0, 1.2, 400), "b": rng.normal(size=400)})
    table["y"] = 3 * shape(table.a) + table.b + 0.3 * rng.normal(size=400)
    assert examples_of(table).recipe(is_linear=True).scaling == scaling
    if scaling == "standard":
        model = wm.fit(table, target="y")
        far = model.predict(pd.DataFrame({"a": [500.0], "b": [0.0]}))
        assert far == pytest.approx(1500, rel=0.01)


@pytest.mark.parametrize(("own_walks", "time"), [(0, None), (0.4, "day")])
def test_a_panel_is_split_in_time_only_if_its_levels_move(own_walks, time):
    rng = np.random.default_rng(1)
    shop, week = np.divmod(np.arange(1600), 40)
    x, walks = rng.normal(size=1600), rng.normal(size=(40, 40)).cumsum(axis=1).ravel()
    y = x + 2 * rng.normal(size=40)[shop] + own_walks * walks + 0.3 * rng.normal(size=1600)
    day = pd.Timestamp("2022-01-03") + pd.to_timedelta(7 * week, "D")
    table = pd.DataFrame({"shop": [f"S{k}" for k in shop], "day": day, "x": x, "y": y})
    assert examples_of(table, group=False).validation.time == time


def daily(level, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=len(level))
    day = pd.date_range("2015-01-01", periods=len(level))
    return pd.DataFrame({"day": day, "x": x, "y": x + level + 0.4 * rng.normal(size=len(level))})


def test_a_level_that_wanders_is_followed_though_earlier_moves_came_back():
    level = np.repeat([0, 0, 0, 0, 0.8, 0.8, 0, 0, 0, 1.5, 1.5], 150)
    table = daily(level)
    model = wm.fit(table[:1500], target="y")
    assert abs((model.predict(table[1500:]) - table.y[1500:]).mean()) < 0.6


def test_a_level_that_stays_gives_no_trend():
    assert examples_of(daily(np.zeros(900)), time="day").recipe(is_linear=False).trends == (
        ("day", "none"),
    )


def test_intervals_allow_for_growth_that_has_paused():
    table = daily(np.interp(np.arange(700), [0, 250, 500, 700], [0, 5, 5, 9]))
    model = wm.fit(table[:500], target="y", model="svm", time="day")
    assert model.evaluate(table[500:])["coverage"] > 0.85
    assert np.diff(model.predict_interval(table[300:400])).max() < 4  # only later rows pay


@pytest.mark.parametrize(
    ("bend", "metric", "is_tried"), [(3, None, 0), (0, None, 1), (3, "mae", 1)]
)
def test_a_second_line_is_tuned_only_if_a_line_may_win(bend, metric, is_tried):
    X = np.random.default_rng(0).normal(size=(700, 3))
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1]})
    table["y"] = table.a + bend * np.cos(2 * table.b) + 0.5 * X[:, 2]
    compared = wm.fit(table, target="y", metric=metric).summary_["comparison"]
    assert sum(entry["model"] == "linear-svm" for entry in compared) == is_tried


def test_a_saved_index_of_subjects_is_tested_for_a_leak(tmp_path):
    table = coded("patient", 12, "P{}".format, traits=2.0).set_index("patient").rename_axis(None)
    table.to_csv(path := tmp_path / "visits.csv")
    model = wm.fit(path, target="y")
    assert model.summary_["validation"]["split"] == "group"
    assert len(model.predict(table.drop(columns="y"))) == len(table)
