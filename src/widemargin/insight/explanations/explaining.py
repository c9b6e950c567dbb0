"""`explain`: why a model gives each row the output that it does."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from widemargin.base.progress import Meter, patient_meter
from widemargin.insight.explanations.contrasts import (
    expansion_of,
    function_of,
    inverse_of,
    leading_classes,
)
from widemargin.insight.explanations.directions import Response, responses
from widemargin.insight.explanations.explanation import Explanation, SupportVector
from widemargin.insight.explanations.inputs import Inputs, ReadRows
from widemargin.insight.explanations.totals import ShapleyTotals, linked_cost
from widemargin.insight.shapley.game import Game
from widemargin.insight.shapley.values import as_floats, cost
from widemargin.native.matrices import with_width
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, is_sparse
from widemargin.native.threads import Team, thread_count
from widemargin.predictors.heads import ClassHead, Contrast
from widemargin.predictors.predictor import Predictor
from widemargin.predictors.supplied import count_rows, take_rows
from widemargin.selection.flags import check_flag
from widemargin.tables.cells.text import quoted
from widemargin.tasks.common.background import BACKGROUND_ROWS, evenly, made_up_rows
from widemargin.tasks.common.reading import Announce, Read, silence
from widemargin.tasks.table.parts import ModelParts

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

    The values are exact for linear models and for the RBF, Laplacian and polynomial kernels. For
    other kernels they are sampled, and come with standard errors. So they are for a transformed
    or floored target, if there are too many columns and rows to try every subset of the columns.

    Parameters
    ----------
    model
        A fitted estimator, alone or after scalers in a pipeline; a table model; or a result or
        model of `outliers`.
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
    inputs = Inputs(model)
    if read is not None and inputs.parts.schema is None:
        raise ValueError("read applies only to a model of a table, and this one takes arrays.")
    inputs.check_size(1)
    found = inputs.read(rows, "rows", read, announce)
    if background is None:
        Z, name = _default_background(inputs, found.X)
    else:
        Z, name = inputs.read(background, "background", read, announce).X, "the given rows"
    if numbers:
        found = found.picked(numbers)
    inputs.check_size(found.X.shape[0])
    with patient_meter("Explaining", visible=verbose) as meter:
        return _explained(inputs, found, Z, name, n_jobs, meter)


def overview(model: Any, rows: Matrix | None = None, *, made_up: int = 0) -> Explanation:
    """Of the rows that a model keeps, for its `importance` and `telling_words`, within seconds.

    A costly model is given fewer background rows, and then fewer rows. Their number follows from
    sizes and not from a clock, so one model always gives one overview. `rows` are features to
    explain in place of those that it keeps. With `made_up`, so many made-up rows stand in for them.
    """
    inputs = Inputs(model)
    keeps = inputs.parts.background is not None or inputs.predictor.kernel
    if rows is None and not keeps:
        raise ValueError("This model keeps no rows, so its explanation needs some to be given.")
    inputs.check_size(1)
    Z, name = _default_background(inputs, rows)
    X = Z if rows is None else as_floats(rows, sparse=is_sparse(rows))
    if made_up:
        if rows is not None or not (inputs.parts.background and inputs.parts.background.is_made_up):
            X = made_up_rows(X, inputs.features)
        X = X[evenly(X.shape[0], made_up)]
    contrast = _choices(inputs.parts, inputs.predictor, X[:1])[1][0]
    function, players = (
        function_of(inputs.predictor, contrast),
        inputs.players(X.shape[1], by_word=True),
    )
    most = max(_OVERVIEW_VALUES // (len(inputs.columns) or X.shape[1]), 1)
    for count, others in _OVERVIEW_SIZES:
        game = Game(X[evenly(X.shape[0], min(count, most))], Z[evenly(Z.shape[0], others)], players)
        is_linked = inverse_of(inputs.predictor)
        if (
            linked_cost(function, game)[0] if is_linked else cost(function, game)
        ) <= _OVERVIEW_COST:
            break
    found = ReadRows(game.rows, inputs.cells(game.rows))
    return _explained(inputs, found, game.background, name, None, Meter(None))


def of_features(model: Any, X: Matrix) -> Explanation:
    """Of a few rows that are features already."""
    inputs = Inputs(model)
    Z, name = _default_background(inputs, X)
    return _explained(inputs, ReadRows(X, inputs.cells(X)), Z, name, None, Meter(None))


def directions(model: Any, rows: Matrix | None, columns: list[int]) -> dict[int, Response]:
    """For a model with one output. `rows` are as for `overview`."""
    inputs = Inputs(model)
    X = _default_background(inputs, None)[0] if rows is None else rows
    X = as_floats(X, sparse=is_sparse(X))
    contrast = _choices(inputs.parts, inputs.predictor, X[:1])[1][0]
    return dict(responses(inputs, X, contrast, columns))


def _default_background(inputs: Inputs, X: Matrix | None) -> tuple[Matrix, str]:
    if inputs.parts.background is not None:
        rows, is_made_up = inputs.parts.background
        return rows, f"the {'summary of the ' * is_made_up}training rows that the model keeps"
    if count := count_rows(inputs.predictor.vectors):
        chosen = take_rows(inputs.predictor.vectors, evenly(count, BACKGROUND_ROWS))
        return as_floats(chosen, sparse=is_sparse(chosen)), "the model's support vectors"
    if X is not None and X.shape[0] > 1:
        return X, "the explained rows themselves"
    name = "the row that is scaled to zeros" if inputs.parts.scalers else "a row of zeros"
    return np.zeros((1, inputs.predictor.width)), name


def _explained(
    inputs: Inputs, rows: ReadRows, Z: Matrix, name: str, n_jobs: int | None, meter: Meter
) -> Explanation:
    predictor, X = inputs.predictor.matched(with_width(rows.X, max(rows.X.shape[1], Z.shape[1])))
    predictor = replace(predictor, n_jobs=predictor.n_jobs if n_jobs is None else n_jobs)
    width, names = X.shape[1], inputs.names(X.shape[1])
    game = Game(X, _at_width(Z, width), inputs.players(width))
    choices, contrasts, pairs = _choices(inputs.parts, predictor, X)
    with Team(thread_count(predictor.n_jobs)) as team:
        totals = ShapleyTotals(inputs, predictor, game, choices.shape[1], team)
        for place, contrast in enumerate(contrasts):
            own, targets = np.nonzero(choices == place)
            totals.add(contrast, own, int(targets[0]), meter.part(len(own) / choices.size))
    if not (np.isfinite(totals.values).all() and np.isfinite(totals.outputs).all()):
        raise ValueError("These rows are too far from the training rows to compute with.")
    last = 0 if choices.shape[1] == 1 else slice(None)
    X = X.copy()  # the result outlives the call, and the caller may change its own rows
    chosen = [contrasts[k] for k in choices[:, 0]]
    labels = inputs.parts.labels
    has_two_classes = predictor.task == "classification" and len(labels) == 2
    return Explanation(
        totals.values[..., last],
        totals.base_values[..., last],
        totals.outputs[..., last],
        _output_name(inputs.parts),
        names,
        pairs,
        None if totals.errors is None else totals.errors[..., last],
        totals.words(),
        name,
        _at_width(X if rows.cells is None else rows.cells, len(names)),
        functools.partial(_support_vectors, inputs, predictor, X, chosen),
        None if rows.files is None else rows.files.tolist(),
        rows.images,
        (inputs.image.rows, inputs.image.columns) if inputs.image else None,
        tuple(labels[inputs.parts.order].tolist()) if has_two_classes else (),
    )


def _at_width(X: Matrix, width: int) -> Matrix:
    return X[:, :width] if X.shape[1] > width else with_width(X, width)


def _choices(
    parts: ModelParts, predictor: Predictor, X: Matrix
) -> tuple[Array, list[Contrast], list[tuple[Any, Any]] | None]:
    """Each row's and target's place among some contrasts; those; and the rows' classes."""
    if isinstance(head := predictor.head, ClassHead) and len(head.classes) > 2:
        leaders = leading_classes(predictor, X)
        distinct, choices = np.unique(leaders, axis=0, return_inverse=True)
        contrasts = [head.between(*pair) for pair in distinct.tolist()]
        return choices.reshape(-1, 1), contrasts, list(map(tuple, parts.labels[leaders].tolist()))
    # As in `RowDetector.score`, which is minus the decision function over the offset.
    factor = 1 / float(predictor.intercepts[0]) if parts.detector else 1.0 - 2 * parts.order[0]
    targets = range(1 if predictor.kernel else predictor.function.linear_weights.shape[0])
    contrasts = [Contrast((target,), (float(factor),)) for target in targets]
    return np.tile(targets, (X.shape[0], 1)), contrasts, None


def _output_name(parts: ModelParts) -> str:
    task, labels = parts.predictor.task, parts.labels[parts.order]
    if parts.detector:
        return "the outlier score"
    if task == "regression":
        is_named = parts.target and parts.target.name
        return f"the prediction of {quoted(is_named)}" if is_named else "the prediction"
    if task == "one-class":
        return "the decision function, which is negative for outliers"
    if len(labels) > 2:
        return "the score of the winner against the runner-up"
    return f"the score of {quoted(str(labels[1]))} against {quoted(str(labels[0]))}"


def _support_vectors(
    inputs: Inputs, predictor: Predictor, X: Matrix, contrasts: list[Contrast], row: int, count: int
) -> list[SupportVector]:
    machine, detector = inputs.parts.estimator, inputs.parts.detector
    if predictor.kernel is None:
        raise ValueError(f"{type(machine).__name__} has no support vectors.")
    if getattr(machine, "_rests_on_weights", False):
        raise ValueError(
            "The fit did not converge, so the support vectors do not add up to the prediction. "
            "Scale the columns, or raise time_limit."
        )
    function, used = expansion_of(predictor, contrasts[row])
    terms = function.terms(X[[row]])
    if detector is not None:
        own = detector.own_places(X[[row]])[0]
        terms, used = terms[used != own], used[used != own]
    heaviest = np.argsort(-np.abs(terms), kind="stable")[:count]
    places = used[heaviest]
    is_known = inputs.features is None and predictor.first_index is None
    is_known = is_known and hasattr(machine, "support_")
    training_rows = machine.support_[places].tolist() if is_known else [None] * len(places)
    cells = inputs.cells(take_rows(predictor.vectors, places))
    return list(map(SupportVector, places.tolist(), terms[heaviest].tolist(), training_rows, cells))
