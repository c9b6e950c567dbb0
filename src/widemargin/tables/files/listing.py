"""Finds the images or documents that a path leads to."""

import contextlib
import io
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from widemargin.tables.files import idx
from widemargin.tables.files.images import is_image
from widemargin.tables.readers.folders import natural_order
from widemargin.tables.readers.frames import is_parquet
from widemargin.tables.readers.streams import DECOMPRESSORS, blocks_of

FileKind = Literal["image", "text", "idx", "parquet", "table", "other"]

_SUFFIXES: dict[FileKind, str] = {
    "image": "png jpg jpeg jpe jfif gif bmp tif tiff webp avif heic heif pbm pgm ppm pnm jp2",
    "text": "txt text eml mbox html htm",
    "parquet": "parquet parq pq",
    "table": "csv tsv data json jsonl ndjson arff svm libsvm xls xlsx xlsm xlsb ods zip tar",
    "other": "pdf doc docx rtf msg svg py ipynb yaml yml toml ini wm onnx",
}
_KINDS = {f".{suffix}": kind for kind, names in _SUFFIXES.items() for suffix in names.split()}
# What systems and programs leave in folders.
_CLUTTER = re.compile(
    r"(?is)\..*|.*~|~\$.*|.*:Zone\.Identifier|(eh)?thumbs\.db|desktop\.ini|Icon\r|__MACOSX|@eaDir"
    r"|__pycache__|\$RECYCLE\.BIN|_SUCCESS"
)
_ABOUT = re.compile(r"(?i)(read[\W_]?me|licen[cs]e)(\.(txt|md|rst))?|dovecot[-.].*")  # files only
_CONTROL = re.compile(rb"[\x00-\x06]")
_UTF_16_MARKS = b"\xff\xfe", b"\xfe\xff"


@dataclass(frozen=True)
class Listing:
    root: Path  # the folder, or the one file
    kind: FileKind
    paths: list[Path]
    others: list[Path] = field(default_factory=list)  # of other kinds, but not clutter


def kind_of(path: Path) -> FileKind:
    """By its name if that tells, since a broken image should be reported as one."""
    plain = path.with_suffix("") if path.suffix.lower() in DECOMPRESSORS else path
    if not path.is_file():  # a look would use up a pipe
        return "other"
    if kind := _KINDS.get(plain.suffix.lower()):
        return kind
    try:
        with path.open("rb") as raw, contextlib.closing(blocks_of(raw, "")) as blocks:
            start = next(blocks, b"")
    except (ValueError, OSError):
        return "other"
    if is_parquet(start):
        return "parquet"
    if idx.is_idx(start):
        return "idx"
    if start.startswith(_UTF_16_MARKS) or not _CONTROL.search(start, 0, 1000):
        return "text"
    return "image" if is_image(io.BytesIO(start)) else "other"


def list_folder(folder: Path, wanted: tuple[FileKind, ...]) -> Listing | None:
    """The files of the commonest `wanted` kind. None if it has none, or holds a table."""
    found: dict[FileKind, list[Path]] = defaultdict(list)
    for path in _walk(folder, frozenset()):
        if (kind := kind_of(path)) == "parquet":
            return None
        found[kind].append(path)
    # Labelling programs keep a note beside each image, under the same name.
    stems = {path.with_suffix("") for path in found["image"] if "image" in wanted}
    for kind in "text", "table", "other":
        found[kind] = [path for path in found[kind] if path.with_suffix("") not in stems]
    kind = "idx" if "idx" in wanted and found["idx"] else max(wanted, key=lambda k: len(found[k]))
    is_of_tables = len(wanted) > 1 and kind == "text" and len(found[kind]) <= len(found["table"])
    if is_of_tables or not found[kind]:
        return None
    others = [path for other, paths in found.items() if other != kind for path in paths]
    return Listing(folder, kind, found[kind], others)


def list_pair(path: Path) -> Listing:
    """An idx file, and then those beside it that may be the other of its pair."""
    name = idx.pair_name(path)
    alike = [p for p in sorted(path.parent.iterdir()) if p != path and idx.pair_name(p) == name]
    return Listing(path, "idx", [path, *(each for each in alike if kind_of(each) == "idx")])


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # a link leads back here
        return
    with os.scandir(folder) as entries:
        kept = [entry for entry in entries if not _CLUTTER.fullmatch(entry.name)]
    for entry in sorted(kept, key=lambda entry: natural_order(entry.name)):
        if entry.is_dir():
            yield from _walk(folder / entry.name, above | {real})
        elif not _ABOUT.fullmatch(entry.name):
            yield folder / entry.name


def name_of(path: Path | str) -> str:
    """As text that can be written anywhere, even if its bytes are in another encoding."""
    return os.fsencode(path).decode(errors="backslashreplace")
