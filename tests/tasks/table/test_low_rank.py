import dataclasses
import functools
import math

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file
from typer.testing import CliRunner

import widemargin as wm
from widemargin.cli.app import app
from widemargin.cli.summary import describe_fit
from widemargin.evaluation.metrics import METRICS, Predictions
from widemargin.selection import plan
from widemargin.selection.candidates import low_rank
from widemargin.selection.candidates.candidate import Candidate, Fitted
from widemargin.selection.candidates.low_rank import LowRankComparison, LowRankSize, size_for
from widemargin.selection.candidates.svm import Svm
from widemargin.selection.examples import Examples
from widemargin.selection.out_of_fold import OutOfFold
from widemargin.selection.plan import Plan
from widemargin.selection.request import Request
from widemargin.tables.dataset import read_for_training


def disc(rows, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 2)), columns=["a", "b"])
    return table.assign(y=np.hypot(table.a, table.b) + random.normal(0, 0.3, rows))


def sides(table):
    return table.assign(y=np.where(table.y > 1.2, "out", "in"))


def fitted(table, landmarks, exact_rows=400, **parameters):
    """As if the exact SVM could afford only 400 rows."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Plan, "budget", 1e6)
        patch.setattr(Plan, "last_rows", lambda *_: exact_rows)
        patch.setattr(Svm, "rows_within", lambda *_: 400)
        patch.setattr(low_rank, "size_for", lambda _, n, *a, **k: LowRankSize(landmarks, n, 1000))
        return wm.fit(table, model="svm", parameters=parameters)


@pytest.fixture(scope="module")
def classifier():
    with pytest.warns(UserWarning, match=r"low-rank \(Nystroem\) SVM on 40 landmarks"):
        return fitted(sides(disc(3000, 0)), 40)


def test_low_rank_takes_every_row_and_says_so_everywhere(classifier, tmp_path):
    summary = classifier.summary_
    assert isinstance(classifier.estimator_, wm.NystroemSVC)
    assert (summary["rows_fitted"], summary["low_rank"]["exact_rows"]) == (3000, 400)
    tuned = summary["comparison"][1]["parameters"]
    widening = tuned["gamma"] / summary["parameters"]["gamma"]
    assert widening in (1, 4, 16, 64)
    moved = {"C": tuned["C"] * widening, "gamma": tuned["gamma"] / widening, "n_components": 40}
    assert summary["parameters"] == tuned | moved
    assert "It has low rank" in "".join(describe_fit(classifier))
    wm.report(classifier, tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text("utf-8")
    assert "It has low rank" in page
    assert "would overrun" in page


def test_its_score_and_probabilities_hold_on_new_rows(classifier):
    new = sides(disc(8000, 1))
    accuracy = classifier.evaluate(new)["accuracy"]
    assert classifier.summary_["held_out"]["accuracy"] == pytest.approx(accuracy, abs=0.04)
    assert classifier.predict_proba(new).max(axis=1).mean() == pytest.approx(accuracy, abs=0.025)


def test_its_intervals_hold_on_new_rows():
    # One model's errors come from 480 rows, so its coverage has a standard deviation of 0.014.
    with pytest.warns(UserWarning, match="low-rank"):
        models = [fitted(disc(3000, seed), 40) for seed in range(4)]
    assert all(isinstance(model.estimator_, wm.NystroemSVR) for model in models)
    coverages = [model.evaluate(disc(8000, 9))["coverage"] for model in models]
    assert np.mean(coverages) == pytest.approx(0.9, abs=0.02)


def test_a_clearly_better_exact_model_of_fewer_rows_is_kept():
    with pytest.warns(UserWarning, match="overrun.* clearly worse.* from 400 of the 3,000 rows"):
        model = fitted(disc(3000, 0).eval("y = y + 3 * a * b"), 2)
    figures = model.summary_["low_rank"]
    assert isinstance(model.estimator_, wm.SVR)
    assert not figures["chosen"]
    assert figures["score"] < figures["exact_score"]
    assert figures["exact_score"] != model.summary_["held_out"]["r2"]  # those rows choose nothing
    assert figures["exact_score"] == pytest.approx(model.summary_["held_out"]["r2"], abs=0.05)


def test_the_exact_model_that_wins_goes_on_to_more_rows_than_its_trial():
    with pytest.warns(UserWarning, match="SVM of 400 rows scored.* learnt from 700 of the"):
        model = fitted(disc(3000, 0).eval("y = y + 3 * a * b"), 2, exact_rows=700)
    assert model.estimator_.shape_fit_[0] == 700


@pytest.mark.parametrize("pinned", [{}, {"C": 1.0}])
def test_a_kernel_too_narrow_for_its_landmarks_is_widened(pinned):
    request = Request(parameters=pinned, scale="none")
    entry = Svm(Examples(read_for_training(disc(3000, 0)), "regression", request, None))
    entry.estimator = wm.SVR(gamma=16.0, C=1.0)
    entry = low_rank.LowRankSvm(entry, LowRankSize(20, 3000, 3000))
    narrow, sample = entry.estimator, entry.sample(3000)
    entry.tune(0, math.inf, None)
    before, after = (
        each.fit(sample.X[:2000], sample.y[:2000]).score(sample.X[2000:], sample.y[2000:])
        for each in (narrow, entry.estimator)
    )
    assert after > before + 0.2
    assert pinned.get("C", 16 / entry.estimator.gamma) == entry.estimator.C


@pytest.mark.parametrize(("landmarks", "rows"), [(40, 1000), (2, 400)])
def test_a_last_fit_that_the_clock_spoils_gives_way_to_its_trial(monkeypatch, landmarks, rows):
    real = Candidate._fit

    def hurried(self, estimator, X, taken):
        return real(
            self, estimator.set_params(time_limit=1e-9 if len(taken) > 1000 else None), X, taken
        )

    monkeypatch.setattr(Candidate, "_fit", hurried)
    table = disc(3000, 0).eval("y = y + 3 * a * b")
    with pytest.warns(UserWarning, match=f"learnt from {rows:,} of the|cut the search short"):
        model = fitted(table, landmarks, exact_rows=2000)
    assert (model.summary_["rows_fitted"], model.summary_["timed_out"]) == (rows, True)
    assert model.evaluate(table)["r2"] > 0.8


def test_a_gamma_that_was_given_is_kept():
    with pytest.warns(UserWarning, match="low-rank"):
        model = fitted(sides(disc(3000, 0)), 40, gamma=2.0)
    assert (model.summary_["estimator"], model.estimator_.gamma) == ("NystroemSVC", 2.0)


@pytest.mark.parametrize(
    ("ours", "theirs", "chosen"), [(1040, 1000, True), (1100, 1000, False), (3, 1, True)]
)
def test_the_exact_model_needs_a_lead_that_is_both_sure_and_large(ours, theirs, chosen):
    rows = np.arange(10_000)
    metric, zeros = dataclasses.replace(METRICS["accuracy"], classes=2), 0 * rows
    found = (
        Predictions(zeros, 1 * (rows < k), None, 1.0 + zeros, rows % 30) for k in (ours, theirs)
    )
    records = (OutOfFold(len(rows), metric, each, None, metric.loss(each)) for each in found)
    rival = Fitted(wm.SVC().fit([[0], [1]], [0, 1]), {}, None, 2)
    assert LowRankComparison.of(*records, rival, 1).chosen is chosen


def test_the_plan_spends_more_time_on_landmarks_and_less_on_many_classes():
    def size(seconds, classes=2, rows=500_000, held=True):
        return size_for(Plan(seconds, classes, 2, 2, False), rows, 20_000, 1 / classes, held=held)

    assert size(60).rows == size(600).rows == 500_000
    assert size(60).landmarks < size(600).landmarks > size(600, classes=10).landmarks
    assert size(10).rows == 500_000
    assert size(10).landmarks in low_rank._SCANT_LANDMARKS
    assert size(10, rows=5_000_000).landmarks == low_rank._LANDMARKS[-1]
    assert 30_000 < size(10, rows=5_000_000).rows < 500_000
    assert size(1) is size(60, classes=100) is None
    assert size(10, rows=10**9, held=False).rows == 10**9


def test_an_exact_fit_in_blocks_affords_fewer_rows_than_one_in_memory():
    minute, effort = Plan(60, 2, 2, 2, False), plan.Effort(0.25, 1.0)
    effort = functools.partial(minute.kernel_rows, effort)
    rows = minute.last_rows(effort, 10**7)
    assert minute.affords_in_blocks(effort, rows // 3)
    assert not minute.affords_in_blocks(effort, rows)


def test_it_is_saved_explained_compressed_and_exported(classifier, tmp_path):
    new = sides(disc(200, 2))
    wm.save(classifier, tmp_path / "a.wm")
    model, expected = wm.load(tmp_path / "a.wm"), classifier.predict(new)
    np.testing.assert_array_equal(model.predict_proba(new), classifier.predict_proba(new))
    assert model.summary_ == classifier.summary_
    assert wm.explain(model, new[:3]).values.shape == (3, 2)
    small = wm.compress(model, 12, X=new)
    assert "low_rank" not in small.summary_
    assert np.mean(small.predict(new) == expected) > 0.95
    wm.export(model, tmp_path / "a.onnx")
    inputs = {name: new[[name]].to_numpy() for name in "ab"}
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    inputs = {i.name: inputs[i.name].reshape([-1, 1][: len(i.shape)]) for i in session.get_inputs()}
    assert session.run(None, inputs)[0].ravel().tolist() == expected.tolist()


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_bare_estimator_serves_every_command(tmp_path, monkeypatch, classes, layout):
    monkeypatch.chdir(tmp_path)
    table = disc(300, 0)
    X, y = table[["a", "b"]].to_numpy(), table.y.to_numpy()
    y = np.digitize(y, [1, 1.5][: classes - 1]) if classes else y
    make = wm.NystroemSVC if classes else wm.NystroemSVR
    model = make(n_components=20, gamma=0.5).fit(layout(X), y)
    wm.save(model, "a.wm")
    wm.export(model, "a.model", format="libsvm")
    wm.export(model, "a.onnx")
    dump_svmlight_file(np.column_stack([X, np.ones(300)]), y, "wider", zero_based=False)
    # A feature of 1 that no landmark has multiplies each kernel value by exp(-gamma).
    model.dual_coef_ = model.dual_coef_ * np.exp(-0.5)
    model._prepare()
    for name in "a.wm", "a.model":
        result = CliRunner().invoke(app, ["predict", name, "wider", "-o", "out.csv"])
        assert result.exit_code == 0, result.output
        np.testing.assert_allclose(pd.read_csv("out.csv").prediction, model.predict(X), atol=1e-6)
    assert wm.explain(model, layout(X[:2]), layout(X[:20])).values.shape[:2] == (2, 2)
    assert wm.compress(model, 8).support_vectors_.shape[0] <= 8
