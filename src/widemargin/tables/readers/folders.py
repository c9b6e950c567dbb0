"""A folder of Parquet files as one table, which can be cut into blocks that are read anywhere."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from widemargin.base.warning import warn
from widemargin.tables.cells.arrays import common_type, converted
from widemargin.tables.cells.text import WHOLE_NUMBER, counted, listed, name_key, quoted
from widemargin.tables.grids import limits
from widemargin.tables.grids.grid import Grid
from widemargin.tables.grids.layout import Expectation
from widemargin.tables.grids.nested import Flattener, is_nested
from widemargin.tables.readers import frames
from widemargin.tables.readers.lakes import Keys, logged_files

_SUFFIXES = ".parquet", ".parq", ".pq"
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_ROW_NAMES = "Unnamed: 0"  # as pandas calls them, once it has read them from a CSV file
_MOST_NAMED = 3  # columns that some files lack
_FILES_SAMPLED = 8  # for the lengths of lists and the keys of maps


@dataclass(frozen=True)
class FileRows:
    """The rows of one file from `start` up to `stop`."""

    path: Path
    name: str  # within the folder
    before: int  # rows in the earlier files
    start: int
    stop: int
    keys: Keys  # from folders named key=value, or from a log
    ends: tuple[int, ...] = ()  # of its row groups
    respelt: dict[str, str] = field(default_factory=dict)  # the folder's name to the file's own

    def cut(self, most: int) -> Iterator[Self]:
        """Between row groups where it can, since a read must start at the top of one."""
        start = 0
        for end, following in itertools.zip_longest(self.ends, self.ends[1:]):
            if end > start and (following is None or following - start > most):
                edges = np.linspace(start, end, 1 - (start - end) // most).round().astype(int)
                for first, last in itertools.pairwise(edges.tolist()):
                    yield replace(self, start=first, stop=last, ends=())
                start = end


@dataclass(frozen=True)
class Folder:
    """Consecutive rows of a folder, or all of them."""

    name: str
    types: dict[str, pa.DataType]  # of every column that any file has
    parts: tuple[FileRows, ...]
    flattener: Flattener
    text_bytes: float = 0.0  # in a typical row
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return sum(part.stop - part.start for part in self.parts)

    @property
    def files(self) -> tuple[tuple[int, str], ...]:
        return tuple((part.before, part.name) for part in self.parts)

    def cut(self, most: int) -> list[Self]:
        """Blocks of at most so many rows. Small files share one."""
        blocks: list[list[FileRows]] = []
        room = 0
        for part in (piece for file in self.parts for piece in file.cut(most)):
            if part.stop - part.start > room:
                blocks.append([])
                room = most
            blocks[-1].append(part)
            room -= part.stop - part.start
        return [replace(self, parts=tuple(parts), notes=()) for parts in blocks]

    def grid(self) -> Grid:
        batches = (batch for part in self.parts for batch in self._batches(part))
        before = self.parts[0].before + self.parts[0].start
        grid = frames.grid_of_batches(
            self.name, list(self.types), batches, len(self), before=before, files=self.files
        )
        return replace(grid, notes=list(self.notes))

    def _batches(self, part: FileRows) -> Iterator[pa.RecordBatch]:
        name, wanted = str(Path(self.name, part.name)), part.stop - part.start
        if not part.path.is_file():
            raise ValueError(
                f"{part.path} is not there. Every worker must see the folder at that same path."
            )
        with frames.open_parquet(name, part.path) as parquet:
            ends = np.array((0, *_ends(parquet.metadata)))
            first, last = ends.searchsorted(part.start, "right") - 1, ends.searchsorted(part.stop)
            skip = part.start - int(ends[first])
            for batch in frames.batches_of(parquet, range(first, min(int(last), len(ends) - 1))):
                rows, skip = batch.slice(min(skip, len(batch)), wanted), max(skip - len(batch), 0)
                if len(rows):
                    yield self._conformed(rows, part)
                if not (wanted := wanted - len(rows)):
                    return
        raise ValueError(f"{name} changed while it was being read.")

    def _conformed(self, batch: pa.RecordBatch, part: FileRows) -> pa.RecordBatch:
        own = dict(self.flattener.flat(zip(batch.schema.names, batch.columns, strict=True)))

        def cells(name: str) -> pa.Array:
            if name in own:
                return own[name]
            value = part.keys.get(name)
            return pa.nulls(len(batch)) if value is None else pa.repeat(value, len(batch))

        arrays = [
            converted(cells(part.respelt.get(name, name)), kind)
            for name, kind in self.types.items()
        ]
        return pa.record_batch(arrays, names=list(self.types))


def open_folder(path: Path, expected: Expectation = frames.NOTHING_KNOWN) -> Folder:
    """Reads the files' footers, and a few rows if they are nested. `path` may be a single file."""
    root, found = (path, _files(path)) if path.is_dir() else (path.parent, {path: {}})
    parts, schemas, others, rows, text = [], [], [], 0, 0
    for file, logged in found.items():
        within = file.relative_to(root)
        is_named = file.suffix.lower() in _SUFFIXES and file.stat().st_size > 0
        if not (is_named or frames.is_parquet_file(file)):
            others.append(within.as_posix())
            continue
        with frames.open_parquet(str(file), file) as parquet:
            facts, schema = parquet.metadata, parquet.schema_arrow
        if facts.num_rows:
            keys, count = _keys(within) | logged, facts.num_rows
            parts.append(
                FileRows(file.absolute(), within.as_posix(), rows, 0, count, keys, _ends(facts))
            )
            schemas.append(schema)
            rows, text = rows + count, text + _text_bytes(facts)
    if not parts:
        only = f" It has {listed(others)}; name one file to read that." if others else ""
        raise ValueError(
            f"{path} is a folder without any rows in Parquet files.{only} A folder of images or "
            "text files can go only to fit, and to a model that reads such files."
        )
    flattener = Flattener(str(path), expected.names, later=expected.is_later)
    flattener.flat(_nested_cells(parts, schemas))
    kinds = [_kinds(*pair, flattener) for pair in zip(parts, schemas, strict=True)]
    spellings = _spellings(kinds)
    parts = [
        replace(part, respelt={spellings[name]: name for name in own if spellings[name] != name})
        for part, own in zip(parts, kinds, strict=True)
    ]
    kinds = [{spellings[name]: kind for name, kind in own.items()} for own in kinds]
    # Row names are known as such only in the first place, whichever file brings them.
    names = sorted(dict.fromkeys(spellings.values()), key=lambda name: name != _ROW_NAMES)
    limits.check_width(str(path), len(names))
    _warn_of_absent(str(path), names, parts, kinds)
    types = {name: common_type({own[name] for own in kinds if name in own}) for name in names}
    notes = [f"Found {counted(len(parts), 'Parquet file')} with rows."]
    if others:
        notes.append(
            f"Left out {counted(len(others), 'file')}, empty or not Parquet: {listed(others)}."
        )
    return Folder(str(path), types, tuple(parts), flattener, text / rows, tuple(notes))


def _files(folder: Path) -> dict[Path, Keys]:
    """In order, with the values that a log gives them."""
    found, inner = dict(_walk(folder, set())), folder.resolve()
    for outer in inner.parents:  # the folder may be one partition of a table with a log
        if (logged := logged_files(outer)) is not None:
            found = {file: {} for file in found if inner / file.relative_to(folder) in logged}
        if "=" not in outer.name and outer.name != "data":
            break
    ordered = sorted(found, key=lambda file: [*map(natural_order, file.parts)])
    return {file: found[file] for file in ordered}


def natural_order(name: str) -> tuple[list[Any], list[str]]:
    """A key by which part 2 comes before part 10."""
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if k % 2 else piece for k, piece in enumerate(pieces)], pieces


def _walk(folder: Path, seen: set[Path]) -> Iterable[tuple[Path, Keys]]:
    """By Hadoop's custom, names that start with _ or . are no data."""
    seen.add(folder.resolve())  # a link may lead back here
    if (logged := logged_files(folder)) is not None:
        yield from logged.items()
        return
    for path in sorted(folder.iterdir()):
        is_key = path.is_dir() and "=" in path.name
        if path.name.startswith(".") or (path.name.startswith("_") and not is_key):
            continue
        if not path.is_dir():
            yield path, {}
        elif path.resolve() not in seen:
            yield from _walk(path, seen)


def _keys(file: Path) -> Keys:
    pairs = (name.split("=", 1) for name in file.parent.parts if "=" in name)
    return {unquote(key): None if value == _NO_VALUE else unquote(value) for key, value in pairs}


def _nested_cells(parts: list[FileRows], schemas: list[pa.Schema]) -> list[tuple[str, pa.Array]]:
    """The first cells of each nested column, in a few of the files that have it."""
    owners = defaultdict(list)
    for part, schema in zip(parts, schemas, strict=True):
        for column in (column for column in schema if is_nested(column.type)):
            owners[column.name, column.type].append(part.path)

    def cells(name: str, files: list[Path]) -> Iterator[pa.Array]:
        for file in files[:: len(files) // _FILES_SAMPLED + 1]:
            with frames.open_parquet(str(file), file) as parquet:
                yield next(parquet.iter_batches(4096, columns=[name]))[name]

    return [(name, pa.concat_arrays([*cells(name, files)])) for (name, _), files in owners.items()]


def _kinds(part: FileRows, schema: pa.Schema, flattener: Flattener) -> dict[str, pa.DataType]:
    """The type of each column that a file has, in itself or in its path."""
    kinds: dict[str, pa.DataType] = {}
    for name, array in flattener.flat((each.name, pa.nulls(0, each.type)) for each in schema):
        if name in kinds:
            raise ValueError(f"{part.path} has two columns named {quoted(name)}. Rename one.")
        if not frames.is_row_index(name):
            kinds[name] = array.type
    for key, value in part.keys.items():
        kind = pa.int64() if WHOLE_NUMBER.fullmatch(value or "") else pa.string()
        kinds.setdefault(key, pa.null() if value is None else kind)
    return kinds


def _spellings(kinds: list[dict[str, pa.DataType]]) -> dict[str, str]:
    """For each name in any file, the first that differs from it only in case or spacing.

    Such names stay apart if one file has both.
    """
    headers = dict.fromkeys(map(tuple, kinds))
    counts = (Counter(map(name_key, header)) for header in headers)
    doubled = {key for count in counts for key in count if count[key] > 1}
    first: dict[str, str] = {}
    return {
        name: name if (key := name_key(name)) in doubled else first.setdefault(key, name)
        for name in itertools.chain(*headers)
    }


def _ends(facts: Any) -> tuple[int, ...]:
    groups = map(facts.row_group, range(facts.num_row_groups))
    return tuple(itertools.accumulate(group.num_rows for group in groups))


def _text_bytes(facts: Any) -> int:
    columns = range(facts.num_columns)
    texts = [k for k in columns if facts.schema.column(k).physical_type == "BYTE_ARRAY"]
    groups = map(facts.row_group, range(facts.num_row_groups))
    return sum(group.column(k).total_uncompressed_size for group in groups for k in texts)


def _warn_of_absent(
    folder: str, names: list[str], parts: list[FileRows], kinds: list[dict[str, pa.DataType]]
) -> None:
    absent = [name for name in names if any(name not in own for own in kinds)]
    for name in absent[:_MOST_NAMED]:
        files = [part.name for part, own in zip(parts, kinds, strict=True) if name not in own]
        warn(
            f"{folder}: column {quoted(name)} is not in {len(files):,} of the {len(parts):,} "
            f"files, such as {quoted(files[0])}, so it has gaps there."
        )
    if rest := absent[_MOST_NAMED:]:
        warn(f"{folder}: some files also lack {listed(rest)}.")
