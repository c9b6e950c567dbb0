"""Standard errors of unpenalised linear models."""

from typing import NamedTuple

import numpy as np

from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.native.memory import Array
from widemargin.solvers.least_squares.solver import LeastSquaresSolver
from widemargin.solvers.linear.cross_entropy import log_loss
from widemargin.solvers.linear.hessian import Hessian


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
    errors: Array  # shaped like [w; b]
    loss: Array  # each target's sum of squared residuals, or the deviance
    baseline: Array  # the same for a model with no columns
    excess: float  # the squared distance from the estimate for these data, in standard errors


def least_squares_spread(
    design: StoredDesign, basis: Basis, W: Array, Y: Array, weights: Array
) -> Uncertainty:
    """The variance of the coefficients is s**2 (A' diag(weights) A)^-1."""
    pulls, squares = zip(
        *(
            design.exact_gradient(np.array(w), np.array(y), weights)
            for w, y in zip(W.T, Y.T, strict=True)
        ),
        strict=True,
    )
    loss, freedom = np.array(squares), weights.sum() - basis.vectors.shape[1]
    units = np.linalg.norm(design.to_given(basis.vectors), axis=1)
    baseline = weights @ (Y - design.intercept * np.average(Y, 0, weights)) ** 2
    gains = np.square(np.array(pulls) @ basis.vectors).sum(axis=1)
    excess = gains / (loss / freedom + 1e-12 * (weights @ Y**2) + 1e-300)
    return Uncertainty(
        np.outer(units, np.sqrt(loss / freedom)), loss, baseline, float(excess.max())
    )


def logistic_spread(
    design: StoredDesign, basis: Basis, W: Array, codes: Array, weights: Array
) -> Uncertainty:
    """The variance is the inverse of the information, with the first class as the reference."""
    loss = log_loss(codes, max(2, W.shape[1]), weights)
    f, outputs = design.times(design.from_given(W)), loss.outputs
    beta, contrasts = loss.beta(f), np.eye(outputs)[:, int(outputs > 1) :]
    directions = np.kron(basis.vectors, contrasts)
    information = directions.T @ Hessian(design, loss, beta, 0).matrix @ directions
    covariance = np.linalg.inv(information)
    given = np.kron(design.to_given(basis.vectors), np.eye(contrasts.shape[1]))
    errors = np.sqrt(((given @ covariance) * given).sum(axis=1)).reshape(len(W), -1)
    pull, deviance = design.transposed_times(beta).ravel() @ directions, 2 * loss.value(f)
    totals = np.bincount(codes, weights, max(2, outputs))
    shares = totals / totals.sum() if design.intercept else np.full(len(totals), 1 / len(totals))
    baseline = -2 * totals @ np.log(shares)
    excess = float(pull @ covariance @ pull)
    return Uncertainty(errors, np.array([deviance]), np.array([baseline]), excess)
