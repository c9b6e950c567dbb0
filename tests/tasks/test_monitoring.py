"""A saved model of a series, and of many series."""

import numpy as np
import pandas as pd
import pytest

import widemargin as wm

pytestmark = pytest.mark.filterwarnings("ignore:.*filled")


def machine(seed, rows=700, level=50, start="2024-01-01"):
    noise, wave = np.random.default_rng(seed).normal(size=(2, rows)), np.sin(np.arange(rows) / 3)
    return pd.DataFrame(
        {
            "when": pd.date_range(start, periods=rows, freq="h"),
            "heat": level * (1 + 0.1 * wave + 0.01 * noise[0]),
            "hum": noise[1],
            "drip": 0.0,
            "mode": np.where(wave > 0, "fill", "drain"),
            "batch": [f"b{seed}-{k // 100}" for k in range(rows)],
        }
    )


def fleet(seed, rows=300, **more):
    levels = {"press": 50, "kiln": 900, "fan": 5}
    parts = [
        machine(3 * seed + k, rows, level, **more).assign(unit=name)
        for k, (name, level) in enumerate(levels.items())
    ]
    return pd.concat(parts).sort_values("when", kind="stable", ignore_index=True)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    wm.save(wm.outliers(machine(0), time="when"), folder / "one.wm")
    wm.save(wm.outliers(fleet(0), time="when", series="unit"), folder / "many.wm")
    return {name: wm.load(folder / f"{name}.wm") for name in ("one", "many")}


@pytest.mark.parametrize("name", ["one", "many"])
def test_scores_do_not_change_as_rows_arrive(models, name):
    later = machine(1, 300) if name == "one" else fleet(1, 100)
    later.loc[[0, 89, 90, 149], "heat"], later.loc[199, "hum"] = None, 30
    whole = models[name].outliers(later)
    for count in 1, 2, 5, 70, 90, 91, 150, 200, 201:
        found = models[name].outliers(later[:count])
        np.testing.assert_allclose(found.scores, whole.scores[:count], rtol=1e-6)
        assert found.reasons == {k: why for k, why in whole.reasons.items() if k < count}


def test_a_row_needs_only_the_64_before_it(models):
    later = machine(1, 300)
    scores = [models["one"].outliers(rows).scores[-1] for rows in (later, later[-65:])]
    assert scores[0] == pytest.approx(scores[1])


def test_a_later_series_is_flagged_at_about_the_rate(models):
    assert models["one"].outliers(machine(1, 3000, start="2030-01-01")).flags.mean() < 0.05


def test_a_spike_is_flagged_once_and_at_once():
    for seed in range(5):
        table = machine(seed, 60)[["when", "heat"]]
        table.loc[59, "heat"] = 62
        assert np.flatnonzero(wm.outliers(table, time="when").flags).tolist() == [59]
    model, later = wm.outliers(machine(0), time="when", rate=0).model, machine(1, 200)
    later.loc[100, "heat"] = 1e9
    found = model.outliers(later)
    assert np.flatnonzero(found.flags[90:170]).tolist() == [10]
    assert [(name, why.value, why.rows) for name, why in found.reasons[100].items()] == [
        ("heat", 1e9, 1)
    ]


def test_a_huge_glitch_in_training_hides_no_other():
    table = machine(0)
    table.loc[[100, 400], "heat"] = 1e7, 70
    assert wm.outliers(table, time="when", rate=0.01).flags[[100, 400]].all()


@pytest.mark.parametrize(("column", "value"), [("drip", 0.1), ("mode", "stop"), ("hum", None)])
def test_what_training_never_had_is_flagged(models, column, value):
    later = machine(1, 100)
    later.loc[80:, column] = value
    found = models["one"].outliers(later)
    assert found.flags[80:].all()
    assert next(iter(found.reasons[80].items()))[0] == column
    assert found.reasons[80][column].value == value


def test_a_gap_is_flagged_once_it_is_longer_than_any_in_training():
    table, later = machine(0), machine(1, 100)
    table.loc[200:201, "hum"], later.loc[80:, "hum"] = None, None
    flags = wm.outliers(table, time="when", rate=0).model.outliers(later).flags
    assert flags[80:].tolist() == [False] * 2 + [True] * 18


@pytest.mark.parametrize("series", ["unit", None])
def test_each_series_has_its_own_scale(series):
    table = fleet(0).drop(columns="batch")
    row = table.index[table.unit == "fan"][200]
    table.loc[row, "heat"] = 50  # usual for the press
    found = wm.outliers(table, time="when", series=series, rate=0.005)
    assert found.scores.argmax() == row
    own = table.heat[table.unit == "fan"].quantile([0.05, 0.95])
    np.testing.assert_allclose(found.reasons[row]["heat"].usual, own)
    when = table["when"][row]
    pairs = zip(found.interval_series, found.intervals, strict=True)
    assert any(name == "fan" and start <= when <= end for name, (start, end) in pairs)


def test_a_series_scores_the_same_without_the_others(models):
    later = fleet(1, 100)
    is_own = (later.unit == "kiln").to_numpy()
    alone = models["many"].outliers(later[is_own].assign(unit="KILN"))
    np.testing.assert_allclose(alone.scores, models["many"].outliers(later).scores[is_own])


def test_a_new_series_gets_a_warning(models):
    with pytest.warns(UserWarning, match="never saw the series 'saw'"):
        found = models["many"].outliers(machine(5, 30, level=1e5).assign(unit="saw"))
    assert found.flags.all()


def test_series_of_two_columns_and_of_any_length():
    table = pd.concat([fleet(0, 100).assign(hall=1), fleet(1, 2).assign(hall=2)], ignore_index=True)
    table.loc[150, "heat"] *= 2
    found = wm.outliers(table, time="when", series=["hall", "unit"], rate=0.003)
    assert (np.flatnonzero(found.flags).tolist(), found.interval_series) == ([150], [(1, "press")])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"series": "unit"}, "--series needs --time"),
        ({"time": "when", "series": "when"}, "both name 'when'"),
        ({"time": "when", "series": "units"}, "no column 'units'"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        wm.outliers(fleet(0, 20), **options)
