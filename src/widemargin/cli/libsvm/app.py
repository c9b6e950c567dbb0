"""The three commands. Typer passes their words on untouched, and each imports only its needs."""

import importlib

import typer

from widemargin.cli.console import plain_messages
from widemargin.cli.importing import lasting_imports
from widemargin.cli.libsvm.flags import PREDICT, SCALE, TRAIN, Tool

# -h means shrinking here, and -w-1 is one flag.
_UNPARSED = {"ignore_unknown_options": True, "allow_extra_args": True, "help_option_names": []}


def _add(program: typer.Typer, tool: Tool) -> typer.Typer:
    @program.command(tool.name, help=tool.purpose, context_settings=_UNPARSED)
    def run(context: typer.Context) -> None:
        given, files = tool.parse(context.args)
        with plain_messages(capitals=True, compiles=tool is not SCALE):
            with lasting_imports():
                module = importlib.import_module(f"widemargin.cli.libsvm.{tool.name}")
            module.run(given, *files)

    return program


libsvm = typer.Typer(
    help="Stand in for svm-train, svm-predict and svm-scale.", no_args_is_help=True
)
for each in TRAIN, PREDICT, SCALE:
    _add(libsvm, each)


def lone_tool(words: list[str]) -> typer.Typer | None:
    """The tool that a command line names, as a program of its own.

    Scripts run these many times over. Typer starts much sooner when it has no option to parse.
    """
    for tool in TRAIN, PREDICT, SCALE:
        if words[:2] == ["libsvm", tool.name]:
            return _add(typer.Typer(add_completion=False, pretty_exceptions_enable=False), tool)
    return None
