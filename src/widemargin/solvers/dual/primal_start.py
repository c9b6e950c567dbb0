"""Solves a linear kernel's dual problem with the linear engine, where that is faster."""

from dataclasses import replace

import numpy as np

from widemargin.backends.cpu.cache import comes_on_demand
from widemargin.backends.cpu.factored import FactoredGram
from widemargin.backends.design import Design
from widemargin.backends.precision import Grams
from widemargin.native.memory import Array
from widemargin.solvers.certificate import Certificate, Reason
from widemargin.solvers.dual.in_the_primal import PrimalSolution, solve_in_the_primal
from widemargin.solvers.dual.problem import DualProblem
from widemargin.solvers.dual.solver import DualSolution, Settings, solve

_ONE_BLOCK, _FEWEST_ROWS, _STEPS_PER_ROW = 512, 2500, 30
_GLANCE = 150  # steps; enough for classes that are well apart
_GLANCE_PER_COLUMN = 100  # more steps, with rows on demand; about half of Newton's time
_MARGIN_STEPS = 100_000  # as long as the linear engine's dozen solves take on any small problem
_CANCELLED = 1e-3  # of the terms' size; in a column that K drowns, they hardly cancel at all


def solve_by_fastest(
    problem: DualProblem, grams: Grams, settings: Settings, guess: Array | None
) -> DualSolution:
    """The same as `solve`, but a linear kernel may go to the linear engine.

    The dual solver's cost grows with rows times support vectors, and the linear engine's with
    rows times columns.
    """
    solution = _by_cost(problem, grams, settings, guess)
    proof = solution.certificate
    if proof.reason not in ("precision", "stalled") or (design := grams.design()) is None:
        return solution
    if len(problem.sums) == 2 and not problem.target.any() and _cancels(design, solution.beta):
        return solution  # there is truly no margin
    # In K, a huge column drowns the others, but the model is still found and bounded in terms of w.
    found = solve_in_the_primal(problem, design, settings.after(proof.iterations), None)
    steps = proof.iterations + found.steps
    is_found = found.primal - found.dual <= settings.tol * abs(found.primal)
    limit = replace(settings.limits, patience=np.inf).reached(steps)
    if not found.primal < proof.primal:
        return solution._replace(certificate=replace(proof, reason=limit or proof.reason))
    unmoved = replace(settings, limits=replace(settings.limits, max_iter=0), report=None)
    dual = solve(problem, grams._replace(fast=grams.exact), unmoved, found.beta)
    return _with_weights(found, dual, steps, limit or ("precision" if is_found else proof.reason))


def _by_cost(
    problem: DualProblem, grams: Grams, settings: Settings, guess: Array | None
) -> DualSolution:
    size = len(problem.target)
    is_tall = size > _ONE_BLOCK and size >= min(10 * (grams.columns + 1), 5000)
    if grams.factor is None or not is_tall or not np.isfinite(problem.high).all():
        return solve(problem, grams, settings, guess)
    # The dual solver is quicker on few rows, unless the columns are raw, or if few are support.
    # To find a margin as well takes the linear engine a dozen solves.
    steps, has_margin = 0, any(problem.sums)
    patience = size * _STEPS_PER_ROW + has_margin * (_MARGIN_STEPS + size * grams.columns)
    if size <= _FEWEST_ROWS or has_margin:
        solution = solve(problem, grams, _hurried(settings, patience), guess)
        if solution.certificate.reason != "stalled":
            return solution
        steps = solution.certificate.iterations
    elif guess is None:
        # A failed glance leaves no trace. Its steps would use up a max_iter that is ample for
        # Newton's method. For the same reason it stays short against the clock.
        is_long = comes_on_demand(grams.fast, size, settings.cache_bytes)
        is_long &= settings.limits.deadline == np.inf
        glance = _GLANCE + is_long * _GLANCE_PER_COLUMN * grams.columns
        solution = solve(problem, grams, replace(_hurried(settings, glance), report=None))
        if solution.certificate.converged:
            if settings.report is not None:
                settings.report(1.0)
            return solution
    design = grams.design()
    assert design is not None
    found = None
    if steps < settings.limits.max_iter:
        found = solve_in_the_primal(problem, design, settings.after(steps), guess)
        guess, steps = found.beta, steps + found.steps
    # A factored matrix rounds more, and saves little once the dual solver has run for long.
    gram = grams.exact if has_margin else FactoredGram(grams.exact, design)
    rest = _hurried(settings.after(steps), patience) if has_margin else settings.after(steps)
    solution = solve(problem, Grams(gram, gram, definite=True), rest, guess)
    proof = solution.certificate
    steps += proof.iterations
    # Short of the optimum, the function that beta gives can be far worse than the engine's own.
    if found and proof.reason == "time_limit" and found.primal < proof.primal:
        return _with_weights(found, solution, steps, proof.reason)
    return solution._replace(certificate=replace(proof, iterations=steps))


def _with_weights(
    found: PrimalSolution, dual: DualSolution, steps: int, reason: Reason
) -> DualSolution:
    """The linear engine's model, which the `dual` solution's coefficients do not reproduce."""
    lower = min(max(found.dual, dual.certificate.dual), found.primal)
    proof = Certificate._of_one(found.primal, lower, dual.certificate.violation, steps, reason)
    squared_norm = float(found.w @ found.w)
    return DualSolution(dual.beta, found.levels, dual.ceiling, proof, squared_norm, found.w)


def _cancels(design: Design, beta: Array) -> bool:
    """Whether X'beta is zero in every column, beside the size of that column's terms."""
    sizes = np.sqrt(design.transposed_times(np.square(beta)[:, None], squared=True))
    return bool((np.abs(design.transposed_times(beta[:, None])) <= _CANCELLED * sizes)[:-1].all())


def _hurried(settings: Settings, steps: int) -> Settings:
    patience = min(settings.limits.patience, steps)
    return replace(settings, limits=replace(settings.limits, patience=patience))
