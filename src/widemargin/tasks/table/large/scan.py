"""A table too large to gather: a sample of its rows, and a count of what that sample missed.

The functions take one block of rows, and their results add up over the blocks.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol, Self, TypeAlias

import numpy as np
import pyarrow as pa

from widemargin.features.categories import COMMON_LEVEL
from widemargin.native.memory import Array
from widemargin.tables.cells.arrays import common_type, converted
from widemargin.tables.dataset import Dataset, Unanswered
from widemargin.tables.grids import limits
from widemargin.tables.grids.grid import Chunk, Grid
from widemargin.tables.grids.options import ReadOptions
from widemargin.tables.parsing.columns import Column, Table
from widemargin.tables.parsing.parser import Parser
from widemargin.tables.parsing.schema import Schema
from widemargin.tables.target_cells import later_target
from widemargin.tables.targets import Target

_ROWS_OF_A_CLASS = 20  # that the sample must have, where the table does


class Block(Protocol):
    def grid(self) -> Grid: ...


Drawn: TypeAlias = list[tuple[list[str] | None, Chunk]]  # some rows, each lot with its header


def drawn(block: Block, numbers: Array) -> Drawn:
    """The block's rows with these numbers."""
    if not len(numbers):
        return []
    grid, pieces = block.grid(), Drawn()
    for chunk in grid.chunks:
        if len(rows := np.flatnonzero(np.isin(chunk.places.numbers, numbers))):
            arrays = [array.take(rows) for array in chunk.arrays]
            pieces.append((grid.header, Chunk(arrays, chunk.places.take(rows))))
    return pieces


def joined(pieces: Drawn) -> Grid:
    """All that was drawn, in the table's order."""
    (header, first), chunks = pieces[0], [chunk for _, chunk in pieces]
    numbers = np.concatenate([chunk.places.numbers for chunk in chunks])
    files = tuple(sorted({file for chunk in chunks for file in chunk.places.files}))
    order, arrays = np.argsort(numbers), []
    for parts in zip(*(chunk.arrays for chunk in chunks), strict=True):
        kind = common_type({part.type for part in parts})
        arrays.append(pa.concat_arrays([converted(part, kind) for part in parts]).take(order))
    places = replace(first.places, numbers=numbers[order], files=files, is_sample=True)
    return Grid(places.source, header, len(arrays), iter([Chunk(arrays, places)]), is_typed=True)


@dataclass(frozen=True)
class Reader:
    """Reads a block as the sample was read."""

    schema: Schema
    options: ReadOptions
    has_labels: bool  # and not a quantity, whose every cell need not be turned into words

    def read(
        self, block: Block, names: Collection[str], *, answers: bool = True
    ) -> tuple[Table, Target | Column | None, Unanswered]:
        """These columns and the target, in the rows that have one."""
        grid, tally, kind = block.grid(), Unanswered(), self.schema.target
        chunk, parser = grid.whole(), Parser(grid, self.options, training=False)
        wanted = [column for column in self.schema.columns if column.name in names]
        pairs = [(column, chunk.arrays[grid.require(column.name)]) for column in wanted]
        table = Table(tuple(parser.parse(pairs, chunk.places)), chunk.places)
        if kind is None or not answers:
            return table, None, tally
        position = grid.require(kind.name)
        if self.has_labels:
            target = later_target(grid, parser, chunk, position, kind)
            rows = tally.kept(target.words.gaps, chunk.places)
            return table.take(rows), target.take(rows), tally
        pair = replace(kind, kind="number"), chunk.arrays[position]
        [column] = parser.parse([pair], chunk.places)
        rows = tally.kept(column.gaps, chunk.places)
        return table.take(rows), column.take(rows), tally


class Seen(NamedTuple):
    """What a sample has enough of in one column."""

    values: frozenset[Hashable] | None  # None if other values would teach nothing
    gaps: bool

    @classmethod
    def of(cls, column: Column, fewest: int) -> Self:
        values, gaps = column.values[~column.gaps], bool(column.gaps.any())
        if column.kind == "category":
            common = np.flatnonzero(np.bincount(values) >= fewest).tolist()
            return cls(frozenset(column.levels[code] for code in common), gaps)
        if column.kind == "text":
            return cls(None, True)
        # With one or two values it would be taken for a constant or a flag.
        different = np.unique(values.astype(np.float64))
        return cls(frozenset(different.tolist()) if len(different) <= 2 else None, gaps)

    def missed(self, column: Column) -> Iterator[tuple[str | None, Array]]:
        """The rows of each thing that the sample lacks."""
        gaps = column.gaps
        if not self.gaps and gaps.any():
            yield None, np.flatnonzero(gaps)
        if self.values is None:
            return
        if column.texts is None:
            is_new = ~gaps & ~np.isin(column.values.astype(np.float64), np.array([*self.values]))
            yield from [("", np.flatnonzero(is_new))] * bool(is_new.any())
            return
        is_new = np.array([level not in self.values for level in column.levels] + [False])
        rows = np.flatnonzero(is_new[column.values])
        rows = rows[np.argsort(column.values[rows], kind="stable")]
        codes, starts = np.unique(column.values[rows], return_index=True)
        levels = [column.levels[code] for code in codes.tolist()]
        yield from zip(levels, np.split(rows, starts[1:]), strict=False)


@dataclass(frozen=True)
class Known:
    """What a sample shows, without its rows."""

    reader: Reader
    columns: dict[str, Seen]
    labels: Seen | None

    @classmethod
    def of(cls, sample: Dataset, options: ReadOptions, *, has_labels: bool) -> Self:
        assert isinstance(sample.inputs, Table)
        used = [c for c in sample.inputs.columns if c.type.left_out in ("", "empty")]
        target = sample.target if has_labels else None
        return cls(
            Reader(sample.schema, options, has_labels),
            {column.name: Seen.of(column, COMMON_LEVEL) for column in used},
            None if target is None else Seen.of(target.words, _ROWS_OF_A_CLASS),
        )


class Find(NamedTuple):
    rows: int
    numbers: tuple[int, ...]  # of its first few rows


@dataclass(frozen=True)
class TableScan:
    unanswered: Unanswered
    labels: Counter[str] = field(default_factory=Counter)
    # By column, with None for the target; and then by value, with None for a gap.
    finds: dict[str | None, dict[str | None, Find]] = field(default_factory=dict)

    @classmethod
    def of(cls, block: Block, known: Known) -> Self:
        """Reads every cell, so a bad one is reported before any time is spent on a search."""
        table, target, unanswered = known.reader.read(block, known.columns)
        examined: list[tuple[str | None, Column, Seen]]
        examined = [(c.name, c, known.columns[c.name]) for c in table.columns]
        scan, numbers = cls(unanswered), table.places.numbers
        if isinstance(target, Target) and known.labels is not None:
            scan.labels.update(target.counts)
            examined.append((None, target.words, known.labels))
        for name, column, seen in examined:
            scan.finds[name] = {
                value: Find(len(rows), tuple(numbers[rows[:_ROWS_OF_A_CLASS]].tolist()))
                for value, rows in seen.missed(column)
            }
        return scan + cls(Unanswered())

    def __add__(self, other: Self) -> Self:
        """Of a column's finds only the commonest stay, but enough to show too many classes."""
        finds, most = {}, limits.LIMITS.classes + 1
        for name, own in self.finds.items():
            both, rows = dict(own), _ROWS_OF_A_CLASS if name is None else COMMON_LEVEL
            for value, new in other.finds.get(name, {}).items():
                old = both.get(value, Find(0, ()))
                both[value] = Find(old.rows + new.rows, old.numbers + new.numbers)
            ranked = sorted(both.items(), key=lambda item: -item[1].rows)[:most]
            finds[name] = {v: find._replace(numbers=find.numbers[:rows]) for v, find in ranked}
        labels = Counter(dict((self.labels + other.labels).most_common(10 * most)))
        return type(self)(self.unanswered + other.unanswered, labels, finds)

    def sought(self, most: int) -> Array:
        """The rows that make up for the sample: some of every class, and `most` for the rest."""
        others = [f for name, own in self.finds.items() if name is not None for f in own.values()]
        others.sort(key=lambda find: -find.rows)
        numbers = [number for find in others for number in find.numbers][:most]
        numbers += [n for find in self.finds.get(None, {}).values() for n in find.numbers]
        return np.unique(np.array(numbers, np.int64))
