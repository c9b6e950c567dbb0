"""Solves one problem for every fold and every C, on one kernel matrix.

A fold is only a set of bounds. Its held-out rows are variables fixed at zero, so their decision
values come with the gradient. Each C starts from the solution at the one before.

These solutions are for scoring and carry no certificate. They are found in float32 for as long
as its rounding stays below the tolerance, and in float64 from there on.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from widemargin.backends.cpu.cache import comes_on_demand, most_rows_a_call, with_cache
from widemargin.backends.gram import Gram, combine_rows
from widemargin.backends.precision import Grams
from widemargin.native.jit import clock
from widemargin.native.memory import Array, padded
from widemargin.solvers.certificate import Reason
from widemargin.solvers.dual.carry import Course, enter, leave, refit_folds, stride, withdraw
from widemargin.solvers.dual.descent import Descent
from widemargin.solvers.dual.primal_start import solve_by_fastest
from widemargin.solvers.dual.problem import DualProblem
from widemargin.solvers.dual.rounds import room_for_rounds
from widemargin.solvers.dual.solver import Settings
from widemargin.solvers.dual.state import BETA, FIELDS, GRADIENT, HIGH, LOW, ROUNDING, Scan, scan

WHOLE = 1300  # up to this size the matrix is written out, unless its rows come on demand
_TINY = 128  # rows, on which Python's share of each fold would be the larger
_EASY_STEPS_PER_ROW = 8
_CHEAP_ROW = 5000  # nanoseconds; with such rows, threads mostly wait for one another's Python
_LINEAR_STEPS_PER_ROW = 20  # after these, a linear kernel is handed to the linear engine

# How a solve ended, from best to worst. The last two leave no solution.
SOLVED, UNCONVERGED, TOO_SLOW, OUT_OF_TIME = range(4)


class Paths(NamedTuple):
    """The first two axes of each array are the folds and the scales."""

    beta: Array
    values: Array  # K beta + level, for every row
    levels: Array
    endings: Array
    first_exact: int  # the first scale at which any fold needed float64


def follow(
    problem: DualProblem,
    shares: Array,
    scales: Array,
    grams: Grams,
    settings: Settings,
    start: Array | None = None,
) -> Paths:
    """Solve `problem` with its bounds multiplied by each row of `shares` and each scale.

    The problem has one group, whose sum is zero, and the scales rise. Every fold begins from
    `start`, if given. A solve that exhausts the patience of `settings.limits`, where it has one,
    is given up together with the larger scales of every fold, which would be slower still.
    """
    return _Follower(problem, shares, scales, settings).run(grams, start)


def fold_values(
    problem: DualProblem, shares: Array, grams: Grams, settings: Settings, solution: Array
) -> Array | None:
    """A classifier's values on every row, refitted to each fold. None if time runs out."""
    gram, size, limits = grams.exact, len(solution), settings.limits
    unlimited = limits.max_iter == math.inf and not limits.reached(1)
    if size <= _TINY and unlimited and np.isfinite(problem.high - problem.low).all():
        whole, values = np.zeros((FIELDS, size)), np.empty(shares.shape)
        whole[BETA], whole[GRADIENT], whole[ROUNDING] = solution, problem.target, gram.rounding
        whole[LOW], whole[HIGH], K = problem.low, problem.high, gram.block(np.arange(size))
        if refit_folds(K, whole, problem.target, shares, settings.tol, values):
            return values
    paths = follow(problem, shares, np.ones(1), grams, settings, solution)
    return None if paths.endings.max() == OUT_OF_TIME else paths.values[:, 0]


class _Follower:
    def __init__(
        self, problem: DualProblem, shares: Array, scales: Array, settings: Settings
    ) -> None:
        self.problem, self.settings, self.target = problem, settings, problem.target
        (folds, size), count = shares.shape, len(scales)
        self.goal = settings.tol * problem.unit((0.0, 0.0))
        self.beta, self.values = np.zeros((2, folds, count, size))
        self.levels, self.endings = np.zeros((folds, count)), np.full((folds, count), SOLVED)
        low, high = (
            np.multiply(bound, shares, np.zeros(shares.shape), where=shares > 0)
            for bound in (problem.low, problem.high)
        )
        self.courses = [
            Course(self.target, low[k], high[k], scales, problem.epsilon, self.goal, *out)
            for k, out in enumerate(zip(self.beta, self.values, self.levels, strict=True))
        ]
        self.states, self.places = np.zeros((folds, FIELDS, size)), [0] * folds
        self.end = count  # the scales from here on have been given up
        self.everything, self.limits = np.arange(size), settings.limits.for_rows(size)

    def run(self, grams: Grams, start: Array | None) -> Paths:
        self.grams = grams
        if grams.factor is not None:
            most = _LINEAR_STEPS_PER_ROW * len(self.everything) + 1000
            self.limits = replace(self.limits, patience=min(self.limits.patience, most))
        self._turn_to(grams.fast)
        self.states[:, GRADIENT] = self.target
        if start is not None:
            self.states[:, BETA], self.states[:, GRADIENT] = start, self._gradient(start)
        for state, course in zip(self.states, self.courses, strict=True):
            enter(state, course, 0)
            if start is not None:
                state[GRADIENT] -= self._times(*withdraw(state))
        # Against the clock, a slow large scale must not keep other folds from the small ones.
        in_step = math.isfinite(self.limits.deadline)
        for until in range(1 if in_step else self.end, self.end + 1):
            for fold, place in enumerate(self.places):
                if place >= until - 1 or not in_step:  # one that fell behind waits for float64
                    self._advance(fold, until, last_resort=grams.fast is grams.exact)
        waiting = [fold for fold, place in enumerate(self.places) if place < self.end]
        first_exact = min(self.places)
        if waiting:
            self._turn_to(grams.exact)
        for fold in waiting:
            self.states[fold, GRADIENT] = self._gradient(self.states[fold, BETA])
            self._advance(fold, self.end, last_resort=True)
        return Paths(self.beta, self.values, self.levels, self.endings, first_exact)

    def _turn_to(self, gram: Gram) -> None:
        size, self.states[:, ROUNDING] = len(self.everything), gram.rounding
        self.source = gram
        self.K: Array | None = None
        if size > WHOLE or comes_on_demand(gram, size, self.settings.cache_bytes):
            blocks = self.settings.blocks if gram.dtype == np.float32 else ()
            self.gram = with_cache(gram, self.settings.cache_bytes, blocks)
            return
        width = padded(size, gram.dtype)
        self.K = gram.team.scratch.get("whole", size * width, gram.dtype).reshape(size, width)
        gram.square(self.everything, self.K)
        self.gram = gram

    def _times(self, columns: Array, weights: Array) -> Array:
        if self.K is None:
            return self.gram.times(self.everything, columns, weights)
        product = np.zeros(len(self.everything))
        combine_rows(self.K, columns, weights, product, self.gram.team)
        return product

    def _gradient(self, beta: Array) -> Array:
        support = np.flatnonzero(beta)
        gradient: Array = self.target - self._times(support, beta[support])
        return gradient

    def _advance(self, fold: int, until: int, *, last_resort: bool) -> None:
        """Take a fold as far along the scales as the present precision allows."""
        state, course, limits = self.states[fold], self.courses[fold], self.limits
        easy = min(_EASY_STEPS_PER_ROW * len(self.everything) + 100, limits.steps_left(0))
        cheap = not course.epsilon and len(self.everything) * self.gram.entry_cost < _CHEAP_ROW
        is_brief = len(self.everything) <= most_rows_a_call(self.gram)

        def aim(found: Scan) -> float:
            return self.goal if last_resort or found.noise <= self.goal else np.inf

        while self.places[fold] < min(until, self.end):
            self.gram.team.checkpoint()
            if clock() > limits.deadline:
                self._give_up(self.places[fold], OUT_OF_TIME)
                return
            descent = Descent(course.epsilon, 1, limits, few_rounds=cheap)
            lazy, place = self.gram.on_demand if is_brief else None, self.places[fold]
            if (K := self.K if lazy is None else lazy.K) is not None:
                room = room_for_rounds(self.gram, len(self.everything))
                self.places[fold], descent.steps = stride(K, lazy, room, state, course, place, easy)
                if self.places[fold] > place and descent.steps == 0:
                    continue
            if (place := self.places[fold]) >= min(until, self.end):
                return
            descent.run(self.gram, state, aim)
            found, reason = scan(state, course.epsilon), limits.reached(descent.steps)
            solved = not (found.violation > self.goal or found.noise > self.goal)
            is_stuck = reason == "stalled" or (reason is None and last_resort)
            if not solved and is_stuck and self.grams.factor is not None:
                solved, reason = self._solve_afresh(state)
            if not solved:
                if reason is None and not last_resort:
                    return
                if reason == "time_limit":
                    self._give_up(place, OUT_OF_TIME)
                    return
                if reason != "max_iter" and self.settings.limits.patience < np.inf:
                    self._give_up(place, TOO_SLOW)
                    return
                self.endings[fold, place] = max(self.endings[fold, place], UNCONVERGED)
            leave(state, course, place)
            self.places[fold] += 1

    def _solve_afresh(self, state: Array) -> tuple[bool, Reason]:
        """Solve a fold at its present bounds as a single fit would. Says whether that succeeded."""
        rows = np.flatnonzero(state[LOW] < state[HIGH])
        bounds = {"low": state[LOW, rows], "high": state[HIGH, rows]}
        problem = replace(self.problem, target=self.target[rows], **bounds)
        settings = replace(self.settings, blocks=(), report=None, closes_gap=False)
        found = solve_by_fastest(problem, self.grams.restrict(rows), settings, None)
        state[BETA], proof = 0.0, found.certificate
        state[BETA, rows] = found.beta
        state[GRADIENT] = self.target - self.grams.values(state[BETA], found.w)
        self._turn_to(self.source)  # that solve has used this thread's cache
        # A small gap proves X @ w, even if no beta reproduces it.
        is_proved = found.w is not None and proof.gap <= self.settings.tol
        return proof.converged or is_proved, proof.reason

    def _give_up(self, place: int, ending: int) -> None:
        place = min(self.places) if ending == OUT_OF_TIME else place  # no fold can catch up
        self.endings[:, place : self.end], self.end = ending, min(place, self.end)
