"""Writing a file so that it is either complete or as it was."""

import contextlib
import errno
import io
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from widemargin.base.terminal import printable


def check_writable(path: Path) -> None:
    """Raise now the error that writing to `path` would raise later, in its own name."""
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, "This is a folder, not a file", str(path))
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "The file is read-only", str(path))
    if is_stream(path):
        return
    folder = _destination(path).parent
    if not folder.is_dir():
        raise FileNotFoundError(errno.ENOENT, "The folder does not exist", str(path))
    if not os.access(folder, os.W_OK):
        raise PermissionError(errno.EACCES, "The folder is read-only", str(path))


def is_among(path: Path, inputs: Iterable[Path]) -> bool:
    """Whether writing to `path` would replace one of these files, or Parquet in such a folder."""
    if not path.is_file():
        return False
    inputs = [each for each in inputs if each.exists()]
    if any(each.resolve() in path.resolve().parents for each in inputs):
        from widemargin.tables.readers.frames import is_parquet_file  # Arrow is slow to import

        if is_parquet_file(path):
            return True
    return any(map(path.samefile, inputs))


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A stream whose bytes take the place of `path` only if the block ends without an error."""
    check_writable(path)
    if is_stream(path):
        with path.open("wb") as stream:
            if stream.isatty():
                yield (content := io.BytesIO())
                stream.write(printable(content.getvalue().decode(errors="replace")).encode())
            else:
                yield stream
        return
    destination = _destination(path)
    draft = destination.with_name(f".widemargin-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as stream:  # unlike tempfile's files, this one follows the umask
            if destination.exists():
                shutil.copymode(destination, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(destination)
    except OSError as error:
        if error.filename in (None, str(draft)):  # the draft means nothing to the user
            error.filename, error.filename2 = str(path), None
        raise
    finally:
        draft.unlink(missing_ok=True)


def is_stream(path: Path) -> bool:
    """A pipe or a device has no contents to keep, and must not be renamed over."""
    return path.exists() and not path.is_file()


def _destination(path: Path) -> Path:
    """Where a symbolic link leads, so that the link itself survives."""
    return Path(os.path.realpath(path))
