"""`widemargin worksheet`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from widemargin.cli.console import check_output, note, plain_messages, show, show_json
from widemargin.cli.options import Data, Json
from widemargin.cli.reading import with_reading_flags
from widemargin.tables.options import ReadOptions


@with_reading_flags
def worksheet(
    data: Data,
    x: Annotated[str, Option("--x", metavar="COL", help="The column to predict from.")],
    y: Annotated[str, Option("--y", metavar="COL", help="The column to predict.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="OUT.xlsx", help="Where to save the workbook.")
    ] = Path("fit.xlsx"),
    as_json: Json = False,
    *,
    options: ReadOptions,
) -> None:
    """Derive a straight-line fit in a workbook of live formulas."""
    with plain_messages():
        from widemargin.cli.tables import number
        from widemargin.estimators.progress import Meter, progress_bar
        from widemargin.insight.worksheet import read_line, write_worksheet

        check_output(output, data)
        if output.suffix.lower() != ".xlsx":
            raise ValueError(f"A worksheet is an Excel file, so {output} must end in .xlsx.")
        line = read_line(data, x, y, options, note)
        with progress_bar("Writing", visible=sys.stderr.isatty()) as bar:
            write_worksheet(line, output, Meter(bar.part(1.0)))
        steps, rows = line.steps, int(line.steps["n"])
        if as_json:
            figures = {name: steps[name] for name in ("slope", "intercept", "loss", "r2")}
            show_json(figures | {"rows": rows, "output": str(output)})
        else:
            term = f"{'-' if steps['slope'] < 0 else '+'} {number(abs(steps['slope']))}"
            show(f"{line.names[1]} = {number(steps['intercept'])} {term} * {line.names[0]}")
            show(f"R squared: {number(steps['r2'])} ({rows:,} rows)")
            show(f"Saved the worksheet to {output}")
