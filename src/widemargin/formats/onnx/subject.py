"""Any kind of fitted model in one form, or the reason why ONNX cannot hold it."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from widemargin.estimators.svm.base import KernelMachine
from widemargin.features.features import Features
from widemargin.features.transforms import TextTransform, Transform
from widemargin.native.memory import Array
from widemargin.selection.predictor import Predictor
from widemargin.tables.cells.text import quoted
from widemargin.tasks.detection.detectors import RowDetector, SeriesDetector
from widemargin.tasks.table.model import Model

MATRIX = "X"  # the name of the input that holds whole rows
_WIDEST = 1 << 25  # columns, at which one dense row is 256 MB


@dataclass(frozen=True, eq=False)
class Subject:
    predictor: Predictor  # whose estimator is neither tuned nor expects names for its columns
    labels: Array  # as the user knows them, in the estimator's order
    order: Array  # of the estimator's classes in the outputs
    features: Features | None = None
    missing: tuple[str, ...] = ()
    detector: RowDetector | None = None
    column_names: tuple[str, ...] = ()  # of an estimator that was fitted to a frame

    @classmethod
    def of(cls, model: Any) -> Self:
        if isinstance(model, SeriesDetector):
            raise ValueError(
                f"Column {quoted(model.time)} cannot be exported: it orders a series, whose rows "
                "are scored by their neighbours. Only outliers among single rows can be."
            )
        if isinstance(model, RowDetector):
            subject = cls._around(Predictor(model.machine), model.features)
            return replace(subject, missing=model.schema.missing, detector=model)
        if isinstance(model, Model):
            subject = cls._around(model._predictor, model._features)
            labels, missing = model._as_given(subject.labels), model._schema.missing
            order = model._order if subject.task == "classification" else subject.order
            return replace(subject, labels=labels, order=order, missing=missing)
        return cls._around(Predictor(model), None)

    @classmethod
    def _around(cls, predictor: Predictor, features: Features | None) -> Self:
        transforms = features.transforms if features else ()
        if texts := [quoted(each.column) for each in transforms if isinstance(each, TextTransform)]:
            raise ValueError(
                f"Free text cannot be exported to ONNX, and the model reads it from "
                f"{', '.join(texts)}. Fit again with --ignore or --category for "
                f"{'that column' if len(texts) == 1 else 'those columns'}."
            )
        _check_exportable(predictor.estimator)
        estimator = copy.copy(predictor.estimator)
        names = tuple(map(str, vars(estimator).pop("feature_names_in_", ())))
        predictor = replace(predictor, estimator=estimator)
        classes = predictor.classes
        return cls(predictor, classes, np.arange(len(classes)), features, column_names=names)

    @property
    def estimator(self) -> Any:
        return self.predictor.estimator

    @property
    def task(self) -> str:
        return self.predictor.task

    @property
    def transforms(self) -> tuple[Transform, ...]:
        """None, if the input is one matrix."""
        return self.features.transforms if self.features else ()

    def scores_in_order(self) -> tuple[float, Array | None]:
        """The sign and the order of columns that suit the estimator's scores to `order`."""
        if (np.diff(self.order) > 0).all():
            return 1.0, None
        return (-1.0, None) if len(self.order) == 2 else (1.0, self.order)


def _check_exportable(estimator: Any) -> None:
    if isinstance(estimator, KernelMachine) and not estimator._kernel.is_built_in:
        kind = "a function" if estimator._kernel.function else "precomputed"
        raise ValueError(f"Cannot export a model whose kernel is {kind}: only a named one can be.")
    if estimator.n_features_in_ > _WIDEST:
        raise ValueError(
            f"The model has {estimator.n_features_in_:,} features. ONNX takes dense rows, and the "
            f"limit is {_WIDEST:,}. Remove the empty columns, or export to LIBSVM's format."
        )
