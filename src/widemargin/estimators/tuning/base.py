"""What `TunedSVC` and `TunedSVR` share: the frame of a fit, and the way to the chosen model."""

import copy
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from widemargin.base.progress import progress_bar
from widemargin.base.warning import warn
from widemargin.estimators.common.callbacks import Watched, watched_fit
from widemargin.estimators.common.display import Displayed, Facts, settings_text
from widemargin.estimators.common.estimator import predictor_of
from widemargin.estimators.common.parameters import DualOptions, with_parameters
from widemargin.estimators.common.rules import NONE, Rule, check_parameters
from widemargin.estimators.tuning.data import SearchData, splits_by_row
from widemargin.estimators.tuning.search import SearchResult, grid_points, refit, search
from widemargin.estimators.tuning.space import CHOSEN
from widemargin.estimators.tuning.trials import configured
from widemargin.evaluation.keyed_samples import seed_of
from widemargin.native.jit import clock
from widemargin.native.memory import Array
from widemargin.predictors.predictor import Predictor

_SEARCH_SHARE = 0.75  # of time_limit; the rest is kept for the last fit
_OF_THE_SEARCH = ("param_grid", "cv", "scoring", "time_limit", "verbose")


def chosen_estimator(model: Any) -> Any:
    """What a fitted search chose. Any other model is itself."""
    return getattr(model, "best_estimator_", model)


def _is_cv(value: Any) -> bool:
    if isinstance(value, Integral | str):
        return isinstance(value, Integral) and int(value) >= 2
    return value is None or hasattr(value, "split") or isinstance(value, Iterable)


_CV = Rule(_is_cv, "a number of folds, 2 or more, a splitter, or pairs of train and test rows")


def open_rules(rules: dict[str, Rule]) -> dict[str, Rule]:
    """A model's rules, with None allowed for whatever the search can choose."""
    return rules | {name: NONE | rules[name] for name in CHOSEN}


@with_parameters
class TunedMachine(DualOptions, Watched, Displayed):
    """An SVM whose parameters are chosen by cross-validation.

    Parameters
    ----------
    param_grid : dict, list of dicts or None, default=None
        The candidates, as for `GridSearchCV`. With None, the ranges are derived from the data.
    cv : int, splitter or iterable of (train, test), default=5
        As for `GridSearchCV`. Without a grid, a number of folds shuffles the rows. With `groups`,
        it keeps each group whole.
    scoring : str, callable or None, default=None
        One of scikit-learn's scorers, or a function of (estimator, X, y). None is accuracy,
        or R**2.
    kernel, C, gamma, degree, coef0 : default=None
        A value is kept, unless the grid sets it. None is chosen, or with a grid is the default.
    time_limit : float or None, default=None
        Seconds for the search and the last fit together. If it cuts in, there is a warning.
    random_state : int, RandomState or None, default=None
        Draws the subsamples and the shuffle of a search without a grid. None is a fixed seed.
    warm_start : bool, default=False
        Start the last fit from the one before. The search always starts afresh.

    Attributes
    ----------
    best_estimator_, best_params_, best_score_, best_index_, cv_results_, n_splits_
        As in `GridSearchCV`. The fitted attributes of `best_estimator_`, such as `certificate_`,
        can also be read from this estimator.
    screening_results_ : dict
        The candidates that a search without a grid tried on subsamples, with their `n_rows`.
    timed_out_ : bool
        Whether `time_limit` cut the search short.
    """

    param_grid: Any = None
    cv: Any = 5
    scoring: Any = None
    kernel: str | Callable[[Any, Any], Any] | None = None
    C: float | None = None
    gamma: str | float | None = None
    degree: int | None = None
    coef0: float | None = None
    random_state: Any = None

    _model_type: ClassVar[type]
    _rules: ClassVar[dict[str, Rule]]

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Choose the parameters by cross-validation, and then fit all the rows with them.

        `sample_weight` counts in the fits and in the scores; `groups` goes to the splitter, and a
        number of folds keeps each group whole. Probabilities and intervals use the same folds.
        """
        watched_fit(self, lambda: self._search(X, y, sample_weight, groups), X, y, sample_weight)
        return self

    def _search(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        started, limit = clock(), self.time_limit
        check_parameters(self, self._rules | {"cv": _CV})
        model, seed = self._model(), seed_of(self.random_state)
        grid = None if self.param_grid is None else grid_points(model, self.param_grid)
        kernels = [point.get("kernel", model.kernel) for point in grid or [{}]]
        # The rows are checked for the strictest kernel, and a function is the most lenient.
        data = SearchData.of(
            configured(model, {"kernel": min(kernels, key=callable)}), X, y, sample_weight
        )
        cv = 5 if self.cv is None else self.cv
        folds = data.folds(cv, groups, seed=None if grid else seed)
        deadline = started + _SEARCH_SHARE * (limit or math.inf)
        with progress_bar(f"Tuning {type(model).__name__}", visible=self.verbose > 0) as bar:
            searched, fitted = bar.part(0.9), bar.part(0.1)
            outcome = search(
                model,
                data,
                folds,
                grid=grid,
                pinned={n: v for n in CHOSEN if (v := getattr(self, n, None)) is not None},
                scoring=self.scoring,
                deadline=deadline,
                seed=seed,
                report=searched,
            )
            splits = len(outcome.folds)
            is_by_row = groups is None and splits_by_row(cv)
            if is_by_row and self._needs_values(model, outcome) and data.leaks(outcome.folds):
                # The caller's folds give the scores, but not probabilities or intervals.
                folds = data.folds(5, seed=seed)
                fair = search(model, data, folds, grid=[outcome.params], deadline=deadline)
                outcome = replace(outcome, folds=fair.folds, rows=fair.rows, values=fair.values)
            if outcome.timed_out:
                self._warn_of_time(outcome)
            if self.warm_start and hasattr(self, "best_estimator_"):
                model = copy.copy(self.best_estimator_).set_params(**model.get_params())
            left = limit and max(started + limit - clock(), 0.1 * limit)
            best = refit(model, data, outcome, time_limit=left, is_by_row=is_by_row)
            self._keep(data, outcome, best)
            self.n_splits_ = splits
            if fitted is not None:
                fitted(1.0)

    def _needs_values(self, model: Any, outcome: SearchResult) -> bool:
        """Whether the out-of-fold values will be used: a regressor always has intervals."""
        return bool(getattr(configured(model, outcome.params), "probability", True))

    def _model(self) -> Any:
        """The unfitted SVM, with this estimator's parameters where they are set."""
        model = self._model_type()
        given = {name: getattr(self, name) for name in vars(model) if name not in _OF_THE_SEARCH}
        return configured(model, {k: v for k, v in given.items() if v is not None})

    def _warn_of_time(self, outcome: SearchResult) -> None:
        choice = "no candidate was scored, so it takes the first"
        if not math.isnan(outcome.score):
            choice = f"it takes the best so far, judged on {len(set(outcome.rows.tolist())):,} rows"
        warn(
            f"time_limit={self.time_limit:g} s cut the search of {type(self).__name__} short: "
            f"{choice}. Another run may choose differently. Raise time_limit to finish it.",
            ConvergenceWarning,
        )

    def _keep(self, data: SearchData, outcome: SearchResult, best: Any) -> None:
        self.best_estimator_, self.best_params_ = best, outcome.params
        self.best_score_, self.best_index_ = outcome.score, outcome.index
        self.cv_results_, self.screening_results_ = outcome.results, outcome.screening
        self.timed_out_ = outcome.timed_out

    def _own_facts(self) -> Facts:
        chosen = "Chosen", settings_text(self.best_params_)
        return [chosen, ("Cross-validated score", f"{self.best_score_:.4g}")]

    def _best(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_

    @property
    def _predictor(self) -> Predictor:
        return predictor_of(self._best())

    def predict(self, X: Any) -> Array:
        """The chosen model's prediction for each row."""
        predictions: Array = self._best().predict(X)
        return predictions

    def __getattr__(self, name: str) -> Any:
        """The chosen model's fitted attributes are this one's too."""
        if name.endswith("_") and not name.startswith("_") and "best_estimator_" in vars(self):
            return getattr(self.best_estimator_, name)
        return object.__getattribute__(self, name)  # raises the usual error

    def __sklearn_is_fitted__(self) -> bool:
        return "best_estimator_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = True
        return tags
