"""The report of a forecast."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from widemargin.estimators.common.display import fitted_facts, rounded, settings_text
from widemargin.insight.plots import canvas
from widemargin.insight.plots.series import draw_flagged, draw_forecast, past_of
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
    percent,
)
from widemargin.insight.reports.sections import columns
from widemargin.insight.reports.sections.known_columns import effects_of
from widemargin.insight.reports.sections.proof import proof_card, proof_cautions, proof_section
from widemargin.native.memory import Array
from widemargin.tables.cells.text import counted
from widemargin.tasks.common.times import local_times
from widemargin.tasks.forecasting.backtest import Backtest
from widemargin.tasks.forecasting.forecaster import Forecast
from widemargin.tasks.table.summary import settings_of

_MOST_LISTED = 48
_WORST_LISTED, _WORST_DRAWN = 10, 2  # series


def forecast_page(found: Forecast) -> Page:
    model, rules = found.model, _rules(found)
    svr, layout = model._correction.svr, model._layout
    best = min(sorted(rules.keys() - {"svr"}), key=found.errors.__getitem__)
    ours, theirs = (rounded(found.errors[name]) for name in ("svr", best))
    seen = "the series" if found._test else "the series that it learnt from"
    verdict = (
        f"Tried on the last {counted(model._record.tested, 'step')} of {seen}, the model was off "
        f"by {ours} on average. The best simple rule, to {rules[best].lower()}, was off by "
        f"{theirs}."
    )
    first = Card(
        beside(found.errors["svr"])(found.values[0]), "Next value", moments(found.times)[0]
    )
    if found.series is not None:
        first = Card(f"{len(np.unique(found._coming.series)):,}", "Series", "forecast by one model")
    cards = [
        first,
        Card(ours, "Average error", "in the series' own units"),
        Card(theirs, "Baseline's error", "the best simple rule"),
        *proof_card([svr]),
    ]
    sections = [
        Section("The forecast", list(_ahead(found, best))),
        Section("How good it is, and where it errs", list(_record(found, rules, best))),
        Section("What was fitted, and what drives it", [*_method(found), *effects_of(found)]),
        Section(columns.TITLE, list(_treatment(found))),
        proof_section([svr]),
    ]
    advice = f", so prefer to {rules[best].lower()}" * (found.errors["svr"] >= found.errors[best])
    doubt = f"The model does not clearly beat the simple rule{advice}."
    cautions = [doubt] * (not found.beats_naive) + proof_cautions([svr])
    return Page(f"A forecast of {named(layout.target)}", verdict, cards, sections, cautions)


def _rules(found: Forecast) -> dict[str, str]:
    rules = {"svr": "This model", "naive": "Repeat the last value"}
    seasonal = {"seasonal_naive": f"Repeat the value of {found.season} steps before"}
    return rules | (seasonal if found.season else {})


def _step(found: Forecast) -> str:
    return found._history.steps.calendar.words if found.model._layout.time else "1 row"


def _of(found: Forecast, which: int) -> str:
    return "" if found.series is None else f" of {named(found._history.keys[which])}"


def _ahead(found: Forecast, best: str) -> Iterator[Block]:
    which, level = found._coming.series[0], f"{100 * found.level:g}%"
    rows = np.flatnonzero(found._coming.series == which)
    yield Picture.of(
        f"The next {counted(len(rows), 'step')}{_of(found, which)}",
        f"A step is {_step(found)}. The truth should fall within the band about {level} of "
        "the time. The dashed line is a simple rule, for comparison.",
        partial(draw_forecast, result=found, which=which),
        height=3.2,
        is_wide=True,
    )
    caption = "Step by step" if len(rows) <= _MOST_LISTED else f"The first {_MOST_LISTED} steps"
    shown, rows = (
        {"Forecast": found.values, "Low": found.low, "High": found.high},
        rows[:_MOST_LISTED],
    )
    if not found.beats_naive:
        shown["Simple rule"] = getattr(found, best)
    figures = (map(beside(found.errors["svr"]), each[rows]) for each in shown.values())
    lines = list(zip(moments(found.times[rows]), *figures, strict=True))
    yield TextTable(lines, ("Time", *shown), (1, 2, 3, 4), caption + _of(found, which))


def _record(found: Forecast, rules: dict[str, str], best: str) -> Iterator[Block]:
    test, which = found._test, found._coming.series[0]
    yield (
        f"A model was fitted without the last {counted(found.model._record.tested, 'step')}, and "
        "then made forecasts within them, each from only what was known at the time. It cannot "
        "foresee anything that the past gives no hint of, such as a breakdown."
        + " It was given the known columns' true values, so errors in those would add to its own."
        * bool(found.model._learnt.effects.columns)
    )
    rows = [(rule, rounded(found.errors[name])) for name, rule in rules.items()]
    if test:
        rows.insert(1, ("This model without its SVR", rounded(test.errors("base").mean())))
    yield TextTable(rows, ("Method", "Average error"), (1,), chosen=0)

    def whole(ax: Axes) -> None:
        times, values = past_of(found, which)
        draw_flagged(ax, times, values, np.zeros(len(times), bool))
        canvas.label(ax, y=canvas.short(found.model._layout.target, 30))

    if test:
        by_step = partial(_draw_by_step, test=test, methods=list(rules))
        yield Picture.of("Error by how far ahead", "The lower, the better.", by_step)
    title = f"The whole series{_of(found, which)}"
    yield Picture.of(title, "The forecast assumes that it goes on like this.", whole)
    if test and found.series is None:
        yield _backtest(found, test, which)
    elif test:
        yield from _worst(found, test, best)


def _draw_by_step(ax: Axes, test: Backtest, methods: list[str]) -> None:
    steps, errors = test.means_by(test.pairs.steps)
    colours = {"svr": canvas.ORANGE, "naive": canvas.BLUE, "seasonal_naive": canvas.GREY}
    names = {"svr": "this model", "naive": "last value", "seasonal_naive": "last season"}
    mark = "o" if len(steps) <= 12 else ""
    lines = {k: ax.plot(steps, errors[k], color=colours[k], marker=mark)[0] for k in methods}
    ax.set_ylim(bottom=0)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    canvas.brief_ticks(ax.yaxis)
    canvas.legend(ax, [(line, names[k]) for k, line in lines.items()], loc="best")
    canvas.label(ax, "Steps ahead", "Average error")


def _backtest(found: Forecast, test: Backtest, which: int) -> Picture:
    """The last few tested forecasts that do not overlap, over the truth."""
    history, pairs, end = found._history, test.pairs, np.inf
    runs: list[Array] = []
    for origin in np.unique(pairs.origins[test.series == which])[::-1]:
        rows = np.flatnonzero(pairs.origins == origin)
        is_whole = pairs.steps[rows].max() > pairs.steps.max() // 2
        if pairs.positions[rows].max() < end and is_whole and len(runs) < 4:
            runs.append(rows)
            end = pairs.positions[rows].min()
    own = np.flatnonzero(history.series == which)
    times, places = local_times(history.clock)[own], history.positions[own]

    def draw(ax: Axes) -> None:
        first = max(min(int(places.searchsorted(end)), len(own) - 12) - int(pairs.steps.max()), 0)
        values = history.table[history.layout.target].values[own[first:]]
        draw_flagged(ax, times[first:], values, np.zeros(len(values), bool))
        for rows in runs:
            at = times[places.searchsorted(pairs.positions[rows])]
            ax.plot(at, test.forecasts["svr"][rows], ".-", color=canvas.ORANGE, markersize=3)
        canvas.label(ax, y=canvas.short(history.layout.target, 30))

    caption = "The truth is blue. Each orange line was forecast from before its start."
    return Picture.of(f"The backtest{_of(found, which)}", caption, draw, height=3.0, is_wide=True)


def _worst(found: Forecast, test: Backtest, best: str) -> Iterator[Block]:
    tested, errors = test.means_by(test.series)
    sizes = (
        np.bincount(test.series, np.abs(test.pairs.truth))[tested]
        / np.bincount(test.series)[tested]
    )
    worst = np.argsort(-errors["svr"], kind="stable")[:_WORST_LISTED]
    rows = [
        (
            str(found._history.keys[tested[k]]),
            rounded(errors["svr"][k]),
            percent(errors["svr"][k] / sizes[k]) if sizes[k] else "",
            rounded(errors[best][k]),
        )
        for k in worst
    ]
    heads = "Series", "Average error", "As a share of its size", "Simple rule's error"
    yield TextTable(rows, heads, (1, 2, 3), f"The worst of {len(tested):,} series that were tested")
    yield from (_backtest(found, test, tested[k]) for k in worst[:_WORST_DRAWN])


def _method(found: Forecast) -> Iterator[Block]:
    learnt, svr = found.model._learnt, found.model._correction.svr
    cycles = joined([f"{period:,.5g}" for period in learnt.periods])
    yield (
        "The forecast starts from several estimates of the series' level and trend"
        + f", and of its cycles of {cycles} steps" * bool(cycles)
        + ". They are averaged, with less weight for those that have clearly done worse. A support "
        "vector regression corrects that average, from the latest values and how far ahead the "
        f"step is. Going by the backtest, {learnt.svr_share:.0%} of its correction is used."
    )
    facts = [("Values in the series", f"{len(found._history.series):,}"), *fitted_facts(svr)]
    yield TextTable([*facts, ("Settings", settings_text(settings_of(svr)))])


def _treatment(found: Forecast) -> Iterator[Block]:
    layout, known = found.model._layout, found.model._learnt.effects.columns
    rows = [(name, f"The time, in steps of {_step(found)}") for name in layout.time]
    rows += [(name, "Names the series") for name in layout.series]
    rows.append((layout.target, "Forecast; a gap is estimated from the values around it"))
    rows += [(column.name, "Known ahead, and used") for column in known]
    yield TextTable(rows, ("Column", "Treatment"))
    yield "No other column is used. One can be if it varies, and its coming values are given."
