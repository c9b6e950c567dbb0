"""Cross-validates candidates on one set of rows and folds, sharing all the work it can."""

import copy
import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from widemargin.compute.memory import Array, Scratch
from widemargin.compute.threads import Team
from widemargin.estimators.pairs import Pairs
from widemargin.estimators.tuning.judge import Judge
from widemargin.estimators.tuning.machines import Machines
from widemargin.estimators.tuning.matrices import Matrices
from widemargin.estimators.tuning.study import Fold, Study
from widemargin.kernels.cache import worth_caching
from widemargin.kernels.precision import Grams
from widemargin.kernels.shared import KernelStore, layouts
from widemargin.solvers.dual import Settings
from widemargin.solvers.limits import Limits
from widemargin.solvers.path import OUT_OF_TIME, TOO_SLOW, WHOLE

FAILED = OUT_OF_TIME + 1  # an ending beyond the solver's: the kernel could not be computed
_STORE_SHARE, _SOLUTIONS_SHARE = 0.75, 0.15  # of cache_size; row caches get what is left
_LEAST_SOLUTION_BYTES = 4 << 20


@dataclass(eq=False)
class Candidate:
    """One set of parameters, and what a stage finds out about it."""

    params: dict[str, Any]
    precedence: tuple[float, ...]  # of candidates with equal scores, the least wins
    scores: Array = field(default_factory=lambda: np.empty(0))  # one for each fold
    ending: int = OUT_OF_TIME
    error: Exception | None = None

    @property
    def score(self) -> float:
        return float(self.scores.mean()) if len(self.scores) else math.nan

    def standing(self) -> tuple[float, ...]:
        """Least for the best. NaN comes last, and rounding in the mean does not break a tie."""
        score = float(f"{self.score:.13e}")
        return (1, 0, *self.precedence) if math.isnan(score) else (0, -score, *self.precedence)


class Terms(NamedTuple):
    """What all the stages of a search have in common."""

    model: Any  # unfitted, with the parameters that no candidate sets
    study: Study
    judge: Judge
    team: Team
    deadline: float


class _Line(NamedTuple):
    """Candidates that differ only in C."""

    model: Any
    by_C: dict[float, list[Candidate]]


def configured(model: Any, params: dict[str, Any]) -> Any:
    """A copy of an unfitted model with other parameters; `clone` would cost more than a solve."""
    other = copy.copy(model)
    vars(other).update(params)
    return other


def _lines(model: Any, candidates: Sequence[Candidate]) -> list[_Line]:
    lines: dict[str, _Line] = {}
    for candidate in candidates:
        own = configured(model, candidate.params)
        idle = {
            "C",
            *{"linear": ("gamma", "degree", "coef0"), "rbf": ("degree", "coef0")}.get(
                own.kernel if isinstance(own.kernel, str) else "", ()
            ),
        }
        key = repr(
            [
                id(value) if callable(value) else value
                for name, value in vars(own).items()
                if name not in idle
            ]
        )
        line = lines.setdefault(key, _Line(own, {}))
        line.by_C.setdefault(float(own.C), []).append(candidate)
    return list(lines.values())


class Stage:
    """`leader` is the best candidate so far, and `values` its out-of-fold decision values.

    `patience` is the steps after which a solve is dropped, and `slack` multiplies `tol`.
    """

    def __init__(
        self,
        terms: Terms,
        rows: Array,
        folds: list[Fold],
        *,
        built_in: bool,
        patience: float = math.inf,
        slack: float = 1.0,
    ) -> None:
        self.rows, self.folds, self._terms = rows, folds, terms
        self.tested = np.concatenate([fold.test for fold in folds])
        self.candidates: list[Candidate] = []
        self.leader: Candidate | None = None
        self.values = np.empty((0, 1))
        self._patience, self._slack, self._lock = patience, slack, threading.Lock()
        self._matrices = Matrices(terms.study, rows, terms.team, built_in=built_in)
        self._merged = self._matrices.merged
        self._targets = terms.study.targets[self._merged.first]
        self._pairs = None if terms.study.classes is None else Pairs(np.bincount(self._targets))
        self._budget = int(min(terms.model.cache_size, 2.0**40) * 2**20)
        self._store = KernelStore(int(_STORE_SHARE * self._budget))

    @property
    def out_of_time(self) -> bool:
        return any(candidate.ending == OUT_OF_TIME for candidate in self.candidates)

    def close(self) -> None:
        """Let go of the kernel values."""
        del self._store, self._matrices
        self._terms.team.scratch = Scratch()

    def run(self, candidates: Sequence[Candidate], report: Callable[[float], None]) -> None:
        """Score the candidates. `report` hears of each further share of this that is done."""
        self.candidates += candidates
        for candidate in candidates:
            candidate.scores = np.full(len(self.folds), np.nan)
        lines = _lines(self._terms.model, candidates)
        families: dict[object, tuple[Grams, list[_Line]]] = {}
        for line in lines:
            try:
                grams = self._matrices.grams(line.model, self.folds[0])
            except ValueError as error:
                self._fail(line, error)
            else:
                families.setdefault(layouts(grams), (grams, []))[1].append(line)
        for grams, family in families.values():
            if not Limits(deadline=self._terms.deadline).reached(1):
                self._run_family(grams, family, lambda share: report(share / len(lines)))

    def _fail(self, line: _Line, error: Exception) -> None:
        for candidates in line.by_C.values():
            for candidate in candidates:
                candidate.ending, candidate.error = FAILED, error

    def _run_family(
        self, grams: Grams, lines: list[_Line], report: Callable[[float], None]
    ) -> None:
        team, before = self._terms.team, self._store.bytes
        self._store.turn_to(grams)
        if self._store.bytes > before:  # the row caches must now be smaller
            team.scratch = Scratch()
        largest = len(self._targets) if self._pairs is None else self._pairs.largest
        machines = 1 if self._pairs is None else len(self._pairs.all)
        # One large cache beats several small ones, and the threads then share each product.
        cached = largest > WHOLE and worth_caching(self._store.share(grams).fast, largest)
        threads = 1 if cached and machines < 4 * team.size else team.size
        # A caller's scorer is only ever called from the caller's thread.
        side_by_side = self._terms.judge.is_default and machines < 4 * threads
        at_once = threads if side_by_side and (len(lines) >= threads or largest <= WHOLE) else 1
        team.each(
            lambda line: self._run_line(line, threads, at_once, report),
            lines[::-1] if at_once > 1 and self._terms.deadline == math.inf else lines,
            at_once,
        )

    def _run_line(
        self, line: _Line, threads: int, at_once: int, report: Callable[[float], None]
    ) -> None:
        """Solve as many values of C, and as many folds, at a time as memory allows."""
        room = max(_SOLUTIONS_SHARE * self._budget / at_once, _LEAST_SOLUTION_BYTES)
        slots = 1 if self._pairs is None else len(self._pairs.sizes) - 1
        width = slots + (1 if self._terms.judge.is_default else slots * (slots + 1) // 2)
        per_fold = 16 * (slots + 1) * len(self._targets)
        per_C = per_fold * min(len(self.folds), 10) + 8 * width * len(self.tested)
        Cs = np.array(sorted(line.by_C))
        for part in np.array_split(Cs, math.ceil(len(Cs) / max(1, room // per_C))):
            together = max(1, int(room // (per_fold * (len(part) + 3))), 5 * (len(part) > 1))
            share = len(part) / len(Cs) / len(self.folds)
            try:
                ending = self._run_part(
                    line, part, together, threads, lambda done, share=share: report(share * done)
                )
            except ValueError as error:
                if self._matrices.built_in and "kernel's values" in str(error):
                    self._fail(line, error)
                    return
                raise
            if ending >= TOO_SLOW:
                for C in Cs[Cs > part[-1]]:
                    for candidate in line.by_C[C]:
                        candidate.ending = ending
                return

    def _run_part(
        self, line: _Line, Cs: Array, together: int, threads: int, report: Callable[[float], None]
    ) -> int:
        """Returns how the largest C ended."""
        judge, shell = self._terms.judge, self._terms.judge.shell(line.model)
        responses: list[list[list[Array]]] = [[[] for _ in self.folds] for _ in Cs]
        own: list[Array] = [np.empty(0)] * len(self.folds)
        endings = np.zeros(len(Cs), int)
        for grams, numbers in self._matrices.batches(line.model, self.folds, together):
            if (end := np.count_nonzero(endings < TOO_SLOW)) == 0:
                break
            weights = np.array([self._weights(line.model, self.folds[k]) for k in numbers])
            machines = Machines(
                self._store.share(grams), self._targets, self._pairs, weights, Cs[:end]
            )
            epsilon = float(getattr(line.model, "epsilon", 0))
            machines.solve(
                epsilon,
                self._settings(line.model),
                threads,
                lambda done, n=len(numbers): report(done * n),
            )
            endings[:end] = np.maximum(endings[:end], machines.endings)

            def collect(
                place: int, machines: Machines = machines, numbers: range = numbers
            ) -> None:
                rows = self._merged.distinct[self.folds[numbers[place]].test]
                own[numbers[place]] = machines.values[place][..., rows]
                for k, scores in machines.scores(place, rows):
                    responses[k][numbers[place]].append(judge.response(shell, scores))

            self._terms.team.each(collect, range(len(numbers)), 1 if machines.single else threads)
        for k, C in enumerate(Cs):
            for candidate in line.by_C[C]:
                candidate.ending = int(endings[k])
            if endings[k] < TOO_SLOW:
                values = np.concatenate([each[k].T for each in own])
                whole = [np.concatenate(blocks) for blocks in responses[k]]
                scores = judge.scores(configured(shell, {"C": C}), self.folds, whole, values)
                self._enter(line.by_C[C], scores, values)
        return int(endings[-1])

    def _weights(self, model: Any, fold: Fold) -> Array:
        """The weight that a fold gives each distinct row."""
        study, size = self._terms.study, len(self._targets)
        weights = np.bincount(self._merged.distinct[fold.train], study.weights[fold.train], size)
        if study.classes is not None:
            totals = np.bincount(self._targets, weights)
            weights *= model._multipliers(study.classes, totals)[self._targets]
        return weights

    def _settings(self, model: Any) -> Settings:
        most = math.inf if model.max_iter < 0 else model.max_iter
        spare = int((1 - _SOLUTIONS_SHARE) * self._budget) - self._store.bytes
        limits = Limits(most, self._terms.deadline, self._patience)
        return Settings(self._slack * model.tol, limits, spare)

    def _enter(self, candidates: list[Candidate], scores: Array, values: Array) -> None:
        for candidate in candidates:
            candidate.scores = scores
            with self._lock:
                better = self.leader is None or candidate.standing() < self.leader.standing()
                if better and not math.isnan(candidate.score):
                    self.leader, self.values = candidate, values
