"""A saved model of any kind, made ready for a data file."""

from pathlib import Path
from typing import Any

from sklearn.base import is_regressor

from widemargin.estimators.tuning.base import chosen_estimator
from widemargin.formats.model_file.saving import Source, load_with_source
from widemargin.selection.flags import check_flag
from widemargin.selection.predictor import Predictor
from widemargin.tables.parsing.columns import ColumnType
from widemargin.tables.parsing.schema import Schema
from widemargin.tasks.detection.detectors import Detector
from widemargin.tasks.table.model import Model


def load_model(model_file: Path, jobs: int | None) -> Model | Detector:
    check_flag("n_jobs", jobs)
    saved, source = load_with_source(model_file)
    model = saved if isinstance(saved, Model | Detector) else _around(saved, source)
    for estimator in [model.estimator_] if isinstance(model, Model) else model.machines:
        estimator.set_params(n_jobs=jobs, verbose=False)
    return model


def _around(saved: Any, source: Source) -> Model:
    """A bare estimator, which takes a file's numbers as they are."""
    estimator, errors = chosen_estimator(saved), vars(saved).get("_errors")
    # The reader matches the names, and hands the estimator a bare matrix.
    names = list(vars(estimator).pop("feature_names_in_", []))
    predictor = Predictor(estimator, errors=errors if errors is not None and errors.size else None)
    return Model(predictor, _schema(estimator, names, source), None)


def _schema(model: Any, names: list[str], source: Source) -> Schema:
    width = model.n_features_in_
    if not names and source.target_position is None:
        first = vars(model).get("_first_index", source.first_index)
        return Schema(sparse_width=width, first_index=first)
    columns = tuple(ColumnType(str(name), "number") for name in names or range(1, width + 1))
    target = ColumnType(source.target or "", "number" if is_regressor(model) else "category")
    position = source.target_position and min(source.target_position, width)
    return Schema(columns, bool(names), None if position is None else target, position)
