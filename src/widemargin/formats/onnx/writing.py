"""Builds a model's graph, tries it, and only then writes it."""

from pathlib import Path
from typing import Any

from widemargin.base.warning import warn
from widemargin.formats.atomic import replacing
from widemargin.formats.onnx.assembly import graph_of, metadata_of
from widemargin.formats.onnx.graph import Port
from widemargin.formats.onnx.samples import sample_rows
from widemargin.formats.onnx.trial import compare, cost_of_float32
from widemargin.native.memory import Array
from widemargin.tables.parsing.columns import Table
from widemargin.tasks.table.parts import ModelParts

_WIDEST = 1 << 25  # columns, at which one dense row is 256 MB
_PROMISED = 1e-4  # of the scores' range
_HARMLESS = _PROMISED / 10  # real rows may fare worse than the sample


def write_onnx(parts: ModelParts, path: Path, dtype: str | None) -> dict[str, Any]:
    """Returns the figures of `Exported`."""
    _check_exportable(parts)
    rows = sample_rows(parts)
    dtype = dtype or _usual_dtype(parts, rows)
    graph = graph_of(parts, dtype)
    content = graph.serialized(type(parts.estimator).__name__, metadata_of(parts))
    inputs = graph.inputs
    ports = {"inputs": _described(inputs), "outputs": _described(graph.outputs)}
    del graph  # it has a copy of every constant
    found = compare(content, inputs, parts, rows)
    if (share := found.relative_difference) > _PROMISED:
        cure = "Export with dtype float64." if dtype == "float32" else "Scale the columns."
        warn(
            f"ONNX Runtime's scores differ from the model's by up to {share:.2g} of their "
            f"range, since rounding moves them that far. {cure}"
        )
    with replacing(path) as stream:
        stream.write(content)
    return {"size": len(content), "rows": len(rows), **ports, **found._asdict()}


def _described(ports: dict[str, Port]) -> dict[str, str]:
    return {name: str(port) for name, port in ports.items()}


def _check_exportable(parts: ModelParts) -> None:
    predictor = parts.predictor
    if predictor.kernel and not predictor.kernel.is_built_in:
        kind = "a function" if predictor.kernel.function else "precomputed"
        raise ValueError(f"Cannot export a model whose kernel is {kind}: only a named one can be.")
    if predictor.width > _WIDEST:
        raise ValueError(
            f"The model has {predictor.width:,} features. ONNX takes dense rows, and the "
            f"limit is {_WIDEST:,}. Remove the empty columns, or export to LIBSVM's format."
        )


def _usual_dtype(parts: ModelParts, rows: Array | Table) -> str:
    """float32 is the custom for a matrix, but it cannot tell one second from the next."""
    if parts.features or isinstance(rows, Table):
        return "float64"
    return "float32" if cost_of_float32(parts, rows) <= _HARMLESS else "float64"
