"""Candidates, their ranking, and the paths along C into which they fall."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from widemargin.estimators.common.kernel_choice import parameters_of
from widemargin.kernels.kernel import Kernel
from widemargin.native.memory import Array
from widemargin.solvers.dual.path import OUT_OF_TIME

FAILED = OUT_OF_TIME + 1  # an ending beyond the solver's: the kernel could not be computed


@dataclass(eq=False)
class Trial:
    """One set of parameters, and what a stage finds out about it."""

    params: dict[str, Any]
    precedence: tuple[float, ...]  # of candidates with equal scores, the least wins
    digits: int = 17  # of the score that count; with fewer, rounding in the mean breaks no tie
    scores: Array = field(default_factory=lambda: np.empty(0))  # one for each fold
    ending: int = OUT_OF_TIME
    error: Exception | None = None

    @property
    def score(self) -> float:
        return float(self.scores.mean()) if len(self.scores) else math.nan

    def sort_key(self) -> tuple[float, ...]:
        """Least for the best. NaN comes last."""
        score = float(f"{self.score:.{self.digits}g}")
        return (1, 0, *self.precedence) if math.isnan(score) else (0, -score, *self.precedence)


class PathOfC(NamedTuple):
    """Candidates that differ only in C, or in what their kernel ignores."""

    model: Any
    by_C: dict[float, list[Trial]]

    def end(self, Cs: Any, ending: int, error: Exception | None = None) -> None:
        for C in Cs:
            for trial in self.by_C[C]:
                trial.ending, trial.error = ending, error


def configured(model: Any, params: dict[str, Any]) -> Any:
    """A copy of a model with other parameters; `clone` would cost more than a solve."""
    other = copy.copy(model)
    vars(other).update(params)
    return other


def paths_of(model: Any, candidates: Sequence[Trial]) -> list[PathOfC]:
    paths: dict[str, PathOfC] = {}
    for trial in candidates:
        own = configured(model, trial.params)
        ignored = {"C", "gamma", "coef0", "degree"} - set(parameters_of(own.kernel))
        values = (value for name, value in vars(own).items() if name not in ignored)
        key = repr([id(v) if callable(v) or isinstance(v, Kernel) else v for v in values])
        paths.setdefault(key, PathOfC(own, {})).by_C.setdefault(float(own.C), []).append(trial)
    return list(paths.values())
