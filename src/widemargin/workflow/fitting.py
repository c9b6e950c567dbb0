"""`fit`: from a raw table to a tuned model."""

import dataclasses
import sys
from collections.abc import Mapping
from typing import Any

from widemargin.compute.jit import clock
from widemargin.estimators.one_class import OneClassSVM
from widemargin.estimators.progress import Meter, progress_bar
from widemargin.estimators.warning import warn
from widemargin.tables.cells import counted, quoted
from widemargin.tables.dataset import Dataset, read_for_training
from widemargin.tables.features import Features
from widemargin.tables.inference import Override
from widemargin.tables.scaling import Scaling
from widemargin.tables.sources import Data
from widemargin.workflow.background import background_of
from widemargin.workflow.model import Model
from widemargin.workflow.predictor import Predictor
from widemargin.workflow.reading import Announce, Read, read_options, silence
from widemargin.workflow.request import Request
from widemargin.workflow.summary import fit_summary
from widemargin.workflow.training import Training
from widemargin.workflow.wording import in_users_words


def fit(
    table: Data,
    *,
    target: str | None = None,
    model: str = "auto",
    time_limit: float | None = 60,
    task: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    kinds: Mapping[str, Override] | None = None,
    scale: Scaling | None = None,
    read: Read = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Model:
    """Choose, tune and fit a model of a table, as `widemargin fit` does.

    Parameters
    ----------
    table : path, or pandas, Polars or Arrow frame
    target : str, optional
        The column to predict. By default the last that is not free text.
    model : {"auto", "svm", "linear-svm", "logistic", "linear"}, default="auto"
        "auto" compares those that suit the task.
    time_limit : float or None, default=60
        Seconds. The work is planned to fit, so the same table gives the same model.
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
    """
    request = Request(
        model=model,
        task=task,
        time_limit=float("inf") if time_limit is None else time_limit,
        scale=scale,
        parameters=dict(parameters or {}),
        n_jobs=n_jobs,
    )
    announce = _print_note if verbose else silence
    return fit_table(table, target, kinds, read, request, announce, progress=verbose)


def fit_table(
    table: Data,
    target: str | None,
    kinds: Mapping[str, Override] | None,
    read: Read,
    request: Request,
    announce: Announce,
    *,
    progress: bool,
) -> Model:
    started, supervised = clock(), request.task != "one-class"
    dataset = read_for_training(
        table, target=target, needs_target=supervised, options=read_options(read), kinds=kinds
    )
    for note in _describe(dataset, named=target is not None), *dataset.notes:
        announce(note)
    task = request.task or _task_of(dataset, request, announce)
    training = Training(dataset, task, request, started) if supervised else None
    features = Features.learn(dataset.inputs, request.scaling_for(task))
    for note in features.notes():
        announce(f"  {note}")
    if request.fixes_units and request.scale is None:
        announce("Numbers are not scaled, as --gamma is in their units; --scale auto scales them.")
    if training is None:
        model = _one_class(dataset, features, request, progress=progress)
    else:
        with progress_bar("Choosing and fitting", visible=progress) as bar:
            model = training.run(features, Meter(bar.part(1.0)), announce)
    assert model._features is not None
    model.summary_["columns"] = [dataclasses.asdict(each) for each in model._features.decisions]
    return model


def _print_note(note: str) -> None:
    print("".join(c if c.isprintable() else repr(c)[1:-1] for c in note), file=sys.stderr)


def _describe(dataset: Dataset, *, named: bool) -> str:
    noun = "column" if dataset.schema.columns else "feature"
    text = f"Read {counted(len(dataset), 'row')} with {counted(dataset.schema.width, noun)}"
    if dataset.target is None or dataset.schema.target_position is None:
        return f"{text}."
    default = "" if named else " (--target changes that)"
    return f"{text} and the target {quoted(dataset.target.name)}{default}."


def _task_of(dataset: Dataset, request: Request, announce: Announce) -> str:
    assert dataset.target is not None
    # Whole numbers may be either, and then a model or a flag that suits only one says which.
    is_quantity = request.model == "linear" or "epsilon" in request.parameters
    if is_quantity and dataset.target.values is not None:
        return "regression"
    task = "classification" if dataset.target.looks_like_classes() else "regression"
    announce(f"Taking this as {task}, from the target's values; --task changes that.")
    return task


def _one_class(dataset: Dataset, features: Features, request: Request, *, progress: bool) -> Model:
    request.models_for("one-class")
    settings = {"time_limit": request.time_limit, "n_jobs": request.n_jobs, "verbose": progress}
    estimator = OneClassSVM().set_params(**request.parameters, **settings)
    X = features.transform(dataset.inputs)
    with in_users_words(dataset.places):
        estimator.fit(X).set_params(time_limit=None, n_jobs=None, verbose=False)
    if timed_out := estimator.certificate_.reason == "time_limit":
        warn(f"--time-limit {request.time_limit:g} stopped the fit short of the optimum.")
    figures = {"task": "one-class", "model": "svm", "timed_out": timed_out}
    figures |= {"rows": len(dataset), "rows_fitted": len(dataset), **fit_summary(estimator)}
    background = background_of(dataset, features)
    return Model(Predictor(estimator), dataset.schema, features, figures, background)
