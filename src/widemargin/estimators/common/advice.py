"""Tells the user why a fit stopped short or learnt nothing, and what to change."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from widemargin.base.warning import warn
from widemargin.native.memory import Array

_SAMPLE = 1000
_UNSCALED = 100.0  # values this large make a linear or polynomial kernel badly conditioned
_HUGE_C = 1e4


def _likely_causes(model: Any, X: Any) -> list[str]:
    causes, kernel = [], model._kernel
    if kernel.is_built_in and not kernel.is_local:
        sample = X[:: 1 + X.shape[0] // _SAMPLE]
        entries = sp.coo_array(abs(sample))
        if entries.nnz and (size := entries.data.max()) > _UNSCALED:
            column = entries.coords[1][entries.data.argmax()]
            causes.append(
                f"The columns look unscaled (column {column} reaches {size:.3g}): scale them, "
                "for example with StandardScaler."
            )
    if (degree := kernel.parameters.get("degree", 0)) > 2:
        causes.append(f"A polynomial of degree {degree} has a vast range: lower the degree.")
    if getattr(model, "C", 0) >= _HUGE_C:
        causes.append(f"C={model.C:g} is huge: lower it.")
    return causes


def warn_if_unconverged(model: Any, X: Any) -> None:
    certificate = model.certificate_
    if certificate.converged:
        return
    causes = _likely_causes(model, X)
    loosen = "Scale the data and the weights, or regularise more, or raise tol."
    why, cure = {
        "max_iter": (f"it reached max_iter={model.max_iter}", "Raise max_iter."),
        "time_limit": (f"it reached time_limit={model.time_limit or 0:.3g} s", "Raise time_limit."),
        "precision": ("float64 rounding hides errors that matter", "" if causes else loosen),
        "stalled": ("it ceased to make progress", "" if causes else loosen),
    }[certificate.reason]
    state = (
        f"The model is the best so far: its violation is {certificate.violation:.2g} against "
        f"tol={model.tol:g}, and its relative gap is {certificate.gap:.2g}."
    )
    message = " ".join([f"{type(model).__name__} did not converge: {why}.", state, *causes, cure])
    warn(message.strip(), ConvergenceWarning)


def warn_if_gap_remains(model: Any) -> None:
    """The same for a model that the linear engine has fitted."""
    proof = model.certificate_
    if proof.converged:
        return
    crawl = "Scale the columns of X, or raise learning_rate or max_iter."
    descends = getattr(model, "solver", None) == "gd"
    why = {
        "max_iter": f"it reached max_iter. {crawl if descends else 'Raise max_iter.'}",
        "time_limit": f"it reached time_limit={model.time_limit} s. Raise time_limit.",
        "precision": "float64 rounding hides a gap of the size of tol. Remove nearly "
        "collinear columns, or regularise more, or raise tol.",
        "separated": "the classes are separated, so no finite estimate exists: the "
        "coefficients can grow for ever, and their size means nothing. Use a finite C.",
        "diverged": "gradient descent diverged. Lower learning_rate, or scale the columns.",
    }[proof.reason]
    state = f" The model is the best so far: its relative gap is {proof.gap:.2g}."
    message = f"{type(model).__name__} did not converge: {why}"
    warn(message + state * (proof.reason != "separated"), ConvergenceWarning)


def warn_if_tube_covers(y: Array, epsilon: float) -> bool:
    """Returns whether it does."""
    covers = bool(0 < (spread := np.ptp(y)) <= 2 * epsilon)
    if covers:
        warn(
            "epsilon covers the whole range of y, so the model is a constant: y spans "
            f"{spread:.3g} and epsilon={epsilon:g}. Lower epsilon, or scale y."
        )
    return covers
