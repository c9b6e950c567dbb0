"""SVMs that choose their own parameters."""

from typing import Any, ClassVar, cast

from sklearn.utils.metaestimators import available_if

from widemargin.estimators.common.estimator import predictor_of
from widemargin.estimators.common.lazy import Classifier, Regressor
from widemargin.estimators.common.parameters import ClassOptions, VoteOptions, with_parameters
from widemargin.estimators.svm.classifiers import SVC
from widemargin.estimators.svm.regressors import SVR
from widemargin.estimators.svm.voting import gives_probabilities
from widemargin.estimators.tuning.base import TunedMachine, chosen_estimator, open_rules
from widemargin.estimators.tuning.data import SearchData
from widemargin.estimators.tuning.search import SearchResult
from widemargin.evaluation.intervals import ranked_errors
from widemargin.native.memory import Array
from widemargin.predictors.predictor import Predictor


def _has_probabilities(model: Any) -> bool:
    """A grid may turn them on too."""
    return bool(model.probability) or gives_probabilities(chosen_estimator(model))


@with_parameters
class TunedSVC(Classifier, TunedMachine, ClassOptions, VoteOptions):
    """An `SVC` whose parameters are chosen by cross-validation, for the price of a few fits.

    Parameters
    ----------
    probability : bool, default=False
        Also fit `predict_proba`, from the search's own out-of-fold decision values.
    """

    _model_type: ClassVar[type] = SVC
    _rules = open_rules(SVC._rules)

    def decision_function(self, X: Any) -> Array:
        """The chosen model's scores: see `SVC.decision_function`."""
        return cast(Array, self._best().decision_function(X))

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """Each row's probability of each class, in the order of `classes_`."""
        return cast(Array, self._best().predict_proba(X))

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return cast(Array, self._best().predict_log_proba(X))


@with_parameters
class TunedSVR(Regressor, TunedMachine):
    """An `SVR` whose parameters are chosen by cross-validation, with prediction intervals.

    Parameters
    ----------
    epsilon : float or None, default=None
        Like C: None is chosen, or with a grid is `SVR`'s default.
    """

    epsilon: float | None = None

    _model_type: ClassVar[type] = SVR
    _rules = open_rules(SVR._rules)

    predict = TunedMachine.predict

    @property
    def _predictor(self) -> Predictor:
        return predictor_of(self._best(), errors=self._errors)

    def predict_interval(self, X: Any, level: float = 0.9) -> Array:
        """A lower and an upper bound for each row, as two columns.

        They hold y for about a share `level` of rows that are drawn like the training rows. Their
        distance from the prediction is that quantile of the search's out-of-fold errors.
        """
        return self._head.intervals(self.predict(X), level)

    def _keep(self, data: SearchData, outcome: SearchResult, best: Any) -> None:
        residuals = data.targets[outcome.rows] - outcome.values[:, 0]
        self._errors = ranked_errors(residuals, data.weights[outcome.rows])
        super()._keep(data, outcome, best)
