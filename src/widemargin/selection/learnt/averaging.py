"""The average of a learnt kernel's function f and a linear candidate's scores g.

    (1 - share) f + share * scale * g

g is smooth, so the kernel can interpolate it on the same vectors. The average is then one kernel
model like any other, and is explained, compressed and exported as one.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from widemargin.estimators.common.estimator import predictor_of
from widemargin.estimators.ridge.models import KernelRidge
from widemargin.evaluation.metrics import Predictions
from widemargin.native.memory import Array
from widemargin.predictors.links import powered
from widemargin.selection.candidates.candidate import Candidate, Fitted
from widemargin.selection.learnt.solving import Problem
from widemargin.selection.out_of_fold import OutOfFold, in_time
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


class FoldFit(NamedTuple):
    """The kernel that one fold learnt."""

    train: Array  # rows of the table
    problem: Problem
    tested: Array  # the features of the fold's test rows


def best_average(
    own: Candidate, values: Array, partner: Candidate, folds: Iterable[FoldFit]
) -> tuple[Average, OutOfFold] | None:
    """If it clearly beats both. `values` are those of f in the folds.

    g itself costs nothing to try. But the interpolation decides, since that is what the model will
    have, and it cannot carry a date's trend on or use a column that the kernel has dropped.
    """
    assert partner.out_of_fold is not None
    g = _scores(own, partner.out_of_fold.predictions, np.arange(len(own.examples.classes)))
    if _clear_average(own, values, partner, g) is None:
        return None
    parts = []
    for train, problem, tested in folds:
        model = in_time(_interpolated(own, partner, problem, train, blind=True)[0])
        parts.append(predictor_of(model).values(tested))
    return _clear_average(own, values, partner, np.concatenate(parts))


def _clear_average(
    own: Candidate, f: Array, partner: Candidate, g: Array
) -> tuple[Average, OutOfFold] | None:
    assert own.out_of_fold is not None
    assert partner.out_of_fold is not None
    sample = own.sample(own.out_of_fold.size)
    # Many classes are fitted by least squares, whose scores are no log-odds.
    scale = float(f.std(axis=0).mean() / (g.std(axis=0).mean() or 1)) if f.shape[1] > 1 else 1.0
    records = {
        share: own.scored(sample, sample.folds, (1 - share) * f + share * scale * g)
        for share in _SHARES
    }
    share = min(records, key=lambda share: records[share].loss)
    found, rival = records[share], min(own.out_of_fold, partner.out_of_fold, key=lambda r: r.loss)
    if found.loss < (1 - _LEAST_GAIN) * rival.loss and found.clearly_beats(rival, _CLEAR_LEAD):
        return Average(partner, share, scale), found
    return None


def add_partner(
    own: Candidate, average: Average, problem: Problem, model: Any, rows: Array, *, blind: bool
) -> None:
    """Changes the `model` of these rows into the average."""
    linear_part, fitted = _interpolated(own, average.partner, problem, rows, blind=blind)
    for name in "dual_coef_", "intercept_":
        f = getattr(model, name)
        g = average.scale * getattr(linear_part, name).reshape(f.shape)
        setattr(model, name, f + average.share * (g - f))
    parts = model.certificate_, fitted.estimator.certificate_, linear_part.certificate_
    model.certificate_ = Certificate._of_all(parts)
    del model.loo_values_, model.loo_is_exact_
    model._prepare()


def _interpolated(
    own: Candidate, partner: Candidate, problem: Problem, rows: Array, *, blind: bool
) -> tuple[KernelRidge, Fitted]:
    """A kernel model with the scores that the partner's fit gives these rows, and that fit."""
    examples, given = own.examples, problem.estimator
    fitted = partner.on(examples).fit(rows, problem.deadline, blind=blind)
    found = examples.predictions(fitted.predictor, fitted.features, rows)
    g = _scores(own, found, np.unique(examples.y[rows]))
    ridge = _RIDGE * sum(term.weight for term in given.kernel.terms)
    settings = {name: getattr(given, name) for name in ("kernel", "tol", "cache_size", "n_jobs")}
    estimator = KernelRidge(ridge, fit_intercept=True, **settings)
    return replace(problem, estimator=estimator, y=g).fitted(), fitted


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
