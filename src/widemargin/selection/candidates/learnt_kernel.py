"""A kernel that is learnt from the table: a weight and a warp for each column."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from widemargin.base.progress import Meter
from widemargin.estimators.common.estimator import predictor_of
from widemargin.estimators.ridge.models import (
    KernelLogisticRegression,
    KernelRidge,
    KernelRidgeClassifier,
)
from widemargin.evaluation.sigmoids import sigmoids_against_the_rest
from widemargin.evaluation.splitters import FOLDS
from widemargin.features.categories import CategoryTransform
from widemargin.features.learnt.design import naming_only
from widemargin.features.texts import TextTransform
from widemargin.native.jit import clock
from widemargin.native.memory import Array
from widemargin.native.once import cached_property
from widemargin.native.threads import Team, single_threaded_blas, thread_count
from widemargin.predictors.bends import bends_from
from widemargin.predictors.heads import ClassScores, Head
from widemargin.predictors.links import powered
from widemargin.selection.candidates.candidate import LOOSE_TOL, Candidate, Fitted
from widemargin.selection.examples import Sample
from widemargin.selection.flags import in_users_words
from widemargin.selection.learnt.sizing import Sizing
from widemargin.selection.learnt.solving import Problem
from widemargin.selection.learnt.teaching import Lesson, Teacher
from widemargin.selection.out_of_fold import OutOfFold, in_time, time_left
from widemargin.selection.plan import MOST_PAIRED_CLASSES, TUNING

_FEWEST_ROWS, _WIDEST = 100, 250  # that are worth trying unasked
_SCREENED_ROWS, _MOST_COMPARED = 2500, 8000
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

    @cached_property
    def sizing(self) -> Sizing:
        is_several = CategoryTransform, TextTransform
        width = sum(2 if isinstance(t, is_several) else t.width for t in self.features.transforms)
        return Sizing.of(self.plan, self.examples.count, width, frugal=self.request.is_frugal)

    def obstacle(self) -> str | None:
        transforms = self.features.transforms
        if all(isinstance(each, TextTransform) for each in transforms):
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

    def run_off_rows(self) -> int:
        return self.tuning_rows()

    def screening_rows(self) -> float:
        return max(_SCREENED_ROWS, self.plan.rows(0))

    def _estimator(self) -> Any:
        if not self.features.transforms:
            raise ValueError(
                f"--model {self.name} needs a table with columns, not LIBSVM text. Use --model svm."
            )
        return self._machine(len(self.examples.classes))

    def _machine(self, classes: int) -> Any:
        """The logistic loss for two classes, and least squares for all else."""
        kind = {0: KernelRidge, 2: KernelLogisticRegression}.get(classes, KernelRidgeClassifier)
        return kind(kernel="laplacian", fit_intercept=True, tol=LOOSE_TOL)

    def _problem(
        self, lesson: Lesson, rows: Array, y: Array, deadline: float, cache: int
    ) -> Problem:
        examples, given = self.examples, self.estimator.get_params()
        estimator = self._machine(len(np.unique(y)) * examples.are_classes)
        cache = _FRUGAL_CACHE if self.request.is_frugal else cache
        estimator.set_params(kernel=lesson.warped.kernel, alpha=lesson.ridge)
        estimator.set_params(tol=given["tol"], n_jobs=given["n_jobs"])
        estimator.set_params(cache_size=self.request.parameters.get("cache_size", cache))
        parts = powered(y, lesson.power), examples.weights[rows], examples.splitter.take(rows)
        return Problem(estimator, lesson.matrix(examples, rows), *parts, deadline)

    def tune(self, compared: int, deadline: float, meter: Meter) -> None:
        self.out_of_fold = self.cross_validate(compared, deadline, meter)

    def cross_validate(self, size: int, deadline: float, meter: Meter | None = None) -> OutOfFold:
        """Each fold learns its own features and kernel, so its test rows teach nothing."""
        examples, sample, values = self.examples, self.sample(size), {}
        with Team(thread_count(self.request.n_jobs)) as team, single_threaded_blas():

            def goes_on() -> bool:
                team.checkpoint()
                return bool(time_left(deadline))

            def work(fold: int) -> None:
                train, test = (examples.searched[side] for side in sample.folds[fold])
                teacher = Teacher(examples, train, self.power, are_all_vectors=True)
                lesson = teacher.lesson(self.sizing.quick_schedule(len(train)), (), goes_on)
                problem = self._problem(lesson, train, examples.y[train], deadline, _CACHE)
                model = in_time(problem.fitted(n_jobs=1))
                values[fold] = predictor_of(model).values(lesson.matrix(examples, test))
                if meter is not None:
                    meter.advance(1 / len(sample.folds))

            team.each(work, range(len(sample.folds)), limit=1 if self.request.is_frugal else 0)
        return self.judged(sample, sample.folds, np.concatenate([*map(values.get, sorted(values))]))

    def _head_for(self, sample: Sample, rows: Array, values: Array) -> Head:
        codes, weights = sample.classes.searchsorted(sample.y[rows]), sample.weights[rows]
        if values.shape[1] > 1:
            with single_threaded_blas():
                return ClassScores(sample.classes, bends=bends_from(values, codes, weights))
        return ClassScores(sample.classes, sigmoids_against_the_rest(values, codes, weights))

    def settings_of(self, head: Head) -> dict[str, Any]:
        own = {name: getattr(head, name, None) for name in ("sigmoids", "bends")}
        return super().settings_of(head) | {k: v for k, v in own.items() if v is not None}

    def fit(self, rows: Array, deadline: float, *, blind: bool) -> Fitted:
        """Its features and its kernel are learnt from these rows alone, whether `blind` or not."""
        examples, sizing = self.examples, self.sizing
        rows = np.sort(rows)
        rows, deadline = rows[examples.splitter.take(rows).shuffled()], self._at_least(deadline)
        is_exact = examples.count <= min(sizing.most_exact, len(examples.dataset))
        halfway = (clock() + deadline) / 2
        with in_users_words(examples.dataset.places.take(rows)), single_threaded_blas():
            lesson = Teacher(examples, rows, self.power, are_all_vectors=is_exact).lesson(
                sizing.schedule(len(rows)), examples.powers, self._until(halfway)
            )
            cache = _CACHE if is_exact else _LANDMARK_CACHE
            problem = self._problem(lesson, rows, examples.answers[rows], deadline, cache)
            model, tested, values = (
                problem.exact() if is_exact else problem.on_landmarks(sizing.landmarks)
            )
        self.timed_out |= not lesson.is_whole
        head = self._calibration(lesson, problem, rows, tested, values) | self.decision_for(rows)
        model.set_params(time_limit=None, n_jobs=None)  # they belong to this run
        features = naming_only(lesson.warped.features, model.support_vectors_)
        return Fitted(
            model, head, features, len(rows), lesson.warped.crossed, lesson.warped.weights
        )

    @staticmethod
    def _until(deadline: float) -> Callable[[], bool]:
        return lambda: clock() < deadline

    def _calibration(
        self, lesson: Lesson, problem: Problem, rows: Array, tested: Array, values: Array
    ) -> dict[str, Any]:
        """The head's settings, from the `values` of the rows at the places `tested`."""
        y, own = self.examples.y[rows], copy.copy(self)
        sample = Sample(problem.X, y, problem.weights, problem.splitter, self.plan.classes, y)
        if self.examples.are_classes:
            return self.settings_of(self._head_for(sample, tested, values))
        own.power = lesson.power
        settings = self.settings_of(own._value_head(sample, tested, values))
        # In a small table the kernel has learnt something of each row, and only folds are honest.
        if self.out_of_fold and self.out_of_fold.size == len(self.examples.searched):
            folds = self.settings_of(self.out_of_fold.head)
            settings.pop("scales", None)
            settings |= {name: folds[name] for name in ("errors", "scales") if name in folds}
        return settings
