"""`widemargin export`."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from widemargin.cli.console import show, show_json
from widemargin.cli.importing import lasting_imports
from widemargin.cli.options import Force, Json, ModelFile, output_flag

if TYPE_CHECKING:
    from widemargin.formats.export import Exported

_MOST_LISTED = 30  # inputs


def export(
    model: ModelFile,
    output: Annotated[
        Path | None, output_flag("FILE", "Where to write. [default: NAME.onnx]")
    ] = None,
    file_format: Annotated[
        Literal["onnx", "libsvm"] | None,
        Option("--format", help="The file's format. [default: from FILE, .onnx or .model]"),
    ] = None,
    dtype: Annotated[
        Literal["float32", "float64"] | None,
        Option(help="The type of an ONNX graph's numbers. [default: chosen for the model]"),
    ] = None,
    as_json: Json = False,
    force: Force = False,
) -> None:
    """Write a model as ONNX or in LIBSVM's format, to run it without Python."""
    with lasting_imports():
        from widemargin.cli.outputs import Output, check_outputs, keeping_earlier
        from widemargin.formats import export as exporting
        from widemargin.formats.model_file.saving import load
        from widemargin.formats.recognising import FileKind

    keeps = not (output or force)
    output = output or Path(model.stem + exporting.SUFFIXES[file_format or "onnx"][0])
    is_onnx = (file_format or exporting.format_of(output)) == "onnx"
    kind = FileKind.ONNX if is_onnx else FileKind.LIBSVM_MODEL
    check_outputs(Output(output, kind), inputs=[model], force=force)
    with keeping_earlier(output, wanted=keeps):
        result = exporting.export(load(model), output, format=file_format, dtype=dtype)
    if as_json:
        show_json(dataclasses.asdict(result))
    else:
        show("\n".join(_lines(result)))


def _lines(result: "Exported") -> Iterator[str]:
    yield f"Wrote {result.path} ({result.size:,} bytes)"
    if result.difference is None:
        return
    for title, ports in ("Inputs", result.inputs), ("Outputs", result.outputs):
        listed = list(ports.items())[:_MOST_LISTED]
        width = max(len(name) for name, _ in listed)
        yield title
        yield from (f"  {name:{width}}  {kind}" for name, kind in listed)
        if len(ports) > len(listed):
            yield f"  and {len(ports) - len(listed):,} more, which --json lists"
    yield f"Largest difference in ONNX Runtime, on {result.rows:,} sample rows"
    name = "predictions" if result.changed_labels is None else "scores"
    yield f"  {name:13}  {result.difference:.2g} ({result.relative_difference:.2g} of their range)"
    if result.probability_difference is not None:
        yield f"  probabilities  {result.probability_difference:.2g}"
    if result.changed_labels is not None:
        yield f"  labels         {result.changed_labels:,} changed"
