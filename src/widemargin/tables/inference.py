"""Decides which column of a training file is the target, and what each of the others is."""

import typing
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa

from widemargin.tables.cells import listed, quoted
from widemargin.tables.columns import Column, ColumnType, Kind
from widemargin.tables.dates import has_zones
from widemargin.tables.grid import Chunk, Grid
from widemargin.tables.kinds import guess_kind, why_left_out
from widemargin.tables.options import ReadOptions
from widemargin.tables.parsing import Parser
from widemargin.tables.schema import columns_in_use

Override = Literal["number", "category", "date", "text", "ignore"]

_IGNORED = "ignored, as asked"


@dataclass(frozen=True)
class Found:
    columns: list[Column]
    target: Column | None
    target_cells: pa.Array | None
    position: int | None  # of the target, among the columns in use
    notes: list[str]


def infer_columns(
    grid: Grid,
    chunk: Chunk,
    parser: Parser,
    options: ReadOptions,
    target: str | None,
    needs_target: bool,
    kinds: Mapping[str, Override],
    default_kind: Override | None,
) -> Found:
    declared = _declared(grid, kinds)
    answer = None if target is None else grid.require(str(target))
    used = sorted({*columns_in_use(grid, chunk), *declared, *([] if answer is None else [answer])})
    notes = []
    if grid.header and used and used[0] > 0 and not grid.is_named(0):
        notes.append("The first column has no name, so it is left out.")
    for column in used:
        grid.require(grid.names[column])  # refuses a name that is used twice

    def guess(column: int) -> Kind:
        return guess_kind(grid.names[column], chunk.arrays[column], parser.missing)

    if answer is None and needs_target and used:
        choices = [column for column in reversed(used) if declared.get(column) != "ignore"]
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
        name, override = grid.names[column], declared.get(column, default_kind)
        if override == "ignore":
            wanted.append((ColumnType(name, "category", _IGNORED), pa.nulls(len(chunk.places))))
        else:
            column_type = ColumnType(name, override or guess(column), declared=bool(override))
            wanted.append((replace(column_type, keep_case=options.keep_case), chunk.arrays[column]))
    if answer is not None:
        cells = chunk.arrays[answer]
        is_quantity = declared.get(answer) in (None, "number") and not parser.has_words(cells)
        is_quantity = is_quantity and guess_kind("", cells, parser.missing) == "number"
        kind: Kind = "number" if is_quantity else "category"
        wanted.append((ColumnType(grid.names[answer], kind, keep_case=options.keep_case), cells))
    columns = parser.parse(wanted, chunk.places)
    _warn_of_gap_codes(grid.source, columns)
    if zoned := [each.name for each, cells in wanted if each.kind == "date" and has_zones(cells)]:
        notes.append(f"Times in {listed(zoned)} have a zone, so they are taken and given in UTC.")
    if answer is None:
        return Found(_without_identifiers(grid, chunk, columns), None, None, None, notes)
    kept = _without_identifiers(grid, chunk, columns[:-1])
    return Found(kept, columns[-1], chunk.arrays[answer], used.index(answer), notes)


def _declared(grid: Grid, kinds: Mapping[str, Override]) -> dict[int, Override]:
    for name, kind in kinds.items():
        if kind not in typing.get_args(Override):
            choices = listed(typing.get_args(Override))
            raise ValueError(f"Column {quoted(name)} can be one of {choices}, not {quoted(kind)}.")
    return {grid.require(str(name)): kind for name, kind in kinds.items()}


def _without_identifiers(grid: Grid, chunk: Chunk, columns: list[Column]) -> list[Column]:
    """Marks them, but for the only column there is, such as the x of 1, 2, 3..."""

    def judged(place: int, column: Column) -> Column:
        if column.type.declared or column.type.left_out:
            return column
        reason = why_left_out(
            column, chunk.places, is_first=place == 0, is_named=grid.header is not None
        )
        return replace(column, type=replace(column.type, left_out=reason)) if reason else column

    if len(columns) == 1 and columns[0].kind == "number":
        return columns
    return [judged(place, column) for place, column in enumerate(columns)]


def _warn_of_gap_codes(source: str, columns: list[Column]) -> None:
    """Instruments and surveys write a round number, such as -999, where they have no value."""
    suspects: dict[int, list[str]] = {}
    for column in columns:
        values = column.values
        if column.kind != "number" or column.gaps.all() or (low := np.nanmin(values)) > -99:
            continue
        others = values[values > low]
        is_round = set(f"{-low:.0f}"[1:]) in ({"0"}, {"9"}) and low == np.floor(low)
        if is_round and (values == low).sum() > 1 and len(others) and others.min() > low / 4:
            suspects.setdefault(int(low), []).append(column.name)
    for code, names in suspects.items():
        warnings.warn(
            f"{source}: {code} recurs far below the other values of {listed(names)}. "
            f"If it marks a gap, pass --missing={code}.",
            stacklevel=4,
        )
