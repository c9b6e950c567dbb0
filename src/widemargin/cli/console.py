"""What the user sees: results on stdout; notes, warnings and errors as plain lines on stderr."""

import contextlib
import json
import math
import warnings
from collections.abc import Iterator
from typing import Any, NoReturn

import typer

from widemargin.base.terminal import printable
from widemargin.cli.importing import import_scikit_learn, lasting_imports

_INTERRUPTED = 130  # as a shell reports Ctrl-C


def show(text: str) -> None:
    typer.echo(printable(text))


def show_json(figures: dict[str, Any]) -> None:
    typer.echo(json.dumps(_without_nan(figures), indent=2, default=str))


def note(text: str) -> None:
    typer.echo(printable(text), err=True)


@contextlib.contextmanager
def plain_messages(*, capitals: bool = False, compiles: bool = True) -> Iterator[None]:
    """Run a command's body, turning whatever the library raises or warns of into one line.

    `capitals` starts those lines as LIBSVM does. Without `compiles`, neither Numba nor
    scikit-learn is imported.
    """
    warning, failure = ("WARNING", "ERROR") if capitals else ("Warning", "Error")

    def _fail(message: str) -> NoReturn:
        note(f"{failure}: {message}")
        raise typer.Exit(1)

    try:
        with warnings.catch_warnings(), contextlib.ExitStack() as stack:
            if compiles:
                with lasting_imports():
                    from widemargin.native.jit import on_first_compile

                    import_scikit_learn()

                stack.enter_context(on_first_compile(_announce_compiling))
            stack.enter_context(_logs_as_notes())
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: note(f"{warning}: {message}")
            yield
    except KeyboardInterrupt:
        raise typer.Exit(_INTERRUPTED) from None
    except BrokenPipeError:
        raise  # Typer exits quietly, and keeps Python from flushing to the closed pipe
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except MemoryError:
        _fail("There is not enough memory for this data.")
    except (ValueError, TypeError, ModuleNotFoundError) as error:
        _fail(str(error))


@contextlib.contextmanager
def _logs_as_notes() -> Iterator[None]:
    import logging  # not needed for --help

    log = logging.getLogger("widemargin")
    log.addHandler(handler := logging.StreamHandler())  # its records are printable already
    try:
        yield
    finally:
        log.removeHandler(handler)


def _announce_compiling() -> None:
    note("Compiling for this processor (first run only)...")


def _without_nan(value: Any) -> Any:
    """JSON has no NaN or infinity, and no arrays."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
