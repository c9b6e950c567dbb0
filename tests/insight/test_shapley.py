"""Each method against the definition, with kernels from scikit-learn."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import roots_legendre
from shapley_oracle import of_arrays
from sklearn.metrics.pairwise import pairwise_kernels

from widemargin.base.progress import Meter
from widemargin.insight.shapley import coalitions, pairwise
from widemargin.insight.shapley.game import Function, Game
from widemargin.insight.shapley.polynomial import HIGHEST_DEGREE
from widemargin.insight.shapley.values import shapley_values
from widemargin.kernels.kernel import Kernel
from widemargin.native.threads import Team


def case(seed, name, *, degree=3, most_players=10):
    """Odd seeds group the columns. Zeros and repeats make rows agree in some of them."""
    random = np.random.default_rng(seed)
    count = random.integers(1, most_players + 1)
    players = np.repeat(np.arange(count), random.integers(1, 5, count) if seed % 2 else 1)
    sizes = random.integers(1, [4, 5, 20])
    X, Z, V = (
        np.where(random.random((size, len(players))) < 0.3, 0, random.normal(size=shape).round(1))
        for size in sizes
        for shape in [(size, len(players))]
    )
    gamma = 10 ** random.uniform(-1.5, 1.5 if name == "rbf" else 0) / len(players)
    kernel = Kernel.of(name, gamma=gamma, coef0=random.uniform(-1, 1), degree=degree)
    return Function(kernel, V, random.normal(size=len(V)), 0.5), Game(X, Z, players)


def by_definition(function, game):
    name, options = function.kernel.name, function.kernel.parameters
    return of_arrays(
        lambda X: pairwise_kernels(X, function.vectors, name, **options) @ function.weights, *game
    )


def as_sparse(function, game):
    X, Z, V = map(sp.csr_matrix, (game.rows, game.background, function.vectors))
    return Function(function.kernel, V, function.weights, 0.5), Game(X, Z, game.players)


def run(method, function, game, threads=1):
    with Team(threads) as team:
        return method(function, game, team, Meter(None)).values


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10 * max(abs(expected).max(), 1))


@pytest.mark.parametrize("name", ["rbf", "laplacian"])
@pytest.mark.parametrize("seed", range(24))
def test_the_product_kernels(seed, name):
    function, game = case(seed, name, most_players=8)
    expected = by_definition(function, game)
    assert_close(run(coalitions.coalition_values, function, game), expected)
    assert_close(run(pairwise.pairwise_values, function, game), expected)
    assert_close(run(pairwise.pairwise_values, *as_sparse(function, game)), expected)


@pytest.mark.parametrize("players", [1, 3, 5, 6])
def test_coalitions_over_several_blocks_of_rows_also_give_the_base_and_the_outputs(players):
    X, Z, V = np.random.default_rng(players).normal(size=(3, 23, players))
    function = Function(Kernel.of("rbf", gamma=0.4), V, np.linspace(-1, 2, 23), 0.5)
    game = Game(X, Z[:21], np.arange(players))
    values, _, (base, outputs) = coalitions.coalition_values(function, game, Team(1), Meter(None))
    assert_close(values, by_definition(function, game))
    expected = pairwise_kernels(np.vstack(game[:2]), V, "rbf", gamma=0.4) @ function.weights + 0.5
    assert_close(outputs, expected[:23])
    assert_close(base, expected[23:].mean())


@pytest.mark.parametrize("seed", range(2 * HIGHEST_DEGREE))
def test_the_polynomial_kernel(seed):
    function, game = case(seed, "poly", degree=1 + seed // 2, most_players=7)
    expected = by_definition(function, game)
    assert_close(run(pairwise.pairwise_values, function, game), expected)
    assert_close(run(pairwise.pairwise_values, *as_sparse(function, game)), expected)


@pytest.mark.parametrize("seed", range(8))
def test_the_linear_kernel(seed):
    function, game = case(seed, "linear", most_players=6)
    expected = by_definition(function, game)
    assert_close(run(shapley_values, function, game), expected)
    assert_close(run(shapley_values, *as_sparse(function, game)), expected)


@pytest.mark.parametrize("gamma", [0.01, 0.3, 3, 30])
def test_the_two_rbf_methods_agree_where_enumeration_is_slow(gamma):
    X, Z, V = np.random.default_rng(0).random((3, 9, 14))
    function = Function(Kernel.of("rbf", gamma=gamma), V, np.linspace(-1, 2, 9), 0)
    game = Game((X + 3 * V) / 4, Z, np.arange(14))
    expected = run(coalitions.coalition_values, function, game)
    assert_close(run(pairwise.pairwise_values, function, game), expected)


@pytest.mark.parametrize("gamma", [1e-4, 0.01, 0.3, 10, 1e4])
def test_few_nodes_give_what_the_exact_rule_gives_for_many_players(gamma):
    """The vectors are the two rows and mixtures of them, which make the steepest integrands."""
    random = np.random.default_rng(0)
    x, z = random.random((2, 600))
    V = np.where(random.random((5, 600)) < np.array([0, 0.01, 0.5, 0.98, 1])[:, None], x, z)
    a, b = np.exp(-gamma * (V - x) ** 2), np.exp(-gamma * (V - z) ** 2)
    expected = np.zeros(600)
    for node, weight in zip(*roots_legendre(300), strict=True):
        factors = b + (a - b) * (node + 1) / 2
        expected += weight / 2 * (factors.prod(axis=1) @ ((a - b) / factors))
    function = Function(Kernel.of("rbf", gamma=gamma), V, np.ones(5), 0)
    found = run(pairwise.pairwise_values, function, Game(x[None], z[None], np.arange(600)))
    np.testing.assert_allclose(found[0], expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize("method", [coalitions.coalition_values, pairwise.pairwise_values])
def test_a_large_offset_costs_no_digits(method):
    function, game = case(2, "rbf", most_players=6)
    X, Z, V = (np.round(8 * each) / 8 for each in (*game[:2], function.vectors))
    near, far = (
        (Function(function.kernel, V + k, function.weights, 0), Game(X + k, Z + k, game.players))
        for k in (0, 2**40)
    )
    assert_close(run(method, *far), by_definition(*near))


@pytest.mark.parametrize("method", [coalitions.coalition_values, pairwise.pairwise_values])
def test_small_tasks_give_the_same_bits_on_any_number_of_threads(method, monkeypatch):
    for module, limit in (pairwise, "_MOST_PLACES"), (coalitions, "_MOST_ROWS"):
        monkeypatch.setattr(module, limit, 2)
        monkeypatch.setattr(module, "task_cost", lambda _: 1)
    X, Z, V = np.random.default_rng(0).random((3, 19, 4))
    function = Function(Kernel.of("rbf", gamma=1.0), V, np.linspace(-1, 2, 19), 0)
    game = Game(X[:5], Z[:4], np.arange(4))
    assert_close(alone := run(method, function, game), by_definition(function, game))
    np.testing.assert_array_equal(run(method, function, game, threads=3), alone)


def test_sampled_values_miss_by_about_their_standard_errors():
    misses = []
    for seed in range(12):
        function, game = case(seed, "sigmoid", most_players=8)
        expected = by_definition(function, game)
        given = as_sparse(function, game) if seed % 4 > 1 else (function, game)
        values, errors, _ = shapley_values(*given, Team(1), Meter(None))
        assert_close(values.sum(axis=1), expected.sum(axis=1))
        assert_close(np.where(errors > 1e-12, expected, values), expected)
        misses += ((values - expected)[errors > 1e-12] / errors[errors > 1e-12]).tolist()
    assert len(misses) > 50
    assert 0.7 < np.std(misses) < 1.4
