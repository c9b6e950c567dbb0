"""Arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[
    Path,
    Argument(metavar="DATA", help="A numeric CSV or LIBSVM file; may be .gz, .bz2 or .xz."),
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file written by fit.")]
Header = Annotated[
    bool | None,
    Option(
        "--header/--no-header", help="Whether a CSV starts with column names. [default: detect]"
    ),
]
Jobs = Annotated[
    int | None, Option("--jobs", metavar="N", help="Threads to use. [default: every core]")
]
Json = Annotated[bool, Option("--json", help="Print the figures as JSON.")]
