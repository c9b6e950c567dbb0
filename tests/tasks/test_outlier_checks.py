"""What a saved model of rows notices, and the reasons that it gives."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

import widemargin as wm
from widemargin.tasks.detection.reasons import in_words

pytestmark = pytest.mark.filterwarnings("ignore:.*training never saw")


def pumps(seed, rows=1200, start="2019-03-01"):
    rng = np.random.default_rng(seed)
    speed = rng.normal(900, 50, rows)
    return pd.DataFrame(
        {
            "when": pd.bdate_range(start, periods=rows),
            "speed": speed,
            "power": speed / 100 + rng.normal(0, 0.05, rows),
            "oil": rng.normal(40, 2, rows),
            "volts": 230.0,
            "drip": 0.0,
            "site": "north",
            "fault": None,
            "duty": np.append(["test"] * 2, rng.choice(["low", "high"], rows - 2)),
        }
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    wm.save(wm.outliers(pumps(0)), path := tmp_path_factory.mktemp("model") / "pumps.wm")
    return wm.load(path)


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("volts", 231.0, "volts = 231 (usually 230)"),
        ("oil", 65.0, "oil = 65 (usually 36."),
        ("drip", 1e-6, "drip = 1e-06 (usually 0)"),
        ("drip", 1e30, "drip = 1e+30 (usually 0)"),
        ("site", "south", "site = south (usually north)"),
        ("fault", "E7", "fault = E7 (usually blank)"),
        ("duty", "purge", "duty = purge (usually "),  # though a rare value is known
        ("duty", None, "duty is blank"),
        ("oil", None, "oil is blank (usually 36."),
        ("when", None, "when is blank"),
        ("when", pd.Timestamp("1900-01-01"), "when = Mon 1900-01-01 (usually from 2019-05"),
    ],
)
def test_what_training_never_had_is_flagged_and_named(model, column, value, words):
    found = model.outliers(pumps(1, 50).assign(**{column: value}))
    assert found.flags.all()
    assert {next(iter(reasons)) for reasons in found.reasons.values()} == {column}
    assert in_words(found.reasons[9]).startswith(words)


def test_later_rows_are_flagged_at_the_rate(model):
    assert model.outliers(pumps(1, 3000, "2031-01-01")).flags.mean() == pytest.approx(
        0.02, abs=0.012
    )


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("year", lambda days: days.year),
        ("sale_date", lambda days: days.strftime("%Y%m%d").astype(int)),
        ("timestamp", lambda days: (days - pd.Timestamp(0)).total_seconds()),
    ],
)
def test_a_later_time_is_not_strange_as_a_number_either(name, times):
    def table(seed, start):
        rows = pumps(seed, 250, start)
        return rows[["speed", "oil"]].assign(**{name: times(pd.DatetimeIndex(rows["when"]))})

    assert (
        wm.outliers(table(0, "2019-01-01")).model.outliers(table(1, "2025-06-01")).flags.mean()
        < 0.06
    )


def test_a_constant_with_a_times_name_is_still_checked():
    table = pumps(0, 100)[["speed"]].assign(down_time=0.0)
    assert wm.outliers(table).model.outliers(table.assign(down_time=5.0)).flags.all()


def test_new_values_are_no_surprise_where_they_keep_coming():
    def table(seed):
        rng = np.random.default_rng(seed)
        marks = pd.DataFrame(rng.random((600, 60)) < 0.001, dtype=float).add_prefix("mark")
        marks["lot"] = [f"lot {seed}{'abcdefghijkl'[k // 50]}" for k in range(600)]
        return marks.assign(x=rng.normal(size=600), shop=[f"s{k}" for k in rng.zipf(1.6, 600)])

    with pytest.warns(UserWarning, match="has values that training never saw"):
        assert wm.outliers(table(0)).model.outliers(table(1)).flags.mean() < 0.05


def test_at_rate_zero_only_later_rows_are_flagged():
    table = pumps(0, 300)
    table.loc[5:14, "oil"] = 55  # which stand apart, and would otherwise be flagged
    found = wm.outliers(table, rate=0)
    assert (found.flags.any(), found.reasons) == (False, {})
    later = pumps(1, 3).assign(speed=900, power=9, oil=[40, 55, 90], duty="low")
    assert found.model.outliers(later).flags[[0, 2]].tolist() == [False, True]


def test_reasons_name_the_planted_cells_with_their_usual_values():
    table = pumps(0)[["speed", "power", "oil", "duty"]]
    table.loc[[10, 20, 30], "oil"] = 75
    table.loc[40, ["speed", "power", "oil"]] = 1050, 7.5, 40
    found = wm.outliers(table)
    assert list(found.reasons) == np.flatnonzero(found.flags).tolist()
    assert list(found.reasons[20]) == ["oil"]
    assert found.reasons[20]["oil"].value == 75
    np.testing.assert_allclose(found.reasons[20]["oil"].usual, table.oil.quantile([0.05, 0.95]))
    assert set(found.reasons[40]) == {"speed", "power"}
    assert found.model.outliers(table).reasons == found.reasons


def test_libsvm_text_gets_reasons_by_index(tmp_path):
    X = np.random.default_rng(0).uniform(4, 6, (200, 4))
    X[17, 2] = -7
    dump_svmlight_file(X, np.ones(200), str(path := tmp_path / "rows.libsvm"), zero_based=False)
    [(name, why)] = wm.outliers(path).reasons[17].items()
    assert (name, why.value) == ("3", pytest.approx(-7))
    assert why.usual == pytest.approx((4.1, 5.9), abs=0.2)


def test_explanations_and_small_models_have_the_checks(model):
    later = pumps(1, 6)
    later.loc[1, "volts"], later.loc[2, "duty"], later.loc[3, "oil"] = 231, "purge", None
    why = wm.explain(model, later)
    np.testing.assert_allclose(
        why.base_values + why.values.sum(axis=1), model.outliers(later).scores
    )
    assert [why.feature_names[k] for k in why.values[1:4].argmax(axis=1)] == [
        "volts",
        "duty",
        "oil",
    ]
    assert wm.compress(model, 30).outliers(later).flags[1:4].all()
