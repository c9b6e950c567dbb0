"""The models that are compared, and how each one's parameters are chosen."""

import contextlib
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import log_softmax
from sklearn.base import clone

from widemargin.base.progress import Meter
from widemargin.estimators.linear.logistic import LogisticRegression
from widemargin.estimators.linear.paths import fit_path
from widemargin.estimators.linear.regression import LinearRegression, Ridge
from widemargin.estimators.linear.svm import LinearSVC, LinearSVR
from widemargin.estimators.svm.classifiers import SVC, NuSVC
from widemargin.estimators.svm.regressors import SVR, NuSVR
from widemargin.estimators.tuning.data import SearchData
from widemargin.estimators.tuning.scoring import calibrated
from widemargin.estimators.tuning.search import search
from widemargin.estimators.tuning.space import CHOSEN, moments, octave
from widemargin.native.memory import Array
from widemargin.selection.out_of_fold import (
    OutOfFold,
    OutOfTimeError,
    in_time,
    outputs_of,
    time_left,
)
from widemargin.selection.plan import HARDEST, Effort
from widemargin.selection.request import Request
from widemargin.selection.samples import Sample

_TOL = 1e-3  # of a kernel SVM whose target has a spread of 1, and of linear models in the folds
_SEARCH_CACHE, _FRUGAL_CACHE = 400, 100  # MB
_POWERS_OF_C = range(-2, 8)  # of 4, in units of one over the features' total variance
_LEAST_GAIN = 0.005  # of the loss, for which a larger C is worth trying
_FEW_FEATURES, _MANY_FEATURES, _ROWS_PER_FEATURE = 10, 1500, 10


@dataclass
class Contender:
    model: str
    estimator: Any  # unfitted, with the best parameters so far
    trial: OutOfFold | None = None
    sigmoids: Array | None = None  # of a kernel classifier's pairs, from its search
    fault: str = ""  # why a fold could not be fitted
    effort: Effort = HARDEST  # of a kernel SVM, until it is measured


def enter(model: str, sample: Sample, request: Request) -> Contender:
    """A model with the caller's parameters, and for the others what suits data of this scale."""
    given = {name: value for name, value in request.parameters.items() if name != "class_weight"}
    if request.is_frugal:
        given.setdefault("cache_size", _FRUGAL_CACHE)
    spread = _spread(sample)
    estimator: Any
    if model == "svm":
        if sample.classes:
            estimator = NuSVC() if "nu" in given else SVC()
        elif request.is_one_svm:
            estimator = (NuSVR if "nu" in given else SVR)(C=spread)
        else:
            estimator = SVR(C=spread, epsilon=spread / 8, tol=_TOL * spread)
    elif model == "linear":
        rows, width = sample.X.shape
        is_wide = width > min(max(_FEW_FEATURES, rows / _ROWS_PER_FEATURE), _MANY_FEATURES)
        estimator = Ridge() if is_wide else LinearRegression()
    elif model == "logistic":
        estimator = LogisticRegression()
    else:
        estimator = LinearSVC() if sample.classes else LinearSVR(C=spread, epsilon=spread / 8)
    accepted = {name: value for name, value in given.items() if name in estimator.get_params()}
    return Contender(model, estimator.set_params(**accepted, n_jobs=request.n_jobs))


def _spread(sample: Sample) -> float:
    return 1.0 if sample.classes else octave(float(sample.y.std()))


def _in_units(parameters: dict[str, Any], unit: float) -> dict[str, Any]:
    """The same model's parameters for a target that is multiplied by `unit`."""
    return {k: unit * v if k in ("C", "epsilon") else v for k, v in parameters.items()}


def tune_kernel(
    entry: Contender, sample: Sample, request: Request, deadline: float, meter: Meter
) -> None:
    time_left(deadline)
    cache = request.parameters.get(
        "cache_size", _FRUGAL_CACHE if request.is_frugal else _SEARCH_CACHE
    )
    model = clone(entry.estimator).set_params(cache_size=cache, tol=_TOL)
    # The search sees a target of spread 1. Dividing by a power of two is exact, so the target's
    # units cannot change the choice.
    spread = _spread(sample)
    y = sample.y if sample.classes else sample.y / spread
    pinned = _in_units({k: v for k, v in request.parameters.items() if k in CHOSEN}, 1 / spread)
    data, folds, done = SearchData.of(model, sample.X, y, sample.weights), sample.folds(), [0.0]

    def report(share: float) -> None:
        meter.advance(share - done[0])
        done[0] = share

    pinned["kernel"] = request.kernel
    outcome = search(model, data, folds, pinned=pinned, deadline=deadline, report=report)
    if len(outcome.rows):
        entry.estimator.set_params(**_in_units(outcome.params, spread))
        values, judged = spread * outcome.values, np.union1d(*outcome.folds[0])
        if sample.classes:
            entry.sigmoids = calibrated(model, data, outcome.folds, values, judged)
        if sample.classes <= 2:  # with more, a row's own pairs do not tell the vote
            outputs = (values[:, 0] <= 0).astype(np.intp) if sample.classes else values[:, 0]
            entry.trial = replace(OutOfFold.of(sample, outcome.folds, outputs), size=len(judged))
    if outcome.timed_out:
        raise OutOfTimeError


def tune_linear(entry: Contender, sample: Sample, deadline: float, meter: Meter) -> None:
    """Raise C, in all the folds together, for as long as the held-out loss falls."""
    estimator, folds = entry.estimator, sample.folds()
    name = "alpha" if isinstance(estimator, Ridge) else "C"
    variance = moments(sample.X, np.full(len(sample), 1 / len(sample)))[0]
    Cs = getattr(estimator, "C", 1) / octave(variance) * 4.0 ** np.array(_POWERS_OF_C)
    values = (1 / Cs if name == "alpha" else Cs).tolist()
    walker = clone(estimator).set_params(tol=_TOL, time_limit=time_left(deadline) / len(folds))
    tests, least = [sample.X[test] for _, test in folds], math.inf
    with contextlib.ExitStack() as stack:
        paths = [
            stack.enter_context(
                contextlib.closing(
                    fit_path(walker, sample.X[rows], sample.y[rows], values, sample.weights[rows])
                )
            )
            for rows, _ in folds
        ]
        for power, value in zip(_POWERS_OF_C, values, strict=True):
            outputs = []
            for path, X in zip(paths, tests, strict=True):
                time_left(deadline)
                outputs.append(outputs_of(in_time(next(path)), X))
            trial = OutOfFold.of(sample, folds, np.concatenate(outputs))
            loss = _smooth_loss(entry.model, sample, trial)
            if loss < least:
                entry.trial = trial
                estimator.set_params(**{name: value})
            meter.advance(1 / len(values))
            if power > 0 and not loss < (1 - _LEAST_GAIN) * least:
                return
            least = min(least, loss)


def _smooth_loss(model: str, sample: Sample, trial: OutOfFold) -> float:
    """The model's own loss, which unlike accuracy has no ties and little noise."""
    if not sample.classes:
        return 1 - trial.score
    truth, scores = sample.y[trial.tested], trial.outputs
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    own = truth[:, None] == np.arange(sample.classes)
    if model == "logistic":
        losses = -log_softmax(scores / 2 if sample.classes == 2 else scores, axis=1)[own]
    else:
        losses = np.square(np.maximum(1 - np.where(own, scores, -scores), 0)).sum(axis=1)
    return float(np.average(losses, weights=sample.weights[trial.tested]))
