"""The report of a search for outliers, among rows or in a series."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from matplotlib.axes import Axes

from widemargin.estimators.common.display import fitted_facts, rounded
from widemargin.features.unseen import Unseen
from widemargin.insight.explanations.explaining import overview
from widemargin.insight.plots import canvas
from widemargin.insight.plots.drivers import importance
from widemargin.insight.plots.series import draw_flagged, flagged_series
from widemargin.insight.reports.page import (
    Block,
    Card,
    Page,
    Picture,
    Section,
    TextTable,
    joined,
    moments,
    named,
    percent,
)
from widemargin.insight.reports.sections import columns, drivers
from widemargin.insight.reports.sections.proof import proof_card, proof_cautions, proof_section
from widemargin.tables.cells.text import counted
from widemargin.tables.parsing.columns import Table
from widemargin.tasks.common.times import local_times
from widemargin.tasks.detection.detectors import Detector, Outliers, RowDetector
from widemargin.tasks.detection.reasons import in_words
from widemargin.tasks.detection.series_detector import SeriesDetector

_MOST_LISTED, _MOST_READINGS, _CLOSE_UPS = 12, 3, 4
_CONTEXT = 150  # rows on each side of a stretch
_LIMITS = (
    "Nobody told the model which rows are faults, so there is no accuracy to report. It ranks the "
    "rows, and the share that gets flagged was chosen in advance: even flawless data has a "
    "strangest few. A flag is a reason to look, and no more. It can also miss things, since a "
    "fault that is common in the data looks usual to it."
)


def outliers_page(detector: Detector, found: Outliers | None) -> Page:
    if isinstance(detector, SeriesDetector):
        machines = [each.machine for each in detector.models]
        title = f"Unusual stretches in {_readings(detector)}"
        findings = [] if found is None else list(_stretches(detector, found))
        method, treatment = list(_series_method(detector)), _series_columns(detector)
    else:
        assert isinstance(detector, RowDetector)
        machines, title = [detector.machine], "Unusual rows"
        findings = [] if found is None else list(_rows(detector, found))
        method, treatment = list(_row_method(detector)), columns.columns_section(detector.features)
    sections = [
        Section("What stands out, and why", findings),
        Section("What was fitted", method),
        Section("How far to trust it", [_LIMITS, *([] if found is None else [_scores(found)])]),
        treatment,
        proof_section(machines),
    ]
    verdict, cards = _headline(detector, found)
    return Page(title, verdict, cards + proof_card(machines), sections, proof_cautions(machines))


def _readings(detector: SeriesDetector) -> str:
    names = detector.columns
    return joined(list(map(named, names))) if len(names) <= 3 else f"{len(names):,} readings"


def _headline(detector: Detector, found: Outliers | None) -> tuple[str, list[Card]]:
    bar = Card(rounded(detector.threshold), "Threshold", "a higher score is flagged")
    if found is None:
        return "This saved model scores new rows by how unlike its training rows they are.", [bar]
    count, rows = int(found.flags.sum()), len(found.flags)
    verdict = f"Of {counted(rows, 'row')}, {count:,} stood out as unusual."
    cards = [Card(f"{count:,}", "Rows flagged", f"{percent(count / rows)} of all"), bar]
    if found.intervals:
        first = found._strangest_stretches()[0]
        start, end = moments(np.array(found.intervals[first]))
        stretches = f"{len(found.intervals):,} stretch" + "es" * (len(found.intervals) > 1)
        when = f"is at {start}" if start == end else f"runs from {start} to {end}"
        if found.interval_series and found._series:
            owner = found._series.keys.codes[found._stretches[first].peak]
            when += f", in {named(found._series.titles()[owner])}"
        verdict += f" They fall in {stretches}, and the strangest {when}."
        cards.insert(1, Card(f"{len(found.intervals):,}", "Stretches", "flags close together"))
    elif count and found._suspects:
        verdict += f" The strangest is at {found._suspects[0].row.places.at(0)}."
    return verdict, cards


def _stretches(detector: SeriesDetector, found: Outliers) -> Iterator[Block]:
    series = found._series
    assert series is not None
    order, codes, titles = found._strangest_stretches(), series.keys.codes, series.titles()
    yield from _overviews(detector, found)
    times, flags = local_times(series.clock)[series.rows], found.flags[series.rows]
    listed, pictures, is_split = [], [], bool(detector.series_columns)
    for rank, k in enumerate(order[:_MOST_LISTED], 1):
        (start, end), (first, last, peak) = (
            moments(np.array(found.intervals[k])),
            found._stretches[k],
        )
        reasons, own = found.reasons[peak], series.span(codes[peak])
        figures = f"{last - first:,}", f"{found.scores[peak]:.2f}"
        listed.append((*[titles[codes[peak]]] * is_split, start, end, *figures, in_words(reasons)))
        if rank <= _CLOSE_UPS:
            near = slice(max(first - _CONTEXT, own.start), min(last + _CONTEXT, own.stop))
            name = _strangest_reading(detector, found, peak)
            shown = times[near], series.values[near, detector.columns.index(name)], flags[near]
            title = f"Close-up {rank}: {start}" + f", {named(titles[codes[peak]])}" * is_split
            caption = "Compare the orange rows with those around them."
            zoom = functools.partial(_close_up, shown, name)
            pictures.append(Picture.of(title, caption, zoom, height=2.6))
    if listed:
        caption = (
            f"The {len(listed)} strangest stretches"
            if len(order) > len(listed)
            else "The stretches, from the strangest"
        )
        heads = *["Series"] * is_split, "From", "To", "Rows", "Score", "What sets it apart"
        yield TextTable(listed, heads, (2 + is_split, 3 + is_split), caption)
    yield from pictures


def _overviews(detector: SeriesDetector, found: Outliers) -> Iterator[Block]:
    """The readings and series of the strangest stretches, and then others of the first series."""
    series = found._series
    assert series is not None
    peaks = [found._stretches[k].peak for k in found._strangest_stretches()]
    pairs = [(int(series.keys.codes[k]), _strangest_reading(detector, found, k)) for k in peaks]
    pairs += [(pairs[0][0] if pairs else int(series.owners[0]), k) for k in detector.columns]
    shown, titles = list(dict.fromkeys(pairs))[:_MOST_READINGS], series.titles()
    for owner, name in shown:
        caption = "Flagged rows are orange, and the strangest stretches are numbered."
        title = f"All of {named(name)}" + f" in {named(titles[owner])}" * bool(series.keys.names)
        draw = functools.partial(flagged_series, found, column=name, owner=owner)
        yield Picture.of(title, caption, draw, height=3, is_wide=True)
    if (count := len(titles) * len(detector.columns)) > len(shown):
        yield f"Of {count:,} sets of readings, those with the strangest stretches are drawn."


def _strangest_reading(detector: SeriesDetector, found: Outliers, row: int) -> str:
    return next((k for k in found.reasons[row] if k in detector.columns), detector.columns[0])


def _close_up(shown: tuple[Any, Any, Any], name: str, ax: Axes) -> None:
    draw_flagged(ax, *shown)
    canvas.label(ax, y=canvas.short(name, 24))


def _rows(detector: RowDetector, found: Outliers) -> Iterator[Block]:
    suspects = [each for each in found._suspects if found.model.flags(each.score)]
    if not suspects:
        yield "No row scored above the threshold."
        return
    parts: list[Any] = [detector.features.transform(s.row.inputs, Unseen()) for s in suspects]
    parts = [part[:, : detector.features.width] for part in parts]
    X = sp.vstack(parts, format="csr") if detector.features.is_sparse else np.vstack(parts)
    why = overview(detector, X)
    if (
        tables := [each.row.inputs for each in suspects if isinstance(each.row.inputs, Table)]
    ) and detector.features.transforms:
        # Features cannot tell which new category a row has.
        cells = [
            [table[name].cells().tolist()[0] for name in why.feature_names] for table in tables
        ]
        why = replace(why, _cells=np.array(cells, object))
    listed = [
        (row.places.at(0).capitalize(), f"{score:.3f}", in_words(found.reasons[place]))
        for score, row, place in suspects
    ]
    yield TextTable(
        listed, ("In the data", "Score", "What sets it apart"), (1,), "The strangest rows"
    )
    if len(why.feature_names) > 1:
        caption = "How far each column moves the scores of the rows above, on average."
        yield Picture.of("Which columns make them odd", caption, functools.partial(importance, why))
        colours = "Blue steps make it stranger; orange ones make it more usual."
        yield drivers.one_row(why, 0, "The strangest row, step by step", colours)


def _row_method(detector: RowDetector) -> Iterator[Block]:
    yield (
        "A one-class support vector machine learnt where the rows crowd together. A row's score "
        "says how far it is from any crowd: about 0 or less is usual, and 1 is like no other row. "
        "It is higher still if the row has what the training rows never had, such as a blank."
    )
    yield TextTable(fitted_facts(detector.machine))


def _series_method(detector: SeriesDetector) -> Iterator[Block]:
    where = "ends with it" if detector.scales else "is centred on it"
    lengths = joined([str(each.windows.length) for each in detector.models])
    yield (
        f"The series was cut into overlapping windows of {lengths} rows. For each length, a "
        "one-class support vector machine learnt the usual levels and shapes. So both a single "
        "spike and a long, odd stretch can stand out."
    )
    yield (
        f"A row's score is the rarity of the strangest window that {where}: 1 is one window in "
        "ten, and each further point is about ten times rarer."
    )


def _series_columns(detector: SeriesDetector) -> Section:
    roles = dict.fromkeys(detector.columns, "Scored by its level and its shape in each window")
    roles |= dict.fromkeys(detector.time_columns, "The time, which puts the rows in order")
    roles |= dict.fromkeys(detector.series_columns, "Tells the series apart, each on its own scale")
    if detector.others:
        roles |= dict.fromkeys(detector.others.features.columns, "Flagged if its value is new")
    unused = "Left out: a series uses only numbers that vary"
    rows = [(each.name, roles.get(each.name, unused)) for each in detector.schema.columns]
    return Section(columns.TITLE, [TextTable(rows[: columns.MOST_LISTED], ("Column", "Treatment"))])


def _scores(found: Outliers) -> Picture:
    def draw(ax: Axes) -> None:
        scores = found.scores[np.isfinite(found.scores)]
        edges = np.histogram_bin_edges(scores, 40).tolist()
        parts = [scores[~found.model.flags(scores)], scores[found.model.flags(scores)]]
        ax.hist(parts, edges, stacked=True, color=[canvas.BLUE, canvas.ORANGE], log=True)
        line = ax.axvline(found.threshold, color=canvas.INK, linestyle="dashed", linewidth=1)
        ax.yaxis.set_major_formatter("{x:,g}")
        ax.minorticks_off()
        ax.set_ylim(bottom=0.5)
        canvas.legend(ax, [(line, "threshold")], loc="best")
        canvas.label(ax, "Score", "Rows")

    caption = (
        "Rows well apart from the rest are the ones to believe. Near the line it is a toss-up."
    )
    return Picture.of("All the scores", caption, draw, height=2.8)
