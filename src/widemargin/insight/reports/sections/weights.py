"""What a model's own weights say of each column: its effect, or whether and how much it counts."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from widemargin.insight.plots import canvas
from widemargin.insight.plots.drivers import draw_bars
from widemargin.insight.reports.page import Block, Picture, TextTable, joined, named
from widemargin.tasks.coefficients.sources import has_coefficients
from widemargin.tasks.coefficients.summary import Summary
from widemargin.tasks.table import wording
from widemargin.tasks.table.parts import ModelParts

_BARS, _MOST_KEPT, _MOST_UNUSED = 15, 200, 12  # columns that are drawn or named


def coefficients(parts: ModelParts) -> Iterator[Block]:
    """Of a linear or logistic table model."""
    if not has_coefficients(parts):
        return
    if (figures := parts.summary.get("coefficients")) is None:
        yield "The command “widemargin summarize” estimates these effects from the model's table."
    elif "fault" in figures:
        yield f"They could not be estimated. {figures['fault']}"
    else:
        found = Summary._of_figures(figures)
        heads, *rows = found._cells()
        yield TextTable(rows, ["Term", *heads[1:]], tuple(range(1, len(heads))), found.title)
        yield (
            f"The interval from low to high holds the true effect in {found.level:.0%} of such "
            "studies. A small p says that chance alone would seldom give so large an effect. "
            "Neither shows that the column causes the outcome."
        )
        yield " ".join(found.notes)


def selected(summary: Mapping[str, Any]) -> Iterator[Block]:
    """The columns that a sparse model kept."""
    if not summary.get("selected"):
        return
    yield from wording.selection(summary, _MOST_KEPT, named)
    yield (
        "The others have a weight of zero. Of several columns that say the same it may keep only "
        "one, so a column that it dropped may still matter, and other rows may give another list. "
        "The scores allow for that: each fit behind them made its own choice, without the rows "
        "on which it was scored."
    )


def of_learnt_kernel(summary: Mapping[str, Any]) -> Iterator[Block]:
    if not (weights := summary.get("kernel_weights")):
        return
    shares = {column: sum(terms.values()) for column, terms in weights.items()}
    used = sorted((c for c in shares if shares[c]), key=lambda c: -shares[c])[:_BARS]
    yield (
        "The model learnt how much a difference in each column makes two rows unlike. A column "
        "with a large weight is one that the model leans on."
    )
    percentages = 100 * np.array([shares[column] for column in used])
    yield Picture.of(
        "The learnt weights",
        "Each column's share of how much the model changes from one row to another.",
        lambda ax: canvas.label(draw_bars(ax, used, percentages), "Share, %"),
        height=max(2.2, 1 + 0.25 * len(used)),
    )
    if unused := [named(column) for column, share in shares.items() if not share]:
        more = [f"{len(unused) - _MOST_UNUSED:,} more"] * (len(unused) > _MOST_UNUSED)
        yield f"It found no use for {joined(unused[:_MOST_UNUSED] + more)}."
