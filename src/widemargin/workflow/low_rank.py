"""A kernel SVM of low rank, in the place of an exact one that could not take every row."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from widemargin.compute.memory import Array
from widemargin.estimators.nystroem import NystroemSVC, NystroemSVR
from widemargin.workflow.contenders import Contender
from widemargin.workflow.request import Request

_CARRIED = "kernel", "C", "gamma", "degree", "coef0", "epsilon", "cache_size", "n_jobs"
_CLEAR_LEAD = 2  # standard errors


def low_rank_of(exact: Contender, landmarks: int, request: Request) -> Contender:
    """The same objective on fewer functions, so the tuned parameters keep their meaning.

    C is not shrunk for the further rows: that would forbid the finer boundary that they can show.
    The search's sigmoids and errors are the exact model's, and stay behind.
    """
    tuned = exact.estimator.get_params()
    settings = {name: tuned[name] for name in _CARRIED if name in tuned}
    if "tol" in request.parameters:
        settings["tol"] = request.parameters["tol"]
    make = NystroemSVR if "epsilon" in tuned else NystroemSVC
    return replace(
        exact, estimator=make(n_components=landmarks, **settings), trial=None, sigmoids=None
    )


class Duel(NamedTuple):
    """Scores on the held-out rows, by the measure of the comparison."""

    low_rank: float
    exact: float
    is_lost: bool  # whether the exact model is clearly the better

    @classmethod
    def of(cls, low_rank: Array, exact: Array) -> "Duel":
        """From each row's loss under each."""
        excess = low_rank - exact
        is_lost = excess.mean() > _CLEAR_LEAD * excess.std() / math.sqrt(len(excess))
        return cls(1 - float(low_rank.mean()), 1 - float(exact.mean()), bool(is_lost))


def losses(truth: Array, predicted: Array, weights: Array, *, are_classes: bool) -> Array:
    """Each row's, with a mean of one less the accuracy or R squared."""
    if are_classes:
        return np.asarray((predicted != truth) * weights / weights.mean())
    return np.asarray(np.square((truth - predicted) / (truth.std() or 1.0)))


def verdict(figures: dict[str, Any], limit: float) -> str:
    """In words, a summary's "low_rank"."""
    ours, theirs = (f"{figures[key]:.4f}" for key in ("score", "exact_score"))
    rows, count = f"{figures['exact_rows']:,}", f"{figures['landmarks']:,}"
    theirs += " when the clock stopped it" * figures["exact_timed_out"]
    if not figures["chosen"]:
        return (
            f"A low-rank SVM on {count} landmarks could take more rows, but it scored {ours} on "
            f"the held-out rows, and the exact SVM of {rows} rows scored {theirs}."
        )
    return (
        f"An exact SVM of every row would overrun --time-limit {limit:g} or memory, so this is a "
        f"low-rank (Nystroem) SVM on {count} landmarks. On the held-out rows its trial scored "
        f"{ours}, and an exact SVM of {rows} rows scored {theirs}."
    )
