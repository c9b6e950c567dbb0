"""`RidgeClassifier` on rows that may have several labels."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.datasets import make_multilabel_classification

import widemargin as wm

X, Y = make_multilabel_classification(200, 8, n_classes=4, random_state=0)
WEIGHTS = np.random.default_rng(0).integers(0, 4, 200)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, pd.DataFrame, np.ndarray.tolist])
@pytest.mark.parametrize("labels", [2, 4])
def test_it_is_scikit_learns_model(form, labels):
    y = Y[:, :labels]
    theirs = linear_model.RidgeClassifier().fit(X, y, WEIGHTS)
    whole = wm.RidgeClassifier().fit(X, form(y), WEIGHTS)
    halves = wm.RidgeClassifier().fit(X[:90], form(y[:90]), WEIGHTS[:90])
    halves.partial_fit(X[90:], form(y[90:]), sample_weight=WEIGHTS[90:])
    for ours in whole, halves:
        assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-10)
        assert_array_equal(ours.predict(X), theirs.predict(X))
        assert_array_equal(ours.classes_, theirs.classes_)
        assert ours.score(X, y) == theirs.score(X, y)


@pytest.mark.parametrize("labels", [2, 4])
def test_a_file_keeps_it_and_nothing_takes_it_for_one_class_a_row(labels, tmp_path):
    model = wm.RidgeClassifier().fit(X, Y[:, :labels])
    wm.save(model, tmp_path / "model.wm")
    assert_array_equal(wm.load(tmp_path / "model.wm").predict(X), model.predict(X))
    with pytest.raises(ValueError, match="several labels"):
        wm.export(model, tmp_path / "model.onnx")
    with pytest.raises(ValueError, match="in every batch"):
        model.partial_fit(X, Y[:, 0])
    assert model.fit(X, Y[:, 0]).predict(X).shape == (200,)


def test_class_weights_are_refused():
    with pytest.raises(ValueError, match="Use sample_weight"):
        wm.RidgeClassifier(class_weight="balanced").fit(X, Y)
