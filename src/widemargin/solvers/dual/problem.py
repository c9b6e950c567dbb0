"""The one dual problem, and a feasible point from which to start on it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from widemargin.backends.gram import Gram
from widemargin.native.memory import Array
from widemargin.solvers.dual.state import Levels

_SAMPLE = 128  # rows that estimate the gradient at the middle of the box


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


def feasible_start(problem: DualProblem, gram: Gram, guess: Array | None) -> Array:
    """A point that meets the constraints: near `guess`, or else a cheap estimate."""
    if not any(problem.sums):
        return np.zeros(len(problem.target)) if guess is None else _balanced(problem, guess)
    beta, gradient = np.zeros(len(problem.target)), _central_gradient(problem, gram)
    for group, total in enumerate(problem.sums):
        members, sign = problem.members(group), np.sign(total)
        caps, sizes = (problem.high - problem.low)[members], np.zeros(len(members))
        if guess is not None and (given := np.maximum(sign * guess[members], 0)).any():
            sizes = _capped(given * (abs(total) / given.sum()), caps)
        order = np.lexsort((-sign * gradient[members], sizes == 0))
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


def _central_gradient(problem: DualProblem, gram: Gram) -> Array:
    """Roughly the gradient when each group's sum is spread evenly over its members."""
    samples, weights = [], []
    for group, total in enumerate(problem.sums):
        members = problem.members(group)
        samples.append(members[:: 1 + len(members) // _SAMPLE])
        caps = (problem.high - problem.low)[samples[-1]]
        weights.append(caps * (total / caps.sum()))
    everything = np.arange(len(problem.target))
    return problem.target - gram.times(everything, np.concatenate(samples), np.concatenate(weights))


def _topped_up(sizes: Array, caps: Array, total: float) -> Array:
    """Raise the sizes to their caps, in order, until they add up to `total`."""
    room, rounding = caps - sizes, 1e-12 * total
    wanted = total - sizes.sum() - (np.cumsum(room) - room)
    added = np.where(wanted > rounding, wanted, 0)
    return np.where(added >= room - np.minimum(rounding, room / 2), caps, sizes + added)
