"""MNIST's format: one file of images and one of their labels, each an array after its shape."""

import math
import re
from pathlib import Path

import numpy as np

from widemargin.native.memory import Array
from widemargin.tables.readers.streams import DECOMPRESSORS, read_blocks

_START = re.compile(rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x04]")
_BYTES = 0x08
_ROLE = re.compile(r"images?|labels?|idx\d|[\W_]")


def is_idx(start: bytes) -> bool:
    return _START.match(start) is not None


def pair_name(path: Path) -> str:
    """What the names of a pair's two files share, however each is compressed."""
    return _ROLE.sub("", (path.stem if path.suffix in DECOMPRESSORS else path.name).lower())


def holds_labels(path: Path) -> bool:
    return next(read_blocks(path, str(path), whole=False))[3] == 1


def read_array(path: Path) -> Array:
    content = b"".join(read_blocks(path, str(path), whole=True))
    start = 4 + 4 * content[3]
    shape = [int.from_bytes(content[place : place + 4]) for place in range(4, start, 4)]
    if content[2] != _BYTES or not (len(shape) in (1, 3) or shape[3:] in ([1], [3])):
        raise ValueError(f"{path} is an idx file, but not of 8-bit images or of their labels.")
    if len(content) - start != math.prod(shape) or not math.prod(shape):
        raise ValueError(
            f"{path} is empty, damaged or cut short: it has {max(len(content) - start, 0):,} bytes "
            f"of data, for the shape {' x '.join(map(str, shape))}."
        )
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)


def read_pair(paths: list[Path], *, needs_labels: bool) -> tuple[Array, Array | None]:
    """From the files that share a `pair_name`."""
    images, labels = ([p for p in paths if holds_labels(p) == side] for side in (False, True))
    if not images or (needs_labels and not labels):
        has, lacks = ("images", "labels") if images else ("labels", "images")
        raise ValueError(
            f"{paths[0]} holds {has}, but their {lacks} are not beside it. The two names may "
            "differ only as train-images-idx3-ubyte and train-labels-idx1-ubyte do."
        )
    pixels, answers = read_array(images[0]), read_array(labels[0]) if needs_labels else None
    if answers is not None and len(answers) != len(pixels):
        raise ValueError(
            f"{images[0]} has {len(pixels):,} images, but {labels[0]} has {len(answers):,} labels."
        )
    return pixels, answers
