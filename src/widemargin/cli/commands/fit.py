"""`widemargin fit`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from widemargin.cli.choices import ModelName, Scale, TaskName
from widemargin.cli.console import note, show, show_json
from widemargin.cli.importing import lasting_imports
from widemargin.cli.options import (
    Data,
    Force,
    Jobs,
    Json,
    Report,
    column_flag,
    column_or_none,
    output_flag,
)
from widemargin.tables.grids.options import ReadOptions


def fit(
    data: Data,
    target: Annotated[
        str | None, column_flag("The column to predict. [default: the last that is not text]")
    ] = None,
    output: Annotated[
        Path | None, output_flag("MODEL", "Where to save it. [default: ./NAME.wm]")
    ] = None,
    report: Report = None,
    group: Annotated[
        str | None,
        column_flag("The column that says who or what each row belongs to. [default: detected]"),
    ] = None,
    no_group: Annotated[bool, Option("--no-group", help="Do not look for groups.")] = False,
    time: Annotated[
        str | None, column_flag("The column that says when each row happened. [default: detected]")
    ] = None,
    no_time: Annotated[bool, Option("--no-time", help="Do not look for a time column.")] = False,
    weight: Annotated[str | None, column_flag("The column of weights.")] = None,
    metric: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="What to tune and compare: log_loss, accuracy, balanced_accuracy, auc, "
            "average_precision, f1, r2, rmse, mae, or costs such as 'ill>well=50,well>ill=1'. "
            "[default: log_loss or r2]",
        ),
    ] = None,
    threshold: Annotated[
        float | None,
        Option(metavar="P", help="Predict the positive class above this probability."),
    ] = None,
    model: Annotated[ModelName, Option(help="The kind of model; auto compares them.")] = "auto",
    task: Annotated[
        TaskName | None, Option(help="What to learn. [default: from the target]")
    ] = None,
    time_limit: Annotated[float, Option(metavar="S", help="The seconds to plan for.")] = 60,
    scale: Annotated[
        Scale | None,
        Option(
            help="How to scale numbers. [default: auto; none with --gamma; "
            "standard for a linear regression]"
        ),
    ] = None,
    *,
    parameters: dict[str, Any],
    scheduler: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Fit Parquet files on this Dask cluster, not here."),
    ] = None,
    jobs: Jobs = None,
    as_json: Json = False,
    force: Force = False,
    kinds: dict[str, Any],
    options: ReadOptions,
) -> None:
    """Choose, tune and fit a model of a file or a folder, and save it."""
    with lasting_imports():
        from widemargin.cli.files import save_report
        from widemargin.cli.outputs import Output, check_outputs, keeping_earlier
        from widemargin.cli.summary import describe_fit
        from widemargin.formats.model_file.saving import save
        from widemargin.formats.recognising import FileKind
        from widemargin.selection.request import Request
        from widemargin.tasks.table.fitting import fit_table

    keeps, output = not (output or force), output or _default_output(data)
    outputs = Output(output, FileKind.MODEL), Output(report, FileKind.REPORT, "--report")
    check_outputs(*outputs, inputs=[data], force=force)
    request = Request(
        model=model,
        task=task,
        time_limit=time_limit,
        scale=scale,
        parameters=parameters,
        n_jobs=jobs,
        group=column_or_none("group", group, is_denied=no_group),
        time=column_or_none("time", time, is_denied=no_time),
        weight=weight,
        metric=metric,
        threshold=threshold,
    )
    shown = sys.stderr.isatty()
    fitted = fit_table(
        data, target, kinds, options, request, note, progress=shown, scheduler=scheduler
    )
    with keeping_earlier(output, wanted=keeps):
        save(fitted, output)
    if as_json:
        show_json(fitted.summary_ | {"output": output})
    else:
        show("\n".join([*describe_fit(fitted), f"Saved the model to {output}"]))
    save_report(fitted, report, data)


def _default_output(data: Path) -> Path:
    """`NAME.wm` in the current folder."""
    from widemargin.tables.readers.streams import DECOMPRESSORS, STANDARD_INPUT

    if str(data) == STANDARD_INPUT:
        return Path("model.wm")
    if data.is_dir():
        return Path(f"{data.resolve().name or 'model'}.wm")
    plain = Path(data.stem) if data.suffix.lower() in (*DECOMPRESSORS, ".zip") else data
    return Path(f"{plain.stem}.wm")
