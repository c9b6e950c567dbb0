"""What a kernel is learnt for: numbers, two classes or many.

The learner treats each as Gaussian regression on some `targets` with some noise. It predicts each
row of a batch from the others, and the objective gives the slopes of its own loss in the means and
the variances of those predictions.
"""

from typing import ClassVar

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr, softmax

from widemargin.native.memory import Array

_LEAST_CHANCE = 0.2  # of the mean one, so that rows which only seemed easy are still met
_LEAST_AUC = 0.9
_PROBITS_OF_A_LOGIT = 0.4  # far from the boundary
_SPREAD = 1.2  # of a probit whose mean is itself uncertain


def standardised(Y: Array, weights: Array) -> Array:
    centred = Y - np.average(Y, axis=0, weights=weights)
    centred /= np.abs(centred).max() or 1.0  # so that no square overflows
    spread = np.sqrt(np.average(centred**2, axis=0, weights=weights).mean())
    return np.asarray(centred / (spread or 1.0), np.float32)


class BatchLoss:
    blend: float  # the share of its own loss; the rest is the marginal likelihood
    learns_ridge: ClassVar[bool] = True

    def __init__(self, Y: Array, weights: Array) -> None:
        """The weights are positive, with a mean of 1."""
        self.targets, self.weights = standardised(Y, weights), weights.astype(np.float32)

    def chances(self, batch: int) -> Array:
        """With which each row may join a batch."""
        return np.ones(len(self.targets))

    def noise(self, rows: Array, ridge: float) -> Array:
        return np.asarray(ridge / self.weights[rows] + 1e-5)

    def update(self, rows: Array, means: Array, variances: Array) -> None:
        """Take note of these leave-one-out predictions."""

    def slopes(self, rows: Array, means: Array, variances: Array) -> tuple[Array, Array]:
        """Of each row's loss."""
        raise NotImplementedError

    def final_ridge(self, ridge: float) -> float:
        """The penalty for a fit to all the rows. Batches choose a little too small a one."""
        return 1.5 * ridge

    def negligible(self, ridge: float) -> float:
        """An effect that is far below the noise. With classes, a large ridge overstates that."""
        return 0.02 * min(ridge, 0.1)


class Numbers(BatchLoss):
    """The logarithm of the mean squared error."""

    blend = 0.7

    def negligible(self, ridge: float) -> float:
        return min(0.03 * ridge, 0.012)

    def slopes(self, rows: Array, means: Array, variances: Array) -> tuple[Array, Array]:
        errors = means - self.targets[rows]
        size = np.average(errors[:, 0] ** 2, weights=self.weights[rows])
        return errors / (size + 1e-6), np.zeros(len(rows))


class ManyClasses(BatchLoss):
    """The log loss of softmax(sharpness * means). The sharpness takes damped Newton steps."""

    blend = 0.9

    def __init__(self, codes: Array, weights: Array) -> None:
        self._own, self._sharpness = np.eye(codes.max() + 1, dtype=np.float32)[codes], 1.0
        super().__init__(self._own, weights)

    def slopes(self, rows: Array, means: Array, variances: Array) -> tuple[Array, Array]:
        chances = softmax(self._sharpness * means, axis=1)
        errors = chances - self._own[rows]
        curvature = (chances * means**2).sum() - ((chances * means).sum(axis=1) ** 2).sum()
        step = -(errors * means).sum() / max(curvature, 1e-9) / self._sharpness
        self._sharpness = min(self._sharpness * float(np.exp(0.3 * np.clip(step, -1, 1))), 1e3)
        return self._sharpness * errors, np.zeros(len(rows))


class TwoClasses(BatchLoss):
    """The log loss of the probit link, by expectation propagation.

    Each row has a Gaussian target and noise that stand in for its label. They are renewed whenever
    the row is in a batch.
    """

    blend, learns_ridge = 0.5, False

    def __init__(self, codes: Array, weights: Array) -> None:
        self._codes, self._signs, self.weights = codes, 2.0 * codes - 1, weights.astype(np.float32)
        self.targets = (1.4 * self._signs[:, None]).astype(np.float32)
        self._noise, self._offsets = np.full(len(codes), 2, np.float32), np.zeros(len(codes))

    def chances(self, batch: int) -> Array:
        """The common class is thinned to twice the rare one."""
        counts, least = np.bincount(self._codes), min(1, batch / len(self._codes))
        return np.asarray(np.clip(2 * counts.min() / counts[self._codes], least, 1))

    def finds_hard_rows(self, means: Array) -> bool:
        """Whether these predictions part the classes well, by their area under the ROC curve.

        Where they do not, nearly every row is hard, and a choice among them follows the noise.
        """
        lower, upper = np.sort(means[self._codes == 0]), means[self._codes == 1]
        return bool(lower.searchsorted(upper).sum() >= _LEAST_AUC * len(lower) * len(upper) > 0)

    def focused(self, usual: float, means: Array) -> Array:
        """Chances whose mean is `usual`, each in proportion to that of the row's being mistaken.

        Rows at random seldom lie near the boundary, so they do not show what shapes it. An offset
        makes up for what this does to the odds, as in local case-control sampling.
        """
        logs = log_ndtr(np.outer([1, -1], means) / _SPREAD)  # of a mistake, for either class

        def log_chances(level: float) -> Array:
            return np.asarray(np.clip(logs + level, np.log(_LEAST_CHANCE * usual), 0))

        def chances(level: float) -> Array:
            return np.asarray(np.exp(self._codes.choose(log_chances(level))))

        ends = np.log(usual) - 1, -logs.min()
        level = brentq(lambda level: chances(level).mean() - usual, *ends, xtol=1e-3)
        self._offsets = _PROBITS_OF_A_LOGIT * np.diff(log_chances(level), axis=0)[0]
        return chances(level)

    def noise(self, rows: Array, ridge: float) -> Array:
        return np.asarray(self._noise[rows])

    def _derivatives(self, rows: Array, means: Array, variances: Array) -> tuple[Array, Array]:
        """The slope of each label's log likelihood in its mean, and minus the curvature."""
        spreads = np.sqrt(1.0 + variances.astype(np.float64))
        z = self._signs[rows] * (means[:, 0] + self._offsets[rows]) / spreads
        ratios = np.exp(-z * z / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)
        curvatures = np.clip(ratios * (z + ratios), 1e-3, 1) / spreads**2
        return self._signs[rows] * ratios / spreads, curvatures

    def update(self, rows: Array, means: Array, variances: Array) -> None:
        slopes, curvatures = self._derivatives(rows, means, variances)
        self.targets[rows, 0] = means[:, 0] + slopes / curvatures
        self._noise[rows] = 1 / curvatures - variances

    def slopes(self, rows: Array, means: Array, variances: Array) -> tuple[Array, Array]:
        slopes, curvatures = self._derivatives(rows, means, variances)
        return -slopes[:, None], (curvatures - slopes**2) / 2

    def final_ridge(self, ridge: float) -> float:
        """It takes the amplitudes from the probit's units to those of the logistic loss."""
        return 0.2
