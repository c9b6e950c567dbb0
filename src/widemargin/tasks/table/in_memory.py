"""From rows that have been read to a model: the task, the features, and the training."""

import dataclasses

from widemargin.base.progress import Meter, progress_bar
from widemargin.base.warning import warn
from widemargin.estimators.svm.one_class import OneClassSVM
from widemargin.features.features import Features, Recipe
from widemargin.selection.candidates.registry import candidates_for
from widemargin.selection.examples import WholeTable
from widemargin.selection.flags import in_users_words
from widemargin.selection.request import Request
from widemargin.tables.cells.text import counted, quoted
from widemargin.tables.dataset import Dataset
from widemargin.tasks.coefficients.sources import has_coefficients, kept_coefficients
from widemargin.tasks.common.background import background_of
from widemargin.tasks.common.reading import Announce
from widemargin.tasks.table.parts import ModelParts
from widemargin.tasks.table.summary import fit_summary
from widemargin.tasks.table.task_guess import has_classes
from widemargin.tasks.table.training import TrainedModel, Training


def fit_dataset(
    dataset: Dataset,
    request: Request,
    started: float,
    announce: Announce,
    *,
    named: bool,
    progress: bool,
    whole: WholeTable | None = None,
) -> TrainedModel:
    """`named` says that the caller chose the target. These rows may be a sample of a `whole`."""
    rows = len(dataset) if whole is None else whole.rows
    for note in _describe(dataset, rows, named=named), *dataset.notes:
        announce(note)
    if rows > len(dataset):
        announce(f"The columns and the model are chosen on a sample of {len(dataset):,} of them.")
    task = request.task or task_of(dataset, request, announce)
    training = None if task == "one-class" else Training(dataset, task, request, started, whole)
    if training is None:
        features = Features.learn(dataset.inputs, Recipe(request.scaling_for(task)))
    else:
        features = training.examples.features(
            training.examples.recipe(is_linear=False), blind=False
        )
    for note in features.notes():
        announce(f"  {note}")
    if request.fixes_units and request.scale is None:
        announce("Numbers are not scaled, as --gamma is in their units; --scale auto scales them.")
    if training is None:
        trained = TrainedModel(
            _one_class(dataset, rows, features, request, progress=progress), False
        )
    else:
        with progress_bar("Choosing and fitting", visible=progress) as bar:
            trained = training.run(Meter(bar.part(1.0)), announce)
    parts = trained.parts
    assert parts.features is not None
    parts.summary["columns"] = [dataclasses.asdict(each) for each in parts.features.decisions]
    is_asked = request.model in ("linear", "logistic") and not parts.summary["timed_out"]
    if training and is_asked and has_coefficients(parts) and rows == len(dataset):
        rows_used = training.examples.dataset, training.examples.y
        parts.summary["coefficients"] = kept_coefficients(parts, *rows_used, request.time_limit)
    return trained


def _describe(dataset: Dataset, rows: int, *, named: bool) -> str:
    if dataset.places.are_files:
        return f"Read {counted(rows, dataset.places.unit)}."
    noun = "column" if dataset.schema.columns else "feature"
    text = f"Read {counted(rows, 'row')} with {counted(dataset.schema.width, noun)}"
    if dataset.target is None or dataset.schema.target_position is None:
        return f"{text}."
    default = "" if named else " (--target changes that)"
    return f"{text} and the target {quoted(dataset.target.name)}{default}."


def task_of(dataset: Dataset, request: Request, announce: Announce) -> str:
    assert dataset.target is not None
    # Whole numbers may be either, and then a model or a flag that suits only one says which.
    is_quantity = request.model == "linear" or "epsilon" in request.parameters
    if is_quantity and dataset.target.values is not None:
        return "regression"
    task = "classification" if has_classes(dataset) else "regression"
    announce(f"Taking this as {task}, from the target's values; --task changes that.")
    return task


def _one_class(
    dataset: Dataset, rows: int, features: Features, request: Request, *, progress: bool
) -> ModelParts:
    candidates_for(request, "one-class")
    settings = {"time_limit": request.time_limit, "n_jobs": request.n_jobs, "verbose": progress}
    estimator = OneClassSVM().set_params(**request.parameters, **settings)
    X = features.transform(dataset.inputs)
    with in_users_words(dataset.places):
        estimator.fit(X).set_params(time_limit=None, n_jobs=None, verbose=False)
    if timed_out := estimator.certificate_.reason == "time_limit":
        warn(f"--time-limit {request.time_limit:g} stopped the fit short of the optimum.")
    if rows > len(dataset):  # a share nu of them all would be support vectors
        warn(f"The model learnt from {len(dataset):,} of the {rows:,} rows, drawn at random.")
    figures = {"task": "one-class", "model": "svm", "timed_out": timed_out}
    figures |= {"rows": rows, "rows_fitted": len(dataset), **fit_summary(estimator)}
    background = background_of(dataset, features)
    return ModelParts(estimator, {}, dataset.schema, features, figures, background)
