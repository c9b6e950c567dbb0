"""The model file's envelope: a ZIP of one JSON document and NumPy arrays, with a checksum.

The document is the first member, so its name marks the file. The ZIP's comment, which is the
file's last 64 bytes, is the SHA-256 of all the bytes before it. Every version keeps both.
"""

import hashlib
import io
import json
import math
import tokenize
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.formats.atomic import replacing

VERSION = 2

Arrays = dict[str, NDArray[Any]]

_DOCUMENT = "widemargin.json"
_ZIP_MARK, _NAME_OFFSET = b"PK\x03\x04", 30
_HEAD_SIZE = _NAME_OFFSET + len(_DOCUMENT)
_DIGEST_SIZE = 64
ARRAY_KINDS = "biufSUMm"  # NumPy's codes for plain values: no objects and no records
_FOREIGN = {
    b"\x80": "a Python pickle, which is never loaded because it could run code",
    b"svm_type": "a LIBSVM model",
    b"solver_type": "a LIBLINEAR model",
}


def write_container(path: Path, document: Mapping[str, Any], arrays: Arrays) -> None:
    text = json.dumps({"version": VERSION, **document}, indent=1, allow_nan=False)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = bytes(_DIGEST_SIZE)
        archive.writestr(_member(_DOCUMENT, len(text)), text)
        for name, array in arrays.items():
            portable = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
            with archive.open(_member(name, array.nbytes), "w") as member:
                np.lib.format.write_array(member, portable, version=(1, 0), allow_pickle=False)
    body = buffer.getbuffer()[:-_DIGEST_SIZE]
    with replacing(path) as stream:
        stream.write(body)
        stream.write(_digest(body))


def read_container(path: Path) -> tuple[dict[str, Any], Arrays]:
    content = _read_verified(path)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = archive.infolist()
            # Nothing is compressed, so loading never needs more memory than the file justifies.
            if any(member.compress_type != zipfile.ZIP_STORED for member in members):
                raise ValueError("a member is compressed")
            if sum(member.file_size for member in members) > len(content):
                raise ValueError("its members claim more bytes than it has")
            document = json.loads(archive.read(_DOCUMENT))
            version = document["version"]
            if version in range(1, VERSION + 1):
                return document, {m.filename: _array(archive.read(m)) for m in members[1:]}
            if version < VERSION:
                raise ValueError(f"there is no version {version}")
    except (zipfile.BadZipFile, EOFError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a valid model file: {error}") from error
    raise ValueError(
        f"{path} is a version {version} model file, and this widemargin reads up to version "
        f"{VERSION}. Upgrade widemargin to load it."
    )


def _member(name: str, size: int) -> zipfile.ZipInfo:
    """An entry with no trace of when or where it was written."""
    member = zipfile.ZipInfo(name)
    member.create_system, member.external_attr = 3, 0o644 << 16
    member.file_size = size  # tells zipfile whether 64-bit sizes are needed
    return member


def _digest(body: memoryview) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()


def _read_verified(path: Path) -> bytes:
    with path.open("rb") as stream:
        head = stream.read(_HEAD_SIZE)
        if not head:
            raise ValueError(f"{path} is empty, not a widemargin model file.")
        ours = _ZIP_MARK.startswith(head[:4]) and _DOCUMENT.encode().startswith(head[_NAME_OFFSET:])
        if not ours:
            kinds = [
                f" It looks like {k}." for mark, k in _FOREIGN.items() if head.startswith(mark)
            ]
            raise ValueError(f"{path} is not a widemargin model file.{''.join(kinds)}")
        content = head + stream.read()
    if _digest(memoryview(content)[:-_DIGEST_SIZE]) != content[-_DIGEST_SIZE:]:
        raise ValueError(f"{path} is damaged or cut short: its checksum does not match.")
    return content


def _array(content: bytes) -> NDArray[Any]:
    """Like `numpy.load`, which would allocate whatever size the header claims."""
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    try:
        shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
    except (SyntaxError, tokenize.TokenError, MemoryError) as error:  # from Python's own parser
        raise ValueError("an array's header is malformed") from error
    if fortran_order or dtype.kind not in ARRAY_KINDS or not dtype.itemsize:
        raise ValueError("an array does not hold plain values in C order")
    if math.prod(shape) * dtype.itemsize != len(content) - stream.tell():
        raise ValueError(f"an array claims the shape {shape}, which does not match its size")
    array = np.frombuffer(content, dtype, offset=stream.tell()).reshape(shape)
    return array.astype(dtype.newbyteorder("="))
