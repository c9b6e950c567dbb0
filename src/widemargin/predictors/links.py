"""A skewed target is fitted on another scale, and a link brings the predictions back."""

from typing import Any, NamedTuple, Self

import numpy as np

from widemargin.native.memory import Array

_BEYOND = 0.1  # standard deviations above the largest target, on the fitted scale


def powered(y: Any, power: float) -> Any:
    """The target itself for the power 1, its square root for 0.5, and its logarithm for 0."""
    if power == 1:
        return y
    return np.sign(y) * np.sqrt(np.abs(y)) if power else np.log(y)


class PowerLink(NamedTuple):
    """factor * (f**2 + variance) for the power 0.5, and factor * exp(f) for the power 0.

    To undo the power alone would give the median, which for a skewed target is below the mean.
    f is first clipped to lie between `low` and `high`, since an exponential would blow up a stray
    value. For the power 1 that clipping is all there is, which gives predictions a floor.
    """

    power: float
    low: float
    high: float
    variance: float = 0.0
    factor: float = 1.0

    @classmethod
    def to_median(cls, power: float, targets: Array, *, grows: bool = False) -> Self:
        """A target that `grows` or falls with time may go on by its whole range again."""
        own = powered(targets, power)
        room = np.ptp(own) * grows
        low, high = own.min() - room, own.max() + max(room, _BEYOND * own.std())
        return cls(float(power), float(max(low, 0) if power else low), float(high))

    @classmethod
    def floor_at_zero(cls) -> Self:
        return cls(1.0, 0.0, float(np.finfo(float).max))

    def to_mean(self, values: Array, truth: Array, weights: Array) -> Self:
        """Corrected so that these out-of-fold values give the right total."""
        squares = np.square(powered(truth, self.power) - values)
        link = self._replace(variance=float(np.average(squares, weights=weights)), factor=1.0)
        return link._replace(factor=float(weights @ truth / (weights @ link(values) or 1.0)))

    def __call__(self, values: Array) -> Array:
        kept = np.clip(values, self.low, self.high)
        if self.power == 1:
            return np.asarray(kept)
        return np.asarray(self.factor * (kept**2 + self.variance if self.power else np.exp(kept)))
