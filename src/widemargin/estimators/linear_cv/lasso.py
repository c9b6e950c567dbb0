"""The lasso and the elastic net, with the penalty that has the least squared error in folds."""

from collections.abc import Callable
from typing import Any

import numpy as np

from widemargin.base.progress import Meter
from widemargin.estimators.common.lazy import Regressor
from widemargin.estimators.common.parameters import LassoOptions, with_parameters
from widemargin.estimators.common.rules import SHARE, several
from widemargin.estimators.linear.lasso import GRID_RULES, ElasticNet, Lasso, alpha_grid
from widemargin.estimators.linear.paths import lasso_path
from widemargin.estimators.linear_cv.base import Choice, Path, PathData, SelfTuning, best_place
from widemargin.evaluation.splitters import Fold


@with_parameters
class _ElasticNetPaths(LassoOptions, Regressor, SelfTuning):
    """It follows a path of alphas for each l1_ratio.

    Parameters
    ----------
    alphas : int or list, default=100
        The values to try, or how many. A number of them falls in equal ratios from the alpha that
        sets every coefficient to zero.
    eps : float, default=1e-3
        The last of those, over the first.
    tol : float, default=1e-4
        As for `ElasticNet`.
    """

    alphas: Any = 100
    eps: float = 1e-3
    tol: float = 1e-4
    precompute: Any = "auto"

    _rules = ElasticNet._rules | GRID_RULES | {"l1_ratio": several(SHARE)}

    _walk = staticmethod(lasso_path)

    def _search(self, data: PathData, groups: Any, meter: Meter) -> Choice:
        has_ratio = hasattr(self, "l1_ratio")
        ratios = np.ravel(getattr(self, "l1_ratio", 1.0)).tolist()
        models = [self._model(l1_ratio=ratio) if has_ratio else self._model() for ratio in ratios]
        rows = data.X, data.y, data.weights
        grids = np.array([alpha_grid(model, *rows, self.alphas, self.eps) for model in models])

        def judge(fold: Fold) -> Callable[[Any], float]:
            X, y, weights = (each[fold.test] for each in (data.X, data.y, data.weights))
            shares = weights / weights.sum()
            return lambda model: float(shares @ (X @ model.coef_ + model.intercept_ - y) ** 2)

        paths = [*map(Path, models, grids)]
        errors = np.array(self._along(data, self._folds(data, groups), paths, judge, meter))
        ratio, place = best_place(-errors)
        found = {
            "alpha_": float(grids[ratio, place]),
            "alphas_": grids[0] if np.ndim(self.alphas) or len(ratios) == 1 else grids,
            "mse_path_": np.moveaxis(errors, 0, -1).squeeze(),
        }
        found |= {"l1_ratio_": ratios[ratio]} if has_ratio else {}
        return Choice(models[ratio].set_params(alpha=found["alpha_"]), found)


@with_parameters
class LassoCV(_ElasticNetPaths):
    """`Lasso`, with the alpha that has the least mean squared error in the folds.

    Attributes
    ----------
    alpha_, alphas_, mse_path_
        The choice, the values tried, and the error for each of them in each fold.
    """

    _plain = Lasso


@with_parameters
class ElasticNetCV(_ElasticNetPaths):
    """`ElasticNet`, with the alpha and l1_ratio that have the least mean squared error in folds.

    Parameters
    ----------
    l1_ratio : float or list, default=0.5
        The shares of L1 to try. Each has its own path.

    Attributes
    ----------
    alpha_, l1_ratio_, alphas_, mse_path_
        The choice, the alphas tried, and the error for each ratio, alpha and fold.
    """

    l1_ratio: Any = 0.5
    verbose: bool | int = 0

    _plain = ElasticNet
