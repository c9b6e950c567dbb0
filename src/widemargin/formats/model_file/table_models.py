"""What a file keeps of models that read tables, and the checks on what it gives back.

Their estimators are nested models. As in `kinds`, the names here are part of the file format.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from widemargin.base.plain_data import from_data, to_data
from widemargin.features.features import Features
from widemargin.native.rows import is_sparse
from widemargin.predictors.bends import bend_count
from widemargin.predictors.links import PowerLink
from widemargin.predictors.predictor import Predictor
from widemargin.tables.parsing.schema import Schema
from widemargin.tasks.common.background import Background
from widemargin.tasks.table.held_out import HeldOutRecord
from widemargin.tasks.table.model import Model
from widemargin.tasks.table.parts import ModelParts
from widemargin.tasks.unwrapping import unwrap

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
    if (rows := fields["background"]) is None:
        return None
    _require(is_sparse(rows) == features.is_sparse, "its background does not suit its features")
    is_made_up = bool(fields["background_is_made_up"])
    if not is_sparse(rows):
        return Background(_floats(rows, (-1, features.width), "background rows"), is_made_up)
    _floats(np.append(rows.data, 0.0), (-1,), "background rows")
    _require(
        rows.shape[0] and rows.shape[1] == features.width, "its background has the wrong shape"
    )
    return Background(rows, is_made_up)


def _row_fields(model: Model) -> Fields:
    parts = unwrap(model, "save")
    rows, is_made_up = parts.background or (None, False)
    fields = {
        "estimator": parts.estimator,
        "schema": to_data(parts.schema),
        "features": to_data(parts.features),
        "background": rows,
        "background_is_made_up": is_made_up,
    }
    head = {k: np.array(v) if isinstance(v, PowerLink) else v for k, v in parts.head.items()}
    own = {"head": head, "summary": parts.summary, "held_out": to_data(parts.held_out)}
    return fields | own


def _model(fields: Fields) -> Model:
    estimator, head = fields["estimator"], dict(fields["head"])
    schema, features = _columns(fields, estimator)
    parts = ModelParts(estimator, head, schema, features, dict(fields["summary"]))
    classes, functions = len(parts.predictor.classes), len(parts.predictor.intercepts)
    shapes: dict[str, tuple[int, ...]] = {"sigmoids": (functions, 2), "costs": (classes, classes)}
    shapes |= {"errors": (2, -1), "scales": (2, -1), "bends": (bend_count(functions),)}
    for name in head.keys() - {"by_vote", "never_negative", "link"}:
        _floats(head[name], shapes[name], name)
    if "link" in head:
        head["link"] = PowerLink(*_floats(head["link"], (len(PowerLink._fields),), "link").tolist())
    background, held_out = _background(fields, features), _held_out(fields, parts.predictor)
    return Model(replace(parts, background=background, held_out=held_out))


def _held_out(fields: Fields, predictor: Predictor) -> HeldOutRecord | None:
    if fields["held_out"] is None:
        return None
    record = from_data(HeldOutRecord, fields["held_out"])
    if predictor.task == "regression":
        _require(len(record.errors) == 3, "its held-out rows lack their errors")
    else:
        are_known = np.isin([record.truth, record.predicted], range(len(predictor.classes)))
        _require(are_known.all(), "its held-out rows have classes that it lacks")
    return record


TABLE_KINDS = {"table": TableKind(Model, _row_fields, _model)}
