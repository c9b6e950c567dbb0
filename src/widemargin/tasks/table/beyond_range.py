"""Wider intervals for rows that lie beyond the numbers or the dates that a model has seen.

Out there a kernel's function levels off, as does a date's trend that is held, but the truth may go
on as it was going. So an interval also reaches to that continuation. With `edge` the nearest row
within range,

    continuation = f(edge) + (f(edge) - f(edge - step * (row - edge))) / step
"""

import math
from dataclasses import replace

import numpy as np

from widemargin.features.dates import DateTransform
from widemargin.features.features import AnyTransform, Features
from widemargin.features.numbers import NumberTransform
from widemargin.features.unseen import Unseen
from widemargin.native.memory import Array
from widemargin.predictors.predictor import Predictor
from widemargin.tables.cells.dates import to_seconds
from widemargin.tables.dataset import Inputs
from widemargin.tables.parsing.columns import Table

_SHORTEST_STEP = 0.25  # of a column's range; a function is flatter at the very edge
_SLOPES = 0.5, 2.0  # times the slope that was seen, which is only an estimate
_PARTS = 4  # of the span of the dates
_ROUNDING = 0.03  # of a range, at most, since its ends are single rows' cells


def with_ranges(features: Features, predictor: Predictor) -> Features:
    """Each number is told the range of this model's vectors, unless it has one already.

    A compressed model keeps the original's ranges, since its own few vectors would misstate them.
    """
    if not (predictor.kernel and predictor.kernel.is_local):
        return features

    def ranged(each: AnyTransform, span: slice) -> AnyTransform:
        if not (isinstance(each, NumberTransform) and each.usual) or each.seen:
            return each
        cells = each.restore(predictor.vectors[:, span])
        if not (len(cells := cells[~np.isnan(cells)]) and np.ptp(cells)):
            return each
        step = 10.0 ** math.floor(math.log10(_ROUNDING * np.ptp(cells)))
        low, high = (round(end / step, 6) for end in (cells.min(), cells.max()))
        return replace(each, seen=(math.floor(low) * step, math.ceil(high) * step))

    return replace(features, transforms=tuple(map(ranged, features.transforms, features.spans)))


def _reach(shifts: Array) -> Array:
    """How far each row's shifts go down, and how far up."""
    return np.column_stack([shifts.min(axis=1, initial=0), shifts.max(axis=1, initial=0)])


class BeyondRange:
    """Finds how far each row's truth may lie from its prediction on this account, up or down."""

    def __init__(self, predictor: Predictor, features: Features) -> None:
        self._predictor, self._features = predictor, features
        firsts = [each for each, _ in with_ranges(features, predictor).firsts]
        self._ranges = {
            t.column: t.seen for t in firsts if isinstance(t, NumberTransform) and t.seen
        }
        self._dates = [t for t in firsts if isinstance(t, DateTransform) and t.held and t.span]

    def shifts(self, table: Inputs, predictions: Array) -> Array | None:
        if not (isinstance(table, Table) and (self._ranges or self._dates)):
            return None
        shifts = [self._by_date(date, table, predictions) for date in self._dates]
        shifts += [_reach(self._by_numbers(table, predictions))] if self._ranges else []
        return np.asarray(sum(shifts))

    def _by_numbers(self, table: Table, predictions: Array) -> Array:
        lows, highs = np.transpose([*self._ranges.values()])
        cells = np.column_stack([table[name].values for name in self._ranges])
        edges, shifts = cells.clip(lows, highs), np.zeros((len(predictions), len(_SLOPES)))
        reach = np.nan_to_num(np.abs(cells - edges) / (highs - lows)).max(axis=1)
        if len(rows := np.flatnonzero(reach > 1e-6)):
            table, edges, beyond = table.take(rows), edges[rows], (cells - edges)[rows]
            step = reach[rows].clip(_SHORTEST_STEP, 1) / reach[rows]
            at_edge, within = (
                self._predicted(self._features, self._with_cells(table, each))
                for each in (edges, edges - step[:, None] * beyond)
            )
            rises = np.outer((at_edge - within) / step, _SLOPES)
            shifts[rows] = rises + (at_edge - predictions[rows])[:, None]
        return shifts

    def _by_date(self, date: DateTransform, table: Table, predictions: Array) -> Array:
        """The level may move again at any rate that it has kept up for a part of its past.

        To hold the trend from earlier dates shows those rates, and leaves the cycles alone.
        """
        (first, last), seconds = date.held, to_seconds(table[date.column].values)
        shifts, step = np.zeros((len(predictions), 2)), (last - first) / _PARTS
        if step and len(rows := np.flatnonzero(seconds > date.span[1])):
            table, levels = table.take(rows), []
            for end in first + step * np.arange(_PARTS):
                earlier = replace(date, held=(first, end))
                transforms = tuple(earlier if t is date else t for t in self._features.transforms)
                levels += [self._predicted(replace(self._features, transforms=transforms), table)]
            rates = np.diff([*levels, predictions[rows]], axis=0) / step
            ahead = seconds[rows] - (last + date.span[1]) / 2  # of the rows that set the level
            shifts[rows] = _reach((rates * ahead).T)
        return shifts

    def _with_cells(self, table: Table, cells: Array) -> Table:
        """In the columns that have a range."""
        own = {
            name: replace(table[name], values=x)
            for name, x in zip(self._ranges, cells.T, strict=True)
        }
        return Table(tuple(own.get(k, table[k]) for k in self._features.columns), table.places)

    def _predicted(self, features: Features, table: Table) -> Array:
        return self._predictor.predict(features.transform(table, Unseen()))
