"""Cross-validates candidates on one set of rows and folds, sharing all the work it can."""

import functools
import math
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from widemargin.backends.cpu.cache import worth_caching
from widemargin.backends.cpu.shared import KernelStore, layouts
from widemargin.backends.precision import Grams
from widemargin.base.progress import Meter
from widemargin.estimators.common.budgets import cache_bytes_of, steps_of
from widemargin.estimators.svm.pairs import Pairs
from widemargin.estimators.tuning.data import SearchData
from widemargin.estimators.tuning.machines import Machines
from widemargin.estimators.tuning.matrices import Matrices
from widemargin.estimators.tuning.scoring import FoldScorer
from widemargin.estimators.tuning.trials import FAILED, PathOfC, Trial, configured, paths_of
from widemargin.evaluation.splitters import Fold
from widemargin.native.jit import clock
from widemargin.native.memory import Array, Scratch
from widemargin.native.threads import Team, single_threaded_blas
from widemargin.solvers.dual.path import OUT_OF_TIME, TOO_SLOW, WHOLE
from widemargin.solvers.dual.solver import Settings
from widemargin.solvers.limits import Limits

_STORE_SHARE, _SOLUTIONS_SHARE = 0.75, 0.15  # of cache_size; row caches get what is left
_LEAST_SOLUTION_BYTES = 4 << 20
_FOLDS_TOGETHER = 10  # beyond these, memory goes to a longer path along C


class SearchContext(NamedTuple):
    """What all the stages of a search have in common."""

    model: Any  # unfitted, with the parameters that no candidate sets
    data: SearchData
    scorer: FoldScorer
    team: Team
    deadline: float


class Stage:
    """`leader` is the best candidate so far, and `values` its out-of-fold decision values.

    `patience` is the steps after which a solve is dropped, and `slack` multiplies `tol`.
    """

    def __init__(
        self,
        context: SearchContext,
        rows: Array,
        folds: list[Fold],
        *,
        built_in: bool,
        patience: float = math.inf,
        slack: float = 1.0,
    ) -> None:
        self.rows, self.folds, self._context = rows, folds, context
        self.tested = np.concatenate([fold.test for fold in folds])
        self.candidates: list[Trial] = []
        self.leader: Trial | None = None
        self.values = np.empty((0, 1))
        self._patience, self._slack, self._lock = patience, slack, threading.Lock()
        self._matrices = Matrices(context.data, rows, context.team, built_in=built_in)
        self._merged = self._matrices.merged
        self._targets = context.data.targets[self._merged.first]
        self._pairs = None if context.data.classes is None else Pairs(np.bincount(self._targets))
        self._budget = cache_bytes_of(context.model)
        self._store = KernelStore(int(_STORE_SHARE * self._budget))

    @property
    def out_of_time(self) -> bool:
        return any(trial.ending == OUT_OF_TIME for trial in self.candidates)

    def close(self) -> None:
        """Let go of the kernel values."""
        del self._store, self._matrices
        self._context.team.scratch = Scratch()

    def run(self, candidates: Sequence[Trial], meter: Meter) -> None:
        """Score the candidates, in families whose kernels can share one stored matrix."""
        self.candidates += candidates
        for trial in candidates:
            trial.scores = np.full(len(self.folds), np.nan)
        paths = paths_of(self._context.model, candidates)
        families: dict[object, tuple[Grams, list[PathOfC]]] = {}
        for path in paths:
            if self._is_late():
                return
            try:
                grams = self._matrices.grams(path.model, self.folds[0])
            except ValueError as error:
                path.end(path.by_C, FAILED, error)
            else:
                families.setdefault(layouts(grams), (grams, []))[1].append(path)
        for grams, family in families.values():
            if not self._is_late():
                self._run_family(grams, family, meter.part(1 / len(paths)))

    def _is_late(self) -> bool:
        return Limits(deadline=self._context.deadline).reached(1) is not None

    def _run_family(self, grams: Grams, paths: list[PathOfC], meter: Meter) -> None:
        team, before = self._context.team, self._store.bytes
        self._store.turn_to(grams)
        if self._store.bytes > before:  # the row caches must now be smaller
            team.scratch = Scratch()
        largest = len(self._targets) if self._pairs is None else self._pairs.largest
        few_pairs = self._pairs is None or len(self._pairs.all) < 4 * team.size
        # One large cache beats several small ones, and the threads then share each product.
        cached = largest > WHOLE and worth_caching(self._store.share(grams).fast, largest)
        threads = 1 if cached and few_pairs else team.size
        # A caller's scorer is only ever called from the caller's thread.
        side_by_side = self._context.scorer.is_default and few_pairs
        at_once = threads if side_by_side and (len(paths) >= threads or largest <= WHOLE) else 1
        if at_once > 1 and self._context.deadline == math.inf:
            # Narrow kernels take longest, and one should not be left to run alone at the end.
            paths = sorted(
                paths, key=lambda path: 0 if isinstance(g := path.model.gamma, str) else -g
            )
        # To take hold of BLAS for each Newton step would cost more than most of the steps.
        with single_threaded_blas():
            team.each(lambda path: self._run_path(path, threads, at_once, meter), paths, at_once)

    def _run_path(self, path: PathOfC, threads: int, at_once: int, meter: Meter) -> None:
        """Solve as many values of C, and as many folds, at a time as memory allows."""
        room = max(_SOLUTIONS_SHARE * self._budget / at_once, _LEAST_SOLUTION_BYTES)
        slots = 1 if self._pairs is None else len(self._pairs.sizes) - 1
        kept = slots + (1 if self._context.scorer.is_default else slots * (slots + 1) // 2)
        per_solve = 16 * (slots + 1) * len(self._targets)
        per_C = per_solve * min(len(self.folds), _FOLDS_TOGETHER) + 8 * kept * len(self.tested)
        Cs = np.array(sorted(path.by_C))
        if Cs[-1] == np.inf and self._pairs is not None and (error := self._inseparable(path)):
            path.end(Cs[-1:], FAILED, error)
            if len(Cs := Cs[:-1]) == 0:
                return
        for part in np.array_split(Cs, math.ceil(len(Cs) / max(1, room // per_C))):
            if self._is_late():
                return
            together = max(1, int(room // (per_solve * len(part))))
            share = meter.part(len(part) / len(Cs))
            ending = self._run_part(path, part, together, threads, at_once, share)
            if ending >= TOO_SLOW:
                path.end(Cs[Cs > part[-1]], ending)
                return

    def _inseparable(self, path: PathOfC) -> ValueError | None:
        """Why these rows have no hard margin. If they have one, so has every fold."""
        data, left = self._context.data, max(self._context.deadline - clock(), 1e-9)
        model = configured(path.model, {"C": np.inf, "probability": False, "time_limit": left})
        weights = data.weights * np.isin(np.arange(len(data.y)), self.rows)
        try:
            model.fit(data.table, data.y, weights)
        except ValueError as error:
            return error
        return None

    def _run_part(
        self, path: PathOfC, Cs: Array, together: int, threads: int, at_once: int, meter: Meter
    ) -> int:
        """Returns how the largest C ended."""
        scorer, unfitted = self._context.scorer, self._context.scorer.unfitted(path.model)
        epsilon, settings = float(getattr(unfitted, "epsilon", 0)), self._settings(unfitted)
        endings, held_out = np.zeros(len(Cs), int), []
        for grams, folds in self._matrices.batches(path.model, self.folds, together):
            if (end := np.count_nonzero(endings < TOO_SLOW)) == 0:
                break
            weights = np.array([self._weights(unfitted, fold) for fold in folds])
            shared = self._store.share(grams)
            machines = Machines(shared, self._targets, self._pairs, weights, Cs[:end])
            share = meter.part(len(folds) / len(self.folds))
            machines.solve(epsilon, settings, threads, share, alone=at_once == 1)
            endings[:end] = np.maximum(endings[:end], machines.endings)
            tested = [self._merged.distinct[fold.test] for fold in folds]
            reduce = functools.partial(scorer.response, unfitted)
            held_out += machines.held_out(tested, reduce, threads, by_vote=scorer.is_default)
        for k, C in enumerate(Cs):
            path.end([C], int(endings[k]))
            if endings[k] < TOO_SLOW:
                values = np.concatenate([fold.values[k].T for fold in held_out])
                responses = [np.concatenate(fold.responses[k]) for fold in held_out]
                scores = scorer.scores(
                    configured(unfitted, {"C": C}), self.folds, responses, values
                )
                self._record(path.by_C[C], scores, values)
        return int(endings[-1])

    def _weights(self, model: Any, fold: Fold) -> Array:
        """The weight that a fold gives each distinct row."""
        data, size = self._context.data, len(self._targets)
        weights = np.bincount(self._merged.distinct[fold.train], data.weights[fold.train], size)
        if data.classes is not None:
            totals = np.bincount(self._targets, weights)
            weights *= data.class_weights(model, totals)[self._targets]
        return weights

    def _settings(self, model: Any) -> Settings:
        spare = int((1 - _SOLUTIONS_SHARE) * self._budget) - self._store.bytes
        limits = Limits(steps_of(model), self._context.deadline, self._patience)
        return Settings(self._slack * model.tol, limits, spare)

    def _record(self, candidates: list[Trial], scores: Array, values: Array) -> None:
        for trial in candidates:
            trial.scores = scores
            with self._lock:
                better = self.leader is None or trial.sort_key() < self.leader.sort_key()
                if better and not math.isnan(trial.score):
                    self.leader, self.values = trial, values
