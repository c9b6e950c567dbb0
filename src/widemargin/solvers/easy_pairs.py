"""Solves many small pairs of classes without returning to Python, which would cost more.

This is the dual solver's shortest path: SMO on rows computed on demand, a spot check of their
rounding, and the proof. A pair that needs anything else is left to the dual solver.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from widemargin.compute.jit import compiled, runtime_int
from widemargin.compute.memory import Array, padded
from widemargin.compute.simd import panel_lanes
from widemargin.kernels.functions import Kernel
from widemargin.kernels.gram import ComputedGram, add_rows
from widemargin.kernels.on_demand import OnDemand, lay_out
from widemargin.kernels.precision import Grams
from widemargin.kernels.tiles import Points, Terms, expand
from widemargin.solvers.certificate import Certificate, Reason
from widemargin.solvers.descent import LAZY_ROWS
from widemargin.solvers.dual import SPOT_CHECKS, Settings
from widemargin.solvers.proof import allowances, objectives, worst_case
from widemargin.solvers.smo import smo
from widemargin.solvers.state import (
    BETA,
    FIELDS,
    GRADIENT,
    HIGH,
    LOW,
    ROUNDING,
    adopt,
    between,
    open_box,
    scan,
)

_FEWEST_PAIRS = 100  # fewer would not repay compiling this
_MOST_ENTRIES = 1 << 23  # of X, which is copied whole
_STEPS_PER_ROW, _LEAST_STEPS = 4, 2000
_ROWS_A_CALL = 8000
_LEVEL, _PRIMAL, _DUAL, _VIOLATION, _STEPS, _SQUARED_NORM = range(6)


class _Side(NamedTuple):
    """The rows in one precision."""

    points: Points
    places: Array
    rounding: Array


class _Job(NamedTuple):
    kernel: Kernel
    fast: _Side
    exact: _Side
    edges: Array  # where each class's rows start
    caps: Array
    tol: float


class EasyPair(NamedTuple):
    level: float
    certificate: Certificate
    squared_norm: float


@compiled
def _solve(job: _Job, matrix: OnDemand, rows: Array, cut: int, state: Array, out: Array) -> None:
    """The first `cut` rows are positive. `out` is left alone unless the proof holds."""
    size, tol = len(rows), job.tol
    signs, fast, exact = np.empty(size), np.empty(size), np.empty(size)
    everything, trusted = np.empty(size, np.int64), np.zeros(size, np.bool_)
    for i, row in enumerate(rows):
        signs[i] = state[GRADIENT, i] = 1.0 if i < cut else -1.0
        state[HIGH if i < cut else LOW, i] = signs[i] * job.caps[row]
        fast[i] = state[ROUNDING, i] = job.fast.rounding[row]
        exact[i], everything[i] = job.exact.rounding[row], i
    lay_out(matrix)
    box, limit = open_box(state, everything, 0.0, (0.0, 0.0)), _LEAST_STEPS + _STEPS_PER_ROW * size
    steps, _ = smo(matrix.K, box, runtime_int(1), 2.0, 0.8 * tol, limit, matrix)
    support, beta = adopt(state, everything, box)
    count, checks = len(support), min(len(support), SPOT_CHECKS)
    sources, sample = np.empty(count, np.int64), np.empty(checks, np.int64)
    for k in range(count):
        sources[k], beta[k] = job.exact.places[rows[support[k]]], -beta[k]
    for k in range(checks):
        sample[k] = sources[k * count // checks]
    add_rows(matrix.K, support, beta, runtime_int(0), state[GRADIENT])
    errors, truth = allowances(state, signs, trusted, fast, exact, 1.0), np.empty((checks, 1))
    terms, points = Terms(everything[:count], np.zeros(count, np.int64), beta), job.exact.points
    expand(job.kernel, points, sources, terms, points, sample, truth)
    for k in range(checks):
        i = support[k * count // checks]
        if not 1.5 * abs(signs[i] + truth[k, 0] - state[GRADIENT, i]) <= errors[i]:
            return
    violation, found = worst_case(state, 0.0, errors)[0], scan(state, 0.0)
    if violation <= tol:
        level = out[_LEVEL] = between(found.tops[0], found.bottoms[0])
        out[_PRIMAL], out[_DUAL] = objectives(state, signs, 0.0, (level, level), errors)
        out[_VIOLATION], out[_STEPS], out[_SQUARED_NORM] = violation, steps, 0.0
        for i in support:
            out[_SQUARED_NORM] += state[BETA, i] * (signs[i] - state[GRADIENT, i])


@compiled
def _solve_all(job: _Job, pairs: Array, K: Array, across: Array, beta: Array, out: Array) -> None:
    edges, lanes, depth = job.edges, panel_lanes(K), job.fast.points.rows.width + 1
    for place in range(len(pairs)):
        a, b = pairs[place, 0], pairs[place, 1]
        cut = edges[a + 1] - edges[a]
        size = cut + edges[b + 1] - edges[b]
        rows, places = np.empty(size, np.int64), np.empty(size, np.int64)
        for i in range(size):
            rows[i] = edges[a] + i if i < cut else edges[b] + i - cut
            places[i] = job.fast.places[rows[i]]
        width, ready = -(-size // lanes) * lanes, np.zeros(size, np.bool_)
        square, features = K[: size * width], across[: depth * width].reshape(depth, width)
        matrix = OnDemand(
            square.reshape(size, width), ready, job.kernel, job.fast.points, places, features
        )
        state = np.zeros((FIELDS, size))
        _solve(job, matrix, rows, cut, state, out[place])
        for i in range(size):
            beta[b - 1 if i < cut else a, rows[i]] = state[BETA, i]


def solve_easy_pairs(
    grams: Grams,
    edges: Array,
    caps: Array,
    settings: Settings,
    beta: Array,
    done: Callable[[int], None],
) -> dict[tuple[int, int], EasyPair]:
    """Those pairs of a C-SVC that prove easy, for rows in order of class.

    Their coefficients go into `beta`, laid out as `dual_coef_`. `done` hears of rows as they are
    solved.
    """
    fast, exact, sizes = grams.fast, grams.exact, np.diff(edges)
    if not (isinstance(fast, ComputedGram) and isinstance(exact, ComputedGram)):
        return {}
    pairs = np.argwhere(np.triu(sizes[:, None] + sizes < LAZY_ROWS.stop, 1))
    lengths = sizes[pairs].sum(axis=1)
    # With so few rows in all that there is no float32, the dual solver adds an exact finish.
    if len(pairs) < _FEWEST_PAIRS or fast is exact or settings.limits.max_iter < np.inf:
        return {}
    largest = int(lengths.max())
    if not fast.suits_single_rows(largest) or len(caps) * fast.width > _MOST_ENTRIES:
        return {}
    sides = (_Side(*gram.located(), gram.rounding) for gram in (fast, exact))
    job = _Job(fast.kernel, next(sides), next(sides), edges, caps, settings.tol)
    out, width = np.full((len(pairs), 6), np.nan), padded(largest, fast.dtype)

    def work(part: slice) -> None:
        if settings.limits.reached(1) is None:
            K = fast.team.scratch.get("block", largest * width, fast.dtype)
            across = fast.team.scratch.get("across", (fast.width + 1) * width, fast.dtype)
            _solve_all(job, pairs[part], K, across, beta, out[part])
            done(int(lengths[part] @ np.isfinite(out[part, _LEVEL])))

    step = 1 + _ROWS_A_CALL // largest
    fast.team.each(work, [slice(k, k + step) for k in range(0, len(pairs), step)])
    reason: Reason = "optimal" if grams.definite else "stationary"
    solved = np.isfinite(out[:, _LEVEL])
    figures = zip(pairs[solved].tolist(), out[solved].tolist(), strict=True)
    return {
        (a, b): EasyPair(level, Certificate._of_one(primal, dual, worst, int(steps), reason), norm)
        for (a, b), (level, primal, dual, worst, steps, norm) in figures
    }
