"""SVMs that choose their own parameters."""

from collections.abc import Callable
from typing import Any, ClassVar, cast

from sklearn.utils.metaestimators import available_if

from widemargin.estimators.common.documentation import documented
from widemargin.estimators.common.estimator import predictor_of
from widemargin.estimators.common.lazy import Classifier, Regressor
from widemargin.estimators.common.rules import Rule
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


@documented
class TunedSVC(Classifier, TunedMachine):
    """An `SVC` whose parameters are chosen by cross-validation, for the price of a few fits.

    Parameters
    ----------
    {search}
    probability : bool, default=False
        Also fit `predict_proba`, from the search's own out-of-fold decision values.
    class_weight, decision_function_shape, break_ties
        As in `SVC`.

    Attributes
    ----------
    {choice}
    """

    _model_type: ClassVar[type] = SVC
    _rules: ClassVar[dict[str, Rule]] = open_rules(SVC._rules)

    def __init__(
        self,
        *,
        param_grid: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        kernel: str | Callable[[Any, Any], Any] | None = None,
        C: float | None = None,
        gamma: str | float | None = None,
        degree: int | None = None,
        coef0: float | None = None,
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        shrinking: bool = True,
        max_iter: int = -1,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
        verbose: bool | int = False,
        random_state: Any = None,
        device: str = "cpu",
    ) -> None:
        self.param_grid = param_grid
        self.cv = cv
        self.scoring = scoring
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.probability = probability
        self.class_weight = class_weight
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.tol = tol
        self.cache_size = cache_size
        self.shrinking = shrinking
        self.max_iter = max_iter
        self.time_limit = time_limit
        self.n_jobs = n_jobs
        self.warm_start = warm_start
        self.verbose = verbose
        self.random_state = random_state
        self.device = device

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


@documented
class TunedSVR(Regressor, TunedMachine):
    """An `SVR` whose parameters are chosen by cross-validation, with prediction intervals.

    Parameters
    ----------
    {search}
    epsilon : float or None, default=None
        Like C: None is chosen, or with a grid is `SVR`'s default.

    Attributes
    ----------
    {choice}
    """

    _model_type: ClassVar[type] = SVR
    _rules: ClassVar[dict[str, Rule]] = open_rules(SVR._rules)

    def __init__(
        self,
        *,
        param_grid: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        kernel: str | Callable[[Any, Any], Any] | None = None,
        C: float | None = None,
        gamma: str | float | None = None,
        degree: int | None = None,
        coef0: float | None = None,
        epsilon: float | None = None,
        tol: float = 1e-3,
        cache_size: float = 200,
        shrinking: bool = True,
        max_iter: int = -1,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
        verbose: bool | int = False,
        random_state: Any = None,
        device: str = "cpu",
    ) -> None:
        self.param_grid = param_grid
        self.cv = cv
        self.scoring = scoring
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.epsilon = epsilon
        self.tol = tol
        self.cache_size = cache_size
        self.shrinking = shrinking
        self.max_iter = max_iter
        self.time_limit = time_limit
        self.n_jobs = n_jobs
        self.warm_start = warm_start
        self.verbose = verbose
        self.random_state = random_state
        self.device = device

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
