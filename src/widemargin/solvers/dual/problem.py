"""The one dual problem, and a feasible point from which to start on it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from widemargin.backends.gram import Gram
from widemargin.native.memory import Array
from widemargin.solvers.dual.state import Levels

_SAMPLE = 128  # rows that estimate the gradient at the middle of the box
_THINNING, _FEWEST_SOLVED = 10, 1000  # one row in so many is solved first, if that makes so many


@dataclass(frozen=True)
class DualProblem:
    """minimise b'Kb / 2 - target'b + epsilon |b|_1, with low <= b <= high and fixed group sums.

    There is one group, or two if `second` marks the members of another. The variables of a
    group whose sum is not zero all have that sum's sign.
    """

    target: Array
    low: Array
    high: Array
    sums: tuple[float, ...] = (0.0,)
    second: Array | None = None
    epsilon: float = 0.0
    # The tolerance is relative to this, so that a model of small values is as exact as any.
    unit: Callable[[Levels], float] = lambda _: 1.0

    def members(self, group: int) -> Array:
        if self.second is None:
            return np.arange(len(self.target))
        return np.flatnonzero(self.second == group)

    def on(self, rows: Array, factors: Array) -> "DualProblem":
        """For some rows, each of which stands for so many."""
        low, high = self.low[rows] * factors, self.high[rows] * factors
        second = None if self.second is None else self.second[rows]
        return replace(self, target=self.target[rows], low=low, high=high, second=second)


Solve = Callable[[DualProblem, Array], Array]  # roughly, a problem on these of the rows


def feasible_start(
    problem: DualProblem, gram: Gram, guess: Array | None, solve: Solve | None
) -> Array:
    """A point that meets the constraints: near `guess`, or else a cheap estimate."""
    if not any(problem.sums):
        return np.zeros(len(problem.target)) if guess is None else _balanced(problem, guess)
    beta = np.zeros(len(problem.target))
    gradient = _likely_gradient(problem, gram, solve if guess is None else None)
    for group, total in enumerate(problem.sums):
        members, sign = problem.members(group), np.sign(total)
        caps, sizes = (problem.high - problem.low)[members], np.zeros(len(members))
        if guess is not None and (given := np.maximum(sign * guess[members], 0)).any():
            sizes = _capped(given * (abs(total) / given.sum()), caps)
        order = np.argsort(-sign * gradient[members])
        order = order[np.argsort(sizes[order] == 0, kind="stable")]
        beta[members[order]] = sign * _topped_up(sizes[order], caps[order], abs(total))
    return beta


def _capped(sizes: Array, caps: Array) -> Array:
    """A size that only rounding keeps from its cap must not pass for a free variable."""
    return np.where(sizes >= caps * (1 - 1e-13), caps, sizes)


def _balanced(problem: DualProblem, guess: Array) -> Array:
    """The guess within its bounds, with its heavier side shrunk to match the other."""
    beta: Array = _capped(guess, problem.high) * (guess > 0) - _capped(-guess, -problem.low) * (
        guess < 0
    )
    rising, falling = beta[beta > 0].sum(), -beta[beta < 0].sum()
    if abs(rising - falling) > 1e-12 * rising:
        beta[beta > 0 if rising > falling else beta < 0] *= min(rising, falling) / max(
            rising, falling
        )
    return beta


def _likely_gradient(problem: DualProblem, gram: Gram, solve: Solve | None) -> Array:
    """That of a sample's solution or, on few rows, of sums that are spread evenly over a sample."""
    everything = np.arange(len(problem.target))
    solves = solve is not None and len(everything) >= _FEWEST_SOLVED * _THINNING
    samples, factors = [], []
    for group in range(len(problem.sums)):
        members = problem.members(group)
        stride = 1 + len(members) // _SAMPLE
        samples.append(members[:: min(stride, _THINNING) if solves else stride])
        all_caps, own_caps = ((problem.high - problem.low)[each] for each in (members, samples[-1]))
        factors.append(np.full(len(own_caps), all_caps.sum() / own_caps.sum()))
    rows = np.concatenate(samples)
    small = problem.on(rows, np.concatenate(factors))
    beta = solve(small, rows) if solve and solves else _even(small)
    return problem.target - gram.times(everything, rows[beta != 0], beta[beta != 0])


def _even(problem: DualProblem) -> Array:
    beta = problem.high - problem.low
    for group, total in enumerate(problem.sums):
        members = problem.members(group)
        beta[members] *= total / beta[members].sum()
    return np.asarray(beta)


def _topped_up(sizes: Array, caps: Array, total: float) -> Array:
    """Raise the sizes to their caps, in order, until they add up to `total`."""
    room, rounding = caps - sizes, 1e-12 * total
    wanted = total - sizes.sum() - (np.cumsum(room) - room)
    added = np.where(wanted > rounding, wanted, 0)
    return np.where(added >= room - np.minimum(rounding, room / 2), caps, sizes + added)
