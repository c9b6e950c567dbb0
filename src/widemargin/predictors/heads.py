"""From the values of a model's functions to its answers. Values have a column for each function."""

from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np
import scipy

from widemargin.evaluation.intervals import half_width
from widemargin.evaluation.sigmoids import coupled_probabilities
from widemargin.native.memory import Array
from widemargin.predictors.bends import bent_logits
from widemargin.predictors.links import PowerLink
from widemargin.predictors.pairs import own_pairs, pair_of, reordered_pairs, tally

USUAL_LEVEL = 0.9


class Contrast(NamedTuple):
    """A weighted sum of a model's functions, which is what an explanation takes apart."""

    places: tuple[int, ...]
    factors: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Head:
    task: ClassVar[str]
    classes: Array = field(default_factory=lambda: np.array([-1, 1]))

    @property
    def has_probabilities(self) -> bool:
        return False

    @property
    def needs_only_signs(self) -> bool:
        """Whether `predict` depends on nothing else of the values."""
        return False

    def is_settled(self, signs: Array) -> Array:
        """Whether each row's prediction follows from these signs, of which 0 is an unknown one."""
        return np.asarray(signs.all(axis=1))

    def scores(self, values: Array) -> Array:
        """What scikit-learn calls the decision function."""
        return values[:, 0] if values.shape[1] == 1 else values

    def predict(self, values: Array) -> Array:
        """Numbers, or places among the classes."""
        raise NotImplementedError

    def probabilities(self, values: Array) -> Array:
        raise NotImplementedError

    def outputs(self, values: Array) -> tuple[Array, Array | None]:
        """The predictions, and any probabilities."""
        return self.predict(values), self.probabilities(values) if self.has_probabilities else None

    def intervals(self, predictions: Array, level: float, shifts: Array | None = None) -> Array:
        """A low and a high bound for each prediction.

        Each row may have several `shifts`, and its interval then covers all those moves too.
        """
        raise ValueError(f"This model has no intervals: its task is {self.task}.")

    def usual_intervals(self, predictions: Array, shifts: Array | None = None) -> Array | None:
        """At the usual level, if enough rows were held out to support that."""
        return None


@dataclass(frozen=True, eq=False)
class ValueHead(Head):
    """A regressor. Its functions are its predictions, unless it has a link."""

    task = "regression"
    errors: Array | None = None  # on held-out rows, in `units`, from `ranked_errors`
    is_flat: bool = True  # whether there is one target, given as a vector
    link: PowerLink | None = None
    scales: Array | None = None  # from `error_scales`, if errors depend on the prediction
    never_negative: bool = False  # whether that was so of the target

    def predict(self, values: Array) -> Array:
        values = values if self.link is None else self.link(values)
        return values[:, 0] if self.is_flat else values

    def units(self, predictions: Array) -> Array | float:
        return 1.0 if self.scales is None else np.interp(predictions, *self.scales)

    def intervals(self, predictions: Array, level: float, shifts: Array | None = None) -> Array:
        if self.errors is None:
            raise ValueError(
                "This model has no intervals: too few rows or too little time to hold any out."
            )
        half = half_width(self.errors, level) * self.units(predictions)
        bounds = np.column_stack([predictions - half, predictions + half])
        if shifts is not None:
            bounds += np.column_stack([shifts.min(1, initial=0), shifts.max(1, initial=0)])
        return np.maximum(bounds, 0) if self.never_negative else bounds

    def usual_intervals(self, predictions: Array, shifts: Array | None = None) -> Array | None:
        if self.errors is None or self.errors[1].max(initial=0) < USUAL_LEVEL:
            return None
        return self.intervals(predictions, USUAL_LEVEL, shifts)


class BoundaryHead(Head):
    """A one-class SVM, whose function is negative for outliers."""

    task = "one-class"

    def predict(self, values: Array) -> Array:
        return (values[:, 0] >= 0).astype(np.intp)


@dataclass(frozen=True, eq=False)
class ClassHead(Head):
    """With two classes there is one function, which is positive for the second."""

    task = "classification"
    sigmoids: Array | None = None  # Platt's slope and offset for each function
    # An SVM whose every parameter was given predicts as it does anywhere, whatever its sigmoids.
    by_vote: bool = False
    # Of each prediction, in a row for each actual class. The least expected cost then decides.
    costs: Array | None = None

    @property
    def has_probabilities(self) -> bool:
        return self.sigmoids is not None

    @property
    def by_probability(self) -> bool:
        """Whether the probabilities decide, and not the scores."""
        return self.costs is not None or (self.sigmoids is not None and not self.by_vote)

    def winners(self, values: Array) -> Array:
        """By the scores alone."""
        raise NotImplementedError

    def standing(self, values: Array) -> Array:
        """For each of three or more classes, a number that is the higher the likelier it is."""
        raise NotImplementedError

    def between(self, winner: int, other: int) -> Contrast:
        """The score of one of three or more classes against another."""
        raise NotImplementedError

    def predict(self, values: Array) -> Array:
        return self.outputs(values)[0] if self.by_probability else self.winners(values)

    def outputs(self, values: Array) -> tuple[Array, Array | None]:
        chances = self.probabilities(values) if self.has_probabilities else None
        if chances is not None and self.by_probability:
            gains = chances if self.costs is None else -chances @ self.costs
            return gains.argmax(axis=1), chances
        return self.winners(values), chances


@dataclass(frozen=True, eq=False)
class ClassScores(ClassHead):
    """A function for each class. Probabilities come from the softmax, or from any sigmoids."""

    is_softmax: bool = False
    bends: Array | None = None  # for least-squares scores, as `bends` describes

    @property
    def has_probabilities(self) -> bool:
        return self.is_softmax or self.sigmoids is not None or self.bends is not None

    def winners(self, values: Array) -> Array:
        values = values if self.bends is None else self.standing(values)
        return (values[:, 0] > 0).astype(np.intp) if values.shape[1] == 1 else values.argmax(axis=1)

    def standing(self, values: Array) -> Array:
        # Probabilities round to zero, and then these still tell the classes apart.
        if self.sigmoids is None:
            return values if self.bends is None else bent_logits(values, self.bends)
        return np.asarray(values * self.sigmoids[:, 0] + self.sigmoids[:, 1])

    def between(self, winner: int, other: int) -> Contrast:
        return Contrast((winner, other), (1.0, -1.0))

    def logits(self, values: Array) -> Array:
        """The logarithms of the probabilities, but for a constant in each row."""
        logits, is_single = self.standing(values), values.shape[1] == 1
        if self.sigmoids is None:
            return np.hstack([np.zeros_like(logits), logits]) if is_single else logits
        logits = np.hstack([-logits, logits]) if is_single else logits
        return np.asarray(scipy.special.log_expit(logits))

    def probabilities(self, values: Array) -> Array:
        return np.asarray(scipy.special.softmax(self.logits(values), axis=1))


@dataclass(frozen=True, eq=False)
class PairVote(ClassHead):
    """A function for each pair of classes, laid out as `pairs` describes."""

    precedence: Array | None = None  # the classes' places in the order that wins ties, if unsorted
    break_ties: bool = False
    by_pair: bool = False  # whether `scores` gives each pair's, and not each class's

    @property
    def needs_only_signs(self) -> bool:
        return not (self.by_probability or self.break_ties)

    def is_settled(self, signs: Array) -> Array:
        """A class that wins all its pairs wins, whatever the other pairs say."""
        settled, count = super().is_settled(signs), len(self.classes)
        if count > 2 and len(rest := signs[~settled]):
            leaders = self.votes(rest, graded=False).argmax(axis=1)
            wins = np.where(np.arange(count - 1) < leaders[:, None], -1, 1)
            settled[~settled] = (own_pairs(rest, leaders, count) == wins).all(axis=1)
        return settled

    def check_ties(self) -> None:
        if self.break_ties and self.by_pair:
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")

    def scores(self, values: Array) -> Array:
        if self.by_pair or len(self.classes) == 2:
            return super().scores(values)
        return self.votes(values, graded=True)

    def votes(self, values: Array, *, graded: bool) -> Array:
        votes, confidence = np.zeros((2, len(values), len(self.classes)))
        # As in scikit-learn, a score of 0 is the second class's vote but the first's graded one.
        tally(values, bool(graded), votes, confidence)
        # The fraction lies within 1/3 of zero, so it can only settle ties.
        return np.asarray(votes + confidence / (3 * (np.abs(confidence) + 1)) if graded else votes)

    def winners(self, values: Array) -> Array:
        if self.precedence is not None and not self.break_ties:
            places, signs = reordered_pairs(self.precedence)
            signs *= -1 if len(self.classes) == 2 else 1
            votes = self.votes(values.take(places, axis=1) * signs, graded=False)
            return np.asarray(self.precedence[votes.argmax(axis=1)])
        if len(self.classes) == 2:
            return (values[:, 0] >= 0).astype(np.intp)
        return np.asarray(self.votes(values, graded=self.break_ties).argmax(axis=1))

    def standing(self, values: Array) -> Array:
        if self.by_probability:
            return self.probabilities(values)
        return self.votes(values, graded=True)

    def between(self, winner: int, other: int) -> Contrast:
        pair = int(pair_of(np.array(winner), np.array(other), len(self.classes)))
        return Contrast((pair,), (1.0 if winner < other else -1.0,))

    def probabilities(self, values: Array) -> Array:
        assert self.sigmoids is not None
        return coupled_probabilities(values, self.sigmoids, len(self.classes))
