"""What all the training rows together show about a column, once its cells have been read."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from widemargin.tables.cells import names
from widemargin.tables.cells.text import LABEL_GAPS, WORD_GAPS, listed
from widemargin.tables.grids.grid import Places
from widemargin.tables.parsing import spellings
from widemargin.tables.parsing.codes import act_as_codes
from widemargin.tables.parsing.columns import Column
from widemargin.tables.parsing.gap_codes import beyond, find_codes, unseen_codes
from widemargin.tables.parsing.parser import Parser


def with_gap_codes(
    columns: list[Column], target: Column | None, places: Places, least_share: float
) -> tuple[list[Column], list[str]]:
    """The columns with gaps for their codes, and notes that say so. The target is among them.

    A code in less than `least_share` of the rows stays a number.
    """
    numbers = [c for c in columns if c.kind == "number" and not c.type.is_duration]
    found = {c.name: find_codes(c, is_target=c is target) for c in numbers}
    shared = {code for sure, _ in found.values() for code in sure}
    changed, met = {}, dict[float, list[str]]()
    for column in numbers:
        sure, doubtful = found[column.name]
        codes = {*sure, *(beyond(column, shared, sure) if shared else ())}
        # A wrong guess costs an input little, as gaps have a feature, but loses a target's rows.
        if column is not target:
            codes.update(doubtful)
        for code in sorted(set(doubtful) - codes):
            fault = (
                "recurs far below the other values, and may be an answer or a code for a gap. "
                f"Say which with --no-gap-codes or --missing={code:g}"
            )
            raise places.error(
                int(np.argmax(column.values == code)), column.name, f"{code:g}", fault
            )
        changed[column.name] = column
        if codes and (is_gap := np.isin(column.values, list(codes))).mean() >= least_share:
            for code in np.unique(column.values[is_gap]).tolist():
                met.setdefault(code, []).append(column.name)
            kind = replace(column.type, gap_codes=tuple(sorted(codes)))
            values = np.where(is_gap, np.nan, column.values)
            changed[column.name] = replace(column, type=kind, values=values)
    if target is not None:
        changed = {name: _ready_for_codes(c, name == target.name) for name, c in changed.items()}
    notes = [
        f"{code:.10g} is far outside the other values of {listed(where)}, so it is read as a gap; "
        "--no-gap-codes keeps it."
        for code, where in met.items()
    ]
    return [changed.get(column.name, column) for column in columns], notes


def _ready_for_codes(column: Column, is_target: bool) -> Column:
    """A code may first come in a later file, where the column's range is no longer known."""
    codes = {*column.type.gap_codes, *unseen_codes(column, is_target=is_target)}
    return replace(column, type=replace(column.type, gap_codes=tuple(sorted(codes))))


def as_input(column: Column, cells: pa.Array, target: Column | None, parser: Parser) -> Column:
    kind = column.type
    if kind.kind == "number" and target and not kind.declared and act_as_codes(column, target):
        kind = replace(kind, kind="category", qualifiers=None)
        column = parser.words(kind, cells, WORD_GAPS)
    if kind.kind != "category" or kind.left_out:
        return _with_spellings(column, ())
    compared = [target] if target else []
    if column.gaps.any() and (
        values := spellings.apart_from_gaps(parser.words(kind, cells, LABEL_GAPS), compared)
    ):
        column = parser.words(replace(kind, apart=tuple(values)), cells, WORD_GAPS)
    return _with_spellings(column, compared)


def as_target(column: Column, inputs: Sequence[Column]) -> Column:
    used = [c for c in inputs if c.kind in ("number", "category") and not c.type.left_out]
    return _with_spellings(column, used)


def _with_spellings(column: Column, compared: Sequence[Column]) -> Column:
    kind = column.type
    if kind.kind == "number":
        is_flag = bool(((column.values == 0) | (column.values == 1) | column.gaps).all())
        return replace(column, type=replace(kind, is_flag=is_flag))
    if kind.kind != "category" or kind.left_out:
        return column
    # A spreadsheet drops the first zero of a postcode, which is the same place without it.
    apart = [] if names.is_postcode(kind.name) else spellings.apart_by_digits(column.levels)
    is_flag = not (apart or kind.keep_case) and spellings.is_flag(column.levels)
    if not (is_flag or kind.keep_case):
        apart += spellings.apart_by_case(column, compared)
    kind = replace(kind, apart=tuple(sorted({*kind.apart, *apart})), is_flag=is_flag)
    return replace(column, type=kind)
