"""`widemargin evaluate`."""

from typing import Annotated

from typer import Option

from widemargin.cli.console import note, plain_messages, show, show_json
from widemargin.cli.importing import lasting_imports
from widemargin.cli.options import Data, Jobs, Json, ModelFile
from widemargin.cli.reading import with_reading_flags
from widemargin.tables.grids.options import ReadOptions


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
        with lasting_imports():
            from widemargin.cli.loading import load_model
            from widemargin.cli.tables import score_lines
            from widemargin.tasks.table.parts import ModelParts

        fitted = load_model(model, jobs)
        if not isinstance(fitted, ModelParts):
            raise ValueError(
                f"{model} finds outliers, and has no answers to be scored against. "
                "Apply it with predict, or with outliers --using."
            )
        figures = fitted.evaluate(data, target, options, note)
        if as_json:
            show_json(figures)
        else:
            show("\n".join(score_lines(figures, fitted.summary)))
