"""The tools' files, with LIBSVM's words for what can go wrong with them."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from widemargin.cli.libsvm.flags import stop
from widemargin.cli.outputs import Output, check_outputs
from widemargin.formats.libsvm.lines import text_lines
from widemargin.formats.recognising import FileKind
from widemargin.tables.grids.options import ReadOptions
from widemargin.tables.readers.libsvm_text import LibsvmFile, LineError


def data_file(path: Path) -> LibsvmFile:
    return LibsvmFile(str(path), text_lines(path), ReadOptions())


@contextlib.contextmanager
def reading(path: Path, failure: str, *, malformed: str = "") -> Iterator[None]:
    """If the block cannot open or parse `path`, say so as LIBSVM does, and give the cause."""
    try:
        yield
    except OSError as error:
        if error.filename != str(path):
            raise
        stop(f"{failure} {path}", f"{error.strerror}.")
    except LineError as error:
        stop(malformed or f"Wrong input format at line {error.line}", str(error))


def check_output(
    path: Path | None, kind: FileKind, failure: str, *inputs: Path | None, force: bool
) -> None:
    try:
        check_outputs(Output(path, kind, flag=""), inputs=inputs, force=force)
    except OSError as error:
        stop(f"{failure} {path}", f"{error.strerror}.")
    except ValueError as error:
        stop(f"{failure} {path or 'standard output'}", str(error))
