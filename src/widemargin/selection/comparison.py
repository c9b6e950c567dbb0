"""Tunes the candidates, and compares them on the same folds."""

import contextlib
import math

from widemargin.base.progress import Meter
from widemargin.base.warning import catch_warnings
from widemargin.selection.candidates.candidate import Candidate
from widemargin.selection.candidates.linear import LinearSvm
from widemargin.selection.out_of_fold import OutOfFold, OutOfTimeError, baseline

_WORTH_A_RUN_OFF = 1.5  # times the rows of the first comparison
_DEAR_ROWS, _HOPELESS = 500, 1.25  # rows that are slow to compare on; times the leader's loss
_SCREENING_SEARCH = 800  # rows on which parameters are searched, before it is known to be of use


class ModelComparison:
    """Where a kernel can be learnt, all are first screened on a few rows. If that kernel leads it
    wins, since more rows favour it. Or else those that are not clearly beaten get their full turn.
    """

    def __init__(self, candidates: list[Candidate]) -> None:
        self.candidates, self._examples = candidates, candidates[0].examples
        self._remaining = candidates
        self._usual_winner = min(candidates, key=lambda each: each.screening_rows())
        self.size = int(min(self._full_size(), self._usual_winner.screening_rows()))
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
        if math.isinf(self._usual_winner.screening_rows()):
            self._tune(self.candidates, deadline, meter.part(0.8))
        elif self._screen(deadline, meter.part(0.8)):
            meter.advance(0.2)
            return self._usual_winner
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

    def _full_size(self) -> int:
        return min(len(self._examples.searched), *(each.tuning_rows() for each in self._remaining))

    def _tune(self, candidates: list[Candidate], deadline: float, meter: Meter) -> None:
        """The usual winner goes first, and the linear SVM last, as it may then prove needless."""
        for each in sorted(candidates, key=lambda c: (c is not self._usual_winner, _is_spare(c))):
            if _is_spare(each) and self._are_lines_hopeless():
                self.candidates = [c for c in self.candidates if c is not each]
                self._remaining = [c for c in self._remaining if c is not each]
                meter.advance(1 / len(candidates))
                continue
            if not each.affords_folds():
                each.timed_out = True
                continue
            with each.attempt():
                each.tune(self.size, deadline, meter.part(1 / len(candidates)))
            # A search's folds share one matrix, in which a trend runs on where it should be held.
            is_flattered = each.has_settings and each.held_trends
            if each.out_of_fold is None or each.out_of_fold.size != self.size or is_flattered:
                with each.attempt():
                    each.out_of_fold = each.cross_validate(self.size, deadline)

    def _screen(self, deadline: float, meter: Meter) -> bool:
        """Says whether the usual winner has won. If not, those that remain are now fully tuned."""
        for each in self.candidates:
            each.most_tuned = _SCREENING_SEARCH
        self._tune(self.candidates, deadline, meter.part(0.6))
        with self._usual_winner.attempt():
            self._usual_winner.average_with(self.candidates, deadline)
        leader = self._ranking()[0]
        own, best = self._usual_winner.out_of_fold, leader.out_of_fold
        is_near = own and best and own.loss < (1 + self._usual_winner.allowance()) * best.loss
        if leader is self._usual_winner or is_near:
            meter.advance(0.4)
            return True
        self._remaining = [each for each in self.candidates if not _is_beaten(each, leader)]
        for each in self._remaining:
            each.most_tuned = math.inf
        if self._full_size() >= _WORTH_A_RUN_OFF * self.size:
            self.size, untuned = self._full_size(), self._remaining
        elif len(self._examples.searched) > _SCREENING_SEARCH:  # a fuller search may find more
            untuned = [c for c in self._remaining if c is not self._usual_winner]
        else:
            untuned = []
        self._tune(untuned, deadline, meter.part(0.4))
        return False

    def _are_lines_hopeless(self) -> bool:
        """Whether the first linear model is so far behind that a second is not worth its time."""
        line, best = self.candidates[0].out_of_fold, self._ranking()[0].out_of_fold
        if not (line and best and line.size == best.size >= _DEAR_ROWS):
            return False
        is_alike = line.metric.name != "mae"  # by which a tube can far outdo least squares
        return is_alike and line.loss > _HOPELESS * best.loss and best.clearly_beats(line, 1)

    def _ranking(self) -> list[Candidate]:
        """The best first, and of equals the simplest. Scores on fewer rows come last."""

        def standing(each: Candidate) -> tuple[float, float]:
            record = each.out_of_fold
            if record is None or math.isnan(record.loss):
                return 0, 0
            return -record.size, float(f"{record.loss:.9g}")

        return sorted(self._remaining, key=standing)

    def _is_clear(self, ranking: list[Candidate]) -> bool:
        """Whether it is settled that a kernel is better than none, or worse."""
        leader = ranking[0]
        rival = next((each for each in ranking if each.is_linear != leader.is_linear), None)
        if rival is None or rival.out_of_fold is None or leader.out_of_fold is None:
            return True
        return leader.out_of_fold.clearly_beats(rival.out_of_fold)

    def _run_off(self, deadline: float) -> None:
        """The same comparison on as many rows as all can afford."""
        affordable = (each.run_off_rows() for each in self._remaining)
        size = min(len(self._examples.searched), *affordable)
        if size < _WORTH_A_RUN_OFF * self.size:
            return
        try:
            with catch_warnings(action="ignore"), contextlib.suppress(ValueError):
                records = [each.cross_validate(size, deadline) for each in self._remaining]
                self.size = size
                for each, record in zip(self._remaining, records, strict=True):
                    each.out_of_fold = record
        except OutOfTimeError:
            self.candidates[0].timed_out = True


def _is_spare(candidate: Candidate) -> bool:
    return isinstance(candidate, LinearSvm) and candidate.out_of_fold is None


def _is_beaten(candidate: Candidate, leader: Candidate) -> bool:
    own, best = candidate.out_of_fold, leader.out_of_fold
    if own is None or best is None:
        return own is None and best is not None
    return candidate is not leader and best.clearly_beats(own)
