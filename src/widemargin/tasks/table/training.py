"""The steps from a table that has been read to a model of it."""

from typing import Any, NamedTuple

import numpy as np

from widemargin.base.progress import Meter
from widemargin.base.warning import warn
from widemargin.evaluation.metrics import Predictions
from widemargin.features.learnt.design import CrossFitted
from widemargin.selection.candidates.candidate import Candidate, Fitted
from widemargin.selection.candidates.registry import candidates_for
from widemargin.selection.comparison import ModelComparison
from widemargin.selection.examples import Examples, WholeTable
from widemargin.selection.refit import Refit, refit, refit_at_random
from widemargin.selection.request import Request
from widemargin.tables.cells.text import quoted
from widemargin.tables.dataset import Dataset
from widemargin.tables.parsing.columns import Table
from widemargin.tasks.common.background import background_of
from widemargin.tasks.common.reading import Announce
from widemargin.tasks.table import checks, summary
from widemargin.tasks.table.parts import ModelParts
from widemargin.tasks.table.scores.gallery import Gallery
from widemargin.tasks.table.scores.held_out import HeldOutRecord

_SEARCH_ENDS = 0.6  # share of the time limit, on the clock


class TrainedModel(NamedTuple):
    parts: ModelParts
    is_draft: bool  # whether its estimator has still to be fitted to the whole table
    mean_weight: float = 1.0  # by which the rows' weights were divided
    crossed: CrossFitted | None = None  # features of the sample's rows, for that fit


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
        self._kinds, self._request, self._started = candidates_for(request, task), request, started
        self.examples = Examples(dataset, task, request, whole)
        self._warnings: list[str] = []

    def run(self, meter: Meter, announce: Announce) -> TrainedModel:
        request, examples = self._request, self.examples
        for name in examples.validation.detected:
            is_time = name == examples.validation.time
            rows, flag = ("later rows", "--no-time") if is_time else ("new values", "--no-group")
            announce(
                f"Rows are split by {quoted(name)}, as a model clearly does worse on {rows}. "
                f"{flag} says that the rows are independent."
            )
        comparison = ModelComparison(self._candidates(announce))
        self._check(comparison.candidates[0].features.columns)
        winner = comparison.winner(
            self._started + _SEARCH_ENDS * request.time_limit, meter.part(0.7)
        )
        if winner.out_of_fold and len(examples.held) and (trivial := comparison.baseline()):
            self._warn(checks.nothing_learnt(winner.out_of_fold, trivial))
        fits = refit(winner, self._started + request.time_limit)
        final, (held_out, record, gallery) = fits.final, scored(fits.checked, examples)
        if held_out and winner.out_of_fold and examples.validation.time is not None:
            earlier = winner.out_of_fold.predictions
            held_out["intervals"] = examples.metric.for_a_new_period(held_out["intervals"], earlier)
        validation = examples.validation.summary() | {"weight": request.weight or None}
        validation["random_split"] = self._at_random(winner) if held_out else None
        meter.advance(1.0)

        is_cut_short = final.was_cut_short and not fits.is_draft
        self._warn_of_shortfalls(comparison, fits, is_cut_short=is_cut_short)
        dataset = examples.dataset
        figures = {
            "task": examples.task,
            "target": dataset.target and dataset.target.name,
            "model": winner.name,
            "rows": examples.count,
            "rows_fitted": final.rows,
            **summary.fit_summary(final.estimator),
            "metric": examples.metric.name,
            **summary.decision(examples, final),
            "validation": validation,
            "comparison": summary.comparison(comparison),
            "held_out": held_out,
            "low_rank": fits.low_rank and fits.low_rank._asdict(),
            "kernel_weights": summary.kernel_weights(final),
            "averaged_with": final.averaged_with,
            "selected": summary.selected(final.estimator, dataset.schema, final.features),
            "timed_out": comparison.timed_out or is_cut_short,
            "warnings": self._warnings,
        }
        background = background_of(dataset, final.features, examples.y)
        table = dataset.schema, final.features, figures, background, record
        parts = ModelParts(final.estimator, final.head, *table, gallery=gallery)
        crossed = final.crossed.renumbered(dataset.places.numbers) if final.crossed else None
        return TrainedModel(parts, fits.is_draft, examples.mean_weight, crossed)

    def _at_random(self, winner: Candidate) -> dict[str, Any] | None:
        if self.examples.validation.is_random:
            return None
        fitted, examples = refit_at_random(winner, self._started + self._request.time_limit)
        if fitted is None:
            return None
        held, metric = examples.held, examples.metric
        found = _held_out_predictions(fitted, examples)
        intervals = metric.intervals(found, examples.splitter.take(held).units)
        return metric.scores(found) | {"rows": len(held), "intervals": intervals}

    def _check(self, used: list[str]) -> None:
        examples, inputs = self.examples, self.examples.dataset.inputs
        is_plain = examples.metric.name in ("log_loss", "accuracy") and examples.rule.pinned is None
        if examples.are_classes and examples.class_weight is None and is_plain:
            self._warn(checks.imbalance(examples.classes, examples.sizes))
        self._warn(checks.leaks(inputs, used, examples.y, are_classes=examples.are_classes))

    def _warn(self, message: str | None) -> None:
        if message is not None:
            self._warnings.append(message)
            warn(message)

    def _candidates(self, announce: Announce) -> list[Candidate]:
        is_named = len(self._kinds) == 1
        found = [k(self.examples) for k in self._kinds if is_named or k.suits(self.examples)]
        if len(found) == 1:
            return found
        for each in found:
            if obstacle := each.obstacle():
                announce(f"Not trying --model {each.name}: {obstacle}.")
        return [each for each in found if not each.obstacle()]

    def _warn_of_shortfalls(
        self, comparison: ModelComparison, fits: Refit, *, is_cut_short: bool
    ) -> None:
        limit, count = f"--time-limit {self._request.time_limit:g}", self.examples.count
        said = [] if fits.low_rank is None else [fits.low_rank.verdict(self._request.time_limit)]
        if fits.final.rows < count:
            said.append(
                f"To fit within {limit} and in memory, the model learnt from {fits.final.rows:,} "
                f"of the {count:,} rows, drawn at random. A higher limit may let it use more."
            )
        self._warn(" ".join(said) or None)
        for entry in comparison.candidates:
            if entry.out_of_fold is None and entry.fault:
                self._warn(f"--model {entry.name} has no score in the folds: {entry.fault}")
        if comparison.timed_out:
            unscored = ", and left no held-out score" * (fits.checked is None)
            self._warn(
                f"{limit} cut the search short{unscored}. "
                "Another run may choose differently. Raise it to finish."
            )
        if is_cut_short:
            self._warn(f"{limit} stopped the last fit short of the optimum. Raise it to finish.")


def _held_out_predictions(fitted: Fitted, examples: Examples) -> Predictions:
    """A regressor's come with the intervals that `predict` would give."""
    found = examples.predictions(fitted.predictor, fitted.features, examples.held)
    if examples.are_classes:
        return found
    parts = ModelParts(fitted.estimator, fitted.head, features=fitted.features)
    bounds = parts.intervals(examples.dataset.take(examples.held), found.predicted, None)
    return found._replace(probabilities=bounds)


def scored(
    fitted: Fitted | None, examples: Examples
) -> tuple[dict[str, Any] | None, HeldOutRecord | None, Gallery | None]:
    """Its figures and its record on the held-out rows, and some of them if they are files."""
    if fitted is None:
        return None, None, None
    held, metric = examples.dataset.take(examples.held), examples.metric
    found = _held_out_predictions(fitted, examples)
    table, chances = held.inputs, found.probabilities if examples.are_classes else None
    columns = [table[name] for name in fitted.features.columns] if isinstance(table, Table) else []
    record = HeldOutRecord.of(found.truth, found.predicted, chances, held.places, columns)
    known, weights = examples.y[examples.searched], examples.row_weights[examples.searched]
    figures = metric.accumulated(found).figures() | {
        "score": metric(found),
        "intervals": metric.intervals(found, examples.splitter.take(examples.held).units),
        "blocks": len(np.unique(found.blocks)),
    }
    if metric.costs is not None:
        figures["cost"] = figures["score"]
    guess = (
        np.bincount(known, weights).argmax()
        if examples.are_classes
        else np.average(known, weights=weights)
    )
    trivial = metric.scores(found._replace(predicted=np.full(len(held), guess), probabilities=None))
    if examples.are_classes:
        figures |= {"classes": examples.classes.tolist(), "baseline": trivial["accuracy"]}
        gallery = Gallery.of([held], examples.classes, found.truth, found.predicted, chances)
        return figures, record, gallery
    return figures | {"baseline": trivial["r2"]}, record, None
