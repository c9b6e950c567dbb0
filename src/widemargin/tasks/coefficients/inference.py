"""Standard errors of unpenalised linear models."""

from typing import NamedTuple

import numpy as np

from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.native.memory import Array
from widemargin.solvers.least_squares.solver import LeastSquaresSolver
from widemargin.solvers.linear.hessian import Hessian
from widemargin.solvers.losses.cross_entropy import log_loss
from widemargin.tasks.coefficients.sandwich import Sampling, score_spread

_NO_INFORMATION = 1e-11  # in a direction of the basis, where 0.25 is the most


class Basis(NamedTuple):
    """Coefficients whose fitted values are orthonormal under the weights, and span them all."""

    vectors: Array  # a column for each, in the design's centred coordinates
    estimable: Array  # for each coefficient of [X, 1], whether the data determine it

    @classmethod
    def of(cls, design: StoredDesign, weights: Array) -> "Basis":
        spectrum, means = LeastSquaresSolver(
            design, np.zeros((design.height, 0)), weights
        ).spectrum()
        vectors = np.vstack([spectrum.root, -means @ spectrum.root])
        if design.intercept:
            constant = np.append(np.zeros(len(means)), 1 / np.sqrt(weights.sum()))
            vectors = np.column_stack([vectors, constant])
        # The intercept is undetermined if some combination of the columns is a constant, but 0.
        terms = ((design.centre + means) / spectrum.scales)[:, None] * spectrum.null
        shifts = np.abs(terms.sum(axis=0)) > 1e-8 * np.abs(terms).sum(axis=0)
        involved = (np.abs(spectrum.null) > 1e-6).any(axis=1)
        return cls(vectors, np.append(~involved, not shifts.any()))


class Uncertainty(NamedTuple):
    errors: Array  # shaped like [w; b], without the first of several classes
    loss: Array  # each target's sum of squared residuals, or the deviance
    baseline: Array  # the same for a model with no columns
    excess: float  # the squared distance from the estimate for these data, in standard errors
    support: Array | None  # see `ScoreSpread`; None for classical errors
    is_finite: Array  # like `errors`: False where separated classes leave no estimate


def least_squares_spread(
    design: StoredDesign, basis: Basis, W: Array, Y: Array, sampling: Sampling
) -> Uncertainty:
    """The classical variance of the coefficients is s**2 (A' diag(weights) A)^-1."""
    weights, given, support = sampling.weights, design.to_given(basis.vectors), None
    pairs = zip(map(np.array, W.T), map(np.array, Y.T), strict=True)
    pulls, squares = zip(*(design.exact_gradient(w, y, weights) for w, y in pairs), strict=True)
    loss, freedom = np.array(squares), sampling.rows - basis.vectors.shape[1]
    errors = np.outer(np.linalg.norm(given, axis=1), np.sqrt(loss / freedom))
    if sampling.errors != "classical":
        residuals = weights[:, None] * (Y - design.times(design.from_given(W)))
        for k in range(Y.shape[1]):
            own = residuals[:, [k]]
            covariance, support = score_spread(design, basis.vectors, own, sampling, is_linear=True)
            errors[:, k] = _errors(given, covariance)
    baseline = weights @ (Y - design.intercept * np.average(Y, 0, weights)) ** 2
    gains = np.square(np.array(pulls) @ basis.vectors).sum(axis=1)
    excess = gains / (loss / freedom + 1e-12 * (weights @ Y**2) + 1e-300)
    return Uncertainty(errors, loss, baseline, float(excess.max()), support, np.ones(W.shape, bool))


def logistic_spread(
    design: StoredDesign,
    basis: Basis,
    W: Array,
    codes: Array,
    sampling: Sampling,
    *,
    is_separated: bool,
) -> Uncertainty:
    """The classical variance is the inverse of the information. The first class is the reference.

    A fit to separated classes has gone far along directions in which no information is left. The
    coefficients that those directions do not touch have their limiting values and errors.
    """
    weights, support = sampling.weights, None
    loss = log_loss(codes, max(2, W.shape[1]), weights)
    f, outputs = design.times(design.from_given(W)), loss.outputs
    beta, contrasts = loss.beta(f), np.eye(outputs)[:, int(outputs > 1) :]
    directions = np.kron(basis.vectors, contrasts)
    information = directions.T @ Hessian(design, loss, beta, 0).matrix @ directions
    values, vectors = np.linalg.eigh(information)
    is_known = values > _NO_INFORMATION * is_separated
    covariance = inverse = vectors[:, is_known] / values[is_known] @ vectors[:, is_known].T
    if sampling.errors != "classical":
        pulls = beta @ contrasts
        scores, support = score_spread(design, basis.vectors, pulls, sampling, is_linear=False)
        covariance = inverse @ scores @ inverse
    given = np.kron(design.to_given(basis.vectors), np.eye(contrasts.shape[1]))
    unknown = np.linalg.norm(given @ vectors[:, ~is_known], axis=1)
    is_finite = (unknown <= 1e-5 * np.linalg.norm(given, axis=1)).reshape(len(W), -1)
    pull, deviance = design.transposed_times(beta).ravel() @ directions, 2 * loss.value(f)
    totals = np.bincount(codes, weights, max(2, outputs))
    shares = totals / totals.sum() if design.intercept else np.full(len(totals), 1 / len(totals))
    deviances = np.array([deviance]), np.array([-2 * totals @ np.log(shares)])
    errors = _errors(given, covariance).reshape(len(W), -1)
    return Uncertainty(errors, *deviances, float(pull @ inverse @ pull), support, is_finite)


def _errors(given: Array, covariance: Array) -> Array:
    return np.asarray(np.sqrt(np.maximum(((given @ covariance) * given).sum(axis=1), 0)))
