"""What a file keeps of a scikit-learn pipeline: its scalers as data, and its last step as a model.

As in `kinds`, the names here are part of the file format.
"""

from typing import Any

import numpy as np

from widemargin.features.scalers import SCALERS, is_skipped, scaler_type
from widemargin.formats.model_file.table_fields import Fields, TableKind, require_field
from widemargin.tasks.unwrapping import unwrap


def _fields(pipeline: Any) -> Fields:
    unwrap(pipeline, "save")  # which refuses any other step
    names, (*scalers, last) = zip(*pipeline.steps, strict=True)
    return {"names": names, "scalers": tuple(map(_scaler_fields, scalers)), "estimator": last}


def _scaler_fields(step: Any) -> Fields | None:
    if is_skipped(step):
        return None
    # Only what differs from the defaults, so that a scikit-learn with fewer parameters can load it.
    usual = type(step)().get_params()
    given = {k: v for k, v in step.get_params().items() if repr(v) != repr(usual[k])}
    names = *SCALERS[type(step).__name__], "n_features_in_", "feature_names_in_"
    return {
        "type": type(step).__name__,
        "parameters": given,
        "fitted": {name: getattr(step, name) for name in names if hasattr(step, name)},
        "output": getattr(step, "_sklearn_output_config", {}).get("transform"),
    }


def _pipeline(fields: Fields) -> Any:
    from sklearn.pipeline import Pipeline  # slow to import

    last = fields["estimator"]
    steps = [*(_scaler(each, last.n_features_in_) for each in fields["scalers"]), last]
    pipeline = Pipeline(list(zip(map(str, fields["names"]), steps, strict=True)))
    if scalers := unwrap(pipeline, "load").scalers:
        require_field(all(step.scale.all() for step in scalers.steps), "a scale is zero")
    return pipeline


def _scaler(fields: Fields | None, width: int) -> Any:
    if fields is None:
        return "passthrough"
    kind, fitted = fields["type"], fields["fitted"]
    require_field(kind in SCALERS, "a scaler is unknown")
    step = scaler_type(kind)(**fields["parameters"])
    require_field(fitted["n_features_in_"] == width, "a scaler does not suit its estimator")
    if kind == "SimpleImputer":  # which also has private attributes, that only a fit sets
        step.fit(np.zeros((1, len(fitted["statistics_"]))))
    for name in fitted.keys() & {*SCALERS[kind], "n_features_in_", "feature_names_in_"}:
        require_field(np.shape(fitted[name]) in ((), (width,)), f"its {name} has the wrong shape")
        setattr(step, name, fitted[name])
    require_field(fields["output"] in (None, "default", "pandas", "polars"), "an output is unknown")
    return step.set_output(transform=fields["output"])


PIPELINE_KINDS = {"pipeline": TableKind(None, _fields, _pipeline)}
