"""Groups of flags, each of which reaches a command as one argument."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

from widemargin.cli.choices import KernelName
from widemargin.cli.console import plain_messages
from widemargin.tables.cells.text import quoted
from widemargin.tables.grids.options import ReadOptions

_GAMMA = "--gamma takes a number, scale or auto"
_CLASS_WEIGHT = "--class-weight takes LABEL=NUMBER, or balanced on its own"


def _flag(kind: Any, *names: str, **settings: Any) -> Any:
    return Annotated[kind | None, Option(*names, **settings)]


_READ_FLAGS = {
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

_MODEL_FLAGS = {
    "kernel": _flag(KernelName, help="The kernel. [default: rbf]"),
    "C": _flag(float, "-C", "--C", metavar="X", help="The cost of an error. [default: tuned]"),
    "gamma": _flag(
        str, metavar="X", help="The kernel's scale: a number, scale or auto. [default: tuned]"
    ),
    "degree": _flag(int, metavar="N", help="The power of the poly kernel. [default: tuned]"),
    "coef0": _flag(
        float, metavar="X", help="The kernel's offset. [default: 1 for poly; 0 for sigmoid]"
    ),
    "epsilon": _flag(
        float, metavar="X", help="The error that regression ignores. [default: tuned]"
    ),
    "nu": _flag(
        float, metavar="X", help="Use the nu form: at most this share of rows are margin errors."
    ),
    "class_weight": _flag(
        list[str], metavar="LABEL=X", help="Weigh one class (repeat for more), or 'balanced'."
    ),
    "tol": _flag(float, metavar="X", help="How close to the optimum the last fit must come."),
    "cache_size": _flag(float, metavar="MB", help="Memory for kernel values."),
}


def _kinds(flags: dict[str, list[str]]) -> dict[str, str]:
    kinds: dict[str, str] = {}
    for kind, columns in flags.items():
        for column in columns:
            if kinds.setdefault(column, kind) != kind:
                raise ValueError(f"--{kinds[column]} and --{kind} both name {quoted(column)}.")
    return kinds


def _parameters(flags: dict[str, Any]) -> dict[str, Any]:
    if flags.get("gamma") not in (None, "scale", "auto"):
        flags["gamma"] = _number(flags["gamma"], _GAMMA)
    if "class_weight" in flags:
        flags["class_weight"] = _class_weight(flags["class_weight"])
    return flags


def _class_weight(items: list[str]) -> str | dict[str, float]:
    if items == ["balanced"]:
        return "balanced"
    weights = {}
    for item in items:
        label, equals, weight = item.rpartition("=")
        if not equals:
            raise ValueError(f"{_CLASS_WEIGHT}, not {quoted(item)}.")
        weights[label] = _number(weight, _CLASS_WEIGHT)
    return weights


def _number(text: Any, usage: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{usage}, not {quoted(text)}.") from None


# For a command's keyword: the flags that stand in its place, and what makes it of those given.
_GROUPS: dict[str, tuple[dict[str, Any], Callable[[Any], Any]]] = {
    "options": (_READ_FLAGS, lambda flags: ReadOptions(**flags)),
    "kinds": (_KIND_FLAGS, _kinds),
    "parameters": (_MODEL_FLAGS, _parameters),
}


def as_command(function: Callable[..., None]) -> Callable[..., None]:
    """Run it with `plain_messages`, and with flags in place of its keywords that name a group."""
    own = inspect.signature(function).parameters

    @functools.wraps(function)
    def run(**arguments: Any) -> None:
        with plain_messages():
            for name, (flags, make) in _GROUPS.items():
                if name in own:
                    given = {k: v for k in flags if (v := arguments.pop(k)) is not None}
                    arguments[name] = make(given)
            function(**arguments)

    shown = []
    for name, each in own.items():
        flags = _GROUPS[name][0].items() if name in _GROUPS else ()
        shown += [each.replace(name=k, default=None, annotation=v) for k, v in flags] or [each]
    vars(run)["__signature__"] = inspect.Signature(shown)
    run.__annotations__ = {each.name: each.annotation for each in shown}
    return run
