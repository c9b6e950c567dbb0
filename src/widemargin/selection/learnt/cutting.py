"""A model with several times fewer vectors, where that costs next to nothing."""

from typing import Any

import numpy as np
from scipy.special import entr, rel_entr

from widemargin.estimators.common.estimator import predictor_of
from widemargin.native.memory import Array
from widemargin.predictors.heads import Head
from widemargin.selection.learnt.solving import Problem

_FEWEST_ROWS, _LEAST_CUT, _USUAL_VECTORS, _DEEPEST_CUT = 1000, 4, 1000, 10
_VECTORS_A_DEGREE = 2.5  # of freedom, below which a trial is hopeless
_AFFORDABLE = 0.004  # of the loss; the estimate of it is not exact


def with_fewer_vectors(problem: Problem, model: Any, head: dict[str, Any]) -> Any:
    """The model, or else one on landmarks whose loss on new rows would be all but the same.

    The two are compared on the training rows, by the values that they would have without each row.
    """
    rows = len(problem.y)
    count = min(rows // _LEAST_CUT, max(_USUAL_VECTORS, rows // _DEEPEST_CUT))
    if rows < _FEWEST_ROWS or not hasattr(model, "loo_values_") or not model.certificate_.converged:
        return model
    left_out, predictor = model.loo_values_.reshape(rows, -1), predictor_of(model, **head)
    pulls = predictor.values(problem.X) - left_out  # of each row, on its own value
    if _VECTORS_A_DEGREE * _degrees_of_freedom(model, pulls) > count:
        return model
    landmarks = problem.drawn(problem.residuals(model, left_out, slice(None)), count)
    small = problem.fitted(landmarks=landmarks)
    values = predictor_of(small).values(problem.X)
    # Each row pulls the small model too, by some share of its pull on the whole one.
    share = np.clip(np.vdot(values - left_out, pulls) / (np.vdot(pulls, pulls) or 1), 0, 1)
    excess = _excess(problem, predictor.head, left_out, values - share * pulls)
    return small if small.certificate_.converged and excess < _AFFORDABLE else model


def _degrees_of_freedom(model: Any, pulls: Array) -> float:
    """A row's pull is its residual times its leverage, and the leverages add up to this."""
    residuals = model.alpha * model.dual_coef_.reshape(pulls.shape)
    variance = 1.0 if getattr(model, "_is_softmax", False) else np.square(residuals).sum(1).mean()
    return float(np.vdot(residuals, pulls) / (variance or 1.0))


def _excess(problem: Problem, head: Head, whole: Array, small: Array) -> float:
    """The share by which the small model's loss is the greater, if the whole one is right."""
    weights = problem.weights
    if head.has_probabilities:
        right, own = head.probabilities(whole), head.probabilities(small)
        return float(weights @ rel_entr(right, own).sum(1) / (weights @ entr(right).sum(1) or 1))
    right, own, truth = (head.predict(each) for each in (whole, small, problem.y[:, None]))
    return float(weights @ (right - own) ** 2 / (2 * weights @ (right - truth) ** 2 or 1e-300))
