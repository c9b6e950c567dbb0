"""The compiled losses of logistic regression, against SciPy's functions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_softmax

from widemargin.solvers.losses.cross_entropy import log_loss


@pytest.mark.parametrize("classes", [2, 3, 11])
@pytest.mark.parametrize(("rows", "size"), [(1, 1), (33, 1e-6), (500, 3), (500, 1000)])
def test_the_value_beta_and_dual_value_match(classes, rows, size):
    rng = np.random.default_rng(rows)
    labels, weights = rng.integers(classes, size=rows), rng.choice([0.5, 0, 3], rows)
    weights[0] = 1
    loss = log_loss(labels, classes, weights)
    f = size * rng.normal(size=(rows, loss.outputs))
    logs = log_softmax(f if classes > 2 else np.c_[0 * f, f], axis=1)
    value = -weights @ logs[np.arange(rows), labels]
    beta = (weights[:, None] * (np.eye(classes)[labels] - np.exp(logs)))[:, -loss.outputs :]
    assert loss.value(f) == pytest.approx(value, rel=1e-13)
    assert_allclose(loss.beta(f), beta, atol=1e-14)
    assert loss.dual_value(beta) == pytest.approx(value + np.vdot(beta, f), abs=1e-12 * value)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_tiny_loss_keeps_its_digits(classes):
    loss = log_loss(np.array([1]), classes, np.ones(1))
    f, tiny = np.array([[0, 100.0, 0] if classes > 2 else [100.0]]), (classes - 1) * np.exp(-100)
    assert_allclose([loss.value(f), loss.beta(f).max()], tiny, rtol=1e-13)
