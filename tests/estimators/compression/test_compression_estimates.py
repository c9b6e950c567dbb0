"""The disagreement that `compress` reports holds for new rows, whichever rows it is given."""

import numpy as np
import pytest
from sklearn.datasets import make_classification

import widemargin as wm

ROWS, LABELS = make_classification(5000, 14, n_informative=9, flip_y=0, random_state=5)
X, Y, SPARE, NEW = ROWS[:600], LABELS[:600], ROWS[600:1000], ROWS[1000:]
MODELS = {
    "low rank": (lambda: wm.NystroemSVC(C=200, n_components=200).fit(X, Y), 35),
    "compressed": (lambda: wm.compress(wm.SVC(C=200).fit(X, Y), 90), 30),
    "exact": (lambda: wm.SVC(C=200).fit(X, Y), 30),
    "one class": (lambda: wm.OneClassSVM(nu=0.1).fit(X), 5),
}


@pytest.mark.parametrize(("fit", "count"), MODELS.values(), ids=MODELS)
def test_training_rows_do_not_flatter_it(fit, count):
    model = fit()
    for given in X, X.astype(np.float32), np.vstack([X[:300], SPARE]):
        small = wm.compress(model, count, X=given)
        assert small.compression_.measured_on.startswith("blends")
        true = np.mean(small.predict(NEW) != model.predict(NEW))
        assert small.compression_.disagreement > 0.6 * true > 0
