"""Builds a model's graph, tries it, and only then writes it."""

from pathlib import Path
from typing import Any

from widemargin.base.warning import warn
from widemargin.formats.atomic import replacing
from widemargin.formats.exported import Exported
from widemargin.formats.onnx.assembly import graph_of, metadata_of
from widemargin.formats.onnx.samples import sample_rows
from widemargin.formats.onnx.subject import Subject
from widemargin.formats.onnx.trial import compare, cost_of_float32
from widemargin.native.memory import Array
from widemargin.tables.parsing.columns import Table

_PROMISED = 1e-4  # of the scores' range
_HARMLESS = _PROMISED / 10  # real rows may fare worse than the sample


def write_onnx(model: Any, path: Path, dtype: str | None) -> Exported:
    subject = Subject.of(model)
    rows = sample_rows(subject)
    dtype = dtype or _usual_dtype(subject, rows)
    graph = graph_of(subject, dtype)
    content = graph.serialized(type(subject.estimator).__name__, metadata_of(subject))
    inputs, outputs = graph.inputs, graph.outputs
    del graph  # it has a copy of every constant
    found = compare(content, inputs, subject, rows)
    if found.relative > _PROMISED:
        cure = "Export with dtype float64." if dtype == "float32" else "Scale the columns."
        warn(
            f"ONNX Runtime's scores differ from the model's by up to {found.relative:.2g} of their "
            f"range, since rounding moves them that far. {cure}"
        )
    with replacing(path) as stream:
        stream.write(content)
    return Exported(
        path,
        "onnx",
        len(content),
        inputs={name: str(port) for name, port in inputs.items()},
        outputs={name: str(port) for name, port in outputs.items()},
        rows=len(rows),
        difference=found.largest,
        relative_difference=found.relative,
        probability_difference=found.probabilities,
        changed_labels=found.labels,
    )


def _usual_dtype(subject: Subject, rows: Array | Table) -> str:
    """float32 is the custom for a matrix, but it cannot tell one second from the next."""
    if subject.features or isinstance(rows, Table):
        return "float64"
    return "float32" if cost_of_float32(subject, rows) <= _HARMLESS else "float64"
