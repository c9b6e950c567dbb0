"""How good a classifier is, and where it errs."""

from collections.abc import Iterator

import numpy as np

from widemargin.insight.plots import scores
from widemargin.insight.reports.page import Block, Card, Picture, TextTable, named, percent
from widemargin.insight.reports.sections.record import Record, weak_spots, worst_misses
from widemargin.native.memory import Array
from widemargin.tables.cells.text import counted
from widemargin.tasks.table.scores.uncertainty import class_interval, interval_of
from widemargin.tasks.table.wording import TITLES, metric_name, span, with_interval

_MOST_LISTED, _MOST_DRAWN = 12, 40  # classes


def headline(record: Record) -> tuple[str, list[Card]]:
    figures = record.figures
    accuracy, trivial = figures["accuracy"], figures["baseline"]
    commonest = named(figures["classes"][int(np.sum(figures["confusion"], axis=1).argmax())])
    low, high = interval = interval_of(figures, "accuracy") or (0, 1)
    verdict = f"On {record.rows}, the model was right {percent(accuracy)} of the time"
    if interval != (0, 1):
        verdict += f", so its true rate is likely from {percent(low)} to {percent(high)}"
    verdict += f". Always answering {commonest} would be right {percent(trivial)} of the time"
    if low > trivial:
        fewer = f"{(accuracy - trivial) / (1 - trivial):.0%}"
        verdict += (
            "." if fewer in ("0%", "100%") else f", so the model made {fewer} fewer mistakes."
        )
    elif accuracy > trivial or accuracy == 1:
        verdict += ", and these rows do not show clearly that the model is better."
    else:
        verdict += ", so by this measure the model is no better."
    cards = [
        record.card("accuracy", "Accuracy", "rows that it got right"),
        Card(percent(trivial), "Baseline", "always the commonest class"),
        record.card("balanced_accuracy", "Balanced accuracy", "each class counts alike"),
    ]
    if (name := metric_name(record.summary)) in record.scores.keys() - {"accuracy", "log_loss"}:
        score = with_interval(figures, name, record.scores[name])
        verdict += f" It was chosen by another measure. {TITLES[name]}: {score}."
    return verdict, cards


def merits(record: Record) -> Iterator[Block]:
    figures, held_out = record.figures, record.held_out
    names, sizes = list(map(str, figures["classes"])), np.sum(figures["confusion"], axis=1)
    order = np.arange(len(names))
    caption = "Class by class"
    if len(names) > _MOST_LISTED:
        order = np.argsort(figures["recall"], kind="stable")[:_MOST_LISTED]
        caption = f"The {_MOST_LISTED} hardest of the {len(names):,} classes"
    called = np.sum(figures["confusion"], axis=0)

    def share(name: str, k: int, rows: int) -> str:
        interval = span("accuracy", class_interval(figures, figures[name][k], rows))
        return percent(figures[name][k]) + (interval and f" ({interval})")

    rows = [
        (names[k], f"{sizes[k]:,}", share("recall", k, sizes[k]), share("precision", k, called[k]))
        for k in order.tolist()
    ]
    heads = "Class", "Rows", "Found (recall)", "Right when named (precision)"
    yield from record.table()
    yield TextTable(rows, heads, (1, 2, 3), f"{caption}, with 95% intervals")
    if held_out is None or not len(held_out.chances) or len(names) != 2 or not sizes.all():
        return
    hits, chances, name = _of_the_rarer(record)
    curves = [(name, hits, chances)]
    yield Picture.of(
        "Finds against false alarms (ROC)",
        f"A lower bar for answering {named(name)} finds more such rows, and raises more false "
        "alarms. The nearer the curve is to the top left, the better.",
        lambda ax: scores.draw_roc(ax, curves),
    )
    yield Picture.of(
        "How far to trust an alarm",
        f"How often an answer of {named(name)} is right, as the bar is lowered to find more of "
        "them. The nearer the curve is to the top right, the better.",
        lambda ax: scores.draw_precision_recall(ax, curves),
    )


def _of_the_rarer(record: Record) -> tuple[Array, Array, str]:
    assert record.held_out is not None
    truth, chances = record.held_out.truth, record.held_out.chances
    rarer = int(truth.mean() <= 0.5)
    return truth == rarer, chances if rarer else 1 - chances, str(record.figures["classes"][rarer])


def faults(record: Record) -> Iterator[Block]:
    figures, held_out = record.figures, record.held_out
    names, counts = figures["classes"], np.array(figures["confusion"])
    wrong = counts - np.diag(counts.diagonal())
    missed = figures["rows"] - figures["correct"]
    if unseen := missed - wrong.sum():
        yield f"The answer in {counted(int(unseen), 'row')} is a label that the model never saw."
    if wrong.any():
        actual, said = np.unravel_index(wrong.argmax(), wrong.shape)
        yield (
            f"It got {missed:,} of the {counted(figures['rows'], 'row')} wrong. Its commonest "
            f"mistake, in {counted(int(wrong.max()), 'row')}, was to answer {named(names[said])} "
            f"when the truth was {named(names[actual])}."
        )
    elif not missed:
        yield f"It got all {counted(figures['rows'], 'row')} right. New rows may still trip it."
    if len(names) <= _MOST_DRAWN:
        yield Picture.of(
            "What it takes for what",
            "Right answers lie on the diagonal from the top left. All other cells are mistakes.",
            lambda ax: scores.draw_confusion(ax, counts, names),
            height=3.4 if len(names) <= 4 else 4.2,
        )
    if held_out is None:
        return
    if record.are_chances and len(held_out.chances):
        each = held_out.truth == held_out.predicted, held_out.chances, None
        shown = _of_the_rarer(record) if len(names) == 2 else each
        yield Picture.of(
            "Whether its probabilities are honest",
            "What it calls 70% likely should happen 70% of the time, as on the dashed line. The "
            "bars show the room for chance.",
            lambda ax: scores.draw_calibration(ax, *shown),
        )
    yield from weak_spots(held_out, "Wrong", percent, 1 - figures["accuracy"])
    title = "Its surest mistakes" if len(held_out.chances) else "Some of its mistakes"
    yield from worst_misses(held_out, title)
