"""The report of a forecast."""

import functools
from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from widemargin.estimators.common.display import fitted_facts, rounded, settings_text
from widemargin.insight.plots import canvas
from widemargin.insight.plots.series import draw_flagged, series
from widemargin.insight.reports import columns
from widemargin.insight.reports.page import (
    Block,
    Card,
    Page,
    Picture,
    Section,
    TextTable,
    beside,
    joined,
    moments,
    named,
)
from widemargin.insight.reports.proof import proof_card, proof_cautions, proof_section
from widemargin.tables.cells.text import counted
from widemargin.tasks.forecasting.forecast import Forecast
from widemargin.tasks.table.summary import settings_of

_MOST_LISTED = 48


def forecast_page(found: Forecast) -> Page:
    work, rules = found._workings, _rules(found)
    best = min(rules.keys() - {"svr"}, key=found.errors.__getitem__)
    ours, theirs = (rounded(found.errors[name]) for name in ("svr", best))
    verdict = (
        f"Tried on the last {counted(found._tested, 'step')} of the series, the model was off by "
        f"{ours} on average. The best simple rule, to {rules[best].lower()}, was off by {theirs}."
    )
    cards = [
        Card(beside(found.errors["svr"])(found.values[0]), "Next value", moments(found.times)[0]),
        Card(ours, "Average error", "in the series' own units"),
        Card(theirs, "Baseline's error", "the best simple rule"),
        *proof_card([work.svr]),
    ]
    doubt = f"The model does not clearly beat the simple rule, so prefer to {rules[best].lower()}."
    treatment = [(work.target, "Forecast from its own past; a gap takes the value before it")]
    if work.time is not None:
        treatment.insert(0, (work.time, f"The time, in steps of {work.step}"))
    others = "No other column is used, as its future values would not be known."
    sections = [
        Section("The forecast", list(_ahead(found, best))),
        Section("How good it is, and where it errs", list(_record(found, rules))),
        Section("What was fitted, and what drives it", list(_method(found))),
        Section(columns.TITLE, [TextTable(treatment, ("Column", "Treatment")), others]),
        proof_section([work.svr]),
    ]
    cautions = [doubt] * (not found.beats_naive) + proof_cautions([work.svr])
    return Page(f"A forecast of {named(work.target)}", verdict, cards, sections, cautions)


def _rules(found: Forecast) -> dict[str, str]:
    rules = {"svr": "This model", "naive": "Repeat the last value"}
    seasonal = {"seasonal_naive": f"Repeat the value of {found.season} steps before"}
    return rules | (seasonal if found.season else {})


def _ahead(found: Forecast, best: str) -> Iterator[Block]:
    count, level = len(found.values), f"{100 * found.level:g}%"
    yield Picture.of(
        f"The next {counted(count, 'step')}",
        f"A step is {found._workings.step}. The truth should fall within the band about {level} of "
        "the time. The dashed line is a simple rule, for comparison.",
        functools.partial(series, found),
        height=3.2,
        is_wide=True,
    )
    shown = {"Forecast": found.values, "Low": found.low, "High": found.high}
    if not found.beats_naive:
        shown["Simple rule"] = getattr(found, best)
    figures = (map(beside(found.errors["svr"]), each) for each in shown.values())
    rows = list(zip(moments(found.times), *figures, strict=True))
    caption = "Step by step" if count <= _MOST_LISTED else f"The first {_MOST_LISTED} steps"
    yield TextTable(rows[:_MOST_LISTED], ("Time", *shown), (1, 2, 3, 4), caption)


def _record(found: Forecast, rules: dict[str, str]) -> Iterator[Block]:
    yield (
        f"A model was fitted without the last {counted(found._tested, 'step')}, and then made "
        "forecasts within them, each from only what was known at the time. It cannot foresee "
        "anything that the past gives no hint of, such as a holiday or a breakdown."
    )
    rows = [(rule, rounded(found.errors[name])) for name, rule in rules.items()]
    yield TextTable(rows, ("Method", "Average error"), (1,), chosen=0)

    def by_step(ax: Axes) -> None:
        steps, errors = found._workings.test.by_step()
        colours = {"svr": canvas.ORANGE, "naive": canvas.BLUE, "seasonal_naive": canvas.GREY}
        names = {"svr": "this model", "naive": "last value", "seasonal_naive": "last season"}
        mark = "o" if len(steps) <= 12 else ""
        lines = {k: ax.plot(steps, errors[k], color=colours[k], marker=mark)[0] for k in rules}
        ax.set_ylim(bottom=0)
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        canvas.brief_ticks(ax.yaxis)
        canvas.legend(ax, [(line, names[k]) for k, line in lines.items()], loc="best")
        canvas.label(ax, "Steps ahead", "Average error")

    def whole(ax: Axes) -> None:
        times, values = found._past
        draw_flagged(ax, times, values, np.zeros(len(times), bool))
        canvas.label(ax, y=canvas.short(found._workings.target, 30))

    yield Picture.of("Error by how far ahead", "The lower, the better.", by_step)
    yield Picture.of("The whole series", "The forecast assumes that it goes on like this.", whole)


def _method(found: Forecast) -> Iterator[Block]:
    work = found._workings
    start = "the last value" if work.base == 1 else f"the value of {work.base:,} steps before"
    cycles = joined([f"{season:,}" for season in work.seasons])
    yield (
        f"The forecast starts from {start}, and a support vector regression corrects that. The "
        "correction is driven by the latest few values, by recent averages and by how far ahead "
        "the step is."
        + f" It also uses the same point of earlier cycles of {cycles} steps."
        * bool(cycles)
    )
    facts = [("Values in the series", f"{len(found._past[1]):,}"), *fitted_facts(work.svr)]
    yield TextTable([*facts, ("Settings", settings_text(settings_of(work.svr)))])
