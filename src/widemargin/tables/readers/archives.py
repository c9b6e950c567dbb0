"""The one table in a zip or tar archive."""

import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from widemargin.tables.cells.text import listed, quoted
from widemargin.tables.readers.streams import blocks_of

ZIP_MARK = b"PK\x03\x04"
_OF_A_WORKBOOK = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}
_TABLE = r"(?i)\.(csv|tsv|data|arff|jsonl|ndjson|parquet|xls[xbm]?|ods|svm|libsvm)(\.\w{2,3})?$"
_NO_TABLE = r"(?i)(^|/)(\.[^/]|__MACOSX/)|\.(md|rst|pdf|html?|docx?|names|png|jpe?g|db|py|r|ipynb)$"
_DAMAGE = zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError
_ABOUT = r"(?i)(read[\W_]?me|licen[cs]e|copying|meta[\W_]?data|notes?|about|codebook)(?![a-z])"

Members = dict[str, Callable[[], Any]]  # how to open each


def is_about_the_data(name: str) -> bool:
    """Whether a file or a sheet of this name describes a table that lies beside it."""
    return re.match(_ABOUT, name) is not None


def is_tar(start: bytes) -> bool:
    return start[257:265] in (b"ustar\x0000", b"ustar  \0")


def members_of(name: str, content: bytes) -> Members | None:
    """None if it is a workbook, which is a zip archive too, or is no archive."""
    try:
        if is_tar(content):
            tar = tarfile.TarFile(fileobj=io.BytesIO(content))
            return {each.name: partial(tar.extractfile, each) for each in tar if each.isfile()}
        if not content.startswith(ZIP_MARK):
            return None
        archive = zipfile.ZipFile(io.BytesIO(content))
    except (*_DAMAGE, ValueError, RuntimeError) as error:
        raise _damaged(name, error) from error
    names = [each for each in archive.namelist() if not each.endswith("/")]
    if _OF_A_WORKBOOK.isdisjoint(names):
        return {each: partial(archive.open, each) for each in names}
    return None


def choose(name: str, members: Members, wanted: str | int | None) -> tuple[str, bool]:
    """The member to read, and whether it is the one that `wanted` names."""
    if named := [each for each in members if wanted in (each, PurePosixPath(each).name)]:
        found = named
    elif any(each.endswith(".npy") for each in members):
        raise ValueError(f"{name} holds a model or NumPy arrays, and not a table.")
    else:
        files = [each for each in members if not re.search(_NO_TABLE, each)]
        files = [each for each in files if not is_about_the_data(PurePosixPath(each).name)] or files
        found = [each for each in files if re.search(_TABLE, each)] or files
    if not found:
        raise ValueError(f"{name} is an archive without a table. It has {listed(members)}.")
    if len(found) > 1:
        raise ValueError(
            f"{name} is an archive of {listed(found)}. Choose one, as with --sheet "
            f"{quoted(found[0])}, or unpack it."
        )
    return found[0], bool(named)


def blocks_of_member(name: str, opener: Callable[[], Any]) -> Iterator[bytes]:
    try:
        stream = opener()
    except (*_DAMAGE, ValueError, RuntimeError) as error:
        raise _damaged(name, error) from error
    try:
        with stream:
            yield from blocks_of(stream, name)
    except _DAMAGE as error:
        raise _damaged(name, error) from error


def _damaged(name: str, error: Exception) -> ValueError:
    return ValueError(
        f"{name} cannot be read as an archive or a workbook: it is damaged, cut short or locked by "
        f"a password ({error})."
    )
