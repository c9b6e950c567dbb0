"""The way into tuning, for `TunedSVC`, `TunedSVR` and whatever compares them with other models.

data = SearchData.of(model, X, y)
outcome = search(model, data, data.folds(5), deadline=clock() + 30)
fitted = refit(model, data, outcome)
"""

import difflib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

from widemargin.base.progress import Meter
from widemargin.base.warning import warn
from widemargin.estimators.common.rules import check_parameters
from widemargin.estimators.svm.training import check_square
from widemargin.estimators.tuning.automatic import choose
from widemargin.estimators.tuning.data import SearchData
from widemargin.estimators.tuning.results import cv_results, screening_results
from widemargin.estimators.tuning.scoring import FoldScorer, calibrated
from widemargin.estimators.tuning.space import SearchSpace
from widemargin.estimators.tuning.stage import SearchContext, Stage
from widemargin.estimators.tuning.trials import Trial, configured
from widemargin.evaluation.splitters import Fold
from widemargin.native.memory import Array
from widemargin.native.threads import Team, thread_count
from widemargin.solvers.dual.path import OUT_OF_TIME, UNCONVERGED


@dataclass(frozen=True)
class SearchResult:
    """What a search chose, with the scores behind the choice."""

    params: dict[str, Any]
    index: int  # of the choice in `results`
    score: float  # NaN if time ran out before any candidate was scored
    results: dict[str, Any]  # as `cv_results_`, for the stage that made the choice
    screening: dict[str, Any]  # the candidates of the other stages
    folds: list[Fold]  # of that stage: the caller's, or their parts within a subsample
    rows: Array  # the test rows of those folds, one after another
    # The choice's out-of-fold values for `rows`. Regression has one column, the prediction. A
    # classifier has the pairs of the row's own class as in `dual_coef_`, positive for the first.
    values: Array
    timed_out: bool


def grid_points(model: Any, grid: Any) -> list[dict[str, Any]]:
    """The candidates of a grid in `GridSearchCV`'s order, each checked against the model."""
    from sklearn.model_selection import ParameterGrid  # slow to import

    points, known = list(ParameterGrid(grid)), model.get_params(deep=False)
    if not points:
        raise ValueError("param_grid is an empty list. Leave it out to have the ranges chosen.")
    for point in points:
        for name in sorted(point.keys() - known.keys(), key=str):
            plain = str(name).rpartition("__")[2].lower()
            spellings = {each.lower(): each for each in known}
            near = difflib.get_close_matches(plain, spellings, 1)
            hint = (
                f"Did you mean {spellings[near[0]]!r}?" if near else f"It has {', '.join(known)}."
            )
            raise ValueError(
                f"param_grid names {name!r}, which {type(model).__name__} does not have. {hint}"
            )
        check_parameters(configured(model, point), model._rules)
    return points


def _check_against_data(model: Any, data: SearchData) -> None:
    if data.classes is not None:
        configured(model, {"classes_": data.classes})._head.check_ties()
        data.class_weights(model)
    if model.kernel == "precomputed":
        check_square(data.X)


def search(
    model: Any,
    data: SearchData,
    folds: list[Fold],
    *,
    grid: list[dict[str, Any]] | None = None,
    pinned: Mapping[str, Any] | None = None,
    scoring: Any = None,
    deadline: float = math.inf,
    most_rows: float = math.inf,
    seed: int = 0,
    report: Callable[[float], None] | None = None,
) -> SearchResult:
    """Choose parameters for an unfitted `SVC` or `SVR`.

    `grid` comes from `grid_points`. Without one, all of `space.CHOSEN` that is not `pinned` is
    chosen, on subsamples drawn by `seed` that grow to `most_rows`. `deadline` is on the `clock`
    of `native.jit`; the outcome says if it cut in, and to warn of that is left to the caller.
    `report` hears the share of the work that is done.
    """
    scorer, meter = FoldScorer(data, scoring), Meter(report)
    models = [configured(model, point) for point in grid or [dict(pinned or {})]]
    for each in models:
        _check_against_data(each, data)
    scorer.check(min(models, key=lambda each: bool(getattr(each, "probability", False))))

    with Team(thread_count(model.n_jobs)) as team:
        context = SearchContext(model, data, scorer, team, deadline)
        if grid is None:
            space = SearchSpace(data, dict(pinned or {}))
            stages = choose(context, space, folds, seed=seed, most_rows=most_rows, meter=meter)
        else:
            built_in = not any(callable(m.kernel) or m.kernel == "precomputed" for m in models)
            stages = [Stage(context, np.arange(len(data.y)), folds, built_in=built_in)]
            stages[0].run([Trial(point, (k,)) for k, point in enumerate(grid)], meter)
    meter.advance(1.0)
    return _conclude(stages, scorer)


def _deciding(stages: list[Stage]) -> Stage:
    """The largest stage with a leader, unless it was cut off before it tried the last leader."""
    chosen = stages[0]
    for stage in stages[1:]:
        scored = [each.params for each in stage.candidates if each.ending != OUT_OF_TIME]
        if stage.leader and (chosen.leader is None or chosen.leader.params in scored):
            chosen = stage
    return chosen


def _conclude(stages: list[Stage], scorer: FoldScorer) -> SearchResult:
    stage, timed_out = _deciding(stages), stages[-1].out_of_time
    _warn_of_faults(stage, scorer, timed_out=timed_out)
    best = stage.leader or next(each for each in stage.candidates if each.ending == OUT_OF_TIME)
    candidates = sorted(stage.candidates, key=lambda candidate: candidate.precedence)
    return SearchResult(
        best.params,
        candidates.index(best),
        best.score,
        cv_results(candidates),
        screening_results([other for other in stages if other is not stage]),
        stage.folds,
        stage.tested if stage.leader else stage.tested[:0],
        stage.values,
        timed_out,
    )


def _warn_of_faults(stage: Stage, scorer: FoldScorer, *, timed_out: bool) -> None:
    candidates = stage.candidates
    error = next((each.error for each in candidates if each.error), scorer.first_error)
    cause = f"The first error was: {error}" if error else "The scorer gave NaN on some fold."
    solved = [each for each in candidates if each.error or each.ending <= UNCONVERGED]
    if stage.leader is None and not (timed_out and stage.out_of_time):
        cause = cause if solved else "All were too slow to solve: scale the columns of X."
        raise ValueError(f"None of the {len(candidates)} candidates has a score. {cause}")
    if lost := sum(math.isnan(each.score) for each in solved):
        message = f"{lost} of {len(candidates)} candidates score NaN, and cannot win. {cause}"
        warn(message, FitFailedWarning)
    if short := [each.params for each in candidates if each.ending == UNCONVERGED]:
        warn(
            f"{len(short)} of {len(candidates)} candidates did not converge in every fold, and are "
            f"scored as they stood. The first is {short[0]}.",
            ConvergenceWarning,
        )


def refit(
    model: Any,
    data: SearchData,
    outcome: SearchResult,
    *,
    time_limit: float | None = None,
    is_by_row: bool = True,
) -> Any:
    """The chosen model, fitted to all rows. Its probabilities come from the search's values.

    `is_by_row` says that random folds would do as well for them.
    """
    best, sigmoids = configured(model, outcome.params), None
    kept = {
        name: getattr(best, name) for name in ("time_limit", "probability") if hasattr(best, name)
    }
    if kept.get("probability") and len(outcome.rows):
        trained = np.union1d(outcome.rows, outcome.folds[-1].train)
        sigmoids = calibrated(best, data, outcome.folds, outcome.values, trained)
        best.probability = sigmoids is None  # only then must it cross-validate for itself
        if sigmoids is None and not is_by_row:
            warn(
                "The folds of cv test too few rows of some class after training on it, so the "
                "probabilities come from random folds, and may be overconfident."
            )
    best.time_limit = time_limit or best.time_limit
    best.fit(data.table, data.y, data.weights)
    vars(best).update(kept)
    if sigmoids is not None:
        best._sigmoids = sigmoids
    return best
