"""`widemargin explain`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from widemargin.cli.console import note, show, show_json
from widemargin.cli.importing import lasting_imports
from widemargin.cli.options import CsvOutput, Data, Force, Jobs, Json, ModelFile
from widemargin.tables.cells.text import counted
from widemargin.tables.grids.options import ReadOptions


def explain(
    model: ModelFile,
    data: Data,
    row: Annotated[
        list[int] | None,
        Option(metavar="N", help="Explain only this row, counted from 1 (repeat for more)."),
    ] = None,
    background: Annotated[
        Path | None,
        Option(metavar="FILE", help="Rows to compare with. [default: the model's summary]"),
    ] = None,
    top: Annotated[int, Option(metavar="N", min=1, help="Columns and words to print.")] = 10,
    output: CsvOutput = None,
    picture: Annotated[
        Path | None,
        Option(metavar="OUT.png", help="Also draw the first 24 images under their values."),
    ] = None,
    jobs: Jobs = None,
    as_json: Json = False,
    force: Force = False,
    *,
    options: ReadOptions,
) -> None:
    """Show how much each column adds to each prediction, as Shapley values."""
    with lasting_imports():
        from widemargin.cli.explanations import (
            csv_blocks,
            explanation_lines,
            figures_of,
            save_picture,
        )
        from widemargin.cli.files import load_model
        from widemargin.cli.outputs import Output, check_outputs
        from widemargin.cli.tables import write_csv
        from widemargin.formats.recognising import FileKind
        from widemargin.insight.explanations.explaining import explain_rows

    if str(data) == str(background) == "-":
        raise ValueError("DATA and --background cannot both be standard input (-).")
    inputs = model, data, background
    drawn = Output(picture, FileKind.PICTURE, "--picture")
    check_outputs(Output(output, FileKind.EXPLANATIONS), drawn, inputs=inputs, force=force)
    fitted = load_model(model, jobs)
    if picture and not (fitted.schema and fitted.schema.images):
        raise ValueError(f"--picture is for a model of images, and {model} is not one.")
    if picture and picture.suffix.lower() != ".png":
        raise ValueError(f"--picture writes PNG, so give it another name than {picture}.")
    found = explain_rows(fitted, data, background, options, jobs, announce=note, numbers=row)
    numbers = row or list(range(1, len(found.values) + 1))
    if output is not None:
        write_csv(csv_blocks(found, numbers), output)
        note(f"Wrote the values to {output}")
    if picture is not None:
        count = counted(save_picture(found, picture), "image")
        note(f"Drew {count} in {picture}. Blue speaks for the answer, and orange against it.")
    if as_json:
        show_json(figures_of(found))
    else:
        show("\n".join(explanation_lines(found, numbers, top, in_full=bool(row))))
