"""`widemargin summarize`."""

from typing import Annotated, Literal

from typer import Option

from widemargin.cli.console import note, show, show_json
from widemargin.cli.importing import lasting_imports
from widemargin.cli.options import (
    CsvOutput,
    Data,
    Force,
    Jobs,
    Json,
    ModelFile,
    TargetColumn,
    column_flag,
    column_or_none,
)
from widemargin.tables.cells.text import quoted
from widemargin.tables.grids.options import ReadOptions


def summarize(
    model: ModelFile,
    data: Data,
    target: TargetColumn = None,
    errors: Annotated[
        Literal["classical", "robust", "clustered", "newey-west"] | None,
        Option(help="The standard errors. [default: by the model's group or time, or else robust]"),
    ] = None,
    group: Annotated[
        str | None, column_flag("Cluster by this column. [default: the model's]")
    ] = None,
    no_group: Annotated[bool, Option("--no-group", help="Ignore the model's groups.")] = False,
    reference: Annotated[
        list[str] | None,
        Option(metavar="COL=VALUE", help="What to compare a column's values with (repeatable)."),
    ] = None,
    frequency_weights: Annotated[
        bool, Option("--frequency-weights", help="Each weight counts identical observations.")
    ] = False,
    level: Annotated[float, Option(metavar="P", help="The confidence level.")] = 0.95,
    output: CsvOutput = None,
    jobs: Jobs = None,
    as_json: Json = False,
    force: Force = False,
    *,
    options: ReadOptions,
) -> None:
    """Estimate each column's effect in a linear or logistic model, with its standard error."""
    with lasting_imports():
        from widemargin.cli.files import load_model
        from widemargin.cli.outputs import Output, check_outputs
        from widemargin.cli.tables import write_csv
        from widemargin.formats.recognising import FileKind
        from widemargin.tasks.coefficients.regression import Choices
        from widemargin.tasks.coefficients.sources import summarize_table
        from widemargin.tasks.unwrapping import unwrap

    check_outputs(Output(output, FileKind.COEFFICIENTS), inputs=[model, data], force=force)
    choices = Choices(
        level=level,
        errors=errors,
        group=column_or_none("group", group, is_denied=no_group),
        reference=dict(map(_pair, reference or ())),
        frequency_weights=frequency_weights,
    )
    parts = unwrap(load_model(model, jobs), "summarize")
    found = summarize_table(parts, data, target, choices, options, note)
    if output is not None:
        write_csv([found._columns()], output)
        note(f"Wrote the coefficients to {output}")
    if as_json:
        show_json(found._figures())
    else:
        show(str(found))


def _pair(item: str) -> tuple[str, str]:
    column, equals, value = item.partition("=")
    if not equals:
        raise ValueError(f"--reference takes COL=VALUE, not {quoted(item)}.")
    return column.strip(), value
