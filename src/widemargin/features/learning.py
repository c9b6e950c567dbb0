"""Learns a transform for each column from the training rows, and says what it decided."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from widemargin.features.scaling import Scaling, learn_number, learn_shared
from widemargin.features.transforms import (
    PERIODS,
    CategoryTransform,
    Cycle,
    DateTransform,
    NumberTransform,
    TextTransform,
    Transform,
)
from widemargin.tables.cells.dates import DAY, to_seconds
from widemargin.tables.cells.personal import WITHHELD
from widemargin.tables.cells.text import counted, identity, listed, quoted
from widemargin.tables.parsing.columns import Column, Kind, Table

COMMON_LEVEL = 5  # rows that earn a level its own feature, in a large table

_MOST_LEVELS = 1000
_MOST_TERMS = 200_000
_FEW_ROWS = 20  # too few for anything to count as rare

Learnt = tuple[Transform | None, str]  # with a phrase that describes it, or says why there is none


@dataclass(frozen=True)
class Decision:
    """What was done with a column, in words for the user."""

    column: str
    kind: Kind | None  # None if it was left out
    detail: str


def learn_columns(table: Table, scaling: Scaling) -> tuple[list[Transform], list[Decision]]:
    reasons = {
        column.name: column.type.left_out or _why_useless(column) for column in table.columns
    }
    numbers = [c for c in table.columns if c.kind == "number" and not reasons[c.name]]
    shared = learn_shared(numbers) if scaling == "auto" else {}
    transforms, decisions = [], []
    for column in table.columns:
        transform: Transform | None
        if reasons[column.name]:
            transform, detail = None, reasons[column.name]
        elif column.name in shared:
            transform, detail = shared[column.name], "scaled together with columns in its unit"
        elif column.kind == "number":
            transform, detail = learn_number(column, scaling)
        else:
            transform, detail = _LEARNERS[column.kind](column)
        if isinstance(transform, NumberTransform):
            transform = _with_qualifiers(transform, column)
        if transform is None:
            decisions.append(Decision(column.name, None, detail))
        else:
            transforms.append(transform)
            decisions.append(Decision(column.name, column.kind, detail + _remarks(column)))
    return transforms, decisions


def _qualifiers(column: Column) -> tuple[str, ...]:
    return () if column.qualifiers is None else tuple(sorted(set(column.qualifiers) - {""}))


def _with_qualifiers(transform: NumberTransform, column: Column) -> NumberTransform:
    return replace(
        transform,
        marks_gaps=bool(column.blanks.any()),
        qualifiers=_qualifiers(column),
        gap_codes=column.type.gap_codes,
    )


def _why_useless(column: Column) -> str:
    values = column.values[~column.gaps]
    if not len(values):
        return "empty"
    if _qualifiers(column):
        return ""
    return "constant" if len(values) == len(column.values) and (values == values[0]).all() else ""


def _remarks(column: Column) -> str:
    remarks = []
    if column.type.unit:
        remarks.append(f"in {quoted(column.type.unit)}")
    if qualifiers := _qualifiers(column):
        remarks.append(f"{listed(qualifiers)} marked")
    if column.type.apart:
        remarks.append(f"{listed(column.type.apart)} kept apart")
    if column.kind == "number" and column.type.flipped:
        remarks.append("decimal commas")
    if column.kind == "date" and column.type.flipped is not None:
        remarks.append("day first" if column.type.flipped else "month first")
    if gaps := int(column.blanks.sum()):
        action = {"number": " filled with the median and marked", "text": ""}
        remarks.append(counted(gaps, "gap") + action.get(column.kind, " marked"))
    return "".join(f"; {remark}" for remark in remarks)


def _learn_category(column: Column) -> Learnt:
    counts = np.bincount(column.values[~column.gaps], minlength=len(column.levels)).tolist()
    spellings, key_of, kind = defaultdict(list), column.type.identity, column.type
    for count, level in zip(counts, column.levels, strict=True):
        if count:
            spellings[key_of(level)].append((-count, level))
    # The commonest first, each under its commonest spelling, whatever the order of the rows.
    ranked = sorted((sum(n for n, _ in group), min(group)[1]) for group in spellings.values())
    rows, has_gaps = len(column.values), bool(column.gaps.any())
    fewest = 1 if rows < _FEW_ROWS else 2 if rows < 1000 else COMMON_LEVEL
    # Withheld cells count as rare, and so does the unseen value that an export takes each for.
    ranked.sort(key=lambda entry: entry[1] == WITHHELD)
    common = min(sum(-n >= fewest and level != WITHHELD for n, level in ranked), _MOST_LEVELS)
    if len(ranked) == 1 and not has_gaps:
        return None, "constant"
    if not (common or has_gaps):
        return None, f"no value comes {fewest} times"
    levels = tuple(level for _, level in ranked)
    transform = CategoryTransform(
        column.name,
        levels[:common],
        levels[common:],
        kind.keep_case,
        has_gaps,
        kind.apart,
        kind.is_flag,
    )
    pooled = f", of which {len(transform.rare):,} rare and pooled" if transform.rare else ""
    numeric = sum(isinstance(identity(level), float) for level in levels)
    mixed = "; it mixes numbers with words" if 0 < numeric < len(levels) else ""
    return transform, counted(len(levels), "value") + pooled + mixed


def _learn_date(column: Column) -> Learnt:
    seconds = to_seconds(column.values[~column.gaps])
    times, days = np.unique(seconds), np.unique(seconds // DAY)
    span, step = times[-1] - times[0], np.median(np.diff(times)) if len(times) > 1 else np.inf
    is_time_of_day = times[0] >= 0 and times[-1] <= DAY
    # A cycle helps only if the rows go round it more than once, and fall at several points on it.
    is_varied: dict[Cycle, bool] = {
        "year": step < PERIODS["year"] / 2 or len(np.unique(days % 365.2425 // 31)) > 2,
        "week": len(np.unique(days % 7)) > 1 and step < 4 * PERIODS["week"],
        "day": len(np.unique(times % DAY // 3600)) > 2,
    }
    cycles = tuple(c for c, period in PERIODS.items() if is_varied[c] and span >= 1.5 * period)
    if is_time_of_day:
        return DateTransform(
            column.name, 0.0, None, ("day",), bool(column.gaps.any())
        ), "time of day"
    centre, scale = float(seconds.mean()), float(seconds.std()) or float(DAY)
    transform = DateTransform(column.name, centre, scale, cycles, bool(column.gaps.any()))
    return transform, ", ".join(["trend", *(f"time of {cycle}" for cycle in cycles)])


def _learn_text(column: Column) -> Learnt:
    assert column.texts is not None
    terms, counts = column.texts.counts
    rows = len(column.values)
    frequency = np.bincount(counts[column.values].indices, minlength=len(terms))
    kept = np.flatnonzero(frequency >= (1 if rows < _FEW_ROWS else 2))
    kept = np.sort(kept[np.argsort(-frequency[kept], kind="stable")[:_MOST_TERMS]])
    if not len(kept):
        return None, "no word comes twice"
    idf = 1 + np.log((1 + rows) / (1 + frequency[kept]))
    transform = TextTransform(column.name, "\n".join(terms.take(kept).to_pylist()), idf)
    return transform, f"TF-IDF of {len(kept):,} words and pairs of words"


_LEARNERS = {"category": _learn_category, "date": _learn_date, "text": _learn_text}
