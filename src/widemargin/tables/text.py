"""A text file, plain or compressed, as lines."""

import bz2
import gzip
import lzma
import math
import zlib
from collections.abc import Callable
from io import BufferedIOBase
from pathlib import Path

import charset_normalizer

MAX_BYTES = 1 << 30  # after decompression

DECOMPRESSORS: dict[str, Callable[[Path], BufferedIOBase]] = {
    ".gz": gzip.GzipFile,
    ".bz2": bz2.BZ2File,
    ".xz": lzma.LZMAFile,
}
# What editors and spreadsheets save, likeliest first. The library's own ranking is made for prose,
# and misreads files that are nearly all digits.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_BLOCK = 1 << 24


def read_lines(path: Path) -> list[str]:
    """The file's lines without their endings, whichever system wrote them."""
    matches = charset_normalizer.from_bytes(
        _read_bytes(path), cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None or "\0" in (text := str(match)):
        raise ValueError(
            f"{path} is not text in a known encoding. Save it as CSV or LIBSVM text in UTF-8; "
            "if it is compressed, its name must end in .gz, .bz2 or .xz."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def _read_bytes(path: Path) -> bytes:
    decompress = DECOMPRESSORS.get(path.suffix.lower())
    if path.stat().st_size > MAX_BYTES:
        raise _too_large(path)
    blocks, size = [], 0
    with decompress(path) if decompress else path.open("rb") as stream:
        try:
            while block := stream.read(_BLOCK):
                if b"\0" * 8 in block:  # binary in any encoding, so the rest need not be read
                    raise ValueError(f"{path} is a binary file, not CSV or LIBSVM text.")
                size += len(block)
                if size > MAX_BYTES:
                    raise _too_large(path)
                blocks.append(block)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise ValueError(f"{path} is damaged or cut short: {error}") from error
    return b"".join(blocks)


def _too_large(path: Path) -> ValueError:
    return ValueError(f"{path} holds more than the limit of {MAX_BYTES:,} bytes of text.")
