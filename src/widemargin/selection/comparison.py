"""Tunes the models and compares them on the same folds."""

import contextlib
from collections.abc import Iterator

import numpy as np

from widemargin.base.progress import Meter
from widemargin.base.warning import catch_warnings
from widemargin.estimators.linear.regression import LinearRegression
from widemargin.selection.contenders import Contender, enter, tune_kernel, tune_linear
from widemargin.selection.out_of_fold import OutOfTimeError, cross_validate, fitted_to
from widemargin.selection.plan import HARDEST, Effort, Plan
from widemargin.selection.request import Request
from widemargin.selection.samples import Sample

_WORTH_A_RUN_OFF = 1.5  # times the rows of the first comparison


class Contest:
    """`sample` has as many rows as any step can afford, out of the table's `rows`."""

    def __init__(
        self, models: tuple[str, ...], sample: Sample, rows: int, plan: Plan, request: Request
    ) -> None:
        self.sample, self._rows, self._plan, self._request = sample, rows, plan, request
        self.entries = [enter(model, sample, request) for model in models]
        self.compared = sample.first(min(map(plan.tuning_rows, models)))
        self.timed_out = False
        if "svm" in models:
            plan.check_classes(rows if request.is_one_svm else plan.last_rows("svm", HARDEST, rows))

    def run(self, deadline: float, meter: Meter) -> Contender:
        if not self.compared.folds():
            return self.entries[0]
        for entry in self.entries:
            if not self._plan.affords_folds(entry.model):
                self.timed_out = True
                continue
            with self._step(entry):
                self._tune(entry, deadline, meter.part(0.8 / len(self.entries)))
            if entry.trial is None or entry.trial.size != len(self.compared):
                with self._step(entry):
                    entry.trial = cross_validate(entry.estimator, self.compared, deadline)
            if entry.model == "svm":
                with self._step(entry):
                    self._measure_effort(entry, deadline)
        if not self._is_clear(self._ranking()):
            with self._step(None):
                self._run_off(deadline)
        meter.advance(0.2)
        ranking = self._ranking()
        leader = ranking[0]
        # A narrow lead would not survive the other model's having more rows to learn from.
        is_partial = self._plan.last_rows(leader.model, leader.effort, self._rows) < self._rows
        if leader.model == "svm" and is_partial and not self._is_clear(ranking):
            return ranking[1]
        return leader

    @contextlib.contextmanager
    def _step(self, entry: Contender | None) -> Iterator[None]:
        """A step may run out of time, or fail on a fold. The last fit speaks for itself."""
        try:
            with catch_warnings(action="ignore"):
                yield
        except OutOfTimeError:
            self.timed_out = True
        except ValueError as error:  # such as a nu that is infeasible in one fold
            if entry is not None:
                entry.fault = str(error)

    def _tune(self, entry: Contender, deadline: float, meter: Meter) -> None:
        request = self._request
        is_settled = "C" in request.parameters or isinstance(entry.estimator, LinearRegression)
        if entry.model == "svm" and not request.is_one_svm:
            sample = self.sample.first(self._plan.tuning_rows("svm"))
            tune_kernel(entry, sample, request, deadline, meter)
        elif entry.model != "svm" and not is_settled:
            tune_linear(entry, self.compared, deadline, meter)

    def _measure_effort(self, entry: Contender, deadline: float) -> None:
        """It sets a kernel SVM's cost, which matters only if there are many rows."""
        if self._plan.run_off_rows("svm", HARDEST) < self._rows:
            sample = self.sample.first(self._plan.tuning_rows("svm"))
            pilot = fitted_to(entry.estimator, sample, np.arange(len(sample)), deadline)
            entry.effort = Effort.of(pilot)

    def _ranking(self) -> list[Contender]:
        """The best first, and of equals the simplest. Scores on fewer rows come last."""

        def standing(entry: Contender) -> tuple[float, float]:
            trial = entry.trial
            return (0, 0) if trial is None else (-trial.size, -round(trial.score, 9))

        return sorted(self.entries, key=standing)

    def _is_clear(self, ranking: list[Contender]) -> bool:
        """Whether it is settled that a kernel is better than none, or worse."""
        leader = ranking[0]
        rival = next((e for e in ranking if (e.model == "svm") != (leader.model == "svm")), None)
        if rival is None or rival.trial is None or leader.trial is None:
            return True
        return leader.trial.clearly_beats(rival.trial)

    def _run_off(self, deadline: float) -> None:
        rows = min(self._plan.run_off_rows(entry.model, entry.effort) for entry in self.entries)
        sample = self.sample.first(rows)
        if len(sample) >= _WORTH_A_RUN_OFF * len(self.compared):
            trials = [cross_validate(entry.estimator, sample, deadline) for entry in self.entries]
            self.compared = sample
            for entry, trial in zip(self.entries, trials, strict=True):
                entry.trial = trial
