"""A linear kernel's dual problem, solved for its weights by the linear engine.

A sum of zero is the engine's free intercept. Other sums say that s'b = S, where s is the sign of
each variable's group. With a multiplier r for that, which is a margin, the optimum is

    the least, over r, of P(r) - r S,

where P(r) is the optimum with r s added to the target, and without that condition. This function
is convex, and every b gives a line below it. So the next r is where the nearest lines on either
side meet, and their height there is the dual bound.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.native.memory import Array
from widemargin.native.threads import single_threaded_blas
from widemargin.solvers.dual.problem import DualProblem
from widemargin.solvers.dual.solver import Settings
from widemargin.solvers.dual.state import Levels
from widemargin.solvers.linear.newton import LinearSettings, minimise
from widemargin.solvers.linear.problem import LinearProblem, Penalty
from widemargin.solvers.losses.tube import Tube

_GAP, _MOST_STEPS = 1e-6, 200  # enough for a start, which the dual solver then makes exact
_GROWTH, _MOST_MARGINS = 16, 60
_TIE = 1e-5  # of S; a smaller slope is taken to be flat
_NEAR = 0.002  # of the margin; near the largest nu, a small gap does not pin it down
_LEAST_MARGIN = 1e-30  # of the first one tried; the margin is then taken to be zero


class PrimalSolution(NamedTuple):
    w: Array
    levels: Levels
    beta: Array
    primal: float
    dual: float
    steps: int


class _Line(NamedTuple):
    """The dual objective of `beta` at any margin r is `height + slope * r`."""

    margin: float  # at which it is optimal
    height: float
    slope: float
    beta: Array


def solve_in_the_primal(
    problem: DualProblem, design: StoredDesign, settings: Settings, guess: Array | None
) -> PrimalSolution:
    with single_threaded_blas():
        if any(problem.sums):
            return _with_best_margin(problem, design, settings)
        start = None
        if guess is not None and guess.any():
            start = design.transposed_times(guess[:, None])
            start[-1] += np.median((problem.target[:, None] - design.times(start))[guess != 0])
        return _with_free_sums(problem, design, settings, start)


def _with_free_sums(
    problem: DualProblem, design: StoredDesign, settings: Settings, start: Array | None
) -> PrimalSolution:
    """With no condition on the sums but the design's intercept."""
    # A classifier's targets are all of one size, and a regression's may be far from zero.
    is_shifted = design.intercept and np.ptp(np.abs(problem.target)) > 0
    middle = float(np.median(problem.target)) if is_shifted else 0.0
    caps = np.maximum(problem.high, -problem.low)
    sides = problem.target - middle, problem.low, problem.high, caps
    target, low, high, caps = (np.array(side[:, None]) for side in sides)
    loss = Tube(target, low, high, caps, None, problem.epsilon)
    limits = replace(settings.limits, max_iter=min(settings.limits.max_iter, _MOST_STEPS))
    if start is not None:
        start[-1] -= middle
    rough = LinearSettings(_GAP, limits, settings.report)
    W, beta, proof = minimise(LinearProblem(design, loss, Penalty(1.0)), rough, start)
    beta = loss.clipped(beta) * (proof.dual > 0)  # a bound of zero is that of no beta
    beta = loss.balanced(beta) if design.intercept else beta
    levels = float(W[-1, 0]) + middle, 0.0
    return PrimalSolution(
        W[:-1, 0].copy(), levels, beta[:, 0], proof.primal, proof.dual, proof.iterations
    )


def _with_best_margin(
    problem: DualProblem, design: StoredDesign, settings: Settings
) -> PrimalSolution:
    target, wanted = problem.target, sum(map(abs, problem.sums))
    if problem.second is None:
        signs, design, flat = np.ones(len(target)), design.without_intercept(), (target.max(), 0.0)
        least = -flat[0]
    else:
        signs = np.where(problem.second, -1.0, 1.0)
        flat = target[signs > 0].max(), target[signs < 0].min()
        least = (flat[1] - flat[0]) / 2
    # Up to the least margin, w is zero and no row has any loss.
    below, above = _Line(least, 0.0, -wanted, np.zeros(len(target))), None
    span, tried = abs(least) or 1.0, dict[float, PrimalSolution]()
    margin, dual, beta, steps, start = least + span, -math.inf, below.beta, 0, None
    for _ in range(_MOST_MARGINS):
        moved = replace(problem, target=target + margin * signs)
        found = _with_free_sums(moved, design, replace(settings.after(steps), report=None), start)
        steps, level = steps + found.steps, found.levels[0]
        start = np.append(found.w, level)[:, None]
        levels = level - margin, (level + margin) * (problem.second is not None)
        tried[margin] = found._replace(levels=levels, primal=found.primal - margin * wanted)
        # At the largest nu, the slope rises to zero and no further. The first such margin is meant.
        best = min(tried, key=lambda r: tried[r].primal + _TIE * wanted * r)
        total = float(signs @ found.beta)
        line = _Line(margin, found.dual - margin * total, total - wanted, found.beta)
        below, above = (line, above) if line.slope < -1e-12 * wanted else (below, line)
        if above is None:
            margin, beta = least + _GROWTH * (margin - least), below.beta
        else:
            share = below.slope / (below.slope - above.slope)
            beta = below.beta + share * (above.beta - below.beta)
            dual = below.height + share * (above.height - below.height)
            margin = (below.height - above.height) / (above.slope - below.slope)
            is_new = max(below.margin, least + _LEAST_MARGIN * span) < margin < above.margin
            is_near = abs(best - margin) <= _NEAR * (margin - least)
            if not is_new or (is_near and tried[best].primal - dual <= _GAP * abs(dual)):
                break
        if settings.limits.reached(steps):  # even a poor w is then a better model than none
            return tried[best]._replace(beta=beta, dual=dual, steps=steps)
    if -least * wanted <= tried[best].primal:
        return PrimalSolution(np.zeros_like(found.w), flat, beta, -least * wanted, dual, steps)
    return tried[best]._replace(beta=beta, dual=dual, steps=steps)
