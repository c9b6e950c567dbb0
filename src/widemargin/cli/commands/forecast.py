"""`widemargin forecast`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from widemargin.cli.console import note, show, show_json
from widemargin.cli.importing import lasting_imports
from widemargin.cli.options import (
    CsvOutput,
    Data,
    Force,
    Jobs,
    Json,
    Report,
    SeriesColumns,
    column_flag,
)
from widemargin.tables.grids.options import ReadOptions

if TYPE_CHECKING:
    from widemargin.tasks.forecasting.forecaster import Forecast

_MOST_LISTED = 200  # rows, where there are several series


def forecast(
    data: Data,
    target: Annotated[
        str | None, column_flag("The column to forecast. [default: the last numeric one]")
    ] = None,
    time: Annotated[
        list[str] | None, column_flag("The column of times (repeat for more). [default: detected]")
    ] = None,
    series: SeriesColumns = None,
    future: Annotated[
        Path | None,
        Option(metavar="DATA", help="A file of the future times, with any known columns."),
    ] = None,
    horizon: Annotated[
        int | None,
        Option(
            metavar="N",
            help="How many steps ahead. [default: those of the future rows; else 24, or a "
            "third of a short series]",
        ),
    ] = None,
    level: Annotated[
        float, Option(metavar="X", help="The share of values that the intervals hold.")
    ] = 0.9,
    season: Annotated[
        int | None, Option(metavar="N", help="The steps in a cycle. [default: detected]")
    ] = None,
    output: CsvOutput = None,
    save: Annotated[
        Path | None, Option(metavar="MODEL", help="Save the model, to forecast from newer rows.")
    ] = None,
    using: Annotated[
        Path | None, Option(metavar="MODEL", help="Forecast with a saved model, and fit none.")
    ] = None,
    report: Report = None,
    jobs: Jobs = None,
    as_json: Json = False,
    force: Force = False,
    *,
    kinds: dict[str, Any],
    options: ReadOptions,
) -> None:
    """Forecast one series or many, beside the naive forecasts."""
    with lasting_imports():
        import numpy as np

        from widemargin.cli.files import load_for_run, save_model, save_report
        from widemargin.cli.outputs import Output, check_outputs
        from widemargin.cli.tables import write_csv
        from widemargin.formats.predictions import time_texts
        from widemargin.formats.recognising import FileKind
        from widemargin.tasks.forecasting.forecast import forecast_table
        from widemargin.tasks.forecasting.forecaster import HEADINGS, Forecaster

    check_outputs(
        Output(output, FileKind.FORECAST),
        Output(save, FileKind.FORECAST_MODEL, "--save"),
        Output(report, FileKind.REPORT, "--report"),
        inputs=[data, future, using],
        force=force,
    )
    if future is not None and (str(future) == "-" or future.is_fifo()):
        raise ValueError("--future is read twice, so it cannot be a pipe. Name a file.")
    if using is None:
        settings = {"horizon": horizon, "level": level, "season": season, "n_jobs": jobs}
        found = forecast_table(
            data, target, time or None, series, future, kinds, options, note, **settings
        )
    elif target or time or series or season or kinds:
        raise ValueError("With --using, the saved model decides --season and the columns.")
    elif isinstance(model := load_for_run(using, jobs), Forecaster):
        found = model._forecast_table(data, horizon, future, level, options, note)
    else:
        raise ValueError(f"{using} was not saved by forecast --save. Apply it with predict.")
    table = found._columns() | {"time": np.array(time_texts(found.times), object)}
    if output is not None:
        write_csv([table], output)
        note(f"Wrote the forecast to {output}")
    save_model(found, save)
    if as_json:
        names = {} if found.series is None else {"series": found.series}
        figures = (*HEADINGS, "errors", "beats_naive", "season", "level")
        show_json(names | {"times": table["time"]} | {key: getattr(found, key) for key in figures})
    else:
        show("\n".join(_describe(found, table)))
    save_report(found, report, data)


def _describe(found: "Forecast", table: dict[str, Any]) -> list[str]:
    from widemargin.cli.tables import aligned, number

    shown = len(found.values) if found.series is None else _MOST_LISTED
    columns = [map(number if c.dtype.kind == "f" else str, c[:shown]) for c in table.values()]
    hidden = len(found.values) - shown
    season = f"the value {found.season} steps before" if found.season else "no season was found"
    remarks = {"svr": "", "naive": "the last value", "seasonal_naive": season}
    errors = [[name, number(error), remarks[name]] for name, error in found.errors.items()]
    tested = f"the last {found.model._record.tested:,} steps" + " of the fit" * (not found._test)
    return [
        f"The forecast, with {100 * found.level:g}% intervals:",
        *aligned([list(table), *zip(*columns, strict=True)]),
        *[f"There are {hidden:,} more rows. Write them all with -o."] * (hidden > 0),
        "",
        f"Mean absolute error over {tested}, with nothing from the future:",
        *aligned(errors, left=(0, 2)),
        found._verdict,
    ]
