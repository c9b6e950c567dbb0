import json
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from exporting import Served, assert_near
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument
from sklearn.datasets import dump_svmlight_file

import widemargin as wm

ADULT = Path(__file__).parents[4] / "shared" / "data" / "classification"
PINNED = {"model": "svm", "scale": "auto", "parameters": {"C": 3, "gamma": 0.1}}

pytestmark = [
    pytest.mark.filterwarnings("ignore:Column .* has values that training never saw"),
    pytest.mark.filterwarnings("ignore:Filled .* where training had none"),
]


def customers(seed, rows=240):
    """Every kind of column but text, and a `value` that depends on them all."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "town": random.choice(["Oslo", "New York", "Évora", "São Tomé"], rows),
            "year": random.integers(1990, 2024, rows),
            "wealth": random.lognormal(8, 2.5, rows) * random.choice([1, 1, -1], rows),
            "store_id": random.choice(["7", "12", "300"], rows),
            "age": random.uniform(18, 80, rows),
            "joined": pd.to_datetime(random.integers(1.5e9, 1.7e9, rows), unit="s"),
            "member": random.random(rows) < 0.5,
        }
    )
    value = (table.town == "Oslo") + table.age / 30 + (table.store_id == "7") + table.member
    table["value"] = value + np.arcsinh(table.wealth) / 9 + random.normal(0, 0.3, rows)
    table.loc[::11, "age"], table.loc[::13, "town"], table.loc[::17, "joined"] = np.nan, "", pd.NaT
    table.loc[1, "town"] = f"Hamlet {seed}"
    return table


def raw(table):
    """As the graph takes them: times in seconds, and categories as text."""
    seconds = (table.joined - pd.Timestamp(0)).dt.total_seconds()
    return table.assign(joined=seconds, member=table.member.astype(str))


@pytest.fixture(scope="module")
def regressor():
    return wm.fit(customers(0), target="value", **PINNED)


def test_a_regressor_takes_raw_columns(regressor, tmp_path):
    served, new = Served(regressor, tmp_path), customers(1)
    new.loc[2, "year"], new.loc[3, "wealth"], new.loc[4, "store_id"] = np.nan, -1e200, ""
    assert list(served.types) == list(new.columns[:-1])
    assert served.report.relative_difference < 1e-9
    assert_near(served(raw(new))[0], regressor.predict(new))
    predicted, knots = regressor.predict(new), json.loads(served.metadata["interval_half_widths"])
    high = predicted + np.interp(predicted, *np.transpose(knots))
    known, ours = customers(0)[["wealth", "age"]], regressor.predict_interval(new)[:, 1]
    is_beyond = (new[known.columns].lt(known.min()) | new[known.columns].gt(known.max())).any(
        axis=1
    )
    assert ours[~is_beyond] == pytest.approx(high[~is_beyond])
    assert (ours[is_beyond] > high[is_beyond] - 1e-9).all()
    assert b"Hamlet" not in served.report.path.read_bytes()
    assert served(raw(new[:0]))[0].shape == (0,)


def test_float32_leaves_times_in_float64(regressor, tmp_path):
    served, new = Served(regressor, tmp_path, dtype="float32"), customers(1)
    assert (served.types["age"], served.types["joined"]) == (np.float32, np.float64)
    assert_near(served(raw(new))[0], regressor.predict(new), 1e-5)


def test_categories_are_matched_as_in_a_file(regressor, tmp_path):
    towns = [" Oslo", "OSLO  ", "oSlO", "new   york", "New", "New York City", "ÉVORA", "évora"]
    towns += [unicodedata.normalize("NFD", "São Tomé"), "?", " n/A", "  ", "NULL", "Hamlet 0", "7"]
    stores = ["7", "7.0", "007", "+7", " 12 ", "1.2e1", "300.00", "8", "1e999", "9" * 400, "seven"]
    stores += ["7 7", "", "nan", "-7"]
    new = customers(1)[1:2].merge(pd.DataFrame({"a": towns, "b": stores}), how="cross")
    new = new.assign(town=new.a, store_id=new.b)
    assert_near(Served(regressor, tmp_path)(raw(new))[0], regressor.predict(new))


def test_an_input_of_another_length_is_an_error(regressor, tmp_path):
    served, new = Served(regressor, tmp_path), raw(customers(1))
    for short in "town", "age", "joined":
        feed = {name: new[[name]].to_numpy(dtype) for name, dtype in served.types.items()}
        with pytest.raises((Fail, InvalidArgument)):
            served.session.run(None, feed | {short: feed[short][:1]})


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_kept_case_and_the_users_marks_for_a_gap(dtype, tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"grade": random.choice(["a", "A", "Void", "-99.9", "B"], 120)})
    table["reading"] = np.where(random.random(120) < 0.1, -99.9, random.normal(size=120))
    table["y"] = (table.grade == "a") - 2 * (table.grade == "Void") + table.reading.clip(-3)
    read = {"keep_case": True, "missing": ("void", "-99.9")}
    model = wm.fit(table, target="y", model="linear", read=read)
    table.loc[:3, "grade"] = ["b", "VOID", "-99.90", "NA"]
    assert_near(Served(model, tmp_path, dtype=dtype)(table)[0], model.predict(table), 1e-6)


@pytest.mark.parametrize("names", [["no", "yes"], ["a", "c", "b"], [9.5, 10.5], [9.5, 10.5, 0.5]])
@pytest.mark.parametrize(
    "options",
    [PINNED, PINNED | {"parameters": {"gamma": 0.1}}]
    + [{"model": model} for model in ("linear-svm", "logistic")],
    ids=str,
)
def test_classifiers(options, names, tmp_path):
    table, new = customers(0), customers(1)
    table["value"] = np.array(names)[pd.qcut(table.value, len(names), labels=False)]
    model = wm.fit(table, target="value", task="classification", **options)
    served = Served(model, tmp_path)
    labels, scores, probabilities = served(raw(new))
    assert labels.tolist() == model.predict(new).tolist()
    assert_near(probabilities, model.predict_proba(new))
    assert json.loads(served.metadata["classes"]) == model.classes_.tolist()
    favoured = scores.argmax(axis=1) if scores.ndim > 1 else (scores > 0).astype(int)
    assert (model.classes_[favoured] == labels).mean() > 0.85
    assert served.report.changed_labels == 0
    assert max(served.report.relative_difference, served.report.probability_difference) < 1e-9


def test_a_one_class_model(tmp_path):
    model, new = wm.fit(customers(0), task="one-class"), customers(1)
    assert Served(model, tmp_path)(raw(new))[0].tolist() == model.predict(new).tolist()


def test_outliers_among_old_rows_and_new(tmp_path):
    table = pd.concat([customers(0), customers(0)[:30]], ignore_index=True)
    found = wm.outliers(table, rate=0.05)
    served = Served(found, tmp_path)
    assert served.report.relative_difference < 1e-9
    for rows in table, customers(1):
        (labels, scores), wanted = served(raw(rows)), found.model.outliers(rows)
        assert_near(scores, wanted.scores)
        assert (labels == -1).tolist() == wanted.flags.tolist()


@pytest.mark.filterwarnings("ignore:.*never saw")
def test_an_outlier_model_keeps_its_checks(tmp_path):
    model = wm.outliers(customers(0).assign(fee=0.0), rate=0).model
    rows = customers(0)[2:9].assign(fee=0.0)
    rows.loc[2, "fee"], rows.loc[3, "store_id"], rows.loc[4, "year"] = 1e-3, "8", np.nan
    rows.loc[5, "joined"], rows.loc[6, "age"] = pd.Timestamp("1900-01-01"), 150
    labels, scores = Served(model, tmp_path)(raw(rows))
    assert labels.tolist() == [-1] * 5 + [1] * 2
    assert_near(scores, model.outliers(rows).scores)


def test_a_model_of_libsvm_text_takes_one_unscaled_matrix(tmp_path):
    random, path = np.random.default_rng(0), tmp_path / "rows.libsvm"
    X = (random.uniform(0, 50, (120, 6)) * (random.random((120, 6)) < 0.6)).round(2)
    dump_svmlight_file(X, X[:, 0] > X[:, 1], str(path), zero_based=False)
    model, found = wm.fit(path, **PINNED), wm.outliers(path)
    assert_near(Served(model, tmp_path)(X)[2], model.predict_proba(path))
    assert_near(Served(found, tmp_path)(X)[1], found.scores)


def test_odd_column_names(tmp_path):
    names = [
        "label",
        "turn_9",
        "scores",
        "X",
        "rows",
        "Concat_0",
        "constant_9",
        "größe (m²)",
        "a/b:0",
    ]
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, len(names))), columns=names)
    table = table.assign(y=table.label > table.X, same=1)
    model = wm.fit(table, target="y", model="logistic")
    served = Served(model, tmp_path)
    assert list(served.types) == list(table.columns[:-2])
    assert list(served.report.outputs) == ["label_", "scores_", "probabilities"]
    assert served(table)[0].tolist() == model.predict(table).tolist()


def test_what_cannot_be_exported_is_refused_by_column(tmp_path):
    series = pd.DataFrame({"step": np.arange(60), "load": np.sin(np.arange(60))})
    with pytest.raises(ValueError, match="export cannot take this model: column 'step'"):
        wm.export(wm.outliers(series, time="step"), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not ADULT.exists(), reason="needs the public data sets")
def test_adult_from_its_raw_columns(tmp_path):
    train, test = (pd.read_csv(ADULT / f"adult_{p}.csv.xz", nrows=2000) for p in ("train", "test"))
    model = wm.fit(train, target="income", **PINNED)
    labels, _, probabilities = Served(model, tmp_path)(test)
    assert labels.tolist() == model.predict(test).tolist()
    assert_near(probabilities, model.predict_proba(test))
