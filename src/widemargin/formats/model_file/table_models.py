"""What a file keeps of models that read tables, and the checks on what it gives back.

Their estimators are nested models. As in `kinds`, the names here are part of the file format.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from widemargin.base.plain_data import from_data, to_data
from widemargin.estimators.svm.one_class import Region
from widemargin.features.features import Features
from widemargin.native.rows import is_sparse
from widemargin.selection.predictor import Predictor
from widemargin.tables.parsing.schema import Schema
from widemargin.tasks.common.background import Background
from widemargin.tasks.detection.detectors import RowDetector, SeriesDetector, WindowModel
from widemargin.tasks.detection.windows import Windows
from widemargin.tasks.table.held_out import HeldOutRecord
from widemargin.tasks.table.model import Model

Fields = dict[str, Any]


class TableKind(NamedTuple):
    type: type
    fields_of: Callable[[Any], Fields]
    build: Callable[[Fields], Any]


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _floats(value: Any, shape: tuple[int, ...], name: str) -> Any:
    """`shape` has -1 where any size above zero will do."""
    is_array = isinstance(value, np.ndarray) and value.dtype == np.float64 and value.size
    fits = is_array and len(shape) == value.ndim
    fits = fits and all(size in (-1, own) for size, own in zip(shape, value.shape, strict=True))
    _require(fits and np.isfinite(value).all(), f"its {name} are not the numbers that it needs")
    return value


def _columns(fields: Fields, estimator: Any) -> tuple[Schema, Features]:
    schema, features = Schema.from_data(fields["schema"]), Features.from_data(fields["features"])
    names = {column.name for column in schema.columns}
    _require(names.issuperset(features.columns), "it has features of columns that it lacks")
    _require(features.width == estimator.n_features_in_, "its features do not suit its estimator")
    return schema, features


def _background(fields: Fields, features: Features) -> Background | None:
    """Older files have none."""
    rows = fields.get("background")
    if rows is None:
        return None
    _require(is_sparse(rows) == features.is_sparse, "its background does not suit its features")
    is_made_up = bool(fields.get("background_is_made_up"))
    if not is_sparse(rows):
        return Background(_floats(rows, (-1, features.width), "background rows"), is_made_up)
    _floats(np.append(rows.data, 0.0), (-1,), "background rows")
    _require(
        rows.shape[0] and rows.shape[1] == features.width, "its background has the wrong shape"
    )
    return Background(rows, is_made_up)


def _background_fields(background: Background | None) -> Fields:
    rows, is_made_up = background or (None, False)
    return {"background": rows, "background_is_made_up": is_made_up}


def _model_fields(model: Model) -> Fields:
    assert model._features is not None
    predictor = model._predictor
    return {
        "estimator": predictor.estimator,
        "sigmoids": predictor.sigmoids,
        "errors": predictor.errors,
        "by_vote": predictor.by_vote,
        "schema": model._schema.to_data(),
        "features": model._features.to_data(),
        "summary": model.summary_,
        **_background_fields(model._background),
        "held_out": to_data(model._evidence),
    }


def _model(fields: Fields) -> Model:
    estimator, sigmoids, errors = fields["estimator"], fields["sigmoids"], fields["errors"]
    if sigmoids is not None:
        _floats(sigmoids, (len(estimator.coef_), 2), "sigmoids")
    if errors is not None:
        _floats(errors, (2, -1), "errors")
    predictor = Predictor(estimator, sigmoids, errors, bool(fields["by_vote"]))
    schema, features = _columns(fields, estimator)
    kept = _background(fields, features), _evidence(fields, predictor)
    return Model(predictor, schema, features, dict(fields["summary"]), *kept)


def _evidence(fields: Fields, predictor: Predictor) -> HeldOutRecord | None:
    """Older files have none, or have the rows' own figures as `evidence`."""
    is_regression = predictor.task == "regression"
    if fields.get("held_out") is not None:
        evidence = from_data(HeldOutRecord, fields["held_out"])
    elif (rows := fields.get("evidence")) is not None:
        worst = tuple(miss["where"] for miss in rows["worst"])
        own = from_data(HeldOutRecord, rows | {"worst": worst, "errors": ()})
        truth = own.truth if is_regression else own.truth.astype(np.intp)
        evidence = HeldOutRecord.blurred(truth, own.predicted, own.chances, worst, own.weak_spots)
    else:
        return None
    if is_regression:
        _require(len(evidence.errors) == 3, "its held-out rows lack their errors")
    else:
        are_known = np.isin([evidence.truth, evidence.predicted], range(len(predictor.classes)))
        _require(are_known.all(), "its held-out rows have classes that it lacks")
    return evidence


def _machine(value: Any) -> Region:
    _require(isinstance(value, Region), "its estimator is no one-class SVM")
    return value  # type: ignore[no-any-return]


def _row_fields(detector: RowDetector) -> Fields:
    return {
        "estimator": detector.machine,
        "threshold": detector.threshold,
        "schema": detector.schema.to_data(),
        "features": detector.features.to_data(),
        **_background_fields(detector.background),
    }


def _row_detector(fields: Fields) -> RowDetector:
    machine = _machine(fields["estimator"])
    schema, features = _columns(fields, machine)
    background = _background(fields, features)
    return RowDetector(schema, float(fields["threshold"]), features, machine, background)


def _series_fields(detector: SeriesDetector) -> Fields:
    models = detector.models
    return {
        "threshold": detector.threshold,
        "schema": detector.schema.to_data(),
        "time": detector.time,
        "columns": detector.columns,
        "windows": tuple((to_data(each.windows), each.knots, each.rarities) for each in models),
    } | {f"estimator_{place}": each.machine for place, each in enumerate(models)}


def _series_detector(fields: Fields) -> SeriesDetector:
    models = tuple(
        WindowModel(
            from_data(Windows, windows),
            _machine(fields[f"estimator_{place}"]),
            _floats(knots, (-1,), "knots"),
            _floats(rarities, knots.shape, "rarities"),
        )
        for place, (windows, knots, rarities) in enumerate(fields["windows"])
    )
    schema, time, columns = Schema.from_data(fields["schema"]), fields["time"], fields["columns"]
    kinds = {column.name: column.kind for column in schema.columns}
    is_numeric = columns and all(kinds.get(name) == "number" for name in columns)
    _require(models and is_numeric and time in kinds, "its series lacks windows or columns")
    return SeriesDetector(schema, float(fields["threshold"]), time, tuple(columns), models)


TABLE_KINDS = {
    "table": TableKind(Model, _model_fields, _model),
    "row-detector": TableKind(RowDetector, _row_fields, _row_detector),
    "series-detector": TableKind(SeriesDetector, _series_fields, _series_detector),
}
