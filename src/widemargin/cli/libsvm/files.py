"""The tools' files, with LIBSVM's words for what can go wrong with them."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from widemargin.cli.libsvm.flags import stop
from widemargin.formats.atomic import check_writable, is_among
from widemargin.formats.libsvm_lines import text_lines
from widemargin.tables.libsvm_text import LibsvmFile, LineError
from widemargin.tables.options import ReadOptions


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


def check_output(path: Path, failure: str, *inputs: Path) -> None:
    if is_among(path, inputs):
        stop(f"{failure} {path}", "It is an input of this command.")
    try:
        check_writable(path)
    except OSError as error:
        stop(f"{failure} {path}", f"{error.strerror}.")
