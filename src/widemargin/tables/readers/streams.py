"""A file or standard input, plain or compressed, as blocks of bytes and as lines of text."""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import re
import sys
import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from widemargin.tables.grids import limits

STANDARD_INPUT = "-"
DECOMPRESSORS: dict[str, tuple[bytes, Callable[[Any], Any]]] = {  # with how their files start
    ".gz": (b"\x1f\x8b", gzip.open),
    ".bz2": (rb"BZh\d(1AY&SY|\x17rE8P)", bz2.open),
    ".xz": (b"\xfd7zXZ\0", lzma.open),
}
# What editors and spreadsheets save. A table has too few words to tell other code pages apart.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_BLOCK = 1 << 20
_BINARY = re.compile(r"[\x00-\x06\x0e-\x19]")


def read_blocks(path: Path, name: str, *, whole: bool) -> Iterator[bytes]:
    """The decompressed bytes. If `whole`, the size limit is checked before any are handed out."""
    if whole and path.is_file():
        limits.check_size(name, path.stat().st_size)
    is_input = str(path) == STANDARD_INPUT
    with (
        contextlib.nullcontext(sys.stdin.buffer) if is_input else path.open("rb") as raw,
        contextlib.closing(blocks_of(raw, name)) as blocks,
    ):
        yield from within_limit(blocks, name) if whole else blocks


def within_limit(blocks: Iterator[bytes], name: str) -> Iterator[bytes]:
    held: deque[bytes] = deque()
    size = 0
    for block in blocks:
        limits.check_size(name, size := size + len(block))
        held.append(block)
    while held:
        yield held.popleft()


def blocks_of(raw: Any, name: str) -> Generator[bytes, None, None]:
    with contextlib.ExitStack() as stack:
        stream = io.BufferedReader(raw)
        stack.callback(stream.detach)  # or it would close standard input
        start = stream.peek(16)
        for mark, decompress in DECOMPRESSORS.values():
            if re.match(mark, start):
                stream = stack.enter_context(decompress(stream))
        try:
            while block := stream.read(_BLOCK):
                yield block
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise ValueError(f"{name} is damaged or cut short: {error}") from error


def read_text(name: str, blocks: Iterator[bytes], encoding: str | None, notes: list[str]) -> str:
    texts = _decoded(name, within_limit(blocks, name), encoding, notes)
    return "".join(texts).removeprefix("\N{BYTE ORDER MARK}")


def read_lines(
    name: str, blocks: Iterator[bytes], encoding: str | None, notes: list[str]
) -> Iterator[str]:
    """The lines, each ending in one newline, whichever system wrote them. May add to `notes`."""
    line, rest = 1, ""
    texts = _decoded(name, blocks, encoding, notes)
    first = next(texts).removeprefix("\N{BYTE ORDER MARK}")
    if is_binary(first):
        raise _not_text(name)
    for text in chain([first], texts):
        lines = io.StringIO(rest + text).readlines()
        if lines and len(lines[0]) > limits.LIMITS.line_length:  # the others are within a block
            raise ValueError(
                f"{name}, line {line}: it is longer than the limit of "
                f"{limits.LIMITS.line_length:,} characters."
            )
        rest = lines.pop() if lines and not lines[-1].endswith("\n") else ""
        line += len(lines)
        yield from lines
    if rest := rest.removesuffix("\x1a"):  # how DOS ended a file
        yield rest + "\n"


def _decoded(
    name: str, blocks: Iterator[bytes], encoding: str | None, notes: list[str]
) -> Iterator[str]:
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
    line = 1
    for block in chain(blocks, [b""]):
        # ASCII says nothing of the encoding, and the first accent may come late.
        if decoder is None and (not block.isascii() or b"\0" in block):
            encoding = encoding_of(block)
            if not encoding.lower().startswith("utf"):
                notes.append(f"Read the text as {encoding}; --encoding changes that.")
            decoder = codecs.getincrementaldecoder(encoding)()
        try:
            text = decoder.decode(block, final=not block) if decoder else block.decode()
        except UnicodeError as error:
            if not block:
                raise ValueError(f"{name} is cut short in the middle of a character.") from error
            if line == 1 and b"\0" in block:
                raise _not_text(name) from error
            line += block[: getattr(error, "start", 0)].count(b"\n")
            raise ValueError(
                f"{name}, line {line}: this is not {encoding} text. "
                "Name the file's encoding with --encoding, such as cp1252 or cp1251."
            ) from error
        text = newlines.decode(text, final=not block)
        line += text.count("\n")
        yield text


def encoding_of(content: bytes) -> str:
    import chardet  # slow to import, and most files are ASCII

    found = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=_BLOCK)
    return found["encoding"] or "utf-8"


def is_binary(text: str) -> bool:
    return len(_BINARY.findall(text)) > len(text) / 20


def _not_text(name: str) -> ValueError:
    return ValueError(f"{name} is a binary file, not CSV, LIBSVM text, Parquet or Excel.")
