"""`explain`: why a model gives each row the output that it does."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from widemargin.base.progress import Meter, patient_meter
from widemargin.estimators.common.kernel_choice import count_rows, take_rows
from widemargin.estimators.svm.base import KernelMachine
from widemargin.insight.explanations.contrasts import Contrast, between, leading_classes
from widemargin.insight.explanations.explanation import Explanation, SupportVector
from widemargin.insight.explanations.inputs import Sheet, Subject, subject_of
from widemargin.insight.explanations.totals import ShapleyTotals
from widemargin.insight.shapley.game import Game, framed_like
from widemargin.insight.shapley.values import as_floats, cost
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, is_sparse
from widemargin.native.threads import Team, thread_count
from widemargin.selection.flags import check_flag
from widemargin.tasks.common.background import BACKGROUND_ROWS, evenly, made_up_rows
from widemargin.tasks.common.reading import Announce, Read, silence
from widemargin.tasks.common.widths import is_from_libsvm, matched, widened

OVERVIEW_ROWS = 1000
_OVERVIEW_COST = 3e9  # rough nanoseconds on one core
_OVERVIEW_VALUES = 1 << 23
# Rows and background rows, from the best to the cheapest.
_OVERVIEW_SIZES = [(OVERVIEW_ROWS, 100), (400, 100), (400, 50), (200, 50), (200, 25), (100, 25)]
_OVERVIEW_SIZES += [(100, 12), (50, 12), (25, 10), (10, 5)]


def explain(
    model: Any,
    rows: Any,
    background: Any = None,
    *,
    read: Read = None,
    n_jobs: int | None = None,
    verbose: bool | None = None,
) -> Explanation:
    """Share each row's output among its features, by their Shapley values.

    The values are exact for linear models and for the RBF and polynomial kernels. For other
    kernels they are sampled, and come with standard errors.

    Parameters
    ----------
    model
        A fitted estimator, a table model, or a result or model of `outliers`.
    rows
        As the model's `predict` takes them.
    background : like `rows`, optional
        An absent feature takes its values from these rows. By default, a table model uses its
        summary of the training rows. A bare kernel SVM uses up to 100 of its support vectors, and a
        bare linear model the `rows` themselves, or zeros if there is only one.
    read : dict, optional
        As for `fit`.
    n_jobs : int, optional
        Threads. By default as many as the model predicts with.
    verbose : bool, optional
        Whether to show progress on standard error. By default it shows after two seconds.
    """
    return explain_rows(model, rows, background, read, n_jobs, verbose=verbose)


def explain_rows(
    model: Any,
    rows: Any,
    background: Any,
    read: Read,
    n_jobs: int | None,
    *,
    verbose: bool | None = None,
    announce: Announce = silence,
    numbers: list[int] | None = None,
) -> Explanation:
    """`numbers` picks some of the rows, counted from 1."""
    check_flag("n_jobs", n_jobs)
    subject = subject_of(model, rows, background)
    if read is not None and subject.schema is None:
        raise ValueError("read applies only to a model of a table, and this one takes arrays.")
    subject.check_size(1)
    sheet = subject.read(rows, "rows", read, announce)
    if background is None:
        Z, name = _default_background(subject, sheet.X)
    else:
        Z, name = subject.read(background, "background", read, announce).X, "the given rows"
    if numbers:
        sheet = sheet.picked(numbers)
    subject.check_size(sheet.X.shape[0])
    with patient_meter("Explaining", visible=verbose) as meter:
        return _explained(subject, sheet, Z, name, n_jobs, meter)


def overview(model: Any, rows: Matrix | None = None, *, made_up: int = 0) -> Explanation:
    """Of the rows that a model keeps, for its `importance` and `telling_words`, within seconds.

    A costly model is given fewer background rows, and then fewer rows. Their number follows from
    sizes and not from a clock, so one model always gives one overview. `rows` are features to
    explain in place of those that it keeps. With `made_up`, so many made-up rows stand in for them.
    """
    subject = subject_of(model, rows)
    keeps = subject.background is not None or isinstance(subject.estimator, KernelMachine)
    if rows is None and not keeps:
        raise ValueError("This model keeps no rows, so its explanation needs some to be given.")
    subject.check_size(1)
    Z, name = _default_background(subject, rows)
    X = Z if rows is None else as_floats(rows, sparse=is_sparse(rows))
    if made_up:
        if rows is not None or not (subject.background and subject.background.is_made_up):
            X = made_up_rows(X, subject.features)
        X = X[evenly(X.shape[0], made_up)]
    is_many = len(subject.predictor.classes) > 2
    contrast = between(subject.estimator, 0, 1) if is_many else subject.contrast
    function, players = (
        contrast.function(subject.estimator),
        subject.players(X.shape[1], by_word=True),
    )
    most = max(_OVERVIEW_VALUES // (len(subject.columns) or X.shape[1]), 1)
    for count, others in _OVERVIEW_SIZES:
        game = Game(X[evenly(X.shape[0], min(count, most))], Z[evenly(Z.shape[0], others)], players)
        if cost(function, game) <= _OVERVIEW_COST:
            break
    sheet = Sheet(game.rows, subject.cells(game.rows))
    return _explained(subject, sheet, game.background, name, None, Meter(None))


def _default_background(subject: Subject, X: Matrix | None) -> tuple[Matrix, str]:
    estimator = subject.estimator
    if subject.background is not None:
        rows, is_made_up = subject.background
        return rows, f"the {'summary of the ' * is_made_up}training rows that the model keeps"
    if isinstance(estimator, KernelMachine):
        vectors = getattr(estimator, "_support_rows", estimator.support_vectors_)
        if count := count_rows(vectors):
            chosen = take_rows(vectors, evenly(count, BACKGROUND_ROWS))
            return as_floats(chosen, sparse=is_sparse(chosen)), "the model's support vectors"
    if X is not None and X.shape[0] > 1:
        return X, "the explained rows themselves"
    return np.zeros((1, estimator.n_features_in_)), "a row of zeros"


def _explained(
    subject: Subject, sheet: Sheet, Z: Matrix, name: str, n_jobs: int | None, meter: Meter
) -> Explanation:
    width = max(sheet.X.shape[1], Z.shape[1])
    estimator, X = matched(subject.estimator, widened(sheet.X, width))
    width, names = X.shape[1], subject.names(X.shape[1])
    game = Game(X, widened(Z, width), subject.players(width))
    subject = replace(subject, predictor=replace(subject.predictor, estimator=estimator))
    with Team(thread_count(estimator.n_jobs if n_jobs is None else n_jobs)) as team:
        choices, contrasts, pairs = _choices(subject, X, team)
        totals = ShapleyTotals(subject, game, choices.shape[1], team)
        for place, contrast in enumerate(contrasts):
            rows, targets = np.nonzero(choices == place)
            totals.add(contrast, rows, int(targets[0]), meter.part(len(rows) / choices.size))
    if not (np.isfinite(totals.values).all() and np.isfinite(totals.outputs).all()):
        raise ValueError("These rows are too far from the training rows to compute with.")
    last = 0 if choices.shape[1] == 1 else slice(None)
    X = X.copy()  # the result outlives the call, and the caller may change its own rows
    cells = X if sheet.cells is None else sheet.cells
    return Explanation(
        totals.values[..., last],
        totals.base_values[..., last],
        totals.outputs[..., last],
        subject.output_name,
        names,
        pairs,
        None if totals.errors is None else totals.errors[..., last],
        totals.words(),
        name,
        widened(cells, len(names)),
        functools.partial(_support_vectors, subject, X, [contrasts[k] for k in choices[:, 0]]),
    )


def _choices(
    subject: Subject, X: Matrix, team: Team
) -> tuple[Array, list[Contrast], list[tuple[Any, Any]] | None]:
    """Each row's and target's place among some contrasts; those; and the rows' classes."""
    estimator, count = subject.estimator, X.shape[0]
    if len(subject.predictor.classes) > 2:
        assert subject.labels is not None
        leaders = leading_classes(subject.predictor, _as_fitted(estimator, X), team)
        distinct, choices = np.unique(leaders, axis=0, return_inverse=True)
        contrasts = [between(estimator, *pair) for pair in distinct.tolist()]
        return choices.reshape(-1, 1), contrasts, list(map(tuple, subject.labels[leaders].tolist()))
    if isinstance(estimator, KernelMachine) or len(estimator.coef_.shape) == 1:
        return np.zeros((count, 1), np.intp), [subject.contrast], None
    targets = range(estimator.coef_.shape[0])
    contrasts = [subject.contrast._replace(places=(target,)) for target in targets]
    return np.tile(targets, (count, 1)), contrasts, None


def _as_fitted(estimator: Any, X: Matrix) -> Any:
    return framed_like(getattr(estimator, "_support_rows", None), X)


def _support_vectors(
    subject: Subject, X: Matrix, contrasts: list[Contrast], row: int, count: int
) -> list[SupportVector]:
    machine = subject.estimator
    if not isinstance(machine, KernelMachine):
        raise ValueError(f"{type(machine).__name__} has no support vectors.")
    function, used = contrasts[row].expansion(machine)
    terms = function.terms(X[[row]])
    if subject.detector is not None:
        own = subject.detector.own_places(X[[row]])[0]
        terms, used = terms[used != own], used[used != own]
    heaviest = np.argsort(-np.abs(terms), kind="stable")[:count]
    places = used[heaviest]
    vectors = take_rows(getattr(machine, "_support_rows", machine.support_vectors_), places)
    is_known = subject.features is None and hasattr(machine, "support_")
    is_known = is_known and not is_from_libsvm(machine)
    training_rows = machine.support_[places].tolist() if is_known else [None] * len(places)
    parts = places.tolist(), terms[heaviest].tolist(), training_rows, subject.cells(vectors)
    return list(map(SupportVector, *parts))
