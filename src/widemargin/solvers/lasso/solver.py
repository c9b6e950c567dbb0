"""The elastic net: minimise the weighted mean of (y - X w - b)**2 / 2, plus a penalty on w."""

from dataclasses import replace

import numpy as np

from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.backends.design import Design
from widemargin.base.partitioned import total
from widemargin.native.memory import Array
from widemargin.native.once import cached_property
from widemargin.solvers.lasso.descent import LassoDescent
from widemargin.solvers.least_squares.columns import Columns
from widemargin.solvers.least_squares.condensing import least_squares_of
from widemargin.solvers.least_squares.solver import Fit, LeastSquaresSolver
from widemargin.solvers.linear.newton import EXACT, LinearSettings
from widemargin.solvers.linear.problem import Penalty

_PRODUCTS, _PRODUCTS_EACH = 50, 10  # that a first solve typically takes, and each one after it
_TALL, _MOST_CONDENSED = 1.5, 4000  # rows for each column, and columns


class ElasticNetSolver:
    """One layout of X, shared by all targets and all penalties."""

    def __init__(self, design: Design, Y: Array, weights: Array, solves: int) -> None:
        """`solves` says about how many are to come."""
        self._products = _PRODUCTS + _PRODUCTS_EACH * solves
        self._total = float(total(np.sum, weights))
        self.plain = least_squares_of(design, Y, weights)

    def _is_worth_condensing(self, design: StoredDesign) -> bool:
        """Then a triangle with the same sums of products stands in for X, which is not copied."""
        if design.width > min(design.height / _TALL, _MOST_CONDENSED):
            return False
        dense_gram = design.height * 0.025 * design.width**2  # a QR factor cannot skip zeros
        return dense_gram <= self._products * design.product_cost()

    @cached_property
    def _problem(self) -> tuple[LassoDescent, list[Array], Array, Array]:
        """The descent and its targets, and the means of X and of Y."""
        plain = self.plain
        assert isinstance(plain, LeastSquaresSolver)
        design, scale, gram = plain.design, self._total**-0.5, None
        if self._is_worth_condensing(design):
            B, Y, x_means, y_means, products = plain.condensed()
            columns = Columns.of_triangle(scale * B)
            gram = None if products is None else products / self._total
        else:
            columns, x_means = Columns.of(design, plain.weights / self._total)
            Y, y_means = plain.centred_targets()
        targets = [np.append(scale * y, 0) for y in Y.T]
        return LassoDescent(columns, design.team, gram), targets, x_means, y_means

    def solve(
        self, target: int, penalty: Penalty, settings: LinearSettings, start: Array | None
    ) -> Fit:
        settings = settings if settings.tol >= EXACT else replace(settings, tol=EXACT)
        if not (penalty.l1 and isinstance(self.plain, LeastSquaresSolver)):
            return self._in_general(target, penalty, settings, start)
        descent, targets, x_means, y_means = self._problem
        guess = None if start is None else start[:-1]
        w, proof = descent.solve(targets[target], penalty, settings, guess)
        fit = Fit(np.concatenate([w, [y_means[target] - x_means @ w]]), proof)
        if proof.reason == "precision":  # Newton's bound allows for the gradient's rounding
            other = self._in_general(target, penalty, settings, fit.w)
            fit = other if other.certificate.gap < proof.gap else fit
        if settings.report is not None:
            settings.report(1.0)
        return fit

    def _in_general(
        self, target: int, penalty: Penalty, settings: LinearSettings, start: Array | None
    ) -> Fit:
        """By ridge regression's solver, whose objective is twice the total weight times ours."""
        alpha, l1 = self._total * penalty.l2, 2 * self._total * penalty.l1
        fit = self.plain.solve(target, alpha, settings, start, positive=penalty.positive, l1=l1)
        proof, factor = fit.certificate, 0.5 / self._total
        return Fit(fit.w, replace(proof, primal=factor * proof.primal, dual=factor * proof.dual))
