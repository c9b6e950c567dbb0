"""Gathers the Shapley values of a model's functions, each for the rows that it explains."""

import functools
from collections.abc import Iterator

import numpy as np

from widemargin.base.progress import Meter
from widemargin.features.texts import TextTransform
from widemargin.insight.explanations.contrasts import function_of, inverse_of, own_term
from widemargin.insight.explanations.explanation import Words, by_size
from widemargin.insight.explanations.inputs import Inputs
from widemargin.insight.shapley.game import Function, Game, pieces
from widemargin.insight.shapley.linked import enumerated_values, enumeration_cost
from widemargin.insight.shapley.values import estimated_values, estimation_cost, shapley_values
from widemargin.insight.shapley.walks import slopes
from widemargin.native.memory import Array
from widemargin.native.threads import Team
from widemargin.predictors.heads import Contrast
from widemargin.predictors.predictor import Predictor

_VALUES_AT_ONCE = 1 << 21
# Rough nanoseconds that exact values through a link may take: in all, or else for each row.
_ENUMERATION, _ENUMERATION_OF_A_ROW = 5e9, 2e7


def linked_cost(function: Function, game: Game) -> tuple[float, bool]:
    """Of the values through a link, and whether they are to be exact."""
    exact, estimated = enumeration_cost(function, game), estimation_cost(function, game)
    is_exact = exact <= max(_ENUMERATION, _ENUMERATION_OF_A_ROW * game.rows.shape[0], estimated)
    return exact if is_exact else estimated, is_exact


class ShapleyTotals:
    """Its arrays have a last axis for the targets."""

    def __init__(
        self, inputs: Inputs, predictor: Predictor, game: Game, targets: int, team: Team
    ) -> None:
        self._inputs, self._predictor, self._game, self._team = inputs, predictor, game, team
        count = game.rows.shape[0]
        self.values = np.zeros((count, game.size, targets))
        self.errors: Array | None = None
        self.base_values, self.outputs = np.zeros((2, count, targets))
        self._word_players = inputs.players(len(game.players), by_word=True)
        # The values of the words that each row has, in the places of its stored entries.
        self._word_values = np.zeros(game.rows.nnz if inputs.texts else 0)

    def add(self, contrast: Contrast, rows: Array, target: int, meter: Meter) -> None:
        function, detector = function_of(self._predictor, contrast), self._inputs.parts.detector
        if detector is None:
            self._add(function, rows, target, meter)
            return
        self._add(function, rows, target, meter.part(0.9))
        weights = -contrast.factors[0] * detector.own_weights(self._game.rows)
        training_rows = np.flatnonzero(weights)
        for row in training_rows:  # a training row's own term is left out of its score
            own = own_term(function, self._game.rows[[row]], weights[row])
            self._add(own, np.array([row]), target, meter.part(0.1 / len(training_rows)))
        # Each check concerns one column, so its penalty is that column's alone.
        checks, game = detector.checks, self._game
        penalties = detector.penalty * checks.failed(game.rows)
        usual = detector.penalty * checks.failed(game.background).mean(axis=0)
        np.add.at(self.values[..., target].T, game.players[checks.starts], (penalties - usual).T)
        self.base_values += usual.sum()
        self.outputs[:, target] += penalties.sum(axis=1)

    def _add(self, function: Function, rows: Array, target: int, meter: Meter) -> None:
        whole, team = self._game, self._team
        starts = functools.cache(lambda: function(whole.background, team))
        share, inverse = 0.2 if self._inputs.texts else 1.0, inverse_of(self._predictor)
        is_enumerated = inverse and linked_cost(function, whole)[1]
        width = max(len(whole.players), 2**whole.size if is_enumerated else 0)
        for part in pieces(len(rows), _VALUES_AT_ONCE / width):
            block, portion = rows[part], meter.part((part.stop - part.start) / len(rows))
            game = whole._replace(rows=whole.rows[block])
            if inverse:
                method = enumerated_values if is_enumerated else estimated_values
                values, errors, ends = method(function, inverse, game, team, portion.part(share))
            else:
                values, errors, ends = shapley_values(function, game, team, portion.part(share))
            base, outputs = ends or (starts().mean(), function(game.rows, team))
            scales = np.ones((len(block), 1))  # from the values of words to the output's units
            if inverse:
                scales = slopes(inverse, np.array([base]), outputs)[:, None]
                base, outputs = inverse(starts()).mean(), inverse(outputs)
            self.base_values[block, target] += base
            self.outputs[block, target] += outputs
            self.values[block, :, target] += values
            if errors is not None:
                self.errors = np.zeros_like(self.values) if self.errors is None else self.errors
                self.errors[block, :, target] = errors
            if self._inputs.texts:
                self._add_words(function, game, block, scales, portion.part(1 - share))

    def _add_words(
        self, function: Function, game: Game, rows: Array, scales: Array, meter: Meter
    ) -> None:
        """From a second game, in which each word is a player of its own."""
        X, players = self._game.rows, self._word_players
        values = shapley_values(function, game._replace(players=players), self._team, meter).values
        for row, found in zip(rows, scales * values, strict=True):
            stored = slice(X.indptr[row], X.indptr[row + 1])
            self._word_values[stored] += found[players[X.indices[stored]]]

    def words(self) -> dict[str, list[Words]]:
        return {text.column: list(self._words_of(text)) for text in self._inputs.texts}

    def _words_of(self, text: TextTransform) -> Iterator[Words]:
        X, place, terms = (
            self._game.rows,
            self._inputs.columns[text.column],
            text.terms.split("\n"),
        )
        for stored in map(slice, X.indptr[:-1], X.indptr[1:]):
            entries = zip(
                X.indices[stored].tolist(), self._word_values[stored].tolist(), strict=True
            )
            yield by_size(
                [(terms[k - place.start], v) for k, v in entries if place.start <= k < place.stop]
            )
