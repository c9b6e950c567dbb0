"""Tunes the candidates, and compares them on the same folds."""

import contextlib
import math

from widemargin.base.progress import Meter
from widemargin.base.warning import catch_warnings
from widemargin.selection.candidates.candidate import Candidate
from widemargin.selection.out_of_fold import OutOfFold, OutOfTimeError, baseline

_WORTH_A_RUN_OFF = 1.5  # times the rows of the first comparison


class ModelComparison:
    def __init__(self, candidates: list[Candidate]) -> None:
        self.candidates, self._examples = candidates, candidates[0].examples
        self.size = min(len(self._examples.searched), *(each.tuning_rows() for each in candidates))
        for each in candidates:
            each.start()

    @property
    def timed_out(self) -> bool:
        return any(each.timed_out for each in self.candidates)

    def baseline(self) -> OutOfFold | None:
        """None if there are too few rows for folds."""
        sample = self.candidates[0].sample(self.size)
        return baseline(self._examples.rule, sample) if sample.folds else None

    def winner(self, deadline: float, meter: Meter) -> Candidate:
        if self.baseline() is None:
            return self.candidates[0]
        for each in self.candidates:
            if not each.affords_folds():
                each.timed_out = True
                continue
            with each.attempt():
                each.tune(self.size, deadline, meter.part(0.8 / len(self.candidates)))
            if each.out_of_fold is None or each.out_of_fold.size != self.size:
                with each.attempt():
                    each.out_of_fold = each.cross_validate(self.size, deadline)
        if not self._is_clear(self._ranking()):
            self._run_off(deadline)
        meter.advance(0.2)
        leader, *others = ranking = self._ranking()
        # A narrow lead would not survive the other model's having more rows to learn from.
        rows = self._examples.count
        is_partial = leader.plan.last_rows(leader.rows_within, rows) < rows
        return (
            others[0]
            if is_partial and not (leader.is_linear or self._is_clear(ranking))
            else leader
        )

    def _ranking(self) -> list[Candidate]:
        """The best first, and of equals the simplest. Scores on fewer rows come last."""

        def standing(each: Candidate) -> tuple[float, float]:
            record = each.out_of_fold
            if record is None or math.isnan(record.loss):
                return 0, 0
            return -record.size, float(f"{record.loss:.9g}")

        return sorted(self.candidates, key=standing)

    def _is_clear(self, ranking: list[Candidate]) -> bool:
        """Whether it is settled that a kernel is better than none, or worse."""
        leader = ranking[0]
        rival = next((each for each in ranking if each.is_linear != leader.is_linear), None)
        if rival is None or rival.out_of_fold is None or leader.out_of_fold is None:
            return True
        return leader.out_of_fold.clearly_beats(rival.out_of_fold)

    def _run_off(self, deadline: float) -> None:
        """The same comparison on as many rows as all can afford."""
        affordable = (each.plan.run_off_rows(each.rows_within) for each in self.candidates)
        size = min(len(self._examples.searched), *affordable)
        if size < _WORTH_A_RUN_OFF * self.size:
            return
        try:
            with catch_warnings(action="ignore"), contextlib.suppress(ValueError):
                records = [each.cross_validate(size, deadline) for each in self.candidates]
                self.size = size
                for each, record in zip(self.candidates, records, strict=True):
                    each.out_of_fold = record
        except OutOfTimeError:
            self.candidates[0].timed_out = True
