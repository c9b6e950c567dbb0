"""What the user sees: results on stdout; notes, warnings and errors as plain lines on stderr."""

import contextlib
import json
import math
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import typer

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_INTERRUPTED = 130  # as a shell reports Ctrl-C


def printable(text: str) -> str:
    """The text with its control characters spelt out, so that a terminal cannot obey them."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def show(text: str) -> None:
    typer.echo(printable(text))


def show_json(figures: dict[str, Any]) -> None:
    typer.echo(json.dumps(_without_nan(figures), indent=2))


def note(text: str) -> None:
    typer.echo(printable(text), err=True)


@contextlib.contextmanager
def plain_messages(*, capitals: bool = False, compiles: bool = True) -> Iterator[None]:
    """Run a command's body, turning whatever the library raises or warns of into one line.

    `capitals` starts those lines as LIBSVM does. Without `compiles`, Numba is not imported.
    """
    warning, failure = ("WARNING", "ERROR") if capitals else ("Warning", "Error")

    def _fail(message: str) -> NoReturn:
        note(f"{failure}: {message}")
        raise typer.Exit(1)

    try:
        with warnings.catch_warnings(), contextlib.ExitStack() as stack:
            if compiles:
                from widemargin.compute.jit import on_first_compile

                stack.enter_context(on_first_compile(_announce_compiling))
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


def check_output(output: Path, *inputs: Path | None, flag: str = "-o") -> None:
    """Refuse a bad destination before the work starts."""
    from widemargin.formats.atomic import check_writable, is_among

    if str(output) == "-":
        raise ValueError("This output cannot go to standard output (-). Name a file.")
    if is_among(output, filter(None, inputs)):
        raise ValueError(f"{output} is an input of this command. Choose another file with {flag}.")
    if output.suffix.lower() == ".parquet":  # it would also spoil a folder of such files
        raise ValueError(f"This output is not Parquet, so give {flag} another name than {output}.")
    check_writable(output)


def _announce_compiling() -> None:
    note("Compiling for this processor (first run only)...")


def _without_nan(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
