"""Solves a linear kernel's dual problem with the linear engine, where that is faster."""

from dataclasses import replace

import numpy as np

from widemargin.compute.memory import Array
from widemargin.compute.threads import single_threaded_blas
from widemargin.kernels.factored import FactoredGram
from widemargin.kernels.precision import Grams
from widemargin.solvers.dual import Settings, Solution, solve
from widemargin.solvers.linear.losses import Tube
from widemargin.solvers.linear.newton import LinearSettings, minimise
from widemargin.solvers.linear.problem import LinearProblem, Penalty
from widemargin.solvers.problem import DualProblem

_FEWEST_ROWS = 2500
_GAP, _MOST_STEPS = 1e-6, 200  # for the start, which the dual solver then makes exact


def solve_by_fastest(
    problem: DualProblem, grams: Grams, settings: Settings, guess: Array | None
) -> Solution:
    """For a problem with one group, whose sum is zero.

    The dual solver's cost grows with rows times support vectors, and the linear engine's with
    rows times columns.
    """
    size = len(problem.target)
    design = grams.design() if size > _FEWEST_ROWS and np.isfinite(problem.high).all() else None
    if design is None or size < min(10 * design.width, 5000):
        return solve(problem, grams, settings, guess)
    steps, limits = 0, settings.limits
    if guess is None and limits.max_iter > 0:
        target = problem.target - np.median(problem.target) * (problem.low < 0).all()
        sides = target, problem.low, problem.high, np.maximum(problem.high, -problem.low)
        target, low, high, caps = (np.array(side[:, None]) for side in sides)
        primal = LinearProblem(
            design, Tube(target, low, high, caps, None, problem.epsilon), Penalty(1.0)
        )
        first = replace(limits, max_iter=min(limits.max_iter, _MOST_STEPS))
        with single_threaded_blas():
            found = minimise(primal, LinearSettings(_GAP, first, settings.report))
        guess, steps = found.beta[:, 0], found.certificate.iterations
    gram, rest = (
        FactoredGram(grams.exact, design),
        replace(limits, max_iter=limits.max_iter - steps),
    )
    solution = solve(
        problem, Grams(gram, gram, definite=True), replace(settings, limits=rest), guess
    )
    proof = solution.certificate
    return solution._replace(certificate=replace(proof, iterations=proof.iterations + steps))
