"""`widemargin predict`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from widemargin.cli.console import check_output, note, plain_messages, printable
from widemargin.cli.options import Data, Header, Jobs, ModelFile


def predict(
    model: ModelFile,
    data: Data,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="OUT.csv", help="Where to write. [default: stdout]"),
    ] = None,
    jobs: Jobs = None,
    header: Header = None,
) -> None:
    """Predict each row of a file, as CSV."""
    with plain_messages():
        from widemargin.cli.applying import apply_model
        from widemargin.formats.atomic import replacing
        from widemargin.formats.predictions import predictions_csv

        if output is not None:
            check_output(output, model, data)
        predictions = apply_model(model, data, header=header, jobs=jobs).predictions
        text = predictions_csv(predictions)
        if output is None:
            typer.echo(printable(text) if sys.stdout.isatty() else text.encode(), nl=False)
            return
        with replacing(output) as stream:
            stream.write(text.encode())
        note(f"Wrote {len(predictions):,} predictions to {output}")
