"""The `widemargin` command.

Each command imports the library only once it runs, so that `--help` answers at once.
"""

import io
import sys
from typing import Annotated

import typer

from widemargin import __version__
from widemargin.cli.compress import compress
from widemargin.cli.evaluate import evaluate
from widemargin.cli.explain import explain
from widemargin.cli.export import export
from widemargin.cli.fit import fit
from widemargin.cli.forecast import forecast
from widemargin.cli.libsvm.app import libsvm
from widemargin.cli.outliers import outliers
from widemargin.cli.predict import predict
from widemargin.cli.worksheet import worksheet

app = typer.Typer(
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # messages quote the user's text, which must never be read as markup
)
for command in (fit, predict, evaluate, explain, outliers, forecast, compress, export):
    app.command()(command)
app.command()(worksheet)
app.add_typer(libsvm, name="libsvm")


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"widemargin {__version__}")
        raise typer.Exit


@app.callback()
def _widemargin(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Train and use support vector machines."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label may be outside its code page
    app(prog_name="widemargin")
