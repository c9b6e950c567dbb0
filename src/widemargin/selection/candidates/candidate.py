"""One kind of model that `fit` can try: how it is tuned, what it costs, and how it is fitted."""

import contextlib
import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import clone

from widemargin.base.messages import with_flags
from widemargin.base.progress import Meter
from widemargin.base.warning import catch_warnings
from widemargin.estimators.common.estimator import fit_once, predictor_of
from widemargin.estimators.tuning.space import octave
from widemargin.evaluation.intervals import error_scales, ranked_errors
from widemargin.evaluation.splitters import Fold
from widemargin.features.dates import DateTransform
from widemargin.features.features import Features, Recipe
from widemargin.features.learnt.design import CrossFitted
from widemargin.native.jit import clock
from widemargin.native.memory import Array
from widemargin.native.once import cached_property
from widemargin.predictors.heads import Head, ValueHead
from widemargin.predictors.links import PowerLink, powered
from widemargin.predictors.predictor import Predictor
from widemargin.selection.examples import Examples, Sample
from widemargin.selection.flags import in_users_words
from widemargin.selection.out_of_fold import OutOfFold, OutOfTimeError, fitted_to
from widemargin.selection.plan import CHECKING_FIT, Plan

LOOSE_TOL = 1e-3  # in the folds, and of a kernel SVM whose target has a spread of 1
_LEAST_FOR_A_FIT = 0.08  # of the time limit, however late the fit starts
_MOST_ERRORS = 5000  # kept for intervals
_ROWS_TO_PLAN_BY = 500


class Fitted(NamedTuple):
    """An estimator of some rows, with what cross-validation adds to its head."""

    estimator: Any
    head: dict[str, Any]
    features: Features
    rows: int
    crossed: CrossFitted | None = None  # if the features learnt from the target
    kernel_weights: dict[str, dict[str, float]] | None = None  # by column and term, if learnt
    averaged_with: dict[str, Any] | None = None  # another "model", and its "share"

    @property
    def predictor(self) -> Predictor:
        return predictor_of(self.estimator, **self.head)

    @property
    def was_cut_short(self) -> bool:
        return bool(self.estimator.certificate_.reason == "time_limit")


class Candidate:
    """Each subclass is listed in `registry`. It sees only the rows that the search may see."""

    name: ClassVar[str]  # for --model
    title: ClassVar[str]
    description: ClassVar[str]  # for the report
    tasks: ClassVar[tuple[str, ...]]
    parameters: ClassVar[tuple[str, ...]]  # that the user may give
    is_linear: ClassVar[bool] = False
    has_settings: ClassVar[bool] = True  # that all its folds share
    takes_every_row: ClassVar[bool] = False  # of a table that is never gathered, however many

    def __init__(self, examples: Examples) -> None:
        self.examples, self.request = examples, examples.request
        self.features = examples.features(self.recipe(), blind=True)
        glimpse = examples.searched_matrix(self.recipe(), _ROWS_TO_PLAN_BY)
        self.plan = Plan.of(
            glimpse, len(examples.classes), self.request.time_limit, frugal=self.request.is_frugal
        )
        self.estimator: Any = None  # unfitted, with the best parameters so far
        self.out_of_fold: OutOfFold | None = None
        self.fault = ""  # why a fold could not be fitted
        self.timed_out = False  # whether the clock ended a step that was to inform a choice
        self.most_tuned = math.inf  # rows of a search, while the comparison is only screening
        self._sample: Sample | None = None

    @classmethod
    def suits(cls, examples: Examples) -> bool:
        """Whether it is meant for a table of this shape. If not, it is tried only when named."""
        return True

    def recipe(self) -> Recipe:
        return self.examples.recipe(is_linear=self.is_linear)

    @cached_property
    def power(self) -> float:
        """Of a regression's target, as its estimator is given it."""
        return self.examples.power(is_linear=self.is_linear)

    def on(self, examples: Examples) -> Self:
        """As it has been tuned, but for another split of the rows."""
        other = copy.copy(self)
        other.examples, other._sample = examples, None
        return other

    def obstacle(self) -> str | None:
        """Why it is not worth trying unasked."""
        return None

    def rows_within(self, share: float) -> int:
        """How many rows one fit can take in this share of the time limit."""
        raise NotImplementedError

    def tuning_rows(self) -> int:
        raise NotImplementedError

    def checking_rows(self) -> int:
        """For the fit that is scored on the held-out rows."""
        return self.rows_within(CHECKING_FIT)

    def run_off_rows(self) -> int:
        return self.plan.run_off_rows(self.rows_within)

    def screening_rows(self) -> float:
        """If it usually wins, the rows on which that can be checked before the others are tuned."""
        return math.inf

    def allowance(self) -> float:
        """The share by which its loss may be the greater, for a merit that folds cannot show."""
        return 0.0

    def affords_folds(self) -> bool:
        """Whether one setting can be scored in time. With very many classes it may not."""
        return True

    def most_held_out(self) -> float:
        """The rows that there is time to predict."""
        return math.inf

    def start(self) -> None:
        """Make `estimator`, with the user's parameters and others that suit data of this scale."""
        estimator = self._estimator()
        given = {k: v for k, v in self.request.parameters.items() if k in estimator.get_params()}
        given.pop("class_weight", None)
        self.estimator = estimator.set_params(**given, n_jobs=self.request.n_jobs)

    def _estimator(self) -> Any:
        raise NotImplementedError

    def tune(self, compared: int, deadline: float, meter: Meter) -> None:
        """Choose the parameters. It may set `out_of_fold`, best of all for `compared` rows."""

    def average_with(self, others: list["Candidate"], deadline: float) -> None:
        """Become an average with one of them, if that clearly beats both in the last folds."""

    def _head_for(self, sample: Sample, rows: Array, values: Array) -> Head:
        """A classifier's head, calibrated on its functions' values for some rows of a sample."""
        raise NotImplementedError

    def sample(self, size: int) -> Sample:
        """The first rows of the search, which are the same for every candidate."""
        rows = self.examples.searched[:size]
        if self._sample is None or len(self._sample) < len(rows):
            X = self.examples.searched_matrix(self.recipe(), size)
            self._sample = self.examples.sample_of(X, rows, self.power)
        return self._sample.first(len(rows))

    def spread(self) -> float:
        """Of a regression's target, as a power of two."""
        return (
            1.0
            if self.examples.are_classes
            else octave(float(self.sample(self.tuning_rows()).y.std()))
        )

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """A step may run out of time, or fail on a fold. The last fit speaks for itself."""
        try:
            with catch_warnings(action="ignore"):
                yield
        except OutOfTimeError:
            self.timed_out = True
        except ValueError as error:  # such as a nu that is infeasible in one fold
            self.fault = with_flags(error)

    def cross_validate(self, size: int, deadline: float) -> OutOfFold:
        sample, values = self.sample(size), []
        for train, test in sample.folds:
            own = sample.holding(self.held_trends, train)
            model = fitted_to(self.estimator, own, train, deadline)
            values.append(predictor_of(model).values(own.X[test]))
        return self.scored(sample, sample.folds, np.concatenate(values))

    @property
    def held_trends(self) -> list[int]:
        """The features of dates that stay at their latest level, if the folds run forward."""
        firsts = self.features.firsts if self.examples.splitter.times is not None else []
        return [
            span.start for each, span in firsts if isinstance(each, DateTransform) and each.held
        ]

    def scored(self, sample: Sample, folds: list[Fold], values: Array) -> OutOfFold:
        """From the functions' values for the folds' test rows, one fold after another."""
        rows = np.concatenate([fold.test for fold in folds])
        make = self._head_for if self.examples.are_classes else self._value_head
        head = make(sample, rows, values)
        predictions = sample.predictions(rows, head, *head.outputs(values))
        return OutOfFold.of(self.examples.rule, len(sample), predictions, head)

    def _link(self, rows: Array) -> PowerLink | None:
        if self.power == 1:
            return None
        grows = any(trend == "linear" for _, trend in self.recipe().trends)
        return PowerLink.to_median(self.power, self.examples.y[rows], grows=grows)

    def _value_head(self, sample: Sample, rows: Array, values: Array) -> Head:
        truth, weights = sample.truth[rows], sample.weights[rows]
        link = self._link(self.examples.searched)
        if link and self.examples.metric.name != "mae":  # which the median makes least
            link = link.to_mean(values[:, 0], truth, weights)
        never_negative = bool(self.examples.y.min() >= 0)
        if link is None and never_negative and values.min() < 0 and not self.examples.keeps_target:
            link = PowerLink.floor_at_zero()
        head = ValueHead(link=link, never_negative=never_negative)
        predicted, some = head.predict(values), slice(None, None, 1 + len(rows) // _MOST_ERRORS)
        head = replace(head, scales=error_scales(predicted, truth - predicted))
        errors = (truth - predicted) / head.units(predicted)
        return replace(head, errors=ranked_errors(errors[some], weights[some]))

    def prepare_fits(self, row_sets: list[Array], deadline: float) -> None:
        """Do the part of these fits that is quicker when it is done for all of them at once."""

    def fit(self, rows: Array, deadline: float, *, blind: bool) -> Fitted:
        """If `blind`, even its features are learnt without the held-out rows."""
        examples, rows = self.examples, np.sort(rows)
        features = examples.features(self.recipe(), blind=blind)
        X, estimator = examples.matrix(features, rows), clone(self.estimator)
        estimator.time_limit = self._at_least(deadline) - clock()
        if examples.class_weight is not None:
            estimator.class_weight = examples.class_weight
        with in_users_words(examples.dataset.places.take(rows)):
            head = self._fit(estimator, X, rows) | self.decision_for(rows)
        if link := self._link(examples.searched if blind else np.arange(len(examples.y))):
            head["link"] = head.get("link", link)._replace(low=link.low, high=link.high)
        estimator.set_params(time_limit=None, n_jobs=None)  # they belong to this run
        return Fitted(estimator, head, features, len(rows))

    def _at_least(self, deadline: float) -> float:
        return max(deadline, clock() + _LEAST_FOR_A_FIT * self.request.time_limit)

    def _fit(self, estimator: Any, X: Any, rows: Array) -> dict[str, Any]:
        """Returns what is to be added to the estimator's head."""
        examples = self.examples
        weights = examples.row_weights[rows] if self.request.weight else None
        fit_once(estimator, X, powered(examples.answers[rows], self.power), weights)
        return self.settings_of(self.out_of_fold.head) if self.out_of_fold else {}

    def settings_of(self, head: Head) -> dict[str, Any]:
        """What a head that was calibrated in the folds passes on to a last fit."""
        names = (
            ("errors", "link", "scales", "never_negative") if isinstance(head, ValueHead) else ()
        )
        return {name: getattr(head, name) for name in names if getattr(head, name) is not None}

    def decision_for(self, rows: Array) -> dict[str, Any]:
        """The costs by which a classifier of these rows decides, if not by the likeliest class."""
        costs = self.out_of_fold.costs if self.out_of_fold else self.examples.rule.costs()
        if costs is None:
            return {}
        classes = np.unique(self.examples.y[rows])
        return {"costs": costs[np.ix_(classes, classes)]}

    def sigmoids_for(self, rows: Array) -> Array | None:
        """Those from cross-validation, if that had the classes that these rows have."""
        head = self.out_of_fold and self.out_of_fold.head
        is_alike = head and np.array_equal(head.classes, np.unique(self.examples.y[rows]))
        return getattr(head, "sigmoids", None) if is_alike else None
