"""The steps of a scikit-learn pipeline that treat each column on its own, as plain arithmetic.

Since no step mixes columns, a feature's Shapley value is also that of the caller's column.
"""

import importlib
import sys
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted, validate_data

from widemargin.base.validation import PRECISIONS
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, dense, is_sparse

# Each type's fitted attributes. A model file can hold only these, and names them as they are here.
SCALERS: dict[str, tuple[str, ...]] = {
    "StandardScaler": ("mean_", "var_", "scale_", "n_samples_seen_"),
    "MinMaxScaler": ("min_", "scale_", "data_min_", "data_max_", "data_range_", "n_samples_seen_"),
    "MaxAbsScaler": ("scale_", "max_abs_", "n_samples_seen_"),
    "RobustScaler": ("center_", "scale_"),
    "SimpleImputer": ("statistics_",),
}


def scaler_type(name: str) -> Any:
    """Its module is slow to import, and most jobs have no pipeline."""
    module = "impute" if name == "SimpleImputer" else "preprocessing"
    return getattr(importlib.import_module(f"sklearn.{module}"), name)


def is_pipeline(model: Any) -> bool:
    """A subclass may treat its steps in another way, and so is none."""
    return type(model) is getattr(sys.modules.get("sklearn.pipeline"), "Pipeline", None)


class ScalerStep(NamedTuple):
    """clip((x - centre) / scale, *bounds), where a NaN is first replaced by any `fill`."""

    centre: Array
    scale: Array
    bounds: tuple[float, float] | None = None
    fill: Array | None = None

    @classmethod
    def of(cls, step: Any) -> Self:
        check_is_fitted(step)
        centre: Any = 0.0
        scale: Any = 1.0
        kind, bounds, fill = type(step).__name__, None, None
        if kind == "StandardScaler":
            centre, scale = step.mean_ if step.with_mean else 0, step.scale_ if step.with_std else 1
        elif kind == "RobustScaler":
            centre = step.center_ if step.with_centering else 0
            scale = step.scale_ if step.with_scaling else 1
        elif kind == "MinMaxScaler":
            scale = 1 / np.asarray(step.scale_, np.float64)
            centre, bounds = -step.min_ * scale, tuple(map(float, step.feature_range))
        elif kind == "MaxAbsScaler":
            scale, bounds = step.scale_, (-1.0, 1.0)
        else:
            fill = _fill_of(step)

        def each(values: Any) -> Array:
            found = np.broadcast_to(np.asarray(values, np.float64), step.n_features_in_).copy()
            if not np.isfinite(found).all():
                raise ValueError(
                    f"The pipeline's {type(step).__name__} saw no value of column "
                    f"{np.argmin(np.isfinite(found))}. Remove that column, and fit again."
                )
            return found

        clips: Any = bounds if getattr(step, "clip", False) else None
        return cls(each(centre), each(scale), clips, None if fill is None else each(fill))

    def apply(self, x: Array, columns: Array | slice) -> Array:
        x = x if self.fill is None else np.where(np.isnan(x), self.fill[columns], x)
        x = (x - self.centre[columns]) / self.scale[columns]
        return np.asarray(x if self.bounds is None else x.clip(*self.bounds))


def _fill_of(imputer: Any) -> Any:
    marks_by_nan = isinstance(imputer.missing_values, float) and np.isnan(imputer.missing_values)
    if imputer.add_indicator or not marks_by_nan:
        raise ValueError(
            "The pipeline's SimpleImputer must have missing_values=np.nan and add_indicator=False. "
            "TableClassifier and TableRegressor mark gaps by themselves."
        )
    return imputer.statistics_


def is_skipped(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


@dataclass(frozen=True, eq=False)
class Scalers:
    """All but the last step of a pipeline."""

    given: list[tuple[str, Any]]  # with their names
    steps: tuple[ScalerStep, ...]

    @classmethod
    def of(cls, pipeline: Any, use: str) -> Self:
        """`use` names the caller in errors."""
        given = list(pipeline.steps[:-1])
        for name, step in given:
            if not (is_skipped(step) or type(step) in map(scaler_type, SCALERS)):
                raise TypeError(
                    f"{use} cannot take the pipeline's step {name!r}, a {type(step).__name__}. "
                    f"It takes {', '.join(SCALERS)}. Give the last step "
                    "alone, with that step's own rows."
                )
        return cls(given, tuple(ScalerStep.of(step) for _, step in given if not is_skipped(step)))

    @property
    def used(self) -> list[Any]:
        return [step for _, step in self.given if not is_skipped(step)]

    @property
    def feature_names(self) -> Array | None:
        return getattr(self.used[0], "feature_names_in_", None)

    @property
    def fills_gaps(self) -> bool:
        return any(step.fill is not None for step in self.steps)

    def checked(self, X: Any) -> Matrix:
        """A caller's rows, with their width and names checked as the pipeline checks them."""
        options = {"accept_sparse": "csr", "dtype": PRECISIONS, "ensure_all_finite": False}
        return validate_data(self.used[0], X, reset=False, **options)

    def apply(self, X: Matrix) -> Matrix:
        """Sparse rows stay so if zero does. Columns past the model's own are left off."""
        width = len(self.steps[0].scale)
        X = X[:, :width] if X.shape[1] > width else X
        if is_sparse(X) and not self._of_values(np.zeros(width), slice(None)).any():
            X = sp.csr_array(X, dtype=np.float64, copy=True)
            X.sum_duplicates()
            X.data = self._of_values(X.data, X.indices)
            return X
        return np.ascontiguousarray(self._of_values(dense(X), slice(None)))

    def _of_values(self, x: Array, columns: Array | slice) -> Array:
        for step in self.steps:
            x = step.apply(x, columns)
        return x

    def restore(self, X: Matrix) -> Array:
        """The caller's values that give these features."""
        x = dense(X)
        for step in reversed(self.steps):
            x = x * step.scale + step.centre
        return np.asarray(x)

    def filled(self, X: Any) -> Matrix:
        """A caller's rows, with each gap as the value that an imputer takes it for."""
        X = self.checked(X)
        seen = self.apply(np.full((1, X.shape[1]), np.nan))
        gap = self.restore(seen)
        # No value may give what an imputer does, if an earlier step clips. The gap then stays.
        gap = np.where(np.isclose(self.apply(gap), seen), gap, np.nan)[0].astype(X.dtype)
        if not is_sparse(X):
            return np.where(np.isnan(X), gap, X)
        X = X.copy()
        X.data = np.where(np.isnan(X.data), gap[X.indices], X.data)
        return X

    def before(self, estimator: Any) -> Any:
        from sklearn.pipeline import Pipeline

        return Pipeline([*self.given, (type(estimator).__name__.lower(), estimator)])
