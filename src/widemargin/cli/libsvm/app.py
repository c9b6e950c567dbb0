"""The three commands. Typer passes their words on untouched, and each imports only its needs."""

import gc
import importlib

import typer

from widemargin.cli.console import plain_messages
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


def _run(tool: Tool, arguments: list[str]) -> None:
    given, files = tool.parse(arguments)
    # Scripts run these many times over, and modules are no garbage: looking through them while
    # they are imported, and again at exit, is much of a short run.
    gc.disable()
    with plain_messages(capitals=True, compiles=tool is not SCALE):
        try:
            module = importlib.import_module(f"widemargin.cli.libsvm.{tool.name}")
        finally:
            gc.freeze()
            gc.enable()
        module.run(given, *files)
