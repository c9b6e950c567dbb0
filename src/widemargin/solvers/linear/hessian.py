"""The Hessian A' D A + l2 I, and two ways to solve with it."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from widemargin.backends.design import Design
from widemargin.base.partitioned import Partitioned, each, total
from widemargin.native.memory import Array
from widemargin.native.once import cached_property
from widemargin.solvers.losses.base import Curvature, Loss

LARGEST_MATRIX = 3000  # a larger one would take too much memory, and keep Ctrl-C waiting
_CALL = 30_000  # nanoseconds of Python around a product


def inverse_of(H: Array) -> Callable[[Array], Array]:
    """Multiplies by H^-1, by Cholesky after scaling, with about the least ridge that allows it."""
    scales = 1 / np.sqrt(np.where(H.diagonal() > 0, H.diagonal(), 1))
    for ridge in 2e-16 * len(H) * 100.0 ** np.arange(9):
        trial = H * scales * scales[:, None]
        trial.reshape(-1)[:: len(H) + 1] += ridge
        factor, failed = dpotrf(trial.T, clean=False, overwrite_a=True)
        if not failed:
            break
    else:
        return np.zeros_like
    return lambda V: np.asarray(scales * dpotrs(factor, scales * V.ravel())[0]).reshape(V.shape)


def products_per_matrix(design: Design, outputs: int) -> float:
    """How many products with the Hessian cost as much as forming it and solving with it."""
    size = design.width * outputs
    if size > LARGEST_MATRIX:
        return np.inf
    grams = max(1, outputs * (outputs - 1) // 2)
    matrix = grams * (design.gram_cost() + _CALL) + size**3 / 50 + 10 * size**2
    product = 2 * design.product_cost(outputs) + 3 * _CALL
    return (matrix + design.latency) / (product + design.latency)


class _Bends(NamedTuple):
    """A' D A on one block of rows, without those that have no curvature."""

    design: Design
    curvature: Curvature

    @classmethod
    def of(cls, design: Design, curvature: Curvature) -> "_Bends":
        spread, coupling = curvature
        is_curved = spread != 0  # NumPy searches booleans several times as fast as floats
        if is_curved.all():
            return cls(design, curvature)
        rows = np.flatnonzero(is_curved if coupling is None else is_curved.any(axis=1))
        coupling = None if coupling is None else coupling[rows]
        return cls(design.take_rows(rows), Curvature(spread[rows], coupling))

    def times(self, V: Array) -> Array:
        return self.design.transposed_times(self.curvature.times(self.design.times(V)))

    def matrix(self) -> Array:
        design, (spread, coupling) = self
        if coupling is None:
            return design.gram(spread[:, 0])
        outputs = spread.shape[1]
        H = np.zeros((design.width * outputs,) * 2)
        # Each row's curvature sums to zero, so its off-diagonal gives all of it.
        for a, b in itertools.combinations(range(outputs), 2):
            weights = coupling[:, a] * coupling[:, b]
            if 2 * np.count_nonzero(weights) < len(weights):  # a hinge ties few rows' classes
                rows = np.flatnonzero(weights)
                gram = design.take_rows(rows).gram(weights[rows])
            else:
                gram = design.gram(weights)
            H[a::outputs, b::outputs] = H[b::outputs, a::outputs] = -gram
            H[a::outputs, a::outputs] += gram
            H[b::outputs, b::outputs] += gram
        return H

    def size(self) -> float:
        spread, coupling = self.curvature
        return float(abs(spread.sum() - (0 if coupling is None else np.vdot(coupling, coupling))))

    def sums(self) -> tuple[Array, Array]:
        """Of each column and of its squares, weighted by each output's own curvature."""
        design, (spread, coupling) = self
        own = spread if coupling is None else np.maximum(spread - coupling**2, 0)
        return design.transposed_times(own), design.transposed_times(own, squared=True)


def _is_curved(curvature: Curvature) -> int:
    return int(curvature.spread.any())


def _matrix_and_pull(bends: _Bends, design: Design, beta: Array) -> tuple[Array, Array]:
    return bends.matrix(), design.transposed_times(beta)


class Hessian:
    """Acts on matrices shaped like W. As one matrix, it acts on their rows laid end to end."""

    def __init__(self, design: Design, loss: Loss, beta: Array, l2: float) -> None:
        """At the scores that gave `beta`."""
        self._design, self._loss, self._beta, self._l2 = design, loss, beta, l2
        self.curvature = loss.curvature(beta)
        self._bends = each(_Bends.of, design, self.curvature)
        curved = design if isinstance(self._bends, Partitioned) else self._bends.design
        self.products_per_matrix = products_per_matrix(curved, loss.outputs)

    def _ridge(self, *, curved: bool) -> Array:
        """A typical weight stands in for the intercept's curvature when no row has any."""
        ridge = np.full((self._design.width, 1), self._l2)
        ridge[-1] = 0 if curved else self._loss.total_weight / self._design.height
        return ridge

    @cached_property
    def _added(self) -> Array:
        return self._ridge(curved=total(_is_curved, self.curvature))

    def _completed(self, H: Array) -> Array:
        ridge = self._ridge(curved=bool(H.diagonal().any()))
        H = np.require(H, requirements=["C", "W"])
        H.reshape(-1)[:: len(H) + 1] += np.repeat(ridge, self._loss.outputs)
        return H

    def times(self, V: Array) -> Array:
        return np.asarray(total(_Bends.times, self._bends, V) + self._added * V)

    @cached_property
    def matrix(self) -> Array:
        return self._completed(total(_Bends.matrix, self._bends))

    @cached_property
    def size(self) -> float:
        """The sum of the rows' curvatures."""
        return float(total(_Bends.size, self._bends)) + 1e-100

    def rescaled(self, matrix: Array, size: float) -> Array:
        """Another Hessian's matrix and size, as an estimate of this one's matrix."""
        H, ridge = matrix * (self.size / size), self._ridge(curved=True) * (1 - self.size / size)
        H.reshape(-1)[:: len(H) + 1] += np.repeat(ridge, self._loss.outputs)
        return H

    def pull(self, *, with_matrix: bool) -> Array:
        """A' beta. If the matrix will be needed too, one pass over the rows gives both."""
        if not with_matrix:
            return self._design.transposed_times(self._beta)
        H, pull = total(_matrix_and_pull, self._bends, self._design, self._beta)
        self.matrix = self._completed(H)
        return np.asarray(pull)

    def diagonal(self) -> Array:
        return np.asarray(total(_Bends.sums, self._bends)[1] + self._added)

    def preconditioner(self, *, scaled: bool) -> Callable[[Array], Array]:
        """The inverse of the Hessian's diagonal, once the columns are centred by its weights."""
        sums, squares = total(_Bends.sums, self._bends)
        diagonal = squares + self._added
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
