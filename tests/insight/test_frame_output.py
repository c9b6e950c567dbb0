"""scikit-learn's `transform_output` setting changes no picture."""

import numpy as np
import pytest
import sklearn
from matplotlib.figure import Figure
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import widemargin as wm

X = np.random.default_rng(2).normal(size=(70, 5))
Y = X[:, 0] * X[:, 1] + X[:, 2]
OF_CLASSES = ["boundary", "confusion", "roc", "precision_recall", "calibration"]


def drawn(name, piped):
    is_classifier = name in OF_CLASSES
    model, y = (wm.SVC(probability=True), Y > 0) if is_classifier else (wm.SVR(), Y)
    model = make_pipeline(StandardScaler(), model) if piped else model
    ax = getattr(wm.plot, name)(model.fit(X, y), X, y, Figure().subplots())
    parts = [line.get_xydata() for line in ax.lines] + [c.get_offsets() for c in ax.collections]
    return np.concatenate([np.ravel(p) for p in parts + [i.get_array() for i in ax.images]])


@pytest.mark.parametrize("output", ["pandas", "polars"])
@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("name", [*OF_CLASSES, "regression", "residuals"])
def test_plots(name, piped, output):
    with sklearn.config_context(transform_output=output):
        found = drawn(name, piped)
    np.testing.assert_allclose(found, drawn(name, piped), atol=1e-6)
