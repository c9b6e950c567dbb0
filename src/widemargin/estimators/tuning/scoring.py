"""Scores a candidate from its held-out decision values, with any of scikit-learn's scorers."""

import copy
import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import fminbound
from sklearn.base import clone

from widemargin.base.warning import catch_warnings, warn
from widemargin.estimators.svm.calibration import sigmoids_from
from widemargin.estimators.tuning.data import SearchData
from widemargin.evaluation.splitters import Fold
from widemargin.native.memory import Array
from widemargin.predictors.supplied import take_rows


class _StandIn:
    """Passes for a fold's fitted model. It is really fitted only if a scorer needs more than
    its outputs on the fold's test rows."""

    def __init__(
        self, unfitted: Any, X: Any, outputs: dict[str, Callable[[], Any]], fit: Callable[[], Any]
    ) -> None:
        self._unfitted = unfitted
        self._X = X
        self._outputs = outputs
        self._fit = functools.cache(fit)

    def __getattr__(self, name: str) -> Any:
        if name not in self._outputs:
            known = name in vars(self._unfitted) or name.startswith("_") or name == "get_params"
            absent = not name.endswith("_") and not hasattr(self._unfitted, name)
            return getattr(self._unfitted if known or absent else self._fit(), name)

        def method(X: Any) -> Any:
            known = self._outputs[name]() if X is self._X else None
            return getattr(self._fit(), name)(X) if known is None else known

        method.__name__ = name  # scorers go by it
        return method

    def __sklearn_tags__(self) -> Any:
        return self._unfitted.__sklearn_tags__()


def scorer_for(scoring: Any) -> Any:
    from sklearn.metrics import get_scorer  # slow to import

    return get_scorer(scoring)


def takes_weights(scorer: Any) -> bool:
    if hasattr(scorer, "_accept_sample_weight"):  # scikit-learn's own ask their metric
        return bool(scorer._accept_sample_weight())
    return "sample_weight" in inspect.signature(scorer).parameters


class OwnValuesScore(NamedTuple):
    """A scoring that needs only the values of each row's own pairs, and may run on any thread."""

    of_folds: Callable[[list[Fold], Array], Array]


def pair_log_losses(own: Array, codes: Array, weights: Array) -> Array:
    """Each row's log loss, as nearly as the values of its own pairs tell it.

    It is log(1 + sum over the other classes of exp(-slope * margin)), with one slope for all pairs.
    """
    others = np.arange(own.shape[1]) + (np.arange(own.shape[1]) >= codes[:, None])
    margins = np.where(others > codes[:, None], own, -own)
    if own.shape[1] == 1 and (sigmoid := sigmoids_from(own, codes, weights)) is not None:
        [(slope, offset)] = sigmoid  # two classes are worth an offset too
        return np.asarray(np.logaddexp(0, np.where(codes, 1, -1) * (own[:, 0] * slope + offset)))

    def losses(log_slope: float) -> Array:
        odds = np.exp(np.minimum(-np.exp(log_slope) * margins, 50))
        return np.asarray(np.log1p(odds.sum(axis=1)))

    return losses(float(fminbound(lambda s: float(weights @ losses(s)), -2, 3, xtol=0.02)))


class FoldScorer:
    """Scores folds from their *responses*: what is kept of the test rows' decision values."""

    def __init__(self, data: SearchData, scoring: Any) -> None:
        self._own = scoring if isinstance(scoring, OwnValuesScore) else None
        scoring = None if self._own else scoring
        if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
            raise ValueError(
                "scoring must be None, the name of a scorer, or a function of (estimator, X, y). "
                f"Got {scoring!r}. A search has one score."
            )
        self._data, self._scoring = data, scoring
        default = "r2" if data.classes is None else "accuracy"
        # The default is computed here, as a scorer's checks take longer than a fold's solve.
        self.is_default = scoring is None or scoring == default
        if not self.is_default:
            self._scorer = scorer_for(scoring)
        self._weighs = data.weighted and (self.is_default or takes_weights(self._scorer))
        self.first_error: Exception | None = None

    def unfitted(self, model: Any) -> Any:
        """An unfitted model that can turn decision values into its outputs."""
        unfitted = copy.copy(model)
        if self._data.classes is not None:
            unfitted.classes_ = self._data.classes
        return unfitted

    def response(self, unfitted: Any, scores: Array) -> Array:
        """What to keep of some rows' scores, which have a column for each machine."""
        if self._data.classes is None:
            return scores[:, 0]
        return np.asarray(unfitted._head.predict(scores)) if self.is_default else scores

    def check(self, model: Any) -> None:
        """Try the scorer on made-up decision values, so that it fails before any work does."""
        if self.is_default:
            return
        data, unfitted = self._data, self.unfitted(model)
        rows, rng = np.arange(len(data.y)), np.random.default_rng(0)
        if data.classes is None:
            rows = rows[:: 1 + len(rows) // 200]
            response, sigmoids = rng.uniform(0.8, 0.9) * data.y[rows] + 0.1 * data.y.mean(), None
        else:
            rows = np.union1d(np.unique(data.targets, return_index=True)[1], rows[:200])
            pairs = len(data.classes) * (len(data.classes) - 1) // 2
            response, sigmoids = rng.normal(size=(len(rows), pairs)), np.tile([1.0, 0], (pairs, 1))
        try:
            with catch_warnings(action="ignore"):
                self._call(unfitted, Fold(rows, rows), response, lambda: sigmoids)
        except (AttributeError, TypeError, ValueError) as error:
            hint = " Set probability=True." * (
                "predict_proba" in str(error) and sigmoids is not None
            )
            labels = "a regression" if sigmoids is None else f"{len(unfitted.classes_)} classes"
            raise ValueError(
                f"scoring={self._scoring!r} does not suit this search, on {labels}: "
                f"{str(error).rstrip('.')}.{hint}"
            ) from error
        if data.weighted and not self._weighs:
            message = f"scoring={self._scoring!r} takes no sample_weight, so only the fits use it."
            warn(message)

    def scores(self, unfitted: Any, folds: list[Fold], responses: list[Array], own: Array) -> Array:
        """A score for each fold. `own` has the out-of-fold values of all their test rows."""
        if self._own:
            return self._own.of_folds(folds, own)
        if self.is_default:
            return np.array([self._default(*each) for each in zip(folds, responses, strict=True)])
        scores = np.full(len(folds), np.nan)
        for k, fold in enumerate(folds):
            calibrate = functools.partial(calibrated, unfitted, self._data, folds, own, fold.train)
            try:
                scores[k] = self._call(unfitted, fold, responses[k], calibrate)
            except (ArithmeticError, ValueError) as error:
                self.first_error = self.first_error or error
        return scores

    def _default(self, fold: Fold, response: Array) -> float:
        """Accuracy, or R**2."""
        truth, weights = self._data.targets[fold.test], self._data.weights[fold.test]
        if self._data.classes is not None:
            return float((weights * (response == truth)).sum() / weights.sum())
        missed = (weights * (truth - response) ** 2).sum()
        spread = (weights * (truth - np.average(truth, weights=weights)) ** 2).sum()
        if len(truth) < 2:
            return np.nan
        return float(1 - missed / spread if spread else missed == 0)

    def _call(
        self, unfitted: Any, fold: Fold, response: Array, calibrate: Callable[[], Array | None]
    ) -> float:
        data, X = self._data, self._rows(unfitted, fold.test, fold.train)

        def fit() -> Any:
            rows, train = self._rows(unfitted, fold.train, fold.train), fold.train
            return clone(unfitted).fit(rows, data.y[train], data.weights[train])

        def likeliest() -> Any:
            found = probabilities()
            return None if found is None else unfitted.classes_[found.argmax(axis=1)]

        @functools.cache
        def probabilities() -> Any:
            head = replace(unfitted._head, sigmoids=calibrate())
            return head.probabilities(response) if head.has_probabilities else None

        outputs: dict[str, Callable[[], Any]] = {"predict": response.copy}
        if data.classes is not None:
            outputs["predict"] = lambda: unfitted.classes_[unfitted._head.predict(response)]
            outputs["decision_function"] = lambda: unfitted._head.scores(response)
            if unfitted.probability:
                outputs |= {"predict_proba": probabilities, "predict": likeliest}
        extra = {"sample_weight": data.weights[fold.test]} if self._weighs else {}
        return float(
            self._scorer(_StandIn(unfitted, X, outputs, fit), X, data.y[fold.test], **extra)
        )

    def _rows(self, model: Any, rows: Array, train: Array) -> Any:
        if model.kernel == "precomputed":
            return self._data.X[np.ix_(rows, train)]
        return take_rows(self._data.table, rows)


def calibrated(
    model: Any, data: SearchData, folds: list[Fold], values: Array, trained: Array
) -> Array | None:
    """Sigmoids for a classifier of the `trained` rows, from the folds' values for those rows.

    A fold that lacked a class, or had far fewer rows, gives values of another kind and is left
    out. Returns None if too few remain.
    """
    assert data.classes is not None

    def is_alike(fold: Fold) -> bool:
        totals = np.bincount(data.targets[fold.train], data.weights[fold.train], len(everyone))
        return len(fold.train) >= 0.45 * most and bool(totals.all())

    most = min(len(trained), max(len(fold.train) for fold in folds))
    everyone, rows = data.classes, np.concatenate([fold.test for fold in folds])
    alike = np.repeat([*map(is_alike, folds)], [len(fold.test) for fold in folds])
    usable = alike & np.isin(rows, trained)
    labels, weights = data.targets[rows[usable]], data.weights[rows[usable]]
    return sigmoids_from(values[usable], labels, weights * data.class_weights(model)[labels])
