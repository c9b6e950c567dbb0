"""Reads and checks the fields that the kinds of model which take tables have in common."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from widemargin.base.plain_data import from_data, to_data
from widemargin.features.features import Features
from widemargin.native.rows import is_sparse
from widemargin.tables.parsing.schema import Schema
from widemargin.tasks.common.background import Background
from widemargin.tasks.table.parts import ModelParts

Fields = dict[str, Any]


class TableKind(NamedTuple):
    type: type | None  # None for a pipeline, whose module is slow to import
    fields_of: Callable[[Any], Fields]
    build: Callable[[Fields], Any]


def require_field(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def checked_floats(value: Any, shape: tuple[int, ...], name: str) -> Any:
    """`shape` has -1 where any size above zero will do."""
    is_array = isinstance(value, np.ndarray) and value.dtype == np.float64 and value.size
    fits = is_array and len(shape) == value.ndim
    fits = fits and all(size in (-1, own) for size, own in zip(shape, value.shape, strict=True))
    require_field(
        fits and np.isfinite(value).all(), f"its {name} are not the numbers that it needs"
    )
    return value


def row_fields(parts: ModelParts) -> Fields:
    """Of a model that scores each row by its features."""
    rows, is_made_up = parts.background or (None, False)
    return {
        "estimator": parts.estimator,
        "schema": to_data(parts.schema),
        "features": to_data(parts.features),
        "background": rows,
        "background_is_made_up": is_made_up,
    }


def read_columns(fields: Fields, estimator: Any) -> tuple[Schema, Features]:
    schema, features = from_data(Schema, fields["schema"]), from_data(Features, fields["features"])
    names = {column.name for column in schema.columns}
    require_field(names.issuperset(features.columns), "it has features of columns that it lacks")
    image = features.image and features.image.format
    require_field(image == schema.images, "its features do not suit its images")
    require_field(
        features.width == estimator.n_features_in_, "its features do not suit its estimator"
    )
    return schema, features


def read_background(fields: Fields, features: Features) -> Background | None:
    if (rows := fields["background"]) is None:
        return None
    require_field(
        is_sparse(rows) == features.is_sparse, "its background does not suit its features"
    )
    is_made_up = bool(fields["background_is_made_up"])
    if not is_sparse(rows):
        return Background(checked_floats(rows, (-1, features.width), "background rows"), is_made_up)
    checked_floats(np.append(rows.data, 0.0), (-1,), "background rows")
    require_field(
        rows.shape[0] and rows.shape[1] == features.width, "its background has the wrong shape"
    )
    return Background(rows, is_made_up)
