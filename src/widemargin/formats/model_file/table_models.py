"""What a file keeps of models that read tables, and the checks on what it gives back.

Their estimators are nested models. As in `kinds`, the names here are part of the file format.
"""

from dataclasses import replace

import numpy as np

from widemargin.base.plain_data import from_data, to_data
from widemargin.formats.model_file.table_fields import (
    Fields,
    TableKind,
    checked_floats,
    read_background,
    read_columns,
    require_field,
)
from widemargin.predictors.bends import bend_count
from widemargin.predictors.links import PowerLink
from widemargin.predictors.predictor import Predictor
from widemargin.tasks.table.model import Model
from widemargin.tasks.table.parts import ModelParts
from widemargin.tasks.table.scores.held_out import HeldOutRecord
from widemargin.tasks.unwrapping import unwrap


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
    schema, features = read_columns(fields, estimator)
    parts = ModelParts(estimator, head, schema, features, dict(fields["summary"]))
    classes, functions = len(parts.predictor.classes), len(parts.predictor.intercepts)
    shapes: dict[str, tuple[int, ...]] = {"sigmoids": (functions, 2), "costs": (classes, classes)}
    shapes |= {"errors": (2, -1), "scales": (2, -1), "bends": (bend_count(functions),)}
    for name in head.keys() - {"by_vote", "never_negative", "link"}:
        checked_floats(head[name], shapes[name], name)
    if "link" in head:
        head["link"] = PowerLink(
            *checked_floats(head["link"], (len(PowerLink._fields),), "link").tolist()
        )
    background, held_out = read_background(fields, features), _held_out(fields, parts.predictor)
    return Model(replace(parts, background=background, held_out=held_out))


def _held_out(fields: Fields, predictor: Predictor) -> HeldOutRecord | None:
    if fields["held_out"] is None:
        return None
    record = from_data(HeldOutRecord, fields["held_out"])
    if predictor.task == "regression":
        require_field(len(record.errors) == 3, "its held-out rows lack their errors")
    else:
        are_known = np.isin([record.truth, record.predicted], range(len(predictor.classes)))
        require_field(are_known.all(), "its held-out rows have classes that it lacks")
    return record


TABLE_KINDS = {"table": TableKind(Model, _row_fields, _model)}
