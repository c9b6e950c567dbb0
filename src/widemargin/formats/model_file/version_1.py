"""Turns the sections of a version 1 file into those of the current version.

The keys on the right-hand sides are those that release 0.1.0 wrote, and never change. When the
current layout changes, change only what is made of them. Each new field is given the value that
keeps the old answers. Files in `tests/formats/version_1` check that.
"""

from typing import Any

import numpy as np
from sklearn.base import is_regressor

from widemargin.base.plain_data import to_data
from widemargin.features.categories import fingerprint
from widemargin.formats.model_file.kinds import Sections
from widemargin.kernels.kernel import Kernel
from widemargin.tables.cells.text import identity
from widemargin.tasks.detection.checks import Checks
from widemargin.tasks.table.scores.held_out import HeldOutRecord, WeakSpot

Fields = dict[str, Any]

# Of an estimator, whatever its kind. Each means what it does today.
_FITTED = """
best best_index best_parameters best_score certificate class_weights classes coefficients
compression dual_coefficients errors feature_count feature_names first_index fold_count intercepts
iterations linear_weights losses margins precedence rank results screening sigmoids singular_values
status support support_counts support_vectors timed_out training_shape
"""


def upgraded(kind: str, sections: Sections) -> Sections:
    old = sections["fitted"]
    if kind in _TABLE_KINDS:
        return {"fitted": _TABLE_KINDS[kind](old)}
    fitted = {key: old[key] for key in _FITTED.split() if key in old}
    if kernel := sections.get("kernel"):
        settings = _same(kernel, "gamma", "coef0", "degree")
        fitted["kernel"] = Kernel.of(str(kernel["name"]), **settings)
    return {"parameters": sections["parameters"], "fitted": fitted}


def _same(old: Fields, *keys: str) -> Fields:
    return {key: old[key] for key in keys}


def _table(old: Fields) -> Fields:
    head = {key: old[key] for key in ("sigmoids", "errors") if old[key] is not None}
    return _rows(old) | {
        "head": head | ({"by_vote": True} if old["by_vote"] else {}),
        "summary": old["summary"],
        "held_out": old.get("evidence") and _held_out(old["evidence"], old["estimator"]),
    }


def _rows(old: Fields) -> Fields:
    features = old["features"]
    scale = features["sparse_scale"]
    return {
        "estimator": old["estimator"],
        "schema": _schema(old["schema"]),
        "features": {
            "transforms": tuple(map(_transform, features["transforms"])),
            "sparse_scale": scale and _same(scale, "type", "width", "indices", "divisors"),
            "decisions": tuple(_same(d, "column", "kind", "detail") for d in features["decisions"]),
        },
        "background": old.get("background"),
        "background_is_made_up": False,
    }


def _row_detector(old: Fields) -> Fields:
    new = {"checks": to_data(Checks.of([])), "penalty": 0.0, "usual": ()}
    return _rows(old) | _same(old, "threshold") | new


def _series(old: Fields) -> Fields:
    windows = tuple(
        (_same(scaling, "length", "centres", "scales"), knots, rarities)
        for scaling, knots, rarities in old["windows"]
    )
    estimators = (f"estimator_{place}" for place in range(len(windows)))
    same = _same(old, "threshold", "columns", *estimators)
    new = {"time": (old["time"],), "series": (), "scales": None, "others": None}
    return same | new | {"schema": _schema(old["schema"]), "windows": windows}


def _schema(old: Fields) -> Fields:
    return _same(old, "has_header", "target_position", "sparse_width", "first_index", "missing") | {
        "columns": tuple(map(_column, old["columns"])),
        "target": old["target"] and _column(old["target"]),
        "label_dtype": old.get("label_dtype"),
        "index_use": (),
        "reads_files": False,
        "images": None,
    }


def _column(old: Fields) -> Fields:
    return _same(old, "name", "kind", "left_out", "declared", "unit", "flipped", "keep_case") | {
        "percent": old.get("percent"),
        "apart": (),
        "is_flag": False,
        "is_duration": False,
        "withholds": False,
        "gap_codes": (),
        "qualifiers": None,
        "last_year": None,
    }


def _transform(old: Fields) -> Fields:
    new = _same(old, "type", "column")
    match old["type"]:
        case "number":
            new |= _same(old, "fill", "centre", "scale", "pivot", "knee", "marks_gaps")
            return new | {"qualifiers": (), "gap_codes": (), "usual": (), "seen": ()}
        case "category":
            rare = (identity(level, keep_case=old["keep_case"]) for level in old["rare"])
            new |= _same(old, "levels", "keep_case", "marks_gaps")
            return new | {"rare": tuple(map(fingerprint, rare)), "apart": (), "is_flag": False}
        case "date":
            new |= _same(old, "centre", "scale", "cycles", "marks_gaps")
            return new | {"parts": (), "span": (), "held": ()}
    return new | _same(old, "terms", "idf")


def _held_out(old: Fields, estimator: Any) -> Any:
    """The file has each row's own figures, which a report must not show."""
    truth = old["truth"] if is_regressor(estimator) else old["truth"].astype(np.intp)
    worst = tuple(miss["where"] for miss in old["worst"])
    spots = tuple(
        WeakSpot(s["column"], s["group"], s["rows"], s["loss"]) for s in old["weak_spots"]
    )
    return to_data(HeldOutRecord.blurred(truth, old["predicted"], old["chances"], worst, spots))


_TABLE_KINDS = {
    "table": _table,
    "row-detector": _row_detector,
    "series-detector": _series,
}
