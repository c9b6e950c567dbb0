"""Frozen dataclasses to and from plain data, for the model file."""

import dataclasses
import math
import types
import typing
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Record = TypeVar("Record")

# Annotations are compared whole, because NumPy's releases differ in what is inside them.
_ARRAYS = {NDArray[np.float64]: np.float64, NDArray[np.int64]: np.int64}


def to_data(value: Any) -> Any:
    """Dataclasses become dicts. Tuples, strings, numbers, None and arrays stay as they are."""
    if dataclasses.is_dataclass(value):
        data = {f.name: to_data(getattr(value, f.name)) for f in dataclasses.fields(value)}
        return data | ({"type": value.TAG} if hasattr(value, "TAG") else {})
    if isinstance(value, tuple):
        return tuple(map(to_data, value))
    return value.item() if isinstance(value, np.generic) else value


def from_data(record_type: type[Record], data: Any) -> Record:
    """The inverse of `to_data`. Raises ValueError unless every field has its annotated type."""
    return typing.cast(Record, _checked(record_type, data, record_type.__name__))


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(f"its column handling is not valid: {fault}")


def _checked(annotation: Any, value: Any, name: str) -> Any:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):
        if value is None and types.NoneType in arguments:
            return None
        tag = value.get("type") if isinstance(value, dict) else None
        choices = [choice for choice in arguments if getattr(choice, "TAG", None) == tag]
        require(choices, f"{name} is of an unknown type")
        return _checked(choices[0], value, name)
    if dataclasses.is_dataclass(annotation):
        return _record(annotation, value, name)
    if origin is tuple:
        require(isinstance(value, tuple | list), f"{name} is not a list")
        return tuple(_checked(arguments[0], item, name) for item in value)
    if origin is typing.Literal:
        require(isinstance(value, str) and value in arguments, f"{name} has an unknown value")
    elif wanted := _ARRAYS.get(annotation):
        is_sound = isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype == wanted
        require(is_sound and np.isfinite(value).all(), f"{name} is not an array of finite numbers")
    elif annotation is float:
        is_number = type(value) is float or (type(value) is int and value.bit_length() < 64)
        require(is_number and math.isfinite(value), f"{name} is not a finite number")
        return float(value)
    else:
        require(type(value) is annotation, f"{name} is not of type {annotation.__name__}")
    return value


def _record(record_type: Any, data: Any, name: str) -> Any:
    fields = {field.name: field.type for field in dataclasses.fields(record_type)}
    require(
        isinstance(data, dict) and set(data) - {"type"} == set(fields), f"{name} has other fields"
    )
    return record_type(**{key: _checked(kind, data[key], key) for key, kind in fields.items()})
