"""What a file keeps of a forecaster. As in `kinds`, the names here are part of the file format."""

from widemargin.base.plain_data import from_data, to_data
from widemargin.estimators.svm.regressors import SVR
from widemargin.formats.model_file.table_fields import Fields, TableKind, require_field
from widemargin.tasks.forecasting.correction import Blend, Correction
from widemargin.tasks.forecasting.forecaster import Forecaster, TrackRecord
from widemargin.tasks.forecasting.history import SeriesLayout
from widemargin.tasks.forecasting.learnt import Learnt


def _fields(model: Forecaster) -> Fields:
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


FORECAST_KINDS = {"forecaster": TableKind(Forecaster, _fields, _forecaster)}
