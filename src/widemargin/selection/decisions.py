"""Which class to predict, given the probabilities: the one whose expected cost is least.

A threshold, weights of classes and a table of costs are all one matrix, with a row for each actual
class and a column for each prediction. The model is fitted without it, so its ranking is unharmed.
"""

from dataclasses import dataclass

import numpy as np

from widemargin.evaluation.metrics import Metric, Predictions
from widemargin.native.memory import Array

_THRESHOLDS = 40  # that are tried
_CLEAR_LEAD = 2  # standard errors, by which one must beat the threshold that theory gives


def decided(given: Predictions, costs: Array | None) -> Predictions:
    if costs is None or given.probabilities is None:
        return given
    return given._replace(predicted=(given.probabilities @ costs).argmin(axis=1))


def by_weights(weights: Array) -> Array:
    """To miss a row costs the weight of its class."""
    return np.asarray(weights[:, None] * (1 - np.eye(len(weights))))


def at_threshold(threshold: float, positive: int) -> Array:
    return by_weights(np.where(np.arange(2) == positive, 1 - threshold, threshold))


def threshold_of(costs: Array, positive: int) -> float:
    """The probability of the positive class, of two, above which it is predicted."""
    alarm = costs[1 - positive, positive] - costs[1 - positive, 1 - positive]
    return float(alarm / (alarm + costs[positive, 1 - positive] - costs[positive, positive]))


@dataclass(frozen=True, eq=False)
class DecisionRule:
    metric: Metric
    shares: Array  # of the classes
    pinned: Array | None = None  # the costs that the user's threshold or weights come to

    def costs(self, given: Predictions | None = None) -> Array | None:
        """Tuned on out-of-fold predictions, if there are any. None means the likeliest class."""
        metric = self.metric
        if self.pinned is not None or not metric.needs_labels:
            return self.pinned
        usual = by_weights(1 / self.shares) if metric.name == "balanced_accuracy" else metric.costs
        if given is None or given.probabilities is None:
            return usual

        def best(choices: list[Array]) -> Array:
            return min(choices, key=lambda costs: metric.loss(decided(given, costs)))

        if metric.classes > 2:  # the mean F1 lies between accuracy and balanced accuracy
            powers = np.linspace(0, 1, 5) if metric.name == "f1" else ()
            return best([by_weights(self.shares**-k) for k in powers]) if len(powers) else usual
        # Most of the thresholds lie among the rows of the rarer class, where the choice matters.
        chances, sizes = given.probabilities[:, metric.positive], self.shares[given.truth]
        places = (np.arange(_THRESHOLDS) + 0.5) / _THRESHOLDS
        tried = np.quantile(chances, places, weights=1 / sizes, method="inverted_cdf")
        tuned = best([at_threshold(t, metric.positive) for t in tried.clip(1e-6, 1 - 1e-6)])
        if metric.name == "f1":  # with true probabilities, half the best F1 is the best threshold
            usual = at_threshold(max(metric(decided(given, tuned)) / 2, 1e-6), metric.positive)
        lead, error = metric.lead(decided(given, tuned), decided(given, usual))
        return tuned if lead > _CLEAR_LEAD * error else usual
