"""Ridge regression, with the alpha that does best on rows left out one by one, or in folds."""

from dataclasses import field
from typing import Any

import numpy as np

from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.base.progress import Meter
from widemargin.estimators.common.lazy import Regressor
from widemargin.estimators.common.parameters import with_parameters
from widemargin.estimators.common.rules import (
    FLAG,
    LINEAR_RULES,
    NONE,
    NOT_NEGATIVE,
    one_of,
    several,
)
from widemargin.estimators.common.scikit import BaseEstimator, MultiOutputMixin, RegressorMixin
from widemargin.estimators.linear.regression import Ridge
from widemargin.estimators.linear_cv.base import (
    SCORING,
    Choice,
    Path,
    PathData,
    SelfTuning,
    best_place,
)
from widemargin.estimators.tuning.scoring import scorer_for, takes_weights
from widemargin.native.memory import Array
from widemargin.native.rows import without_empty_columns
from widemargin.native.threads import Team, single_threaded_blas, thread_count
from widemargin.predictors.heads import ValueHead
from widemargin.solvers.least_squares.leave_one_out import MOST_SIDE, left_out_errors


class _Given(RegressorMixin, BaseEstimator):
    """For a scorer, which is handed the predictions in the place of X."""

    def predict(self, X: Array) -> Array:
        return X


@with_parameters
class RidgeCV(MultiOutputMixin, Regressor, SelfTuning):
    """`Ridge`, with the alpha that does best on rows that were left out.

    Parameters
    ----------
    alphas : list, default=(0.1, 1.0, 10.0)
        The values to try.
    cv : None, int, splitter or iterable of (train, test), default=None
        None leaves out each row in turn, exactly and for about the price of one fit. With
        `groups`, None is five folds, and a number of folds keeps each group whole.
    scoring : str, callable or None, default=None
        One of scikit-learn's scorers, or a function of (estimator, X, y). None is minus the mean
        squared error for single rows, and R**2 for folds.
    alpha_per_target : bool, default=False
        Choose for each target on its own. It needs single rows.
    store_cv_results : bool, default=False
        Keep `cv_results_`. It needs single rows.
    gcv_mode
        Accepted for compatibility. It has no effect.

    Attributes
    ----------
    alpha_, best_score_
        The choice and its score, or one for each target.
    cv_results_
        For each row, target and alpha, the weight times the squared error; or with `scoring`, the
        prediction. A file does not keep it.
    """

    alphas: Any = field(default=(0.1, 1.0, 10.0), kw_only=False)
    scoring: Any = None
    alpha_per_target: bool = False
    store_cv_results: bool = False
    gcv_mode: str | None = None

    _plain = Ridge
    _several_targets = True
    _rules = LINEAR_RULES | {
        "alphas": several(NOT_NEGATIVE),
        "scoring": SCORING,
        "gcv_mode": NONE | one_of("auto", "svd", "eigen"),
        "store_cv_results": FLAG,
        "alpha_per_target": FLAG,
    }

    @property
    def _head(self) -> ValueHead:
        return ValueHead(is_flat=self.coef_.ndim == 1)

    def _search(self, data: PathData, groups: Any, meter: Meter) -> Choice:
        alphas = np.ravel(self.alphas).astype(np.float64)
        if self.cv is None and groups is None:
            found = self._by_single_rows(data, alphas)
        else:
            found = self._by_folds(data, groups, alphas, meter)
        return Choice(self._model(alpha=found["alpha_"]), found)

    def _by_folds(self, data: PathData, groups: Any, alphas: Array, meter: Meter) -> dict[str, Any]:
        for name in "store_cv_results", "alpha_per_target":
            if getattr(self, name):
                given = "groups" if self.cv is None else "cv!=None"
                raise ValueError(f"{given} and {name}=True are incompatible.")
        scorer, folds = scorer_for(self.scoring or "r2"), self._folds(data, groups)
        paths = [Path(self._model(), alphas)]
        found = self._along(data, folds, paths, lambda fold: data.scorer(scorer, fold.test), meter)
        [place] = best_place(scores := np.array(found)[:, 0])
        return {"alpha_": float(alphas[place]), "best_score_": float(np.nanmean(scores[:, place]))}

    def _by_single_rows(self, data: PathData, alphas: Array) -> dict[str, Any]:
        Y = data.y.reshape(len(data.y), -1)
        errors = self._left_out_errors(data, Y, alphas)
        is_each = self.alpha_per_target and Y.shape[1] > 1
        if self.scoring is None:
            results = data.weights[:, None, None] * errors**2
            scores = -(results.mean(axis=0) if is_each else results.mean(axis=(0, 1))[None])
        else:
            results, scorer = Y[:, :, None] - errors, scorer_for(self.scoring)
            weighs = data.weighted and takes_weights(scorer)
            extra = {"sample_weight": data.weights} if weighs else {}
            parts = [*range(Y.shape[1])] if is_each or data.y.ndim == 1 else [slice(None)]
            scores = np.array(
                [
                    [scorer(_Given(), values[:, part], Y[:, part], **extra) for values in tried]
                    for tried in [np.moveaxis(results, -1, 0)]
                    for part in parts
                ]
            )
        places = [best_place(row[None])[0] for row in scores]
        alpha, best = alphas[places], scores[np.arange(len(places)), places]
        found: dict[str, Any] = {"alpha_": alpha, "best_score_": best}
        found = found if is_each else {name: value.item() for name, value in found.items()}
        if self.store_cv_results:
            found["cv_results_"] = results[:, 0] if data.y.ndim == 1 else results
        return found

    def _left_out_errors(self, data: PathData, Y: Array, alphas: Array) -> Array:
        """Rows x targets x alphas. A row without weight is given none."""
        counted, X = np.flatnonzero(data.weights), without_empty_columns(data.X)[1]
        if not alphas.all():
            raise ValueError(
                "alphas must be above 0 to leave out single rows. Pass cv=5 for folds."
            )
        if len(counted) < 2:
            raise ValueError("Leaving a row out needs two with any weight, but X has 1 sample.")
        if min(len(counted), X.shape[1]) > MOST_SIDE:
            raise ValueError(
                f"Leaving out single rows needs at most {MOST_SIDE:,} rows or at most so many "
                f"columns, and X is {X.shape[0]:,} x {X.shape[1]:,}. Pass cv=5 for folds."
            )
        errors = np.zeros((*Y.shape, len(alphas)))
        with single_threaded_blas(), Team(thread_count(self.n_jobs)) as team:
            design = StoredDesign.of(X, data.weights, team, intercept=bool(self.fit_intercept))
            given = design.take_rows(counted), Y[counted], data.weights[counted]
            errors[counted] = left_out_errors(*given, alphas)
        return errors
