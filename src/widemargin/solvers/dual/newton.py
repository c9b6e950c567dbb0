"""Newton steps on the free variables of a block: the cure for SMO's crawl.

With H = K[free, free] = L L', the step that keeps some linear constraints a'd = 0 is

    d = L^-T (I - Q Q') L^-1 g,   Q an orthonormal basis of the vectors L^-1 a.

The constraints are the groups' sums, and then each variable that has run into a bound. So one
factorisation serves the whole walk to the minimum of the face, at O(free^2) a bound met.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dpotrf

from widemargin.native.jit import compiled, helper, runtime_int
from widemargin.native.memory import Array
from widemargin.native.simd import at, fma, load, register_lanes, store, total, zeros
from widemargin.native.threads import single_threaded_blas
from widemargin.solvers.dual.smo.passes import moved
from widemargin.solvers.dual.state import BETA, GRADIENT, GROUP, HIGH, LOW

_WORK_PER_CALL = 40_000_000  # matrix entries visited between looks at the clock
_THREADED_ABOVE = 48  # BLAS libraries factorise smaller matrices on one thread anyway


@helper
def _dot(a: Array, b: Array, count: int) -> float:
    whole, lanes = count - count % register_lanes(a), zeros(a)
    for k in range(0, whole, register_lanes(a)):
        lanes = fma(load(a, k), load(b, k), lanes)
    result: float = total(lanes)
    for k in range(whole, count):
        result += at(a, k) * at(b, k)
    return result


@helper
def _add(out: Array, factor: float, a: Array, count: int) -> None:
    whole = count - count % register_lanes(a)
    for k in range(0, whole, register_lanes(a)):
        store(out, k, fma(load(a, k), factor, load(out, k)))
    for k in range(whole, count):
        out[k] += factor * at(a, k)


@helper
def _forward(L: Array, v: Array, first: int) -> None:
    """v = L^-1 v, where v is zero before `first`."""
    for i in range(first, len(v)):
        v[i] = (v[i] - _dot(L[i, first:], v[first:], i - first)) / L[i, i]


@helper
def _constrain(L: Array, basis: Array, count: int, first: int, residual: Array) -> int:
    """Add the constraint in row `count` of the basis. Returns the new number of rows."""
    v, size = basis[count], len(residual)
    _forward(L, v, first)
    length = np.sqrt(_dot(v, v, size))
    for _ in range(2):  # Gram-Schmidt needs a second pass to be orthogonal to rounding
        for k in range(count):
            _add(v, -_dot(basis[k], v, size), basis[k], size)
    left = np.sqrt(_dot(v, v, size))
    if not left > 1e-12 * length:
        return count
    for k in range(size):
        v[k] /= left
    _add(residual, -_dot(v, residual, size), v, size)
    return count + 1


@compiled
def _walk(L: Array, face: Array, basis: Array, count: int, limit: int) -> tuple[int, bool]:
    """Step from bound to bound, at most `limit` times; `count` is 0 on the first call.

    The face's gradient row becomes the projected L^-1 g. Returns the rows of the basis in use,
    and whether the walk is over.
    """
    size = len(L)
    beta, residual, low, high, group = (
        face[BETA],
        face[GRADIENT],
        face[LOW],
        face[HIGH],
        face[GROUP],
    )
    if count == 0:
        _forward(L, residual, count)
        for which in range(2):
            for k in range(size):
                basis[count, k] = group[k] == which
            count = _constrain(L, basis, count, runtime_int(0), residual)
    direction = np.empty(size)
    for _ in range(limit):
        for k in range(size):
            direction[k] = residual[k]
        for i in range(size - 1, -1, -1):
            direction[i] /= L[i, i]
            _add(direction, -direction[i], L[i], i)
        for which in range(2):  # the constraints must hold exactly, not just to H's condition
            drift, members = 0.0, 0
            for k in range(size):
                if group[k] == which and low[k] < beta[k] < high[k]:
                    drift, members = drift + direction[k], members + 1
            for k in range(size):
                if group[k] == which:
                    inside = low[k] < beta[k] < high[k]
                    direction[k] = direction[k] - drift / members if inside else 0.0
        reach, blocker = 1.0, -1
        for k in range(size):
            room = (high[k] if direction[k] > 0 else low[k]) - beta[k]
            if direction[k] != 0 and room / direction[k] < reach:
                reach, blocker = room / direction[k], k
        for k in range(size):
            if direction[k] != 0:
                beta[k] = moved(
                    beta[k], reach * direction[k], high[k] if direction[k] > 0 else low[k]
                )
            residual[k] *= 1 - reach
            basis[count, k] = k == blocker
        if blocker < 0:
            return count, True
        before, count = count, _constrain(L, basis, count, blocker, residual)
        if count in (before, size):
            return count, True
    return count, False


def _factor(H: Array, rounding: float) -> Array | None:
    """The Cholesky factor of H plus about the least ridge that allows one."""
    # A constant added to H changes no step whose sum is zero. The ridge only shortens a step.
    diagonal = np.abs(H.diagonal())
    ridge = rounding * np.sqrt(len(H)) * (diagonal + 1e-3 * diagonal.mean() + 1e-200)
    for _ in range(5):
        trial = H.copy()
        trial.reshape(-1)[:: len(H) + 1] += ridge
        if len(H) > _THREADED_ABOVE:
            with single_threaded_blas():
                failed = dpotrf(trial.T, clean=False, overwrite_a=True)[1]
        else:
            failed = dpotrf(trial.T, clean=False, overwrite_a=True)[1]
        if not failed:
            return trial
        ridge *= 100
    return None


def newton(K: Array, box: Array, free: Array, budget: float, stop: Callable[[], bool]) -> None:
    """Move the box's free variables towards the minimum over them, if that gains anything.

    `budget` limits the walk, in matrix entries visited. The box's gradient is left as it was.
    """
    H = K[free[:, None], free].astype(np.float64, copy=False)
    L = _factor(H, float(np.finfo(K.dtype).eps))
    if L is None:  # an indefinite kernel
        return
    face, basis = box.take(free, axis=1), np.empty((len(free) + 2, len(free)))
    count, over = 0, False
    while not over and budget > 0 and not stop():
        work = min(budget, _WORK_PER_CALL)
        count, over = _walk(L, face, basis, count, 1 + int(work // H.size))
        budget -= work
    step = face[BETA] - box[BETA, free]
    if np.einsum("i,i", step, box[GRADIENT, free] - np.einsum("ij,j->i", H, step) / 2) > 0:
        box[BETA, free] = face[BETA]
