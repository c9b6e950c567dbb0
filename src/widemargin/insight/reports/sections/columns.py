"""How each column was treated, with the terms of art explained."""

from widemargin.features.features import Features
from widemargin.features.scalers import Scalers
from widemargin.insight.reports.page import Block, Section, TextTable

TITLE = "How each column was treated"
MOST_LISTED = 100
_TERMS = {
    "standardised": "“Standardised” means shifted and rescaled, so that its unit does not matter.",
    "heavy tail": "“Heavy tail tamed” means that extreme values were drawn closer to the rest.",
    "Category": "A category becomes one yes-or-no feature for each of its values.",
    "pooled": "“Pooled” values were too rare to learn from singly, and count as one.",
    "marked": "A gap that is “marked” is also told to the model, as a gap can mean something.",
    "TF-IDF": "“TF-IDF” counts the words of a text, giving more weight to those that are rare.",
}


def columns_section(features: Features | None, scalers: Scalers | None = None) -> Section:
    if scalers:
        steps = ", and then ".join(type(step).__name__ for step in scalers.used)
        return Section(TITLE, [f"Every column went through the pipeline's {steps}."])
    if features is None:
        given = "The model took its numbers as they were given, with nothing scaled or filled in."
        return Section(TITLE, [given])
    rows = [(name, f"{kind.capitalize()}: {how}") for name, kind, how in features.treatments()]
    blocks: list[Block] = [TextTable(rows[:MOST_LISTED], ("Column", "Treatment"))]
    if len(rows) > MOST_LISTED:
        blocks.append(f"There are {len(rows) - MOST_LISTED:,} more, in the model's summary.")
    said = " ".join(how for _, how in rows)
    if meanings := [meaning for term, meaning in _TERMS.items() if term in said]:
        blocks.append(" ".join(meanings))
    return Section(TITLE, blocks)
