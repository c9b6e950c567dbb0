"""`widemargin compress`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from widemargin.cli.console import note, show, show_json
from widemargin.cli.importing import lasting_imports
from widemargin.cli.options import Force, Jobs, Json, ModelFile, output_flag
from widemargin.tables.grids.options import ReadOptions

if TYPE_CHECKING:
    from widemargin.estimators.compression.report import Compression
    from widemargin.formats.recognising import FileKind


def compress(
    model: ModelFile,
    n_vectors: Annotated[
        int | None,
        Option("--n-vectors", "--vectors", "-n", metavar="N", help="The most vectors to keep."),
    ] = None,
    max_disagreement: Annotated[
        float | None,
        Option(
            metavar="X",
            help="The share of labels that may change; in regression, the change of the "
            "predictions over their spread. [default, without -n: 0.01; 0.1 in regression]",
        ),
    ] = None,
    data: Annotated[
        Path | None,
        Option("--data", metavar="DATA", help="Rows to fit and measure on; new ones are best."),
    ] = None,
    output: Annotated[
        Path | None, output_flag("MODEL", "Where to save it. [default: ./NAME-small.wm]")
    ] = None,
    jobs: Jobs = None,
    as_json: Json = False,
    force: Force = False,
    *,
    options: ReadOptions,
) -> None:
    """Make a kernel model smaller and faster, and measure what that costs."""
    with lasting_imports():
        from sklearn.base import is_regressor

        from widemargin.cli.files import load_model
        from widemargin.cli.outputs import Output, check_outputs, keeping_earlier
        from widemargin.estimators.compression.checks import SIZE_RULES
        from widemargin.formats.export import export
        from widemargin.formats.model_file.saving import save
        from widemargin.formats.recognising import FileKind
        from widemargin.selection.flags import check_flag
        from widemargin.tasks.compressing import compress_any
        from widemargin.tasks.unwrapping import estimators_in

    keeps, output = not (output or force), output or Path(f"{model.stem}-small.wm")
    if output.suffix.lower() == ".onnx":
        raise ValueError("Compress to a .wm file, and then give that to `widemargin export`.")
    kind = _kind_of_output(model, output)
    check_outputs(Output(output, kind), inputs=[model, data], force=force)
    parameters = {"n_vectors": n_vectors, "max_disagreement": max_disagreement, "n_jobs": jobs}
    for name, value in parameters.items():
        check_flag(name, value, SIZE_RULES)
    shown = {"verbose": sys.stderr.isatty()}
    small = compress_any(load_model(model, None), data, options, parameters | shown, note)
    for machine in (machines := estimators_in(small)):
        machine.set_params(n_jobs=None)  # it belongs to this run
    with keeping_earlier(output, wanted=keeps):
        (export if kind is FileKind.LIBSVM_MODEL else save)(small, output)
    report = (small[-1] if hasattr(small, "steps") else small).compression_
    if as_json:
        show_json(report._figures() | {"output": output})
    else:
        lines = _describe(report, is_regression=is_regressor(machines[0]))
        show("\n".join([*lines, f"Saved the model to {output}"]))


def _kind_of_output(source: Path, output: Path) -> "FileKind":
    """A LIBSVM model stays one, if the new file is named like one."""
    from widemargin.formats.export import SUFFIXES
    from widemargin.formats.libsvm.parser import is_libsvm_model
    from widemargin.formats.recognising import FileKind, kind_of

    if output.suffix.lower() in SUFFIXES["libsvm"] and is_libsvm_model(source):
        return FileKind.LIBSVM_MODEL
    return FileKind.OUTLIER_MODEL if kind_of(source) is FileKind.OUTLIER_MODEL else FileKind.MODEL


def _describe(report: "Compression", *, is_regression: bool) -> list[str]:
    from rich.filesize import decimal

    from widemargin.cli.tables import aligned, number

    noun = "prediction" if is_regression else "score"
    sizes = [
        ["", "Original", "Compressed"],
        ["Vectors", f"{report.original_vectors:,}", f"{report.vectors:,}"],
        ["Size", decimal(report.original_bytes), decimal(report.bytes)],
        ["Speed", "1x", f"{report.speedup:.1f}x"],
    ]
    lines = [*aligned(sizes), f"On {report.rows:,} {report.measured_on} that it was not fitted to:"]
    if is_regression:
        lines.append(f"  Disagreement: {report.disagreement:.2%} of the predictions' spread")
    else:
        lines.append(f"  Agreement: {report.agreement:.2%} of the labels are the original's")
    lines.append(
        f"  Change of a {noun}: {number(report.rms_difference)} as a root mean square, "
        f"and {number(report.largest_difference)} at most"
    )
    if report.bound is not None:
        lines.append(
            f"At any input whatever, no {noun} changes by more than {number(report.bound)}."
        )
    if report.measured_on == "blends of given rows":
        lines.append("Blends stand in for new rows, as this model cannot tell which rows are new.")
    elif report.measured_on != "given rows":
        lines.append(
            "Blends stand in for new rows. To measure on real ones, give some with --data."
        )
    return lines
