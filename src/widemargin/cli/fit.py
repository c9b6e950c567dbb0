"""`widemargin fit`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from widemargin.cli.choices import Kernel, Kind, Task
from widemargin.cli.console import check_output, note, plain_messages, show, show_json
from widemargin.cli.options import Data, Jobs, Json
from widemargin.cli.reading import with_reading_flags
from widemargin.tables.options import ReadOptions


@with_reading_flags
def fit(
    data: Data,
    target: Annotated[
        str | None, Option(metavar="COL", help="The column to predict. [default: the last]")
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="MODEL", help="Where to save it. [default: ./NAME.wm]"),
    ] = None,
    model: Annotated[Kind, Option(help="The kind of model; both are a kernel SVM.")] = Kind.AUTO,
    task: Annotated[Task | None, Option(help="What to learn. [default: from the target]")] = None,
    kernel: Annotated[Kernel | None, Option(help="The kernel. [default: rbf]")] = None,
    C: Annotated[
        float | None, Option("-C", "--C", metavar="X", help="The cost of an error. [default: 1]")
    ] = None,
    gamma: Annotated[
        str | None,
        Option(metavar="X", help="The kernel's scale: a number, scale or auto. [default: scale]"),
    ] = None,
    degree: Annotated[
        int | None, Option(metavar="N", help="The power of the poly kernel. [default: 3]")
    ] = None,
    coef0: Annotated[
        float | None, Option(metavar="X", help="The offset of poly and sigmoid. [default: 0]")
    ] = None,
    epsilon: Annotated[
        float | None, Option(metavar="X", help="The error that regression ignores. [default: 0.1]")
    ] = None,
    nu: Annotated[
        float | None,
        Option(metavar="X", help="Use the nu form: at most this share of rows are margin errors."),
    ] = None,
    class_weight: Annotated[
        list[str] | None,
        Option(metavar="LABEL=X", help="Weigh one class (repeat for more), or 'balanced'."),
    ] = None,
    tol: Annotated[
        float | None, Option(metavar="X", help="The largest violation allowed. [default: 0.001]")
    ] = None,
    time_limit: Annotated[
        float | None, Option(metavar="S", help="Keep the best model found in this many seconds.")
    ] = None,
    cache_size: Annotated[
        float | None, Option(metavar="MB", help="Memory for kernel values. [default: 200]")
    ] = None,
    jobs: Jobs = None,
    as_json: Json = False,
    *,
    options: ReadOptions,
) -> None:
    """Train a model on a file and save it."""
    with plain_messages():
        from widemargin.cli import summary, training
        from widemargin.formats.model_file import save_with_source
        from widemargin.tables.dataset import read_for_training

        output = output or training.default_output(data)
        check_output(output, data)
        supervised = task is not Task.ONE_CLASS
        dataset = read_for_training(
            data,
            target=target,
            needs_target=supervised,
            options=options,
            default_kind="number",
        )
        note(summary.describe_data(dataset, target_was_named=target is not None))
        for text in dataset.notes:
            note(text)
        if task is None:
            task = training.guess_task(dataset)
            note(f"Taking this as {task}, from the target's values; --task changes that.")
        flags = {
            "kernel": kernel and kernel.value,
            "C": C,
            "gamma": gamma,
            "degree": degree,
            "coef0": coef0,
            "epsilon": epsilon,
            "nu": nu,
            "class_weight": class_weight,
            "tol": tol,
            "time_limit": time_limit,
            "cache_size": cache_size,
            "n_jobs": jobs,
        }
        estimator = training.train(dataset, task, flags, progress=sys.stderr.isatty())
        save_with_source(estimator, training.source_of(dataset), output)
        if as_json:
            show_json(summary.fit_figures(estimator, task, output))
        else:
            show(summary.describe_fit(estimator, output))
