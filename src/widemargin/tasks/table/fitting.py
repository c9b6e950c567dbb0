"""`fit`: from a raw table to a tuned model."""

import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from widemargin.base.terminal import printable
from widemargin.features.scaling import Scaling
from widemargin.native.jit import clock
from widemargin.selection.candidates.registry import check_model
from widemargin.selection.flags import check_extra
from widemargin.selection.request import Request
from widemargin.tables.dataset import read_for_training
from widemargin.tables.files.datasets import read_files, training_files
from widemargin.tables.parsing.inference import Override
from widemargin.tables.readers.frames import is_dask_frame, is_parquet_file
from widemargin.tables.readers.sources import Data, is_folder
from widemargin.tables.readers.streams import STANDARD_INPUT
from widemargin.tasks.common.reading import Announce, Read, read_options, silence
from widemargin.tasks.table.in_memory import fit_dataset
from widemargin.tasks.table.model import Model


def fit(
    table: Data,
    *,
    target: str | None = None,
    group: str | Literal[False] | None = None,
    time: str | Literal[False] | None = None,
    weight: str | None = None,
    metric: Any = None,
    threshold: float | None = None,
    model: str = "auto",
    time_limit: float | None = 60,
    task: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    kinds: Mapping[str, Override] | None = None,
    scale: Scaling | None = None,
    read: Read = None,
    n_jobs: int | None = None,
    verbose: bool = False,
    scheduler: str | None = None,
) -> Model:
    """Choose, tune and fit a model of a table, as `widemargin fit` does.

    Parameters
    ----------
    table : path, list of dicts, or pandas, Polars, Arrow or Dask frame
        A folder of Parquet files, or a Dask frame, is never gathered and may exceed memory. It may
        also be a folder with a sub-folder of images or text files for each class, or an idx file.
    target : str, optional
        The column to predict. By default the last that is not free text.
    group : str or False, optional
        The column that says who or what each row belongs to. A group is never on both sides of a
        split, so the score is the one to expect on new groups. By default likely columns are
        tested; False says that the rows are independent.
    time : str or False, optional
        The column that says when each row happened. A model is then tested only on later rows.
        The default and False are as for `group`.
    weight : str, optional
        The column of the rows' weights, for the fits and the scores. It is not a feature.
    metric : str or table of costs, optional
        What is tuned and compared. For classes "log_loss" (the default), "accuracy",
        "balanced_accuracy", "auc", "average_precision", "f1", or {actual: {predicted: cost}}.
        For numbers "r2" (the default), "rmse" or "mae".
    threshold : float, optional
        Of two classes, predict the positive one above this probability. That is the class that
        says yes, such as 1 or True, or else the rarer. By default the metric tunes it.
    model : {"auto", "learnt-kernel", "svm", "linear-svm", "logistic", "linear", "sparse"}
        "auto" compares those that suit the task.
    time_limit : float or None, default=60
        Seconds. The work is planned to fit, so the same table gives the same model. A kernel SVM
        that could not take every row in that time gives way to one of low rank, with a warning.
    task : {"classification", "regression", "one-class"}, optional
        By default it follows from the target's values.
    parameters : dict, optional
        Any of kernel, C, gamma, degree, coef0, epsilon, nu, class_weight, tol and cache_size,
        which are then not tuned.
    kinds : dict, optional
        From a column's name to "number", "category", "date", "text" or "ignore".
    scale : {"auto", "standard", "none"}, optional
        How numbers are scaled. The default is "auto"; "none" if gamma is given, and "standard"
        for a regression with the model "linear" or "linear-svm".
    read : dict, optional
        The command line's reading flags, such as {"decimal": ",", "day_first": True}.
    n_jobs : int, optional
        Threads. By default every core.
    verbose : bool, default=False
        Print what is decided for each column, and a progress bar, on standard error.
    scheduler : str, optional
        The address of a Dask cluster, for Parquet or a Dask frame. By default those use the
        current Dask client, or else this machine.
    """
    request = Request(
        model=model,
        task=task,
        time_limit=float("inf") if time_limit is None else time_limit,
        scale=scale,
        parameters=dict(parameters or {}),
        n_jobs=n_jobs,
        group=group,
        time=time,
        weight=weight,
        metric=metric,
        threshold=threshold,
    )
    announce = _print_note if verbose else silence
    return fit_table(
        table, target, kinds, read, request, announce, progress=verbose, scheduler=scheduler
    )


def fit_table(
    table: Data,
    target: str | None,
    kinds: Mapping[str, Override] | None,
    read: Read,
    request: Request,
    announce: Announce,
    *,
    progress: bool,
    scheduler: str | None = None,
) -> Model:
    check_model(request.model)
    started, options, kinds = clock(), read_options(read), request.kinds(kinds)
    is_one_class = request.task == "one-class"
    if listing := training_files(table):
        if scheduler is not None:
            raise ValueError("--scheduler is for Parquet files, and not for images or text files.")
        dataset = read_files(
            listing, target, kinds, options, needs_target=not is_one_class, progress=progress
        )
        request = replace(request, task=request.task or "classification")
        # The plan does not allow for decoding photographs, so the time limit starts only now.
        fitted = fit_dataset(dataset, request, clock(), announce, named=True, progress=progress)
        return Model(fitted.parts)
    if scheduler is not None or is_folder(table) or is_dask_frame(table):
        _check_dask(table)
        from widemargin.tasks.table.large.blocks import located
        from widemargin.tasks.table.large.fitting import SampleFit, fit_large

        job = SampleFit(target, kinds, options, request)
        table = located(table, [str(name) for name in (*(kinds or ()), target) if name is not None])
        return Model(fit_large(table, job, scheduler, announce, progress=progress))
    dataset = read_for_training(
        table,
        target=target,
        needs_target=not is_one_class,
        options=options,
        kinds=kinds,
        seeks_outliers=is_one_class,
        not_targets=request.roles,
    )
    named = target is not None
    return Model(
        fit_dataset(dataset, request, started, announce, named=named, progress=progress).parts
    )


def _check_dask(table: Data) -> None:
    is_file = isinstance(table, str | os.PathLike) and not is_folder(table)
    if is_file and str(table) != STANDARD_INPUT:
        Path(table).stat()  # a mistyped path is reported as that
    if not (is_parquet_file(Path(table)) if is_file else is_folder(table) or is_dask_frame(table)):
        raise ValueError(
            "--scheduler needs data that the workers can read: a Parquet file, a folder of them, "
            "or a Dask frame."
        )
    check_extra("To fit a folder, or on a cluster,", "dask", "dask", "distributed")


def _print_note(note: str) -> None:
    print(printable(note), file=sys.stderr)
