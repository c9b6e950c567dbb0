"""The one way from whatever a user holds to the parts of its model."""

import os
from typing import Any

from sklearn.utils.validation import check_is_fitted

from widemargin.estimators.common.estimator import Estimator, predictor_of
from widemargin.estimators.tuning.base import TunedMachine, chosen_estimator
from widemargin.predictors.heads import ValueHead
from widemargin.tables.cells.text import quoted
from widemargin.tasks.detection.detectors import Outliers, RowDetector
from widemargin.tasks.detection.series_detector import SeriesDetector
from widemargin.tasks.table.estimators import TableEstimator
from widemargin.tasks.table.model import Model
from widemargin.tasks.table.parts import ModelParts

_HOLDERS = Outliers, TableEstimator
OWN_MODELS = *_HOLDERS, ModelParts, Model, RowDetector, SeriesDetector, Estimator, TunedMachine


def held_model(model: Any) -> Any:
    """The model within a result of `outliers` or a table estimator. Any other is itself."""
    if isinstance(model, TableEstimator):
        check_is_fitted(model)
        return model.model_
    return model.model if isinstance(model, Outliers) else model


def unwrap(model: Any, use: str) -> ModelParts:
    """`use` names the caller in errors.

    Raises TypeError for what is not ours, and ValueError for a series, which has no one predictor.
    """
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


def estimators_in(model: Any) -> list[Any]:
    """A series has one for each length of window."""
    model = held_model(model)
    return (
        model.machines if isinstance(model, SeriesDetector) else [unwrap(model, "This").estimator]
    )
