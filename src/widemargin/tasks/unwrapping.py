"""The one way from whatever a user holds to the parts of its model."""

import os
from dataclasses import replace
from typing import Any

from sklearn.utils.validation import check_is_fitted

from widemargin.estimators.common.estimator import Estimator, predictor_of
from widemargin.estimators.tuning.base import TunedMachine, chosen_estimator
from widemargin.features.scalers import Scalers, is_pipeline
from widemargin.predictors.heads import ValueHead
from widemargin.tables.cells.text import quoted
from widemargin.tasks.detection.detectors import Outliers, RowDetector
from widemargin.tasks.detection.series_detector import SeriesDetector
from widemargin.tasks.forecasting.forecaster import Forecast, Forecaster
from widemargin.tasks.table.estimators import TableEstimator
from widemargin.tasks.table.model import Model
from widemargin.tasks.table.parts import ModelParts

_HOLDERS = Outliers, TableEstimator
OWN_MODELS = *_HOLDERS, ModelParts, Model, RowDetector, SeriesDetector, Estimator, TunedMachine


def held_model(model: Any) -> Any:
    """The model within a result, or within a table estimator. Any other is itself."""
    if isinstance(model, TableEstimator):
        check_is_fitted(model)
        return model.model_
    return model.model if isinstance(model, Outliers | Forecast) else model


def unwrap(model: Any, use: str) -> ModelParts:
    """`use` names the caller in errors.

    Raises TypeError for what is not ours, and ValueError for a series, which has no one predictor.
    """
    if isinstance(model, Forecaster):
        raise ValueError(
            f"{use} cannot take a forecast model. Call its `forecast`, or forecast with --using."
        )
    if is_pipeline(model):
        return _of_pipeline(model, use)
    if not isinstance(model, OWN_MODELS):
        hint = " Load a saved model first, with `load`." * isinstance(model, str | os.PathLike)
        hint += " Give its last step, and that step's own rows." * hasattr(model, "steps")
        raise TypeError(
            f"{use} takes one of widemargin's own fitted models, or a result of fit or outliers, "
            f"not a {type(model).__name__} from {type(model).__module__}.{hint}"
        )
    model = held_model(model)
    if isinstance(model, SeriesDetector):
        raise ValueError(
            f"{use} cannot take this model: column {quoted(model.time)} orders a series, whose "
            "rows are scored by the windows that hold them. Find outliers without a time instead."
        )
    if isinstance(model, RowDetector):
        table = model.schema, model.features
        return ModelParts(model.machine, {}, *table, background=model.background, detector=model)
    if isinstance(model, Model | ModelParts):
        return model._parts if isinstance(model, Model) else model
    head = predictor_of(model).head
    errors = {"errors": head.errors} if isinstance(head, ValueHead) else {}
    return ModelParts(chosen_estimator(model), errors)


def _of_pipeline(pipeline: Any, use: str) -> ModelParts:
    if not isinstance(last := pipeline[-1], Estimator | TunedMachine):
        raise TypeError(
            f"{use} takes a pipeline that ends in one of widemargin's estimators of arrays, not in "
            f"a {type(last).__name__} from {type(last).__module__}."
        )
    scalers, parts = Scalers.of(pipeline, use), unwrap(last, use)
    if any(len(step.scale) != parts.predictor.width for step in scalers.steps):
        raise ValueError("The pipeline's steps were fitted to different numbers of columns.")
    return replace(parts, scalers=scalers if scalers.steps else None)


def estimators_in(model: Any) -> list[Any]:
    """A series has one for each length of window."""
    model = held_model(model)
    if isinstance(model, Forecaster):
        return [model._correction.svr]
    if isinstance(model, Estimator):
        return [model]
    return (
        model.machines if isinstance(model, SeriesDetector) else [unwrap(model, "This").estimator]
    )
