"""The steps from a table that has been read to a model of it."""

from typing import Any, NamedTuple

import numpy as np

from widemargin.base.progress import Meter
from widemargin.base.warning import warn
from widemargin.evaluation.metrics import ClassMetrics, ErrorMetrics
from widemargin.features.features import Features
from widemargin.features.unseen import Unseen
from widemargin.selection.comparison import Contest
from widemargin.selection.examples import Examples
from widemargin.selection.out_of_fold import baseline
from widemargin.selection.plan import EASIEST, Plan
from widemargin.selection.predictor import Predictor
from widemargin.selection.refit import Fits, LastFits
from widemargin.selection.request import Request
from widemargin.selection.samples import WholeTable
from widemargin.selection.wording import reworded
from widemargin.tables.dataset import Dataset
from widemargin.tables.parsing.columns import Table
from widemargin.tasks.common.background import background_of
from widemargin.tasks.common.reading import Announce
from widemargin.tasks.table import checks as cautions
from widemargin.tasks.table import summary
from widemargin.tasks.table.held_out import HeldOutRecord
from widemargin.tasks.table.model import Model

_SEARCH_ENDS = 0.6  # share of the time limit, on the clock
_ROWS_TO_PLAN_BY = 500


class TrainedModel(NamedTuple):
    model: Model
    is_draft: bool  # whether its estimator has still to be fitted to the whole table


class Training:
    """Searches without the held-out rows, scores on them, and fits everything.

    If the dataset is a sample of a `whole` table, the model may be a draft: its summary is final,
    but the caller must fit its estimator again, to the features of every row.
    """

    def __init__(
        self,
        dataset: Dataset,
        task: str,
        request: Request,
        started: float,
        whole: WholeTable | None,
    ) -> None:
        self._task, self._models = task, request.models_for(task)
        self._request, self._started = request, started
        self._examples = Examples(dataset, task, request, whole)
        self._warnings: list[str] = []

    def run(self, features: Features, meter: Meter, announce: Announce) -> TrainedModel:
        """`features` were learnt from all the rows, and serve only the last fit."""
        request, examples = self._request, self._examples
        dataset, y, are_classes = examples.dataset, examples.y, examples.are_classes
        if are_classes and examples.class_weight is None:
            self._warn(cautions.imbalance(examples.classes, examples.sizes))
        self._warn(cautions.leaks(dataset.inputs, features.columns, y, are_classes=are_classes))

        blind = examples.blind_features(features, request.scaling_for(self._task))
        searched, held = examples.searched, examples.held
        self._warn(cautions.twins(dataset.inputs, features.columns, y, searched, held))
        contest, plan = self._contest(blind, announce)
        winner = contest.run(self._started + _SEARCH_ENDS * request.time_limit, meter.part(0.7))
        if winner.trial is not None and len(held):
            self._warn(
                cautions.nothing_learnt(winner.trial.score, baseline(contest.compared).score)
            )
        deadline = self._started + request.time_limit
        fits = LastFits(examples, contest, plan, request, deadline, features, blind).of(winner)
        held_out, evidence = _scored(fits.checked, examples, blind)
        meter.advance(1.0)

        is_cut_short = fits.predictor.was_cut_short and not fits.is_draft
        self._warn_of_shortfalls(contest, fits, is_cut_short=is_cut_short)
        metric = "accuracy" if are_classes else "r2"
        figures = {
            "task": self._task,
            "target": dataset.target and dataset.target.name,
            "model": winner.model,
            "rows": examples.count,
            "rows_fitted": fits.rows,
            **summary.fit_summary(fits.predictor.estimator),
            "metric": metric if examples.class_weight is None else "weighted_accuracy",
            "comparison": summary.comparison(contest),
            "held_out": held_out,
            "low_rank": fits.duel and fits.duel._asdict(),
            "timed_out": contest.timed_out or is_cut_short,
            "warnings": self._warnings,
        }
        background = background_of(dataset, fits.features, y)
        model = Model(fits.predictor, dataset.schema, fits.features, figures, background, evidence)
        return TrainedModel(model, fits.is_draft)

    def _warn(self, message: str | None) -> None:
        if message is not None:
            self._warnings.append(message)
            warn(message)

    def _contest(self, features: Features, announce: Announce) -> tuple[Contest, Plan]:
        examples, request, models = self._examples, self._request, self._models
        glimpse = examples.matrix(features, examples.searched[:_ROWS_TO_PLAN_BY])
        plan = Plan.of(glimpse, len(examples.classes), request.time_limit, frugal=request.is_frugal)
        if len(models) > 1:
            for model in filter(plan.obstacle, models):
                announce(f"Not trying --model {model}: {plan.obstacle(model)}.")
            models = tuple(model for model in models if not plan.obstacle(model))
        largest = max(max(plan.tuning_rows(m), plan.run_off_rows(m, EASIEST)) for m in models)
        sample = examples.sample(features, examples.searched[:largest])
        return Contest(models, sample, examples.count, plan, request), plan

    def _warn_of_shortfalls(self, contest: Contest, fits: Fits, *, is_cut_short: bool) -> None:
        limit, count = f"--time-limit {self._request.time_limit:g}", self._examples.count
        said = [] if fits.duel is None else [fits.duel.verdict(self._request.time_limit)]
        if fits.rows < count:
            said.append(
                f"To fit within {limit} and in memory, the model learnt from {fits.rows:,} of the "
                f"{count:,} rows, drawn at random. A higher limit may let it use more."
            )
        self._warn(" ".join(said) or None)
        for entry in contest.entries:
            if entry.trial is None and entry.fault:
                self._warn(
                    f"--model {entry.model} has no score in the folds: {reworded(entry.fault)}"
                )
        if contest.timed_out:
            unscored = ", and left no held-out score" * (fits.checked is None)
            self._warn(
                f"{limit} cut the search short{unscored}. "
                "Another run may choose differently. Raise it to finish."
            )
        if is_cut_short:
            self._warn(f"{limit} stopped the last fit short of the optimum. Raise it to finish.")


def _scored(
    predictor: Predictor | None, examples: Examples, features: Features
) -> tuple[dict[str, Any] | None, HeldOutRecord | None]:
    """Its figures and its record on the held-out rows."""
    if predictor is None:
        return None, None
    truth, known = examples.y[examples.held], examples.y[examples.searched]
    held = examples.dataset.take(examples.held)
    predictions, probabilities = predictor.outputs(features.transform(held.inputs, Unseen()))
    predictions, table = examples.coded(predictions), held.inputs
    columns = [table[name] for name in features.columns] if isinstance(table, Table) else []
    evidence = HeldOutRecord.of(truth, predictions, probabilities, held.places, columns)
    if examples.are_classes:
        hits = ClassMetrics(examples.classes)
        hits.add(truth, predictions, probabilities)
        trivial = float(np.mean(truth == np.bincount(known).argmax()))
        return hits.figures() | {"baseline": trivial}, evidence
    errors, guess = ErrorMetrics(predictor.usual_half_width()), ErrorMetrics()
    errors.add(truth, predictions)
    guess.add(truth, np.full(len(truth), known.mean()))
    return errors.figures() | {"baseline": guess.figures()["r2"]}, evidence
