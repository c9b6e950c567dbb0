"""`widemargin predict`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from widemargin.cli.console import note
from widemargin.cli.importing import lasting_imports
from widemargin.cli.options import Data, Force, Jobs, ModelFile, column_flag, output_flag
from widemargin.tables.grids.options import ReadOptions

if TYPE_CHECKING:
    from widemargin.tasks.detection.detectors import Detector
    from widemargin.tasks.table.parts import ModelParts


def predict(
    model: ModelFile,
    data: Data,
    output: Annotated[
        Path | None, output_flag("OUT.csv", "Where to write. [default: stdout]")
    ] = None,
    level: Annotated[
        float | None,
        Option(metavar="X", help="The share that a regressor's intervals hold. [default: 0.9]"),
    ] = None,
    keep: Annotated[
        list[str] | None, column_flag("Copy this column into the output (repeat for more).")
    ] = None,
    jobs: Jobs = None,
    force: Force = False,
    *,
    options: ReadOptions,
) -> None:
    """Predict each row of a file, as CSV, with probabilities or intervals."""
    with lasting_imports():
        from widemargin.cli.files import load_model
        from widemargin.cli.outputs import Output, check_outputs
        from widemargin.cli.tables import write_csv
        from widemargin.formats.recognising import FileKind
        from widemargin.selection.flags import check_share
        from widemargin.tasks.table.kept import KeptColumns
        from widemargin.tasks.table.parts import ModelParts

    output = None if str(output) == "-" else output
    check_outputs(Output(output, FileKind.PREDICTIONS), inputs=[model, data], force=force)
    if level is not None:
        check_share("--level", level, 0.9)
    fitted = load_model(model, jobs)
    assert fitted.schema is not None
    kept = KeptColumns(data, fitted.schema, options, keep) if keep else None
    source = kept.grid if kept else data
    if isinstance(fitted, ModelParts):
        blocks = _predictions(fitted, source, options, level)
    elif level is None:
        blocks = _scores(fitted, source, options)
    else:
        raise ValueError("--level does not apply to a model that finds outliers.")
    rows = write_csv(map(kept.before, blocks) if kept else blocks, output)
    if output is not None:
        note(f"Wrote {rows:,} predictions to {output}")


def _predictions(
    model: "ModelParts", data: Any, options: ReadOptions, level: float | None
) -> Iterator[dict[str, Any]]:
    predictor = model.predictor
    for found, probabilities, rows in model.outputs(data, options, note):
        columns = {
            "prediction": found if predictor.task == "regression" else predictor.classes[found]
        }
        if found.ndim > 1:  # least squares may have several targets
            columns = {f"prediction_{k}": column for k, column in enumerate(found.T, 1)}
        if probabilities is not None:
            names = (f"probability_{label}" for label in predictor.classes.tolist())
            columns |= zip(names, probabilities.T, strict=True)
        bounds = model.intervals(rows, found, level)
        if rows.places.names is not None:
            columns = {"file": rows.places.names} | columns
        yield columns | ({} if bounds is None else {"low": bounds[:, 0], "high": bounds[:, 1]})


def _scores(model: "Detector", data: Any, options: ReadOptions) -> Iterator[dict[str, Any]]:
    for scores, _ in model.scores_in_blocks(data, options, note):
        yield {"prediction": 1 - 2 * model.flags(scores), "score": scores}
