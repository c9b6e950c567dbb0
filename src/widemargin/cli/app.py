"""The `widemargin` command.

Each command imports the library only once it runs, so that `--help` answers at once.
"""

import contextlib
import gc
import io
import sys
from collections.abc import Iterator
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from widemargin import __version__
from widemargin.base.terminal import printable
from widemargin.cli.commands.compress import compress
from widemargin.cli.commands.evaluate import evaluate
from widemargin.cli.commands.explain import explain
from widemargin.cli.commands.export import export
from widemargin.cli.commands.fit import fit
from widemargin.cli.commands.forecast import forecast
from widemargin.cli.commands.outliers import outliers
from widemargin.cli.commands.predict import predict
from widemargin.cli.commands.summarize import summarize
from widemargin.cli.commands.worksheet import worksheet
from widemargin.cli.console import note
from widemargin.cli.groups import as_command
from widemargin.cli.libsvm.app import libsvm, lone_tool


@contextlib.contextmanager
def _printable_usage_errors() -> Iterator[None]:
    """Typer repeats a word that it does not expect, which may be any file's name."""
    try:
        yield
    except Exception as error:
        if isinstance(message := vars(error).get("message"), str):
            vars(error)["message"] = printable(message)
        raise


class _Commands(TyperGroup):
    def make_context(self, *arguments: Any, **settings: Any) -> Any:
        with _printable_usage_errors():
            return super().make_context(*arguments, **settings)

    def invoke(self, ctx: Any) -> Any:
        with _printable_usage_errors():
            return super().invoke(ctx)


app = typer.Typer(
    cls=_Commands,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # messages quote the user's text, which must never be read as markup
)
COMMANDS = fit, predict, evaluate, explain, summarize, outliers, forecast, compress, export
for command in (*COMMANDS, worksheet):
    app.command()(as_command(command))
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


def _print_traceback(_: object, error: BaseException, __: object) -> None:
    import traceback

    note("".join(traceback.format_exception(error)).rstrip())  # it may quote the user's text


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label may be outside its code page
    try:
        if tool := lone_tool(sys.argv[1:]):
            tool(sys.argv[3:])
        else:
            app(prog_name="widemargin")
    finally:
        gc.freeze()  # Python would look through every object once more before it exits
        sys.excepthook = _print_traceback  # only now, as Typer sets a hook of its own
