"""Arguments and flags that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from widemargin.cli.console import plain_messages
from widemargin.tables.cells.text import quoted
from widemargin.tables.grids.options import ReadOptions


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


def _flag(kind: Any, *names: str, **settings: Any) -> Any:
    return Annotated[kind | None, Option(*names, **settings)]


_FLAGS = {
    "header": _flag(
        bool, "--header/--no-header", help="Whether the table starts with column names."
    ),
    "delimiter": _flag(
        str, metavar="CHAR", help="What separates cells: a character, tab or space."
    ),
    "quotes": _flag(bool, "--quotes/--no-quotes", help="Whether quote marks enclose cells."),
    "decimal": _flag(str, metavar="MARK", help="The decimal mark: a point or a comma."),
    "day_first": _flag(bool, "--day-first/--month-first", help="How to read 01/02/2024."),
    "encoding": _flag(str, metavar="NAME", help="The text's encoding, such as cp1251."),
    "sheet": _flag(str, metavar="NAME", help="A workbook's sheet, by name or number."),
    "skip_lines": _flag(str, metavar="LINES", help="Lines to leave out, such as 1-3,170."),
    "missing": _flag(
        list[str], metavar="VALUE", help="A value that marks a gap (repeat for more)."
    ),
    "keep_case": _flag(bool, "--keep-case", help="Take 'A' and 'a' as different labels."),
    "gap_codes": _flag(
        bool, "--gap-codes/--no-gap-codes", help="Whether a far-off code such as -999 is a gap."
    ),
}
_KIND_FLAGS = {
    kind: _flag(list[str], metavar="COL", help=f"{text} (repeat for more).")
    for kind, text in {
        "number": "Read a column as numbers",
        "category": "Read a column as categories",
        "date": "Read a column as dates",
        "text": "Read a column as free text",
        "ignore": "Leave a column out",
    }.items()
}


def _kinds(flags: dict[str, list[str] | None]) -> dict[str, str]:
    kinds: dict[str, str] = {}
    for kind, columns in flags.items():
        for column in columns or ():
            if kinds.setdefault(column, kind) != kind:
                raise ValueError(f"--{kinds[column]} and --{kind} both name {quoted(column)}.")
    return kinds


def as_command(function: Callable[..., None]) -> Callable[..., None]:
    """Run it with `plain_messages`, and give it the flags that settle how a data file is read.

    Those take the place of its keywords `options` and `kinds`, if it has them, which receive them.
    """
    parameters = inspect.signature(function).parameters
    read_flags = _FLAGS if "options" in parameters else {}
    kind_flags = _KIND_FLAGS if "kinds" in parameters else {}

    @functools.wraps(function)
    def run(**arguments: Any) -> None:
        with plain_messages():
            if read_flags:
                given = {k: v for k in read_flags if (v := arguments.pop(k)) is not None}
                arguments["options"] = ReadOptions(**given)
            if kind_flags:
                arguments["kinds"] = _kinds({kind: arguments.pop(kind) for kind in kind_flags})
            function(**arguments)

    own = [p for p in parameters.values() if p.name not in ("options", "kinds")]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=flag)
        for name, flag in (kind_flags | read_flags).items()
    ]
    vars(run)["__signature__"] = inspect.Signature(own + added)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
    return run
