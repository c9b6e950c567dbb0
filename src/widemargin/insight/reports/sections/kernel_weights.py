"""What a learnt kernel has found of each column."""

from collections.abc import Iterator, Mapping

import numpy as np

from widemargin.insight.plots import canvas
from widemargin.insight.plots.drivers import draw_bars
from widemargin.insight.reports.page import Block, Picture, Section, joined, named

_BARS, _MOST_NAMED = 15, 12


def kernel_weights_section(weights: Mapping[str, Mapping[str, float]] | None) -> Section:
    """It is empty unless the kernel was learnt."""
    return Section("What counts as alike", list(_blocks(weights)) if weights else [])


def _blocks(weights: Mapping[str, Mapping[str, float]]) -> Iterator[Block]:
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
        more = [f"{len(unused) - _MOST_NAMED:,} more"] * (len(unused) > _MOST_NAMED)
        yield f"It found no use for {joined(unused[:_MOST_NAMED] + more)}."
