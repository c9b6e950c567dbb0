"""Linear models as cone programs for Clarabel, and their objectives written out plainly."""

import copy

import clarabel
import numpy as np
import scipy.sparse as sp
from scipy.special import logsumexp


def penalties(model):
    """The weights of the loss, of |w|**2 / 2 and of |w|_1."""
    name = type(model).__name__
    if name in ("LinearRegression", "Ridge"):
        return 1.0, 2.0 * getattr(model, "alpha", 0), 0.0
    if name == "LogisticRegression":
        return (1.0, 0, 0) if np.inf == model.C else (model.C, 1 - model.l1_ratio, model.l1_ratio)
    return (model.C, 0, 1) if getattr(model, "penalty", "l2") == "l1" else (model.C, 1, 0)


def is_joint(model):
    return getattr(model, "multi_class", None) == "crammer_singer"


def objective(model, X, y, weights):
    """Of the fitted coefficients. A classifier's y counts from 0; an SVC has two classes,
    unless it is Crammer and Singer's."""
    name, (C, l2, l1), w = type(model).__name__, penalties(model), np.atleast_2d(model.coef_)
    f = X @ w.T + model.intercept_
    if is_joint(model):
        if len(w) == 1:  # it holds the difference of the two classes' coefficients
            f, w = np.c_[-f, f] / 2, np.r_[-w, w] / 2
        others = np.arange(f.shape[1]) != y[:, None]
        loss = (f + others).max(axis=1) - f[np.arange(len(y)), y]
    elif name == "LogisticRegression":
        f = f if f.shape[1] > 1 else np.c_[0 * f, f]
        loss = logsumexp(f, axis=1) - f[np.arange(len(y)), y]
    else:
        tube = np.abs(y - f[:, 0]) - getattr(model, "epsilon", 0)
        loss = np.maximum(0, 1 - (2 * y - 1) * f[:, 0] if name == "LinearSVC" else tube)
        loss = loss**2 if getattr(model, "loss", "squared").startswith("squared") else loss
    return C * weights @ loss + l2 * (w * w).sum() / 2 + l1 * np.abs(w).sum()


class _Program:
    """Variables: [w, b] for each output, bounds on |w|, a loss for each row, and spare ones."""

    def __init__(self, *sizes):
        ends = np.cumsum(sizes)
        eye = sp.eye_array(ends[-1], format="csr")
        self.parts = [eye[end - size : end] for size, end in zip(sizes, ends, strict=True)]
        self.rows, self.offsets, self.cones = [], [], []

    def require(self, expression, offset, cones=None):
        """expression @ variables + offset lies in the cones, or is not negative."""
        self.rows.append(-sp.csr_array(expression))
        self.offsets.append(np.broadcast_to(offset, expression.shape[0]))
        self.cones += cones or [clarabel.NonnegativeConeT(expression.shape[0])]

    def solve(self, quadratic, linear):
        settings = clarabel.DefaultSettings()
        settings.verbose = False
        data = sp.csc_matrix(sp.vstack(self.rows)), np.concatenate(self.offsets), self.cones
        answer = clarabel.DefaultSolver(sp.csc_matrix(quadratic), linear, *data, settings).solve()
        assert "Solved" in str(answer.status)
        return np.array(answer.x)


def optimum(model, X, y, weights):
    name, (C, l2, l1), (n, d) = type(model).__name__, penalties(model), X.shape
    classes = y.max() + 1 if name == "LogisticRegression" else 1
    outputs = y.max() + 1 if is_joint(model) else classes if classes > 2 else 1
    program = _Program(d * outputs, outputs, d * outputs, n, n * classes * (classes > 1))
    w, b, sizes, losses, spare = program.parts
    ones = sp.csr_array(np.full((n, 1), float(model.fit_intercept)))
    f = [sp.csr_array(X) @ w[k * d : (k + 1) * d] + ones @ b[[k]] for k in range(outputs)]
    program.require(sp.vstack([sizes - w, sizes + w, losses]), 0)
    if getattr(model, "positive", False):
        program.require(w, 0)
    if name == "LogisticRegression":  # the sum over classes of exp(f - own f - loss) is at most 1
        f = f if outputs > 1 else [0 * f[0], f[0]]
        own = sum(sp.diags_array((y == k) * 1.0) @ f[k] for k in range(classes))
        terms = [spare[k * n : (k + 1) * n] for k in range(classes)]
        program.require(-sum(terms), 1)
        for score, term in zip(f, terms, strict=True):
            triples = sp.vstack([score - own - losses, 0 * term, term], format="csr")
            order = np.arange(3 * n).reshape(3, n).T.ravel()
            program.require(
                triples[order], np.tile([0, 1, 0], n), [clarabel.ExponentialConeT()] * n
            )
    elif is_joint(model):
        own = sum(sp.diags_array((y == k) * 1.0) @ f[k] for k in range(outputs))
        for k, score in enumerate(f):
            program.require(losses + own - score, -1.0 * (y != k))
    elif name == "LinearSVC":
        program.require(losses + sp.diags_array(2.0 * y - 1) @ f[0], -1)
    else:
        program.require(losses + f[0], getattr(model, "epsilon", 0) - y)
        program.require(losses - f[0], getattr(model, "epsilon", 0) + y)
    squared = name != "LogisticRegression" and getattr(model, "loss", "squared").startswith(
        "squared"
    )
    squared &= not is_joint(model)
    quadratic = l2 * w.T @ w + squared * 2 * C * losses.T @ sp.diags_array(weights) @ losses
    x = program.solve(quadratic, l1 * sizes.sum(axis=0) + (not squared) * C * weights @ losses)
    # Scoring its coefficients gives a true upper bound; its own figure allows slight infeasibility.
    theirs = copy.copy(model)
    theirs.coef_, theirs.intercept_ = (w @ x).reshape(outputs, d), ones[0, 0] * (b @ x)
    return objective(theirs, X, y, weights)
