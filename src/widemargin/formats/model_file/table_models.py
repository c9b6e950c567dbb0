"""What a file keeps of the models of `fit` and `forecast`, and the checks on what it gives back.

Their estimators are nested models. As in `kinds`, the names here are part of the file format.
"""

from dataclasses import replace

import numpy as np

from widemargin.base.plain_data import from_data, to_data
from widemargin.estimators.svm.regressors import SVR
from widemargin.formats.model_file.table_fields import (
    Fields,
    TableKind,
    checked_floats,
    read_background,
    read_columns,
    require_field,
    row_fields,
)
from widemargin.predictors.bends import bend_count
from widemargin.predictors.links import PowerLink
from widemargin.predictors.predictor import Predictor
from widemargin.tasks.forecasting.correction import Blend, Correction
from widemargin.tasks.forecasting.forecaster import Forecaster, TrackRecord
from widemargin.tasks.forecasting.history import SeriesLayout
from widemargin.tasks.forecasting.learnt import Learnt
from widemargin.tasks.table.model import Model
from widemargin.tasks.table.parts import ModelParts
from widemargin.tasks.table.scores.held_out import HeldOutRecord
from widemargin.tasks.unwrapping import unwrap


def _model_fields(model: Model) -> Fields:
    parts = unwrap(model, "save")
    head = {k: np.array(v) if isinstance(v, PowerLink) else v for k, v in parts.head.items()}
    own = {"head": head, "summary": parts.summary, "held_out": to_data(parts.held_out)}
    return row_fields(parts) | own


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


def _forecaster_fields(model: Forecaster) -> Fields:
    return {
        "estimator": model._correction.svr,
        "layout": to_data(model._layout),
        "learnt": to_data(model._learnt),
        "blend": to_data(model._correction.blend),
        "record": to_data(model._record),
    }


def _forecaster(fields: Fields) -> Forecaster:
    layout, learnt = from_data(SeriesLayout, fields["layout"]), from_data(Learnt, fields["learnt"])
    svr, blend = fields["estimator"], from_data(Blend, fields["blend"])
    is_fit = isinstance(svr, SVR) and svr.n_features_in_ == len(blend.centres)
    require_field(is_fit, "its features do not suit its estimator")
    kinds = {column.name: column.kind for column in layout.schema.columns}
    for known in learnt.effects.columns:
        kind = "number" if known.levels is None else "category"
        require_field(kinds.get(known.name) == kind, "it has effects of columns that it lacks")
    require_field(layout.steps, "it lacks its calendar")
    return Forecaster(
        layout, learnt, Correction(blend, svr), from_data(TrackRecord, fields["record"])
    )


TABLE_KINDS = {
    "table": TableKind(Model, _model_fields, _model),
    "forecaster": TableKind(Forecaster, _forecaster_fields, _forecaster),
}
