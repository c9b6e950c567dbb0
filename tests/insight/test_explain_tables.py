"""`explain` on models of tables, against enumeration over the user's own columns."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from shapley_oracle import of_arrays, of_frames

import widemargin as wm
from widemargin.features.features import Features, Recipe
from widemargin.insight.explanations.explaining import overview
from widemargin.tables.dataset import read_for_training

FROZEN = Path(__file__).parents[1] / "formats" / "version_1"
COLUMNS = ["size", "colour", "day", "note"]


@pytest.fixture(scope="module")
def table():
    random, count = np.random.default_rng(0), 150
    size, colour = (
        random.normal(50, 10, count).round(1),
        random.choice(["red", "blue", "tan"], count),
    )
    mood = random.choice(["great", "awful", "plain"], count)
    extras = random.choice(["here", "there", "today", "again", "now"], (count, 3))
    price = 100 * size + 2000 * (colour == "red") + 3000 * (mood == "great")
    return pd.DataFrame(
        {
            "size": np.where(np.arange(count) % 11 == 1, np.nan, size),
            "colour": colour,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.permutation(count), "D"),
            "note": [" ".join(["it was", m, *e]) for m, e in zip(mood, extras, strict=True)],
            "price": price,
        }
    )


def fit(table, kernel="rbf", **options):
    parameters = {"kernel": kernel, "C": 3000.0, "gamma": 0.1}
    parameters |= {"degree": 2, "coef0": 1.0} if kernel == "poly" else {}
    settings = {"model": "svm", "parameters": parameters, "scale": "auto"} | options
    return wm.fit(table, kinds={"note": "text"} if "note" in table else None, **settings)


@pytest.fixture(scope="module")
def model(table):
    return fit(table)


@pytest.mark.parametrize("columns", [COLUMNS, COLUMNS[:3]])
@pytest.mark.parametrize(
    "options", [{"kernel": "rbf"}, {"kernel": "poly"}, {"model": "linear", "parameters": None}]
)
def test_each_column_is_one_player_in_the_targets_units(table, options, columns):
    model, rows, background = fit(table[[*columns, "price"]], **options), table[:3], table[9:14]
    found = wm.explain(model, rows, background)
    assert found.feature_names == columns
    expected = of_frames(model.predict, rows, background, columns)
    np.testing.assert_allclose(found.values, expected, rtol=0, atol=1e-8)
    np.testing.assert_allclose(found.base_values, model.predict(background).mean())
    assert found.data[0].tolist() == rows[columns].iloc[0].tolist()


def test_each_word_is_a_player_of_the_second_game():
    texts = ["win cash", "see you", "win you", "see cash", "cash", "see"] * 3
    table = pd.DataFrame({"note": texts, "price": [9.5, 1.5, 6.5, 4.5, 7.5, 0.5] * 3})
    model = fit(table, task="regression")
    found, (text,) = wm.explain(model, table[:6], table), model._parts.features.transforms
    X = sp.vstack([X for X, _ in model._parts.blocks(table, None)]).toarray()
    expected, terms = of_arrays(model.estimator_.predict, X[:6], X), text.terms.split("\n")
    for row, words in enumerate(found.words["note"]):
        assert dict(words) == pytest.approx(
            {terms[k]: expected[row, k] for k in X[row].nonzero()[0]}
        )


def test_an_overview_needs_only_the_model(model, table):
    found = overview(model)
    word, value = found.telling_words(1)["note"][0]
    assert "great" in word
    assert value > 0
    np.testing.assert_allclose(found.importance, wm.explain(model, table).importance, rtol=0.2)
    assert found.base_values[0] == pytest.approx(model.predict(table).mean(), rel=0.01)


def test_support_vectors_come_back_as_cells(model, table):
    for vector in wm.explain(model, table[:1]).support_vectors(0, 1000):
        size, colour, day, note = vector.data
        same = np.isclose(table["size"], size, equal_nan=True) & (table.colour == colour)
        same &= table.note.map(lambda text: set(text.split())) == set(note.split())
        assert same.any()
        # Without a trend the model has only the weekday, and must not make a date up.
        assert day is None or day in table.day[same].tolist()


def test_a_date_comes_back_from_its_cycles_where_they_tell_it():
    days = pd.DataFrame({"day": pd.date_range("2011-03-01", periods=3000), "y": 0.5})
    inputs = read_for_training(days, target="y").inputs
    for trend in "none", "held", "linear":
        features = Features.learn(inputs, Recipe(trends=(("day", trend),), has_target=True))
        assert features.restore(features.transform(inputs))[:, 0].tolist() == days.day.tolist()


@pytest.mark.parametrize("kind", ["svm", "linear-svm", "logistic"])
@pytest.mark.parametrize("labels", [[10.5, 9.5], [10.5, 9.5, 2.5]])
def test_classes_are_the_models_own(table, kind, labels):
    """These labels sort one way as numbers, and another as the estimator's text."""
    table = table[COLUMNS[:2]].assign(grade=pd.qcut(table.price, len(labels), labels).astype(float))
    model = wm.fit(table, model=kind, task="classification", parameters={"C": 1.0})
    found, probabilities = wm.explain(model, table), model.predict_proba(table)
    np.testing.assert_allclose(found.base_values + found.values.sum(axis=1), found.outputs)
    if len(labels) == 2:
        assert found.output_name == "the score of '10.5' against '9.5'"
        assert (np.diff(probabilities[np.argsort(found.outputs), 1]) >= -1e-12).all()
    else:
        np.testing.assert_array_equal(
            found.pairs, model.classes_[np.argsort(-probabilities)[:, :2]]
        )


@pytest.mark.parametrize("columns", [COLUMNS, COLUMNS[:2]])
def test_values_add_up_to_outlier_scores(table, columns):
    odd = table[columns].copy()
    odd.loc[7, "size"] = 95
    result = wm.outliers(odd, kinds={"note": "text"} if "note" in odd else None)
    found = wm.explain(result, odd)
    np.testing.assert_allclose(found.base_values + found.values.sum(axis=1), result.scores)
    assert found.values[7].argmax() == 0
    terms = [each.contribution for each in found.support_vectors(7, 1000)]
    assert 1 + sum(terms) == pytest.approx(result.scores[7])


def test_a_series_is_refused(table):
    with pytest.raises(ValueError, match="without a time"):
        wm.explain(wm.load(FROZEN / "series-detector.wm"), table)


@pytest.mark.parametrize("kind", ["svm", "logistic"])
def test_libsvm_text_with_a_feature_that_training_never_saw(tmp_path, kind):
    lines = (f"{k % 2} {1 + k % 2}:0.{k + 1} {3 + k % 20}:1\n" for k in range(60))
    (tmp_path / "train.svm").write_text("".join(lines))
    (tmp_path / "new.svm").write_text("0 1:0.5 40:2\n1 2:0.5 4:1\n")
    model = wm.fit(tmp_path / "train.svm", model=kind, parameters={"C": 1.0})
    found = wm.explain(model, tmp_path / "new.svm")
    assert found.feature_names[-1] == ("unseen features" if kind == "svm" else "22")
    assert found.values.shape == found.data.shape == (2, len(found.feature_names))
    np.testing.assert_allclose(found.base_values + found.values.sum(axis=1), found.outputs)
    np.testing.assert_array_equal(found.outputs > 0, model.predict(tmp_path / "new.svm") == 1)


def test_the_background_is_saved(model, table, tmp_path):
    for each in model, wm.outliers(table[COLUMNS[:2]]).model:
        wm.save(each, tmp_path / "model.wm")
        found = wm.explain(wm.load(tmp_path / "model.wm"), table[:3])
        np.testing.assert_array_equal(found.values, wm.explain(each, table[:3]).values)
        assert "keeps" in found.background_name


def test_a_frozen_background_still_explains():
    """Never write this file again. It is a least-squares fit of y = 2 x + 3 (c is "b")."""
    found = wm.explain(
        wm.load(FROZEN / "table-background.wm"), pd.DataFrame({"x": [7.0], "c": "b"})
    )
    np.testing.assert_allclose(found.values, [[2 * (7 - 9.5), 3 * (1 - 0.5)]], atol=1e-6)


@pytest.mark.parametrize("name", ["table-svm", "table-regression", "row-detector"])
def test_files_without_a_background_are_explained(name):
    notes = ["it was good on day 2", "it was very good on day 3"]
    rows = pd.DataFrame({"day": "2024-01-03", "size": [0.1, 1.5], "colour": "red", "note": notes})
    found = wm.explain(wm.load(FROZEN / f"{name}.wm"), rows.assign(kind="odd"))
    assert "keeps" not in found.background_name
    np.testing.assert_allclose(found.base_values + found.values.sum(1), found.outputs, atol=1e-7)


@pytest.mark.parametrize(
    "damage", [lambda Z: Z[:, 1:], lambda Z: Z[:0], lambda Z: Z * np.nan, lambda Z: Z.toarray()]
)
def test_a_damaged_background_is_refused(model, damage, tmp_path):
    background = model._parts.background._replace(rows=damage(model._parts.background.rows))
    wm.save(wm.Model(replace(model._parts, background=background)), tmp_path / "bad.wm")
    with pytest.raises(ValueError, match="background"):
        wm.load(tmp_path / "bad.wm")
