"""The Hessian A' D A + l2 I, and two ways to solve with it."""

import functools
import itertools
from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from widemargin.compute.design import Design
from widemargin.compute.memory import Array
from widemargin.solvers.linear.losses import Curvature

LARGEST_MATRIX = 3000  # a larger one would take too much memory, and keep Ctrl-C waiting
_CALL = 30_000  # nanoseconds of Python around a product


def solve_semidefinite(H: Array, right: Array) -> Array:
    """H^-1 right, by Cholesky after scaling, with about the least ridge that allows it."""
    scales = 1 / np.sqrt(np.where(H.diagonal() > 0, H.diagonal(), 1))
    for ridge in 2e-16 * len(H) * 100.0 ** np.arange(9):
        trial = H * scales * scales[:, None]
        trial.reshape(-1)[:: len(H) + 1] += ridge
        factor, failed = dpotrf(trial.T, clean=False, overwrite_a=True)
        if not failed:
            return np.asarray(scales * dpotrs(factor, scales * right)[0])
    return np.zeros_like(right)


def products_per_matrix(design: Design, outputs: int) -> float:
    """How many products with the Hessian cost as much as forming it and solving with it."""
    size = design.width * outputs
    if size > LARGEST_MATRIX:
        return np.inf
    grams = max(1, outputs * (outputs - 1) // 2)
    matrix = grams * (design.gram_cost() + _CALL) + size**3 / 50 + 10 * size**2
    return matrix / (2 * design.product_cost(outputs) + 3 * _CALL)


class Hessian:
    """Acts on matrices shaped like W. As one matrix, it acts on their rows laid end to end."""

    def __init__(self, design: Design, curvature: Curvature, l2: float, flat: float) -> None:
        """`flat` stands in for the intercept's curvature when no row has any."""
        spread = curvature.spread
        if curvature.coupling is None and np.count_nonzero(spread) < len(spread):
            rows = np.flatnonzero(spread)
            design, curvature = design.take_rows(rows), Curvature(spread[rows])
        self._design, self._curvature, self._outputs = design, curvature, spread.shape[1]
        self._ridge = np.full((design.width, 1), l2)
        self._ridge[-1] = 0 if design.height else flat
        self.products_per_matrix = products_per_matrix(design, self._outputs)

    def times(self, V: Array) -> Array:
        bent = self._curvature.times(self._design.times(V))
        return np.asarray(self._design.transposed_times(bent) + self._ridge * V)

    @functools.cached_property
    def matrix(self) -> Array:
        design, (spread, coupling), outputs = self._design, self._curvature, self._outputs
        if coupling is None:
            H = design.gram(spread[:, 0])
        else:  # each row's curvature sums to zero, so its off-diagonal gives all of it
            H = np.zeros((design.width * outputs,) * 2)
            for a, b in itertools.combinations(range(outputs), 2):
                gram = design.gram(coupling[:, a] * coupling[:, b])
                H[a::outputs, b::outputs] = H[b::outputs, a::outputs] = -gram
                H[a::outputs, a::outputs] += gram
                H[b::outputs, b::outputs] += gram
        H.reshape(-1)[:: len(H) + 1] += np.repeat(self._ridge, outputs)
        return H

    @property
    def _own_curvature(self) -> Array:
        spread, coupling = self._curvature
        return spread if coupling is None else np.maximum(spread - coupling**2, 0)

    def diagonal(self) -> Array:
        squares = self._design.transposed_times(self._own_curvature, squared=True)
        return np.asarray(squares + self._ridge)

    def preconditioner(self, *, scaled: bool) -> Callable[[Array], Array]:
        """The inverse of the Hessian's diagonal, once the columns are centred by its weights."""
        sums, diagonal = self._design.transposed_times(self._own_curvature), self.diagonal()
        means = sums / np.where(sums[-1] > 0, sums[-1], np.inf)
        means[-1] = 0
        diagonal = np.maximum(diagonal - means * sums, 1e-12 * diagonal)
        if not scaled:
            diagonal[:-1] = diagonal[:-1].max()
        inverse = 1 / np.where(diagonal > 0, diagonal, np.inf)

        def apply(residual: Array) -> Array:
            out: Array = (residual - means * residual[-1]) * inverse
            out[-1] -= np.einsum("jk,jk->k", means, out)
            return out

        return apply


def conjugate_gradients(
    times: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    right: Array,
    accuracy: float,
    stop: Callable[[int], bool],
) -> tuple[Array, bool]:
    """Solve until the residual has shrunk by `accuracy` or `stop(steps)`. Says if it did."""
    solution, residual, direction = np.zeros_like(right), right.copy(), precondition(right)
    size = first = np.vdot(residual, direction)
    steps = 0
    while size > accuracy**2 * first:
        if steps and stop(steps):
            return solution, False
        bent = times(direction)
        curvature = np.vdot(direction, bent)
        if not curvature > 1e-15 * size:  # only rounding is left, in a flat direction
            return solution if steps else direction, True
        solution += (size / curvature) * direction
        residual -= (size / curvature) * bent
        smoothed = precondition(residual)
        last, size = size, np.vdot(residual, smoothed)
        direction, steps = smoothed + (size / last) * direction, steps + 1
    return solution, True
