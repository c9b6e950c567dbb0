"""The winner of the comparison, fitted to as many rows as the plan allows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from widemargin.base.warning import catch_warnings
from widemargin.estimators.tuning.data import Fold
from widemargin.evaluation.intervals import ranked_errors
from widemargin.features.features import Features
from widemargin.kernels.registry import KERNELS
from widemargin.native.jit import clock
from widemargin.native.memory import Array
from widemargin.selection import low_rank
from widemargin.selection.comparison import Contest
from widemargin.selection.contenders import Contender
from widemargin.selection.examples import Examples
from widemargin.selection.low_rank import Duel
from widemargin.selection.out_of_fold import OutOfFold, OutOfTimeError, outputs_of
from widemargin.selection.plan import LowRank, Plan
from widemargin.selection.predictor import Predictor, sigmoids_against_the_rest
from widemargin.selection.request import Request
from widemargin.selection.wording import in_users_words

_LEAST_FOR_A_FIT = 0.08  # of the time limit, however late the fit starts
_MOST_ERRORS = 5000  # kept for intervals


class Fits(NamedTuple):
    predictor: Predictor
    features: Features
    rows: int
    checked: Predictor | None  # its like, which never saw the held-out rows
    is_draft: bool = False  # whether the estimator has still to be fitted to the whole table
    duel: Duel | None = None


class LastFits(NamedTuple):
    """Notes in `contest.timed_out` whenever the clock ends a step that was to inform a choice."""

    examples: Examples
    contest: Contest
    plan: Plan
    request: Request
    deadline: float
    features: Features
    blind: Features  # learnt without the held-out rows

    def of(self, winner: Contender) -> Fits:
        examples, is_svm = self.examples, winner.model == "svm"
        self._hold_out_at_most(self.plan.scored_rows(winner.model))
        count, searched = examples.count, examples.searched
        most = self.plan.last_rows(winner.model, winner.effort, count)
        is_beyond = count > len(examples.dataset) and len(examples.held) > 0
        if is_svm and is_beyond and not self.plan.affords_in_blocks(winner.effort, count):
            most = min(most, len(searched))
        most = count if self.request.is_one_svm else most
        fewer = searched[: self.plan.checking_rows(winner.model, winner.effort)]
        is_local = not examples.is_sample or most == count == len(examples.dataset)
        if not is_local and (most == count or not is_svm):
            draft = self._fit(winner, self.blind, fewer)
            self.contest.timed_out |= draft.was_cut_short
            is_fair = len(examples.held) and not draft.was_cut_short
            return Fits(draft, self.features, count, draft if is_fair else None, is_draft=True)
        is_partial = bool(len(examples.held)) and (most <= len(searched) or not is_local)
        if is_partial and is_svm:
            rarest, held = examples.sizes.min() / count, not examples.is_sample
            size = self.plan.low_rank(count, min(most, len(searched)), rarest, held=held)
            if size is not None:
                return self._better(winner, size, searched[:most], fewer[:most])
        if is_partial:
            return self._partial(winner, searched[:most])
        rows = examples.first(most)
        predictor = self._fit(winner, self.features, rows)
        if predictor.was_cut_short and 2 * len(fewer) > len(rows):  # so would a second fit be
            self.contest.timed_out |= bool(len(examples.held))
            return Fits(predictor, self.features, len(rows), None)
        return Fits(predictor, self.features, len(rows), self._fit_for_checking(winner, fewer))

    def _hold_out_at_most(self, rows: float) -> None:
        examples = self.examples
        if len(examples.held) > rows:
            held, spare = np.split(np.random.default_rng(0).permutation(examples.held), [int(rows)])
            examples.held, examples.searched = np.sort(held), np.append(examples.searched, spare)

    def _partial(self, winner: Contender, rows: Array) -> Fits:
        """Without the held-out rows, one fit serves as the model and for its score."""
        predictor = self._fit(winner, self.blind, rows)
        return Fits(predictor, self.blind, len(rows), predictor)

    def _better(self, exact: Contender, size: LowRank, most: Array, fewer: Array) -> Fits:
        """The low-rank SVM of every row that it can take, unless its trial is clearly worse.

        The exact SVM is tried on the rows `fewer`, and can afford the rows `most`.
        """
        entry = self._low_rank_entry(exact, size)
        if (tried := self._low_rank_trial(entry, size)) is None:
            return self._partial(exact, most if clock() < self.deadline else fewer)
        rival = self._partial(exact, fewer)
        self.contest.timed_out |= rival.predictor.was_cut_short
        duel = Duel.of(
            *(self._on_held_out(each.predictor, self.blind) for each in (tried, rival)),
            landmarks=size.landmarks,
            exact_rows=rival.rows,
            exact_timed_out=rival.predictor.was_cut_short,
        )
        if not duel.chosen:
            kept = rival if len(fewer) == len(most) else self._partial(exact, most)
            if self._fell_behind(kept.predictor, self.blind, duel.exact_score):
                kept = rival
            return kept._replace(duel=duel)
        last, is_draft = tried.predictor, self.examples.is_sample
        if not is_draft:
            fitted = self._fit(entry, self.features, self.examples.first(size.rows))
            last = replace(fitted, errors=last.errors)
        # It has seen the held-out rows, but among so many rows they have next to no pull.
        if self._fell_behind(last, self.features, duel.score):
            return tried._replace(duel=duel)
        return Fits(last, self.features, size.rows, tried.predictor, is_draft, duel)

    def _fell_behind(self, last: Predictor, features: Features, score: float) -> bool:
        """Whether the clock stopped a last fit while it was well short of its trial's `score`."""
        is_behind = last.was_cut_short and not low_rank.is_close(
            self._on_held_out(last, features).score, score
        )
        self.contest.timed_out |= is_behind
        return is_behind

    def _low_rank_entry(self, exact: Contender, size: LowRank) -> Contender:
        entry = low_rank.entry_like(exact, size.landmarks, self.request)
        if KERNELS[self.request.kernel].is_product and "gamma" not in self.request.parameters:
            rows = self.examples.searched[: size.tuning_rows + low_rank.TESTED_ROWS]
            sample = self.examples.sample(self.blind, rows)
            try:
                low_rank.tune_width(entry, sample, size.tuning_rows, self.request, self.deadline)
            except OutOfTimeError:
                self.contest.timed_out = True
        return entry

    def _low_rank_trial(self, entry: Contender, size: LowRank) -> Fits | None:
        examples, searched = self.examples, self.examples.searched
        # A regressor's intervals come from its own errors, on rows that it leaves aside.
        aside = 0 if examples.are_classes else min(_MOST_ERRORS, len(searched) // 10)
        rows, rest = np.split(searched, [min(size.trial_rows, len(searched) - aside)])
        if (predictor := self._fit_for_checking(entry, rows)) is None:
            return None
        if aside:
            sample = examples.sample(self.blind, rest[:_MOST_ERRORS])
            predictor = _with_errors(predictor, sample.y - predictor.outputs(sample.X)[0])
        return Fits(predictor, self.blind, len(rows), predictor)

    def _on_held_out(self, predictor: Predictor, features: Features) -> OutOfFold:
        sample = self.examples.sample(features, self.examples.held)
        outputs, everything = predictor.outputs(sample.X)[0], np.arange(len(sample))
        return OutOfFold.of(
            sample, [Fold(everything[:0], everything)], self.examples.coded(outputs)
        )

    def _fit(self, winner: Contender, features: Features, rows: Array) -> Predictor:
        examples, rows = self.examples, np.sort(rows)
        X, estimator = examples.matrix(features, rows), clone(winner.estimator)
        least = _LEAST_FOR_A_FIT * self.request.time_limit
        estimator.time_limit = max(self.deadline - clock(), least)
        if examples.are_classes:
            estimator.class_weight = examples.class_weight
        is_paired = winner.model == "svm" and examples.are_classes
        if is_paired:  # without the search's sigmoids, it must cross-validate for its own
            estimator.probability = winner.sigmoids is None
        with in_users_words(examples.dataset.places.take(rows)):
            estimator.fit(X, examples.answers[rows])
        estimator.set_params(time_limit=None, n_jobs=None)  # they belong to this run
        if is_paired and winner.sigmoids is not None:
            estimator.probability, estimator._sigmoids = True, winner.sigmoids

        predictor = Predictor(estimator, by_vote=is_paired and self.request.is_one_svm)
        trial, sample = winner.trial, self.contest.sample
        if winner.model == "linear-svm" and examples.are_classes:
            if trial is None:  # the training rows' own scores are all there is
                scored = outputs_of(estimator, X), examples.y[rows], examples.weights[rows]
            else:
                scored = trial.outputs, sample.y[trial.tested], sample.weights[trial.tested]
            return replace(predictor, sigmoids=sigmoids_against_the_rest(*scored))
        if trial is not None and not examples.are_classes:
            residuals = sample.y[trial.tested] - trial.outputs
            return _with_errors(predictor, residuals[:: 1 + trial.size // _MOST_ERRORS])
        return predictor

    def _fit_for_checking(self, winner: Contender, rows: Array) -> Predictor | None:
        """The winner as it would be without the held-out rows."""
        if not len(self.examples.held):
            return None
        try:
            with catch_warnings(action="ignore"):
                predictor = self._fit(winner, self.blind, rows)
        except ValueError:  # such as a nu that only just suits all the rows
            return None
        self.contest.timed_out |= predictor.was_cut_short
        return None if predictor.was_cut_short else predictor


def _with_errors(predictor: Predictor, residuals: Array) -> Predictor:
    return replace(predictor, errors=ranked_errors(residuals, np.ones(len(residuals))))
