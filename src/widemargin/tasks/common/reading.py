"""The way from a caller's data to the rows that a fitted estimator can take."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from widemargin.features.features import Features, numbers_of
from widemargin.features.scalers import Scalers
from widemargin.features.unseen import Unseen
from widemargin.native.rows import Matrix
from widemargin.tables.cells.terms import Texts
from widemargin.tables.cells.text import quoted
from widemargin.tables.cells.zones import Zone
from widemargin.tables.dataset import Dataset, Inputs, read_chunks
from widemargin.tables.files.datasets import file_chunks, later_files
from widemargin.tables.grids.grid import Places
from widemargin.tables.grids.options import ReadOptions
from widemargin.tables.parsing.columns import Column, Table
from widemargin.tables.parsing.schema import Schema
from widemargin.tables.readers.sources import Data

Read: TypeAlias = Mapping[str, Any] | ReadOptions | None
Announce: TypeAlias = Callable[[str], None]  # hears what is decided along the way

_BLOCK_ENTRIES = 1 << 22
_LARGEST_FEATURE = 1e150  # whose square is still finite


def silence(_: str) -> None:
    """For a caller who wants no notes."""


def read_options(read: Read) -> ReadOptions:
    if isinstance(read, ReadOptions):
        return read
    known = [field.name for field in dataclasses.fields(ReadOptions)]
    for name in sorted(set(read or ()) - set(known)):
        raise ValueError(f"read has no setting {quoted(name)}. It takes {', '.join(known)}.")
    return ReadOptions(**(read or {}))


def blocks_of(
    data: Data,
    schema: Schema,
    prepare: Features | Scalers | None,
    read: Read,
    *,
    outputs: int = 1,
    target: str | None = None,
    needs_target: bool = False,
    announce: Announce = silence,
    norm: int = 2,
    group: str = "",
) -> Iterator[tuple[Matrix, Dataset]]:
    """A later file's features, in blocks of bounded size. Without `prepare`, its bare numbers.

    New values of the column `group` get no warning, since the model was scored on such rows.
    """
    features, scalers = (None, prepare) if isinstance(prepare, Scalers) else (prepare, None)
    unseen, options = Unseen(), read_options(read)
    columns = features.columns if features and features.transforms else None
    width = features.width if features and not features.is_sparse else 0
    step = max(1, _BLOCK_ENTRIES // (width + outputs))
    if files := later_files(data, schema, target, labels=needs_target):
        chunks = file_chunks(files, schema, options)
    else:
        chunks = read_chunks(
            data,
            schema,
            columns=columns,
            target=target,
            needs_target=needs_target,
            options=options,
            norm=norm,
        )
    for chunk in chunks:
        for note in chunk.notes:
            announce(note)
        for first in range(0, len(chunk), step):
            block = chunk if step >= len(chunk) else chunk.take(slice(first, first + step))
            inputs = block.inputs
            if features is not None:
                yield features_of(features, inputs, block.places, unseen), block
                continue
            fills = bool(scalers and scalers.fills_gaps)
            X = numbers_of(inputs, allows_gaps=fills) if isinstance(inputs, Table) else inputs
            yield scalers.apply(X) if scalers else X, block
    unseen.rows.pop(group, None)
    unseen.warn()


def features_of(features: Features, inputs: Inputs, places: Places, unseen: Unseen) -> Matrix:
    """Names a cell that is so far from the training rows that its feature would overflow."""
    with np.errstate(over="ignore"):
        X = features.transform(inputs, unseen)
    entries = X if isinstance(X, np.ndarray) else X.data
    if isinstance(inputs, Table) and float(np.abs(entries).max(initial=0)) > _LARGEST_FEATURE:
        row = int((abs(X) > _LARGEST_FEATURE).nonzero()[0].min())
        numbers = [c for c in inputs.columns if c.kind == "number" and not c.gaps[row]]
        for column in sorted(numbers, key=lambda c: -abs(c.values[row]))[:1]:
            fault = "is too far from the training rows to compute with"
            raise places.error(row, column.name, column.values[row], fault)
    return X


def read_whole(
    data: Data, schema: Schema, names: list[str], read: Read, announce: Announce
) -> Table:
    """Some columns of a later file, with all their rows."""
    tables = []
    for chunk in read_chunks(data, schema, columns=names, options=read_options(read)):
        for note in chunk.notes:
            announce(note)
        tables.append(as_table(chunk, "A series"))
    return joined_tables(tables)


def joined_tables(tables: list[Table]) -> Table:
    """The rows of a file's chunks, one after another."""
    columns = (_stacked([table[name] for table in tables]) for name in tables[0].names)
    numbers = np.concatenate([table.places.numbers for table in tables])
    return Table(tuple(columns), dataclasses.replace(tables[0].places, numbers=numbers))


def _stacked(parts: list[Column]) -> Column:
    first, values = parts[0], [part.values for part in parts]
    if first.texts is not None:
        levels: dict[str, int] = {}
        for k, part in enumerate(parts):
            places = [levels.setdefault(level, len(levels)) for level in part.levels]
            values[k] = np.array([*places, -1])[part.values]
        return Column(first.type, np.concatenate(values), Texts(list(levels)))
    zone = next((part.zone for part in parts if part.zone), None)
    if zone is not None:
        offsets = [p.zone.offsets if p.zone else np.zeros(len(p.values), "m8[s]") for p in parts]
        zone = Zone(zone.name, np.concatenate(offsets))
    marks = None
    if any(part.qualifiers is not None for part in parts):
        marks = np.concatenate(
            [
                np.full(len(p.values), "", object) if p.qualifiers is None else p.qualifiers
                for p in parts
            ]
        )
    return Column(first.type, np.concatenate(values), qualifiers=marks, zone=zone)


def as_table(dataset: Dataset, use: str) -> Table:
    if not isinstance(dataset.inputs, Table):
        raise ValueError(f"{use} needs a table, but {dataset.places.source} is LIBSVM text.")
    return dataset.inputs
