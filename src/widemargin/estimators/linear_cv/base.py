"""What the self-tuning linear models share: the folds, a path in each, and the last fit."""

import contextlib
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from widemargin.base.progress import Meter, progress_bar
from widemargin.base.warning import warn
from widemargin.estimators.common.callbacks import watched_fit
from widemargin.estimators.common.display import Facts, settings_text
from widemargin.estimators.common.estimator import fit_once
from widemargin.estimators.common.parameters import with_parameters
from widemargin.estimators.common.rules import Rule, check_parameters
from widemargin.estimators.linear.base import LinearModel
from widemargin.estimators.linear.paths import fit_path
from widemargin.estimators.tuning.data import SearchData
from widemargin.estimators.tuning.scoring import takes_weights
from widemargin.evaluation.splitters import Fold
from widemargin.native.memory import Array
from widemargin.native.threads import Team, single_threaded_blas, thread_count
from widemargin.predictors.supplied import take_rows

Result = TypeVar("Result")

_FOLDS = 5  # by default, if there are enough rows and groups
_WORTH_THREADS = 300_000  # entries of X; with fewer, the threads would only wait for Python

SCORING = Rule(
    lambda v: v is None or isinstance(v, str) or callable(v),
    "None, the name of a scorer, or a function of (estimator, X, y)",
)


@dataclass(frozen=True)
class PathData(SearchData):
    """The data of a search along paths."""

    originals = None  # the folds are scikit-learn's own, whatever copies the rows have
    # The caller's scorer need not be safe on several threads.
    _scoring: Any = field(default_factory=threading.Lock)

    def scorer(self, scorer: Any, rows: Array) -> Callable[[Any], float]:
        """Scores a model on these rows, which it sees as the caller gave them."""
        X, y = take_rows(self.table, rows), self.y[rows]
        weighs = self.weighted and takes_weights(scorer)
        extra = {"sample_weight": self.weights[rows]} if weighs else {}

        def score(model: Any) -> float:
            if hasattr(self.model, "feature_names_in_"):
                model.feature_names_in_ = self.model.feature_names_in_
            with self._scoring:
                return float(scorer(model, X, y, **extra))

        return score


class Path(NamedTuple):
    model: LinearModel  # unfitted
    values: Array  # of its alpha or C, in any order


class Choice(NamedTuple):
    """The model for all the rows, which may be fitted already, and what the search found."""

    model: LinearModel
    attributes: dict[str, Any]


@with_parameters
class SelfTuning(LinearModel):
    """It takes on the fitted attributes of the plain model that it chooses.

    Parameters
    ----------
    cv : int, splitter or iterable of (train, test), default=None
        As for `GridSearchCV`. None is 5 folds. With `groups`, a number keeps each group whole.
    n_jobs : int or None, default=None
        Threads, which take a fold each. None is every core that the process may use.

    Attributes
    ----------
    certificate_, coef_, intercept_
        Of the fit to all the rows with the chosen penalty.
    """

    cv: Any = None

    _plain: ClassVar[type[LinearModel]]
    _walk: ClassVar[Any] = staticmethod(fit_path)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the penalty, and fit all the rows with it.

        A row of weight k counts as k copies of it. `groups` goes to the splitter; given a number
        of folds, or none, it keeps each group whole.
        """
        check_parameters(self, self._rules)
        watched_fit(self, lambda: self._tune(X, y, sample_weight, groups), X, y, sample_weight)
        return self

    def _tune(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        data = PathData.of(self, X, y, sample_weight)
        with progress_bar(f"Tuning {type(self).__name__}", visible=self.verbose > 0) as bar:
            meter = Meter(bar.part(1.0))
            model, attributes = self._search(data, groups, meter.part(0.9))
            if not hasattr(model, "coef_"):
                fit_once(model, data.X, data.y, data.weights)
            meter.advance(1.0)
        for name in _fitted(self):
            delattr(self, name)
        self.__dict__.update(_fitted(model) | _fitted(data.model) | attributes)

    def _search(self, data: PathData, groups: Any, meter: Meter) -> Choice:
        raise NotImplementedError

    def _model(self, **chosen: Any) -> Any:
        """The plain model, with the parameters that the two share."""
        model = self._plain()
        shared = {name: value for name, value in vars(self).items() if name in vars(model)}
        return model.set_params(**shared | {"verbose": False} | chosen)

    def _folds(self, data: PathData, groups: Any) -> list[Fold]:
        if self.cv is not None:
            return data.folds(self.cv, groups)
        most = len(data.y) if data.classes is None else np.bincount(data.targets).max()
        most = most if groups is None else min(most, len(set(np.ravel(groups).tolist())))
        return data.folds(int(np.clip(most, 2, _FOLDS)), groups)

    def _along(
        self,
        data: PathData,
        folds: list[Fold],
        paths: Sequence[Path],
        judge: Callable[[Fold], Callable[[Any], Result]],
        meter: Meter,
    ) -> list[list[list[Result]]]:
        """For each fold, path and value, what that fold's judge makes of the fitted model."""
        results: list[Any] = [[[None] * len(path.values) for path in paths] for _ in folds]
        jobs = [(k, p) for k in range(len(folds)) for p in range(len(paths))]
        reasons: list[str] = []
        cores = thread_count(self.n_jobs)
        threads = min(cores, len(jobs)) if data.X.size >= _WORTH_THREADS else 1

        def walk(job: tuple[int, int]) -> None:
            fold, (model, values) = folds[job[0]], paths[job[1]]
            order = np.argsort(-values if hasattr(model, "alpha") else values, kind="stable")
            model, of = clone(model).set_params(n_jobs=cores // threads), judge(fold)
            X, y, weights = (each[fold.train] for each in (data.X, data.y, data.weights))
            fits = self._walk(model, X, y, values[order].tolist(), weights)
            with contextlib.closing(fits):
                for place, fitted in zip(order, fits, strict=True):
                    team.checkpoint()
                    reasons.append(fitted.certificate_.reason)
                    results[job[0]][job[1]][place] = of(fitted)
                    meter.advance(1 / (len(jobs) * len(values)))

        with single_threaded_blas(), Team(threads) as team:
            team.each(walk, jobs)
        if short := reasons.count("max_iter"):
            warn(
                f"{short} of the {len(reasons)} fits in the folds of {type(self).__name__} reached "
                "max_iter, so the choice may not be the best. Raise max_iter.",
                ConvergenceWarning,
            )
        return results

    def _own_facts(self) -> Facts:
        found = {name: getattr(self, f"{name}_", ()) for name in ("alpha", "C", "l1_ratio")}
        values = {name: set(np.ravel(value).tolist()) - {None} for name, value in found.items()}
        chosen = {name: each.pop() for name, each in values.items() if len(each) == 1}
        return [("Chosen", settings_text(chosen))] if chosen else []


def best_place(scores: Array) -> tuple[int, ...]:
    """Of the greatest mean over the first axis, the folds. One that has no score is passed over."""
    scored = scores[~np.isnan(scores).reshape(len(scores), -1).all(axis=1)]
    if len(scored) == 0 or np.isnan(sums := scored.sum(axis=0)).all():
        raise ValueError(
            "No fold has a score: each may test too few rows, or only one class. Use fewer folds, "
            "or another scoring."
        )
    return tuple(map(int, np.unravel_index(np.nanargmax(sums), sums.shape)))


def _fitted(model: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(model).items() if name.endswith("_")}
