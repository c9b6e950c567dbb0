"""The rows of a table model's coefficient table: from a file or a frame, or from the fit itself."""

from dataclasses import replace
from typing import Any

import numpy as np

from widemargin.base.warning import warn
from widemargin.estimators.common.rules import is_number
from widemargin.estimators.linear.logistic import LogisticRegression
from widemargin.estimators.linear.regression import LinearRegression, Ridge
from widemargin.tables.cells.text import listed, name_key, quoted
from widemargin.tables.dataset import Dataset, read_chunks
from widemargin.tables.parsing.columns import ColumnType, Table
from widemargin.tables.readers.sources import Data
from widemargin.tasks.coefficients.regression import Choices, TableRegression, TooLargeError
from widemargin.tasks.coefficients.summary import FIGURES, Summary
from widemargin.tasks.coefficients.terms import RARE
from widemargin.tasks.common.reading import Announce, Read, as_table, joined_tables, read_options
from widemargin.tasks.table.parts import ModelParts
from widemargin.tasks.table.scores.answers import Answers

_MOST_KEPT = 100  # coefficients
_MOST_WORK, _WORK_A_SECOND = 5e8, 2e7  # rows times coefficients squared; and of the time limit


def check_level(level: Any) -> None:
    if not (is_number(level) and 0 < level < 1):
        raise ValueError(f"level must lie between 0 and 1, not {level!r}.")


def has_coefficients(parts: ModelParts) -> bool:
    is_linear = isinstance(parts.estimator, LinearRegression | Ridge | LogisticRegression)
    return is_linear and _has_terms(parts)


def _has_terms(parts: ModelParts) -> bool:
    transforms = parts.features.transforms if parts.features else ()
    return any(each.KIND not in ("text", "image") for each in transforms)


def summarize_table(
    parts: ModelParts,
    table: Data,
    target: str | None,
    choices: Choices,
    read: Read,
    announce: Announce,
) -> Summary:
    check_level(choices.level)
    if not has_coefficients(parts):
        has = "reads no table with numbers, categories or dates"
        has = f"is a {type(parts.estimator).__name__}" if _has_terms(parts) else has
        raise ValueError(
            f"A coefficient table needs a fit of a table with --model linear or --model logistic, "
            f"and this model {has}."
        )
    assert parts.schema is not None
    schema, types = parts.schema, {each.name: each for each in parts.schema.columns}
    spelt = {name_key(c.name): c.name for c in (*schema.columns, schema.target) if c}

    def own(name: str) -> str:
        return name if name in types else spelt.get(name_key(name), name)

    group = choices.group and own(str(choices.group))
    if schema.target and group == schema.target.name:
        raise ValueError(f"Column {quoted(schema.target.name)} is the target, not the --group.")
    reference = {own(str(name)): value for name, value in choices.reference.items()}
    regression = TableRegression(parts, replace(choices, group=group, reference=reference))
    blocks, weight = regression.blocks, regression.weight
    if weight:
        types.setdefault(weight, ColumnType(weight, "number"))
    if blocks and (blocks not in types or types[blocks].kind in ("category", "text")):
        # Names of people may be the groups. They are only compared, so none is withheld.
        known = types.get(blocks, ColumnType(blocks, "category"))
        types[blocks] = replace(known, kind="category", withholds=False)
    time = None if choices.errors else regression.time  # the errors may yet go by it
    chunks = read_chunks(
        table,
        replace(schema, columns=tuple(types.values())),
        columns=[*regression.inputs, *filter(None, [blocks, weight, time])] or [*types][:1],
        target=target,
        needs_target=True,
        options=read_options(read),
    )
    answers, tables, ys = Answers(parts.predictor.classes), [], []
    is_logistic = parts.predictor.task == "classification"
    for chunk in chunks:
        assert chunk.target is not None
        for note in chunk.notes:
            announce(note)
        tables.append(as_table(chunk, "A coefficient table"))
        ys.append(answers.places(chunk.target) if is_logistic else chunk.target.numbers())
    rows, y = joined_tables(tables), np.concatenate(ys)
    if answers.unseen:
        if (y < 0).all():
            answers.report()
        warn(
            f"Left out {(y < 0).sum():,} of {len(y):,} rows, whose labels the model never saw: "
            f"{listed(sorted(answers.unseen))}."
        )
        rows, y = rows.take(y >= 0), y[y >= 0]
    return regression.estimate(rows, y)


def kept_coefficients(
    parts: ModelParts, dataset: Dataset, y: Any, time_limit: float
) -> dict[str, Any] | None:
    """For a model's summary, since a model keeps no rows. None if the table would be too large.

    Rare values count in the fit, but a model file must not name them, so their rows are not kept.
    """
    assert isinstance(dataset.inputs, Table)
    columns = tuple(dataset.column(name, "") for name in dataset.inputs.names)
    work = min(_MOST_WORK, _WORK_A_SECOND * time_limit)
    most = min(_MOST_KEPT, int(np.sqrt(work / len(dataset))))
    try:
        regression = TableRegression(parts, Choices())
        table = replace(dataset.inputs, columns=columns)
        found = regression.estimate(table, y, most=most, is_kept=True)
    except TooLargeError:
        return None
    except ValueError as error:
        return {"fault": str(error)}
    shown = [k for k, name in enumerate(found.names) if not name.endswith(f" = {RARE}")]
    if len(shown) < len(found.names):
        changes: Any = {name: getattr(found, name)[shown] for name in FIGURES}
        changes |= {key: [getattr(found, key)[k] for k in shown] for key in ("names", "units")}
        note = "Rare values are in the fit, but are listed only by summarize."
        found = replace(found, **changes, notes=[*found.notes, note])
    return found._figures()
