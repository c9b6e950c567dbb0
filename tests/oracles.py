"""Slow, plain answers to check the product against. They share no code with it."""

import itertools
from typing import NamedTuple

import clarabel
import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist


def dense(X):
    return np.asarray(X.toarray() if sp.issparse(X) else X, dtype=float)


def kernel_matrix(A, B, kernel="rbf", gamma=1.0, coef0=0.0, degree=3):
    """In float64, or in long double if A is."""
    A, B = A if getattr(A, "dtype", None) == np.longdouble else dense(A), dense(B)
    if kernel == "rbf" and A.dtype != float:
        return np.exp(-gamma * np.array([((B - a) ** 2).sum(axis=1) for a in A]))
    if kernel == "rbf":
        return np.exp(-gamma * cdist(A, B, "sqeuclidean"))
    if kernel == "laplacian":
        return np.exp(-gamma * np.array([abs(B - a).sum(axis=1) for a in A]))
    if kernel == "linear":
        return A @ B.T
    inner = gamma * (A @ B.T) + coef0
    return np.tanh(inner) if kernel == "sigmoid" else inner**degree


def kernel_of(model, A, B):
    """The model's kernel, for a numeric gamma."""
    return kernel_matrix(A, B, model.kernel, model.gamma, model.coef0, model.degree)


def solve_qp(Q, linear, high, equalities, sums):
    """Minimise a'Qa / 2 + linear'a with 0 <= a <= high and equalities @ a = sums.

    Returns a, the minimum and the equalities' multipliers.
    """
    n = len(linear)
    constraints = sp.csc_matrix(np.vstack([equalities, -np.eye(n), np.eye(n)]))
    cones = [clarabel.ZeroConeT(len(sums)), clarabel.NonnegativeConeT(2 * n)]
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-11
    bounds = np.concatenate([sums, np.zeros(n), high])
    upper = sp.csc_matrix(np.triu(Q))
    answer = clarabel.DefaultSolver(upper, linear, constraints, bounds, cones, settings).solve()
    assert "Solved" in str(answer.status)
    return np.array(answer.x), answer.obj_val, np.array(answer.z[: len(sums)])


def textbook_fit(model, K, y, weights):
    """The textbook dual of a two-class, regression or one-class model, solved by Clarabel.

    Returns the signed coefficients, the intercept and the dual objective.
    """
    name, n, total = type(model).__name__, len(K), weights.sum()
    ones = np.ones(n)
    if name == "OneClassSVM":
        a, value, (level,) = solve_qp(K, 0 * ones, weights, [ones], [model.nu * total])
        return a, level, -value
    if name in ("SVC", "NuSVC"):
        s = np.where(y == y.max(), 1.0, -1.0)
        Q = K * np.outer(s, s)
        if name == "SVC":
            a, value, (b,) = solve_qp(Q, -ones, model.C * weights, [s], [0])
            return s * a, b, -value
        a, value, (b, r) = solve_qp(Q, 0 * ones, weights, [s, -ones], [0, -model.nu * total])
        return s * a / r, b / r, -value / r**2
    s, Q = np.r_[ones, -ones], np.block([[K, -K], [-K, K]])
    high, linear = np.tile(model.C * weights, 2), np.r_[-y, y]
    if name == "SVR":
        a, value, (b,) = solve_qp(Q, linear + model.epsilon, high, [s], [0])
    else:
        a, value, (b, _) = solve_qp(Q, linear, high, [s, s * s], [0, model.C * model.nu * total])
    return a[:n] - a[n:], b, -value


class Machine(NamedTuple):
    rows: np.ndarray
    beta: np.ndarray
    intercept: float
    target: np.ndarray


def machines(model, y, n):
    """Each function of a fitted model, read from its public attributes."""
    full = np.zeros((model.dual_coef_.shape[0], n))
    full[:, model.support_] = dense(model.dual_coef_)
    if not hasattr(model, "classes_"):
        target = np.zeros(n) if type(model).__name__ == "OneClassSVM" else y
        yield Machine(np.arange(n), full[0], model.intercept_[0], target)
        return
    first = 1.0 if len(model.classes_) > 2 else -1.0
    pairs = itertools.combinations(enumerate(model.classes_), 2)
    for ((a, one), (b, other)), intercept in zip(pairs, model.intercept_, strict=True):
        rows = np.flatnonzero((y == one) | (y == other))
        beta = np.where(y[rows] == one, full[b - 1, rows], full[a, rows])
        yield Machine(rows, beta, intercept, np.where(y[rows] == one, first, -first))


def _bounds(model, machine, weights):
    """The box and the sum of beta in the C-form problem that the machine must solve."""
    name, beta = type(model).__name__, machine.beta
    if name == "OneClassSVM":
        return 0 * weights, weights, model.nu * weights.sum()
    if name in ("SVR", "NuSVR"):
        return -model.C * weights, model.C * weights, 0
    C = model.C if name == "SVC" else np.abs(beta).sum() / (model.nu * weights.sum())
    box = machine.target * C * weights
    return np.minimum(box, 0), np.maximum(box, 0), 0


def violation(model, K, y=None, weights=None):
    """The largest violation of the optimality conditions over all rows, intercept included."""
    weights = np.ones(len(K)) if weights is None else weights
    return violation_of(model, lambda rows, beta: K[np.ix_(rows, rows)] @ beta, y, weights)


def violation_of(model, product, y, weights):
    """The same for a matrix too large to hold: `product(rows, beta)` is K[rows, rows] @ beta."""
    return max(
        machine_violation(model, each, product(each.rows, each.beta), weights[each.rows])
        for each in machines(model, y, len(weights))
    )


def machine_violation(model, machine, product, weights):
    """The same for one machine, given K @ beta and the weights on its own rows."""
    _, beta, intercept, target = machine
    low, high, total = _bounds(model, machine, weights)
    slack = 1e-9 * np.minimum(high - low, np.abs(beta).max())
    assert ((low - slack <= beta) & (beta <= high + slack)).all(), "outside the box"
    # A nu-SVR's coefficient is the difference of two, each of which may be at its bound.
    cancelled = 1e-12 * high.sum() * (type(model).__name__ == "NuSVR")
    assert abs(beta.sum() - total) <= 1e-9 * np.abs(beta).sum() + cancelled, "the sum is wrong"
    slope = target - product - intercept
    rises, falls = beta < high - slack, beta > low + slack
    epsilon = getattr(model, "epsilon", 0.0)
    if type(model).__name__ == "NuSVR":  # the tube's width is whichever fits best
        outside = np.r_[slope[beta > slack], -slope[beta < -slack]]
        inside = np.r_[slope[rises & (beta >= 0)], -slope[falls & (beta <= 0)], 0]
        epsilon = max(0, (outside.min(initial=inside.max()) + inside.max()) / 2)
    up = np.where(beta >= 0, slope - epsilon, slope + epsilon)[rises]
    down = np.where(beta <= 0, slope + epsilon, slope - epsilon)[falls]
    return up.max(initial=0) - down.min(initial=0)


def objectives(model, machine, product, weights):
    """The primal and the dual objective of one machine of an SVC or an SVR."""
    _, beta, intercept, target = machine
    errors, epsilon = target - product - intercept, getattr(model, "epsilon", 0.0)
    losses = np.maximum(errors * target if hasattr(model, "classes_") else abs(errors) - epsilon, 0)
    half = beta @ (product - product.mean()) / 2
    linear = beta @ (target - target.mean()) - epsilon * np.abs(beta).sum()
    return half + model.C * weights @ losses, linear - half


def low_rank_objective(model, X, y, weights):
    """The SVM's own objective for a Nystroem model, from its public attributes."""
    Z, coefficients = model.support_vectors_, model.dual_coef_
    f = kernel_of(model, X, Z) @ coefficients.T + model.intercept_
    K = kernel_of(model, dense(Z).astype(f.dtype), Z)
    value = np.einsum("oi,ij,oj", coefficients, K, coefficients) / 2
    if not hasattr(model, "classes_"):
        return value + model.C * weights @ np.maximum(np.abs(y - f[:, 0]) - model.epsilon, 0)
    pairs = list(itertools.combinations(model.classes_, 2))
    for column, (a, b) in zip(f.T if len(pairs) > 1 else -f.T, pairs, strict=True):
        hinges = (y == a) * np.maximum(1 - column, 0) + (y == b) * np.maximum(1 + column, 0)
        value += model.C * weights @ hinges
    return value
