"""Frames as users come by them: from Parquet, and out of shuffles and joins."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import widemargin as wm

COLUMNS = ["chunks", "key", "flag"]  # the first is also an attribute of Dask's arrays


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    x, key, flag = random.normal(size=400), random.integers(0, 9, 400), random.random(400) < 0.5
    columns = {"chunks": x, "key": key, "flag": flag, "y": 2 * x - key + flag}
    return pd.DataFrame(columns).astype({"key": "Int64", "flag": "boolean"})


@pytest.mark.filterwarnings("ignore:Dask currently has limited support")
@pytest.mark.parametrize("kind", ["Int64", "boolean", "string", "category"])
def test_nullable_columns_and_labels_from_parquet(frame, kind, tmp_path):
    frame["label"] = (frame["y"] > -4).astype(int).astype(kind)
    dd.from_pandas(frame, npartitions=3).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    expected = wm.LogisticRegression().fit(frame[COLUMNS], frame["label"])
    for y in lazy[["label"]], lazy["label"].to_dask_array():
        model = wm.LogisticRegression().fit(lazy[COLUMNS], y)
        assert_allclose(model.coef_, expected.coef_)
    assert_array_equal(model.predict(lazy[COLUMNS]).compute(), expected.predict(frame[COLUMNS]))


def joined(rows, **options):
    keys = pd.DataFrame({"key": pd.array(range(9), "Int64"), "other": 1.0})
    return rows.merge(dd.from_pandas(keys, npartitions=2), on="key", **options)


@pytest.mark.parametrize("on_cluster", [False, True])
@pytest.mark.parametrize(
    "shuffle",
    [
        lambda rows: rows.shuffle("key"),
        lambda rows: rows.sort_values("key"),
        lambda rows: joined(rows, broadcast=False),
        lambda rows: joined(rows, broadcast=True),
    ],
    ids=["shuffle", "sort", "hash join", "broadcast join"],
)
def test_shuffled_rows_never_meet_the_wrong_targets(frame, shuffle, on_cluster, request):
    if on_cluster:
        request.getfixturevalue("client")
    rows = shuffle(dd.from_pandas(frame, npartitions=4))
    with pytest.raises(ValueError, match="wrong targets"):
        wm.LinearRegression().fit(rows[COLUMNS], rows["y"])
    kept = rows.persist()
    model = wm.LinearRegression().fit(kept[COLUMNS], kept["y"])
    assert_allclose(model.coef_, [2, -1, 1])
    with pytest.raises(ValueError, match="wrong targets"):
        model.score(rows[COLUMNS], rows["y"])
    assert_allclose(np.sort(model.predict(rows[COLUMNS]).compute()), np.sort(frame["y"]))
