"""The kernel engine's answer to a linear SVM, against Newton's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_blobs

import widemargin as wm
from widemargin.estimators.low_rank import nystroem


def fitted(**options):
    X, y = make_blobs(400, 4, centers=5, cluster_std=4.0, random_state=0)
    weights = np.random.default_rng(0).integers(0, 3, len(y))
    return wm.NystroemSVC(n_components=60, **options).fit(X, y, weights), X


@pytest.mark.parametrize(
    ("options", "is_easy"), [({"probability": True}, True), ({"C": 100.0, "kernel": "poly"}, False)]
)
def test_many_small_pairs_reach_newtons_optimum(options, is_easy, monkeypatch):
    quick, X = fitted(**options)
    monkeypatch.setattr(nystroem, "solve_if_few", lambda *_: None)
    slow, _ = fitted(tol=1e-9, **options)
    assert (quick.n_iter_ == 1) == is_easy  # or else Newton's method took over
    for ours, exact in zip(quick.certificate_.parts, slow.certificate_.parts, strict=True):
        assert ours.converged
        assert ours.dual * (1 - 1e-9) <= exact.primal <= ours.primal * (1 + 1e-9)
        assert ours.gap <= quick.tol
    assert np.mean(quick.predict(X) == slow.predict(X)) > 0.99
    if quick.probability:
        assert_allclose(quick.predict_proba(X), slow.predict_proba(X), atol=0.05)
