"""A model's file and its report hold no training row that the model does not need."""

import base64
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import widemargin as wm
from widemargin.native.rows import dense
from widemargin.tasks.table.scores.held_out import HeldOutRecord

FROZEN = Path(__file__).parent / "version_1"


def staff(count):
    random = np.random.default_rng(count)
    age = random.uniform(20, 65, count)
    years = (age - 20) * random.uniform(0.5, 1, count)
    pay = 2000 + 30 * age + 2 * (years - 15) ** 2 + random.normal(0, 100, count)
    return pd.DataFrame({"age": age, "years": years, "pay": pay})


def shared(found, secrets):
    return np.isclose(np.ravel(found)[:, None], np.ravel(secrets), rtol=1e-10, atol=0).sum()


@pytest.mark.parametrize("count", [6, 12, 40, 400])
def test_a_linear_models_file_has_no_cell_target_or_prediction(count, tmp_path):
    table = staff(count)
    model = wm.fit(table, model="linear", task="regression")
    wm.save(model, tmp_path / "m.wm")
    with np.load(tmp_path / "m.wm") as file:
        numbers = np.concatenate([file[name].ravel() for name in file.files[1:]])
    inputs = table[["age", "years"]]
    assert not shared(numbers, [table.pay, model.predict(table)])
    assert not shared(numbers, (inputs - inputs.mean()) / inputs.std(ddof=0))
    assert not shared(model._parts.features.restore(model._parts.background.rows), inputs)


def test_an_outlier_models_summary_leaves_out_the_outlier():
    table = staff(60).assign(bonus=np.arange(60) % 2 * 100.0)
    table.loc[9, "bonus"] = 7777
    model = wm.outliers(table).model
    cells = model.features.restore(model.background.rows)
    assert not shared(cells[:, :3], table.iloc[:, :3])
    assert set(cells[:, 3].round(6)) == {0, 100}


def test_chance_never_makes_a_rare_row_of_categories():
    answers = np.random.default_rng(0).choice(["yes", "no", "maybe"], (90, 4))
    table = pd.DataFrame(answers, columns=list("abcd"))
    table["y"] = (answers == "yes").sum(axis=1) > 1
    model = wm.fit(table, model="logistic", parameters={"C": 1})
    [(real, _)] = model._parts.blocks(table, None)
    copies = (dense(model._parts.background.rows)[:, None] == real).all(axis=2).sum(axis=1)
    assert not ((copies > 0) & (copies < 5)).any()


def test_no_text_can_be_read_back_and_rare_words_part_company():
    random = np.random.default_rng(0)
    words = [a + b for a in "bcdfghjk" for b in ("ata", "elo", "imu", "ora")]
    notes = [" ".join(random.choice(words, 8, replace=False)) for _ in range(80)]
    secret = "quill yarrow zephyr walnut violet umber"
    table = pd.DataFrame({"note": [*notes, secret, secret]})
    table["y"] = table.note.str.contains("bata|celo|dimu")
    model = wm.fit(table, model="logistic", kinds={"note": "text"}, parameters={"C": 100})
    kept = [
        set(text.split()) for [text] in model._parts.features.restore(model._parts.background.rows)
    ]
    assert np.mean([len(each) for each in kept]) > 6
    assert not any(set(note.split()) <= each for note in table.note for each in kept)
    assert max(len(each & set(secret.split())) for each in kept) <= 2


@pytest.mark.parametrize(
    "settings", [{"model": "linear"}, {"parameters": {"C": 3000, "gamma": "scale", "epsilon": 50}}]
)
def test_explanations_are_close_to_those_against_every_row(settings):
    table = staff(600)
    model = wm.fit(table, **settings)
    found, true = wm.explain(model, table[:30]), wm.explain(model, table[:30], table)
    predictions = model.predict(table)
    np.testing.assert_allclose(found.base_values + found.values.sum(axis=1), predictions[:30])
    assert np.abs(found.values - true.values).mean() < 0.05 * np.abs(true.values).mean()
    assert abs(found.base_values[0] - predictions.mean()) < 0.05 * predictions.std()


def test_blurred_probabilities_keep_their_ranking():
    random = np.random.default_rng(0)
    chances = random.choice(random.random(60), 103)  # with ties
    truth = (random.random(103) < chances).astype(int)
    kept = HeldOutRecord.blurred(truth, (chances > 0.5).astype(int), chances, (), ())
    assert not shared(kept.chances, chances)
    assert roc_auc_score(kept.truth, kept.chances) == pytest.approx(roc_auc_score(truth, chances))
    assert np.abs(kept.chances - np.sort(chances)).max() < 0.1


@pytest.mark.parametrize("is_bare", [False, True])
def test_a_report_steps_through_no_real_row(is_bare, tmp_path):
    table = staff(40)
    X = table[["age", "years"]]
    if is_bare:
        wm.report(wm.SVR(C=1000).fit(X, table.pay), tmp_path / "r.html")
    else:
        wm.report(wm.fit(table, model="linear"), tmp_path / "r.html", X=table)
    pictures = re.findall(r'base64,(.*?)"', (tmp_path / "r.html").read_text("utf-8"))
    drawn = "".join(base64.b64decode(each).decode() for each in pictures)
    shown = re.findall(r"(?:age|years) = ([\d.]+)", drawn)
    assert len(shown) == 2
    assert not set(shown) & {f"{cell:.5g}" for cell in X.to_numpy().ravel()}


def test_an_older_file_keeps_its_background_when_saved_again(tmp_path):
    old = wm.load(FROZEN / "table-background.wm")
    wm.save(old, tmp_path / "again.wm")
    row = pd.DataFrame({"x": [7.0], "c": "b"})
    before, after = (wm.explain(each, row) for each in (old, wm.load(tmp_path / "again.wm")))
    assert after.background_name == "the training rows that the model keeps"
    np.testing.assert_array_equal(before.values, after.values)


@pytest.mark.parametrize(
    ("model", "write", "name", "is_said"),
    [
        (wm.SVR(), wm.save, "m.wm", True),
        (wm.SVR(), wm.export, "m.onnx", True),
        (wm.SVR(kernel="linear"), wm.export, "m.model", True),
        (wm.SVR(kernel="linear"), wm.export, "m.onnx", False),
        (wm.Ridge(), wm.save, "m.wm", False),
    ],
)
def test_saving_says_once_that_support_vectors_are_rows(
    model, write, name, is_said, tmp_path, caplog
):
    table = staff(30)
    write(model.fit(table[["age"]].to_numpy(), table.pay), tmp_path / name)
    assert caplog.text.count("support vectors, which are training rows") == is_said
