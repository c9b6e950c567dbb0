"""Compiled functions on disk, so that only the first process has to compile them.

Numba's own cache keeps an index apart from the machine code. After a failed write, or when two
processes compile at once, the index can point to the wrong code. It also watches only the
function's own file, and misses an edit to a callee. Here each entry is one file that holds its
key and its code, under one checksum, and is put in place by a rename.

A wheel brings such files with it, in `PRECOMPILED`. They are only read.
"""

import contextlib
import functools
import hashlib
import pickle
import re
import secrets
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

from widemargin.native.ctrl_c import deferred_interrupt
from widemargin.native.processors import portable_targets

PRECOMPILED = Path(__file__).with_name("precompiled")

_IMPORT = re.compile(r"^from ([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


@functools.cache
def _read_module(root: Path, module: str) -> tuple[bytes, frozenset[str]]:
    """A module's source, and what it imports from its own package. Other names have neither."""
    path = root.joinpath(*module.split("."))
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    source = path.read_bytes() if path.is_file() else b""
    imported = {
        name
        for parent, names in _IMPORT.findall(source.decode())
        if parent.partition(".")[0] == module.partition(".")[0]
        for name in (parent, *(f"{parent}.{each}" for each in re.findall(r"\b[a-z]\w*", names)))
        if name == parent or root.joinpath(*parent.split(".")).is_dir()
    }
    return source, frozenset(imported)


@functools.cache
def _source_digest(module: str) -> bytes:
    """A hash of a module and of everything in its package that it imports, directly or not."""
    root = Path(sys.modules[module.partition(".")[0]].__path__[0]).parent
    seen, waiting = set(), {module}
    while waiting:
        seen.add(name := waiting.pop())
        waiting |= _read_module(root, name)[1] - seen
    return hashlib.sha256(b"".join(_read_module(root, name)[0] for name in sorted(seen))).digest()


class CodeCache(caching.FunctionCache):  # type: ignore[misc]
    """One function's files. It never serves stale code, and never fails a fit."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._py_func = function
        self._cache_path = ""
        with contextlib.suppress(RuntimeError):  # raised when no folder is writable
            super().__init__(function)
        module = function.__module__.partition(".")[2]
        self._name = f"{module}.{function.__name__}.{sys.implementation.cache_tag}"
        versions = numba.__version__, llvmlite.__version__, numba.config.BOUNDSCHECK
        self._stamp = _source_digest(function.__module__) + repr(versions).encode()

    def _path(self, folder: str | Path, key: Any) -> Path:
        """Named for the argument types and the processor, so new code replaces stale code."""
        name = hashlib.sha256(repr(key[:2]).encode()).hexdigest()[:16]
        return Path(folder, f"{self._name}.{name}.nbc")

    def _checksum(self, content: bytes) -> bytes:
        return hashlib.sha256(self._stamp + content).digest()

    def _read(self, folder: str | Path, key: Any) -> Any:
        """The code for `key`, or None if there is none, or it is stale or damaged."""
        try:
            stored = self._path(folder, key).read_bytes()
        except OSError:
            return None
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum != self._checksum(content):
            return None
        stored_key, code = pickle.loads(content)
        return code if stored_key == key else None

    def load_overload(self, signature: Any, context: Any) -> Any:
        key = _, (triple, _, features), hashes = self._index_key(signature, context.codegen())
        portable = [(signature, (triple, *each), hashes) for each in portable_targets(features)]
        own = [(self._cache_path, key)] if self._cache_path else []
        for folder, wanted in own + [(PRECOMPILED, each) for each in (key, *portable)]:
            if (code := self._read(folder, wanted)) is not None:
                # Numba's own cache would first import all that its compiler knows, which takes
                # longer than a small fit. Finished code needs only the allocator.
                with deferred_interrupt():
                    rtsys.initialize(context)
                    return compiler.CompileResult._rebuild(context, *code)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        # A RuntimeError means that Ctrl-C landed in one of LLVM's callbacks.
        with contextlib.suppress(OSError, RuntimeError):
            if self._cache_path and self._impl.check_cachable(result):
                self._impl.locator.ensure_cache_path()
                self._write(self._index_key(signature, result.codegen), result._reduce())

    def _write(self, key: Any, code: Any) -> None:
        content, path = serialize.dumps((key, code)), self._path(self._cache_path, key)
        draft = path.with_suffix(f".{secrets.token_hex(8)}.tmp")
        try:
            draft.write_bytes(self._checksum(content) + content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    def flush(self) -> None:
        if self._cache_path:
            for path in Path(self._cache_path).glob(f"{self._name}.*.nbc"):
                path.unlink(missing_ok=True)
