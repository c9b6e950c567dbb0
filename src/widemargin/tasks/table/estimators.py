"""`fit` as a scikit-learn estimator."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from widemargin.base.validation import checked_weights
from widemargin.estimators.common.callbacks import Watched, watched_fit
from widemargin.estimators.common.parameters import declared_parameters, with_parameters
from widemargin.estimators.common.scikit import BaseEstimator, ClassifierMixin, RegressorMixin
from widemargin.features.scaling import Scaling
from widemargin.native.memory import Array
from widemargin.predictors.heads import USUAL_LEVEL
from widemargin.tables.cells.text import name_key
from widemargin.tables.parsing.inference import Override
from widemargin.tasks.common.reading import Read
from widemargin.tasks.table.fitting import fit
from widemargin.tasks.table.model import Model


@with_parameters
class TableEstimator(Watched, BaseEstimator):
    """What the classifier and the regressor share.

    Parameters
    ----------
    model, time_limit, metric, group, time, weight
        As for `fit`. The columns of an array are named x0, x1 and so on.
    parameters, kinds, scale, read, n_jobs, verbose
        Likewise.

    Attributes
    ----------
    model_ : Model
        What `fit` returned, which is also what `save` writes.
    summary_ : dict
        That model's summary.
    n_features_in_, feature_names_in_
        The number of columns, and a frame's names for them.
    """

    model: str = "auto"
    time_limit: float | None = 60
    metric: Any = None
    group: str | bool | None = None
    time: str | bool | None = None
    weight: str | None = None
    parameters: Mapping[str, Any] | None = None
    kinds: Mapping[str, Override] | None = None
    scale: Scaling | None = None
    read: Read = None
    n_jobs: int | None = None
    verbose: bool = False

    _task: ClassVar[str]

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose, tune and fit a model of a frame or an array, as `widemargin.fit` does.

        `sample_weight` and `groups` have an entry for each row. They stand in for the columns
        that `weight` and `group` would name, and the model never takes them as features.
        """
        watched_fit(self, lambda: self._fit(X, y, sample_weight, groups), X, y, sample_weight)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        X = _checked(X, fewest_rows=2)
        validate_data(self, X, y, skip_check_array=True)
        given = {"target": (getattr(y, "name", None) or "y", self._answers(y))}
        if sample_weight is not None:
            given["weight"] = "sample_weight", checked_weights(sample_weight, X.shape[0])
        if groups is not None:
            given["group"] = "groups", column_or_1d(groups)
        check_consistent_length(X, *(values for _, values in given.values()))

        is_named, options = _is_frame(X), declared_parameters(self)
        names = _names(X) if is_named else [f"x{k}" for k in range(X.shape[1])]
        table, added = _renamed(X, names), list[str]()
        for option, (label, values) in given.items():
            if options.get(option):
                raise ValueError(f"Give {option}={options[option]!r} or {label}, but not both.")
            options[option] = name = _unused(str(label), [*names, *added])
            table, added = _with_column(table, name, values), [*added, name]
        if groups is not None:
            options["kinds"] = {**(self.kinds or {}), options["group"]: "ignore"}
        parts = fit(table, task=self._task, **options)._parts

        # Later rows come without the columns that were added here, and an array without names.
        assert parts.schema is not None
        columns = tuple(column for column in parts.schema.columns if column.name not in added)
        schema = replace(parts.schema, columns=columns, has_header=is_named, target_position=None)
        self.model_, self._names = Model(replace(parts, schema=schema)), names

    def _answers(self, y: Any) -> Array:
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
        return np.asarray(column_or_1d(y, warn=True))

    def _table(self, X: Any) -> Any:
        check_is_fitted(self)
        X = _checked(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        return _renamed(X, self._names)

    @property
    def summary_(self) -> dict[str, Any]:
        return self.model_.summary_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


@with_parameters
class TableClassifier(ClassifierMixin, TableEstimator):
    """`fit` for classes, as an estimator that takes raw frames or arrays.

    Parameters
    ----------
    threshold : float or None, default=None
        The probability above which it predicts the positive class, as for `fit`.

    Attributes
    ----------
    classes_ : array
    """

    threshold: float | None = None

    _task = "classification"

    def _answers(self, y: Any) -> Array:
        labels = super()._answers(y)
        check_classification_targets(labels)
        return labels

    @property
    def classes_(self) -> Array:
        return self.model_.classes_

    def predict(self, X: Any) -> Array:
        """Each row's label."""
        table = self._table(X)
        return self.model_.predict(table, read=self.read)

    def predict_proba(self, X: Any) -> Array:
        """Each row's probability of each class in `classes_`."""
        table = self._table(X)
        return self.model_.predict_proba(table, read=self.read)


@with_parameters
class TableRegressor(RegressorMixin, TableEstimator):
    """`fit` for numbers, as an estimator that takes raw frames or arrays."""

    _task = "regression"

    def predict(self, X: Any) -> Array:
        """The estimated target of each row."""
        table = self._table(X)
        return self.model_.predict(table, read=self.read)

    def predict_interval(self, X: Any, level: float = USUAL_LEVEL) -> Array:
        """Two columns, between which the target lies for about a share `level` of new rows."""
        table = self._table(X)
        return self.model_.predict_interval(table, level, read=self.read)


def _is_frame(X: Any) -> bool:
    return hasattr(X, "columns")


def _checked(X: Any, fewest_rows: int = 1) -> Any:
    if _is_frame(X):
        return X
    if isinstance(X, list | tuple):  # NumPy would make text of numbers that stand beside text
        X = np.array(X, object)
    return check_array(X, dtype=None, ensure_all_finite="allow-nan", ensure_min_samples=fewest_rows)


def _names(frame: Any) -> list[str]:
    return list(map(str, frame.column_names if isinstance(frame, pa.Table) else frame.columns))


def _renamed(X: Any, names: list[str]) -> Any:
    """A pandas frame stays one, as its index may hold dates."""
    if hasattr(X, "iloc"):
        return X.set_axis(names, axis=1)
    if _is_frame(X):
        return pa.table(X).rename_columns(names)
    return dict(zip(names, X.T, strict=True))


def _with_column(table: Any, name: str, values: Array) -> Any:
    if isinstance(table, pa.Table):
        return table.append_column(name, pa.array(values, from_pandas=True))
    table[name] = values  # `_renamed` made this table, so the caller's is not changed
    return table


def _unused(name: str, names: list[str]) -> str:
    keys, found, number = set(map(name_key, names)), name, 1
    while name_key(found) in keys:
        found = f"{name} {(number := number + 1)}"
    return found
