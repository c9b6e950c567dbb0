"""`widemargin forecast`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from widemargin.cli.console import note, plain_messages, show, show_json
from widemargin.cli.options import CsvOutput, Data, Force, Jobs, Json, Report
from widemargin.cli.reading import with_reading_flags
from widemargin.cli.reporting import save_report
from widemargin.tables.grids.options import ReadOptions

if TYPE_CHECKING:
    from widemargin.tasks.forecasting.forecast import Forecast

# The library's name for each column, and its heading.
_COLUMNS = {
    "values": "forecast",
    "low": "low",
    "high": "high",
    "naive": "naive",
    "seasonal_naive": "seasonal_naive",
}


@with_reading_flags
def forecast(
    data: Data,
    target: Annotated[
        str | None, Option(metavar="COL", help="What to forecast. [default: the last numbers]")
    ] = None,
    time: Annotated[
        str | None, Option(metavar="COL", help="The times. [default: the column of dates]")
    ] = None,
    horizon: Annotated[
        int | None, Option(metavar="N", help="How many steps ahead. [default: 24; fewer if short]")
    ] = None,
    level: Annotated[float, Option(metavar="X", help="The share that intervals hold.")] = 0.9,
    season: Annotated[
        int | None, Option(metavar="N", help="The steps in a cycle. [default: detected]")
    ] = None,
    output: CsvOutput = None,
    report: Report = None,
    jobs: Jobs = None,
    as_json: Json = False,
    force: Force = False,
    *,
    kinds: dict[str, Any],
    options: ReadOptions,
) -> None:
    """Forecast a series, beside the naive forecasts."""
    with plain_messages():
        import numpy as np

        from widemargin.cli.outputs import Output, check_outputs
        from widemargin.cli.tables import write_csv
        from widemargin.formats.predictions import time_texts
        from widemargin.formats.recognising import FileKind
        from widemargin.tasks.forecasting.forecast import forecast_table

        outputs = Output(output, FileKind.FORECAST), Output(report, FileKind.REPORT, "--report")
        check_outputs(*outputs, inputs=[data], force=force)
        settings = {"horizon": horizon, "level": level, "season": season, "n_jobs": jobs}
        found = forecast_table(data, target, time, kinds, options, note, **settings)
        times = time_texts(found.times)
        if output is not None:
            columns = {heading: getattr(found, name) for name, heading in _COLUMNS.items()}
            write_csv([{"time": np.array(times, object)} | columns], output)
            note(f"Wrote the forecast to {output}")
        if as_json:
            figures = {name: getattr(found, name).tolist() for name in _COLUMNS}
            keys = "errors", "beats_naive", "season", "level"
            show_json({"times": times, **figures} | {key: getattr(found, key) for key in keys})
        else:
            show("\n".join(_describe(found, times)))
        save_report(found, report, data)


def _describe(found: "Forecast", times: list[Any]) -> list[str]:
    from widemargin.cli.tables import aligned, number

    columns = [map(number, getattr(found, name)) for name in _COLUMNS]
    table = [["time", *_COLUMNS.values()], *zip(times, *columns, strict=True)]
    season = f"the value {found.season} steps before" if found.season else "no season was found"
    remarks = {"svr": "", "naive": "the last value", "seasonal_naive": season}
    errors = [[name, number(error), remarks[name]] for name, error in found.errors.items()]
    return [
        f"The forecast, with {100 * found.level:g}% intervals:",
        *aligned(table),
        "",
        f"Mean absolute error over the last {found._tested:,} steps, with nothing from the future:",
        *aligned(errors, left=(0, 2)),
        found._verdict,
    ]
