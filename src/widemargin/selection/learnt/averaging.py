"""The average of a learnt kernel's function f and a linear candidate's scores g.

    (1 - share) f + share * scale * g

g is smooth, so the kernel can interpolate it on the same vectors. The average is then one kernel
model like any other, and is explained, compressed and exported as one.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from widemargin.estimators.ridge.models import KernelRidge
from widemargin.evaluation.metrics import Predictions
from widemargin.native.memory import Array
from widemargin.predictors.links import powered
from widemargin.selection.candidates.candidate import Candidate
from widemargin.selection.learnt.solving import Problem
from widemargin.selection.out_of_fold import OutOfFold
from widemargin.solvers.certificate import Certificate

_SHARES = 0.25, 0.5
_CLEAR_LEAD = 2  # standard errors
_LEAST_GAIN = 0.005  # of the loss
_LEAST_PROBABILITY = 1e-12
_RIDGE = 1e-3  # of the kernel's diagonal, for the interpolation


class Average(NamedTuple):
    partner: Candidate
    share: float
    scale: float  # which takes g to the units of f


def best_average(
    own: Candidate, values: Array, partner: Candidate, scored: Callable[[Array], OutOfFold]
) -> tuple[Average, OutOfFold] | None:
    """If it clearly beats both. `values` are those of f in the folds, which `scored` judges."""
    assert own.out_of_fold is not None
    assert partner.out_of_fold is not None
    classes = own.sample(own.out_of_fold.size).classes
    g = _scores(own, partner.out_of_fold.predictions, classes)
    # Many classes are fitted by least squares, whose scores are no log-odds.
    scale = (
        float(values.std(axis=0).mean() / (g.std(axis=0).mean() or 1)) if len(classes) > 2 else 1.0
    )
    records = {share: scored((1 - share) * values + share * scale * g) for share in _SHARES}
    share = min(records, key=lambda share: records[share].loss)
    found, rival = records[share], min(own.out_of_fold, partner.out_of_fold, key=lambda r: r.loss)
    if found.loss < (1 - _LEAST_GAIN) * rival.loss and found.clearly_beats(rival, _CLEAR_LEAD):
        return Average(partner, share, scale), found
    return None


def add_partner(
    own: Candidate, average: Average, problem: Problem, model: Any, rows: Array, *, blind: bool
) -> None:
    """Changes the `model` of these rows into the average."""
    examples = own.examples
    fitted = average.partner.on(examples).fit(rows, problem.deadline, blind=blind)
    found = examples.predictions(fitted.predictor, fitted.features, rows)
    g = average.scale * _scores(own, found, np.unique(examples.y[rows]))
    ridge = _RIDGE * sum(term.weight for term in model.kernel.terms)
    settings = {name: getattr(model, name) for name in ("kernel", "tol", "cache_size", "n_jobs")}
    copy = replace(
        problem, estimator=KernelRidge(ridge, fit_intercept=True, **settings), y=g
    ).fitted()
    for name in "dual_coef_", "intercept_":
        mine = getattr(model, name)
        setattr(
            model, name, mine + average.share * (getattr(copy, name).reshape(mine.shape) - mine)
        )
    parts = model.certificate_, fitted.estimator.certificate_, copy.certificate_
    model.certificate_ = Certificate._of_all(parts)
    del model.loo_values_, model.loo_is_exact_
    model._prepare()


def _scores(own: Candidate, given: Predictions, classes: Array) -> Array:
    """Log-odds, or numbers on the scale on which the kernel is fitted."""
    if not own.examples.are_classes:
        y = own.examples.y[own.examples.searched]
        kept = given.predicted if own.power == 1 else np.maximum(given.predicted, y.min())
        return np.asarray(powered(kept, own.power)[:, None])
    assert given.probabilities is not None
    logs = np.log(np.maximum(given.probabilities[:, classes], _LEAST_PROBABILITY))
    return np.asarray(
        np.diff(logs) if len(classes) == 2 else logs - logs.mean(axis=1, keepdims=True)
    )
