"""Newton's step on the non-zero coefficients, by a Cholesky factor that follows them.

While no sign changes the objective is quadratic, so one solve gives its minimum. A column joins
or leaves the factor for the price of a solve, and so one factor serves a whole path.
"""

import math
from collections.abc import Callable

import numpy as np

from widemargin.native.jit import compiled, helper
from widemargin.native.memory import Array
from widemargin.native.vectors import add_multiple, dot
from widemargin.solvers.least_squares.columns import Columns, correlations, cross_products
from widemargin.solvers.linear.problem import Penalty

_LARGEST = 4000  # columns, whose factor takes 128 MB
_BLOCK = 16  # columns that join together
# Of each diagonal entry. Among dependent columns it turns the step into a long one that leaves
# the fit as it is and lowers the penalty, until one of their coefficients is zero.
_RIDGE = 1e-12


@compiled
def _factorise(L: Array, first: int, last: int, l2: float) -> None:
    """Turn these rows of the Gram matrix into rows of its factor."""
    for b in range(last):
        old = L[b]
        if b >= first:
            ridge = _RIDGE * abs(old[b]) + 1e-300
            old[b] = math.sqrt(max(old[b] - dot(old, old, b), 0.0) + l2 + ridge)
        for a in range(max(b + 1, first), last):
            L[a, b] = (L[a, b] - dot(old, L[a], b)) / old[b]


@compiled
def _remove(L: Array, order: Array, size: int, place: int) -> None:
    """The rows below move up, and rotations make them a triangle again."""
    cosines, sines = np.empty(size), np.empty(size)
    for a in range(place, size - 1):
        order[a], old, new = order[a + 1], L[a + 1], L[a]
        for step in range(place):
            new[np.uint64(step)] = old[np.uint64(step)]
        carried = old[place]
        for step in range(place, a):
            b = np.uint64(step)
            following = old[np.uint64(step + 1)]
            new[b] = cosines[b] * carried + sines[b] * following
            carried = cosines[b] * following - sines[b] * carried
        new[a] = math.hypot(carried, old[a + 1])
        cosines[a], sines[a] = carried / new[a], old[a + 1] / new[a]


@helper
def _solve(L: Array, size: int, x: Array) -> None:
    """x = (L L')^-1 x."""
    for a in range(size):
        x[a] = (x[a] - dot(L[a], x, a)) / L[a, a]
    for a in range(size - 1, -1, -1):
        x[a] /= L[a, a]
        add_multiple(L[a], -x[a], a, x)


@compiled
def _step(L: Array, order: Array, size: int, downhill: Array, w: Array) -> int:
    """Go to the minimum, or until a coefficient is zero. Returns its place, or else -1.

    That coefficient's entry then leaves `downhill`, which is minus the gradient.
    """
    move, length, place = downhill[:size].copy(), 1.0, -1
    _solve(L, size, move)
    for a in range(size):
        value = w[order[a]]
        if value * (value + length * move[a]) < 0:
            length, place = -value / move[a], a
    for a in range(size):
        value = w[order[a]]
        moved = value + length * move[a]
        # One that reaches zero in the same step keeps its sign, and leaves in the next.
        w[order[a]] = moved if moved * value > 0 else 1e-16 * value
    if place >= 0:
        w[order[place]] = 0
        for a in range(size - 1):
            downhill[a] = (1 - length) * downhill[a + (a >= place)]
    return place


class SupportFactor:
    """L L' = B'B + l2 I, for the columns of B in `_order`."""

    def __init__(self, columns: Columns, gram: Array | None) -> None:
        """`gram` is B'B, if that is known."""
        self._columns, self._gram, self._size, self._l2 = columns, gram, 0, 0.0
        self._L, self._order = np.empty((0, 0)), np.empty(_LARGEST, np.int64)
        self._is_member = np.zeros(len(columns.squares), bool)

    def _changes(self, support: Array, w: Array, l2: float) -> tuple[Array | None, Array]:
        """The places that must leave, or None to start afresh; and the columns that must join."""
        leaving = (w[self._order[: self._size]] == 0).nonzero()[0]
        if l2 != self._l2 or len(leaving) > 4 + self._size // 16:
            return None, support
        return leaving, support[~self._is_member[support]]

    def cost(self, support: Array, w: Array, l2: float) -> float:
        """Rough nanoseconds for `descend`."""
        size = len(support)
        if size > _LARGEST:
            return math.inf
        leaving, joining = self._changes(support, w, l2)
        kept, dependent = size - len(joining), max(size - len(self._columns.unit), 0) * (l2 == 0)
        solves = 1 + dependent + (0 if leaving is None else len(leaving))
        gram = self._columns.product_cost(support) * (size**2 - kept**2) / (2 * size + 1)
        return gram * (self._gram is None) + 0.02 * (size**3 - kept**3) + 0.2 * solves * size**2

    def _follow(self, support: Array, w: Array, l2: float, stop: Callable[[], bool]) -> bool:
        """Make it the factor of these columns. Says whether there was time."""
        leaving, joining = self._changes(support, w, l2)
        if leaving is None:
            self._size, self._l2, self._is_member[:] = 0, l2, False
        for place in () if leaving is None else leaving[::-1].tolist():
            self._drop(place)
        if len(support) > len(self._L):
            size, room = self._size, min(len(support) * 3 // 2 + 64, _LARGEST)
            old, self._L = self._L, np.empty((room, room))
            self._L[:size, :size] = old[:size, :size]
        if len(joining) > 1:  # the small ones are the likeliest to leave, which is cheap at the end
            joining = joining[np.argsort(-(w[joining] ** 2) * self._columns.squares[joining])]
        for start in range(0, len(joining), _BLOCK):
            if start and stop():
                return False
            block, first = joining[start : start + _BLOCK], self._size
            self._size += len(block)
            self._order[first : self._size], self._is_member[block] = block, True
            if self._gram is None:
                cross_products(self._columns, self._order, first, self._size, self._L)
            else:
                products = self._gram[block].take(self._order[: self._size], axis=1)
                self._L[first : self._size, : self._size] = products
            _factorise(self._L, first, self._size, l2)
        return True

    def _drop(self, place: int) -> None:
        self._is_member[self._order[place]] = False
        _remove(self._L, self._order, self._size, place)
        self._size -= 1

    def descend(
        self, support: Array, penalty: Penalty, w: Array, residual: Array, stop: Callable[[], bool]
    ) -> None:
        """Move w to the minimum among those with its signs, or with zeros in their place."""
        if not self._follow(support, w, penalty.l2, stop):
            return
        members, downhill = self._order[: self._size], np.empty(self._size)
        correlations(self._columns, members, residual, downhill)
        values = w[members]
        downhill -= penalty.l2 * values + np.copysign(penalty.l1, values)
        while (place := _step(self._L, self._order, self._size, downhill, w)) >= 0:
            self._drop(place)
            if stop():
                return
