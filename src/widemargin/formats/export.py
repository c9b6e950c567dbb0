"""`export`: a fitted model in a format that other programs run."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from widemargin.estimators.common.estimator import predictor_of
from widemargin.formats.atomic import check_writable
from widemargin.formats.libsvm.estimators import contents_of
from widemargin.formats.sharing import tell_of_rows
from widemargin.predictors.predictor import Predictor
from widemargin.selection.flags import check_choice, check_extra
from widemargin.tasks.table.parts import ModelParts
from widemargin.tasks.unwrapping import unwrap

SUFFIXES = {"onnx": (".onnx",), "libsvm": (".model", ".libsvm", ".svm")}  # the usual one first


@dataclass(frozen=True)
class Exported:
    """The file that was written and, for ONNX, how it did in ONNX Runtime.

    Attributes
    ----------
    path, format, size
        The size is in bytes.
    inputs, outputs : dict
        In the graph's order, each name with its type and shape, such as "float32[rows, 4]".
    rows : int
        How many sample rows were tried.
    difference, relative_difference : float or None
        The largest difference from the model's scores or predictions, and that over their range.
    probability_difference : float or None
        The largest difference in a probability.
    changed_labels : int or None
        How many of the rows got another label.
    """

    path: Path
    format: str
    size: int
    inputs: dict[str, str] = field(default_factory=dict)
    outputs: dict[str, str] = field(default_factory=dict)
    rows: int = 0
    difference: float | None = None
    relative_difference: float | None = None
    probability_difference: float | None = None
    changed_labels: int | None = None


def export(
    model: Any,
    path: str | os.PathLike[str],
    *,
    format: str | None = None,  # noqa: A002
    dtype: DTypeLike | None = None,
) -> Exported:
    """Write a fitted model as an ONNX graph or as a LIBSVM model file.

    A graph is first run in ONNX Runtime on sample rows, and the result has the largest difference
    from the model. If anything fails, a file that is already at `path` stays as it was.

    Parameters
    ----------
    model
        An estimator, a pipeline of scalers and an estimator, or a result of `fit` or `outliers`.
    format : "onnx" or "libsvm", optional
        By default, from the suffix: .onnx, or else .model, .libsvm or .svm.
    dtype : "float32" or "float64", optional
        Of the numbers that go into and come out of an ONNX graph. By default an estimator has
        float32, unless that would move its scores, and a table model has float64.

    Raises
    ------
    ValueError
        If the format cannot hold the model. A column that is the cause is named.
    TypeError
        If `model` is not one of widemargin's own.
    ModuleNotFoundError
        For ONNX, without the `onnx` extra.
    """
    path = Path(path)
    chosen = format_of(path) if format is None else format
    check_choice("The format", chosen, tuple(SUFFIXES))
    if dtype is not None:
        if chosen != "onnx":
            raise ValueError("dtype applies only to ONNX.")
        dtype = dtype if isinstance(dtype, str) else np.dtype(dtype).name
        check_choice("dtype", dtype, ("float32", "float64"))
    check_writable(path)
    parts = unwrap(model, "export")
    if chosen == "libsvm":
        contents = contents_of(parts.estimator, _without_table(parts))
        contents.write(path)
        tell_of_rows(model, path, weights_only=contents.has_weights)
        return Exported(path, chosen, path.stat().st_size)
    check_extra("Export to ONNX", "onnx", "onnx", "onnxruntime")
    from widemargin.formats.onnx.writing import write_onnx

    facts = write_onnx(parts, path, dtype)
    tell_of_rows(model, path, weights_only=True)
    return Exported(path, chosen, **facts)


def format_of(path: Path) -> str:
    for name, suffixes in SUFFIXES.items():
        if path.suffix.lower() in suffixes:
            return name
    raise ValueError(
        f"The name {path} does not tell the format. End it in .onnx or .model, or give the "
        "format: onnx or libsvm."
    )


def _without_table(parts: ModelParts) -> Predictor:
    """A table model's predictor will do only if it takes LIBSVM text as it is."""
    if parts.scalers:
        raise ValueError(
            "A LIBSVM model file has no place for a pipeline's scalers. Export it as ONNX, or "
            "export its last step alone."
        )
    if parts.features is None or parts.schema is None:
        return predictor_of(parts.estimator)
    scale = parts.features.sparse_scale
    if scale is None or len(scale.indices) or parts.detector:
        raise ValueError(
            "A LIBSVM model file has no place for a table model's scaling and column handling. "
            "Export it as ONNX, or fit LIBSVM text with --scale none."
        )
    lacking = {"link": "a transformed target or a floor at zero", "costs": "a threshold or costs"}
    for name, what in lacking.items():
        if parts.head.get(name) is not None:
            raise ValueError(
                f"A LIBSVM model file has no place for {what}, so it would give other answers "
                "than this model. Export it as ONNX, or fit with -C, and without --metric or "
                "--threshold."
            )
    return replace(predictor_of(parts.estimator), first_index=parts.schema.first_index)
