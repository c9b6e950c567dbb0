from dataclasses import replace

import numpy as np
import pytest
from reading import read
from sklearn.datasets import dump_svmlight_file

from widemargin.base.plain_data import from_data, to_data
from widemargin.tables.dataset import read_chunks
from widemargin.tables.parsing.schema import Schema


def dumped(path, X, first):
    dump_svmlight_file(X, np.arange(len(X)) % 2, str(path), zero_based=not first)
    return path


def later(path, schema):
    [chunk] = read_chunks(path, schema)
    return chunk.inputs.toarray()[:, : schema.width]


@pytest.mark.parametrize(("trained", "given"), [(0, 0), (0, 1), (1, 0), (1, 1)])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_features_keep_their_place(tmp_path, trained, given, is_sparse):
    rng = np.random.default_rng(0)
    X = rng.integers(1, 9, (400, 40)).astype(float)
    if is_sparse:  # and the later rows have neither the first feature nor the last
        X *= rng.random(X.shape) < rng.random(40) ** 3
        X[:, [0, -1]] = (np.arange(400) == 0)[:, None]
    schema = read(dumped(tmp_path / "a", X[:300], trained)).schema
    schema = from_data(Schema, to_data(schema))
    assert (later(dumped(tmp_path / "b", X[300:], given), schema) == X[300:]).all()
    if not is_sparse:  # one row is enough, even for a model that kept no counts
        forgetful = replace(schema, index_use=())
        assert (later(dumped(tmp_path / "b", X[:1], given), forgetful) == X[:1]).all()


def test_a_rare_first_feature_that_training_lacked_shifts_nothing(tmp_path):
    rng = np.random.default_rng(1)
    X = 1.0 * (rng.random((400, 40)) < rng.random(40) ** 3)
    X[:, 0], X[:, -1] = np.arange(400) == 399, np.arange(400) == 0
    schema = read(dumped(tmp_path / "a", X[:300], 0)).schema
    assert (later(dumped(tmp_path / "b", X[300:], 0), schema) == X[300:, 1:]).all()


def test_an_index_0_that_fits_neither_way_is_refused(write):
    schema = read(write("1 1:1 2:1\n0 1:2 2:3\n")).schema
    with pytest.raises(ValueError, match="line 1: there is an index 0"):
        later(write("1 0:1 1:1 2:1\n"), schema)
