"""The three commands. Typer passes their words on untouched, and each imports only its own needs."""

import typer

from widemargin.cli.console import plain_messages
from widemargin.cli.libsvm import flags

libsvm = typer.Typer(
    help="Stand in for svm-train, svm-predict and svm-scale.", no_args_is_help=True
)
# -h means shrinking here, and -w-1 is one flag.
_UNPARSED = {"ignore_unknown_options": True, "allow_extra_args": True, "help_option_names": []}


@libsvm.command(context_settings=_UNPARSED)
def train(context: typer.Context) -> None:
    """Like svm-train: fit an SVM and write a LIBSVM model file."""
    given, files = flags.TRAIN.parse(context.args)
    with plain_messages(capitals=True):
        from widemargin.cli.libsvm.train import run

        run(given, *files)


@libsvm.command(context_settings=_UNPARSED)
def predict(context: typer.Context) -> None:
    """Like svm-predict: apply a LIBSVM model file."""
    given, files = flags.PREDICT.parse(context.args)
    with plain_messages(capitals=True):
        from widemargin.cli.libsvm.predict import run

        run(given, *files)


@libsvm.command(context_settings=_UNPARSED)
def scale(context: typer.Context) -> None:
    """Like svm-scale: bring each feature into a range."""
    given, files = flags.SCALE.parse(context.args)
    with plain_messages(capitals=True, compiles=False):
        from widemargin.cli.libsvm.scale import run

        run(given, *files)
