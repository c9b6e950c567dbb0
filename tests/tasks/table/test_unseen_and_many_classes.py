"""Labels that training lacked count as errors, and very many classes keep to the time limit."""

import time

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn import metrics

import widemargin as wm


def clusters(classes, size, spread=1.0):
    rng, codes = np.random.default_rng(4), np.arange(classes * size) % classes
    X = np.random.default_rng(5).normal(size=(classes, 6))[codes]
    X = X + spread * rng.normal(size=X.shape)
    return pd.DataFrame(X).add_prefix("c").assign(kind=[f"k{code}" for code in codes])


@pytest.mark.filterwarnings("ignore:.*count as errors", "ignore:.*tells the target")
def test_unseen_labels_are_errors_in_every_score(tmp_path):
    model, later = (
        wm.fit(clusters(2, 40, 0.1), target="kind", model="logistic"),
        clusters(4, 9, 0.1),
    )
    found, said = model.evaluate(later), model.predict(later)
    assert (found["accuracy"], found["rows"]) == (0.5, 36)
    assert found["balanced_accuracy"] == metrics.balanced_accuracy_score(later.kind, said)
    precision = metrics.precision_score(later.kind, said, labels=["k0", "k1"], average=None)
    assert found["precision"] == pytest.approx(precision)
    auc = metrics.roc_auc_score(later.kind == "k1", model.predict_proba(later)[:, 1])
    assert found["auc"] == pytest.approx(auc, abs=1e-2)
    counts = wm.plot.confusion(model, later, ax=Figure().subplots()).texts
    assert sum(int(text.get_text()) for text in counts) == 36
    assert wm.plot.boundary(model, later, ax=Figure().subplots()).has_data()
    wm.report(model, tmp_path / "page.html", X=later)
    assert "18 rows is a label that the model never saw" in (tmp_path / "page.html").read_text()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_svm_of_many_classes_keeps_to_its_limit():
    wm.fit(clusters(12, 8), target="kind", model="svm")  # compiles
    table, started = clusters(200, 8, 0.1), time.process_time()
    model = wm.fit(table, target="kind", model="svm", time_limit=2, n_jobs=1)
    assert time.process_time() - started < 6
    assert model.summary_["held_out"]["accuracy"] > 0.8


def test_one_that_cannot_is_refused_at_once():
    with pytest.raises(ValueError, match=r"404,550 pairs.*--time-limit 3\. Raise that to \d+"):
        wm.fit(clusters(900, 3), target="kind", task="classification", model="svm", time_limit=3)
