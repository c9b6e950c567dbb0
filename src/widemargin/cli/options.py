"""Arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option


def column_flag(meaning: str) -> Any:
    return Option(metavar="COL", help=meaning)


def output_flag(metavar: str, meaning: str) -> Any:
    return Option("--output", "-o", metavar=metavar, help=meaning)


Data = Annotated[
    Path,
    Argument(
        metavar="DATA",
        help="A CSV, Excel, Parquet, LIBSVM or idx file, a folder of Parquet, images or text "
        "files, or - for standard input.",
    ),
]
ModelFile = Annotated[
    Path, Argument(metavar="MODEL", help="A model file written by fit or LIBSVM.")
]
Jobs = Annotated[
    int | None, Option("--jobs", metavar="N", help="Threads to use. [default: every core]")
]
Json = Annotated[bool, Option("--json", help="Print the figures as JSON.")]
Force = Annotated[
    bool, Option("--force", help="Overwrite any file, even an input, and keep no earlier one.")
]
Report = Annotated[
    Path | None,
    Option("--report", metavar="OUT.html", help="Also write a report, as one web page."),
]
CsvOutput = Annotated[Path | None, output_flag("OUT.csv", "Also write every row as CSV.")]
TargetColumn = Annotated[
    str | None, column_flag("The column with the answers. [default: as in training]")
]
SeriesColumns = Annotated[
    list[str] | None, column_flag("The column that names each series (repeat for more).")
]


def column_or_none(flag: str, name: str | None, *, is_denied: bool) -> str | Literal[False] | None:
    if is_denied and name is not None:
        raise ValueError(f"Give --{flag} or --no-{flag}, not both.")
    return False if is_denied else name
