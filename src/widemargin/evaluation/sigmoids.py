"""From decision values to probabilities: a sigmoid for each pair, and their coupling."""

import numpy as np
import scipy

from widemargin.native.jit import compiled, helper
from widemargin.native.memory import Array
from widemargin.native.threads import single_threaded_blas

_LEAST_SLOPE = 1e-3  # per standard deviation of the values: nearly flat, yet it keeps their order
SUREST_PAIR = 1e-7  # coupling needs every pair to leave some doubt
LARGEST_LOGIT = 700.0  # keeps a probability above zero
_FAR = 5.0  # margins; the few values beyond, as a polynomial gives, would flatten the curve for all
_NEWTON_STEPS = 100


@helper
def _loss(x: Array, aims: Array, weights: Array, slope: float, offset: float, out: Array) -> float:
    """The cross-entropy. `out` gets its gradient and then the three entries of its Hessian."""
    total = 0.0
    for k in range(5):
        out[k] = 0.0
    for i in range(len(x)):
        z = slope * x[i] + offset
        decay = np.exp(-abs(z))
        total += weights[i] * (max(z, 0.0) - aims[i] * z + np.log1p(decay))
        miss = weights[i] * ((1.0 if z > 0 else decay) / (1 + decay) - aims[i])
        bend = weights[i] * decay / (1 + decay) ** 2
        out[0], out[1] = out[0] + miss * x[i], out[1] + miss
        out[2], out[3], out[4] = out[2] + bend * x[i] ** 2, out[3] + bend * x[i], out[4] + bend
    return total


@compiled
def _minimise(x: Array, aims: Array, weights: Array, offset: float) -> tuple[float, float]:
    """Newton's method with backtracking, from the best flat curve."""
    slope, d = 0.0, np.empty(5)
    loss = _loss(x, aims, weights, slope, offset, d)
    for _ in range(_NEWTON_STEPS):
        ridge = 1e-12 * d[4] + 1e-150
        determinant = (d[2] + ridge) * (d[4] + ridge) - d[3] ** 2
        up = (d[3] * d[1] - (d[4] + ridge) * d[0]) / determinant
        along = (d[3] * d[0] - (d[2] + ridge) * d[1]) / determinant
        gain, length = -(d[0] * up + d[1] * along), 1.0
        if not gain > 1e-12 * loss:
            break
        while True:
            trial = _loss(x, aims, weights, slope + length * up, offset + length * along, d)
            if trial <= loss - 1e-4 * length * gain:
                break
            if (length := length / 2) < 1e-10:
                return slope, offset
        slope, offset, loss = slope + length * up, offset + length * along, trial
    return slope, offset


def fit_sigmoid(
    values: Array, first: Array, weights: Array, counts: tuple[float, float]
) -> tuple[float, float]:
    """The slope and offset of P(first class | f) = 1 / (1 + exp(-(slope f + offset))).

    They minimise the weighted cross-entropy against Platt's (1999) targets, (n + 1) / (n + 2)
    for a row's own class, where `counts` gives each class's n. The slope is always positive.
    Outlying values are drawn in first.
    """
    weights = weights / weights.sum()
    if (sizes := np.abs(values)).max() > _FAR:
        typical = np.quantile(sizes, 0.5, weights=weights, method="inverted_cdf")
        reach = max(_FAR, 2 * float(typical))
        values = np.clip(values, -reach, reach)
    aims = np.where(first, (counts[0] + 1) / (counts[0] + 2), 1 / (counts[1] + 2))
    centre, rate = float((weights * values).sum()), float((weights * aims).sum())
    x = values - centre
    spread = max(float(np.sqrt((weights * x * x).sum())), 1e-9 * abs(centre)) or 1.0
    flat = float(np.log(rate / (1 - rate)))
    slope, offset = _minimise(x / spread, aims, weights, flat)
    if not slope > _LEAST_SLOPE:
        slope, offset = _LEAST_SLOPE, flat
    return slope / spread, offset - slope / spread * centre


def coupled_probabilities(scores: Array, sigmoids: Array, classes: int) -> Array:
    """Each row's class probabilities, from a fitted model's scores for its pairs.

    With r[a, b] the probability of a against b, p minimises the sum of
    (r[b, a] p[a] - r[a, b] p[b])**2 subject to sum(p) = 1 (Wu, Lin and Weng 2004, method 2).
    """
    if classes == 2:  # here a positive score means the second class
        logit = np.clip(sigmoids[0, 1] - sigmoids[0, 0] * scores, -LARGEST_LOGIT, LARGEST_LOGIT)
        return np.asarray(scipy.special.expit(np.hstack([logit, -logit])))
    wins = scipy.special.expit(scores * sigmoids[:, 0] + sigmoids[:, 1])
    wins = np.clip(wins, SUREST_PAIR, 1 - SUREST_PAIR)
    (a, b), diagonal = np.triu_indices(classes, 1), np.arange(classes)
    r = np.zeros((len(scores), classes, classes))
    r[:, a, b], r[:, b, a] = wins, 1 - wins
    # Adding 1 to each entry of the quadratic form makes it definite, and keeps its minimiser.
    form = 1 - r * r.transpose(0, 2, 1)
    form[:, diagonal, diagonal] += np.einsum("nab,nab->nb", r, r)
    with single_threaded_blas():
        found = np.linalg.solve(form, np.ones((len(scores), classes, 1)))[:, :, 0]
    found = np.maximum(found, SUREST_PAIR**2)
    return np.asarray(found / found.sum(axis=1, keepdims=True))


def sigmoids_against_the_rest(scores: Array, codes: Array, weights: Array) -> Array:
    """Platt's slope and offset for each column of held-out scores."""
    scores = scores.reshape(len(codes), -1)
    sigmoids = []
    for column, values in enumerate(scores.T):
        own = codes == (column if scores.shape[1] > 1 else 1)
        counts = int(own.sum()), int((~own).sum())
        sigmoids.append(fit_sigmoid(np.ascontiguousarray(values), own, weights, counts))
    return np.array(sigmoids)
