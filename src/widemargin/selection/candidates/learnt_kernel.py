"""A kernel that is learnt from the table: a weight and a warp for each column."""

import copy
import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from widemargin.base.progress import Meter
from widemargin.estimators.common.estimator import predictor_of
from widemargin.estimators.ridge.models import KernelRidge
from widemargin.evaluation.splitters import FOLDS
from widemargin.features.learnt.design import without_unused_levels
from widemargin.features.texts import TextTransform
from widemargin.native.jit import clock
from widemargin.native.memory import Array
from widemargin.native.once import cached_property
from widemargin.native.threads import Team, single_threaded_blas, thread_count
from widemargin.predictors.heads import ClassScores, Head, ValueHead
from widemargin.predictors.links import powered
from widemargin.selection.candidates.candidate import LOOSE_TOL, Candidate, Fitted
from widemargin.selection.examples import Sample
from widemargin.selection.flags import in_users_words
from widemargin.selection.learnt.averaging import Average, FoldFit, add_partner, best_average
from widemargin.selection.learnt.cutting import with_fewer_vectors
from widemargin.selection.learnt.learning import KernelLearning, LearntParts, recognises_groups
from widemargin.selection.learnt.losses import Loss, class_head, estimator_for, losses_for
from widemargin.selection.learnt.optimism import optimism_of, tempered
from widemargin.selection.learnt.sizing import Sizing
from widemargin.selection.learnt.solving import Problem
from widemargin.selection.out_of_fold import OutOfFold, baseline, in_time, time_left
from widemargin.selection.plan import MOST_PAIRED_CLASSES, TUNING
from widemargin.solvers.kernel_learning.learner import Schedule

_FEWEST_ROWS, _WIDEST = 100, 250  # that are worth trying unasked
_SCREENED_ROWS, _MOST_COMPARED, _MOST_CHECKED = 2500, 8000, 150_000
_INPUTS = {"category": 2, "text": 2, "date": 6}  # that the kernel weighs, roughly
_FOR_KNOWN_GROUPS = 0.05  # of the loss on new groups
_CLEAR_LEAD = 2  # standard errors, by which another loss must beat the usual one
_LEAST_SIGNAL = 10  # independent rows for each input, times the share of the loss explained
_CACHE, _LANDMARK_CACHE, _FRUGAL_CACHE = 1150, 600, 100  # MB


class LearntKernel(Candidate):
    name, title = "learnt-kernel", "Learnt kernel"
    description = (
        "It compares a new row with stored examples, and each of those pulls the answer its own "
        "way according to how alike they are. What counts as alike was learnt from the table: "
        "which columns matter, and over which stretches of their values."
    )
    tasks, parameters = ("classification", "regression"), ("class_weight", "tol", "cache_size")
    has_settings, takes_every_row = False, True

    loss: Loss | None = None  # if it is not the usual one
    optimism = 1.0  # of leave-one-out values
    average: Average | None = None
    _values: Array  # of the usual loss, in the last folds
    _fold_kernels: dict[int, LearntParts]  # of those folds

    @cached_property
    def _learnt(self) -> dict[bytes, LearntParts]:
        """Kernels that wait for their fits, by their rows."""
        return {}

    @cached_property
    def sizing(self) -> Sizing:
        width = sum(_INPUTS.get(each.KIND) or each.width for each in self.features.transforms)
        return Sizing.of(self.plan, self.examples.count, width, frugal=self.request.is_frugal)

    def obstacle(self) -> str | None:
        transforms = self.features.transforms
        if self.features.image or all(isinstance(each, TextTransform) for each in transforms):
            return "it needs columns of numbers, categories or dates"
        if self.examples.count < _FEWEST_ROWS:
            return "there are too few rows to learn a kernel from"
        if len(transforms) > min(_WIDEST, self.examples.count):
            return "there are too many columns to learn a weight for each"
        if self.plan.classes > MOST_PAIRED_CLASSES:
            return "there are too many classes"
        return None if self.sizing.affords_learning else "the time limit is too short for it"

    def rows_within(self, share: float) -> int:
        return self.sizing.rows_within(share)

    def tuning_rows(self) -> int:
        affordable = math.sqrt(TUNING * self.plan.budget / (FOLDS * self.sizing.pair_cost))
        return self.plan.rows(min(affordable, _MOST_COMPARED, self.sizing.most_exact))

    def checking_rows(self) -> int:
        return min(super().checking_rows(), _MOST_CHECKED)

    def run_off_rows(self) -> int:
        return self.tuning_rows()

    def screening_rows(self) -> float:
        return max(_SCREENED_ROWS, self.plan.rows(0))

    def allowance(self) -> float:
        return _FOR_KNOWN_GROUPS * recognises_groups(self.examples.validation, self.features)

    def _estimator(self) -> Any:
        if self.features.image or not self.features.transforms:
            given = "images" if self.features.image else "LIBSVM text"
            raise ValueError(
                f"--model {self.name} needs a table with columns, not {given}. Use --model svm."
            )
        return KernelRidge(tol=LOOSE_TOL)  # it only holds the settings that every fit shares

    def _problem(self, learnt: LearntParts, rows: Array, y: Array, deadline: float) -> Problem:
        examples, y = self.examples, powered(y, learnt.power)
        classes = len(np.unique(y)) if examples.are_classes else 0
        given = learnt.warped.kernel, learnt.ridge, y, classes, self.estimator.tol
        estimator = estimator_for(self.loss or losses_for(classes)[0], *given)
        cache = _CACHE if len(rows) <= self.sizing.most_exact else _LANDMARK_CACHE
        cache = _FRUGAL_CACHE if self.request.is_frugal else cache
        estimator.set_params(n_jobs=self.request.n_jobs)
        estimator.set_params(cache_size=self.request.parameters.get("cache_size", cache))
        parts = examples.weights[rows], examples.splitter.take(rows), deadline
        return Problem(estimator, learnt.matrix(examples, rows), y, *parts, learnt.power)

    def _variants(self) -> list[Self]:
        """With each loss that is worth a trial. The first is hard to beat on the usual metrics."""
        is_usual_metric = self.examples.metric.name in ("log_loss", "rmse", "r2")
        is_small = self.examples.count <= min(_MOST_COMPARED, len(self.examples.dataset))
        is_small &= self.examples.sizes.min() >= _FEWEST_ROWS / 2  # to tell the losses apart
        is_open = is_small and (self.request.model == self.name or not is_usual_metric)
        others = losses_for(self.plan.classes)[1:] if is_open else ()
        variants = [copy.copy(self) for _ in range(1 + len(others))]
        for variant, loss in zip(variants, (None, *others), strict=True):
            variant.loss = loss
        return variants

    def tune(self, compared: int, deadline: float, meter: Meter) -> None:
        self.out_of_fold = self.cross_validate(compared, deadline, meter)

    def cross_validate(self, size: int, deadline: float, meter: Meter | None = None) -> OutOfFold:
        """Each fold learns its own features and kernel, without its test rows.

        It also chooses the loss.
        """
        examples, sample = self.examples, self.sample(size)
        variants, values = self._variants(), dict[int, list[Array]]()
        left_out, kernels = dict[int, Array](), dict[int, LearntParts]()
        with Team(thread_count(self.request.n_jobs)) as team, single_threaded_blas():

            def goes_on() -> bool:
                team.checkpoint()
                return bool(time_left(deadline))

            def work(fold: int) -> None:
                train, test = (examples.searched[side] for side in sample.folds[fold])
                learning = KernelLearning(examples, train, self.power, are_all_vectors=True)
                learnt = learning.run(self.sizing.quick_schedule(len(train)), (), goes_on)
                tested, values[fold], kernels[fold] = learnt.matrix(examples, test), [], learnt
                for each in variants:
                    problem = each._problem(learnt, train, examples.y[train], deadline)
                    model = in_time(problem.fitted(n_jobs=1))
                    values[fold].append(predictor_of(model).values(tested))
                    if each.loss is None:
                        left_out[fold] = model.loo_values_.reshape(len(train), -1)
                if meter is not None:
                    meter.advance(1 / len(sample.folds))

            team.each(work, range(len(sample.folds)), limit=1 if self.request.is_frugal else 0)
        found = [
            np.concatenate([values[k][v] for k in sorted(values)]) for v in range(len(variants))
        ]
        records = [each.scored(sample, sample.folds, found[v]) for v, each in enumerate(variants)]
        if sample.splitter.is_random and 2 * size > len(examples.searched):
            folds = sorted(values)
            self.optimism = optimism_of(
                sample, [left_out[k] for k in folds], [values[k][0] for k in folds]
            )
        best = int(np.argmin([record.loss for record in records]))
        best = best if best and records[best].clearly_beats(records[0], _CLEAR_LEAD) else 0
        self.loss, self.average = variants[best].loss, None
        self._values, self._fold_kernels = found[0], kernels
        return records[best]

    def average_with(self, others: list[Candidate], deadline: float) -> None:
        """More rows favour the kernel alone, so the folds must have had most of the table."""
        own, examples = self.out_of_fold, self.examples
        if own is None or self.loss or not self._is_exact or 2 * own.size <= len(examples.searched):
            return
        sample = self.sample(own.size)
        partners = {
            each: record.loss
            for each in others
            if each.is_linear and (record := each.out_of_fold) and record.size == own.size
        }
        if partners and len(sample.classes) == len(examples.classes):
            partner = min(partners, key=partners.__getitem__)
            with single_threaded_blas():
                found = best_average(self, self._values, partner, self._fold_fits(sample, deadline))
            if found:
                self.average, self.out_of_fold = found

    def _fold_fits(self, sample: Sample, deadline: float) -> Iterator[FoldFit]:
        examples = self.examples
        for fold, sides in enumerate(sample.folds):
            time_left(deadline)
            learnt, (train, test) = self._fold_kernels[fold], (examples.searched[k] for k in sides)
            problem = self._problem(learnt, train, examples.y[train], deadline)
            yield FoldFit(train, problem, learnt.matrix(examples, test))

    @property
    def _is_exact(self) -> bool:
        """Whether every row is a vector."""
        return self.examples.count <= min(self.sizing.most_exact, len(self.examples.dataset))

    def _head_for(self, sample: Sample, rows: Array, values: Array) -> Head:
        codes, loss = sample.classes.searchsorted(sample.y[rows]), self.loss or "squares"
        return class_head(loss, sample.classes, values, codes, sample.weights[rows])

    def settings_of(self, head: Head) -> dict[str, Any]:
        own = {name: getattr(head, name, None) for name in ("sigmoids", "bends")}
        return super().settings_of(head) | {k: v for k, v in own.items() if v is not None}

    def prepare_fits(self, row_sets: list[Array], deadline: float) -> None:
        """Learning a kernel takes one core, so those of several fits are learnt side by side."""
        team, learnt = Team(thread_count(self.request.n_jobs)), self._learnt

        def learn(rows: Array) -> None:
            halfway = (clock() + self._at_least(deadline)) / 2  # it may have waited for a core

            def goes_on() -> bool:
                team.checkpoint()
                return clock() < halfway

            learning = KernelLearning(
                self.examples, rows, self.power, are_all_vectors=self._is_exact
            )
            learnt[rows.tobytes()] = learning.run(
                self._schedule(len(rows)), self._powers(), goes_on
            )

        with team, in_users_words(None), single_threaded_blas():
            team.each(learn, [*map(self._shuffled, row_sets)], limit=int(self.request.is_frugal))

    def _shuffled(self, rows: Array) -> Array:
        rows = np.sort(rows)
        return np.asarray(rows[self.examples.splitter.take(rows).shuffled()])

    def fit(self, rows: Array, deadline: float, *, blind: bool) -> Fitted:
        """Its features and its kernel are learnt from these rows alone, whether `blind` or not."""
        examples, sizing, rows = self.examples, self.sizing, self._shuffled(rows)
        deadline, average = self._at_least(deadline), self.average
        is_last = not blind or len(rows) > self.checking_rows()
        if rows.tobytes() not in self._learnt:
            self.prepare_fits([rows], deadline)
        learnt = self._learnt.pop(rows.tobytes())
        with in_users_words(examples.dataset.places.take(rows)), single_threaded_blas():
            problem = self._problem(learnt, rows, examples.answers[rows], deadline)
            model, tested, values = (
                problem.exact()
                if self._is_exact
                else problem.on_landmarks(sizing.landmarks, is_last=is_last)
            )
            if average:
                add_partner(self, average, problem, model, rows, blind=blind)
            head = self._calibration(learnt, problem, rows, tested, values)
            if average or not examples.splitter.is_random:
                head |= self._calibration_of_folds(rows)
            if not (blind or average):
                model = with_fewer_vectors(problem, model, head)
        self.timed_out |= not learnt.is_whole
        head |= self.decision_for(rows)
        model.set_params(time_limit=None, n_jobs=None)  # they belong to this run
        features = without_unused_levels(learnt.warped.features, model.support_vectors_)
        partner = average and {"model": average.partner.name, "share": average.share}
        learnt_parts = learnt.warped.crossed, learnt.warped.weights, partner
        return Fitted(model, head, features, len(rows), *learnt_parts)

    def _calibration_of_folds(self, rows: Array) -> dict[str, Any]:
        """A kernel fits the groups and times that it was learnt from, even if its solve omits some.

        Only the comparison's folds, which learnt their own kernels, have met new ones. Where
        groups are in their thousands, though, the kernel cannot have fitted any one of them. An
        average has no leave-one-out values, so it too is calibrated by those folds.
        """
        splitter = self.examples.splitter.take(rows)
        are_many = splitter.times is None and splitter.units >= _SCREENED_ROWS and not self.average
        if self.out_of_fold is None or are_many:
            return {}
        head = self.out_of_fold.head
        if self.examples.are_classes:
            is_alike = np.array_equal(head.classes, np.unique(self.examples.y[rows]))
            return self.settings_of(head) if is_alike else {}
        assert isinstance(head, ValueHead)
        # An average may need a floor where the kernel alone does not.
        floor = {"link": head.link} if self.average and self.power == 1 and head.link else {}
        return {"errors": head.errors, "scales": head.scales} | floor

    def _schedule(self, rows: int) -> Schedule:
        """With little signal for each input, longer learning than the folds had fits noise."""
        examples, record = self.examples, self.out_of_fold
        if record is not None:
            trivial = baseline(examples.rule, self.sample(record.size)).predictions
            own, usual = (examples.metric.scores(each) for each in (record.predictions, trivial))
            signal = own["r2"] if "r2" in own else 1 - own["log_loss"] / usual["log_loss"]
            # A group's own level takes up what its rows share, and needs the longer learning.
            has_levels = recognises_groups(examples.validation, self.features)
            groups = None if has_levels else examples.splitter.groups
            units = rows if groups is None else min(rows, len(np.unique(groups)))
            if units * signal < _LEAST_SIGNAL * self.sizing.width and units < _SCREENED_ROWS:
                return self.sizing.quick_schedule(rows)
        return self.sizing.schedule(rows)

    def _powers(self) -> tuple[float, ...]:
        """Of the target. Beyond a sample there may be a zero, which has no logarithm."""
        examples = self.examples
        if examples.are_classes or examples.y.min() < 0 or self.average:
            return ()
        return (1, 0.5, 0) if examples.y.min() > 0 and not examples.is_sample else (1, 0.5)

    def _calibration(
        self, learnt: LearntParts, problem: Problem, rows: Array, tested: Array, values: Array
    ) -> dict[str, Any]:
        """The head's settings, from the `values` of the rows at the places `tested`."""
        y, own = self.examples.y[rows], copy.copy(self)
        sample = Sample(problem.X, y, problem.weights, problem.splitter, self.plan.classes, y)
        if self.examples.are_classes:
            head = self._head_for(sample, tested, values)
            if isinstance(head, ClassScores):
                shares = np.bincount(sample.classes.searchsorted(y), problem.weights)
                head = tempered(head, self.optimism, shares)
            return self.settings_of(head)
        own.power, targets = learnt.power, problem.y[tested, None]
        values = targets + self.optimism * (values - targets)
        settings = self.settings_of(own._value_head(sample, tested, values))
        if link := own._link(rows):
            settings["link"] = settings["link"]._replace(low=link.low, high=link.high)
        return settings
