"""The exact kernel SVM, with one width for all features."""

import math
from typing import Any

import numpy as np
from sklearn.base import clone

from widemargin.base.progress import Meter
from widemargin.estimators.svm.calibration import sigmoids_from
from widemargin.estimators.svm.classifiers import SVC, NuSVC
from widemargin.estimators.svm.regressors import SVR, NuSVR
from widemargin.estimators.tuning.data import SearchData
from widemargin.estimators.tuning.scoring import OwnValuesScore, calibrated, pair_log_losses
from widemargin.estimators.tuning.search import search
from widemargin.estimators.tuning.space import CHOSEN
from widemargin.evaluation.splitters import FOLDS, Fold
from widemargin.native.memory import Array
from widemargin.predictors.heads import Head, PairVote
from widemargin.predictors.pairs import own_pairs
from widemargin.selection.candidates.candidate import LOOSE_TOL, Candidate
from widemargin.selection.examples import Sample
from widemargin.selection.out_of_fold import OutOfFold, OutOfTimeError, fitted_to, time_left
from widemargin.selection.plan import HARDEST, MOST_PAIRED_CLASSES, RUN_OFF, TUNING, Effort

_SEARCH_CACHE, _FRUGAL_CACHE = 400, 100  # MB
_PAIR, _MEETING = 15_000, 1000  # the least cost of a pair of classes, and of each of its rows
_RARE = 0.25  # share of the rows
_REFIT_NOISE = 0.05  # of the margin
_SCORING, _FEWEST_SCORED = 0.15, 200  # share of the time limit; rows


def _in_units(parameters: dict[str, Any], unit: float) -> dict[str, Any]:
    """The same model's parameters for a target that is multiplied by `unit`."""
    return {k: unit * v if k in ("C", "epsilon") else v for k, v in parameters.items()}


def _places(folds: list[Fold]) -> list[Array]:
    """Of each fold's test rows, among those of all the folds."""
    ends = np.cumsum([len(fold.test) for fold in folds])
    return np.split(np.arange(ends[-1]), ends[:-1])


class Svm(Candidate):
    name, title = "svm", "Support vector machine"
    description = (
        "It compares a new row with some stored examples, its support vectors, and each of those "
        "pulls the answer its own way according to how alike they are. So it can follow curves, "
        "and columns that act together."
    )
    tasks = "classification", "regression", "one-class"
    parameters = (*CHOSEN, "nu", "class_weight", "tol", "cache_size")

    effort = HARDEST  # until it is measured
    _searched_sigmoids: Array | None = None

    def obstacle(self) -> str | None:
        too_many = self.plan.classes > MOST_PAIRED_CLASSES and not self.plan.is_too_wide
        return "there are too many pairs of classes" if too_many else None

    def rows_within(self, share: float) -> int:
        return self.plan.kernel_rows(self.effort, share)

    def tuning_rows(self) -> int:
        solves, plan = 100 if self.plan.classes else 450, self.plan
        return plan.rows(math.sqrt(TUNING * plan.budget / (solves + 3 * plan.kernel_entry)))

    def _first_steps(self, rows: int) -> float:
        """What every pair of classes takes, however late it starts."""
        return _PAIR * math.comb(self.plan.classes, 2) + _MEETING * self.plan.classes * rows

    def affords_folds(self) -> bool:
        return self.plan.affords_folds(self._first_steps(self.tuning_rows()))

    def most_held_out(self) -> float:
        if not self.plan.classes:
            return math.inf
        return max(_SCORING * self.plan.budget / self._scored_row, _FEWEST_SCORED)

    @property
    def _scored_row(self) -> float:
        """A classifier couples all its pairs for each row."""
        return 30 * self.plan.classes**2 + 0.03 * self.plan.classes**3

    def _estimator(self) -> Any:
        self._check_classes()
        is_nu, spread = "nu" in self.request.parameters, self.spread()
        estimator: Any
        if self.examples.are_classes:
            estimator = NuSVC() if is_nu else SVC()
        elif self.request.is_one_svm:
            estimator = (NuSVR if is_nu else SVR)(C=spread)
        else:
            estimator = SVR(C=spread, epsilon=spread / 8, tol=LOOSE_TOL * spread)
        return (
            estimator.set_params(cache_size=_FRUGAL_CACHE) if self.request.is_frugal else estimator
        )

    def _check_classes(self) -> None:
        """Refuse an SVM that could not even take its first steps in time."""
        plan, rows = self.plan, self.examples.count
        rows = rows if self.request.is_one_svm else plan.last_rows(self.rows_within, rows)
        fits = self._first_steps(rows) + self._first_steps(min(rows, plan.rows(0)))
        least = (fits + _FEWEST_SCORED * self._scored_row) / 1e9
        if plan.classes > MOST_PAIRED_CLASSES and least > plan.seconds:
            raise ValueError(
                f"An SVM of {plan.classes:,} classes fits {math.comb(plan.classes, 2):,} pairs of "
                f"them, which cannot be done within --time-limit {plan.seconds:g}. Raise that to "
                f"{math.ceil(least)} or more, or use --model logistic."
            )

    def tune(self, compared: int, deadline: float, meter: Meter) -> None:
        sample = self.sample(self.plan.rows(min(self.tuning_rows(), self.most_tuned)))
        if not self.request.is_one_svm:
            self._search(sample, deadline, meter)
            self._try_even_classes(sample, deadline)
        if self.plan.run_off_rows(self.rows_within) < self.examples.count:  # or cost is no matter
            pilot = fitted_to(self.estimator, sample, np.arange(len(sample)), deadline)
            self.effort = Effort.of(pilot)

    def _try_even_classes(self, sample: Sample, deadline: float) -> None:
        """The hinge tells only where a class is the likelier. Of a rare class that is nowhere the
        likelier it learns nothing, unless the classes are given equal weight."""
        examples, plain = self.examples, (clone(self.estimator), self.out_of_fold)
        is_sought = self.request.metric is not None or examples.rule.pinned is not None
        is_rare = len(examples.classes) == 2 and examples.rule.shares.min() < _RARE
        if plain[1] is None or self.request.pins_penalty or not (is_sought and is_rare):
            return
        try:
            self.estimator.class_weight = "balanced"
            self._search(sample, deadline, Meter(None))
        finally:
            if self.out_of_fold is None or self.out_of_fold.loss >= plain[1].loss:
                self.estimator, self.out_of_fold = plain

    def _search(self, sample: Sample, deadline: float, meter: Meter) -> None:
        time_left(deadline)
        given, spread, done = self.request.parameters, self.spread(), [0.0]
        cache = given.get("cache_size", _FRUGAL_CACHE if self.request.is_frugal else _SEARCH_CACHE)
        model = clone(self.estimator).set_params(cache_size=cache, tol=LOOSE_TOL)
        # The search sees a target of spread 1. Dividing by a power of two is exact, so the target's
        # units cannot change the choice.
        y = sample.y if self.examples.are_classes else sample.y / spread
        pinned = _in_units({k: v for k, v in given.items() if k in CHOSEN}, 1 / spread)
        pinned["kernel"], data = (
            self.request.kernel,
            SearchData.of(model, sample.X, y, sample.weights),
        )

        def report(share: float) -> None:
            meter.advance(share - done[0])
            done[0] = share

        terms: dict[str, Any] = {"pinned": pinned, "deadline": deadline, "report": report}
        found = search(model, data, sample.folds, scoring=self._scoring(sample), **terms)
        if len(found.rows):
            self.estimator.set_params(**_in_units(found.params, spread))
            used = np.unique(np.concatenate([side for fold in found.folds for side in fold]))
            if len(sample.classes) > 2:  # a row's own pairs calibrate, but do not tell its class
                self._searched_sigmoids = calibrated(model, data, found.folds, found.values, used)
            else:
                values = found.values * (-1 if self.examples.are_classes else spread)
                size = len(used) if len(used) < 0.9 * len(sample) else len(sample)
                self.out_of_fold = self.scored(sample, found.folds, values)._replace(size=size)
        if found.timed_out:
            raise OutOfTimeError

    def _scoring(self, sample: Sample) -> OwnValuesScore | None:
        """The metric, from what the search has of each row. Accuracy and R squared are its own."""
        metric, count = self.examples.metric, len(sample.classes)
        if metric.name in ("accuracy", "r2", "rmse"):
            return None

        def blurred(own: Array) -> Array:
            """A rare class can make an SVM's values all but equal. Their order may still be good,
            but no sigmoid or threshold of them would survive the last fit."""
            return np.asarray(own + _REFIT_NOISE * np.random.default_rng(0).normal(size=own.shape))

        def by_metric(folds: list[Fold], own: Array) -> Array:
            values = -blurred(own) if count else own * self.spread()
            found = self.scored(sample, folds, values).predictions
            parts = [found.take(places) for places in _places(folds)]
            scores = np.array([-metric.loss(part) for part in parts])
            return np.where(np.isnan(scores), -metric.loss(found), scores)

        def by_log_loss(folds: list[Fold], own: Array) -> Array:
            rows = np.concatenate([fold.test for fold in folds])
            codes, weights = sample.classes.searchsorted(sample.y[rows]), sample.weights[rows]
            if metric.name != "log_loss":  # among many classes, all the others favour the rare
                weights = weights / np.bincount(codes, weights)[codes]
            losses = pair_log_losses(blurred(own), codes, weights)
            return np.array([-np.average(losses[k], weights=weights[k]) for k in _places(folds)])

        return OwnValuesScore(by_log_loss if count > 2 or metric.name == "log_loss" else by_metric)

    def cross_validate(self, size: int, deadline: float) -> OutOfFold:
        if (
            self.plan.classes > MOST_PAIRED_CLASSES
            and size > self.plan.budget * RUN_OFF / self._scored_row
        ):
            raise ValueError("to predict so many classes in every fold would take too long.")
        return super().cross_validate(size, deadline)

    def _head_for(self, sample: Sample, rows: Array, values: Array) -> Head:
        codes = sample.classes.searchsorted(sample.y[rows])
        own = own_pairs(values, codes, len(sample.classes))
        # However rough for a tiny class, they are needed for the log loss of all the others.
        return PairVote(sample.classes, sigmoids_from(own, codes, sample.weights[rows], fewest=0))

    def sigmoids_for(self, rows: Array) -> Array | None:
        record, count = self.out_of_fold, len(self.examples.classes)
        is_rough = record and np.bincount(record.predictions.truth, minlength=count).min() < FOLDS
        return None if is_rough else super().sigmoids_for(rows)

    def _fit(self, estimator: Any, X: Any, rows: Array) -> dict[str, Any]:
        if not self.examples.are_classes:
            return super()._fit(estimator, X, rows)
        sigmoids, pairs = self.sigmoids_for(rows), math.comb(len(set(self.examples.y[rows])), 2)
        if sigmoids is None and self._searched_sigmoids is not None:
            sigmoids = self._searched_sigmoids if len(self._searched_sigmoids) == pairs else None
        estimator.probability = sigmoids is None  # then it must cross-validate for its own
        head = super()._fit(estimator, X, rows)
        if sigmoids is not None:
            estimator._calibrate(sigmoids)
        return head | ({"by_vote": True} if self.request.is_one_svm else {})
