"""The columns that a sparse model kept."""

from collections.abc import Iterator, Mapping
from typing import Any

from widemargin.insight.reports.page import Block, Section, named
from widemargin.tasks.table import wording

_MOST_NAMED = 200


def selected_section(summary: Mapping[str, Any]) -> Section:
    """It is empty unless the model is sparse."""
    return Section("What it kept", list(_blocks(summary)) if summary.get("selected") else [])


def _blocks(summary: Mapping[str, Any]) -> Iterator[Block]:
    yield from wording.selection(summary, _MOST_NAMED, named)
    yield (
        "The others have a weight of zero. Of several columns that say the same it may keep only "
        "one, so a column that it dropped may still matter, and other rows may give another list. "
        "The scores allow for that: each fit behind them made its own choice, without the rows "
        "on which it was scored."
    )
