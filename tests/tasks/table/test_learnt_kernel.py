"""The learnt kernel from end to end: what it learns, its honesty, and all that is done with it."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from exporting import Served, assert_near
from shapley_oracle import of_frames
from sklearn.metrics import log_loss

import widemargin as wm
from widemargin.selection.learnt import sizing

pytestmark = pytest.mark.filterwarnings("ignore:Outside the range")

LEARNT = {"model": "learnt-kernel", "target": "y", "group": False}
INPUTS = ["size", "age", "noise", "town", "shop"]


def shops(rows, seed=0):
    """`y` has a threshold, an interaction and a category of many levels, and noise of size 0.3."""
    random, effects = np.random.default_rng(seed), np.random.default_rng(99).normal(size=60)
    size, age, noise = random.lognormal(size=rows), *random.uniform(size=(2, rows))
    town, shop = random.integers(3, size=rows), random.integers(60, size=rows)
    y = 2.0 * (size > 1.5) + np.sin(6 * age) * (town - 1) + 0.7 * effects[shop]
    table = pd.DataFrame({"size": size, "age": age, "noise": noise})
    table["town"], table["shop"] = np.array(["Oslo", "Rome", "Lima"])[town], shop
    table["shop"] = "the " + table.shop.map(lambda k: "abcdefgh"[k // 8] + "stuvwxyz"[k % 8])
    table.loc[::40, "noise"] = np.nan
    return table.assign(y=y + random.normal(0, 0.3, rows))


def with_task(table, task):
    cuts = {"two": [0.5], "many": [-0.3, 0.6, 1.8]}.get(task)
    if cuts is None:
        return table.assign(y=np.exp(table.y)) if task == "skewed" else table
    return table.assign(y=np.array(list("abcd"))[np.searchsorted(cuts, table.y)])


def rmse(model, table):
    return np.sqrt(np.mean((model.predict(table) - table.y) ** 2))


@pytest.fixture(scope="module", params=["numbers", "skewed", "two", "many"])
def fitted(request):
    model = wm.fit(with_task(shops(500), request.param), **LEARNT)
    return model, with_task(shops(1500, seed=1), request.param)


def outputs(model, table):
    is_regression = model.summary_["task"] == "regression"
    return model.predict(table) if is_regression else model.predict_proba(table)


def test_auto_chooses_it_and_it_nears_the_noise():
    model = wm.fit(shops(1200), target="y", group=False)
    scores = {row["model"]: row for row in model.summary_["comparison"]}
    assert model.summary_["model"] == "learnt-kernel"
    assert len({row["rows"] for row in scores.values()}) == 1
    assert model.estimator_.certificate_.converged
    assert rmse(model, shops(2000, seed=1)) < 0.42
    weights = {k: sum(v.values()) for k, v in model.summary_["kernel_weights"].items()}
    assert sum(weights.values()) == pytest.approx(1, abs=1e-4)
    assert weights["noise"] < 0.02 < min(weights[name] for name in INPUTS if name != "noise")


def test_its_uncertainty_holds_on_new_rows(fitted):
    model, new = fitted
    if model.summary_["task"] == "regression":
        low, high = model.predict_interval(new, 0.9).T
        assert 0.86 < np.mean((low <= new.y) & (new.y <= high)) < 0.985
        return
    chances = model.predict_proba(new)
    tempered = (chances**power for power in (0.5, 0.65, 0.8, 1.25, 1.5))
    best = min(log_loss(new.y, each / each.sum(axis=1, keepdims=True)) for each in tempered)
    assert log_loss(new.y, chances) < 1.02 * best
    assert log_loss(new.y, chances) < 0.6 * np.log(len(model.classes_))
    np.testing.assert_array_equal(model.predict(new), model.classes_[chances.argmax(axis=1)])


def test_it_is_saved_whole(fitted, tmp_path):
    model, new = fitted
    wm.save(model, tmp_path / "m.wm")
    again = wm.load(tmp_path / "m.wm")
    np.testing.assert_array_equal(outputs(again, new), outputs(model, new))
    assert json.dumps(again.summary_["kernel_weights"]) != "null"


@pytest.mark.filterwarnings("ignore:Column 'shop' has values", "ignore:Filled")
def test_onnx_runtime_gives_its_answers(fitted, tmp_path):
    model, new = fitted
    new = new[:200].copy()
    new.loc[3, "shop"], new.loc[4, "age"], new.loc[5, "size"] = "a new one", np.nan, 1e6
    found = Served(model, tmp_path)(new)
    assert_near(found[-1], outputs(model, new), 1e-8)


@pytest.mark.parametrize("task", ["numbers", "skewed", "two"])
def test_shapley_values_match_enumeration(task):
    table = with_task(shops(300), task)
    model, rows, background = wm.fit(table, **LEARNT), table[:3], table[10:16]
    parts = model._parts

    def scores(frame):
        [(X, _)] = parts.blocks(frame, None)
        return parts.predictor.values(X)[:, 0] if task == "two" else model.predict(frame)

    wanted = of_frames(scores, rows, background, INPUTS)
    found = wm.explain(model, rows, background)
    assert list(found.feature_names) == INPUTS
    np.testing.assert_allclose(found.values, wanted, atol=1e-6)


def test_it_is_compressed_and_reported(fitted, tmp_path):
    model, new = fitted
    small = wm.compress(model, 120, X=new)
    assert len(small.support_vectors_) <= 120
    assert np.corrcoef(outputs(small, new).ravel(), outputs(model, new).ravel())[0, 1] > 0.9
    wm.save(small, tmp_path / "small.wm")
    np.testing.assert_array_equal(outputs(wm.load(tmp_path / "small.wm"), new), outputs(small, new))
    wm.report(small, tmp_path / "r.html")
    assert "The learnt weights" in (tmp_path / "r.html").read_text("utf-8")


def test_threads_change_nothing():
    one, two = (wm.fit(shops(200), n_jobs=jobs, **LEARNT) for jobs in (1, 2))
    assert one.summary_["comparison"] == two.summary_["comparison"]
    np.testing.assert_array_equal(one.predict(shops(200)), two.predict(shops(200)))


def test_noise_gets_no_flattering_score():
    random = np.random.default_rng(3)
    table = pd.DataFrame(random.normal(size=(300, 12))).add_prefix("x")
    table["kind"] = random.choice([a + b for a in "bcdfgh" for b in "aeiouy"], 300)
    words = [a + b for a in "bcdfghjk" for b in ("ata", "elo", "imu", "ora")]
    table["note"] = [" ".join(random.choice(words, 8)) for _ in range(300)]
    with pytest.warns(UserWarning, match="baseline|no better|nothing"):
        model = wm.fit(table.assign(y=random.normal(size=300)), kinds={"note": "text"}, **LEARNT)
    assert model.summary_["held_out"]["r2"] < 0.05
    assert model.summary_["kernel_weights"].keys() == set(table)


def test_held_out_rows_teach_the_scored_model_nothing(monkeypatch):
    from widemargin.selection.candidates import learnt_kernel

    learnt_from, learning = [], learnt_kernel.KernelLearning

    def spy(examples, rows, *given, **more):
        learnt_from.append(np.isin(examples.held, rows).mean())
        return learning(examples, rows, *given, **more)

    monkeypatch.setattr(learnt_kernel, "KernelLearning", spy)
    wm.fit(shops(200), **LEARNT)
    assert sorted(learnt_from) == [0] * 6 + [1]  # the folds, the scored fit, and the model


def test_with_groups_it_learns_what_carries_over_to_new_ones():
    def visits(seed):
        random, patient = np.random.default_rng(seed), np.arange(600) // 15
        height, quirk = random.normal(size=(2, 40))[:, patient]
        dose = random.uniform(-2, 2, 600)
        y = np.abs(dose) + 0.5 * quirk + random.normal(0, 0.05, 600)
        return pd.DataFrame({"patient": patient, "height": height, "dose": dose, "y": y})

    model, new = (
        wm.fit(visits(0), kinds={"patient": "ignore"}, **LEARNT | {"group": "patient"}),
        visits(1),
    )
    level = (visits(0).y - visits(0).dose.abs()).mean()  # all that training can tell of quirks
    assert rmse(model, new) < 1.05 * np.sqrt(np.mean((new.y - new.dose.abs() - level) ** 2))
    low, high = model.predict_interval(new, 0.9).T
    assert np.mean((low <= new.y) & (new.y <= high)) > 0.75


def test_rows_count_by_their_weight():
    table = shops(400)
    wrong = shops(400, seed=5).assign(y=lambda t: -t.y)
    both = pd.concat([table.assign(n=1.0), wrong.assign(n=0.001)], ignore_index=True)
    assert rmse(wm.fit(both, weight="n", **LEARNT), shops(1000, seed=1)) < 0.65


def test_dates_and_text_take_part():
    def orders(seed):
        random = np.random.default_rng(seed)
        days = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(700, size=500), "D")
        words = [a + b for a in "bcdfghjk" for b in ("ata", "elo", "imu", "ora")]
        notes = pd.Series([" ".join(random.choice(words, 6)) for _ in range(500)])
        y = (
            (days.day_of_week > 4) * 2.0
            + notes.str.contains("bata|celo")
            + random.normal(0, 0.1, 500)
        )
        return pd.DataFrame({"day": days, "note": notes, "y": y})

    model = wm.fit(orders(0), kinds={"note": "text"}, time=False, **LEARNT)
    assert rmse(model, orders(1)) < 0.4  # without the text it would be 0.48


def members(rows, effect):
    """Most values of `club` are rare."""
    random = np.random.default_rng(0)
    clubs = np.append(np.arange(rows - 200) // 3, -1 - np.arange(200) % 4) + 4
    names = ["club " + "".join("abcdefghij"[int(digit)] for digit in str(k)) for k in clubs]
    x, own = random.normal(size=rows), random.normal(size=rows)[clubs]
    return pd.DataFrame(
        {"x": x, "club": names, "y": x + effect * own + random.normal(0, 0.3, rows)}
    )


def clubs_named(model, table, path):
    wm.save(model, path)
    with zipfile.ZipFile(path) as file:
        content = b"".join(map(file.read, file.namelist()))
    return sum(f'"{club}"'.encode() in content for club in set(table.club))


def test_rare_values_are_named_only_if_they_matter_and_a_vector_has_them(tmp_path):
    options, path = {"kinds": {"club": "category"}, **LEARNT}, tmp_path / "m.wm"
    assert clubs_named(wm.fit(table := members(1400, 0), **options), table, path) == 4
    model = wm.fit(table := members(1400, 1), **options)
    assert model.summary_["held_out"]["rmse"] < 0.7
    assert_near(Served(model, tmp_path)(table)[0], model.predict(table), 1e-8)
    assert clubs_named(wm.compress(model, 30), table, path) <= 34


def test_a_smooth_noisy_table_keeps_few_vectors():
    def curve(seed):
        random = np.random.default_rng(seed)
        x = random.normal(size=(2000, 2))
        return pd.DataFrame(
            {"a": x[:, 0], "b": x[:, 1], "y": np.sin(x[:, 0]) + random.normal(size=2000)}
        )

    model, new = wm.fit(curve(0), **LEARNT), curve(1)
    assert len(model.support_vectors_) <= 500
    assert rmse(model, new) < 1.01 * (new.y - np.sin(new.a)).std()


def test_wild_targets_choose_the_tube():
    table = shops(500)
    table.loc[::12, "y"] += np.random.default_rng(0).normal(0, 15, 42)
    model = wm.fit(table, metric="mae", **LEARNT)
    assert model.summary_["estimator"] == "SVR"
    assert model.estimator_.certificate_.converged


@pytest.mark.parametrize("task", ["numbers", "two", "many"])
def test_a_long_table_gets_landmarks(task, monkeypatch):
    monkeypatch.setattr(sizing, "_MOST_EXACT", 800)
    model, new = wm.fit(with_task(shops(2500), task), **LEARNT), with_task(shops(1000, 1), task)
    assert len(model.support_vectors_) <= 400
    assert model.summary_["rows_fitted"] == 2500
    assert model.estimator_.certificate_.converged
    if task == "numbers":
        assert rmse(model, new) < 0.42
    else:
        assert log_loss(new.y, model.predict_proba(new)) < 0.45 * np.log(len(model.classes_))


@pytest.mark.parametrize("task", ["numbers", "two"])
def test_a_folder_is_fitted_where_it_lies(task, tmp_path, monkeypatch):
    from widemargin.tasks.table.large import blocks

    monkeypatch.setattr(blocks, "_MOST_SAMPLE_ROWS", 1000)
    monkeypatch.setattr(sizing, "_MOST_EXACT_FRUGAL", 800)
    for part in range(3):
        with_task(shops(1200, part + 2), task).to_parquet(tmp_path / f"{part}.parquet")
    model, new = wm.fit(tmp_path, **LEARNT), with_task(shops(1000, 1), task)
    assert model.estimator_.shape_fit_[0] == model.summary_["rows_fitted"] == 3600
    if task == "numbers":
        assert rmse(model, new) < 0.42
    else:
        assert log_loss(new.y, model.predict_proba(new)) < 0.3


def test_a_late_clock_still_leaves_a_model():
    with pytest.warns(UserWarning, match="--time-limit") as caught:
        model = wm.fit(shops(300), time_limit=0.001, **LEARNT)
    assert model.summary_["timed_out"], [str(each.message) for each in caught]
    assert np.isfinite(model.predict(shops(300))).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("rows", [3, 6, 12, 30])
@pytest.mark.parametrize("task", ["numbers", "two", "many"])
def test_a_tiny_table_can_have_it_if_asked(rows, task):
    table = with_task(shops(rows, seed=4), task).drop(columns="shop")
    table.loc[:1, "y"] = [0.0, 1.0] if task == "numbers" else ["a", "b"]
    model = wm.fit(table, task="regression" if task == "numbers" else "classification", **LEARNT)
    assert np.isfinite(outputs(model, table)).all()


def test_libsvm_text_is_refused(tmp_path):
    (tmp_path / "rows").write_text("1 1:0.5 2:1\n-1 1:0.1\n" * 20)
    with pytest.raises(ValueError, match="needs a table with columns"):
        wm.fit(tmp_path / "rows", model="learnt-kernel")
