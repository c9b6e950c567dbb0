"""The linear models, which are tuned along a path of their penalty."""

import contextlib
import math
from typing import Any, ClassVar

import numpy as np
from scipy.special import log_softmax
from sklearn.base import clone

from widemargin.base.progress import Meter
from widemargin.estimators.common.estimator import predictor_of
from widemargin.estimators.linear.logistic import LogisticRegression
from widemargin.estimators.linear.paths import fit_path
from widemargin.estimators.linear.regression import LinearRegression, Ridge
from widemargin.estimators.linear.svm import LinearSVC, LinearSVR
from widemargin.estimators.tuning.space import moments, octave
from widemargin.evaluation.sigmoids import sigmoids_against_the_rest
from widemargin.native.memory import Array
from widemargin.predictors.heads import ClassScores, Head
from widemargin.selection.candidates.candidate import LOOSE_TOL, Candidate
from widemargin.selection.examples import Sample
from widemargin.selection.out_of_fold import in_time, time_left
from widemargin.selection.plan import FITS_IN_FOLDS, MOST_COMPARED, TUNING

_POWERS_OF_C = range(-2, 8)  # of 4, in units of one over the features' total variance
_FITS_ALONG_C = 3.5  # with warm starts
_LEAST_GAIN = 0.005  # of the loss, for which a larger C is worth trying
_FEWEST_STEPS = 3  # after the first
_FIRST_STEP = 0.1  # of a fit
_FEW_FEATURES, _MANY_FEATURES, _ROWS_PER_FEATURE = 10, 1500, 10
_SUM = "It multiplies each feature of a row by a weight and adds them up."


class LinearCandidate(Candidate):
    is_linear = takes_every_row = True
    _patience: ClassVar[int] = 1  # steps in a row without a gain, which end the path

    @property
    def _row_cost(self) -> float:
        return self.plan.outputs * (500 + min(50 * self.plan.width, 200 * self.plan.entries))

    def obstacle(self) -> str | None:
        return "it would have too many coefficients" if self.plan.is_too_wide else None

    def rows_within(self, share: float) -> int:
        return self.plan.rows(share * self.plan.budget / self._row_cost)

    def tuning_rows(self) -> int:
        cost = FITS_IN_FOLDS * _FITS_ALONG_C * self._row_cost
        return min(self.plan.rows(TUNING * self.plan.budget / cost, copies=5), MOST_COMPARED)

    def affords_folds(self) -> bool:
        return self.plan.affords_folds(_FIRST_STEP * self._row_cost * self.tuning_rows())

    def _path(self, sample: Sample) -> tuple[str, list[float]] | None:
        """The parameter to tune, if any, and its values from the most regularised."""
        estimator = self.estimator
        if "C" in self.request.parameters or isinstance(estimator, LinearRegression):
            return None
        variance = moments(sample.X, np.full(len(sample), 1 / len(sample)))[0]
        Cs = getattr(estimator, "C", 1) / octave(variance) * 4.0 ** np.array(_POWERS_OF_C)
        return ("alpha", (1 / Cs).tolist()) if isinstance(estimator, Ridge) else ("C", Cs.tolist())

    def _ends_path(self, fitted: Any) -> bool:
        """Whether a fold's model shows that the next step is not worth its time."""
        return False

    def tune(self, compared: int, deadline: float, meter: Meter) -> None:
        """Raise C, in all the folds together, for as long as the held-out loss falls."""
        estimator, sample = (
            self.estimator,
            self.sample(min(compared, self.plan.rows(self.most_tuned))),
        )
        if (planned := self._path(sample)) is None:
            return
        (name, settings), folds, limit, idle = planned, sample.folds, time_left(deadline), 0
        walker = clone(estimator).set_params(tol=LOOSE_TOL, time_limit=limit / len(folds))
        tests, least = [sample.X[test] for _, test in folds], math.inf
        tested = np.concatenate([test for _, test in folds])
        with contextlib.ExitStack() as stack:
            paths = [
                fit_path(walker, sample.X[rows], sample.y[rows], settings, sample.weights[rows])
                for rows, _ in folds
            ]
            for path in paths:
                stack.callback(path.close)
            for step, setting in enumerate(settings):
                parts, is_last = [], False
                for path, X in zip(paths, tests, strict=True):
                    time_left(deadline)
                    parts.append(predictor_of(fitted := in_time(next(path))).values(X))
                    is_last |= self._ends_path(fitted)
                values = np.concatenate(parts)
                loss = np.average(
                    self._losses(sample, tested, values), weights=sample.weights[tested]
                )
                is_own = self.request.metric is None  # or else the user's metric chooses
                if loss < least or not is_own:
                    record, best = self.scored(sample, folds, values), self.out_of_fold
                    if is_own or best is None or record.loss < best.loss:
                        self.out_of_fold = record
                        estimator.set_params(**{name: setting})
                meter.advance(1 / len(settings))
                idle = 0 if loss < (1 - _LEAST_GAIN) * least else idle + 1
                if is_last or (step >= _FEWEST_STEPS and idle >= self._patience):
                    return
                least = min(least, loss)

    def _losses(self, sample: Sample, rows: Array, values: Array) -> Array:
        """The model's own, which unlike accuracy have no ties and little noise."""
        if not self.examples.are_classes:
            return np.asarray(np.square((sample.y[rows] - values[:, 0]) / self.spread()))
        scores = np.hstack([-values, values]) if values.shape[1] == 1 else values
        own = sample.y[rows, None] == sample.classes
        if isinstance(self.estimator, LogisticRegression):
            return np.asarray(-log_softmax(scores / 2 if values.shape[1] == 1 else scores, 1)[own])
        return np.asarray(np.square(np.maximum(1 - np.where(own, scores, -scores), 0)).sum(axis=1))


class Logistic(LinearCandidate):
    name, title = "logistic", "Logistic regression"
    description = f"{_SUM} The sum is then turned into a probability."
    tasks, parameters = ("classification",), ("C", "class_weight", "tol")

    def _estimator(self) -> Any:
        return LogisticRegression()

    def _head_for(self, sample: Sample, rows: Array, values: Array) -> Head:
        return ClassScores(sample.classes, is_softmax=True)


class LeastSquares(LinearCandidate):
    name, title = "linear", "Least squares"
    description = f"{_SUM} The weights are those that make the squared errors smallest."
    tasks, parameters = ("regression",), ("tol",)

    def _estimator(self) -> Any:
        rows = min(self.tuning_rows(), len(self.examples.searched))
        most = min(max(_FEW_FEATURES, rows / _ROWS_PER_FEATURE), _MANY_FEATURES)
        return Ridge() if self.plan.width > most else LinearRegression()


class LinearSvm(LinearCandidate):
    name, title = "linear-svm", "Linear support vector machine"
    description = f"{_SUM} The weights are set by the rows that are hardest to get right."
    tasks, parameters = ("classification", "regression"), ("C", "epsilon", "class_weight", "tol")

    def _estimator(self) -> Any:
        spread = self.spread()
        return LinearSVC() if self.examples.are_classes else LinearSVR(C=spread, epsilon=spread / 8)

    def _head_for(self, sample: Sample, rows: Array, values: Array) -> Head:
        codes = sample.classes.searchsorted(sample.y[rows])
        return ClassScores(
            sample.classes, sigmoids_against_the_rest(values, codes, sample.weights[rows])
        )

    def _fit(self, estimator: Any, X: Any, rows: Array) -> dict[str, Any]:
        head = super()._fit(estimator, X, rows)
        if not self.examples.are_classes:
            return head
        if (sigmoids := self.sigmoids_for(rows)) is None:  # the rows' own scores are all there is
            codes = np.unique(self.examples.y[rows], return_inverse=True)[1]
            scores = estimator.decision_function(X)
            sigmoids = sigmoids_against_the_rest(scores, codes, self.examples.weights[rows])
        return head | {"sigmoids": sigmoids}
