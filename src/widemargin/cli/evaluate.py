"""`widemargin evaluate`."""

from typing import Annotated

from typer import Option

from widemargin.cli.console import plain_messages, show, show_json
from widemargin.cli.options import Data, Jobs, Json, ModelFile
from widemargin.cli.reading import with_reading_flags
from widemargin.tables.options import ReadOptions


@with_reading_flags
def evaluate(
    model: ModelFile,
    data: Data,
    target: Annotated[
        str | None,
        Option(metavar="COL", help="The column with the answers. [default: as in training]"),
    ] = None,
    jobs: Jobs = None,
    as_json: Json = False,
    *,
    options: ReadOptions,
) -> None:
    """Score a model on a file that has the answers."""
    with plain_messages():
        from widemargin.cli.applying import apply_model, load_model, score

        fitted, schema = load_model(model, jobs)
        outcomes = apply_model(fitted, schema, data, options, target=target, needs_target=True)
        figures = score(fitted, outcomes)
        if as_json:
            show_json(figures)
        elif "accuracy" in figures:
            percent = 100 * figures["accuracy"]
            show(f"Accuracy: {percent:.5g}% ({figures['correct']:,} of {figures['rows']:,} rows)")
        else:
            show(f"R squared: {figures['r2']:.5g} ({figures['rows']:,} rows)")
            show(f"Root mean squared error: {figures['rmse']:.5g}")
            show(f"Mean absolute error: {figures['mae']:.5g}")
