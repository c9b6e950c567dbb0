import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, is_classifier
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import widemargin as wm

pytest.importorskip("sklearn.callback")

X, Y = make_classification(120, 6, n_informative=4, n_classes=3, flip_y=0.2, random_state=0)
PUBLIC = [getattr(wm, name) for name in wm.__all__]
ESTIMATORS = [each for each in PUBLIC if isinstance(each, type) and issubclass(each, BaseEstimator)]


class Watcher:
    def __init__(self, stop_after=None):
        self.calls, self.models, self.stop_after = [], [], stop_after

    def setup(self, estimator, context):
        self.calls.append("setup")

    def on_fit_task_begin(self, estimator, context):
        self.calls.append(f"begin {context.task_name}")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None, metadata=None):
        self.calls.append(f"end {context.task_name}")
        self.models.append(fitted_estimator)
        self.metadata = metadata
        return len(self.models) == self.stop_after

    def teardown(self, estimator, context):
        self.calls.append("teardown")


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_every_fit_is_one_task_and_gives_the_same_model(kind):
    wanted = {"probability": True, "random_state": 0, "n_components": 20}
    wanted["model"] = "logistic" if is_classifier(kind()) else "linear"
    options = {name: wanted[name] for name in wanted.keys() & kind().get_params()}
    y, watcher = Y if is_classifier(kind()) else X[:, 0] + np.sin(7 * X[:, 1]), Watcher()
    model = kind(**options).set_callbacks(watcher).fit(X, y)
    calls = [call for call in watcher.calls if "step" not in call]
    assert calls == ["setup", "begin fit", "end fit", "teardown"]
    expected = kind(**options).fit(X, y).predict(X)
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(watcher.models[-1].predict(X), expected)


@pytest.mark.parametrize(
    "options", [{}, {"C": np.inf}, {"solver": "gd", "max_iter": 5000}, {"l1_ratio": 1}]
)
@pytest.mark.parametrize("rows", [X + 3, sp.csr_array(np.c_[np.zeros((120, 2000)), X])])
def test_each_step_of_a_logistic_fit_has_its_model(options, rows):
    watcher, weights = Watcher(), np.ones(120)
    rows = X if "solver" in options and not sp.issparse(rows) else rows
    model = wm.LogisticRegression(**options).set_callbacks(watcher).fit(rows, Y, weights)
    steps = len(watcher.models) - 1
    assert steps > 1
    assert watcher.calls[2:-2] == ["begin step", "end step"] * steps
    assert watcher.metadata["sample_weight"] is weights
    losses = [log_loss(Y, each.predict_proba(rows)) for each in watcher.models]
    assert np.log(3) > losses[0] != losses[-1]
    assert_allclose(watcher.models[-2].predict_proba(rows), model.predict_proba(rows), atol=1e-9)


@pytest.mark.parametrize("solver", ["lbfgs", "gd"])
def test_a_callback_can_stop_the_fit(solver, tmp_path):
    watcher = Watcher(stop_after=1)
    model = wm.LogisticRegression(solver=solver).set_callbacks(watcher).fit(X, Y)
    wm.save(model, tmp_path / "model.wm")
    proof = wm.load(tmp_path / "model.wm").certificate_
    assert (proof.reason, proof.iterations, proof.converged) == ("callback", 1, False)
    assert_allclose(watcher.models[0].coef_, model.coef_)


def test_a_fit_that_fails_tears_down_and_keeps_the_last_model():
    model, watcher = wm.LogisticRegression().fit(X, Y), Watcher()
    before = set(vars(model)), model.coef_
    with pytest.raises(ValueError, match="NaN"):
        model.set_callbacks(watcher).fit(X * np.nan, Y)
    assert watcher.calls == ["setup", "begin fit", "teardown"]
    assert (set(vars(model.set_callbacks())), model.coef_) == before


@pytest.mark.parametrize("kind", [each for each in ESTIMATORS if hasattr(each, "partial_fit")])
def test_every_batch_is_one_task_and_gives_the_same_model(kind):
    options = {"classes": [0, 1, 2]} if is_classifier(kind()) else {}
    watcher, plain = Watcher(), kind()
    model = kind().set_callbacks(watcher)
    for rows in slice(60), slice(60, None):
        for each in model, plain:
            each.partial_fit(X[rows], Y[rows], **options)
        assert_array_equal(watcher.models[-1].predict(X), plain.predict(X))
    calls = [call for call in watcher.calls if "step" not in call]
    assert calls == ["setup", "begin partial_fit", "end partial_fit", "teardown"] * 2
    assert set(vars(model.set_callbacks())) == set(vars(plain))


def test_a_callback_can_stop_a_batch_and_the_rows_still_count():
    model = wm.LogisticRegression().set_callbacks(watcher := Watcher(stop_after=1))
    model.partial_fit(X[:60], Y[:60], [0, 1, 2])
    assert model.certificate_.reason == "callback"
    assert_allclose(watcher.models[0].predict_proba(X), model.predict_proba(X))
    model.set_callbacks().partial_fit(X[60:], Y[60:])
    assert_allclose(model.coef_, wm.LogisticRegression().fit(X, Y).coef_, atol=1e-6)


def test_a_search_over_a_pipeline_passes_its_callback_on():
    class Everywhere(Watcher):
        max_propagation_depth = None

        def on_fit_task_begin(self, estimator, context):
            self.calls.append(context.estimator_name)

    search = GridSearchCV(make_pipeline(StandardScaler(), wm.SVC()), {"svc__C": [1, 2]}, cv=2)
    search.set_callbacks(watcher := Everywhere()).fit(X, Y)
    assert (watcher.calls.count("SVC"), watcher.calls.count("setup")) == (5, 1)
