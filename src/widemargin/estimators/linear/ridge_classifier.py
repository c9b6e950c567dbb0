"""Classification by ridge regression."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.multiclass import is_multilabel
from sklearn.utils.validation import check_is_fitted

from widemargin.base.partitioned import each
from widemargin.base.progress import ProgressBar
from widemargin.base.validation import checked_weights
from widemargin.estimators.common.labels import Tally, class_multipliers
from widemargin.estimators.common.lazy import by_blocks
from widemargin.estimators.common.parameters import RidgeOptions, with_parameters
from widemargin.estimators.linear.base import LinearClassifier, LinearFit
from widemargin.estimators.linear.history import KeptRows, RowHistory
from widemargin.estimators.linear.incremental import IncrementalClassifier
from widemargin.estimators.linear.incremental_squares import IncrementalLeastSquares
from widemargin.estimators.linear.regression import Ridge, ridge_fits
from widemargin.native.memory import Array
from widemargin.native.rows import dense
from widemargin.native.threads import Team
from widemargin.predictors.heads import ClassScores, ValueHead
from widemargin.predictors.predictor import Predictor
from widemargin.solvers.certificate import Certificate


def _signs(codes: Array, classes: int) -> Array:
    """A column for each class, or for the second of two."""
    return np.where(codes[:, None] == np.arange(int(classes == 2), classes), 1.0, -1.0)


@with_parameters
class RidgeClassifier(
    RidgeOptions, IncrementalLeastSquares, IncrementalClassifier, LinearClassifier
):
    """Ridge regression on targets of 1 for a row's own class and -1 for the others.

    All the classes share one factorisation, so with many of them it is the fastest classifier.
    If a row may have several labels, y is a matrix of 0 and 1 with a column for each, and so is
    the prediction. `partial_fit` is exact as for `Ridge`, and needs fixed class weights.
    """

    _rules = Ridge._rules
    _is_multilabel = False

    @by_blocks
    def decision_function(self, X: Any) -> Array:
        """A score for each class or label; with two classes, one, positive for the second."""
        if not self._is_multilabel:
            return self._apply(X, "scores")
        check_is_fitted(self)
        scores = Predictor(self._function, np.ravel(self.intercept_), ValueHead(is_flat=False))
        return scores.predict(self._checked_rows(X, reset=False))

    @by_blocks
    def predict(self, X: Any) -> Array:
        """Each row's class, or else 1 for each of its labels and 0 for the others."""
        if not self._is_multilabel:
            return self._apply(X, "predict")
        return np.asarray(self.decision_function(X) > 0, np.int64)

    @property
    def _head(self) -> ClassScores:
        if self._is_multilabel:
            raise ValueError(
                "This RidgeClassifier gives a row several labels, which only its own methods can "
                "do. For anything else, fit a model to each label."
            )
        return super()._head

    def _checked_targets(self, y: Any, X: Any) -> Any:
        if not is_multilabel(y):
            return super()._checked_targets(y, X)
        y = np.asarray(dense(y))
        super()._checked_targets(y[:, 0], X)
        return y > 0

    @contextmanager
    def _checked_input(self, X: Any, y: Any, sample_weight: Any) -> Iterator[tuple[Any, Any, Any]]:
        """From here on it is a regression on the signs."""
        with super()._checked_input(X, y, sample_weight) as (X, y, weights):
            self.__dict__.pop("_is_multilabel", None)
            if y.ndim == 2:
                yield X, self._label_signs(y), weights
            else:
                labels = self._labels(y, weights)
                yield X, each(_signs, labels.codes, len(labels.classes)), labels.weights

    def _label_signs(self, y: Array) -> Array:
        if self.class_weight is not None:
            raise ValueError(
                "class_weight needs one class for each row, but y has several labels. Use "
                "sample_weight."
            )
        self.classes_, self.class_weight_ = np.arange(y.shape[1]), np.ones(y.shape[1])
        self._is_multilabel = True
        return np.where(y, 1.0, -1.0)

    def _checked_batch(
        self, y: Any, weights: Array, classes: Any, last: RowHistory | None
    ) -> tuple[Array, Tally | None]:
        if last is not None and (y.ndim == 2) != self._is_multilabel:
            raise ValueError("y must be a matrix of labels in every batch, or else in none.")
        if y.ndim == 2:
            return self._label_signs(y), None
        if last is not None and last.tally is None:  # the classes of a plain fit all have rows
            last = last._replace(tally=Tally(self.classes_, np.ones(len(self.classes_))))
        return super()._checked_batch(y, weights, classes, last)

    def _extend(
        self, last: RowHistory | None, batch: KeptRows, tally: Any, team: Team, bar: ProgressBar
    ) -> None:
        if tally is not None:
            multipliers = class_multipliers(self.class_weight, *tally)
            has_changed = last is not None and (multipliers != self.class_weight_).any()
            if self.class_weight == "balanced" or has_changed:
                raise ValueError(
                    "RidgeClassifier cannot weigh its earlier rows anew, so partial_fit needs the "
                    "same class_weight in every call, and not 'balanced'. Give a dict."
                )
            if len(tally.classes) < 2:
                raise ValueError("Classification needs at least 2 classes, but classes has 1.")
            self.classes_, self.class_weight_ = tally.classes, multipliers
            codes = tally.classes.searchsorted(batch.y)
            weights = checked_weights(batch.weights * multipliers[codes], len(codes))
            batch = KeptRows(batch.X, _signs(codes, len(tally.classes)), weights)
        super()._extend(last, batch, tally, team, bar)

    def _prepare(self) -> None:
        super()._prepare()
        if self._is_multilabel and self._outputs != len(self.classes_):
            raise ValueError(f"coef_ has the wrong shape, {self.coef_.shape}.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _solve(self, job: LinearFit, y: Any, weights: Array) -> tuple[Array, list[Certificate]]:
        classes = len(self.classes_)
        count = 1 if classes == 2 and not self._is_multilabel else classes
        fits = ridge_fits(job, y, count, weights, self.alpha, positive=bool(self.positive))
        self.n_iter_ = np.array([fit.certificate.iterations for fit in fits], np.int32)
        return np.column_stack([fit.w for fit in fits]), [fit.certificate for fit in fits]

    def _keep(self, coef: Array, intercept: Array, y: Array) -> None:
        self.coef_ = coef[0] if len(coef) == 1 else coef  # as scikit-learn has it
        self.intercept_ = intercept if self.fit_intercept else 0.0
