"""`widemargin outliers`."""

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
    from widemargin.tasks.detection.detectors import Outliers
    from widemargin.tasks.detection.reasons import Reason

_USUAL_RATE = 0.02
_MOST_LISTED = 20


def outliers(
    data: Data,
    time: Annotated[
        list[str] | None, column_flag("The column of times, if the rows are a series.")
    ] = None,
    series: SeriesColumns = None,
    rate: Annotated[
        float | None,
        Option(
            metavar="X", help="The share of rows to flag, or 0 if all are sound. [default: 0.02]"
        ),
    ] = None,
    output: CsvOutput = None,
    save: Annotated[
        Path | None, Option(metavar="MODEL", help="Save the model, to score new rows.")
    ] = None,
    using: Annotated[
        Path | None, Option(metavar="MODEL", help="Score with a saved model, and fit none.")
    ] = None,
    report: Report = None,
    jobs: Jobs = None,
    as_json: Json = False,
    force: Force = False,
    *,
    kinds: dict[str, Any],
    options: ReadOptions,
) -> None:
    """Find the strangest rows of a table, or stretches of a series."""
    with lasting_imports():
        from widemargin.cli.files import load_model, save_model, save_report
        from widemargin.cli.outputs import Output, check_outputs
        from widemargin.cli.tables import write_csv
        from widemargin.formats.recognising import FileKind
        from widemargin.tasks.detection.detectors import Detector
        from widemargin.tasks.detection.outliers import find_outliers

    check_outputs(
        Output(output, FileKind.SCORES),
        Output(save, FileKind.OUTLIER_MODEL, "--save"),
        Output(report, FileKind.REPORT, "--report"),
        inputs=[data, using],
        force=force,
    )
    if using is None:
        share = _USUAL_RATE if rate is None else rate
        found = find_outliers(data, time or None, series or None, share, kinds, options, jobs, note)
    elif time or series or rate is not None or kinds:
        raise ValueError(
            "With --using, the saved model decides --time, --series, --rate and the columns."
        )
    elif isinstance(model := load_model(using, jobs), Detector):
        found = model.find_outliers(data, options, note)
    else:
        raise ValueError(f"{using} was not saved by outliers --save. Apply it with predict.")
    if output is not None:
        write_csv([_columns(found)], output)
        note(f"Wrote {len(found.scores):,} scores to {output}")
    save_model(found, save)
    if as_json:
        show_json(_figures(found))
    else:
        show("\n".join(_describe(found)))
    save_report(found, report, data)


def _columns(found: "Outliers") -> dict[str, Any]:
    import numpy as np

    from widemargin.formats.predictions import time_texts
    from widemargin.tasks.common.times import given_times
    from widemargin.tasks.detection.reasons import in_words

    columns: dict[str, Any] = {}
    if (series := found._series) is not None:
        if series.keys.names:
            columns["series"] = np.array(series.titles(), object)[series.keys.codes]
        columns["time"] = np.array(time_texts(given_times(series.clock)), object)
    reasons = np.full(len(found.scores), "", object)
    reasons[list(found.reasons)] = list(map(in_words, found.reasons.values()))
    return columns | {"score": found.scores, "flag": found.flags.astype(int), "reason": reasons}


def _intervals(found: "Outliers") -> list[list[Any]]:
    import numpy as np

    from widemargin.formats.predictions import time_texts

    texts = time_texts(np.ravel(found.intervals))
    return [texts[place : place + 2] for place in range(0, len(texts), 2)]


def _figures(found: "Outliers") -> dict[str, Any]:
    from widemargin.tables.cells.text import cell_text

    def plain(value: Any) -> Any:
        return value if value is None or isinstance(value, float | int) else cell_text(value)

    def record(name: str, reason: "Reason") -> dict[str, Any]:
        return {"column": name} | reason._replace(value=plain(reason.value))._asdict()

    return {
        "rows": len(found.flags),
        "flagged": int(found.flags.sum()),
        "threshold": found.threshold,
        "intervals": _intervals(found),
        "interval_series": [
            list(map(plain, key)) if isinstance(key, tuple) else plain(key)
            for key in found.interval_series
        ],
        "scores": found.scores,
        "flags": found.flags,
        "reasons": [
            {"row": row + 1, "columns": [record(*each) for each in reasons.items()]}
            for row, reasons in found.reasons.items()
        ],
    }


def _describe(found: "Outliers") -> list[str]:
    from widemargin.cli.tables import aligned
    from widemargin.tasks.detection.reasons import in_words

    count = f"{len(found.reasons):,} of {len(found.flags):,} rows ({found.flags.mean():.1%})"
    lines = [f"Flagged {count}, which score above {found.threshold:.4g}."]
    # Each entry is the cells that say where, and the row to describe.
    entries: list[tuple[list[Any], int]]
    if (series := found._series) is None:
        heads = ["Row", "Line", "Score"]
        entries = [([row + 1, found._lines[row]], row) for row in found.reasons]
    else:
        heads, peaks = ["From", "To", "Highest score"], [each.peak for each in found._stretches]
        entries = list(zip(_intervals(found), peaks, strict=True))
        if series.keys.names:
            heads, titles = ["Series", *heads], series.titles()
            entries = [([titles[series.keys.codes[row]], *ends], row) for ends, row in entries]
    entries.sort(key=lambda entry: -found.scores[entry[1]])
    shown = [
        [*where, f"{found.scores[row]:.4f}", in_words(found.reasons[row])]
        for where, row in entries[:_MOST_LISTED]
    ]
    if shown:
        lines += ["The strangest first:", *aligned([[*heads, "Why"], *shown], left=(len(heads),))]
    if len(entries) > _MOST_LISTED:
        lines.append(f"  and {len(entries) - _MOST_LISTED:,} more; -o or --json gives them all.")
    return lines
