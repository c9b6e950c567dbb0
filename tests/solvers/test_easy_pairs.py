import numpy as np
import oracles
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from samples import rows_and_targets

import widemargin as wm
from widemargin.estimators import pairs


@pytest.fixture
def shortcuts(monkeypatch):
    """How many pairs took the shorter way, in each fit."""
    plain, counts = pairs.solve_easy_pairs, []

    def counted(*arguments):
        counts.append(len(found := plain(*arguments)))
        return found

    monkeypatch.setattr(pairs, "solve_easy_pairs", counted)
    return counts


@pytest.mark.parametrize(
    ("options", "layout", "all_easy"),
    [
        ({"gamma": 0.3}, np.asarray, True),
        ({"gamma": 0.3, "class_weight": {3: 5}}, sp.csr_array, True),
        ({"kernel": "poly", "gamma": 0.1, "coef0": 1.0}, np.asarray, True),
        ({"kernel": "linear", "C": 0.1}, lambda X: X + 100, True),
        ({"gamma": 0.01, "C": 300}, np.asarray, False),  # float32 does for only some pairs
    ],
)
def test_they_are_proved_like_any_other_pair(options, layout, all_easy, shortcuts):
    X, y = rows_and_targets("SVC", 600, 14, classes=16, density=0.3)
    X, weights = layout(X), np.random.default_rng(0).integers(0, 4, len(y))
    model = wm.SVC(**options).fit(X, y, weights)
    assert shortcuts[0] == 120 if all_easy else 0 < shortcuts[0] < 120
    found = oracles.violation(
        model, oracles.kernel_of(model, X, X), y, weights * model.class_weight_[y]
    )
    assert found <= model.certificate_.violation <= model.tol
    slow = wm.SVC(**options, max_iter=10**9, tol=1e-7).fit(X, y, weights)
    assert shortcuts[1] == 0
    for part, exact in zip(model.certificate_.parts, slow.certificate_.parts, strict=True):
        assert part.dual - 1e-9 <= exact.dual <= part.primal + 1e-9
    assert_allclose(model.margin_, slow.margin_, 0.01)
