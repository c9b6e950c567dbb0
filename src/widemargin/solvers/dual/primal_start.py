"""Solves a linear kernel's dual problem with the linear engine, where that is faster."""

from dataclasses import replace

import numpy as np

from widemargin.backends.cpu.cache import comes_on_demand
from widemargin.backends.cpu.factored import FactoredGram
from widemargin.backends.design import Design
from widemargin.backends.precision import Grams
from widemargin.native.memory import Array
from widemargin.native.threads import single_threaded_blas
from widemargin.solvers.certificate import Certificate, Reason
from widemargin.solvers.dual.problem import DualProblem
from widemargin.solvers.dual.solver import DualSolution, Settings, solve
from widemargin.solvers.linear.newton import LinearSettings, LinearSolution, minimise
from widemargin.solvers.linear.problem import LinearProblem, Penalty
from widemargin.solvers.losses.tube import Tube

_ONE_BLOCK, _FEWEST_ROWS, _STEPS_PER_ROW = 512, 2500, 30
_GLANCE = 150  # steps; enough for classes that are well apart
_GLANCE_PER_COLUMN = 100  # more steps, with rows on demand; about half of Newton's time
_GAP, _MOST_STEPS = 1e-6, 200  # for the start, which the dual solver then makes exact


def solve_by_fastest(
    problem: DualProblem, grams: Grams, settings: Settings, guess: Array | None
) -> DualSolution:
    """For a problem with one group, whose sum is zero.

    The dual solver's cost grows with rows times support vectors, and the linear engine's with
    rows times columns.
    """
    solution = _by_cost(problem, grams, settings, guess)
    proof = solution.certificate
    if proof.reason not in ("precision", "stalled") or (design := grams.design()) is None:
        return solution
    # In K, a huge column drowns the others, but the model is still found and bounded in terms of w.
    found = _in_the_primal(problem, design, _after(settings, proof.iterations), None)
    if not found.certificate.primal < proof.primal:
        return solution
    unmoved = replace(settings, limits=replace(settings.limits, max_iter=0), report=None)
    dual = solve(problem, grams._replace(fast=grams.exact), unmoved, found.beta[:, 0])
    steps = proof.iterations + found.certificate.iterations
    return _with_weights(problem, found, dual, steps, proof.reason)


def _by_cost(
    problem: DualProblem, grams: Grams, settings: Settings, guess: Array | None
) -> DualSolution:
    size = len(problem.target)
    is_tall = size > _ONE_BLOCK and size >= min(10 * (grams.columns + 1), 5000)
    if grams.factor is None or not is_tall or not np.isfinite(problem.high).all():
        return solve(problem, grams, settings, guess)
    # The dual solver is quicker on few rows, unless the columns are raw, or if few are support.
    steps = 0
    if size <= _FEWEST_ROWS:
        solution = solve(problem, grams, _hurried(settings, _STEPS_PER_ROW * size), guess)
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
        found = _in_the_primal(problem, design, _after(settings, steps), guess)
        guess, steps = found.beta[:, 0], steps + found.certificate.iterations
    gram = FactoredGram(grams.exact, design)
    solution = solve(problem, Grams(gram, gram, definite=True), _after(settings, steps), guess)
    proof = solution.certificate
    steps += proof.iterations
    # Short of the optimum, the function that beta gives can be far worse than the engine's own.
    if found and proof.reason == "time_limit" and found.certificate.primal < proof.primal:
        return _with_weights(problem, found, solution, steps, proof.reason)
    return solution._replace(certificate=replace(proof, iterations=steps))


def _with_weights(
    problem: DualProblem, found: LinearSolution, dual: DualSolution, steps: int, reason: Reason
) -> DualSolution:
    """The linear engine's model, which the `dual` solution's coefficients do not reproduce."""
    bounds, w = found.certificate, found.W[:-1, 0].copy()
    level = float(found.W[-1, 0]) + _middle(problem)
    violation = dual.certificate.violation
    proof = Certificate._of_one(bounds.primal, bounds.dual, violation, steps, reason)
    return DualSolution(dual.beta, (level, 0.0), dual.ceiling, proof, float(w @ w), w)


def _middle(problem: DualProblem) -> float:
    """Of a regression's targets, which the linear engine sees without it."""
    return float(np.median(problem.target)) if (problem.low < 0).all() else 0.0


def _hurried(settings: Settings, steps: int) -> Settings:
    patience = min(settings.limits.patience, steps)
    return replace(settings, limits=replace(settings.limits, patience=patience))


def _after(settings: Settings, steps: int) -> Settings:
    left = max(settings.limits.max_iter - steps, 0)
    return replace(settings, limits=replace(settings.limits, max_iter=left))


def _in_the_primal(
    problem: DualProblem, design: Design, settings: Settings, guess: Array | None
) -> LinearSolution:
    target = problem.target - _middle(problem)
    sides = target, problem.low, problem.high, np.maximum(problem.high, -problem.low)
    target, low, high, caps = (np.array(side[:, None]) for side in sides)
    loss, start = Tube(target, low, high, caps, None, problem.epsilon), None
    limits = replace(settings.limits, max_iter=min(settings.limits.max_iter, _MOST_STEPS))
    with single_threaded_blas():
        if guess is not None and guess.any():
            start = design.transposed_times(guess[:, None])
            start[-1] += np.median((target - design.times(start))[guess != 0])
        rough = LinearSettings(_GAP, limits, settings.report)
        return minimise(LinearProblem(design, loss, Penalty(1.0)), rough, start)
