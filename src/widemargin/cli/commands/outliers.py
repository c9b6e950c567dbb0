"""`widemargin outliers`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from widemargin.cli.console import note, plain_messages, show, show_json
from widemargin.cli.options import CsvOutput, Data, Force, Jobs, Json, Report
from widemargin.cli.reading import with_reading_flags
from widemargin.cli.reporting import save_report
from widemargin.tables.grids.options import ReadOptions

if TYPE_CHECKING:
    from widemargin.tasks.detection.detectors import Outliers

_USUAL_RATE = 0.02
_MOST_LISTED = 20


@with_reading_flags
def outliers(
    data: Data,
    time: Annotated[
        str | None, Option(metavar="COL", help="Take the rows as a series, in this order.")
    ] = None,
    rate: Annotated[
        float | None, Option(metavar="X", help="The share of rows to flag. [default: 0.02]")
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
    with plain_messages():
        from widemargin.cli.outputs import Output, check_outputs
        from widemargin.cli.tables import write_csv
        from widemargin.formats.model_file import saving as model_file
        from widemargin.formats.recognising import FileKind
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
            found = find_outliers(data, time, share, kinds, options, jobs, note)
        elif time is not None or rate is not None or kinds:
            raise ValueError(
                "With --using, the saved model decides --time, --rate and the columns."
            )
        else:
            found = _with_saved(using, data, options, jobs)
        if output is not None:
            write_csv([_columns(found)], output)
            note(f"Wrote {len(found.scores):,} scores to {output}")
        if save is not None:
            model_file.save(found, save)
            note(f"Saved the model to {save}")
        if as_json:
            show_json(_figures(found))
        else:
            show("\n".join(_describe(found)))
        save_report(found, report, data)


def _with_saved(path: Path, data: Path, options: ReadOptions, jobs: int | None) -> "Outliers":
    from widemargin.cli.loading import load_model
    from widemargin.tasks.detection.detectors import Detector

    if not isinstance(model := load_model(path, jobs), Detector):
        raise ValueError(f"{path} was not saved by outliers --save. Apply it with predict.")
    return model.find_outliers(data, options, note)


def _columns(found: "Outliers") -> dict[str, Any]:
    import numpy as np

    from widemargin.formats.predictions import time_texts

    times = {} if found._times is None else {"time": np.array(time_texts(found._times), object)}
    return times | {"score": found.scores, "flag": found.flags.astype(int)}


def _intervals(found: "Outliers") -> list[list[Any]]:
    import numpy as np

    from widemargin.formats.predictions import time_texts

    texts = time_texts(np.ravel(found.intervals))
    return [texts[place : place + 2] for place in range(0, len(texts), 2)]


def _figures(found: "Outliers") -> dict[str, Any]:
    return {
        "rows": len(found.flags),
        "flagged": int(found.flags.sum()),
        "threshold": found.threshold,
        "intervals": _intervals(found),
        "scores": found.scores.tolist(),
        "flags": found.flags.tolist(),
    }


def _describe(found: "Outliers") -> list[str]:
    from widemargin.cli.tables import aligned

    flagged = found.flags.nonzero()[0]
    count = f"{len(flagged):,} of {len(found.flags):,} rows ({found.flags.mean():.1%})"
    lines = [f"Flagged {count}, which score above {found.threshold:.4g}."]
    if found._times is None:
        heads = ["Row", "Line", "Score"]
        rows = [[row + 1, found._lines[row], found.scores[row]] for row in flagged]
    else:
        heads = ["From", "To", "Highest score"]
        rows = [[*ends, peak] for ends, peak in zip(_intervals(found), found._peaks, strict=True)]
    rows.sort(key=lambda row: -row[-1])
    if rows:
        shown = [[*row[:-1], f"{row[-1]:.4f}"] for row in rows[:_MOST_LISTED]]
        lines += ["The strangest first:", *aligned([heads, *shown], left=())]
    if len(rows) > _MOST_LISTED:
        lines.append(f"  and {len(rows) - _MOST_LISTED:,} more; -o or --json gives them all.")
    return lines
