"""Tells the user why a fit stopped short or learnt nothing, and what to change."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from widemargin.base.messages import Message, Spelling
from widemargin.base.warning import warn
from widemargin.native.memory import Array

_SAMPLE = 1000
_UNSCALED = 100.0  # values this large make a linear or polynomial kernel badly conditioned
_HUGE_C = 1e4


def _likely_causes(model: Any, X: Any, say: Spelling) -> list[str]:
    causes, kernel = [], model._kernel
    if kernel.is_built_in and not kernel.is_local:
        sample = X[:: 1 + X.shape[0] // _SAMPLE]
        entries = sp.coo_array(abs(sample))
        if entries.nnz and (size := entries.data.max()) > _UNSCALED:
            column = entries.coords[1][entries.data.argmax()]
            how = say.either(", for example with StandardScaler", " with --scale auto")
            causes.append(
                f"The columns look unscaled (column {column} reaches {size:.3g}): scale them{how}."
            )
    if (degree := kernel.parameters.get("degree", 0)) > 2:
        causes.append(f"A polynomial of degree {degree} has a vast range: lower the degree.")
    if getattr(model, "C", 0) >= _HUGE_C:
        causes.append(f"{say('C', f'{model.C:g}')} is huge: lower it.")
    return causes


def _warn_of_shortfall(model: Any, write: Callable[[Spelling], str]) -> None:
    """Whoever takes flags sets its own deadlines, and reports those itself."""
    is_late = model.certificate_.reason == "time_limit"

    def whole(say: Spelling) -> str:
        text = f"{type(model).__name__} did not converge: {write(say)}".strip()
        return say.either(text, "" if is_late else text)

    if not model.certificate_.converged and model.certificate_.reason != "callback":
        warn(Message.of(whole), ConvergenceWarning)


def warn_if_unconverged(model: Any, X: Any) -> None:
    def write(say: Spelling) -> str:
        causes, proof = _likely_causes(model, X, say), model.certificate_
        loosen = f"Scale the data and the weights, or regularise more, or raise {say('tol')}."
        loosen, limit = "" if causes else loosen, f"time_limit={model.time_limit or 0:.3g}"
        steps = say.either(f"max_iter={model.max_iter}", "its limit on steps")
        why, cure = {
            "max_iter": (f"it reached {steps}", say.either("Raise max_iter.", "Try a smaller -C.")),
            "time_limit": (f"it reached {limit} s", "Raise time_limit."),
            "precision": (f"float64 rounding hides errors of the size of {say('tol')}", loosen),
            "stalled": ("it ceased to make progress", loosen),
        }[proof.reason]
        state = (
            f"The model is the best so far: its violation is {proof.violation:.2g} against "
            f"{say('tol', f'{model.tol:g}')}, and its relative gap is {proof.gap:.2g}."
        )
        return " ".join([f"{why}.", state, *causes, cure])

    _warn_of_shortfall(model, write)


def warn_if_gap_remains(model: Any) -> None:
    """The same for a model whose `tol` bounds its gap."""

    def write(say: Spelling) -> str:
        crawl = "Scale the columns of X, or raise learning_rate or max_iter."
        proof = model.certificate_
        cure = crawl if getattr(model, "solver", None) == "gd" else "Raise max_iter."
        why = {
            "max_iter": say.either(
                f"it reached max_iter. {cure}", "it reached its limit on steps. Try a smaller -C."
            ),
            "time_limit": f"it reached time_limit={model.time_limit} s. Raise time_limit.",
            "precision": f"float64 rounding hides a gap of the size of {say('tol')}. Remove nearly "
            f"collinear columns, or regularise more, or raise {say('tol')}.",
            "stalled": "it ceased to make progress. Scale the columns of X, or regularise more.",
            "separated": "the classes are separated, so no finite estimate exists: the "
            f"coefficients can grow for ever, and their size means nothing. "
            f"Use a finite {say('C')}.",
            "diverged": "gradient descent diverged. Lower learning_rate, or scale the columns.",
        }[proof.reason]
        state = f" The model is the best so far: its relative gap is {proof.gap:.2g}."
        return why if proof.reason == "separated" else why + state

    _warn_of_shortfall(model, write)


def warn_if_tube_covers(y: Array, epsilon: float) -> bool:
    """Returns whether it does."""

    def write(say: Spelling) -> str:
        target = say.either("y", "the target")
        return (
            f"{say('epsilon')} covers the whole range of {target}, so the model is a constant: "
            f"{target} spans {spread:.3g} and {say('epsilon', f'{epsilon:g}')}. "
            f"Lower {say('epsilon')}{say.either(', or scale y', '')}."
        )

    covers = bool(0 < (spread := np.ptp(y)) <= 2 * epsilon)
    if covers:
        warn(Message.of(write))
    return covers
