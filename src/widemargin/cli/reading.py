"""The flags that settle how a data file is read, for every command that reads one."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

from widemargin.cli.console import plain_messages
from widemargin.tables.cells.text import quoted
from widemargin.tables.grids.options import ReadOptions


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


def with_reading_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags in place of its keyword `options`, which then receives them.

    A command that has the keyword `kinds` gets the flags for columns in its place too.
    """
    parameters = inspect.signature(command).parameters
    kind_flags = _KIND_FLAGS if "kinds" in parameters else {}

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        flags = {name: arguments.pop(name) for name in _FLAGS}
        with plain_messages():
            options = ReadOptions(**{k: v for k, v in flags.items() if v is not None})
            if kind_flags:
                arguments["kinds"] = _kinds({kind: arguments.pop(kind) for kind in kind_flags})
        command(**arguments, options=options)

    own = [p for p in parameters.values() if p.name not in ("options", "kinds")]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=flag)
        for name, flag in (kind_flags | _FLAGS).items()
    ]
    vars(run)["__signature__"] = inspect.Signature(own + added)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
    return run
