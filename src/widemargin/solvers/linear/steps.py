"""Newton's step: the minimum of the loss's quadratic model plus the penalty."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from widemargin.native.jit import compiled
from widemargin.native.memory import Array
from widemargin.solvers.linear.hessian import Hessian, conjugate_gradients, inverse_of
from widemargin.solvers.linear.problem import LinearProblem, Penalty
from widemargin.solvers.losses.base import Curvature, Loss

TYPICAL_PRODUCTS = 15  # that conjugate gradients need on a well-conditioned problem
_MOMENTUM_PRODUCTS = 200  # that proximal gradient typically needs
_MOST_PRODUCTS = 2000
_FEWEST_COLUMNS = 50  # that join the working set of a sparse penalty
_ROUNDS = 30
_WORTH_REUSE = 2  # products that a new matrix must cost, for the last one to be tried first
_REUSED_ACCURACY = 0.02
_MOST_GROWTH = 1e8  # beyond this, the penalty has rounded away the last matrix's diagonal
_STALE = 2.0  # the change of scale at which the last matrix is factored again


class Direction(NamedTuple):
    step: Array
    gradient: Array  # of the loss and the L2 penalty
    curvature: Curvature


class PathMemory:
    """What the fits along a path of C pass on to each other."""

    move: Array | None = None  # in W, of the last fit, if it took several steps
    _matrix: Array | None = None

    def keep(self, hessian: Hessian, inverse: Callable[[Array], Array]) -> None:
        self._matrix, self._inverse = hessian.matrix, inverse
        self._size = self._inverted_size = hessian.size

    def preconditioner(self, hessian: Hessian) -> Callable[[Array], Array] | None:
        """The last matrix changes little but for the scale of the loss's part, which is mended."""
        if self._matrix is None or hessian.size > _MOST_GROWTH * self._size:
            return None
        if not 1 / _STALE < hessian.size / self._inverted_size < _STALE:
            self._inverse = inverse_of(hessian.rescaled(self._matrix, self._size))
            self._inverted_size = hessian.size
        return lambda V: _unshared(self._inverse(_unshared(V)))


def _unshared(W: Array) -> Array:
    """Softmax ignores what all classes share, and the penalty wants none of it."""
    return W if W.shape[1] == 1 else W - W.sum(axis=1, keepdims=True) / W.shape[1]


class Stepper:
    """Starts with whichever solver should be cheaper, and turns to the matrix if CG is slow."""

    def __init__(
        self,
        problem: LinearProblem,
        stop: Callable[[], bool],
        path: PathMemory | None,
        *,
        least_norm: bool,
    ) -> None:
        self._problem, self._stop, self._least_norm = problem, stop, least_norm
        self._badly_conditioned, self._path = False, path

    def _gradient(self, W: Array, pull: Array) -> Array:
        gradient = -pull
        gradient[:-1] += self._problem.penalty.l2 * W[:-1]
        return gradient

    def step(self, W: Array, loss: Loss, beta: Array, accuracy: float) -> Direction:
        """For a smooth `loss`, whose beta at W is given."""
        design, penalty = self._problem.design, self._problem.penalty
        if penalty.has_kinks:
            return self._sparse_step(W, loss, beta)
        hessian = Hessian(design, loss, beta, penalty.l2)
        worth = np.inf if self._least_norm else hessian.products_per_matrix
        by_products = worth == np.inf or (worth > TYPICAL_PRODUCTS and not self._badly_conditioned)
        old = self._path and self._path.preconditioner(hessian) if worth > _WORTH_REUSE else None
        gradient = self._gradient(W, hessian.pull(with_matrix=not (by_products or old)))
        step, solved = W, False
        if old:
            step, solved = conjugate_gradients(
                hessian.times,
                old,
                -gradient,
                min(accuracy, _REUSED_ACCURACY),
                lambda steps: steps >= worth or self._stop(),
            )
        elif by_products:
            precondition = hessian.preconditioner(scaled=not self._least_norm)

            def stop(steps: int) -> bool:
                return steps >= min(worth, _MOST_PRODUCTS) or self._stop()

            step, solved = conjugate_gradients(
                hessian.times, precondition, -gradient, accuracy, stop
            )
            self._badly_conditioned = not solved
        if not solved and worth < np.inf:
            step = (inverse := inverse_of(hessian.matrix))(-gradient)
            if self._path is not None and worth > _WORTH_REUSE:
                self._path.keep(hessian, inverse)
        return Direction(_unshared(step), gradient, hessian.curvature)

    def _sparse_step(self, W: Array, loss: Loss, beta: Array) -> Direction:
        """Only the columns in use, and as many again of the keenest others, may move."""
        problem, penalty = self._problem, self._problem.penalty
        gradient = self._gradient(W, problem.design.transposed_times(beta))
        keenness = np.abs(penalty.steepest(W, gradient)) / (problem.column_sizes + 1e-300)
        used, keenness = W[:-1].any(axis=1), keenness[:-1].max(axis=1)
        others = np.flatnonzero(~used & (keenness > 0))
        keenest = others[np.argsort(-keenness[others])[: max(_FEWEST_COLUMNS, int(used.sum()))]]
        columns = np.union1d(np.flatnonzero(used), keenest)
        design = problem.design.narrowed(columns) if 2 * len(columns) <= len(keenness) else None
        if design is None:
            design, columns = problem.design, np.arange(len(keenness))
        hessian, places = Hessian(design, loss, beta, penalty.l2), np.append(columns, -1)
        solve = (
            _by_coordinates if hessian.products_per_matrix < _MOMENTUM_PRODUCTS else _by_momentum
        )
        step = np.zeros_like(W)
        step[places] = solve(hessian, penalty, W[places], gradient[places], self._stop) - W[places]
        step[-1] -= step[-1].mean() * (W.shape[1] > 1)  # softmax ignores a shared intercept
        return Direction(step, gradient, hessian.curvature)


@compiled
def _sweep(H: Array, w: Array, slope: Array, penalised: int, l1: float, positive: bool) -> None:
    """Ten passes of exact steps along each coordinate, keeping the model's slope up to date."""
    for _ in range(10):
        for j in range(len(w)):
            row = H[j]
            if row[j] <= 0:
                new = w[j] * (j >= penalised)
            elif j >= penalised:
                new = w[j] - slope[j] / row[j]
            else:
                pull = row[j] * w[j] - slope[j]
                new = (max(pull - l1, 0.0) + (0.0 if positive else min(pull + l1, 0.0))) / row[j]
            change, w[j] = new - w[j], new
            if change != 0:
                for k in range(len(w)):
                    slope[k] += change * row[k]


def _by_coordinates(
    hessian: Hessian, penalty: Penalty, W: Array, gradient: Array, stop: Callable[[], bool]
) -> Array:
    """Coordinate descent finds the signs, and a solve on the non-zeros cures its crawl."""
    H, w, slope = hessian.matrix, W.ravel().copy(), gradient.ravel().copy()
    penalised, scales = len(w) - W.shape[1], 1 / np.sqrt(H.diagonal() + 1e-300)
    kinked = np.arange(len(w)) < penalised

    def steepest() -> Array:
        return penalty.steepest(w.reshape(W.shape), slope.reshape(W.shape)).ravel()

    goal = 1e-3 * np.abs(steepest() * scales)[H.diagonal() > 0].max(initial=0)

    def solve_on_face() -> bool:
        """Says whether the minimum over the non-zeros was reached with no change of sign."""
        free = np.flatnonzero((w != 0) | ~kinked)
        face, downhill, values = H[np.ix_(free, free)], -steepest()[free], w[free]
        move = inverse_of(face)(downhill)
        crossing = kinked[free] & (values * move < 0)
        reaches = np.divide(-values, move, np.full(len(free), np.inf), where=crossing)
        # Coefficients stop at zero. Up to the first that does, the move is sure to gain.
        lengths = np.geomspace(min(1.0, max(reaches.min(), 1e-300)), 1, 12)
        moves = np.where(reaches <= lengths[:, None], -values, lengths[:, None] * move)
        best = moves[np.einsum("ij,ij->i", moves, downhill - moves @ face / 2).argmax()]
        w[free] += best
        slope[:] += best @ H[free]
        return bool(reaches.min() > 1)

    for _ in range(_ROUNDS):
        for _ in range(1 + len(w) // 200):  # about as long as a solve takes
            _sweep(H, w, slope, penalised, penalty.l1, penalty.positive)
        any(solve_on_face() for _ in range(1 + min(30, 10**8 // len(w) ** 3)))
        if np.abs(steepest() * scales).max() <= goal or stop():
            break
    return w.reshape(W.shape)


def _by_momentum(
    hessian: Hessian, penalty: Penalty, W: Array, gradient: Array, stop: Callable[[], bool]
) -> Array:
    """Accelerated proximal gradient with restarts, for a model too large to hold."""
    diagonal, bound = hessian.diagonal(), 1.0  # the Hessian is at most bound * diagonal
    diagonal = np.where(diagonal > 0, diagonal, diagonal.max() + 1e-300)
    point, slope, ahead, slope_ahead, age, first = W, gradient, W, gradient, 0, None
    for _ in range(_MOST_PRODUCTS):
        rate = 1 / (bound * diagonal)
        plain = ahead - rate * slope_ahead
        new = np.vstack([penalty.shrunk(plain[:-1], rate[:-1]), plain[-1]])
        move = new - ahead
        bent, size = hessian.times(move), np.vdot(move, move / rate)
        if np.vdot(move, bent) > size:
            bound *= 2
            continue
        age = 0 if np.vdot(move / rate, new - point) < 0 else age + 1
        momentum, new_slope = age / (age + 3), slope_ahead + bent
        ahead, slope_ahead = (
            new + momentum * (new - point),
            new_slope + momentum * (new_slope - slope),
        )
        point, slope, first = new, new_slope, first or size * bound
        if size * bound <= 1e-3 * first or stop():
            break
    return point
