"""Python values as JSON, with arrays kept beside it.

None, booleans, integers, finite floats and strings stand for themselves. Anything else is an
object whose "type" is one of a closed set, so a file can never name something to import or call.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.base.validation import canonical
from widemargin.formats.model_file.container import ARRAY_KINDS, Arrays
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.registry import term_named
from widemargin.kernels.terms import Term
from widemargin.solvers.certificate import REASONS, Certificate

_CERTIFICATE_FIELDS = ("converged", "primal", "dual", "gap", "violation", "iterations", "reason")
_CSR_PARTS = ("data", "indices", "indptr")
_CSR_TYPES: dict[str, Any] = {"csr_matrix": sp.csr_matrix, "csr_array": sp.csr_array}


def encode(value: Any, name: str, arrays: Arrays) -> Any:
    """The JSON form of `value`. Its arrays are added to `arrays`, under `name`."""

    def each(items: Any) -> list[Any]:
        return [encode(item, f"{name}/{i}", arrays) for i, item in enumerate(items)]

    def fields(keys: tuple[str, ...]) -> dict[str, Any]:
        return {key: encode(getattr(value, key), f"{name}/{key}", arrays) for key in keys}

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"type": "float", "value": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, tuple):
        return each(value)
    if isinstance(value, list):
        return {"type": "list", "items": each(value)}
    if isinstance(value, dict):
        return {"type": "map", "items": each(value.items())}
    if isinstance(value, np.ndarray) and value.dtype.kind in ARRAY_KINDS:
        while f"{name}.npy" in arrays:  # a parameter and a fitted field may share a name
            name += "_"
        arrays[f"{name}.npy"] = value
        return {"type": "array", "member": f"{name}.npy"}
    if isinstance(value, np.ndarray) and value.ndim == 1:
        return {"type": "objects", "items": each(value.tolist())}
    if isinstance(value, sp.csr_matrix | sp.csr_array):
        kind = "csr_matrix" if isinstance(value, sp.csr_matrix) else "csr_array"
        return {"type": kind, **fields(("shape", *_CSR_PARTS))}
    if isinstance(value, Certificate):
        return {"type": "certificate", **fields((*_CERTIFICATE_FIELDS, "parts"))}
    if isinstance(value, Kernel):
        terms = ({"name": term.name} | vars(term) for term in value.terms)
        return {"type": "kernel", "terms": each(terms)}
    raise TypeError(f"A model file holds only data, but {name} is a {type(value).__name__}.")


def decode(node: Any, arrays: Arrays) -> Any:
    """The value that `encode` was given. Each array is handed out once, and leaves `arrays`."""
    if isinstance(node, list):
        return tuple(decode(item, arrays) for item in node)
    if not isinstance(node, dict):
        return node
    parts = {key: decode(item, arrays) for key, item in node.items()}
    match parts.pop("type"):
        case "float":
            return float(parts["value"])
        case "list":
            return list(parts["items"])
        case "map":
            return dict(parts["items"])
        case "array":
            return arrays.pop(parts["member"])
        case "objects":
            return np.fromiter(parts["items"], object)
        case kind if kind in _CSR_TYPES:
            matrix = _CSR_TYPES[kind](tuple(parts[key] for key in _CSR_PARTS), shape=parts["shape"])
            return canonical(matrix)  # checks the indices, which compiled code trusts
        case "certificate" if parts["reason"] in REASONS:
            return Certificate(**parts)
        case "kernel":
            return Kernel(tuple(map(_term, parts["terms"])))
        case kind:
            raise ValueError(f"it holds an unknown kind of {kind!r} value")


def _term(fields: dict[str, Any]) -> Term:
    scales, codes = fields["scales"], fields.get("codes")
    codes = None if codes is None else np.asarray(codes, bool).reshape(-1)
    scales = None if scales is None else np.asarray_chkfinite(scales, np.float64).reshape(-1)
    return replace(term_named(**fields), weight=float(fields["weight"]), scales=scales, codes=codes)
