"""Figures as lines of aligned text, and columns as a CSV file."""

import contextlib
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import typer
from rich.cells import cell_len

from widemargin.base.terminal import printable
from widemargin.estimators.common.display import rounded
from widemargin.formats.atomic import replacing
from widemargin.formats.predictions import csv_text
from widemargin.tables.cells.text import counted
from widemargin.tasks.table import wording
from widemargin.tasks.table.scores.uncertainty import class_interval

_LONGEST_LABEL = 30
_MOST_CLASSES_SHOWN, _WIDEST_CONFUSION = 30, 12


def aligned(rows: Sequence[Sequence[object]], *, left: tuple[int, ...] = (0,)) -> list[str]:
    """Indented lines, with every column but those in `left` set to the right."""
    cells = [[printable(" ".join(str(cell).split())) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(place: int, cell: str) -> str:
        space = " " * (widths[place] - cell_len(cell))
        return cell + space if place in left else space + cell

    return ["  " + "  ".join(padded(*each) for each in enumerate(row)).rstrip() for row in cells]


def percent(share: float) -> str:
    return "-" if math.isnan(share) else f"{share:.1%}"


def number(value: float) -> str:
    return rounded(value, 5)


def score_lines(figures: Mapping[str, Any], summary: Mapping[str, Any]) -> list[str]:
    """What `Model.evaluate` gives, in words. `summary` is the model's."""
    lines, count = [], counted(figures["rows"], "row")
    for name, score in wording.scores_in(figures, summary).items():
        if name == "accuracy":
            is_plain = math.isclose(score * figures["rows"], figures["correct"])
            text = f"{100 * score:.5g}% ({figures['correct']:,} of {count}"
            text += ")" if is_plain else ", before weighting)"
        elif name == "r2":
            text = f"{number(score)} ({count})"
        else:
            text = number(score) if name in ("rmse", "mae") else wording.shown(name, score)
        interval = wording.interval_text(figures, name)
        lines.append(f"{wording.TITLES[name]}: {text}" + (interval and f"; {interval}"))
    return lines if "r2" in figures else lines + _class_lines(figures)


def _class_lines(figures: Mapping[str, Any]) -> list[str]:
    labels = [str(label)[:_LONGEST_LABEL] for label in figures["classes"]]
    if len(labels) > _MOST_CLASSES_SHOWN:
        return ["--json gives the confusion matrix, and each class's recall and precision."]
    headings = labels if len(labels) <= _WIDEST_CONFUSION else []
    rows = [
        ["Actual \\ predicted" if headings else "Class", *headings, "Recall", "", "Precision", ""]
    ]
    counts = np.array(figures["confusion"])
    for k, label in enumerate(labels):
        rows.append([label, *(f"{n:,}" for n in counts[k, : len(headings)])])
        for name, size in ("recall", counts[k].sum()), ("precision", counts[:, k].sum()):
            span = wording.span("accuracy", class_interval(figures, figures[name][k], size))
            rows[-1] += percent(figures[name][k]), span and f"({span})"
    return aligned(rows) + ([] if headings else ["--json gives the confusion matrix."])


def write_csv(blocks: Iterable[Mapping[str, Any]], output: Path | None) -> int:
    """Write blocks of columns to a file, whole or not at all, or else to standard output."""
    rows = 0
    with replacing(output) if output else contextlib.nullcontext() as stream:
        for columns in blocks:
            text = csv_text(columns, header=not rows)
            rows += len(next(iter(columns.values())))
            if stream is None:
                typer.echo(printable(text) if sys.stdout.isatty() else text.encode(), nl=False)
            else:
                stream.write(text.encode())
    return rows
