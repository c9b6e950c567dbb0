"""The way in: a file or a frame as typed columns and a target, whole or in chunks."""

import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp

from widemargin.base.warning import warn
from widemargin.tables.cells.arrays import Mask
from widemargin.tables.cells.terms import Texts
from widemargin.tables.cells.text import counted, listed, quoted
from widemargin.tables.grids.grid import Grid, Places
from widemargin.tables.grids.layout import Expectation
from widemargin.tables.grids.options import ReadOptions
from widemargin.tables.index_base import first_index_of, index_use
from widemargin.tables.parsing.columns import Column, ColumnType, Rows, Table
from widemargin.tables.parsing.inference import Override, infer_columns
from widemargin.tables.parsing.parser import Parser
from widemargin.tables.parsing.schema import Schema, line_up
from widemargin.tables.readers.libsvm_text import LibsvmFile, LibsvmRows
from widemargin.tables.readers.sources import Data, open_source
from widemargin.tables.target_cells import label_dtype, later_target, target_of
from widemargin.tables.targets import Target

Inputs: TypeAlias = Table | sp.csr_matrix  # the matrix comes from LIBSVM text

_DEFAULTS = ReadOptions()


@dataclass(frozen=True)
class Dataset:
    inputs: Inputs
    target: Target | None
    schema: Schema
    places: Places
    notes: list[str] = field(default_factory=list)  # on how the file was read, to be printed
    unread: tuple[Column, ...] = ()  # the values of columns that `inputs` has as gaps

    def __len__(self) -> int:
        return len(self.places)

    def take(self, rows: Rows) -> "Dataset":
        picked = np.arange(len(self))[rows]
        inputs = self.inputs.take(picked) if isinstance(self.inputs, Table) else self.inputs[picked]
        target = None if self.target is None else self.target.take(picked)
        places, unread = self.places.take(picked), tuple(c.take(picked) for c in self.unread)
        return replace(self, inputs=inputs, target=target, places=places, unread=unread)

    def leaving_out(self, name: str, reason: str) -> "Dataset":
        """With a column that gives no feature, and that later files need not have."""
        assert isinstance(self.inputs, Table)
        old = self.inputs[name]
        new = replace(old, type=replace(old.type, left_out=reason))
        columns = tuple(new if each is old else each for each in self.inputs.columns)
        schema = replace(self.schema, columns=tuple(each.type for each in columns))
        return replace(self, inputs=replace(self.inputs, columns=columns), schema=schema)

    def column(self, name: str, flag: str) -> Column:
        """The column that this flag names, even if it is ignored."""
        if not isinstance(self.inputs, Table):
            raise ValueError(f"{flag} names a column, but {self.places.source} is LIBSVM text.")
        if self.target is not None and name == self.target.name:
            raise ValueError(f"Column {quoted(name)} is the target, so it cannot be the {flag}.")
        found = self.inputs[name]
        return next((each for each in self.unread if each.name == found.name), found)


def read_for_training(
    data: Data,
    *,
    target: str | None = None,
    needs_target: bool = True,
    options: ReadOptions = _DEFAULTS,
    kinds: Mapping[str, Override] | None = None,
    default_kind: Override | None = None,
    seeks_outliers: bool = False,
    not_targets: Collection[str] = (),
) -> Dataset:
    """Read every row, and decide each column's kind unless `kinds` or `default_kind` gives it.

    The target is the last column that is not free text, unless it is named or not needed. One
    that is named but not needed is only left out. With `seeks_outliers`, a rare -999 is no gap.
    """
    _check_is_name(target)
    kinds = kinds or {}
    names = [*map(str, kinds), *not_targets, *([] if target is None else [str(target)])]
    # Without a target, each row of a frame is scored, and the caller pairs them by position.
    every_row = not (needs_target or isinstance(data, str | os.PathLike))
    expected = Expectation(options.header, names, every_row=every_row)
    file = open_source(data, options, expected, whole=True)
    if isinstance(file, LibsvmFile):
        _refuse_names(file, target, kinds)
        rows = file.whole()
        first = rows.first_index
        width = max(rows.X.shape[1] - first, 1)
        schema = Schema(sparse_width=width, first_index=first, index_use=index_use(rows))
        return _from_libsvm(rows, schema, first)

    chunk, parser = file.whole(), Parser(file, options, training=True)
    found = infer_columns(
        file,
        chunk,
        parser,
        options,
        target,
        needs_target,
        kinds,
        default_kind,
        seeks_outliers,
        not_targets,
    )
    types = tuple(column.type for column in found.columns)
    schema = Schema(
        types,
        file.header is not None,
        found.target.type if found.target else None,
        found.position,
        missing=tuple(options.missing),
        label_dtype=None if found.target_cells is None else label_dtype(found.target_cells),
    )
    others = {key: file.names[column] for key, column in file.other_names.items()}
    table = Table(tuple(found.columns), chunk.places, others)
    dataset = Dataset(table, None, schema, chunk.places, file.notes + found.notes, (*found.unread,))
    if signed := [c.name for c in (*types, schema.target) if c and c.percent]:
        dataset.notes.append(f"Percentages in {listed(signed)} are read as fractions: 12% is 0.12.")
    if not needs_target or found.target is None or found.target_cells is None:
        return dataset
    unanswered = Unanswered()
    answers = target_of(file, parser, found.target, found.target_cells, chunk.places)
    dataset = unanswered.leave_out(replace(dataset, target=answers))
    if not (chunk.places.is_sample and len(dataset)):  # a sample's count would mislead
        unanswered.report(found.target.name, chunk.places.source)
    return dataset


def read_chunks(
    data: Data,
    schema: Schema,
    *,
    columns: Collection[str] | None = None,
    target: str | None = None,
    needs_target: bool = False,
    options: ReadOptions = _DEFAULTS,
    norm: int = 2,
) -> Iterator[Dataset]:
    """Read a file of any length in bounded memory, with the kinds that `schema` gives.

    Only `columns` need be there; by default, those that were not left out. Every row is given, in
    order, except that `needs_target` leaves out those without an answer, with a warning. Chunks of
    LIBSVM text may have one column more than the schema: see `LibsvmRows.aligned` and its `norm`.
    """
    _check_is_name(target)
    options = replace(options, missing=(*schema.missing, *options.missing))
    known = [column.name for column in (*schema.columns, schema.target) if column]
    known += [] if target is None else [str(target)]
    one_column = [column.kind for column in _wanted(schema, columns)] == ["text"]
    expected = Expectation(
        options.header, known, schema.has_header, one_column, not needs_target, is_later=True
    )
    file = open_source(data, options, expected, whole=False)
    if isinstance(file, LibsvmFile):
        yield from _libsvm_chunks(file, schema, target, norm)
        return
    if schema.sparse_width is not None:
        schema, columns = _as_table(file, schema), None
    wanted = _wanted(schema, columns)
    first = next(file.chunks)
    named = None if target is None else file.require(str(target))
    positions, answer = line_up(file, first, schema, wanted, named)
    if needs_target and answer is None:
        if file.header and schema.has_header and schema.target is not None:
            file.require(schema.target.name)
        raise ValueError(
            f"{file.source}: cannot tell which column has the answers. Name it with --target."
        )
    parser, unanswered = Parser(file, options, training=False), Unanswered()
    for chunk in chain([first], file.chunks):
        notes = file.notes.copy()
        file.notes.clear()  # the end of the file may bring more
        pairs = [(kind, chunk.arrays[i]) for kind, i in zip(wanted, positions, strict=True)]
        table = Table(tuple(parser.parse(pairs, chunk.places)), chunk.places)
        dataset = Dataset(table, None, schema, chunk.places, notes)
        if needs_target and answer is not None:
            answers = later_target(file, parser, chunk, answer, schema.target)
            dataset = unanswered.leave_out(replace(dataset, target=answers))
        if len(dataset):
            yield dataset
    if needs_target and answer is not None:
        unanswered.report(file.names[answer], file.source)


def _check_is_name(target: object) -> None:
    if hasattr(target, "__len__") and not isinstance(target, str | tuple):
        raise TypeError(
            f"target is a column's name, not a {type(target).__name__}. Put the answers in the "
            'table, as with X.assign(y=answers), and pass target="y".'
        )


def _wanted(schema: Schema, columns: Collection[str] | None) -> list[ColumnType]:
    names = {c.name for c in schema.columns if not c.left_out} if columns is None else set(columns)
    return [column for column in schema.columns if column.name in names]


@dataclass
class Unanswered:
    """Counts the rows that have no target, so as to report them once."""

    rows: int = 0
    left_out: int = 0
    first: str = ""

    def __add__(self, later: "Unanswered") -> "Unanswered":
        sums = self.rows + later.rows, self.left_out + later.left_out
        return Unanswered(*sums, self.first or later.first)

    def kept(self, gaps: Mask, places: Places) -> Mask:
        self.rows += len(gaps)
        self.left_out += int(gaps.sum())
        if gaps.any():
            self.first = self.first or places.at(int(np.argmax(gaps)))
        return ~gaps

    def leave_out(self, dataset: Dataset) -> Dataset:
        assert dataset.target is not None
        kept = self.kept(dataset.target.words.gaps, dataset.places)
        return dataset if kept.all() else dataset.take(kept)

    def report(self, column: str, source: str) -> None:
        if self.left_out == self.rows:
            raise ValueError(f"{source}: the target column {quoted(column)} has no values.")
        if self.left_out:
            warn(
                f"{source}: left out {self.left_out:,} of {counted(self.rows, 'row')} for having "
                f"no {quoted(column)}; the first is {self.first}."
            )


def _refuse_names(file: LibsvmFile, target: str | None, kinds: Collection[str]) -> None:
    if target is not None:
        raise ValueError(
            f"{file.source} is LIBSVM text, whose target starts each line. Drop --target."
        )
    if kinds:
        raise ValueError(f"{file.source} is LIBSVM text, which has no named columns to override.")


def _from_libsvm(rows: LibsvmRows, schema: Schema, first: int, norm: int = 2) -> Dataset:
    values, codes = np.unique(rows.labels, return_inverse=True)
    texts = Texts([repr(label).removesuffix(".0") for label in values.tolist()])
    target = Target(Column(ColumnType("label", "category"), codes, texts), rows.labels, rows.places)
    X = rows.aligned(first, schema.width, norm)
    return Dataset(X, target, schema, rows.places, [*rows.notes])


def _libsvm_chunks(
    file: LibsvmFile, schema: Schema, target: str | None, norm: int
) -> Iterator[Dataset]:
    _refuse_names(file, target, ())
    first = None
    for rows in file.chunks():
        notes = []
        if first is None:
            first = first_index_of(rows, schema)
            if schema.first_index not in (None, first):
                notes.append(f"Its indices count from {first}, unlike those of the training file.")
        yield _from_libsvm(replace(rows, notes=(*notes, *rows.notes)), schema, first, norm)


def _as_table(grid: Grid, schema: Schema) -> Schema:
    """A table can stand in for LIBSVM text if it has a column for each feature, in order."""
    if schema.width > grid.width:
        raise ValueError(
            f"{grid.source} has {counted(grid.width, 'column')}, but the model was trained on "
            f"LIBSVM text with {counted(schema.width, 'feature')}."
        )
    columns = tuple(ColumnType(str(i + 1), "number") for i in range(schema.width))
    return Schema(columns, has_header=False)
