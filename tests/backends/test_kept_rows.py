"""Rows of a kernel matrix that are kept, or that compiled code computes on demand."""

import numpy as np
import oracles
import pytest
import scipy.sparse as sp
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal
from samples import rows_and_targets

import widemargin as wm
from widemargin.backends.cpu import cache
from widemargin.backends.cpu.cache import CachedGram, LazyGram, with_cache
from widemargin.backends.precision import grams_of
from widemargin.backends.tiles import on_demand as lazy_rows
from widemargin.backends.tiles.on_demand import compute_rows
from widemargin.kernels.kernel import Kernel
from widemargin.native.memory import padded
from widemargin.native.rows import Rows, row_statistics
from widemargin.native.simd import REGISTER_BYTES
from widemargin.native.threads import Team
from widemargin.solvers.dual import descent, easy_pairs, primal_start

ROWS = 451
EVERYTHING = np.arange(ROWS)


def grams(kernel, columns, team, density=1.0, *, whole=False):
    rng = np.random.default_rng(columns)
    X = rng.normal(size=(ROWS, columns)) * (rng.random((ROWS, columns)) < density)
    rows = Rows.of(np.rint(7 * X) / 7 if whole else X)
    choice = Kernel.of(kernel, gamma=1 / (columns * density), coef0=0.5, degree=3)
    facts = row_statistics(rows, team)
    return grams_of(choice, rows, facts, EVERYTHING, team, shift_invariant=False)[:2]


def entries(gram, rows=EVERYTHING):
    out = np.empty((len(rows), padded(len(rows), gram.dtype)), gram.dtype)
    gram.tile(rows, rows, out)
    return out[:, : len(rows)]


@njit
def compute(matrix, wanted):
    compute_rows(matrix, wanted)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("columns", "density"), [(3, 1), (300, 1), (200, 0.05)])
def test_a_mirrored_block_has_the_bits_of_a_tile(threads, columns, density):
    with Team(threads) as team:
        for gram in grams("rbf", columns, team, density):
            for size in 1, 7, 33, 64, 66, 200, ROWS:
                rows = np.random.default_rng(size).permutation(ROWS)[:size]
                gram.block(rows).fill(np.nan)
                block = gram.block(rows)
                assert np.isfinite(block).all()
                assert_array_equal(block[:, :size], entries(gram, rows))


@pytest.mark.parametrize(
    ("kernel", "columns", "density"),
    [("rbf", 3, 1), ("laplacian", 20, 1), ("rbf", 80, 0.1), ("rbf", 250, 1), ("poly", 250, 1)],
)
def test_rows_on_demand_have_the_bits_of_a_tile(kernel, columns, density):
    for gram in grams(kernel, columns, Team(1), density):
        matrix, K = LazyGram(gram, 10, on_demand=True).on_demand, entries(gram)
        assert matrix.in_fours == (columns == 250)
        for i in range(0, 400, 20):
            compute(matrix, (i, i + 1, i, i + 3) if matrix.in_fours else (i, i, i, i))
        held = np.flatnonzero(matrix.slots[:-1] >= 0)
        assert sorted(matrix.slots[held]) == list(range(10))
        assert_array_equal(matrix.K[matrix.slots[held], :ROWS], K[held])


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize(("columns", "density"), [(33, 1), (201, 0.2), (1024, 1), (2047, 1)])
def test_whatever_comes_on_demand_has_the_bits_of_a_tile(kernel, whole, columns, density):
    gram = grams(kernel, columns, Team(1), density, whole=whole)[0]
    is_paired = whole and REGISTER_BYTES >= 32
    assert (gram.located()[0].unit > 0) == is_paired
    matrix = with_cache(gram, 1 << 24).on_demand
    assert (matrix is None) == (columns == 2047 and not is_paired)
    if matrix is not None:
        compute(matrix, (5, 5, 5, 5))
        compute(matrix, (450, 0, 7, 9))
        assert_array_equal(matrix.K[:5, :ROWS], entries(gram)[[5, 450, 0, 7, 9]])


@pytest.mark.parametrize(
    ("others", "run"),
    [([], (0, 300)), ([0, 1, 2, 6], (7, 300)), ([5, 290, 299], (6, 290)), ([100, 200], (0, 0))],
)
def test_indicators_are_held_in_bytes_and_keep_their_bits(others, run):
    rng = np.random.default_rng(0)
    X = (rng.random((ROWS, 300)) < 0.2) * rng.normal(size=300)
    X[:, others] *= rng.normal(size=(ROWS, len(others)))
    rows, team = Rows.of(X), Team(1)
    data = rows, row_statistics(rows, team), EVERYTHING, team
    for gram in grams_of(Kernel.of("rbf", gamma=0.01), *data, shift_invariant=False)[:2]:
        team.scratch.get("cache", 1 << 20, gram.dtype).fill(np.nan)
        matrix = LazyGram(gram, ROWS, on_demand=True).on_demand
        assert matrix.indicators == run
        for i in range(ROWS):
            compute(matrix, (i, i, i, i))
        assert_array_equal(matrix.K[:, :ROWS], entries(gram))


def test_compiled_code_shares_a_cache_until_a_row_is_evicted():
    source, rng = grams("rbf", 500, Team(1))[0], np.random.default_rng(0)
    K, matrix = entries(source), LazyGram(source, 100, on_demand=True).on_demand
    matrix.K.fill(np.nan)
    gram = CachedGram.around(source, matrix, ())
    for turn in range(12):
        assert (gram.on_demand is matrix) == (turn < 5)
        if gram.on_demand is not None:
            held = np.flatnonzero(matrix.slots[:-1] >= 0)
            assert sorted(matrix.slots[held]) == list(range(matrix.slots[-1]))
            assert np.isfinite(matrix.K[: len(held)]).all()
            assert_array_equal(matrix.K[matrix.slots[held], :ROWS], K[held])
            compute(matrix, (400 + turn,) * 4)
        columns, weights = np.r_[20 * turn : 20 * turn + 20, 400 + turn], rng.normal(size=21)
        assert_allclose(gram.times(EVERYTHING, columns, weights), K[:, columns] @ weights)
        assert_array_equal(gram.block(np.arange(0, ROWS, 3))[:, :151], K[::3, ::3])


@pytest.mark.parametrize(("name", "classes"), [("SVC", 2), ("SVC", 6), ("NuSVC", 3), ("NuSVR", 2)])
def test_a_fit_to_wide_rows_is_at_the_optimum(name, classes):
    X, y = rows_and_targets(name, 1500, 400, classes=classes)
    model = getattr(wm, name)(gamma=0.002).fit(X, y)
    found = oracles.violation(model, oracles.kernel_of(model, X, X), y, np.ones(len(y)))
    assert found <= model.certificate_.violation <= model.tol


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_no_compiled_call_computes_many_dear_rows(monkeypatch):
    plain, counts = descent.with_assistants, [0]

    def counted(matrix, *arguments):
        result = plain(matrix, *arguments)
        counts.append(int(matrix.slots[-1]))
        return result

    monkeypatch.setattr(descent, "with_assistants", counted)
    monkeypatch.setattr(easy_pairs, "_solve_lazy", None)  # which would take a whole pair at once
    X, y = np.random.default_rng(0).normal(size=(4500, 1000)), np.arange(4500) % 3
    wm.SVC(kernel="laplacian", max_iter=1100, n_jobs=1).fit(X, y)
    assert 0 < np.diff(counts).max() < 2200  # of a pair's 3,000


@pytest.mark.parametrize(("time_limit", "most"), [(None, 150 + 100 * 20), (1e6, 150)])
def test_a_linear_kernel_gives_the_dual_solver_only_a_glance(time_limit, most, monkeypatch):
    plain, steps = primal_start.solve, []

    def counted(*arguments):
        solution = plain(*arguments)
        steps.append(solution.certificate.iterations)
        return solution

    monkeypatch.setattr(primal_start, "solve", counted)
    X, y = np.random.default_rng(0).normal(size=(4000, 20)), np.arange(4000) % 2
    assert wm.SVC(kernel="linear", time_limit=time_limit).fit(X, y).certificate_.converged
    assert steps[0] == most


@pytest.mark.parametrize("on_demand", [False, True])
@pytest.mark.parametrize("kept_rows", [30, 150, ROWS])
def test_kept_rows_change_no_product(on_demand, kept_rows):
    source, rng = grams("rbf", 20, Team(1))[0], np.random.default_rng(0)
    K, gram = entries(source), LazyGram(source, kept_rows, on_demand=on_demand)
    for _ in range(20):
        rows, columns = (rng.choice(ROWS, n, replace=False) for n in (150, 40))
        weights = rng.normal(size=40)
        assert_allclose(gram.times(rows, columns, weights), K[rows][:, columns] @ weights)


@pytest.mark.parametrize("name", ["SVC", "SVR", "NuSVR"])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_a_fit_goes_on_when_the_memory_for_rows_is_full(name, layout, monkeypatch):
    made = []

    class Watched(LazyGram):
        def __init__(self, source, rows, *, on_demand):
            super().__init__(source, 60, on_demand=on_demand)
            made.append(self.on_demand)

    monkeypatch.setattr(cache, "LazyGram", Watched)
    X, y = rows_and_targets(name, 900, 20, density=0.3)
    model = getattr(wm, name)(gamma=0.1).fit(layout(X), y)
    assert made[0].slots[-1] == len(made[0].K)
    found = oracles.violation(model, oracles.kernel_of(model, X, X), y, np.ones(len(y)))
    assert found <= model.certificate_.violation <= model.tol


def test_the_leader_does_the_parts_of_assistants_who_never_come():
    gram = grams("rbf", 250, Team(1))[0]
    matrix = LazyGram(gram, 8, on_demand=True).on_demand._replace(crew=np.zeros((3, 16), np.int64))
    for first in 0, 4:
        compute(matrix, (first, first + 1, first + 2, first + 3))
    assert_array_equal(matrix.K[:, :ROWS], entries(gram)[:8])


@pytest.mark.parametrize(("columns", "density"), [(10, 1), (80, 1), (200, 0.2)])
def test_assistants_change_no_bit(columns, density, monkeypatch):
    plain, sizes = lazy_rows.with_crew, []

    def counted(lead, assist, size, team):
        sizes.append(min(size, team.size))
        return plain(lead, assist, size, team)

    monkeypatch.setattr(lazy_rows, "with_crew", counted)
    monkeypatch.setattr(lazy_rows, "_ASSISTANT", 10)
    X, y = rows_and_targets("SVR", 2000, columns, density=density)
    alone = wm.SVR(n_jobs=1).fit(X, y)
    for threads in 2, 4:
        assert_array_equal(wm.SVR(n_jobs=threads).fit(X, y).dual_coef_, alone.dual_coef_)
    assert set(sizes) == {2, 4}


def test_a_leader_works_alone_when_more_threads_are_busy_than_the_team_has():
    matrix = LazyGram(grams("rbf", 250, Team(1))[0], 8, on_demand=True).on_demand
    with Team(2) as team:
        team._busy |= {-1, -2}  # two threads each saw the same idle one, and called for help
        assert lazy_rows.with_assistants(matrix, 1e6, team, lambda *_: "done") == "done"
