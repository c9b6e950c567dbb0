"""The coefficient table of a linear or logistic table model."""

from widemargin.insight.reports.page import Section, TextTable
from widemargin.tasks.coefficients.sources import has_coefficients
from widemargin.tasks.coefficients.summary import Summary
from widemargin.tasks.table.parts import ModelParts

_TITLE = "Each column's effect"


def coefficients_section(parts: ModelParts) -> Section:
    if not has_coefficients(parts):
        return Section(_TITLE, [])
    if (figures := parts.summary.get("coefficients")) is None:
        how = "The command “widemargin summarize” estimates these effects from the model's table."
        return Section(_TITLE, [how])
    if "fault" in figures:
        return Section(_TITLE, [f"They could not be estimated. {figures['fault']}"])
    found = Summary._of_figures(figures)
    heads, *rows = found._cells()
    reading = (
        f"The interval from low to high holds the true effect in {found.level:.0%} of such "
        "studies. A small p says that chance alone would seldom give so large an effect. Neither "
        "shows that the column causes the outcome."
    )
    table = TextTable(rows, ["Term", *heads[1:]], tuple(range(1, len(heads))), found.title)
    return Section(_TITLE, [table, reading, " ".join(found.notes)])
