import copy
import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from reading import read
from sklearn.feature_extraction.text import TfidfVectorizer

from widemargin.base.plain_data import from_data, to_data
from widemargin.features.features import Features, Recipe
from widemargin.features.unseen import Unseen
from widemargin.formats.model_file.values import decode, encode
from widemargin.tables.cells.terms import terms_of
from widemargin.tables.dataset import read_chunks
from widemargin.tables.parsing.schema import Schema

ROWS = 200


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    words = ["red", "wine", "is", "good", "bad", "tea", "cold", "very"]
    return pd.DataFrame(
        {
            "id": range(ROWS),
            "age": np.where(np.arange(ROWS) % 10, random.normal(40, 9, ROWS), np.nan),
            "income": random.lognormal(10, 1.5, ROWS),
            "town": ["Oslo", "Rome", "ROME", "Rome"] * 49 + ["Bern", "Riga", None, None],
            "joined": pd.date_range("2020-01-01", periods=ROWS, freq="131h"),
            "remark": [" ".join(random.choice(words, 6)) for _ in range(ROWS)],
            "planet": "Earth",
        }
    )


def learn(frame, scaling="auto", **settings):
    data = read(frame, needs_target=False, **settings)
    return data, Features.learn(data.inputs, Recipe(scaling))


def blocks(features, table, unseen=None):
    X = sp.csr_matrix(features.transform(table, unseen)).toarray()
    return {name: X[:, place] for name, place in features.slices.items()}


def test_each_column_gets_a_note_and_a_slice(frame):
    data, features = learn(frame)
    assert features.notes() == [
        "id: left out, an identifier",
        "age: number, standardised; 20 gaps filled with the median and marked",
        "income: number, heavy tail tamed, standardised",
        "town: category, 4 values, of which 2 rare and pooled; 2 gaps marked",
        "joined: date, trend, time of year, time of week, time of day",
        "remark: text, TF-IDF of 72 words and pairs of words",
        "planet: left out, constant",
    ]
    names = features.feature_names()
    assert features.transform(data.inputs).shape == (ROWS, len(names)) == (ROWS, features.width)
    towns = ["town = Rome", "town = Oslo", "town is rare", "town is missing"]
    assert names[features.slices["town"]] == towns


def test_no_column_outweighs_the_others(frame):
    data, features = learn(frame)
    spreads = [block.var(axis=0).sum() for block in blocks(features, data.inputs).values()]
    assert 0.3 < min(spreads) <= max(spreads) < 3


def test_numbers(frame):
    data, features = learn(frame)
    found = blocks(features, data.inputs)
    age = (frame.age.fillna(frame.age.median()) - frame.age.mean()) / frame.age.std(ddof=0)
    np.testing.assert_allclose(found["age"], np.column_stack([age, frame.age.isna()]))
    assert (np.argsort(found["income"][:, 0]) == np.argsort(frame.income)).all()
    standard = blocks(learn(frame, "standard")[1], data.inputs)["income"]
    assert found["income"].max() < 5 < standard.max()
    assert (blocks(learn(frame, "none")[1], data.inputs)["income"][:, 0] == frame.income).all()


def test_units_make_no_difference(frame):
    tables = [frame[["age", "income"]], frame[["age", "income"]] * 1e200 - 1e201]
    first, second = (features.transform(data.inputs) for data, features in map(learn, tables))
    np.testing.assert_allclose(first, second, atol=1e-9)


def test_pixels_share_a_scale_and_another_column_keeps_its_own():
    random = np.random.default_rng(0)
    pixels = random.integers(0, 256, (ROWS, 40))
    pixels[1:, 0] = 0
    frame = pd.DataFrame(pixels).add_prefix("pixel").assign(price=random.normal(0, 1e4, ROWS))
    data, features = learn(frame)
    X = features.transform(data.inputs)
    np.testing.assert_allclose(X[:, :40], pixels / np.sqrt(pixels.var(axis=0).mean()))
    assert X[:, 40].std() == pytest.approx(1)
    assert "pixel39 (40 columns): number, scaled together" in features.notes()[0]


def test_a_small_column_is_not_drowned_by_large_ones_that_share_a_range():
    values = np.random.default_rng(0).random((ROWS, 12)) * ([1000] * 10 + [1] * 2)
    data, features = learn(values)
    assert "together" in features.notes()[0]
    np.testing.assert_allclose(features.transform(data.inputs)[:, 10:].std(axis=0), 1)


def test_numbered_columns_in_different_units_do_not():
    values = np.random.default_rng(0).normal(size=(ROWS, 120)) * np.logspace(0, 5, 120)
    data, features = learn(values, "auto")
    np.testing.assert_allclose(features.transform(data.inputs).std(axis=0), 1)


def test_dates_a_week_apart_share_their_place_in_the_week():
    data, features = learn({"day": pd.date_range("2024-01-01", periods=30)})
    X = features.transform(data.inputs)
    assert features.feature_names() == ["day", "day: sin of week", "day: cos of week"]
    np.testing.assert_allclose(X[7:, 1:], X[:-7, 1:], atol=1e-9)
    assert (np.diff(X[:, 0]) > 0).all()


def test_text_is_tf_idf_of_the_training_rows_only(frame):
    data = read(frame[["remark"]], needs_target=False)
    features = Features.learn(data.inputs.take(slice(25)))
    oracle = TfidfVectorizer(analyzer=terms_of, min_df=2, sublinear_tf=True).fit(frame.remark[:25])
    expected = oracle.transform(frame.remark).toarray()
    np.testing.assert_allclose(features.transform(data.inputs).toarray(), expected)


def test_terms():
    assert terms_of("Win £900, NOW")[:5] == ["win", "£", "000", "now", "win £"]
    assert terms_of("好天") == ["好", "天", "好 天"]
    assert terms_of("हिन्दी") == ["हिन्दी"]


def test_a_fold_learns_nothing_from_other_rows(frame):
    whole = read(frame, needs_target=False).inputs
    alone, features = learn(frame[:100])
    fold = Features.learn(whole.take(slice(100)))
    assert (fold.transform(alone.inputs) != features.transform(alone.inputs)).nnz == 0


def test_unseen_values_count_as_rare_with_one_warning_a_column(frame):
    data, features = learn(frame[["town", "income"]])
    new = {"town": ["oslo", "Bern", "Lima", None], "income": [1, 2, 3, None]}
    [chunk] = read_chunks(new, data.schema)
    unseen = Unseen()
    for _ in range(2):
        assert blocks(features, chunk.inputs, unseen)["town"].argmax(axis=1).tolist() == [
            1,
            2,
            2,
            3,
        ]
    assert unseen.messages() == [
        "Column 'town' has values that training never saw, in 2 rows: 'Lima'.",
        "Filled 2 gaps in 'income', where training had none.",
    ]
    with pytest.warns(UserWarning, match="in 1 row: 'Lima'") as caught:
        features.transform(chunk.inputs.take(slice(3)))
    assert caught[0].filename == __file__


def test_overrides(frame):
    kinds = {"id": "number", "remark": "ignore", "town": "text"}
    decisions = {d.column: d.kind for d in learn(frame, kinds=kinds)[1].decisions}
    assert [decisions[name] for name in kinds] == ["number", None, "text"]
    assert learn(frame[["town"]], keep_case=True)[1].transforms[0].levels == (
        "Rome",
        "Oslo",
        "ROME",
    )
    with pytest.raises(ValueError, match="can be one of 'number'"):
        learn(frame, kinds={"id": "integer"})


def test_features_are_sparse_only_for_text_or_many_levels(frame):
    assert not learn(frame.drop(columns="remark"))[1].is_sparse
    data, features = learn({"c": [f"v{i // 2}" for i in range(900)]})
    assert sp.issparse(features.transform(data.inputs))


def test_nothing_to_learn_from(frame):
    with pytest.raises(ValueError, match="'id' is an identifier; 'planet' is constant"):
        learn(frame[["id", "planet"]])


def test_libsvm_features_are_scaled_without_losing_their_zeros(write):
    raw, scaled = read(write("1 1:50 3:-2\n0 1:-100\n")), read(write("1 1:0.5\n0 2:0.25\n"))
    features = from_data(Features, to_data(Features.learn(raw.inputs)))
    assert features.transform(raw.inputs).toarray().tolist() == [[0.5, 0, -1], [-1, 0, 0]]
    for data, scaling in [(raw, "none"), (scaled, "auto")]:
        assert (
            Features.learn(data.inputs, Recipe(scaling)).transform(data.inputs) != data.inputs
        ).nnz == 0
    [chunk] = read_chunks(write("10,7,1\n"), raw.schema)
    assert features.transform(chunk.inputs).toarray().tolist() == [[0.1, 7, 0.5]]


def test_the_handling_goes_through_the_model_files_encoding(frame):
    data, features = learn(frame)
    arrays = {}
    text = json.dumps(encode((to_data(data.schema), to_data(features)), "columns", arrays))
    schema, loaded = decode(json.loads(text), arrays)
    assert from_data(Schema, schema) == data.schema
    loaded = from_data(Features, loaded)
    assert (loaded.transform(data.inputs) != features.transform(data.inputs)).nnz == 0
    assert loaded.notes() == features.notes()


@pytest.mark.parametrize(
    ("place", "field", "value"),
    [
        (0, "scale", 0),
        (0, "scale", "1"),
        (0, "fill", float("nan")),
        (0, "type", "code"),
        (0, "extra", 1),
        (0, "column", "income"),
        (2, "levels", ("a", "A")),
        (2, "levels", (1,)),
        (3, "cycles", ("century",)),
        (4, "idf", np.ones(3)),
        (4, "idf", [1.0]),
    ],
)
def test_damaged_handling_is_refused(frame, place, field, value):
    data = copy.deepcopy(to_data(learn(frame)[1]))
    data["transforms"][place][field] = value
    with pytest.raises(ValueError, match="column handling is not valid"):
        from_data(Features, data)


@pytest.mark.parametrize("change", [{"target_position": 99}, {"columns": ()}, {"target": 3}])
def test_a_damaged_schema_is_refused(frame, change):
    with pytest.raises(ValueError, match="not valid"):
        from_data(Schema, to_data(learn(frame)[0].schema) | change)
