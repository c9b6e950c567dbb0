"""Decides which column of a training file is the target, and what each of the others is."""

import contextlib
import typing
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from widemargin.base.warning import catch_warnings
from widemargin.tables.cells.arrays import as_text, matches, without_gaps
from widemargin.tables.cells.terms import Texts
from widemargin.tables.cells.text import WORD_GAPS, listed, name_key, quoted
from widemargin.tables.grids.grid import Chunk, Grid
from widemargin.tables.grids.options import ReadOptions
from widemargin.tables.parsing import meanings
from widemargin.tables.parsing.columns import Column, ColumnType, Kind
from widemargin.tables.parsing.kinds import (
    PERSONAL,
    guess_kind,
    guess_type,
    holds_amounts,
    holds_durations,
    why_left_out,
)
from widemargin.tables.parsing.parser import Parser
from widemargin.tables.parsing.schema import columns_in_use

Override = Literal["number", "category", "date", "text", "ignore"]

_IGNORED = "ignored, as asked"
_OUTLIERS = 0.02  # share of the rows


@dataclass(frozen=True)
class Found:
    columns: list[Column]
    target: Column | None
    target_cells: pa.Array | None
    position: int | None  # of the target, among the columns in use
    notes: list[str]
    unread: list[Column]  # the values of columns that are ignored or personal


def infer_columns(
    grid: Grid,
    chunk: Chunk,
    parser: Parser,
    options: ReadOptions,
    target: str | None,
    needs_target: bool,
    kinds: Mapping[str, Override],
    default_kind: Override | None,
    seeks_outliers: bool,
    not_targets: Collection[str],
) -> Found:
    declared = _declared(grid, kinds)
    answer = None if target is None else grid.require(str(target))
    used = sorted({*columns_in_use(grid, chunk), *declared, *([] if answer is None else [answer])})
    notes = []

    def guess(column: int) -> Kind:
        return guess_kind(grid.names[column], chunk.arrays[column], parser.missing)

    if grid.header and used and used[0] > 0 and not grid.is_named(0):
        if not needs_target and guess(0) == "date":  # the saved index of a series
            used.insert(0, 0)
        elif needs_target and (guess(0) == "date" or _repeats(chunk.arrays[0])):
            used.insert(0, 0)  # it is no input, but may tell each row's time or group
            declared[0] = "ignore"
        else:
            notes.append("The first column has no name, so it is left out.")
    for column in used:
        grid.require(grid.names[column])  # refuses a name that is used twice

    if answer is None and needs_target and used:
        choices = [column for column in reversed(used) if declared.get(column) != "ignore"]
        choices = [column for column in choices if column not in map(grid.require, not_targets)]
        answer = next((column for column in choices if guess(column) != "text"), used[-1])
    features = [column for column in used if column != answer]
    if not features:
        raise ValueError(
            f"{grid.source} has only one column, so there is nothing to learn from. "
            "If it has more, name what separates them with --delimiter."
        )
    if needs_target and answer is not None and declared.get(answer) == "ignore":
        raise ValueError(
            f"Column {quoted(grid.names[answer])} is the target and cannot be ignored."
        )

    wanted = []
    for column in features:
        name, cells = grid.names[column], chunk.arrays[column]
        kind = _input_type(name, cells, declared.get(column, default_kind), parser)
        # Without a target, a column that is declared a number is itself the series or the line.
        if kind.kind == "number" and (needs_target or not kind.declared):
            kind = replace(kind, qualifiers=())
        wanted.append((kind, pa.nulls(len(cells)) if kind.left_out else cells))
    if answer is not None:
        cells = chunk.arrays[answer]
        kind = _target_type(grid.names[answer], cells, declared.get(answer), parser)
        wanted.append((kind, cells))
    wanted = [(replace(kind, keep_case=options.keep_case), cells) for kind, cells in wanted]
    columns = parser.parse(wanted, chunk.places)
    if options.gap_codes:
        last = columns[-1] if answer is not None and needs_target else None
        least_share = _OUTLIERS if seeks_outliers else 0
        columns, remarks = meanings.with_gap_codes(columns, last, chunk.places, least_share)
        notes += remarks
    zoned = [each.name for each in columns if each.zone]
    if zoned and (needs_target or seeks_outliers):  # a forecast keeps the zone
        notes.append(f"Times in {listed(zoned)} have a zone, so they are taken and given in UTC.")
    if timed := [each.name for each, _ in wanted if each.is_duration]:
        notes.append(f"Lengths of time in {listed(timed)} are read as seconds: 1:30 is 90.")
    answers = None if answer is None else columns.pop()
    if answers is not None and answers.qualifiers is not None:
        notes.append(f"Signs in {quoted(answers.name)} are dropped, so that <5 is read as 5.")
    columns = _without_identifiers(grid, chunk, columns)
    inputs = [
        meanings.as_input(column, cells, answers if needs_target else None, parser)
        for column, (_, cells) in zip(columns, wanted, strict=False)
    ]
    unread = [
        _unread(kind, chunk.arrays[column], parser, chunk)
        for column, (kind, _) in zip(features, wanted, strict=False)
        if kind.left_out and needs_target
    ]
    if answer is None or answers is None:
        return Found(inputs, None, None, None, notes, unread)
    answers = meanings.as_target(answers, inputs)
    return Found(inputs, answers, chunk.arrays[answer], used.index(answer), notes, unread)


def _repeats(cells: pa.Array) -> bool:
    """Whether the cells hold several values, each more than twice on average."""
    return bool(1 < pc.count_distinct(as_text(cells)).as_py() < len(cells) / 2)


def _unread(kind: ColumnType, cells: pa.Array, parser: Parser, chunk: Chunk) -> Column:
    """A column that gives no feature may still tell a row's group or time.

    No cell of it is an error, and its texts are not kept.
    """
    if kind.left_out == _IGNORED:
        with contextlib.suppress(ValueError), catch_warnings(action="ignore"):
            if (guess := guess_kind(kind.name, cells, parser.missing)) in ("number", "date"):
                [column] = parser.parse([(ColumnType(kind.name, guess), cells)], chunk.places)
                return replace(column, type=replace(column.type, left_out=_IGNORED))
    texts = without_gaps(pc.utf8_lower(pc.utf8_trim_whitespace(as_text(cells))), WORD_GAPS)
    return Column(kind, texts.dictionary_encode().indices.fill_null(-1).to_numpy(), Texts([]))


def _input_type(
    name: str, cells: pa.Array, override: Override | None, parser: Parser
) -> ColumnType:
    if override is None:
        return guess_type(name, cells, parser.missing)
    if override == "ignore":
        return ColumnType(name, "category", _IGNORED)
    # Times of day that are declared numbers can only be lengths of time.
    is_duration = override == "number" and holds_durations("duration", cells, parser.missing)
    withholds = override == "text"
    return ColumnType(name, override, declared=True, is_duration=is_duration, withholds=withholds)


def _target_type(
    name: str, cells: pa.Array, override: Override | None, parser: Parser
) -> ColumnType:
    if override not in (None, "number"):
        return ColumnType(name, "category")
    if holds_durations("duration" if override else name, cells, parser.missing):
        return ColumnType(name, "number", is_duration=True)
    if parser.has_words(cells):
        # An amount with a sign, such as <5, is taken at its bound. But 1, 2, 3+ are classes.
        if parser.has_words(cells, signs=True) or not holds_amounts(cells, parser.missing):
            return ColumnType(name, "category")
        return ColumnType(name, "number", qualifiers=())
    # Whole numbers stay numbers under any name, and are classes or not by the task.
    is_whole = not matches(as_text(cells), r"\.\d*[1-9]").any()
    kind = guess_kind("" if is_whole else name, cells, parser.missing)
    return ColumnType(name, "number" if kind == "number" else "category")


def _declared(grid: Grid, kinds: Mapping[str, Override]) -> dict[int, Override]:
    for name, kind in kinds.items():
        if kind not in typing.get_args(Override):
            choices = listed(typing.get_args(Override))
            raise ValueError(f"Column {quoted(name)} can be one of {choices}, not {quoted(kind)}.")
    return {grid.require(str(name)): kind for name, kind in kinds.items()}


def _without_identifiers(grid: Grid, chunk: Chunk, columns: list[Column]) -> list[Column]:
    """Marks them, but for the only column there is, such as the x of 1, 2, 3..."""

    is_of_people = any(column.type.left_out == PERSONAL for column in columns)

    def reviewed(place: int, column: Column) -> Column:
        if column.type.declared or column.type.left_out:
            return column
        if is_of_people and column.kind in ("category", "text") and name_key(column.name) == "name":
            return replace(column, type=replace(column.type, left_out=PERSONAL))
        reason = why_left_out(
            column, chunk.places, is_first=place == 0, is_named=grid.header is not None
        )
        return replace(column, type=replace(column.type, left_out=reason)) if reason else column

    if len(columns) == 1 and columns[0].kind == "number":
        return columns
    return [reviewed(place, column) for place, column in enumerate(columns)]
