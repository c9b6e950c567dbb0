"""The steps from a table that has been read to a model of it."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from widemargin.compute.jit import clock
from widemargin.compute.memory import Array
from widemargin.estimators.labels import class_multipliers
from widemargin.estimators.progress import Meter
from widemargin.estimators.tuning.intervals import ranked_errors
from widemargin.estimators.warning import warn
from widemargin.tables.cells import quoted
from widemargin.tables.columns import Table
from widemargin.tables.dataset import Dataset
from widemargin.tables.features import Features
from widemargin.tables.unseen import Unseen
from widemargin.workflow import cautions, samples, summary
from widemargin.workflow.background import background_of
from widemargin.workflow.choosing import Contest
from widemargin.workflow.contenders import Contender
from widemargin.workflow.evidence import Evidence
from widemargin.workflow.low_rank import Duel, losses, low_rank_of, verdict
from widemargin.workflow.metrics import ClassTally, ErrorTally
from widemargin.workflow.model import Model
from widemargin.workflow.plan import EASIEST, Plan
from widemargin.workflow.predictor import Predictor, sigmoids_against_the_rest
from widemargin.workflow.reading import Announce, check_sizes
from widemargin.workflow.request import Request
from widemargin.workflow.samples import Whole
from widemargin.workflow.trials import baseline, outputs_of
from widemargin.workflow.wording import in_users_words, reworded

# Shares of the time limit, on the clock: when the search must end, and the least that a fit gets.
_SEARCH_ENDS, _LEAST_FOR_A_FIT = 0.6, 0.08
_ROWS_TO_PLAN_BY = 500
_MOST_ERRORS = 5000  # kept for intervals


class _Fits(NamedTuple):
    predictor: Predictor
    features: Features
    rows: int
    checked: Predictor | None  # its like, which never saw the held-out rows


class _Trial(NamedTuple):
    entry: Contender
    rows: int  # that its last fit can take
    fits: _Fits


class Training:
    """Searches without the held-out rows, scores on them, and fits everything.

    If the dataset is a sample of a `whole` table, the model may be a draft: its summary is final,
    but the caller must fit its estimator again, to the features of every row.
    """

    def __init__(
        self, dataset: Dataset, task: str, request: Request, started: float, whole: Whole | None
    ) -> None:
        assert dataset.target is not None
        self._dataset, self._request, self._started = dataset, request, started
        self._whole, self._count = whole, len(dataset) if whole is None else whole.rows
        self.is_draft = False
        self._task, self._models = task, request.models_for(task)
        self._classes, self._weights = np.empty(0), np.ones(len(dataset))
        self._sizes = np.array([self._count])  # of the classes
        self._class_weight: Any = None
        self._y: Array  # numbers, or places among the classes
        if task == "regression":
            self._answers = self._y = dataset.target.numbers()
            check_sizes(dataset.target.name, self._y, dataset.places)
            self._strata = np.zeros(len(dataset), np.intp)
        else:
            self._answers = dataset.target.labels()
            self._classes = np.array(sorted(set(self._answers.tolist())), self._answers.dtype)
            self._strata = self._y = self._classes.searchsorted(self._answers)
            self._class_weight = request.class_weight(self._classes)
            self._sizes = sizes = np.bincount(self._y)
            if whole is not None and whole.labels:
                self._sizes = np.maximum(whole.sizes(self._classes), sizes)
            self._weights = class_multipliers(self._class_weight, self._classes, sizes)[self._y]
        if (self._y == self._y[0]).all():
            raise ValueError(
                f"{dataset.places.source}: the target {quoted(dataset.target.name)} is "
                f"{quoted(dataset.target.words.cells()[0])} in every row. "
                "Learning needs at least two classes or values."
            )
        self._searched, self._held = samples.split(self._strata)
        if whole is not None:  # only rows that were drawn at random can give a fair score
            sought = np.isin(dataset.places.numbers[self._held], whole.sought)
            self._searched = np.append(self._searched, self._held[sought])
            self._held = self._held[~sought]
        self._warnings: list[str] = []

    def run(self, features: Features, meter: Meter, announce: Announce) -> Model:
        """`features` were learnt from all the rows, and serve only the last fit."""
        request, count = self._request, self._count
        if len(self._classes) and self._class_weight is None:
            self._warn(cautions.imbalance(self._classes, self._sizes))
        inputs, are_classes = self._dataset.inputs, bool(len(self._classes))
        self._warn(cautions.leaks(inputs, features.columns, self._y, are_classes=are_classes))

        blind = self._features_without_held_out(features)
        self._warn(cautions.twins(inputs, features.columns, self._y, self._searched, self._held))
        contest, plan = self._contest(blind, announce)
        winner = contest.run(self._started + _SEARCH_ENDS * request.time_limit, meter.part(0.7))
        if winner.trial is not None and len(self._held):
            self._warn(
                cautions.nothing_learnt(winner.trial.score, baseline(contest.compared).score)
            )
        self._low_rank: dict[str, Any] | None = None
        predictor, features, rows, checked = self._last_fits(winner, contest, plan, features, blind)
        held_out, evidence = (None, None) if checked is None else self._score(checked, blind)
        meter.advance(1.0)

        if self._low_rank is not None:
            say = self._warn if self._low_rank["chosen"] else announce
            say(verdict(self._low_rank, request.time_limit))
        is_cut_short = _was_cut_short(predictor) and not self.is_draft
        self._warn_of_shortfalls(contest, rows, is_cut_short=is_cut_short, unscored=checked is None)
        metric = "accuracy" if are_classes else "r2"
        figures = {
            "task": self._task,
            "target": self._dataset.target and self._dataset.target.name,
            "model": winner.model,
            "rows": count,
            "rows_fitted": rows,
            **summary.fit_summary(predictor.estimator),
            "metric": metric if self._class_weight is None else "weighted_accuracy",
            "comparison": summary.comparison(contest),
            "held_out": held_out,
            "low_rank": self._low_rank,
            "timed_out": contest.timed_out or is_cut_short,
            "warnings": self._warnings,
        }
        background = background_of(self._dataset, features, self._y)
        return Model(predictor, self._dataset.schema, features, figures, background, evidence)

    def _last_fits(
        self, winner: Contender, contest: Contest, plan: Plan, features: Features, blind: Features
    ) -> _Fits:
        count, at_hand, is_svm = self._count, len(self._dataset), winner.model == "svm"
        most = plan.last_rows(winner.model, winner.effort, count)
        most = count if self._request.is_one_svm else most
        fewer = self._searched[: plan.checking_rows(winner.model, winner.effort)]
        is_local = self._whole is None or most == count == at_hand
        if not is_local and (most == count or not is_svm):
            draft, self.is_draft = self._fit(winner, contest, blind, fewer), True
            contest.timed_out |= _was_cut_short(draft)
            is_fair = len(self._held) and not _was_cut_short(draft)
            return _Fits(draft, features, count, draft if is_fair else None)
        if len(self._held) and (most <= len(self._searched) or not is_local):
            rows = self._searched[:most]
            trial = (
                self._low_rank_trial(winner, contest, plan, blind, len(rows)) if is_svm else None
            )
            predictor = self._fit(winner, contest, blind, rows)  # one fit serves for both
            fits = _Fits(predictor, blind, len(rows), predictor)
            return fits if trial is None else self._better(trial, fits, contest, features)
        rows = np.concatenate([self._searched, self._held])[:most]
        predictor = self._fit(winner, contest, features, rows)
        checked = self._fit_for_checking(winner, contest, blind, fewer)
        return _Fits(predictor, features, len(rows), checked)

    def _low_rank_trial(
        self, winner: Contender, contest: Contest, plan: Plan, blind: Features, exact_rows: int
    ) -> _Trial | None:
        rarest = self._sizes.min() / self._count
        size = plan.low_rank(self._count, exact_rows, rarest, held=self._whole is None)
        if size is None:
            return None
        # A regressor's intervals come from its own errors, on rows that it leaves aside.
        aside = 0 if len(self._classes) else min(_MOST_ERRORS, len(self._searched) // 10)
        rows, rest = np.split(self._searched, [min(size.trial_rows, len(self._searched) - aside)])
        entry = low_rank_of(winner, size.landmarks, self._request)
        if (predictor := self._fit_for_checking(entry, contest, blind, rows)) is None:
            return None
        if aside:
            rest = rest[:_MOST_ERRORS]
            residuals = self._y[rest] - predictor.outputs(self._X(blind, rest))[0]
            predictor = replace(predictor, errors=ranked_errors(residuals, np.ones(len(rest))))
        return _Trial(entry, size.rows, _Fits(predictor, blind, len(rows), predictor))

    def _better(self, trial: _Trial, exact: _Fits, contest: Contest, features: Features) -> _Fits:
        """The low-rank SVM of all the rows that it can take, unless its trial is clearly worse."""
        held, tried = self._held, trial.fits.predictor
        X, truth, weights = self._X(exact.features, held), self._answers[held], self._weights[held]
        ours, theirs = (
            losses(truth, each.outputs(X)[0], weights, are_classes=bool(len(self._classes)))
            for each in (tried, exact.predictor)
        )
        duel = Duel.of(ours, theirs)
        self._low_rank = {"chosen": not duel.is_lost, "score": duel.low_rank}
        self._low_rank |= {"exact_score": duel.exact, "exact_rows": exact.rows}
        self._low_rank["landmarks"] = tried.estimator.n_components
        self._low_rank["exact_timed_out"] = _was_cut_short(exact.predictor)
        if duel.is_lost:
            return exact
        contest.timed_out |= _was_cut_short(exact.predictor)
        last, self.is_draft = tried, self._whole is not None
        if not self.is_draft:
            rows = np.concatenate([self._searched, held])[: trial.rows]
            last = replace(self._fit(trial.entry, contest, features, rows), errors=tried.errors)
        if _was_cut_short(last):  # only the trial is then known to be good
            contest.timed_out = True
            return trial.fits
        return _Fits(last, features, trial.rows, tried)

    def _warn(self, message: str | None) -> None:
        if message is not None:
            self._warnings.append(message)
            warn(message)

    def _features_without_held_out(self, features: Features) -> Features:
        if not len(self._held):
            return features
        try:
            rows, scaling = np.sort(self._searched), self._request.scaling_for(self._task)
            return Features.learn(self._dataset.take(rows).inputs, scaling)
        except ValueError:  # no column varies without those rows, so they cannot be spared
            self._searched, self._held = samples.shuffled(self._strata), self._held[:0]
            return features

    def _X(self, features: Features, rows: Array) -> Any:
        is_whole = np.array_equal(rows, np.arange(len(self._dataset)))  # then a copy is spared
        part = self._dataset if is_whole else self._dataset.take(rows)
        return features.transform(part.inputs, Unseen())

    def _contest(self, features: Features, announce: Announce) -> tuple[Contest, Plan]:
        classes, models = len(self._classes), self._models
        glimpse = self._X(features, self._searched[:_ROWS_TO_PLAN_BY])
        plan = Plan.of(glimpse, classes, self._request.time_limit, frugal=self._request.is_frugal)
        if len(models) > 1:
            for model in filter(plan.obstacle, models):
                announce(f"Not trying --model {model}: {plan.obstacle(model)}.")
            models = tuple(model for model in models if not plan.obstacle(model))
        largest = max(max(plan.tuning_rows(m), plan.run_off_rows(m, EASIEST)) for m in models)
        rows = self._searched[:largest]
        X = self._X(features, rows)
        sample = samples.Sample(X, self._y[rows], self._weights[rows], classes)
        return Contest(models, sample, self._count, plan, self._request), plan

    def _fit(
        self, winner: Contender, contest: Contest, features: Features, rows: Array
    ) -> Predictor:
        rows, limit = np.sort(rows), self._request.time_limit
        X, estimator = self._X(features, rows), clone(winner.estimator)
        estimator.time_limit = max(self._started + limit - clock(), _LEAST_FOR_A_FIT * limit)
        if len(self._classes):
            estimator.class_weight = self._class_weight
        is_paired = winner.model == "svm" and bool(len(self._classes))
        if is_paired:  # without the search's sigmoids, it must cross-validate for its own
            estimator.probability = winner.sigmoids is None
        with in_users_words(self._dataset.places.take(rows)):
            estimator.fit(X, self._answers[rows])
        estimator.set_params(time_limit=None, n_jobs=None)  # they belong to this run
        if is_paired and winner.sigmoids is not None:
            estimator.probability, estimator._sigmoids = True, winner.sigmoids

        predictor = Predictor(estimator, by_vote=is_paired and self._request.is_one_svm)
        trial, sample = winner.trial, contest.sample
        if winner.model == "linear-svm" and len(self._classes):
            if trial is None:  # the training rows' own scores are all there is
                scores, codes, weights = (
                    outputs_of(estimator, X),
                    self._y[rows],
                    self._weights[rows],
                )
            else:
                scores, codes = trial.outputs, sample.y[trial.tested]
                weights = sample.weights[trial.tested]
            return replace(predictor, sigmoids=sigmoids_against_the_rest(scores, codes, weights))
        if trial is not None and not len(self._classes):
            residuals = (sample.y[trial.tested] - trial.outputs)[:: 1 + trial.size // _MOST_ERRORS]
            return replace(predictor, errors=ranked_errors(residuals, np.ones(len(residuals))))
        return predictor

    def _fit_for_checking(
        self, winner: Contender, contest: Contest, features: Features, rows: Array
    ) -> Predictor | None:
        """The winner as it would be without the held-out rows."""
        if not len(self._held):
            return None
        try:
            with warnings.catch_warnings(action="ignore"):
                predictor = self._fit(winner, contest, features, rows)
        except ValueError:  # such as a nu that only just suits all the rows
            return None
        contest.timed_out |= _was_cut_short(predictor)
        return None if _was_cut_short(predictor) else predictor

    def _score(self, predictor: Predictor, features: Features) -> tuple[dict[str, Any], Evidence]:
        truth, known = self._y[self._held], self._y[self._searched]
        held = self._dataset.take(self._held)
        predictions, probabilities = predictor.outputs(features.transform(held.inputs, Unseen()))
        if len(self._classes):
            predictions = self._classes.searchsorted(predictions)
        table = held.inputs
        columns = [table[name] for name in features.columns] if isinstance(table, Table) else []
        evidence = Evidence.of(truth, predictions, probabilities, held.places, columns)
        if len(self._classes):
            hits = ClassTally(self._classes)
            hits.add(truth, predictions, probabilities)
            trivial = float(np.mean(truth == np.bincount(known).argmax()))
            return hits.figures() | {"baseline": trivial}, evidence
        errors, guess = ErrorTally(predictor.usual_reach()), ErrorTally()
        errors.add(truth, predictions)
        guess.add(truth, np.full(len(truth), known.mean()))
        return errors.figures() | {"baseline": guess.figures()["r2"]}, evidence

    def _warn_of_shortfalls(
        self, contest: Contest, rows: int, *, is_cut_short: bool, unscored: bool
    ) -> None:
        limit = f"--time-limit {self._request.time_limit:g}"
        if rows < self._count:
            self._warn(
                f"To fit within {limit} and in memory, the model learnt from {rows:,} of the "
                f"{self._count:,} rows, drawn at random. A higher limit may let it use more."
            )
        for entry in contest.entries:
            if entry.trial is None and entry.fault:
                self._warn(
                    f"--model {entry.model} has no score in the folds: {reworded(entry.fault)}"
                )
        if contest.timed_out:
            self._warn(
                f"{limit} cut the search short{', and left no held-out score' * unscored}. "
                "Another run may choose differently. Raise it to finish."
            )
        if is_cut_short:
            self._warn(f"{limit} stopped the last fit short of the optimum. Raise it to finish.")


def _was_cut_short(predictor: Predictor) -> bool:
    return bool(predictor.estimator.certificate_.reason == "time_limit")
