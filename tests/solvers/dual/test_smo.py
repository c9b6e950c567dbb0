"""SMO's momentum and estimate, and the start from a sample's solution."""

import math

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose

import widemargin as wm
from widemargin.solvers.dual import descent, problem
from widemargin.solvers.dual.proof import drift
from widemargin.solvers.dual.smo.steps import smo
from widemargin.solvers.dual.state import (
    BETA,
    ESTIMATE,
    FIELDS,
    GRADIENT,
    GROUP,
    HIGH,
    LOW,
    open_box,
)

SIZE, C = 320, 30.0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("epsilon", "groups"), [(0.0, 1), (0.05, 1), (0.0, 2)])
def test_every_further_step_is_feasible_and_gains(dtype, epsilon, groups):
    random = np.random.default_rng(0)
    X = random.normal(size=(SIZE, 4))
    y, K = (
        np.sin(X.sum(axis=1)) + 0.1 * random.normal(size=SIZE),
        oracles.kernel_matrix(X, X, gamma=0.3),
    )
    state = np.zeros((FIELDS, SIZE))
    state[GRADIENT], state[LOW], state[HIGH], state[GROUP] = y, -C, C, np.arange(SIZE) % groups
    objectives = []
    for limit in [*range(0, 1500, 7), 10**6]:
        box = open_box(state, np.arange(SIZE), epsilon, (0.0, 0.0))
        steps, done = smo(K.astype(dtype), box, epsilon, groups, 1.0, 1e-3, limit, None)
        beta = box[BETA]
        assert np.abs(beta).max() <= C
        assert_allclose(np.bincount(state[GROUP].astype(int), beta), 0, atol=1e-10)
        kink = epsilon * np.where(box[HIGH] > 0, 1, -1)
        assert_allclose(
            box[ESTIMATE], y - K @ beta - kink, atol=1e-9 if dtype == np.float64 else 1e-3
        )
        objectives.append(beta @ K @ beta / 2 - y @ beta + epsilon * np.abs(beta).sum())
    assert done
    assert steps > 1500
    assert (np.diff(objectives) < 0).all()


@pytest.mark.parametrize("name", ["OneClassSVM", "NuSVC", "NuSVR"])
def test_a_start_from_a_sample_leads_to_the_optimum(name, monkeypatch):
    monkeypatch.setattr(problem, "_FEWEST_SOLVED", 100)
    random = np.random.default_rng(0)
    X, weights = random.normal(size=(1500, 3)), random.integers(1, 5, 1500)
    y = X[:, 0] * X[:, 1] + 0.3 * random.normal(size=1500)
    y = y > 0 if name == "NuSVC" else y
    model = getattr(wm, name)(nu=0.4, gamma=0.3).fit(X, y, weights)
    found = oracles.violation(model, oracles.kernel_of(model, X, X), y, weights)
    assert found <= model.certificate_.violation <= model.tol


@pytest.mark.parametrize(("scale", "most"), [(1.0, 2), (1e4, 100)])
def test_bursts_go_on_by_the_estimate_only_while_it_is_fine_enough(scale, most, monkeypatch):
    random, updates, plain = np.random.default_rng(0), [], descent.combine_rows
    monkeypatch.setattr(descent, "combine_rows", lambda *given: updates.append(plain(*given)))
    X = random.normal(size=(1500, 8))
    y = scale * (np.sin(X.sum(axis=1)) + 0.3 * random.normal(size=1500))
    model = wm.SVR(gamma=0.5, C=3 * scale, epsilon=0.1 * scale).fit(X, y)
    assert model.n_iter_ > 3000
    assert 0 < len(updates) <= most
    assert oracles.violation(model, oracles.kernel_of(model, X, X), y) <= model.tol


def test_a_sums_drift_is_found_beside_huge_coefficients():
    state, beta = np.zeros((FIELDS, 1001)), 1e9 * np.random.default_rng(0).normal(size=500)
    state[BETA] = np.concatenate([beta, [3e-9], -beta])
    assert drift(state, 0, 1e-9) == pytest.approx(math.fsum([*state[BETA], -1e-9]), rel=1e-6, abs=0)
    assert drift(state, 1, 2.0) == -2
