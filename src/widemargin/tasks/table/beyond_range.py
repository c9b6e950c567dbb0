"""Wider intervals for rows whose numbers lie beyond those that a kernel model has seen.

Out there a kernel's function levels off, but the truth may go on as it was going. So an interval
reaches from the prediction to past that continuation. With `edge` the nearest row within range,

    continuation = f(edge) + (f(edge) - f(edge - step * (row - edge))) / step
"""

from dataclasses import replace

import numpy as np

from widemargin.features.features import Features
from widemargin.features.numbers import NumberTransform
from widemargin.features.unseen import Unseen
from widemargin.native.memory import Array
from widemargin.predictors.predictor import Predictor
from widemargin.tables.dataset import Inputs
from widemargin.tables.parsing.columns import Table

_SHORTEST_STEP = 0.25  # of a column's range; a function is flatter at the very edge
_STEEPER = 1.5  # than the slope that was seen, which is only an estimate


class BeyondRange:
    """The range of each column of numbers is that of the model's vectors."""

    def __init__(self, predictor: Predictor, features: Features) -> None:
        self._predictor, self._features = predictor, features
        self._ranges: dict[str, tuple[float, float]] = {}
        is_local = predictor.kernel and predictor.kernel.is_local
        for each, span in features.firsts if is_local else ():
            if isinstance(each, NumberTransform) and each.usual:
                cells = each.restore(predictor.vectors[:, span])
                if len(cells := cells[~np.isnan(cells)]) and np.ptp(cells):
                    self._ranges[each.column] = cells.min(), cells.max()

    def shifts(self, table: Inputs, predictions: Array) -> Array | None:
        """How far each row's truth may lie from its prediction on this account, up or down."""
        if not (self._ranges and isinstance(table, Table)):
            return None
        lows, highs = np.transpose([*self._ranges.values()])
        cells = np.column_stack([table[name].values for name in self._ranges])
        edges = cells.clip(lows, highs)
        reach = np.nan_to_num(np.abs(cells - edges) / (highs - lows)).max(axis=1)
        if not len(rows := np.flatnonzero(reach > 1e-6)):
            return None
        table, edges, beyond = table.take(rows), edges[rows], (cells - edges)[rows]
        step = reach[rows].clip(_SHORTEST_STEP, 1) / reach[rows]
        at_edge = self._predicted(table, edges)
        rise = (at_edge - self._predicted(table, edges - step[:, None] * beyond)) / step
        shifts = np.zeros(len(predictions))
        shifts[rows] = at_edge + _STEEPER * rise - predictions[rows]
        return shifts

    def _predicted(self, table: Table, cells: Array) -> Array:
        """With these cells in the columns that have a range."""
        own = {
            name: replace(table[name], values=x)
            for name, x in zip(self._ranges, cells.T, strict=True)
        }
        columns = tuple(own.get(name) or table[name] for name in self._features.columns)
        return self._predictor.predict(
            self._features.transform(Table(columns, table.places), Unseen())
        )
