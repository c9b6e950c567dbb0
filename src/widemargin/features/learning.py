"""Learns a transform for each column from the training rows, and says what it decided."""

import math
from dataclasses import dataclass, replace

import numpy as np

from widemargin.features.categories import learn_category
from widemargin.features.dates import Trends, learn_date
from widemargin.features.images import learn_image
from widemargin.features.numbers import NumberTransform
from widemargin.features.scaling import Scaling, learn_number, learn_shared
from widemargin.features.texts import learn_text
from widemargin.features.transform import Transform
from widemargin.tables.cells.text import counted, listed, quoted
from widemargin.tables.parsing.columns import Column, Kind, Table


@dataclass(frozen=True)
class Decision:
    """What was done with a column, in words for the user."""

    column: str
    kind: Kind | None  # None if it was left out
    detail: str


def learn_columns(
    table: Table, scaling: Scaling, trends: Trends = (), has_target: bool = False
) -> tuple[list[Transform], list[Decision]]:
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
        elif column.kind == "date":
            trend = dict(trends).get(column.name, "linear")
            transform, detail = learn_date(column, trend, has_target=has_target)
        elif column.kind == "image":
            transform, detail = learn_image(column, scaling, has_target=has_target)
        else:
            transform, detail = _LEARNERS[column.kind](column)
        if isinstance(transform, NumberTransform):
            transform = _with_qualifiers(transform, column)
            transform = replace(transform, usual=_usual(column)) if has_target else transform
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


def _usual(column: Column) -> tuple[float, ...]:
    """Round figures beyond the range, whose ends are single rows' cells.

    New rows often pass the end of a long tail, so each margin is as long as its tail.
    """
    ends = np.quantile(column.values[~column.gaps], [0, 0.05, 0.95, 1]).tolist()
    low, high = ends[0], ends[-1]
    if not 1e-300 < (least := (high - low) / 10) < 1e300:
        return ()
    low, high = low - max(least, ends[1] - low), high + max(least, high - ends[2])
    step = 10.0 ** math.floor(math.log10(least))
    return math.floor(low / step) * step, math.ceil(high / step) * step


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


_LEARNERS = {"category": learn_category, "text": learn_text}
