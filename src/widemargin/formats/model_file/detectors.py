"""What a file keeps of the models of `outliers`, and the checks on what it gives back.

As in `kinds`, the names here are part of the file format.
"""

from typing import Any

from widemargin.base.plain_data import from_data, to_data
from widemargin.estimators.svm.one_class import Region
from widemargin.features.features import Features
from widemargin.formats.model_file.table_fields import (
    Fields,
    TableKind,
    checked_floats,
    read_background,
    read_columns,
    require_field,
    row_fields,
)
from widemargin.tables.parsing.schema import Schema
from widemargin.tasks.detection.checks import Checks
from widemargin.tasks.detection.detectors import RowDetector
from widemargin.tasks.detection.reasons import Usual
from widemargin.tasks.detection.series import Scales
from widemargin.tasks.detection.series_detector import OtherColumns, SeriesDetector
from widemargin.tasks.detection.windows import WindowModel, Windows
from widemargin.tasks.unwrapping import unwrap


def _machine(value: Any) -> Region:
    require_field(isinstance(value, Region), "its estimator is no one-class SVM")
    return value  # type: ignore[no-any-return]


def _check_spans(checks: Checks, features: Features) -> None:
    require_field(checks.stops.max(initial=0) <= features.width, "it checks features that it lacks")
    require_field(features.transforms or not len(checks), "it checks columns that it lacks")


def _row_fields(detector: RowDetector) -> Fields:
    return row_fields(unwrap(detector, "save")) | {
        "threshold": detector.threshold,
        "checks": to_data(detector.checks),
        "penalty": detector.penalty,
        "usual": to_data(detector.usual),
    }


def _row_detector(fields: Fields) -> RowDetector:
    machine, checks = _machine(fields["estimator"]), from_data(Checks, fields["checks"])
    schema, features = read_columns(fields, machine)
    _check_spans(checks, features)
    require_field(
        0 <= (penalty := float(fields["penalty"])) < float("inf"), "its penalty is out of range"
    )
    usual = tuple(from_data(Usual, each) for each in fields["usual"])
    threshold, background = float(fields["threshold"]), read_background(fields, features)
    return RowDetector(schema, threshold, features, machine, checks, penalty, usual, background)


def _series_fields(detector: SeriesDetector) -> Fields:
    models = detector.models
    return {
        "threshold": detector.threshold,
        "schema": to_data(detector.schema),
        "time": detector.time_columns,
        "series": detector.series_columns,
        "columns": detector.columns,
        "scales": to_data(detector.scales),
        "others": to_data(detector.others),
        "windows": tuple((to_data(each.windows), each.knots, each.rarities) for each in models),
    } | {f"estimator_{place}": each.machine for place, each in enumerate(models)}


def _series_detector(fields: Fields) -> SeriesDetector:
    models = tuple(
        WindowModel(
            from_data(Windows, windows),
            _machine(fields[f"estimator_{place}"]),
            checked_floats(knots, (-1,), "knots"),
            checked_floats(rarities, knots.shape, "rarities"),
        )
        for place, (windows, knots, rarities) in enumerate(fields["windows"])
    )
    schema = from_data(Schema, fields["schema"])
    time, series, columns = (tuple(fields[key]) for key in ("time", "series", "columns"))
    kinds = {column.name: column.kind for column in schema.columns}
    is_numeric = columns and all(kinds.get(name) == "number" for name in columns)
    is_ordered = time and kinds.keys() >= {*time, *series}
    require_field(models and is_numeric and is_ordered, "its series lacks windows or columns")
    scales = None if fields["scales"] is None else from_data(Scales, fields["scales"])
    sizes = {len(label) for label in scales.labels} if scales else {0}
    fits = scales is None or len(scales.longest_gaps) == len(columns)
    require_field(fits and sizes == {len(series)}, "its scales do not suit its columns")
    others = None if fields["others"] is None else from_data(OtherColumns, fields["others"])
    if others:
        _check_spans(others.checks, others.features)
        checked = set(others.features.columns)
        is_known = kinds.keys() >= checked >= {each.column for each in others.usual}
        require_field(
            is_known and len(others.usual) == len(others.checks), "it checks unknown columns"
        )
    threshold = float(fields["threshold"])
    return SeriesDetector(schema, threshold, time, series, columns, models, scales, others)


DETECTOR_KINDS = {
    "row-detector": TableKind(RowDetector, _row_fields, _row_detector),
    "series-detector": TableKind(SeriesDetector, _series_fields, _series_detector),
}
