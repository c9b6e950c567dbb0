"""The metrics against scikit-learn's, whole and in chunks, with and without weights."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import sem
from sklearn import metrics as oracle

from widemargin.evaluation.metrics import ClassMetrics, ErrorMetrics, Metric, Predictions

ROWS = 400
WEIGHTS = pytest.mark.parametrize("weighted", [False, True])
CHUNKS = pytest.mark.parametrize("chunks", [1, 7])


def weights_for(weighted):
    return np.random.default_rng(1).uniform(0.1, 3, ROWS) if weighted else np.ones(ROWS)


def classified(classes, weighted=False, skill=1.5):
    random = np.random.default_rng(0)
    truth = random.choice(classes, ROWS, p=softmax(-np.arange(classes) / 2))
    chances = softmax(random.normal(size=(ROWS, classes)) + skill * np.eye(classes)[truth], axis=1)
    return Predictions(
        truth, chances.argmax(axis=1), chances, weights_for(weighted), np.arange(ROWS)
    )


def accumulated(sums, given, chunks):
    for rows in np.array_split(np.arange(ROWS), chunks):
        sums.add(*given.take(rows)[:4])
    return sums


@WEIGHTS
@CHUNKS
@pytest.mark.parametrize(("classes", "positive"), [(2, 1), (2, 0), (4, 1)])
def test_class_metrics(classes, positive, chunks, weighted):
    given = truth, predicted, chances, weights, _ = classified(classes, weighted)
    sums, by = ClassMetrics(np.arange(classes), positive), {"sample_weight": weights}
    scores = accumulated(sums, given, chunks).scores()
    averaging = {"pos_label": positive} if classes == 2 else {"average": "macro"}
    expected = {
        "accuracy": oracle.accuracy_score(truth, predicted, **by),
        "balanced_accuracy": oracle.balanced_accuracy_score(truth, predicted, **by),
        "f1": oracle.f1_score(truth, predicted, **averaging, **by),
        "log_loss": oracle.log_loss(truth, chances, **by),
    }
    if classes == 2:  # rows within one bin of each other count as tied
        ranking = truth == positive, chances[:, positive]
        assert scores.pop("auc") == pytest.approx(oracle.roc_auc_score(*ranking, **by), abs=1e-4)
        precision = oracle.average_precision_score(*ranking, **by)
        assert scores.pop("average_precision") == pytest.approx(precision, abs=1e-4)
    assert scores == pytest.approx(expected, rel=1e-12)
    each = oracle.precision_recall_fscore_support(truth, predicted, **by)[:3]
    assert_allclose([sums.by_class()[name] for name in ("precision", "recall", "f1")], each)
    assert_array_equal(sums.confusion, oracle.confusion_matrix(truth, predicted))


def test_tied_and_certain_probabilities_rank_as_in_scikit_learn():
    truth, predicted, chances, *_ = classified(2)
    chances, sums = chances.round(1), ClassMetrics(np.arange(2))
    assert {0, 1} < set(chances[:, 1])
    sums.add(truth, predicted, chances)
    expected = oracle.roc_auc_score, oracle.average_precision_score
    found = [sums.scores()[name] for name in ("auc", "average_precision")]
    assert_allclose(found, [score(truth, chances[:, 1]) for score in expected], rtol=1e-12)


def test_a_label_that_is_no_class_counts_as_wrong():
    truth, predicted, *_ = classified(3)
    truth[:40], sums = -1, ClassMetrics(np.arange(3))
    sums.add(truth, predicted, None)
    scores = sums.scores(unseen_classes=1)
    assert scores["accuracy"] == pytest.approx(oracle.accuracy_score(truth, predicted))
    balanced = oracle.balanced_accuracy_score(truth, predicted)
    assert scores["balanced_accuracy"] == pytest.approx(balanced)
    assert_array_equal(sums.unseen, np.bincount(predicted[:40], minlength=3))


def test_cost_is_the_weighted_mean_of_each_rows_cost():
    given, costs = classified(3, weighted=True), np.array([[0, 1, 2], [5, 0, 1], [9, 3, 0]])
    metric = Metric("cost", "Mean cost", is_loss=True, classes=3, costs=costs)
    expected = np.average(costs[given.truth, given.predicted], weights=given.weights)
    assert metric.loss(given) == pytest.approx(expected)


@WEIGHTS
@CHUNKS
@pytest.mark.parametrize("offset", [0, 1e9])
def test_error_metrics(offset, chunks, weighted):
    random, weights = np.random.default_rng(0), weights_for(weighted)
    truth = np.sort(random.normal(size=ROWS)) + offset  # sorted, so that the chunks' means differ
    predicted = truth + random.normal(0.1, 0.5, ROWS)
    given = Predictions(truth, predicted, predicted[:, None] + [-0.5, 0.5], weights, truth)
    expected = {
        "r2": oracle.r2_score(truth, predicted, sample_weight=weights),
        "rmse": oracle.root_mean_squared_error(truth, predicted, sample_weight=weights),
        "mae": oracle.mean_absolute_error(truth, predicted, sample_weight=weights),
        "coverage": np.average(np.abs(truth - predicted) <= 0.5, weights=weights),
    }
    assert accumulated(ErrorMetrics(), given, chunks).scores() == pytest.approx(expected, rel=1e-6)


def test_a_constant_target_has_no_r2():
    sums = ErrorMetrics()
    sums.add(np.full(5, 2.0), np.arange(5.0))
    assert math.isnan(sums.scores()["r2"])


def test_a_lead_in_accuracy_has_the_standard_error_of_the_paired_differences():
    better, worse = classified(3), classified(3, skill=0.5)
    differences = 1.0 * (better.predicted == better.truth) - (worse.predicted == worse.truth)
    lead = Metric("accuracy", "Accuracy", classes=3).lead(better, worse)
    assert lead == pytest.approx((differences.mean(), sem(differences)))


def test_one_block_of_rows_proves_no_lead():
    better, worse = (classified(2, skill=s)._replace(blocks=np.zeros(ROWS)) for s in (3, 0))
    assert Metric("accuracy", "Accuracy", classes=2).lead(better, worse)[1] == math.inf
