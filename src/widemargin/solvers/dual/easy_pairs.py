"""Solves many small pairs of classes at a time, since Python's share of each would cost more.

Tiny pairs are cut from a float64 block of K. Larger ones compute rows of K on
demand in float32. As in `solver`, a sample of their support and the rows in doubt are then checked
in float64. Any pair that is not easy is left out.
"""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from widemargin.backends.cpu.cache import most_rows_a_call, rows_within
from widemargin.backends.gram import ComputedGram, Gram
from widemargin.backends.precision import Grams
from widemargin.backends.tiles.bands import Points
from widemargin.backends.tiles.on_demand import entries_for, open_matrix
from widemargin.backends.tiles.tiles import Weights, expand
from widemargin.native.jit import clock, compiled, runtime_int
from widemargin.native.memory import Array
from widemargin.native.simd import panel_lanes
from widemargin.solvers.certificate import Certificate, Reason
from widemargin.solvers.dual.pair_steps import (
    FIGURES,
    Family,
    Pair,
    conclude,
    descend,
    meet_sums,
    open_pair,
)
from widemargin.solvers.dual.proof import DECISIVE, allowances, doubtful, worst_case
from widemargin.solvers.dual.rounds import room_for_rounds
from widemargin.solvers.dual.solver import FINISH_FACTOR, SPOT_CHECKS, Settings
from widemargin.solvers.dual.state import BETA, GRADIENT, ROUNDING, between, scan

_TINY_CLASS, _BAND = 64, 256  # rows; a block holds the classes of two bands
_LEAST_ROOM = 8  # that a class takes in a band, which bounds the pairs in a call
_FEWEST = 10  # pairs; so many always repay the compiled way
_MOST_ENTRIES = 1 << 23  # of X, which is copied whole for rows on demand
_LARGEST_PAIR = 5000  # rows
_QUICK_PAIR = 600  # rows; to solve these here takes no longer than their first steps in Python
_ROWS_A_CALL = 8000
_DESCENTS = 4  # of a pair, each to a smaller violation, while its gap is wide

# Some pairs, and a function that writes their figures.
_Batch = tuple[Array, Callable[[Array, Array], None]]


class Soft(NamedTuple):
    """A soft margin: C-classification with its C, or nu-classification with its nu."""

    C: float = 1.0
    nu: float = 0.0


class EasyPair(NamedTuple):
    intercept: float
    certificate: Certificate
    squared_norm: float


class _Side(NamedTuple):
    """The rows in one precision."""

    points: Points
    places: Array
    rounding: Array


@compiled
def _solve_tiny(
    family: Family, block: Array, places: Array, rounding: Array, K: Array, pairs: Array, out: Array
) -> None:
    """Row i of the data is row `places[i]` of the block. K is room for one pair's matrix."""
    for k in range(len(pairs)):
        pair = open_pair(family, pairs[k, 0], pairs[k, 1], rounding)
        size, state, own = len(pair.rows), pair.state, pair.state[ROUNDING]
        width = -(-size // panel_lanes(K)) * panel_lanes(K)
        square = K[: size * width].reshape(size, width)
        for i in range(size):
            row = block[places[pair.rows[i]]]
            for j in range(width):
                square[i, j] = row[places[pair.rows[j]]] if j < size else 0.0
        if family.nu and not meet_sums(family, square, state):
            continue
        steps, share = runtime_int(0), 1.0
        for _ in range(_DESCENTS):
            taken = descend(family, square, None, K[:0], state, share)
            if taken < 0:
                break
            steps += taken
            errors = allowances(state, pair.target, np.ones(size, np.bool_), own, own, 1.0)
            factor = conclude(family, pair, steps, errors, own, out[k])
            if factor == 1:
                break
            share *= factor


@compiled
def _recompute(kernel: Array, exact: _Side, pair: Pair, errors: Array, trusted: Array) -> bool:
    """Add a sample of the support to the `trusted` rows, and recompute their gradient in float64.

    Returns whether its float32 values there were well within their allowed `errors`.
    """
    size, count = len(errors), 0
    support, sources, beta = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size)
    for i in range(size):
        support[count], sources[count] = i, exact.places[pair.rows[i]]
        beta[count] = pair.state[BETA, i]
        count += beta[count] != 0
    for k in range(0, count, 1 + count // SPOT_CHECKS):
        trusted[support[k]] = True
    rows, targets, checks = np.empty(size + 1, np.int64), np.empty(size + 1, np.int64), 0
    for i in range(size):
        rows[checks], targets[checks] = i, exact.places[pair.rows[i]]
        checks += trusted[i]
    weights = Weights(np.arange(count), np.zeros(count, np.int64), beta[:count])
    sums, were_within = np.empty((checks, 1)), True
    expand(kernel, exact.points, sources[:count], weights, exact.points, targets[:checks], sums)
    for k, i in enumerate(rows[:checks]):
        truth = pair.target[i] - sums[k, 0]
        were_within &= 1.5 * abs(truth - pair.state[GRADIENT, i]) <= errors[i]
        pair.state[GRADIENT, i] = truth
    return were_within


@compiled
def _solve_lazy(
    family: Family,
    kernel: Array,
    fast: _Side,
    exact: _Side,
    memory: Array,
    room: Array,
    pairs: Array,
    out: Array,
) -> None:
    for k in range(len(pairs)):
        pair = open_pair(family, pairs[k, 0], pairs[k, 1], fast.rounding)
        size, state = len(pair.rows), pair.state
        places, rounding = np.empty(size, np.int64), np.empty(size)
        for i, row in enumerate(pair.rows):
            places[i], rounding[i] = fast.places[row], exact.rounding[row]
        lazy = open_matrix(memory, kernel, fast.points, places)
        steps, share = runtime_int(0), 1.0
        for _ in range(_DESCENTS):
            taken = descend(family, lazy.K, lazy, room, state, share)
            if taken < 0:
                break
            steps, trusted = steps + taken, np.zeros(size, np.bool_)
            errors = allowances(state, pair.target, trusted, state[ROUNDING], rounding, 1.0)
            if not worst_case(state, 0.0, errors)[0] < family.tol:
                found = scan(state, 0.0)
                level = between(found.tops[0], found.bottoms[0])
                trusted = doubtful(state, 0.0, errors, (level, level), DECISIVE * family.tol)
            checked = Pair(pair.a, pair.b, pair.rows, pair.target, state.copy())
            if not _recompute(kernel, exact, checked, errors, trusted):
                break
            errors = allowances(state, pair.target, trusted, state[ROUNDING], rounding, 1.0)
            factor = conclude(family, checked, steps, errors, rounding, out[k])
            if factor == 1:
                break
            share *= factor


def _tiny_batches(family: Family, gram: Gram, is_tiny: Array) -> list[_Batch]:
    """The pairs of tiny classes, a batch for each two bands of them."""
    sizes, classes = np.diff(family.edges), np.flatnonzero(is_tiny)
    band_of = np.cumsum(np.maximum(sizes[classes], _LEAST_ROOM)) // _BAND
    class_of = np.repeat(np.arange(len(sizes)), sizes)

    def solve(pairs: Array, out: Array) -> None:
        used = np.zeros(len(sizes), bool)
        used[pairs] = True
        rows, places = np.flatnonzero(used[class_of]), np.empty(len(class_of), np.int64)
        places[rows] = np.arange(len(rows))
        room = gram.team.scratch.get("pair", (2 * _TINY_CLASS) ** 2, np.float64)
        _solve_tiny(family, gram.block(rows), places, gram.rounding, room, pairs, out)

    batches: list[_Batch] = []
    bands = np.split(classes, np.flatnonzero(np.diff(band_of)) + 1)
    for first, second in itertools.combinations_with_replacement(bands, 2):
        a, b = np.nonzero(first[:, None] < second)
        if len(a):
            batches.append((np.column_stack([first[a], second[b]]), solve))
    return batches


def _lazy_batches(family: Family, grams: Grams, is_tiny: Array, budget: int) -> list[_Batch]:
    """The other pairs that are small enough, from the largest down."""
    fast, exact, sizes = grams.fast, grams.exact, np.diff(family.edges)
    if not (isinstance(fast, ComputedGram) and isinstance(exact, ComputedGram)):
        return []
    most = most_rows_a_call(fast)
    small = (sizes[:, None] + sizes < min(most, _LARGEST_PAIR)) & ~(is_tiny[:, None] & is_tiny)
    pairs = np.argwhere(np.triu(small, 1))
    # With fewer pairs than threads, `solver` lets the idle ones help.
    if len(pairs) < min(_FEWEST, max(fast.team.size, 2)) or fast is exact or family.nu:
        return []
    pairs = pairs[np.argsort(-sizes[pairs].sum(axis=1), kind="stable")]
    largest = int(sizes[pairs[0]].sum())
    height = rows_within(budget // fast.team.size, largest, fast)
    if (
        not (height and fast.suits_single_rows(largest))
        or len(exact.index) * exact.width > _MOST_ENTRIES
    ):
        return []
    single, double = (_Side(*gram.located(), gram.rounding) for gram in (fast, exact))

    def solve(pairs: Array, out: Array) -> None:
        entries = entries_for(height, largest, fast.width, fast.dtype.itemsize)
        memory = fast.team.scratch.get("cache", entries, fast.dtype)
        room = room_for_rounds(fast, largest)
        _solve_lazy(family, fast.kernel, single, double, memory, room, pairs, out)

    step = 1 + min(_ROWS_A_CALL // largest, len(pairs) // (16 * fast.team.size))
    step = min(step, most**2 // largest**2)
    return [(np.ascontiguousarray(pairs[k : k + step]), solve) for k in range(0, len(pairs), step)]


def solve_easy_pairs(
    grams: Grams,
    edges: Array,
    weights: Array,
    soft: Soft,
    settings: Settings,
    solutions: tuple[Array, Array],
    done: Callable[[int], None],
) -> dict[tuple[int, int], EasyPair]:
    """Those pairs that prove easy, for rows in order of class.

    `solutions` gets their coefficients and bounds, both laid out as `dual_coef_`. `done` hears of
    rows as they are solved. After the deadline only small pairs are solved, since every pair must
    take its first steps anyway.
    """
    sizes, tol, max_iter = np.diff(edges), settings.tol, float(settings.limits.max_iter)
    if len(sizes) == 2:
        return {}
    is_tiny = sizes <= _TINY_CLASS
    is_tiny &= math.comb(int(is_tiny.sum()), 2) >= _FEWEST
    aim = tol * (FINISH_FACTOR if grams.fast is grams.exact else 0.9)  # as the dual solver's
    family = Family(edges, weights, *soft, tol, aim, max_iter, *solutions)
    reason: Reason = "optimal" if grams.definite else "stationary"
    solved: dict[tuple[int, int], EasyPair] = {}

    def work(batch: _Batch) -> None:
        (pairs, solve), out = batch, np.full((len(batch[0]), FIGURES), np.nan)
        if sizes[pairs[0]].sum() > _QUICK_PAIR and clock() > settings.limits.deadline:
            return
        solve(pairs, out)
        easy = np.isfinite(out[:, 0])
        for (a, b), figures in zip(pairs[easy].tolist(), out[easy].tolist(), strict=True):
            intercept, primal, dual, violation, steps, squared_norm = figures
            proof = Certificate._of_one(primal, dual, violation, int(steps), reason)
            solved[a, b] = EasyPair(intercept, proof, squared_norm)
        done(int(sizes[pairs[easy]].sum()))

    batches = _tiny_batches(family, grams.exact, is_tiny) if is_tiny.any() else []
    batches += _lazy_batches(family, grams, is_tiny, settings.cache_bytes)
    grams.exact.team.each(work, batches)
    return solved
