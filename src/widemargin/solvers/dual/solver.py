"""Solves the dual problem, and proves the answer in float64.

The search runs on float32 kernel values. Each row's gradient then carries an allowance for
their rounding, and only the rows whose allowance could tip the verdict are recomputed in
float64. If that shows a violation, the search goes on in float64 among those rows. It also
goes on, to a smaller violation than tol, for as long as the duality gap is wide.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from widemargin.backends.cpu.cache import ClassBlock, with_cache
from widemargin.backends.gram import Gram
from widemargin.backends.precision import Grams
from widemargin.native.memory import Array
from widemargin.solvers.certificate import Certificate, Reason
from widemargin.solvers.dual.descent import Descent
from widemargin.solvers.dual.problem import DualProblem, feasible_start
from widemargin.solvers.dual.proof import (
    DECISIVE,
    allowances,
    best_levels,
    clear_of,
    doubtful,
    drift,
    harmless_drift,
    has_room,
    objectives,
    safe_levels,
    stretched,
    tightening,
    worst_case,
)
from widemargin.solvers.dual.side_work import EarlyProduct
from widemargin.solvers.dual.state import (
    BETA,
    FIELDS,
    GRADIENT,
    GROUP,
    HIGH,
    LOW,
    ROUNDING,
    TRAVEL,
    Levels,
    Scan,
    levels,
    scan,
)
from widemargin.solvers.limits import Limits

SPOT_CHECKS = 32  # rows on which the allowance is always compared with the true error
_EXACT_FINISH = 200  # problems this small are solved almost to rounding, which costs little
FINISH_FACTOR = 1e-7
_LONGEST_START = 2e8  # nanoseconds of the first gradient between looks at the clock
_ROUGH_GOAL = 0.02  # the share of its first violation that the solution on a sample leaves
_ATTEMPTS = 12  # of the proof, before the fit is called stalled
_ROOM_TO_STRETCH = 0.3  # of tol; stretching may triple the violation


@dataclass(frozen=True)
class Settings:
    tol: float
    limits: Limits
    cache_bytes: int
    blocks: tuple[ClassBlock, ...] = ()
    report: Callable[[float], None] | None = None  # hears the share of the work that is done
    closes_gap: bool = True  # if not, the violation alone decides

    def after(self, steps: int) -> "Settings":
        """With what so many steps leave of `max_iter`."""
        left = max(self.limits.max_iter - steps, 0)
        return replace(self, limits=replace(self.limits, max_iter=left))


class DualSolution(NamedTuple):
    beta: Array
    levels: Levels
    ceiling: float  # no variable of the first group that can rise has a larger gradient
    certificate: Certificate
    squared_norm: float  # b'Kb
    w: Array | None = None  # a linear kernel's weights, where the sum over rows is worse


def solve(
    problem: DualProblem, grams: Grams, settings: Settings, guess: Array | None = None
) -> DualSolution:
    return _DualRun(problem, grams, settings, guess).finish()


class _DualRun:
    def __init__(
        self, problem: DualProblem, grams: Grams, settings: Settings, guess: Array | None
    ) -> None:
        self.problem, self.grams, self.settings = problem, grams, settings
        self.size = size = len(problem.target)
        self.descent = Descent(problem.epsilon, len(problem.sums), settings.limits.for_rows(size))
        self.state = state = np.empty((FIELDS, size))
        # The gradient of a sample's solution cannot be cut short by a deadline.
        rough = self._rough if settings.limits.deadline == math.inf else None
        state[BETA] = feasible_start(problem, grams.fast, guess, rough)
        state[LOW], state[HIGH], state[ROUNDING] = problem.low, problem.high, grams.fast.rounding
        state[GROUP] = 0 if problem.second is None else problem.second
        state[GRADIENT], state[TRAVEL] = problem.target, np.abs(state[BETA])
        # The rows whose gradient is kept in float64.
        self.trusted = np.full(size, grams.fast is grams.exact)
        self.distrust = 1.0  # how much larger float32's errors have proved than was allowed
        self.first_violation = 0.0
        self.strictness = 1.0  # the share of tol to which the violation must fall, for the gap
        self.early: EarlyProduct | None = None

    def _rough(self, problem: DualProblem, rows: Array) -> Array:
        """Nearly the solution of a problem on a sample of the rows."""
        run = _DualRun(problem, self.grams.restrict(rows), self.settings, None)
        gram, state = run.grams.fast, run.state
        state[GRADIENT] = run._gradient(gram, np.arange(len(rows)))
        goal = _ROUGH_GOAL * scan(state, problem.epsilon).violation
        run.descent.run(gram, state, lambda _: goal)
        return np.asarray(state[BETA])

    def finish(self) -> DualSolution:
        settings, in_single = self.settings, self.grams.fast is not self.grams.exact
        gram = with_cache(self.grams.fast, settings.cache_bytes, settings.blocks)
        if self.state[BETA].any() and (rows := self._start_gradient(gram)) is not None:
            return self._unproved(rows)
        self.descent.solve_if_easy(gram, self.state, self._aim)
        # Where entries are dear enough to keep, SMO leaves the other threads little time.
        has_time = in_single and gram.team.size > 1 and not gram.rows_kept
        self.descent.run(gram, self.state, self._aim, self._start_proof if has_time else None)
        if in_single:
            # Steps in float32 are the cheapest way to close a gap, so they come first.
            if not self.descent.stopped() and self._tighten(np.zeros(self.size)):
                self.descent.run(gram, self.state, self._aim)
            self._spot_check()
        reason = self._prove()
        if settings.report is not None:
            settings.report(1.0)
        state, epsilon, errors = self.state, self.problem.epsilon, self._errors()
        cut_short = reason in ("max_iter", "time_limit")
        middles = best_levels(state, epsilon) if cut_short else safe_levels(state, epsilon, errors)
        violation, ceiling = worst_case(state, epsilon, errors)
        primal, dual = objectives(state, self.problem.target, epsilon, middles, errors)
        certificate = Certificate._of_one(primal, dual, violation, self.descent.steps, reason)
        if certificate.converged and dual <= 0 <= primal and self._is_constant():
            certificate = replace(certificate, gap=0.0)
        beta = self.state[BETA].copy()
        squared_norm = np.einsum("i,i", beta, self.problem.target - self.state[GRADIENT])
        return DualSolution(beta, middles, ceiling, certificate, float(squared_norm))

    def _start_gradient(self, gram: Gram) -> Array | None:
        """Compute the gradient. If time runs out first, returns the rows that have theirs."""
        limits, cost = self.descent.limits, self.size * np.count_nonzero(self.state[BETA])
        parts = 1 + int(cost * gram.entry_cost // _LONGEST_START) * math.isfinite(limits.deadline)
        for part in range(parts):
            rows, source = (
                np.arange(part, self.size, parts),
                gram if parts == 1 else self.grams.fast,
            )
            self.state[GRADIENT, rows] = self._gradient(source, rows)
            if part + 1 < parts and limits.reached(1) == "time_limit":
                return np.flatnonzero(np.arange(self.size) % parts <= part)
        return None

    def _unproved(self, rows: Array) -> DualSolution:
        """The starting point, with estimates from these rows and no bound on anything."""
        sample, beta = self.state.take(rows, axis=1), self.state[BETA].copy()
        terms = sample[BETA] * (self.problem.target[rows] - sample[GRADIENT])
        middles = best_levels(sample, self.problem.epsilon)
        certificate = Certificate._of_one(math.inf, -math.inf, math.inf, 0, "time_limit")
        return DualSolution(beta, middles, math.inf, certificate, float(terms.mean() * self.size))

    def _restore_sums(self) -> None:
        """Many steps let a group's sum drift, and a free variable takes that back."""
        state = self.state
        harmless = harmless_drift(state, self.grams.exact.rounding, self.settings.tol)
        for group, wanted in enumerate(self.problem.sums):
            if abs(extra := drift(state, group, float(wanted))) <= harmless:
                continue
            rows = np.flatnonzero((state[BETA] != 0) & (state[GROUP] == group))
            beta, low, high = (state[field, rows] for field in (BETA, LOW, HIGH))
            free = rows[np.minimum(np.minimum(beta - low, high - beta), np.abs(beta)) > abs(extra)]
            if len(free):
                row, everything = free[[np.abs(state[BETA, free]).argmin()]], np.arange(self.size)
                change = (state[BETA, row] - extra) - state[BETA, row]
                state[BETA, row] += change
                state[GRADIENT] -= self.grams.exact.times(everything, row, change)

    def _goal(self, found: Scan) -> float:
        return self.strictness * self.settings.tol * self.problem.unit(levels(found))

    def _is_constant(self) -> bool:
        """Whether w is zero to rounding. An objective that is also zero has no relative gap."""
        state, target, exact = self.state, self.problem.target, self.grams.exact.rounding
        errors = allowances(state, target, np.ones(self.size, bool), exact, exact, 1.0)
        squared_norm = np.einsum("i,i", state[BETA], target - state[GRADIENT])
        return bool(abs(squared_norm) <= np.einsum("i,i", np.abs(state[BETA]), errors))

    def _tightening(self, state: Array, errors: Array) -> float:
        if not self.settings.closes_gap:
            return 1.0
        target, epsilon = self.problem.target, self.problem.epsilon
        middles = safe_levels(state, epsilon, errors)
        primal, dual = objectives(state, target, epsilon, middles, errors)
        return 1.0 if dual <= 0 <= primal and self._is_constant() else tightening(primal, dual)

    def _tighten(self, errors: Array) -> bool:
        """Lower the goal if the gap is wide. Returns whether it is."""
        if (factor := self._tightening(self.state, errors)) == 1:
            return False
        if self.strictness == 1 and self._may_stretch(self.settings.tol):
            factor = max(factor, _ROOM_TO_STRETCH)
        self.strictness *= factor
        return True

    def _may_stretch(self, extra: float) -> bool:
        problem = self.problem
        is_classifier = not any(problem.sums) and not (problem.low < 0).all()
        return is_classifier and has_room(self.state, 1 + extra)

    def _stretch(self, violation: float, allowed: float) -> bool:
        """Close the gap by scaling the function up, if the violation then stays `allowed`."""
        if not self._may_stretch(violation):
            return False
        state = stretched(self.state, self.problem.target, violation)
        errors = self._errors(state)
        if worst_case(state, 0.0, errors)[0] > allowed or self._tightening(state, errors) < 1:
            return False
        self.state[:] = state
        return True

    def _lacks_margin(self, state: Array, found: Scan) -> bool:
        """Whether two classes' hulls meet, as far as float64 can tell.

        With no target, the objective is |w|**2 / 2. Once rounding covers that, and the margin
        between the groups is still in doubt, further steps would only wander.
        """
        problem = self.problem
        if len(problem.sums) == 1 or not problem.unit(levels(found)) <= found.violation:
            return False
        if problem.target.any() or not (self.grams.definite and self.trusted.all()):
            return False
        blur = np.einsum("i,i", self.grams.exact.rounding, np.abs(state[BETA])) ** 2
        return bool(-np.einsum("i,i", state[BETA], state[GRADIENT]) <= blur)

    def _aim(self, found: Scan) -> float:
        if self._lacks_margin(self.state, found):
            return math.inf
        goal = self._goal(found)
        if self.settings.report is not None and found.violation > goal > 0:
            self.first_violation = max(self.first_violation, found.violation)
            left = math.log(found.violation / goal) / math.log(self.first_violation / goal)
            self.settings.report(1 - left)
        if self.size <= _EXACT_FINISH and self.trusted[0]:
            return goal * FINISH_FACTOR
        return 0.98 * clear_of(found.noise, float(goal))

    def _gradient(self, source: Gram | EarlyProduct, rows: Array) -> Array:
        gradient: Array = self.problem.target[rows] - source.product(rows, self.state[BETA])
        return gradient

    def _start_proof(self) -> None:
        """If the proof will need the free rows in float64, let idle threads begin on them."""
        if self.early is None and self._errors().mean() > DECISIVE * self.settings.tol:
            self.early = EarlyProduct(self.grams.exact, self.state)
            self.descent.idle_tasks = self.early.tasks

    def _errors(self, state: Array | None = None) -> Array:
        fast, exact = self.grams.fast.rounding, self.grams.exact.rounding
        state = self.state if state is None else state
        return allowances(state, self.problem.target, self.trusted, fast, exact, self.distrust)

    def _trust(self, rows: Array, source: Gram | EarlyProduct) -> None:
        """Recompute these rows in float64, and learn from how wrong they were."""
        allowed, truth = self._errors()[rows], self._gradient(source, rows)
        excess = np.abs(truth - self.state[GRADIENT, rows]) / (allowed + 1e-300)
        self.distrust *= max(1.0, 1.5 * excess.max())
        self.state[GRADIENT, rows], self.trusted[rows] = truth, True

    def _spot_check(self) -> None:
        """Recompute a sample of the support, and with it the rows that the proof will need."""
        state, epsilon, errors = self.state, self.problem.epsilon, self._errors()
        found, rows, source = scan(state, epsilon), np.zeros(self.size, bool), None
        goal = self._goal(found)
        is_in_doubt = (
            found.violation < goal
            and goal / self.strictness < worst_case(state, epsilon, errors)[0]
        )
        if is_in_doubt and not self.descent.limits.reached(self.descent.steps):
            rows = doubtful(state, epsilon, errors, levels(found), DECISIVE * goal)
            source = self.early
        support = np.flatnonzero(state[BETA] != 0)
        rows[support[:: 1 + len(support) // SPOT_CHECKS]] = True
        if rows.any():
            self._trust(np.flatnonzero(rows), source or self.grams.exact)

    def _prove(self) -> Reason:
        state, epsilon, fresh = self.state, self.problem.epsilon, False
        for attempt in range(_ATTEMPTS):
            self._restore_sums()
            found, errors = scan(state, epsilon), self._errors()
            goal, violation = self._goal(found), worst_case(state, epsilon, errors)[0]
            if violation <= (allowed := goal / self.strictness):
                if self._tightening(state, errors) == 1 or self._stretch(violation, allowed):
                    return "optimal" if self.grams.definite else "stationary"
                if 0 < violation <= goal:
                    self.strictness *= violation / goal
                    self._tighten(errors)
                    goal = self._goal(found)
            if reason := self.descent.limits.reached(self.descent.steps):
                return reason
            if self._lacks_margin(state, found):
                return "precision"
            if not self.trusted.all():
                self._extend_trust(found, errors, goal, attempt)
            elif not fresh:  # the errors of many updates may be all that is in the way
                state[GRADIENT] = self._gradient(self.grams.exact, np.arange(self.size))
                state[TRAVEL], fresh = np.abs(state[BETA]), True
            elif found.violation <= max(found.noise, 0.25 * goal):
                return "precision"
            else:
                self._polish(0.2)
                fresh = False
        return "precision" if found.noise > 0.05 * goal else "stalled"

    def _extend_trust(self, found: Scan, errors: Array, goal: float, attempt: int) -> None:
        """First to the rows that could tip the verdict, and later to all that may have to move."""
        state, epsilon = self.state, self.problem.epsilon
        only_checks = attempt == 0 and found.violation < goal
        limit = DECISIVE * goal if only_checks else -goal / 2
        rows = doubtful(state, epsilon, errors, levels(found), limit) & ~self.trusted
        if attempt >= _ATTEMPTS // 2 or 2 * np.count_nonzero(rows | self.trusted) > self.size:
            rows = ~self.trusted
        if rows.any():
            self._trust(np.flatnonzero(rows), self.early or self.grams.exact)
        if not only_checks and (not rows.any() or scan(state, epsilon).violation > goal):
            self._polish(0.7)

    def _polish(self, share: float) -> None:
        """Go on in float64 among the trusted rows, to this share of the goal."""
        rows, rest = np.flatnonzero(self.trusted), np.flatnonzero(~self.trusted)
        part = self.state.take(rows, axis=1)
        part[ROUNDING], self.descent.stuck = self.grams.exact.rounding[rows], False
        gram = with_cache(self.grams.exact.restrict(rows), self.settings.cache_bytes)

        def aim(found: Scan) -> float:
            return math.inf if self._lacks_margin(part, found) else share * self._goal(found)

        self.descent.run(gram, part, aim)
        change = part[BETA] - self.state[BETA, rows]
        self.state[:, rows], moved = part, np.flatnonzero(change)
        if len(rest):
            self.state[GRADIENT, rest] -= self.grams.fast.times(rest, rows[moved], change[moved])
