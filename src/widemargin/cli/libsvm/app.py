"""The three commands. Typer passes their words on untouched, and each imports only its needs."""

import importlib

import typer

from widemargin.cli.console import plain_messages
from widemargin.cli.importing import lasting_imports
from widemargin.cli.libsvm.flags import PREDICT, SCALE, TRAIN, Tool

libsvm = typer.Typer(
    help="Stand in for svm-train, svm-predict and svm-scale.", no_args_is_help=True
)
# -h means shrinking here, and -w-1 is one flag.
_UNPARSED = {"ignore_unknown_options": True, "allow_extra_args": True, "help_option_names": []}


@libsvm.command(context_settings=_UNPARSED)
def train(context: typer.Context) -> None:
    """Like svm-train: fit an SVM and write a LIBSVM model file."""
    _run(TRAIN, context.args)


@libsvm.command(context_settings=_UNPARSED)
def predict(context: typer.Context) -> None:
    """Like svm-predict: apply a LIBSVM model file."""
    _run(PREDICT, context.args)


@libsvm.command(context_settings=_UNPARSED)
def scale(context: typer.Context) -> None:
    """Like svm-scale: bring each feature into a range."""
    _run(SCALE, context.args)


def lone_tool(words: list[str]) -> typer.Typer | None:
    """The tool that a command line names, as a program of its own.

    Scripts run these many times over. Typer starts much sooner when it has no option to parse.
    """
    for command in train, predict, scale:
        if words[:2] == ["libsvm", command.__name__]:
            program = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
            program.command(context_settings=_UNPARSED)(command)
            return program
    return None


def _run(tool: Tool, arguments: list[str]) -> None:
    given, files = tool.parse(arguments)
    with plain_messages(capitals=True, compiles=tool is not SCALE):
        with lasting_imports():
            module = importlib.import_module(f"widemargin.cli.libsvm.{tool.name}")
        module.run(given, *files)
