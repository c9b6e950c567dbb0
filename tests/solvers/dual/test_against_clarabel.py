"""Every formulation and kernel against an independent QP solver."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose
from samples import NAMES, make, rows_and_targets, scores


def random_case(name, kernel, seed, rows):
    rng = np.random.default_rng([seed, rows])
    X, y = rows_and_targets(name, rows, int(rng.integers(4, 9)), seed=seed)
    parameters = {"gamma": rng.uniform(0.05, 0.5), "coef0": rng.uniform(0, 1), "kernel": kernel}
    if name in ("SVC", "SVR", "NuSVR"):
        parameters["C"] = 10 ** rng.uniform(-0.5, 1.5)
    if name not in ("SVC", "SVR"):
        parameters["nu"] = rng.uniform(0.55, 0.7) if name == "NuSVC" else rng.uniform(0.1, 0.7)
    shift = 2.0 * (name == "OneClassSVM")  # a linear kernel separates the rows from the origin
    return make(name, **parameters), X + shift, y, rng.uniform(0.5, 2, rows)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "precomputed", "callable"])
@pytest.mark.parametrize("seed", range(4))
def test_small_problems_match(name, kernel, seed):
    built_in = kernel in ("linear", "poly", "rbf")
    model, X, y, weights = random_case(name, kernel if built_in else "rbf", seed, 50)
    K, gamma = oracles.kernel_of(model, X, X), model.gamma
    if kernel == "precomputed":
        model.kernel, X = kernel, K
    elif kernel == "callable":
        model.kernel = lambda A, B: oracles.kernel_matrix(A, B, gamma=gamma)
    model.fit(X, y, sample_weight=weights)
    beta, intercept, objective = oracles.textbook_fit(model, K, y, weights)
    expected = K @ beta + intercept
    assert_allclose(scores(model, X), expected, atol=1e-4 * max(1, np.abs(expected).max()))
    assert model.certificate_.reason == "optimal"
    assert_allclose([model.certificate_.primal, model.certificate_.dual], objective, rtol=1e-5)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_the_optimum_lies_between_the_objectives_of_a_float32_search(name, kernel):
    model, X, y, weights = random_case(name, kernel, 0, 420 if name.endswith("R") else 600)
    K = oracles.kernel_of(model, X, X)
    proof = model.fit(X, y, sample_weight=weights).certificate_
    objective = oracles.textbook_fit(model, K, y, weights)[2]
    # A nu-SVC's objectives are divided by its own margin, which is within tol of the true one.
    slack = abs(objective) * (4e-3 if name == "NuSVC" else 1e-7)
    assert proof.dual - slack <= objective <= proof.primal + slack
    assert proof.converged
    assert 0 <= proof.gap < 1e-2
    assert oracles.violation(model, K, y, weights) <= proof.violation + 1e-9 <= model.tol


@pytest.mark.parametrize("name", NAMES)
def test_a_sigmoid_kernel_matches_where_its_matrix_is_definite(name):
    rng = np.random.default_rng(0)
    X, y = rows_and_targets(name, 12, 300)
    model, weights = make(name, kernel="sigmoid", gamma=0.002, coef0=0.1), rng.uniform(1, 2, 12)
    K = oracles.kernel_of(model.fit(X, y, sample_weight=weights), X, X)
    assert np.linalg.eigvalsh(K)[0] > 0
    beta, intercept, _ = oracles.textbook_fit(model, K, y, weights)
    assert_allclose(scores(model, X), K @ beta + intercept, atol=1e-4)
