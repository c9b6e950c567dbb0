"""`widemargin worksheet`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from widemargin.cli.console import note, show, show_json
from widemargin.cli.importing import lasting_imports
from widemargin.cli.options import Data, Force, Json, output_flag
from widemargin.tables.grids.options import ReadOptions


def worksheet(
    data: Data,
    x: Annotated[str, Option("--x", metavar="COL", help="The column to predict from.")],
    y: Annotated[str, Option("--y", metavar="COL", help="The column to predict.")],
    output: Annotated[
        Path | None, output_flag("OUT.xlsx", "Where to save it. [default: fit.xlsx]")
    ] = None,
    as_json: Json = False,
    force: Force = False,
    *,
    options: ReadOptions,
) -> None:
    """Derive a straight-line fit in a workbook of live formulas."""
    with lasting_imports():
        from widemargin.base.progress import Meter, progress_bar
        from widemargin.cli.outputs import Output, check_outputs, keeping_earlier
        from widemargin.cli.tables import number
        from widemargin.formats.recognising import FileKind
        from widemargin.insight.worksheet import read_line, write_worksheet

    keeps, output = not (output or force), output or Path("fit.xlsx")
    check_outputs(Output(output, FileKind.WORKSHEET), inputs=[data], force=force)
    if output.suffix.lower() != ".xlsx":
        raise ValueError(f"A worksheet is an Excel file, so {output} must end in .xlsx.")
    line = read_line(data, x, y, options, note)
    with (
        keeping_earlier(output, wanted=keeps),
        progress_bar("Writing", visible=sys.stderr.isatty()) as bar,
    ):
        write_worksheet(line, output, Meter(bar.part(1.0)))
    steps, rows = line.steps, int(line.steps["n"])
    if as_json:
        figures = {name: steps[name] for name in ("slope", "intercept", "loss", "r2")}
        show_json(figures | {"rows": rows, "output": output})
    else:
        term = f"{'-' if steps['slope'] < 0 else '+'} {number(abs(steps['slope']))}"
        show(f"{line.names[1]} = {number(steps['intercept'])} {term} * {line.names[0]}")
        show(f"R squared: {number(steps['r2'])} ({rows:,} rows)")
        show(f"Saved the worksheet to {output}")
