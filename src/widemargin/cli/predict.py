"""`widemargin predict`."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated

import typer

from widemargin.cli.console import check_output, note, plain_messages, printable
from widemargin.cli.options import Data, Jobs, ModelFile
from widemargin.cli.reading import with_reading_flags
from widemargin.tables.options import ReadOptions


@with_reading_flags
def predict(
    model: ModelFile,
    data: Data,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="OUT.csv", help="Where to write. [default: stdout]"),
    ] = None,
    jobs: Jobs = None,
    *,
    options: ReadOptions,
) -> None:
    """Predict each row of a file, as CSV."""
    with plain_messages():
        from widemargin.cli.applying import apply_model, load_model
        from widemargin.formats.atomic import replacing
        from widemargin.formats.predictions import predictions_csv

        if output is not None:
            check_output(output, model, data)
        outcomes = apply_model(*load_model(model, jobs), data, options)
        rows = 0
        with replacing(output) if output else contextlib.nullcontext() as stream:
            for predictions, _ in outcomes:
                text = predictions_csv(predictions)
                text = text.partition("\n")[2] if rows else text  # the header comes once
                rows += len(predictions)
                if stream is None:
                    typer.echo(printable(text) if sys.stdout.isatty() else text.encode(), nl=False)
                else:
                    stream.write(text.encode())
        if output is not None:
            note(f"Wrote {rows:,} predictions to {output}")
