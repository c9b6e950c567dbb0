"""What `explain` returns."""

import itertools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from widemargin.estimators.common.rules import is_whole
from widemargin.native.memory import Array
from widemargin.native.once import cached_property
from widemargin.native.rows import Matrix, dense

Words: TypeAlias = list[tuple[str, float]]  # each with its value, from the most telling


class SupportVector(NamedTuple):
    """One term of a row's score.

    Attributes
    ----------
    position : int
        In the estimator's `support_vectors_`.
    contribution : float
        Its coefficient times its kernel value with the row.
    training_row : int or None
        Its place among the rows that a bare estimator was fitted to, if it is one of them.
    data : array
        Its own cells, as in `Explanation.data`.
    """

    position: int
    contribution: float
    training_row: int | None
    data: Array


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Shapley values: `base_values + values.sum(axis=1)` is `outputs`.

    A regression with several targets has one more axis, the last, in each array of numbers.

    Attributes
    ----------
    values : array of shape (rows, features)
        How far each feature moves each row's output from its base value.
    base_values : array of shape (rows,)
        The mean output of the background rows.
    outputs : array of shape (rows,)
        The prediction, decision function or outlier score.
    output_name : str
        Which of those it is, in words.
    feature_names : list of str
    data : array of shape (rows, features)
        The rows' own cells.
    pairs : list of (winner, runner-up), or None
        With more than two classes, the labels whose score against each other is explained.
    errors : array like `values`, or None
        Standard errors, if the values are sampled estimates.
    words : dict
        For each column of text, a list for each row of its (word, value), from the most telling.
    background_name : str
        Which rows were the background, in words.
    files : list of str, or None
        Each row's file, if it is an image or a document.
    images : uint8 array of shape (rows, height, width) or (rows, height, width, 3), or None
        The images, at the model's size.
    grid : (rows, columns), or None
        The features of an image are the cells of this grid, and `data` has their brightness.
    """

    values: Array
    base_values: Array
    outputs: Array
    output_name: str
    feature_names: list[str]
    pairs: list[tuple[Any, Any]] | None
    errors: Array | None
    words: dict[str, list[Words]]
    background_name: str
    _cells: Matrix
    _vectors: Callable[[int, int], list[SupportVector]]
    files: list[str] | None = None
    images: Array | None = None
    grid: tuple[int, int] | None = None
    _classes: tuple[Any, ...] = ()  # if there are two

    @cached_property
    def data(self) -> Array:
        return dense(self._cells)  # only when asked for, as sparse rows can be very wide

    @property
    def exact(self) -> bool:
        """False if the values are sampled estimates with `errors`."""
        return self.errors is None

    @property
    def importance(self) -> Array:
        """Each feature's mean absolute value over the rows."""
        return np.asarray(np.abs(self.values).mean(axis=0))

    def telling_words(self, count: int = 10) -> dict[str, Words]:
        """For each column of text, the words that move these rows most.

        A word's figure is its mean value in the rows that have it. That is shrunk towards zero as
        if another twentieth of the rows had the word to no effect, so that flukes do not lead.
        """
        _check_count(count)
        telling = {}
        for column, rows in self.words.items():
            values = defaultdict(list)
            for word, value in itertools.chain.from_iterable(rows):
                values[word].append(value)
            doubt = len(rows) // 20
            means = [(word, sum(own) / (len(own) + doubt)) for word, own in values.items()]
            telling[column] = by_size(means)[:count]
        return telling

    def support_vectors(self, row: int, count: int = 5) -> list[SupportVector]:
        """The support vectors that weigh most on one row's output, from the heaviest."""
        _check_count(count)
        rows = len(self.values)
        if not (is_whole(row) and -rows <= row < rows):
            raise IndexError(f"row must be a whole number from 0 to {rows - 1}, not {row!r}.")
        return self._vectors(int(row) % rows, count)

    def to_shap(self) -> Any:
        """A `shap.Explanation`, for the plots of that library."""
        try:
            import shap
        except ImportError as error:
            raise ImportError("to_shap needs the shap package: pip install shap") from error
        return shap.Explanation(
            self.values,
            base_values=self.base_values,
            data=self.data,
            feature_names=self.feature_names,
            error_std=self.errors,
        )

    def __repr__(self) -> str:
        rows, features = self.values.shape[:2]
        kind = "exact" if self.exact else "sampled"
        return f"<Explanation of {self.output_name}: {rows:,} x {features:,} {kind} values>"


def by_size(words: Words) -> Words:
    return sorted(words, key=lambda each: -abs(each[1]))


def _check_count(count: int) -> None:
    if not (is_whole(count) and count > 0):
        raise ValueError(f"count must be a whole number above zero, not {count!r}.")
