"""The nearest points of two convex hulls, by Wolfe's finite active-set method (1976).

It works on the points' coordinates and not on their inner products, so it resolves a gap as
small as 1e-14 of their size, where the kernel engine stops near 1e-7.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg

from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.native.memory import Array

_TOUCHING = 3e-14  # of the points' size


class Nearest(NamedTuple):
    """The mixtures of `rows` with `shares`, which add up to 1 in each class, are the points."""

    rows: Array  # at most the dimension plus two
    shares: Array
    direction: Array  # from the negative class's point to the positive's; zero if they meet
    steps: int


class _Corral:
    """Affinely independent points, with a QR factor of their columns [sign * point; class]."""

    def __init__(self, design: StoredDesign, signs: Array, size: float) -> None:
        self._design, self._signs, self._size = design, signs, size
        self.rows, self.shares = np.array([signs.argmax(), signs.argmin()]), np.ones(2)
        self._Q, self._R = np.linalg.qr(
            np.column_stack([*map(self._column, self.rows)]), "complete"
        )

    def _column(self, row: int) -> Array:
        [(_, block)], sign = self._design.blocks(slice(row, row + 1)), self._signs[row]
        return np.append(sign * block[0, :-1], [self._size * (sign > 0), self._size * (sign < 0)])

    def add(self, row: int) -> bool:
        """Move to the nearest points of the corral with this row. Says if the row stays."""
        count = len(self.rows)
        self._Q, self._R = scipy.linalg.qr_insert(self._Q, self._R, self._column(row), count, "col")
        self.rows, self.shares = np.append(self.rows, row), np.append(self.shares, 0.0)
        if abs(self._R[count, count]) <= 1e-16 * self._size:
            self._drop(count)
        while True:
            count = len(self.rows)
            image = np.linalg.lstsq(self._Q[-2:, :count], np.full(2, self._size))[0]
            goal = scipy.linalg.solve_triangular(self._R[:count], image)
            if goal.min() > 0:
                self.shares = goal
                return bool(row in self.rows)
            falling = np.flatnonzero(goal <= 0)
            reaches = self.shares[falling] / (self.shares[falling] - goal[falling] + 1e-300)
            self.shares = self.shares + reaches.min() * (goal - self.shares)
            self._drop(int(falling[reaches.argmin()]))

    def _drop(self, place: int) -> None:
        self._Q, self._R = scipy.linalg.qr_delete(self._Q, self._R, place, 1, "col")
        self.rows, self.shares = np.delete(self.rows, place), np.delete(self.shares, place)

    def direction(self) -> Array:
        """The difference of the two mixtures, on which all of a class's members score alike."""
        count = len(self.rows)
        difference = self._Q[:-2, :count] @ (self._R[:count] @ self.shares)
        # That sum cancels. Projecting it makes it orthogonal to the faces at its own scale.
        outside = self._Q[:, count:]
        scores = np.linalg.lstsq(self._Q[-2:, :count].T, -self._Q[:-2, :count].T @ difference)[0]
        return np.asarray(outside[:-2] @ (outside.T @ np.append(difference, scores)))


def nearest_points(design: StoredDesign, signs: Array, stop: Callable[[int], bool]) -> Nearest:
    """For the design's rows, in two classes. `stop` hears the number of steps taken."""
    squares = design.transposed_times(np.ones((design.height, 1)), squared=True)[:-1]
    size = float(np.sqrt(squares.sum() / design.height)) or 1.0
    corral, steps = _Corral(design, signs, size), 0
    while True:
        direction = corral.direction()
        if np.linalg.norm(direction) <= _TOUCHING * size:
            return Nearest(corral.rows, corral.shares, 0 * direction, steps)
        margins = signs * design.times(np.append(direction, 0)[:, None])[:, 0]
        own, positive = margins[corral.rows], signs[corral.rows] > 0
        shortfalls = np.where(signs > 0, own[positive].min(), own[~positive].min()) - margins
        worst, steps = int(shortfalls.argmax()), steps + 1
        done = shortfalls[worst] <= 1e-12 * direction @ direction or stop(steps)
        if done or not corral.add(worst):
            return Nearest(corral.rows, corral.shares, direction, steps)
