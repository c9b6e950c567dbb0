"""What a command may write over. Every command checks its outputs here before it starts work."""

import contextlib
import filecmp
import itertools
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from widemargin.cli.console import note
from widemargin.formats.atomic import check_writable, is_among, is_stream
from widemargin.formats.recognising import FileKind, kind_of


class Output(NamedTuple):
    path: Path | None  # None if it was not asked for
    kind: FileKind
    flag: str = "-o"  # that names it; empty if it is an argument


def check_outputs(*outputs: Output, inputs: Iterable[Path | None], force: bool) -> None:
    """Refuse a destination that cannot be written, or whose contents would be lost."""
    sources = list(filter(None, inputs))
    flags: dict[str, str] = {}
    for path, kind, flag in outputs:
        if path is None:
            continue
        if flag and str(path) == "-":
            raise ValueError("This output cannot go to standard output (-). Name a file.")
        check_writable(path)
        if is_stream(path):
            continue
        if (other := flags.setdefault(os.path.normcase(os.path.realpath(path)), flag)) != flag:
            raise ValueError(f"{other} and {flag} name the same file, {path}. Give each its own.")
        if not force and (objection := _objection(path, kind, sources)):
            choice = "Choose another file" + f" with {flag}" * bool(flag)
            raise ValueError(f"{path} {objection}. {choice}, or overwrite it with --force.")
        if flag and path.suffix.lower() == ".parquet":  # it would also spoil a folder of such files
            raise ValueError(
                f"This output is not Parquet, so give {flag} another name than {path}."
            )
    for source in () if force else sources:
        if _is_open_as(sys.stdout, source):
            raise ValueError(f"{source} is an input of this command, and also its standard output.")


def _objection(path: Path, kind: FileKind, inputs: list[Path]) -> str | None:
    named = [each for each in inputs if str(each) != "-"]
    if is_among(path, named) or (named != inputs and _is_open_as(sys.stdin, path)):
        return "is an input of this command"
    if path.is_file() and path.stat().st_size and kind_of(path) != kind:
        return f"exists, and is not {kind}"
    return None


def _is_open_as(stream: IO[Any] | None, path: Path) -> bool:
    """Whether the shell has redirected this stream to or from that file."""
    if stream is None or not path.is_file():
        return False
    try:
        return os.path.samestat(os.fstat(stream.fileno()), path.stat())
    except OSError:  # it has no descriptor
        return False


@contextlib.contextmanager
def keeping_earlier(path: Path, *, wanted: bool) -> Iterator[None]:
    """If the block changes the file at `path`, the earlier one stays under a numbered name.

    This is for default names, where the user never chose to replace anything.
    """
    if not (wanted and path.is_file() and path.stat().st_size):
        yield
        return
    copy = _new_file_beside(path)
    try:
        shutil.copymode(path, copy)  # first, so that a private file is never open to others
        shutil.copy2(path, copy)
    except BaseException:
        copy.unlink()
        raise
    try:
        yield
    finally:
        if filecmp.cmp(path, copy, shallow=False):
            copy.unlink()
        else:
            note(f"Kept the earlier {path}, which differs, as {copy}")


def _new_file_beside(path: Path) -> Path:
    numbers = itertools.count(1)
    while True:
        copy = path.with_name(f"{path.stem}.old{next(numbers)}{path.suffix}")
        with contextlib.suppress(FileExistsError):
            copy.touch(exist_ok=False)
            return copy
