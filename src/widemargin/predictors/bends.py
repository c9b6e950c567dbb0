"""Probabilities from least-squares scores for three or more classes.

Such a score s is about a class's probability, but strays below 0 and above 1. The logits are one
bent function of each class's own s, which is steep near 0 and 1, plus a small linear map of all:

    logit[c] = sum over k of a[k] * bend[k](s[c]) + b[c] + 4 s . M[:, c]
"""

import numpy as np
import scipy

from widemargin.native.memory import Array

KNEES = (0.0, 0.03), (1.0, 0.1)  # where each bend is steepest, and how wide that stretch is
_PULL = 0.1, 1.0, 8.0  # towards 0, of the straight part, of the bends and offsets, and of M


def bend_count(classes: int) -> int:
    """The length of the vector that holds a, b and M."""
    return 3 + classes + classes**2


def parts_of(bends: Array, classes: int) -> tuple[Array, Array, Array]:
    return bends[:3], bends[3 : 3 + classes], bends[3 + classes :].reshape(classes, classes)


def _bent(values: Array) -> Array:
    shares = (values + 1) / 2
    return np.array([4 * shares, *(np.arcsinh((shares - at) / width) for at, width in KNEES)])


def _logits(bends: Array, bent: Array) -> Array:
    factors, offsets, mixing = parts_of(bends, bent.shape[2])
    return np.asarray(np.tensordot(factors, bent, 1) + offsets + bent[0] @ mixing)


def bent_logits(values: Array, bends: Array) -> Array:
    """`values` are from a fit to 1 for a row's own class, and -1 for the others."""
    return _logits(bends, _bent(values))


def bends_from(values: Array, codes: Array, weights: Array) -> Array:
    """Those with the least penalised log loss, on values that did not learn from their rows."""
    bent, classes, weights = _bent(values), values.shape[1], weights[:, None] / weights.mean()
    own, pull = np.eye(classes)[codes], np.repeat(_PULL, [1, 2 + classes, classes**2])

    def loss(bends: Array) -> tuple[float, Array]:
        logs = scipy.special.log_softmax(_logits(bends, bent), axis=1)
        errors = weights * (np.exp(logs) - own)
        slopes = np.tensordot(bent, errors, 2), errors.sum(axis=0), (bent[0].T @ errors).ravel()
        value = pull @ bends**2 / 2 - np.vdot(logs, weights * own)
        return value / len(own), (np.concatenate(slopes) + pull * bends) / len(own)

    start = np.append([1, 0.5], np.zeros(len(pull) - 2))
    from scipy.optimize import minimize  # slow to import, and only a fit needs it

    found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 50})
    return np.asarray(found.x)
