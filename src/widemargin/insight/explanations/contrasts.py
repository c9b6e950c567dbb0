"""Which of a model's functions explains each row."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from widemargin.base.validation import canonical
from widemargin.estimators.common.kernel_choice import take_rows
from widemargin.estimators.svm.base import KernelMachine
from widemargin.insight.shapley.game import Function
from widemargin.kernels.kernel import Kernel
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, dense
from widemargin.native.threads import Team
from widemargin.selection.predictor import Predictor

_LINEAR = Kernel.of("linear")


class Contrast(NamedTuple):
    """A sum of an estimator's functions, and a constant."""

    places: tuple[int, ...]
    factors: tuple[float, ...]
    constant: float = 0.0

    def function(self, estimator: Any) -> Function:
        """For a linear model, with its weights as the only vector."""
        if isinstance(estimator, KernelMachine) and not estimator._kernel.is_linear:
            return self.expansion(estimator)[0]
        coef = estimator.coef_
        weights = self._of(coef.reshape(1, -1) if coef.ndim == 1 else coef)
        return Function(_LINEAR, weights[None], np.ones(1), self._intercept(estimator))

    def expansion(self, machine: KernelMachine) -> tuple[Function, Array]:
        """With only the vectors that it uses, and their places among the machine's."""
        weights = self._of(machine._scorer.weights)
        used = np.flatnonzero(weights)
        if machine._kernel.function:
            vectors = take_rows(machine._support_rows, used)
        else:
            vectors = machine.support_vectors_
            vectors = canonical(vectors if len(used) == len(weights) else vectors[used])
        return Function(machine._kernel, vectors, weights[used], self._intercept(machine)), used

    def _of(self, matrix: Matrix) -> Array:
        rows = matrix if matrix.shape[0] == 1 else matrix[list(self.places)]  # slow if sparse
        return np.asarray(np.array(self.factors) @ dense(rows))

    def _intercept(self, estimator: Any) -> float:
        # A model without an intercept has one zero for all its functions.
        intercepts = np.resize(estimator.intercept_, max(self.places) + 1)
        return float(intercepts[list(self.places)] @ self.factors) + self.constant


def between(estimator: Any, winner: int, runner_up: int) -> Contrast:
    """The score of one of many classes against another."""
    if not isinstance(estimator, KernelMachine):
        return Contrast((winner, runner_up), (1.0, -1.0))
    a, b = sorted((winner, runner_up))
    pair = a * (2 * len(estimator.classes_) - a - 1) // 2 + b - a - 1
    return Contrast((pair,), (1.0 if a == winner else -1.0,))


def leading_classes(predictor: Predictor, X: Matrix, team: Team) -> Array:
    """For each row, the places of the class that is predicted and of the one that comes next."""
    estimator, leaders = predictor.estimator, np.empty((X.shape[0], 2), np.intp)

    def rank(rows: slice, winners: Array, standing: Array) -> None:
        standing[np.arange(len(winners)), winners] = -np.inf
        leaders[rows] = np.column_stack([winners, standing.argmax(axis=1)])

    if not isinstance(estimator, KernelMachine):
        # Probabilities round to zero, and then the scores still tell the classes apart.
        scores = np.asarray(X @ dense(estimator.coef_).T + estimator.intercept_)
        if predictor.sigmoids is not None:
            scores = scores * predictor.sigmoids[:, 0] + predictor.sigmoids[:, 1]
        rank(slice(None), scores.argmax(axis=1), scores)
        return leaders
    voter = predictor._voter if predictor.by_vote else estimator

    def deliver(rows: slice, scores: Array) -> None:
        scores += voter.intercept_
        by_vote = voter._sigmoids is None
        standing = voter._standing(scores, True) if by_vote else voter._probabilities(scores)
        rank(rows, voter._winners(scores), standing)

    voter._scorer.evaluate(X, None, team, deliver)
    return leaders


def own_term(function: Function, row: Matrix, weight: float) -> Function:
    """The part of a function that one of its vectors gives."""
    return replace(function, vectors=row, weights=np.array([weight]), intercept=0.0)
