"""`widemargin evaluate`."""

from typing import Annotated

from typer import Option

from widemargin.cli.console import plain_messages, show, show_json
from widemargin.cli.options import Data, Header, Jobs, Json, ModelFile


def evaluate(
    model: ModelFile,
    data: Data,
    target: Annotated[
        str | None,
        Option(metavar="COL", help="The CSV column with the answers. [default: as in training]"),
    ] = None,
    jobs: Jobs = None,
    header: Header = None,
    as_json: Json = False,
) -> None:
    """Score a model on a file that has the answers."""
    with plain_messages():
        from widemargin.cli.applying import apply_model, score

        figures = score(
            apply_model(model, data, header=header, jobs=jobs, target=target, needs_target=True)
        )
        if as_json:
            show_json(figures)
        elif "accuracy" in figures:
            percent = 100 * figures["accuracy"]
            show(f"Accuracy: {percent:.5g}% ({figures['correct']:,} of {figures['rows']:,} rows)")
        else:
            show(f"R squared: {figures['r2']:.5g} ({figures['rows']:,} rows)")
            show(f"Root mean squared error: {figures['rmse']:.5g}")
            show(f"Mean absolute error: {figures['mae']:.5g}")
